"""One interface for this machine, a container and a board.

A path on a machine is text with `/`. It is absolute, or relative to the folder where commands
start: on a board, the user's home.
"""

import posixpath
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

from cubuild.machines import tar_stream
from cubuild.util.archive import ArchiveMember, tar_blocks
from cubuild.util.background import in_background
from cubuild.util.errors import InputError, Problem, UnavailableError

Sink = Callable[[bytes], object]
_M = TypeVar("_M", bound="Machine")

TIMED_OUT = 124
# Before a command, this sends both of its outputs to stdout, in the order written.
WITH_ONE_PIPE = ("/bin/sh", "-c", 'exec "$@" 2>&1', "sh")

# Unpacks into a staging folder first, so a broken transfer harms nothing. Folders keep their modes.
_PUT = r"""
mkdir -p -- "$1" && cd -- "$1" && staging=$(mktemp -d "$PWD/.cubuild.XXXXXX") || exit
trap 'rm -rf "$staging"' EXIT
trap 'exit 1' TERM HUP PIPE
mkdir "$staging/new" && tar -xof - -C "$staging" 2>"$staging/errors" && [ -e "$staging/whole" ] ||
    { grep -v 'time stamp' "$staging/errors" >&2; exit 1; }
if [ -d "$staging/new/$2" ] && [ -e "./$2" ]; then
    cp -Rfl "$staging/new/$2/." "./$2" 2>/dev/null || cp -Rf "$staging/new/$2/." "./$2"
else
    mv -fT "$staging/new/$2" "./$2"
fi
"""
# tar -h fails on a dangling link, so find chooses. What it leaves out is named on stderr.
_GET = r"""
cd -- "$1" && ls -dL "./$2" >/dev/null || exit
find -L "./$2" \( -type d -o -type f \) -print0 -o -exec sh -c 'ls -dq "$@" >&2' sh {} + |
    tar --no-recursion --null -chf - -T -
"""
_LEFT_OUT = re.compile(
    r"\./(.+)"
    r"|find: '\./(.+)': (?:Too many levels of symbolic links|Not a directory)"
    r"|find: File system loop detected;.*? '\./(.+?)'(?: is part of .*)?"
)


@dataclass(frozen=True)
class Terminal:
    kind: str  # TERM
    size: Callable[[], tuple[int, int]]  # columns, lines


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)  # added to the machine's own
    stdin: Iterable[bytes] = ()  # may block, and may be read from another thread
    timeout: float | None = None
    # With one, the program is interactive and all its output comes as stdout. Not in containers.
    terminal: Terminal | None = None

    def is_overdue(self, started: float) -> bool:
        return self.timeout is not None and time.monotonic() - started > self.timeout


@dataclass(frozen=True)
class CommandResult:
    status: int  # as a shell gives it: 127 for "not found", 128 + N after signal N
    stdout: str  # empty if it went to a sink
    stderr: str
    timed_out: bool = False


