"""The deps log: which files a command read, and whether it would read the same today."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from cubuild.backends.local.library_interface import INTERFACE_PREFIX, interface_record
from cubuild.util.code_digest import CODE_DIGEST_PREFIX
from cubuild.util.hashing import digest_of
from cubuild.util.snapshot import PRAGMA_ONCE, FileSnapshot

Digests = dict[str, str]
_Names = dict[str, set[str]]  # the names that an #include may have used, by their first part

_DEPFILE_WORD = re.compile(rb"(?:[^\s\\]+|\\[ #]|\\(?!\n))+")
# nvcc passes on the octal escapes with which clang writes non-ASCII names.
_DEPFILE_ESCAPE = re.compile(rb"\\([ #])|\$(\$)|\\([23][0-7]{2})")
_DEPFILE_TARGET = re.compile(rb".*?:(?=\s|$)", re.DOTALL)
# The C and C++ libraries include their parts with <>, and binaries include nothing.
_OF_THE_COMPILER = re.compile(r"/c\+\+/|/(bits|sys|gnu|linux|asm[\w-]*)/|\.(a|o|so[\d.]*)$")
_LIBRARY = re.compile(r"\.(a|so[\d.]*)$")
_HEADER_NAME = re.compile(r"(/[^./]+|\.(h\w*|H|cuh|inc|inl|ipp|tpp|def))$")


class ReportedDeps(Struct, frozen=True):
    """The files that the tools of one command reported reading."""

    read: Sequence[str]
    missing: Sequence[str] = ()  # looked for, and not found
    is_complete: bool = True
    ignores_comments: bool = False  # their wording can show neither in the output nor in a message
    interfaces: Sequence[str] = ()  # shared libraries of which only the interface counts


class Deps(Struct, frozen=True, array_like=True):
    own: Digests  # files of the project
    system: str  # names a set of files outside it; most sources share a few such sets
    candidates: str  # digest of every file that the same #include lines could have found
    missing: tuple[str, ...] = ()


def parse_depfile(text: bytes) -> list[str]:
    """Return the prerequisites in a compiler's or assembler's depfile."""
    words = _DEPFILE_WORD.findall(_DEPFILE_TARGET.sub(b"", text, count=1))
    return [os.fsdecode(_DEPFILE_ESCAPE.sub(_unescaped, word)) for word in words]


def _unescaped(match: re.Match[bytes]) -> bytes:
    return match[1] or match[2] or bytes([int(match[3], 8)])


@cache  # most sets of system headers overlap
def _spellings(path: str, probes: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the names that may have led to a file, each after its first part."""
    # A compiler's own folders have many ".." in them, which no #include spells.
    written = path.rpartition("/../")[2] if path.startswith("/") else path
    parts = [part for part in written.split("/") if part not in ("", ".")]
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    # A linker prefers a shared library to a static one in the same folder.
    shared = [f"{parts[-1][:-2]}.so"] if path.endswith(".a") else []
    names = (*endings, *shared, *probes)
    return [(name.removeprefix("./").partition("/")[0], name) for name in names]


