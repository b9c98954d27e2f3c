"""Finds every file that a set of sources can include, at any depth and in any #if branch."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cubuild.cpp.include_walk import resolve_include, walk_includes
from cubuild.cpp.includes import (
    ComputedInclude,
    Include,
    IncludeScan,
    scan_includes,
)
from cubuild.cpp.macros import MacroTable

# A symbolic link to its own folder gives a file infinitely many names.
_MAX_NAMES_OF_A_FILE = 16


class LinkedPath(Struct, frozen=True):
    """A file or folder. The two paths differ where a symbolic link leads to it."""

    path: str  # absolute, normalised as text
    real: str  # where to read it

    @classmethod
    def at(cls, path: str | Path) -> "LinkedPath":
        return cls(os.path.normpath(path), str(path))

    @property
    def folder(self) -> "LinkedPath":
        return LinkedPath(os.path.dirname(self.path), os.path.dirname(self.real))

    def join(self, name: str) -> "LinkedPath":
        return LinkedPath(
            os.path.normpath(os.path.join(self.path, name)), os.path.join(self.real, name)
        )


class SearchPath(Struct, frozen=True):
    quoted: tuple[LinkedPath, ...] = ()  # -iquote
    folders: tuple[LinkedPath, ...] = ()  # -I, then -isystem, then -idirafter


class IncludeClosure(Struct, frozen=True):
    found: tuple[tuple[LinkedPath, str], ...]  # each header as a folder, and its name from there
    absolute: tuple[tuple[LinkedPath, Include], ...]  # includes that name an existing absolute path
    unknown: tuple[tuple[LinkedPath, ComputedInclude], ...]  # whose macro could not be expanded
    missing: tuple[str, ...]  # names that no folder has


class IncludeScanner:
    """Reads each file once, however many closures it is part of."""

    def __init__(self) -> None:
        self.is_file = cache(os.path.isfile)
        self._scans: dict[str, IncludeScan] = {}

    def scan(self, file: LinkedPath) -> IncludeScan:
        if file.path not in self._scans:
            self._scans[file.path] = scan_includes(Path(file.real).read_bytes())
        return self._scans[file.path]

    def closure(
        self, sources: Iterable[LinkedPath], search: SearchPath, defines: Iterable[str]
    ) -> IncludeClosure:
        """`defines` are as they would follow #define. A header found nowhere is left out."""
        return _ClosureBuilder(self, search, defines).run(sources)


class _ClosureBuilder:
    def __init__(self, scanner: IncludeScanner, search: SearchPath, defines: Iterable[str]) -> None:
        self._scanner, self._search = scanner, search
        self._macros = MacroTable()
        self._macros.add(defines)
        self._seen: set[str] = set()
        self._names: Counter[str] = Counter()
        self._real_folder = cache(os.path.realpath)
        self._searched: set[tuple[str | None, str, bool]] = set()
        self._found: dict[tuple[LinkedPath, str], None] = {}
        self._absolute: dict[tuple[LinkedPath, Include], None] = {}
        self._computed: list[tuple[LinkedPath, ComputedInclude]] = []
        self._unknown: list[tuple[LinkedPath, ComputedInclude]] = []

    def run(self, sources: Iterable[LinkedPath]) -> IncludeClosure:
        files = list(sources)
        self._seen = {file.path for file in files}
        while files:  # headers that a macro names may define further macros
            walk_includes(files, self._new_headers)
            files = list(self._new_computed_headers())
        missing = {name for _, name, _ in self._searched} - {name for _, name in self._found}
        found, absolute = tuple(self._found), tuple(self._absolute)
        return IncludeClosure(found, absolute, tuple(self._unknown), tuple(sorted(missing)))

    def _new_headers(self, file: LinkedPath) -> Iterator[LinkedPath]:
        scan = self._scanner.scan(file)
        self._macros.add(scan.defines)
        self._computed += [(file, computed) for computed in scan.computed]
        for include in scan.includes:
            yield from self._follow(file, include)

    def _new_computed_headers(self) -> Iterator[LinkedPath]:
        header_names = cache(lambda computed: computed.expand(self._macros))
        done, self._unknown = set(), []
        for file, computed in self._computed:
            includes = header_names(replace(computed, line=0))
            if includes is None or not (includes or computed.optional):
                self._unknown.append((file, computed))
            elif (key := (file.folder.path, computed.expression, computed.next)) not in done:
                done.add(key)
                for include in includes:
                    yield from self._follow(file, replace(include, line=computed.line))

    def _follow(self, file: LinkedPath, include: Include) -> Iterator[LinkedPath]:
        """Record what an #include resolves to, and yield the headers not seen before."""
        portable, beside = include.name.replace("\\", "/"), file.folder
        if os.path.isabs(portable):
            if self._scanner.is_file(portable):
                self._absolute[file, include] = None
            return
        key = (None if include.angled else beside.path, include.name, include.next)
        if key in self._searched:
            return
        self._searched.add(key)
        # On Linux a backslash is part of the name, as in the forwarding headers of an import.
        for name in dict.fromkeys((include.name, portable) if os.sep == "/" else (portable,)):
            for folder, header in resolve_include(
                name, include.angled, beside, self._search.folders, self._find, self._search.quoted
            ):
                if header.path not in self._seen:
                    self._names[header.real] += 1
                    may_loop = folder is beside and "/" in name
                    if may_loop and self._names[header.real] > _MAX_NAMES_OF_A_FILE:
                        continue
                    self._seen.add(header.path)
                    yield header
                self._found[folder, name] = None
                # Where #include_next starts depends on the including file, so take every match.
                if not include.next:
                    break

    def _find(self, folder: LinkedPath, name: str) -> LinkedPath | None:
        if not self._scanner.is_file(os.path.join(folder.real, name)):
            return None
        header = folder.join(name)
        real = os.path.join(self._real_folder(header.folder.real), os.path.basename(name))
        return LinkedPath(header.path, real)
