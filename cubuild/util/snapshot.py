"""Cached fingerprints and content digests of files. One run looks at each path once."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from cubuild.util.code_digest import SOURCE_SUFFIXES, code_digest
from cubuild.util.files import atomic_path, write_if_changed
from cubuild.util.fingerprint import CLOCK_TICK_NS, COARSE_TICK_NS, Fingerprint, fingerprint_of
from cubuild.util.hashing import sha256_of
from cubuild.util.ledger import STATE_FOLDER

_LARGEST_HEADER = 8 << 20
_LARGEST_HASHED_TOOL = 1 << 20
# Separate patterns, because each is quick only while it starts with fixed text.
_PROBES = [
    re.compile(name + rb'\w*\s*\(\s*[<"]([^>"\n]+)[>"]')
    for name in (b"has_include", b"HAS_INCLUDE")
]
_COMPUTED_PROBES = [
    re.compile(name + rb"\w*\s*\(\s*\w") for name in (b"has_include", b"HAS_INCLUDE")
]
# The patterns above find the uses of such a macro.
_PROBE_WRAPPER = re.compile(rb"#\s*define\s+\w*(?:has_include|HAS_INCLUDE)\w*\(.*")
PRAGMA_ONCE = re.compile(rb'pragma\s+once|_Pragma\s*\(\s*"once')
_EMBEDS = [re.compile(each) for each in (b"incbin", rb"\.include[\s\\\"]", rb"#\s*embed\b")]
_INCLUDE = re.compile(rb'#\s*include\s*[<"]([^>"\n]+)[>"]')
_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_BINARY = (b"\x7fELF", b"!<arch>")
CLOCK_MACRO = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")


class FileContent(Struct, frozen=True, array_like=True):
    state: Fingerprint
    digest: str  # empty for a file that is not there
    probes: tuple[str, ...] = ()  # names that a compiler looks for, but does not list
    reads_clock: bool = False
    may_embed: bool = False  # with .incbin, .include or #embed
    has_computed_probe: bool = False  # __has_include(MACRO)
    code_digest: str | None = None  # of a source in the project, apart from its comments
    includes: tuple[str, ...] = ()  # of such a source; gcc lists none that `#pragma once` skips


class FileSnapshot:
    """Paths are absolute, or relative to the project."""

    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self.states: dict[str, Fingerprint] = {}
        self.contents: dict[str, FileContent] = {}
        self._seen_at: dict[str, int] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._trees: dict[str, list[str]] = {}
        self._earlier: Mapping[str, FileContent] = {}

    def load_digests(self, earlier: Mapping[str, FileContent]) -> None:
        """Trust an earlier run's digests for files that have not been touched since."""
        self._earlier = earlier

    def watch(self, path: str) -> Fingerprint:
        if path not in self.states:
            state = fingerprint_of(self.absolute(path))
            # A second edit within one tick of the file clock would leave the same fingerprint.
            if state and 0 < (wait := settles_at(state) - time.time_ns()) <= _tick(state):
                time.sleep(wait / 1e9)
            self._seen_at.setdefault(path, time.time_ns())
            self.states.setdefault(path, state)
        return self.states[path]

    def depend_on(self, path: str) -> None:
        self.watch(path)

    def is_file(self, path: str) -> bool:
        return bool(self.watch(path)) and os.path.isfile(self.absolute(path))

    def watch_place(self, path: str) -> Fingerprint:
        """Watch a path and, if it is missing, the folder where a link to it would appear.

        An absolute link in a sysroot leads nowhere until the toolchain is resolved again.
        """
        state, folder = self.watch(path), os.path.dirname(path)
        if not state and folder != path and os.path.isabs(folder):
            self.watch_place(folder)
        return state

    def content(self, path: str) -> FileContent:
        if (found := self.contents.get(path)) is None:
            state = self.watch(path)
            found = self._earlier.get(path)
            if found is None or found.state != state:
                found = self._read(path, state)
            found = self.contents.setdefault(path, found)
        return found

    def digest(self, path: str) -> str:
        return self.content(path).digest

    def code_digest(self, path: str) -> str:
        return self.content(path).code_digest or self.digest(path)

    def tool_digest(self, path: str) -> str:
        """Use the fingerprint of a large tool, which is too slow to hash on each checkout."""
        state = self.watch(path)
        if state and state[2] > _LARGEST_HASHED_TOOL and os.path.isabs(path):
            return ascii(state[1:])  # without the change time, which a new hard link moves
        return self.digest(path)

    def input_digest(self, path: str) -> str:
        """Use the fingerprint of a library outside the project, which can be a gigabyte."""
        is_library = os.path.isabs(path) and (path.endswith((".a", ".so")) or ".so." in path)
        return ascii(state) if is_library and (state := self.watch(path)) else self.digest(path)

    def record_output(self, path: str) -> str:
        """Record a file that this run has just written, and return its digest."""
        state = self.states[path] = fingerprint_of(self.absolute(path))
        self._seen_at[path] = time.time_ns()
        self.contents[path] = self._read(path, state)
        return self.contents[path].digest

    def copy_if_changed(self, source: str, output: str) -> None:
        """Copy a file, unless the output has its content and its mode."""
        origin, copy = Path(self.root, source), Path(self.root, output)
        is_same = self.digest(source) == self.digest(output)
        if not is_same or origin.stat().st_mode != copy.stat().st_mode:
            with atomic_path(copy) as temporary:
                shutil.copy(origin, temporary)
            self.record_output(output)

    def forget(self, path: str) -> None:
        """Stop tracking a file that this run has deleted."""
        self.states.pop(path, None)
        self.contents.pop(path, None)

    def listing(self, folder: str) -> frozenset[str]:
        if (names := self._listings.get(folder)) is None:
            self.watch(folder)
            try:
                names = frozenset(("..", *os.listdir(self.absolute(folder))))
            except OSError:
                names = frozenset()
            self._listings[folder] = names
        return names

    def tree(self, top: str) -> list[str]:
        """Return the files below a folder, apart from hidden ones and the project's outputs."""
        if top not in self._trees:
            files: list[str] = []
            pending, seen = [top], {f"{self.root}/build", f"{self.root}/dist"}
            for folder in pending:
                if (real := os.path.realpath(self.absolute(folder))) in seen and folder != top:
                    continue
                seen.add(real)
                names = (name for name in self.listing(folder) if not name.startswith("."))
                for path in sorted(f"{folder}/{name}" for name in names):
                    (pending if os.path.isdir(self.absolute(path)) else files).append(path)
            self._trees[top] = files
        return self._trees[top]

    def steady_since(self, started: int, paths: Iterable[str]) -> bool:
        """Return whether the files are unchanged since a command began at `started`."""
        for path in paths:
            state = self.watch(path)
            if state is None or not self.is_as_seen(path):
                return False
            if self._seen_at[path] > started and settles_at(state) > started:
                return False
        return True

    def is_as_seen(self, path: str) -> bool:
        return self.watch(path) == fingerprint_of(self.absolute(path))

    def absolute(self, path: str) -> str:
        return os.path.join(self.root, path)

    def _read(self, path: str, state: Fingerprint) -> FileContent:
        if state is None or not os.path.isfile(self.absolute(path)):
            return FileContent(state, "" if state is None else ascii(state))
        if state[2] > _LARGEST_HEADER:
            return FileContent(state, sha256_of(self.absolute(path)))
        with open(self.absolute(path), "rb") as stream:
            text = stream.read()
        digest = hashlib.sha256(text).hexdigest()
        if text.startswith(_BINARY):
            return FileContent(state, digest)
        probes = [name for pattern in _PROBES for name in pattern.findall(text)]
        # gcc takes a precompiled header in place of a source's first one, and lists neither.
        if path.endswith(_SOURCES) and (first := _INCLUDE.search(text)):
            probes.append(first[1] + b".gch")
        is_own_source = path.endswith(SOURCE_SUFFIXES) and not os.path.isabs(path)
        return FileContent(
            state,
            digest,
            tuple(map(os.fsdecode, probes)),
            reads_clock=bool(CLOCK_MACRO.search(text)),
            may_embed=may_embed(text),
            has_computed_probe=has_computed_probe(text),
            code_digest=code_digest(text) if is_own_source else None,
            includes=tuple(map(os.fsdecode, _INCLUDE.findall(text) if is_own_source else ())),
        )


