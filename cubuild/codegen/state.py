"""Records of generated code. They are kept outside build/, so that `clean` never loses them."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct, field

from cubuild.util.backups import FOLDER, hide_from_git, new_backup_folder
from cubuild.util.errors import InputError, Problem
from cubuild.util.files import atomic_path, write_if_changed
from cubuild.util.fingerprint import (
    COARSE_TICK_NS,
    fingerprint_of,
)
from cubuild.util.hashing import sha256_of


class TrackedFile(Struct, frozen=True):
    """Versions of one generated file, each as the digest of a kept copy."""

    original: str  # as generated
    expected: str  # with the saved patch
    seen: str  # when last read, with any edit that is not saved yet
    patch: str = ""  # the digest of the patch that `expected` holds
    conflict: bool = False  # a part of that patch did not fit
    position: tuple[str, str] = ("", "")  # Git's, when the file was last seen to change
    earlier: tuple[str, ...] = ()  # the generations before `original`, newest first
    edited: tuple[tuple[str, str], ...] = ()  # generations, each with an edit that was seen in it
    is_unclear: bool = False  # the file may hold a hand edit, or be the output of another run
    index_entry: str = ""  # Git's, when an unsaved edit was last seen


class GeneratorRun(Struct, frozen=True):
    """A generator's last good run."""

    cause: str  # a digest of its command and inputs
    files: tuple[str, ...]  # those that it wrote
    folders: tuple[str, ...]  # those that it made
    changed: tuple[str, ...] = ()  # unlisted inputs that changed while it ran
    side_outputs: tuple[str, ...] = ()  # files that its scripts name but write, such as a log
    programs: dict[str, str] = field(default_factory=dict)  # a digest for each name
    reads: tuple[str, ...] = ()  # files that it was seen to read
    variables: tuple[str, ...] = ()  # of the environment, which its command or scripts name
    read_states: dict[str, str] = field(default_factory=dict)  # of `reads`, when it started
    git_queries: tuple[str, ...] = ()  # what its scripts ask Git
    listings: dict[str, tuple[str, ...]] = field(default_factory=dict)  # kinds of name, by folder
    looked_up: tuple[str, ...] = ()  # paths of which it asked only whether they exist
    installed: dict[str, str] = field(default_factory=dict)  # size and date of what it loaded
    abandoned: tuple[str, ...] = ()  # patched files that earlier runs wrote
    repositories: tuple[str, ...] = ()  # those in which Git worked
    probed: dict[str, bool] = field(default_factory=dict)  # whether system files existed
    untraced: tuple[str, ...] = ()  # programs that may have read anything
    rewritten: tuple[str, ...] | None = None  # outputs that those may write again, if known


class OutputBackup(Struct, frozen=True):
    """The outputs of a generator that has started and not finished."""

    outputs: tuple[str, ...]
    spared: tuple[str, ...]  # its inputs among them
    files: dict[str, tuple[str, int]]  # digest and mode
    links: dict[str, str]
    folders: tuple[str, ...]
    position: tuple[str, str] | None = None  # Git's


class _StateFile(Struct):
    files: dict[str, TrackedFile] = field(default_factory=dict)
    runs: dict[str, GeneratorRun] = field(default_factory=dict)
    unfinished: OutputBackup | None = None
    left: dict[str, str] = field(default_factory=dict)  # side outputs, as the last run left them
    # For a patch whose hunks name no place, by its digest: a kept copy in which they do.
    scoped: dict[str, str] = field(default_factory=dict)
    own_sources: dict[str, str] = field(default_factory=dict)  # kept copies, by path
    digests: dict[str, tuple[tuple[int, int, int, int], str]] = field(default_factory=dict)


class CodegenState:
    """Paths are as the project file writes them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = root / FOLDER
        self._file = self._folder / "state.json"
        self.marker = hide_from_git(root)  # lasts, unchanged, as long as the records do
        self.state, self.write_count = self._load(), 0
        self._backup_folder = ""

    def save(self) -> None:
        write_if_changed(self._file, json.dumps(msgspec.to_builtins(self.state)).encode())

    def digest(self, path: str) -> str:
        state = fingerprint_of(self.root / path)
        known, digest = self.state.digests.get(path, (None, ""))
        if not state or known != state:
            settled = state and time.time_ns() - max(state[:2]) > COARSE_TICK_NS
            digest = sha256_of(self.root / path)
            # On Windows st_ctime is the creation time, so the state may miss a change.
            if state and settled and os.name == "posix":
                self.state.digests[path] = state, digest
        return digest

    def keep_file(self, path: str) -> str:
        digest = self.digest(path)
        return digest if self._copy(digest).exists() else self.keep(self.read(path))

    def keep(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not self._copy(digest).exists():
            with atomic_path(self._copy(digest)) as temporary:
                temporary.write_bytes(content)
        return digest

    def kept(self, digest: str) -> bytes:
        if not self._copy(digest).is_file():
            raise self._damaged()
        return self._copy(digest).read_bytes()

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        file = Path(os.path.realpath(self.root / path))
        if not file.is_file() or file.read_bytes() != content:
            self.write_count += 1
            with atomic_path(file) as temporary:
                temporary.write_bytes(content)
                if file.is_file():
                    temporary.chmod(file.stat().st_mode)

    def back_up(self, path: str, content: bytes) -> str:
        """Save a permanent copy of content that is about to be replaced. Return its path."""
        backup = self.backup_path(path)
        if (self.root / backup).exists() and self.read(backup) != content:
            self._backup_folder = ""
            backup = self.backup_path(path)
        write_if_changed(self.root / backup, content)
        return backup

    def backup_path(self, path: str) -> str:
        self._backup_folder = self._backup_folder or new_backup_folder(self.root)
        return f"{self._backup_folder}/{escape_path(path)}"

    def drop_unused_copies(self) -> None:
        used = {*self.state.scoped.values(), *self.state.own_sources.values()}
        for file in self.state.files.values():
            used.update((file.original, file.expected, file.seen, *file.earlier))
            used.update(digest for pair in file.edited for digest in pair)
        for copy in (self._folder / "copies").glob("*"):
            if copy.name not in used:
                copy.unlink()

    def _copy(self, digest: str) -> Path:
        return self._folder / "copies" / digest

    def _load(self) -> _StateFile:
        try:
            return msgspec.convert(json.loads(self._file.read_bytes()), _StateFile)
        except FileNotFoundError:
            return _StateFile()
        except ValueError as error:
            raise self._damaged() from error

    def _damaged(self) -> InputError:
        remedy = f"copy any hand edit that is not in patches/ yet, then delete {self._file}"
        return InputError(Problem(f"the records in {self._folder} are damaged", remedy))


@contextmanager
def open_codegen_state(root: Path) -> Iterator[CodegenState]:
    """The caller holds the project's lock."""
    store = CodegenState(root)
    try:
        yield store
    finally:
        # After an unfinished run, the records on disk match the outputs that will be restored.
        if store.state.unfinished is None:
            store.save()
            store.drop_unused_copies()


def escape_path(path: str) -> str:
    """Encode any path as a relative one with no `..`."""
    names = {"..": "_up", "": "_root"}
    return "/".join(names.get(part, part.removesuffix(":")) for part in path.split("/"))


def unescape_path(name: str) -> str:
    """The reverse of `escape_path`."""
    names = {"_up": "..", "_root": ""}
    return "/".join(names.get(part, part) for part in name.split("/"))