class Machine(ABC):
    """Runs commands. Use it in a `with` block. Several threads may call `run` at once."""

    name: str  # for messages: "this machine", "nvidia@orin.local"
    work_folder: str  # cubuild's own, and kept between commands. It may not exist yet.
    login_password: str | None = None  # to offer to sudo

    def __enter__(self: _M) -> _M:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027  # a wrapper around another machine has nothing to end
        """End whatever is still running."""

    @abstractmethod
    def execute(self, command: Command, stdout: Sink, stderr: Sink) -> int | None:
        """Return the status, or None on timeout. A timeout or exception leaves no process."""

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes | Iterable[bytes] = b"",
        timeout: float | None = None,
        stdout: Sink | None = None,
        stderr: Sink | None = None,
    ) -> CommandResult:
        """Run a program; no word is read as shell. Output is captured unless it has a sink."""
        blocks = (stdin,) if isinstance(stdin, bytes) else stdin
        command = Command(tuple(argv), cwd, env or {}, blocks, timeout)
        check_command(command)
        out, err = bytearray(), bytearray()
        status = self.execute(command, stdout or out.extend, stderr or err.extend)
        texts = out.decode(errors="replace"), err.decode(errors="replace")
        return CommandResult(TIMED_OUT if status is None else status, *texts, status is None)

    def script(
        self,
        text: str,
        *arguments: str,
        doing: str,
        stdin: bytes | Iterable[bytes] = b"",
        stdout: Sink | None = None,
        timeout: float | None = None,
    ) -> str:
        """Return the stdout of our sh script, which must succeed. Data goes in `arguments`."""
        argv = ["sh", "-c", text, "sh", *arguments]
        result = self.run(argv, env={"LC_ALL": "C"}, stdin=stdin, stdout=stdout, timeout=timeout)
        return self._checked(result, doing).stdout

    def _checked(self, result: CommandResult, doing: str) -> CommandResult:
        if result.status:
            stderr = "\n  ".join(result.stderr.strip().splitlines()[:4])
            cause = "no answer" if result.timed_out else stderr or f"exit status {result.status}"
            raise self._failure(doing, cause)
        return result

    def _failure(self, doing: str, cause: str) -> UnavailableError:
        remedy = "check the path, its rights and the free space there"
        return UnavailableError(Problem(f"cannot {doing} on {self.name}: {cause}", remedy))

    def put(self, local: Path, remote: str) -> list[str]:
        """Copy a file or a folder so that it becomes `remote`.

        Links are followed. Return the dangling and circular ones, which are left out.
        """
        folder, name = _split(remote)
        left_out: list[str] = []
        files = tar_stream.tree_members(local, f"new/{name}", left_out)
        stream = tar_blocks(chain(files, [ArchiveMember("whole", b"")]))
        self.script(_PUT, folder, name, doing=f"write {remote}", stdin=stream)
        return left_out

    def get(self, remote: str, local: Path) -> list[str]:
        """Copy a file or a folder so that it becomes `local`.

        Links are followed. Return what is left out: dangling and circular links, and special files.
        """
        folder, name = _split(remote)
        doing, left_out = f"read {remote}", set()
        with TemporaryFile() as archive:
            argv = ["sh", "-c", _GET, "sh", folder, name]
            result = self.run(argv, env={"LC_ALL": "C"}, stdout=archive.write)
            for line in self._checked(result, doing).stderr.splitlines():
                if found := _LEFT_OUT.fullmatch(line):
                    path = next(filter(None, found.groups()))
                    left_out.add(posixpath.normpath(posixpath.join(folder, path)))
                elif line.startswith("find:"):  # the pipeline hides its status
                    raise self._failure(doing, line)
            tar_stream.unpack(archive, local, top=name)
        return sorted(left_out)

    @contextmanager
    def temp_folder(self) -> Iterator[str]:
        """Yield the absolute path of an empty folder, and remove it afterwards."""
        make = 'mktemp -d "${TMPDIR:-/tmp}/cubuild.XXXXXXXX"'
        folder = self.script(make, doing="make a temporary folder").removesuffix("\n")
        try:
            yield folder
        finally:
            with suppress(UnavailableError):  # the link may be what failed
                self.run(["rm", "-rf", "--", folder])


def check_command(command: Command) -> None:
    for name in command.env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            remedy = "use letters, digits and _"
            raise InputError(Problem(f"{name!r} cannot name an environment variable", remedy))
    for word in (*command.argv, *command.env.values(), command.cwd or ""):
        if "\0" in word:
            raise InputError(Problem(f"a command cannot take the NUL in {word!r}", "remove it"))


def _split(remote: str) -> tuple[str, str]:
    folder, name = posixpath.split(remote.rstrip("/") or "/")
    if name in ("", ".", ".."):
        folder, name = remote, "."
    return posixpath.join(".", folder), name


class StdinWriter:
    """Feeds stdin from a thread. `write` returns False once it is closed; `finish` sends EOF."""

    def __init__(
        self, blocks: Iterable[bytes], write: Callable[[bytes], bool], finish: Callable[[], None]
    ) -> None:
        def feed() -> None:
            all(map(write, filter(None, blocks)))
            finish()

        self._feeding = in_background(feed)  # the blocks may come from a terminal that never ends

    def check(self) -> None:
        """Raise any error from reading the input. The command's stdin is then still open."""
        if self._feeding.done():
            self._feeding.result()
