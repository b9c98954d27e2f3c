"""Asks a command's programs which paths they used, anywhere, with the help of file_tracer.c.

That needs Linux and a C compiler. Static programs and those in containers do not answer.
"""

import glob
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from cubuild.util import process
from cubuild.util.errors import UnavailableError
from cubuild.util.files import atomic_path
from cubuild.util.hashing import sha256_of
from cubuild.util.settings import Settings

READ, WRITTEN, UPDATED, LISTED, LOOKED_UP, PROGRAM, STARTED, VARIABLE, BLIND = "rwulsxevb"
Trace = list[tuple[str, str]]  # one of those letters and an absolute path, in the order of use

NO_COMMAND = "-"  # in place of a command's number

_PATTERN, _TREE = "gt"  # a trace has the folders that these list
_LINK = "k"
_LOG_VARIABLE, _COMMAND_VARIABLE = "CUBUILD_FILE_LOG", "CUBUILD_FILE_COMMAND"
_HASH_TABLE_BYTES = 4 << 20
_SOURCE = Path(__file__).with_suffix(".c")
_OPTIONS = ("-O1", "-shared", "-fPIC", "-fno-builtin", "-fno-stack-protector", "-nostdlib")
_LIBRARIES = ("-Wl,--no-as-needed", "-l:libdl.so.2")
_WRITE = re.compile(rb"\0[wu](/[^\0]*)")
_UNFIT_FOR_PRELOAD = re.compile(r"[\s:$]")


@contextmanager
def trace_files(
    settings: Settings, environ: Mapping[str, str], *, by_command: bool = False
) -> Iterator[tuple[dict[str, str], Trace]]:
    """Yield the environment for the run, and a trace that is filled afterwards.

    With `by_command`, the trace also tells which of CMake's custom commands used a path.
    """
    trace: Trace = []
    if not (library := _library(settings)):
        yield dict(environ), trace
        return
    with TemporaryDirectory(prefix="cubuild-") as folder:
        log, link = Path(folder, "log"), Path(folder, "log-file-tracer.so")
        log.touch()
        with open(f"{log}-hashes", "wb") as table:
            table.truncate(_HASH_TABLE_BYTES)
        link.symlink_to(library)
        # A server that the run leaves behind needs the library for longer than the link lasts.
        preload = link if _UNFIT_FOR_PRELOAD.search(str(library)) else library
        added = {"LD_PRELOAD": str(preload), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        joined = {n: ":".join(filter(None, (environ.get(n), v))) for n, v in added.items()}
        joined[_COMMAND_VARIABLE] = "--------" if by_command else ""
        yield {**environ, **joined, _LOG_VARIABLE: str(log)}, trace
        records = dict.fromkeys(os.fsdecode(log.read_bytes()).split("\0")[:-1])
        for own in (library, link):
            records.pop(f"{READ}{own}", None)
        found = [(each[0], each[1:]) for each in records if each[1:2] == "/"]
        links = _Links(text for kind, text in found if kind == _LINK)
        uses = (
            use
            for kind, spelled in found
            if kind != _LINK
            for path in links.ways_to(spelled, is_written=kind in (WRITTEN, UPDATED))
            for use in _uses(kind, path)
        )
        trace += ((kind, _normalised(path)) for kind, path in uses)


def uses_by_command(trace: Trace, wanted: str) -> dict[str, set[str]]:
    """Return each shell command's paths of one kind, by its `command_number`."""
    uses: dict[str, set[str]] = {}
    for path, number in (os.path.split(each) for kind, each in trace if kind == wanted.upper()):
        uses.setdefault(number, set()).add(path)
    return uses


def command_number(command: str) -> str:
    return f"{zlib.adler32(os.fsencode(command)):08x}"


class WriteLog:
    """The writes that the tracer has logged so far, in the environment from `trace_files`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._log = environ.get(_LOG_VARIABLE) or os.devnull

    def position(self) -> int:
        return os.path.getsize(self._log)

    def positions(self) -> dict[str, list[int]]:
        """Return, by real path, where each opening for writing and each rename was logged."""
        found: dict[str, list[int]] = {}
        real = cache(os.path.realpath)
        for record in _WRITE.finditer(Path(self._log).read_bytes()):
            found.setdefault(real(os.fsdecode(record[1])), []).append(record.start(1))
        return found


class _Links:
    """The links that a run made or removed, each with every target that it had."""

    def __init__(self, records: Iterable[str]) -> None:
        self._real = cache(os.path.realpath)
        self._targets: dict[str, dict[str, list[str]]] = {}  # by name, then by real folder
        for link, _, target in (each.partition("\1") for each in records):
            folder, name = os.path.split(link)
            self._targets.setdefault(name, {}).setdefault(self._real(folder), []).append(target)

    def ways_to(
        self, path: str, *, is_written: bool, passed: tuple[str, ...] = ()
    ) -> Iterator[str]:
        """Yield the path, and where those links led it. A write may replace the link itself."""
        yield path
        parts = path.split("/") if self._targets else []
        for at, name in enumerate(parts[:-1] if is_written else parts):
            if name in self._targets:
                folder = self._real("/".join(parts[:at]) or "/")
                if (link := os.path.join(folder, name)) not in passed:
                    for target in self._targets[name].get(folder, ()):
                        further = "/".join([os.path.join(folder, target), *parts[at + 1 :]])
                        yield from self.ways_to(
                            further, is_written=is_written, passed=(*passed, link)
                        )


def _uses(kind: str, path: str) -> Trace:
    """Return what one record amounts to."""
    if kind == _TREE:
        folders = [folder for folder, _, _ in os.walk(path)]
    elif kind == _PATTERN:
        parts = path.split("/")
        first = next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))
        parents = ["/".join(parts[:at]) + "/" for at in range(first, len(parts))]
        # The working folder's name may look like a pattern.
        folders = [each for parent in parents for each in (parent, *glob.glob(parent))]
    else:
        return [(kind, path)]
    uses = [(LISTED if os.path.isdir(each) else LOOKED_UP, each) for each in folders]
    return uses or [(LOOKED_UP, path)]


def _normalised(path: str) -> str:
    """Keep the links in a path, so that one that is repointed changes what it leads to."""
    before, up, after = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(before + up).rstrip('/')}/{after}" if up else path)


def _library(settings: Settings) -> Path | None:
    if sys.platform != "linux":
        return None
    name = f"file-tracer-{os.uname().machine}-{sha256_of(_SOURCE)[:16]}.so"
    library, environ = settings.home / "helpers" / name, settings.environ
    compilers = (shutil.which(each, path=environ.get("PATH")) for each in ("cc", "gcc"))
    if not library.is_file() and (compiler := next(filter(None, compilers), None)):
        # A compile that fails leaves no draft to rename.
        with suppress(OSError, UnavailableError), atomic_path(library) as draft:
            process.run([compiler, *_OPTIONS, _SOURCE, *_LIBRARIES, "-o", draft], env=environ)
    return library if library.is_file() else None
