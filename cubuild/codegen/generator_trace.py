"""Sorts the paths that a generator used by what, if anything, counts about each."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from cubuild.codegen.file_tracer import LISTED, LOOKED_UP, PROGRAM, READ, WRITTEN, Trace
from cubuild.util.read_observer import Accesses, source_of

_NO_INPUT = re.compile(
    r"/(dev|etc|proc|run|sys|var/(cache|lib|lock|log|run))(/|$)|build/[^/]+/obj(/|$)"
    r"|(.*/)?(\.git|\.cubuild|__pycache__)(/|$)"
)
_PACKAGE = re.compile(r"-packages(/|$)|(^|/)node_modules(/|$)")
_OF_THE_SYSTEM = {"/usr", "/lib", "/lib64"}
_HOME_FOLDER = r"(\.(cache|config|local/(share|state))/[^/]+|\.(?!local/)[^/]+)"


class TracedPaths:
    """Paths are relative to the project if they share a folder with it, and otherwise absolute."""

    def __init__(self, root: Path, environ: Mapping[str, str], trace: Trace) -> None:
        self.programs: set[str] = set()  # by their names on PATH
        self.repositories: set[str] = set()  # in which Git worked
        self.installed: set[str] = set()  # the files that were read of packages and programs
        self.looked_up: set[str] = set()  # only whether these exist counts, and where a link leads
        self.uses: Trace = []  # of all others
        self._root, home, temporary = str(root), os.path.expanduser("~"), tempfile.gettempdir()
        self._shared = {*map(str, (root, *root.parents)), home, temporary}
        self._search = set(map(os.path.normpath, environ.get("PATH", "").split(os.pathsep)))
        # What lies beside the project is not installed, even if a program was found there.
        self._prefixes = {*self._search, *_installations(trace)} - self._shared | _OF_THE_SYSTEM
        # A program keeps preferences and caches in a hidden or temporary folder that it writes to.
        hidden = re.compile(f"{re.escape(home)}/{_HOME_FOLDER}|{re.escape(temporary)}/[^/]+")
        written = (p for kind, p in trace if kind == WRITTEN and not _NO_INPUT.match(p))
        states = {found[0] for found in map(hidden.match, written) if found} - self._shared
        for kind, path in trace:
            if states.isdisjoint(_up_from(path)) or _PACKAGE.search(path):
                self._add(kind, source_of(path) if kind == READ else path)

    def add_to(self, accesses: Accesses) -> None:
        read_in = {os.path.dirname(path) for kind, path in self.uses if kind == READ}
        for kind, path in self.uses:
            if kind != LISTED:
                accesses.add(path, is_read=kind == READ)
            elif path in read_in or self._absolute(path) not in self._shared:
                accesses.listed.add(path)

    def _add(self, kind: str, absolute: str) -> None:
        path, (folder, name) = self._spelled(absolute), os.path.split(absolute)
        is_outside = path.startswith(("/", "../"))
        if name == ".git" and os.path.exists(absolute):
            self.repositories.add(os.path.dirname(path))
        elif _NO_INPUT.match(path):
            return
        elif is_outside and folder in self._search and _is_program(absolute):
            self.programs.add(name)
        elif _PACKAGE.search(path) or (is_outside and self._is_installed(absolute)):
            self.installed.update([path] if kind in (READ, PROGRAM) else [])
        elif kind == LOOKED_UP:
            self.looked_up.update([] if absolute in self._shared else [path])
        else:
            self.uses.append((READ if kind == PROGRAM else kind, path))

    def _is_installed(self, path: str) -> bool:
        return not self._prefixes.isdisjoint(_up_from(path))

    def _spelled(self, path: str) -> str:
        if os.path.commonpath([path, self._root]) == "/":
            return path
        return "" if path == self._root else os.path.relpath(path, self._root)

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._root, path))


def _installations(trace: Trace) -> Iterator[str]:
    programs = (path for kind, path in trace if kind == PROGRAM and "/bin/" in path)
    return (path.partition("/bin/")[0] for path in programs)


def _up_from(path: str) -> Iterator[str]:
    return map(str, (path, *PurePosixPath(path).parents))


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
