"""Asks Linux which files are read while a program runs, whatever language it is in.

inotify does not tell who read a file, so another program's reads count too, until the next run.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cubuild.util.inotify import CLOSE_NOWRITE, CLOSE_WRITE, IS_FOLDER, MOVED_TO, Event, Inotify
from cubuild.util.settings import OUTPUT_FOLDERS

_TICK_NS = 10_000_000  # a file's dates lag behind the clock by up to this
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
    inotify, start = Inotify(root, CLOSE_WRITE | CLOSE_NOWRITE | MOVED_TO), time.time_ns()

    def add_places() -> None:
        for path in list(paths):  # listed first, since listing makes events
            inotify.add(path)

    def handle(events: Iterable[Event]) -> None:
        for place, name, mask in events:
            if not mask & IS_FOLDER:
                accesses.add("/".join(filter(None, (place, name))), bool(mask & CLOSE_NOWRITE))
            elif not name:
                accesses.listed.add(place)

    with inotify.reporting(handle, add_places):
        yield
    # SQLite and numpy.memmap open a file for writing even to read it.
    for path in list(accesses.written):
        with suppress(OSError):
            if (root / path).stat().st_ctime_ns < start - _TICK_NS:
                accesses.written.remove(path)
                accesses.written_later.discard(path)
                accesses.add(path, is_read=True)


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
