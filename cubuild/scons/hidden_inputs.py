"""Tracks the files that a command read and SCons's scanners did not find.

They are known only after the command has run, so they cannot be part of its signature. The
signature holds a token instead, which moves on whenever one of them has changed.
"""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from cubuild.backends.local.depfiles import CompilerDriver, query_compiler_driver
from cubuild.backends.local.deps_log import Deps, DepsTracker, Digests, ReportedDeps
from cubuild.scons.variables import Variables
from cubuild.util.files import write_if_changed
from cubuild.util.hashing import digest_of
from cubuild.util.snapshot import FileContent, FileSnapshot

_FOLDER = ".sconsign.cubuild"
_DRIVERS: dict[str, CompilerDriver] = {}


class _Search(Struct, frozen=True):
    """Names that the tools sought in folders where SCons's scanners do not seek them."""

    folders: list[str]
    names: list[str]
    found: list[str]


class _Record(Struct, frozen=True):
    token: str
    reads: Deps | None  # None if they are not all known
    search: tuple[str, ...]
    system_sets: dict[str, Digests] = field(default_factory=dict)
    contents: dict[str, FileContent] = field(default_factory=dict)
    searches: tuple[_Search, ...] = ()


class HiddenInputs:
    """The hidden inputs of one target. Create one for each check, because SCons writes files."""

    def __init__(self, top: Path, target: Any) -> None:
        self.snapshot = FileSnapshot(top)
        self._target = target
        self._file = top / _FOLDER / digest_of(target.path)[:32]
        self._started = time.time_ns()
        self.token = self._current_token()

    def depfile(self, tool: str) -> str:
        """Return a free name for a tool's dependency file, which is safe in a shell command."""
        self._file.parent.mkdir(exist_ok=True)
        file = self._file.with_suffix(f".{tool}.d")
        file.unlink(missing_ok=True)
        return f"{_FOLDER}/{file.name}"

    def save(
        self,
        trace: ReportedDeps,
        search: Sequence[str],
        scanned: Sequence[str],
        temporary: Sequence[str],
    ) -> None:
        """`scanned` are the folders that SCons's scanners search."""
        snapshot = self.snapshot

        @cache
        def real(path: str) -> str:
            return os.path.realpath(snapshot.absolute(path))

        files = (node for node in self._target.children() if hasattr(node, "srcnode"))
        known = {real(each.abspath) for file in files for each in (file, file.srcnode())}
        ours = set(map(real, temporary))
        hidden = [path for path in trace.read if real(path) not in known and real(path) not in ours]
        seen = [path for path in trace.read if real(path) in known]
        covered = set(map(real, scanned))
        # A new file may shadow a known one, or a hidden one from beside the file that includes it.
        searches = (
            self._search((each for each in search if real(each) not in covered), seen),
            self._search(map(os.path.dirname, seen), (p for p in hidden if not os.path.isabs(p))),
        )
        # What a known file looks for with __has_include is hidden too.
        probing = [path for path in seen if _probes(snapshot.content(path))]
        sets: dict[str, Digests] = {}
        trace = ReportedDeps([*hidden, *probing], trace.missing, trace.is_complete)
        reads = DepsTracker(snapshot, sets, _FOLDER).record(trace, search, self._started)
        if not all(snapshot.steady_since(self._started, each.found) for each in searches):
            reads = None
        self._write(_Record(self.token, reads, tuple(search), sets, searches=searches))

    def _search(self, folders: Iterable[str], files: Iterable[str]) -> _Search:
        paths = (os.path.normpath(each).strip("/").split("/") for each in files)
        endings = {"/".join(parts[start:]) for parts in paths for start in range(len(parts))}
        # A linker prefers a shared library to a static one in the same folder.
        names = sorted(endings | {f"{name[:-2]}.so" for name in endings if name.endswith(".a")})
        places = sorted({each or "." for each in folders})
        return _Search(places, names, self._found(places, names))

    def _found(self, folders: Sequence[str], names: Sequence[str]) -> list[str]:
        paths = (
            f"{folder}/{name}"
            for folder in folders
            for name in names
            if name.partition("/")[0] in self.snapshot.listing(folder)
        )
        return list(filter(self.snapshot.watch, paths))

    @property
    def is_tracked(self) -> bool:
        return self._file.exists()

    def shareable(self) -> bytes | None:
        """Return the list for other checkouts, unless it is incomplete or out of date."""
        record = _decode(self._file.read_bytes())
        if not (record and self._is_current(record)):
            return None
        return msgspec.msgpack.encode(msgspec.structs.replace(record, contents={}))

    def matches(self, shared: bytes) -> bool:
        return bool((record := _decode(shared)) and self._is_current(record))

    def adopt(self, shared: bytes) -> None:
        if record := _decode(shared):
            self._write(record)

    def _write(self, record: _Record) -> None:
        own = msgspec.structs.replace(record, token=self.token, contents=self.snapshot.contents)
        write_if_changed(self._file, msgspec.msgpack.encode(own))

    def _current_token(self) -> str:
        if not self.is_tracked:
            return ""
        if not (record := _decode(self._file.read_bytes())):
            return "damaged"
        self.snapshot.load_digests(record.contents)
        return record.token if self._is_current(record) else digest_of(record.token)

    def _is_current(self, record: _Record) -> bool:
        if any(self._found(each.folders, each.names) != each.found for each in record.searches):
            return False
        tracker = DepsTracker(self.snapshot, record.system_sets, _FOLDER)
        return bool(record.reads and not tracker.dirty_reason(record.reads, record.search))


def _decode(content: bytes) -> _Record | None:
    try:
        return msgspec.msgpack.decode(content, type=_Record)
    except ValueError:
        return None


def driver_of(compiler: Sequence[str], language: str, given: Variables) -> CompilerDriver:
    nvcc, top = given.session.toolchain(()).nvcc, str(given.session.top)
    key = ascii((compiler, nvcc, language, given.environ, top))
    if key not in _DRIVERS:
        settings = replace(given.session.settings, environ=given.environ)
        _DRIVERS[key] = query_compiler_driver(compiler, nvcc, language, top, settings)
    return _DRIVERS[key]


def _probes(content: FileContent) -> bool:
    return content.has_computed_probe or any(not name.endswith(".gch") for name in content.probes)
