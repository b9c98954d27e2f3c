"""Matches glob patterns (`*`, `?`, `[]`, `**`) against paths or against the disk."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from cubuild.util.errors import InputError, Problem
from cubuild.util.settings import OUTPUT_FOLDERS

Watch = Callable[[str], None]  # gets a path, or `$NAME` for an environment variable
Listing = dict[str, os.DirEntry[str]]


def no_watch(path: str) -> None:
    """The Watch for callers that record no dependencies."""


def has_wildcard(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def _segments(pattern: str) -> list[str]:
    # Treat **.cu as **/*.cu.
    return re.sub(r"(^|/)\*\*+(?=[^/*])", r"\1**/*", pattern).split("/")


def glob_matches(pattern: str, path: str) -> bool:
    """Return whether a pattern matches a path or one of its parents, without using the disk."""
    names = path.split("/")
    consumed = {0}  # how many of the names the segments so far can match
    for segment in _segments(pattern):
        if segment == "**":
            consumed = set(range(min(consumed), len(names) + 1))
        else:
            open_ends = (at for at in consumed if at < len(names))
            consumed = {at + 1 for at in open_ends if _fits(segment, names[at])}
        if not consumed:
            return False
    return True


def _fits(segment: str, name: str) -> bool:
    return segment == name or fnmatchcase(name, segment)


def cached_listings(watch: Watch, ignore_errors: bool = False) -> Callable[[str], Listing]:
    """Return a function that lists each folder once, and reports it to `watch`."""

    @cache
    def listing(folder: str) -> Listing:
        watch(folder)
        try:
            with os.scandir(folder) as entries:
                return {entry.name: entry for entry in sorted(entries, key=lambda e: e.name)}
        except OSError as error:
            exists = isinstance(error, PermissionError) or os.path.isdir(folder)
            if exists and not ignore_errors:
                raise
            return {}

    return listing


class FileTree:
    """Finds files by paths and patterns that are relative to a project folder."""

    def __init__(self, root: Path, watch: Watch = no_watch) -> None:
        self._root = root.as_posix().rstrip("/") + "/"
        self._watch = watch
        self._listing = cached_listings(lambda path: watch(Path(os.path.normpath(path)).as_posix()))
        self._real_folder = cache(lambda folder: os.path.realpath(os.path.join(self._root, folder)))
        self._outputs = tuple(self._real_folder(name) + os.sep for name in OUTPUT_FOLDERS)

    def absolute(self, path: str) -> str:
        return Path(os.path.normpath(os.path.join(self._root, path))).as_posix()

    def canonical(self, path: str) -> str:
        """Return a path inside the project as a relative path, and any other unchanged."""
        if not (os.path.isabs(path) or path.startswith("..")):
            return path
        full = self.absolute(path) + "/"
        return (full[len(self._root) : -1] or ".") if full.startswith(self._root) else path

    def real(self, path: str) -> str:
        full = os.path.join(self._root, path)
        if os.path.islink(full):
            return os.path.realpath(full)
        folder, name = posixpath.split(path)
        return os.path.normpath(os.path.join(self._real_folder(folder), name))

    def is_output(self, path: str) -> bool:
        return (self.real(path) + os.sep).startswith(self._outputs)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self._root, path))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self._root, path))

    def has(self, path: str) -> bool:
        """Return whether a path exists in this exact case, even on a case-insensitive disk."""
        full = os.path.join(self._root, path)
        self._watch(self.absolute(path))
        if not os.path.lexists(full):
            return False
        return not os.path.lexists(full.swapcase()) or self.in_other_case(path) in (None, path)

    def find(self, pattern: str) -> list[str]:
        """Return the matching files and folders, sorted. An existing name matches literally."""
        pattern = self.canonical(pattern)
        found = self._expand(pattern) if has_wildcard(pattern) else [pattern] * self.has(pattern)
        return sorted({self.canonical(path) for path in found if not self.is_output(path)})

    def files_under(self, folder: str, skip: Callable[[str], bool] | None = None) -> list[str]:
        """`skip` is called for each folder below the top one."""
        folders = self._folders_from(folder, skip)
        found = (path for each in folders for path in self._named("*", each))
        return sorted(path for path in found if self.is_file(path) and not self.is_output(path))

    def in_other_case(self, pattern: str) -> str | None:
        """Return a path that the pattern would match if letter case did not count."""
        found = self._expand(self.canonical(pattern), fold=True)
        return pattern if pattern in found else min(found, default=None)

    def _expand(self, pattern: str, fold: bool = False) -> list[str]:
        anchor = Path(pattern).anchor.replace("\\", "/")
        segments = _segments(pattern[len(anchor) :])
        paths: Iterable[str] = [anchor]
        for segment in [*segments, "*"] if segments[-1] == "**" else segments:
            if segment == "**":
                paths = {each for path in paths for each in self._folders_from(path)}
            elif segment in (".", ".."):
                paths = [posixpath.join(path, segment) for path in paths]
            else:
                paths = [each for path in paths for each in self._named(segment, path, fold)]
        return list(paths)

    def _named(self, segment: str, folder: str, fold: bool = False) -> list[str]:
        if not fold and not has_wildcard(segment):
            path = posixpath.join(folder, segment)
            return [path] * self.has(path)
        listing = self._list(folder)
        if segment in listing and segment != "*":
            return [posixpath.join(folder, segment)]
        spelled = str.lower if fold else str
        paths = []
        for name, entry in listing.items():
            visible = not name.startswith(".") or segment.startswith(".")
            if visible and fnmatchcase(spelled(name), spelled(segment)):
                paths.append(posixpath.join(folder, name))
                if entry.is_symlink():
                    self._watch(self.absolute(paths[-1]))
        return paths

    def _folders_from(self, top: str, skip: Callable[[str], bool] | None = None) -> Iterator[str]:
        """Yield each folder once, by its own name in preference to that of a link to it."""
        seen: set[str] = set()
        waiting = deque(["" if top == "." else top])
        while waiting:
            folder = waiting.pop()
            real = self._real_folder(folder)
            if real in seen or (real + os.sep).startswith(self._outputs):
                continue
            if skip and seen and skip(folder):
                continue
            seen.add(real)
            yield folder
            for name, entry in self._list(folder).items():
                path = posixpath.join(folder, name)
                if name.startswith("."):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(path)
                elif entry.is_symlink() and self.is_folder(path):
                    leads_back_up = Path(real).is_relative_to(self._real_folder(path))
                    waiting.extendleft([] if leads_back_up else [path])

    def _list(self, folder: str) -> Listing:
        try:
            return self._listing(os.path.join(self._root, folder))
        except PermissionError as error:
            message = f"cannot list the folder {folder or '.'}: {error.strerror}"
            remedy = "make it readable, or use a pattern that does not reach it"
            raise InputError(Problem(message, remedy)) from error
