"""What this run has seen on disk. Each path is looked at once, and what was seen is kept."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from cubuild.base.files import sha256_of
from cubuild.engine.stamp import FileState, state_of

_CLOCK_TICK_NS = 12_000_000
_COARSE_TICK_NS = 2_000_000_000  # file systems that keep whole seconds
_LARGEST_HEADER = 8 << 20
_LARGEST_HASHED_TOOL = 1 << 20
_HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*[<"]([^>"\n]+)[>"]')
# Two patterns, because each is quick only while it starts with fixed text.
_NAMES_A_FILE = re.compile(rb"\.inc(?:bin|lude\s)"), re.compile(rb"__has_include\s*\(\s*\w")
_BINARY = (b"\x7fELF", b"!<arch>")
_CLOCK_MACRO = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")


class Content(Struct, frozen=True, array_like=True):
    state: FileState
    digest: str  # empty for a file that is not there
    probes: tuple[str, ...] = ()  # names in __has_include
    reads_clock: bool = False
    names_files: bool = False  # in a way that the compiler does not report


class Snapshot:
    """Paths are absolute, or relative to the project."""

    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self.states: dict[str, FileState] = {}
        self.contents: dict[str, Content] = {}
        self._seen_at: dict[str, int] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._earlier: Mapping[str, Content] = {}

    def recall(self, earlier: Mapping[str, Content]) -> None:
        """Trust an earlier run's digests for files that have not been touched since."""
        self._earlier = earlier

    def watch(self, path: str) -> FileState:
        if path not in self.states:
            state = state_of(self.absolute(path))
            # A second edit within one tick of the file clock would leave the same state.
            if state and 0 < (wait := _settles_at(state) - time.time_ns()) <= _tick(state):
                time.sleep(wait / 1e9)
            self._seen_at.setdefault(path, time.time_ns())
            self.states.setdefault(path, state)
        return self.states[path]

    def depend_on(self, path: str) -> None:
        self.watch(path)

    def content(self, path: str) -> Content:
        if (found := self.contents.get(path)) is None:
            state = self.watch(path)
            found = self._earlier.get(path)
            if found is None or found.state != state:
                found = self._read(path, state)
            found = self.contents.setdefault(path, found)
        return found

    def digest(self, path: str) -> str:
        return self.content(path).digest

    def tool_digest(self, path: str) -> str:
        """Compilers are too large to read on every fresh checkout."""
        state = self.watch(path)
        if state and state[2] > _LARGEST_HASHED_TOOL and os.path.isabs(path):
            return ascii(state[1:])  # without the change time, which a new hard link moves
        return self.digest(path)

    def input_digest(self, path: str) -> str:
        """For a library outside the project, which can be a gigabyte, the state stands in."""
        is_library = os.path.isabs(path) and (path.endswith((".a", ".so")) or ".so." in path)
        return ascii(state) if is_library and (state := self.watch(path)) else self.digest(path)

    def made(self, path: str) -> str:
        """Take note of a file that this run has just written. Returns its digest."""
        state = self.states[path] = state_of(self.absolute(path))
        self._seen_at[path] = time.time_ns()
        self.contents[path] = self._read(path, state)
        return self.contents[path].digest

    def forget(self, path: str) -> None:
        """Nothing rests on a file that this run has deleted as unneeded."""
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

    def steady_since(self, started: int, paths: Iterable[str]) -> bool:
        """Whether a command that began at `started` saw these files as this snapshot has them."""
        for path in paths:
            state = self.watch(path)
            if state is None or not self.is_as_seen(path):
                return False
            if self._seen_at[path] > started and _settles_at(state) > started:
                return False
        return True

    def is_as_seen(self, path: str) -> bool:
        return self.watch(path) == state_of(self.absolute(path))

    def absolute(self, path: str) -> str:
        return os.path.join(self.root, path)

    def _read(self, path: str, state: FileState) -> Content:
        if state is None or not os.path.isfile(self.absolute(path)):
            return Content(state, "" if state is None else ascii(state))
        if state[2] > _LARGEST_HEADER:
            return Content(state, sha256_of(self.absolute(path)))
        with open(self.absolute(path), "rb") as stream:
            text = stream.read()
        digest = hashlib.sha256(text).hexdigest()
        if text.startswith(_BINARY):
            return Content(state, digest)
        probes = tuple(map(os.fsdecode, _HAS_INCLUDE.findall(text)))
        names_files = any(pattern.search(text) for pattern in _NAMES_A_FILE)
        return Content(state, digest, probes, bool(_CLOCK_MACRO.search(text)), names_files)


def _tick(state: tuple[int, int, int, int]) -> int:
    return _COARSE_TICK_NS if state[0] % 1_000_000_000 == 0 else _CLOCK_TICK_NS


def _settles_at(state: tuple[int, int, int, int]) -> int:
    return state[0] + _tick(state)


def digest_of(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