class DepsTracker:
    def __init__(
        self, snapshot: FileSnapshot, system_sets: MutableMapping[str, Digests], build_dir: str
    ) -> None:
        self.saw_change = False  # of a file, while a command that reads it ran
        self.unrecorded: Digests = {}  # the known inputs of commands that have unknown ones too
        self._snapshot = snapshot
        self._system_sets = system_sets
        self._build_dir = f"{build_dir}/"
        self._system_change: dict[str, str | None] = {}
        self._system_names: dict[str, _Names] = {}
        self._system_folders: dict[str, set[str]] = {}
        self._system_probes: dict[str, bool] = {}
        self._read_once: dict[str, bool] = {}
        self._header_lists: dict[str, str] = {}
        self._system_candidates: dict[tuple[str, str], list[str]] = {}

    def record(self, reported: ReportedDeps, search: Sequence[str], started: int) -> Deps | None:
        """Return None if not all files are known, or if one changed while the command ran."""
        own: Digests = {}
        system: Digests = {}
        for path in sorted({path.removeprefix("./") for path in reported.read}):
            if path.startswith("/"):
                system[path] = self._snapshot.input_digest(path)
            elif path in reported.interfaces:
                own[path] = interface_record(self._snapshot, path)
            else:
                own[path] = self._input_digest(path, reported.ignores_comments)
        name = digest_of(system)
        self._system_sets.setdefault(name, system)
        candidates = self._candidates(own, name, search)
        if not self._snapshot.steady_since(started, {*own, *system, *candidates}):
            self.saw_change = True
            return None
        if not reported.is_complete:
            self.unrecorded |= own
            return None
        for path in reported.missing:
            self._snapshot.watch_place(path)
        return Deps(own, name, self._digest(candidates, own, name, search), tuple(reported.missing))

    def dirty_reason(self, deps: Deps, search: Sequence[str]) -> str | None:
        """Return the dirty reason if a dependency has changed, and otherwise None."""
        if changed := self._first_change(deps.own):
            return changed
        if deps.system not in self._system_change:
            files = self._system_sets.get(deps.system)
            changed = "its record is damaged" if files is None else self._first_change(files)
            self._system_change[deps.system] = changed
        if changed := self._system_change[deps.system]:
            return changed
        if appeared := next(filter(self._snapshot.watch_place, deps.missing), None):
            return f"{appeared} appeared"
        candidates = self._candidates(deps.own, deps.system, search)
        if self._digest(candidates, deps.own, deps.system, search) != deps.candidates:
            return "a file appeared or vanished on the search path"
        return None

    def _digest(
        self, candidates: list[str], own: Digests, system: str, search: Sequence[str]
    ) -> str:
        snapshot = self._snapshot
        precompiled = [
            snapshot.digest(file)
            for path in candidates
            if path.endswith(".gch")
            for file in snapshot.tree(path) or [path]
        ]
        # No tool reports what __has_include(MACRO) looked for, so any new header may matter.
        is_open = search and (self._probes_outside(system) or self._probes(own))
        folders = self._folders(own, search) | self._outside_folders(system) if is_open else ()
        twins = self._twins(candidates)
        return digest_of(candidates, precompiled, twins, *map(self._headers_in, sorted(folders)))

    def _probes(self, paths: Iterable[str]) -> bool:
        return any(self._snapshot.content(path).has_computed_probe for path in paths)

    def _probes_outside(self, system: str) -> bool:
        if system not in self._system_probes:
            known = filter(self._snapshot.contents.__contains__, self._system_sets[system])
            self._system_probes[system] = self._probes(known)  # libraries are not read
        return self._system_probes[system]

    def _twins(self, candidates: list[str]) -> list[list[str]]:
        """Group those of one content and date, of which `#pragma once` reads and lists only one."""
        snapshot = self._snapshot
        near = {path.removeprefix("./") for path in candidates if not path.startswith("/usr/")}
        states = {p: (s[1] // 10**9, s[2]) for p in sorted(near) if (s := snapshot.watch(p))}
        counts = Counter(states.values())
        groups: dict[tuple[int, str], list[str]] = {}
        for path in (path for path in states if counts[states[path]] > 1):
            groups.setdefault((states[path][0], snapshot.input_digest(path)), []).append(path)
        return [each for each in groups.values() if len(each) > 1 and self._is_read_once(each[0])]

    def _is_read_once(self, path: str) -> bool:
        if path not in self._read_once:
            file = Path(self._snapshot.absolute(path))
            is_header = file.is_file() and not _LIBRARY.search(path)
            self._read_once[path] = is_header and bool(PRAGMA_ONCE.search(file.read_bytes()))
        return self._read_once[path]

    def _headers_in(self, folder: str) -> str:
        if folder not in self._header_lists:
            names = [path for path in self._snapshot.tree(folder) if _HEADER_NAME.search(path)]
            self._header_lists[folder] = digest_of(names)
        return self._header_lists[folder]

    def _folders(self, own: Digests, search: Sequence[str]) -> set[str]:
        sources = (path for path in own if not path.startswith(self._build_dir))
        return {*search, *(posixpath.dirname(path) or "." for path in sources)}

    def _first_change(self, digests: Digests) -> str | None:
        for path, digest in digests.items():
            if digest.startswith(INTERFACE_PREFIX):
                now = interface_record(self._snapshot, path, digest)
            else:
                now = self._input_digest(path, digest.startswith(CODE_DIGEST_PREFIX))
            if now != digest:
                return f"{path} changed" if now else f"{path} is gone"
        return None

    def _input_digest(self, path: str, ignores_comments: bool) -> str:
        snapshot = self._snapshot
        return snapshot.code_digest(path) if ignores_comments else snapshot.input_digest(path)

    def _candidates(self, own: Digests, system: str, search: Sequence[str]) -> list[str]:
        """Return the files on the search path that could shadow a header or match __has_include."""
        if not search:
            return []
        if system not in self._system_names:
            self._system_names[system] = self._names(self._system_sets[system])
        sources = [path for path in own if not path.startswith(self._build_dir)]
        names = self._names(sources)
        found: set[str] = set()
        for folder in self._folders(own, search) | self._outside_folders(system):
            if (folder, system) not in self._system_candidates:
                shared = list(self._existing(folder, self._system_names[system]))
                self._system_candidates[folder, system] = shared
            found.update(self._system_candidates[folder, system], self._existing(folder, names))
        return sorted(found)

    def _outside_folders(self, system: str) -> set[str]:
        """Return the folders of outside headers, where a quoted #include looks first."""
        if system not in self._system_folders:
            paths = (p for p in self._system_sets[system] if not _OF_THE_COMPILER.search(p))
            self._system_folders[system] = set(map(posixpath.dirname, paths))
        return self._system_folders[system]

    def _names(self, paths: Iterable[str]) -> _Names:
        names: _Names = {}
        for path in paths:
            content = self._snapshot.contents.get(path)
            sought = (*content.probes, *content.includes) if content else ()
            for first, name in _spellings(path, sought):
                names.setdefault(first, set()).add(name)
        return names

    def _existing(self, folder: str, names: _Names) -> Iterator[str]:
        for first in names.keys() & self._snapshot.listing(folder):
            for name in names[first]:
                if self._snapshot.watch_place(path := f"{folder}/{name}"):
                    yield path
