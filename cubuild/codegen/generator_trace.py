"""Sorts the paths that a generator used by what, if anything, counts about each."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from cubuild.util.file_tracer import (
    BLIND,
    LISTED,
    LOOKED_UP,
    PROGRAM,
    READ,
    STARTED,
    UPDATED,
    VARIABLE,
    WRITTEN,
    Trace,
)
from cubuild.util.read_observer import Accesses, source_of
from cubuild.util.settings import OUTPUT_FOLDERS

_NO_INPUT = re.compile(
    r"/(dev|proc|run|sys|var/(cache|lib|lock|log|run))(/|$)|build/[^/]+/obj(/|$)"
    r"|/etc/(hosts|hostname|resolv.conf|passwd|group|machine-id|mtab|localtime|ld.so.cache)$"
    r"|(.*/)?(\.git|\.cubuild|__pycache__)(/|$)"
)
PACKAGE_FOLDERS = ("site-packages", "dist-packages", "node_modules")
_PACKAGE = re.compile(rf"(^|/)({'|'.join(PACKAGE_FOLDERS)}|lib/python3[\d.]*)(/|$)")
_OF_THE_SYSTEM = re.compile(r"/(usr(?!/local/)|s?bin|lib|lib64|etc)(/|$)")
# Installed programs ask for much that describes only the desktop, the terminal or the debugger.
OF_THE_DESKTOP = re.compile(
    r"(GIT|GTK\d?|GDK|GIO|G|QT|KDE|WAYLAND|DESKTOP|SESSION|PULSE|LC|LESS|MALLOC|JOURNAL)(_.*)?"
    r"|XAUTHORITY|XMODIFIERS|LANG(UAGE)?|\w*(PAGER|EDITOR|COLOR\w*)|VISUAL|BROWSER|CI|(?i:\w+_proxy)"
    r"|PYTHON(?!PATH|HOME|HASHSEED|OPTIMIZE)\w*|(PYCHARM|PYDEVD|JUPYTER|JPY|MPL|PYTEST)\w*"
    r"|\w+_NUM_THREADS|CUDA_VISIBLE_DEVICES"
)
_OF_MAKES_RULES = "AR AS CC CXX FC ASFLAGS CFLAGS CPPFLAGS CXXFLAGS FFLAGS LDFLAGS LDLIBS".split()
_PREFERENCES = re.compile(r".*/\.(config/|local/state/)?[^/]+")
_HOME_FOLDER = r"(\.(cache|config|local/(share|state))/[^/]+|\.(?!local/)[^/]+)"


class TracedPaths:
    """Paths are relative to the project if they share a folder with it, and otherwise absolute."""

    def __init__(self, root: Path, environ: Mapping[str, str], trace: Trace) -> None:
        self.programs: set[str] = set()  # by their names on PATH
        self.repositories: set[str] = set()  # in which Git worked
        self.has_read_head = any(k == READ and p.endswith("/.git/HEAD") for k, p in trace)
        self.installed: set[str] = set()  # the files that were read of packages and programs
        self.tools: set[str] = set()  # those files and programs that no package manager put there
        self.modules: set[str] = set()  # the files that were read of packages
        self.variables: set[str] = set()  # that its programs asked for
        self.looked_up: set[str] = set()  # only whether these exist counts, and where a link leads
        self.probed: set[str] = set()  # the same, among the system's files
        self.uses: Trace = []  # of all others
        self._root, home, temporary = str(root), os.path.expanduser("~"), tempfile.gettempdir()
        self._shared = {*map(str, (root, *root.parents)), home, temporary}
        self._search = set(map(os.path.normpath, environ.get("PATH", "").split(os.pathsep)))
        managers = (each.removesuffix("/shims") for each in self._search)  # such as pyenv
        # What lies beside the project is not installed, even if a program was found there.
        self._prefixes = {*self._search, *managers, *_installations(trace)} - self._shared | {
            "/usr"
        }
        # A program keeps preferences and caches in a hidden or temporary folder that it writes to.
        hidden = re.compile(f"{re.escape(home)}/{_HOME_FOLDER}|{re.escape(temporary)}/[^/]+")
        self.written = {self._spelled(path) for kind, path in trace if kind == WRITTEN}  # for sure
        trace = [(WRITTEN if kind == UPDATED else kind, path) for kind, path in trace]
        trace = [(kind, path) for kind, path in trace if kind not in (STARTED, BLIND)]
        changed = {p for kind, p in trace if kind == WRITTEN and not _NO_INPUT.match(p)}
        states = {found[0] for found in map(hidden.match, changed) if found} - self._shared
        data = {folder for folder in states if not _PREFERENCES.fullmatch(folder)}
        for kind, path in trace:
            if kind == VARIABLE:
                self._add_variable(*os.path.split(path))
            elif states.isdisjoint(_up_from(path)) or _PACKAGE.search(path):
                self._add(kind, source_of(path) if kind == READ else path)
            elif kind == READ and path not in changed and not data.isdisjoint(_up_from(path)):
                self.installed.add(self._spelled(path))
        if self.programs & {"make", "gmake"}:  # it reads the environment as a whole
            self.variables.update(_OF_MAKES_RULES)
        self._forget_search_of_products()

    def count_lookups_as_reads(self) -> None:
        """For a run that decides by the files' dates or sizes."""
        written = {path for kind, path in self.uses if kind == WRITTEN}
        files = (path for path in self.looked_up - written if os.path.isfile(self._absolute(path)))
        self.uses += ((READ, path) for path in files)

    def add_to(self, accesses: Accesses) -> None:
        read_in = self._folders_with_reads()
        for kind, path in self.uses:
            if kind != LISTED:
                accesses.add(path, is_read=kind == READ)
            elif path in read_in or not path or self._absolute(path) not in self._shared:
                accesses.listed.add(path)

    def is_part_of_application(self, program: str) -> bool:
        is_outside = self._spelled(program).startswith(("/", "../"))
        return is_outside and bool(_OF_THE_SYSTEM.match(program) or self._is_installed(program))

    def _add(self, kind: str, absolute: str) -> None:
        path, (folder, name) = self._spelled(absolute), os.path.split(absolute)
        is_outside = path.startswith(("/", "../"))
        if name == ".git" and os.path.exists(absolute):
            self.repositories.add(os.path.dirname(path))
        elif _NO_INPUT.match(path):
            return
        elif is_outside and folder in self._search and _is_program(absolute):
            self.programs.add(name)
            self.tools.update([] if _OF_THE_SYSTEM.match(absolute) else [path])
        elif is_outside and folder in self._search and kind == LOOKED_UP:
            self.looked_up.add(path)
        elif _PACKAGE.search(path):
            has_modules = kind == LISTED and name.endswith("-packages")  # an optional one may come
            self.installed.update([path] if kind in (READ, PROGRAM) or has_modules else [])
            self.modules.update([path] if kind == READ and "-packages/" in path else [])
        elif is_outside and _OF_THE_SYSTEM.match(absolute):
            is_busy = absolute in ("/etc", *self._search)  # any update changes the folder's date
            self.installed.update([path] if kind in (READ, PROGRAM, LISTED) and not is_busy else [])
            self.probed.update([path] if kind == LOOKED_UP else [])
        elif is_outside and self._is_installed(absolute):
            self._add_tool_file(kind, path, folder)
        elif kind == LOOKED_UP:
            self.looked_up.update([] if absolute in self._shared else [path])
        else:
            self.uses.append((READ if kind == PROGRAM else kind, path))

    def _forget_search_of_products(self) -> None:
        """A search of the whole project passes through folders that each build changes."""
        tops = tuple(f"{top}/" for top in OUTPUT_FOLDERS if (LISTED, top) in self.uses)
        read_in = self._folders_with_reads()
        self.looked_up = {path for path in self.looked_up if not path.startswith(tops)}
        self.uses = [
            (kind, path)
            for kind, path in self.uses
            if kind != LISTED or path in read_in or not f"{path}/".startswith(tops)
        ]

    def _folders_with_reads(self) -> set[str]:
        return {os.path.dirname(path) for kind, path in self.uses if kind == READ}

    def _add_tool_file(self, kind: str, path: str, folder: str) -> None:
        """A folder's date shows that a file came or went. Those on PATH are merely searched."""
        if kind in (READ, PROGRAM, LISTED):
            self.installed.add(path)
            self.tools.update([path] if kind == READ else [])
        if kind != WRITTEN and folder not in self._search and self._is_installed(folder):
            self.installed.add(os.path.dirname(path))

    def _add_variable(self, program: str, name: str) -> None:
        is_own = os.path.dirname(program) in self._search or not self._is_installed(program)
        is_own = is_own and not (_OF_THE_SYSTEM.match(program) or _PACKAGE.search(program))
        if is_own or not OF_THE_DESKTOP.fullmatch(name):
            self.variables.add(name)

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