def may_embed(text: bytes) -> bool:
    lowered = text.lower()  # the assembler takes its directives in any case
    return any(pattern.search(lowered) for pattern in _EMBEDS)


def has_computed_probe(text: bytes) -> bool:
    return any(p.search(text) and p.search(_PROBE_WRAPPER.sub(b"", text)) for p in _COMPUTED_PROBES)


def _tick(state: tuple[int, int, int, int]) -> int:
    return COARSE_TICK_NS if state[0] % 1_000_000_000 == 0 else CLOCK_TICK_NS


def settles_at(state: tuple[int, int, int, int]) -> int:
    """Return the time after which another edit is sure to change the fingerprint."""
    return state[0] + _tick(state)


@contextmanager
def persistent_snapshot(root: Path, purpose: str) -> Iterator[FileSnapshot]:
    """Yield a snapshot whose digests are cached on disk, separately for each purpose."""
    file = root / STATE_FOLDER / "digests" / purpose
    snapshot = FileSnapshot(root)
    try:
        earlier = msgspec.msgpack.decode(file.read_bytes(), type=list[tuple[bytes, FileContent]])
    except (FileNotFoundError, ValueError):
        earlier = []
    snapshot.load_digests({os.fsdecode(path): content for path, content in earlier})
    try:
        yield snapshot
    finally:
        known = sorted((os.fsencode(path), each) for path, each in snapshot.contents.items())
        write_if_changed(file, msgspec.msgpack.encode(known))
