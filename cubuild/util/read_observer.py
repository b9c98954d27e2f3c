"""Asks Linux which files are read while a program runs, whatever language it is in.

inotify does not tell who read a file, so another program's reads count too, until the next run.
"""

import os
import re
import select
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cubuild.util.settings import OUTPUT_FOLDERS

_CLOSE_WRITE, _CLOSE_NOWRITE, _MOVED_TO, _IS_FOLDER = 0x8, 0x10, 0x80, 0x40000000
_TICK_NS = 10_000_000  # a file's dates lag behind the clock by up to this
_EVENT = struct.Struct("iIII")
_BYTECODE = re.compile(r"__pycache__/([^./]+)\.[^/]*pyc\Z")


class Accesses:
    def __init__(self) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.written_later: set[str] = set()  # after it was read in its earlier state
        self.listed: set[str] = set()

    def add(self, path: str, is_read: bool) -> None:
        if is_read:
            self.read.add(source_of(path))
        elif path not in self.written:
            self.written.add(path)
            self.written_later.update([path] if path in self.read else [])


def source_of(path: str) -> str:
    """Python does not open a module whose bytecode it has cached."""
    return _BYTECODE.sub(r"\1.py", path)


@contextmanager
def observe_reads(root: Path, paths: Iterable[str], accesses: Accesses) -> Iterator[None]:
    """Observe these files, and those in these folders. Without inotify, nothing is found."""
    if not (inotify := _open_inotify()):
        yield
        return
    events, add_watch = inotify
    places: dict[int, list[str]] = {}
    stopped, stop = os.pipe()
    start = time.time_ns()
    # The kernel's queue is short, so it is emptied during the run.
    reader = threading.Thread(target=_collect, args=(events, stopped, places, accesses))
    try:
        for path in list(paths):  # listed first, since listing makes events
            places.setdefault(add_watch(root / path), []).append(path)
        places.pop(-1, None)
        reader.start()
        yield
    finally:
        os.write(stop, b".")
        if reader.ident:
            reader.join()
        for descriptor in (events, stopped, stop):
            os.close(descriptor)
    # SQLite and numpy.memmap open a file for writing even to read it.
    for path in list(accesses.written):
        with suppress(OSError):
            if (root / path).stat().st_ctime_ns < start - _TICK_NS:
                accesses.written.remove(path)
                accesses.written_later.discard(path)
                accesses.add(path, is_read=True)


def _open_inotify() -> tuple[int, Callable[[Path], int]] | None:
    if sys.platform != "linux":
        return None
    import ctypes

    libc, mask = ctypes.CDLL(None), _CLOSE_WRITE | _CLOSE_NOWRITE | _MOVED_TO
    if (events := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        return None
    return events, lambda path: libc.inotify_add_watch(events, os.fsencode(path), mask)


def places_in(root: Path) -> Iterator[str]:
    """Yield the folders, the upper ones first, and the links, whose files lie elsewhere."""
    folders, outputs = [""], {os.path.realpath(root / each) for each in OUTPUT_FOLDERS}
    seen: set[str] = set()
    for folder in folders:
        real = os.path.realpath(root / folder)
        if real in outputs or (folder and root.is_relative_to(real)):
            continue
        yield folder
        if real in seen:
            continue
        seen.add(real)
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                path = f"{folder}/{entry.name}".lstrip("/")
                if entry.is_dir():
                    is_hidden = entry.name.startswith(".")  # editors and Git work in those
                    if not is_hidden or os.path.exists(f"{entry.path}/pyvenv.cfg"):
                        folders.append(path)
                elif entry.is_symlink():
                    yield path


def _collect(events: int, stopped: int, places: dict[int, list[str]], accesses: Accesses) -> None:
    poll = select.poll()
    for descriptor in (events, stopped):
        poll.register(descriptor, select.POLLIN)
    is_last = False
    while not is_last:
        is_last = stopped in dict(poll.poll())
        for watch, mask, name in _queued(events):
            for place in places.get(watch, ()):
                if not mask & _IS_FOLDER:
                    accesses.add("/".join(filter(None, (place, name))), bool(mask & _CLOSE_NOWRITE))
                elif not name:
                    accesses.listed.add(place)


def _queued(events: int) -> Iterator[tuple[int, int, str]]:
    with suppress(BlockingIOError):
        while data := os.read(events, 1 << 16):
            at = 0
            while at < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                yield watch, mask, os.fsdecode(data[at - length : at].rstrip(b"\0"))
