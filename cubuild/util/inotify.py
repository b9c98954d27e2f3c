"""Linux's reports of what happens to files. Elsewhere, or past the user's limit, there are none."""

import os
import select
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CLOSE_WRITE, CLOSE_NOWRITE, OPEN, MOVED_TO, CREATE = 0x8, 0x10, 0x20, 0x80, 0x100
IS_FOLDER = 0x40000000
Event = tuple[str, str, int]  # a watched place, a name in it or none, and what happened

_EVENT = struct.Struct("iIII")


class Inotify:
    """Serves for one `reporting` block."""

    def __init__(self, root: Path, mask: int) -> None:
        self._root, self._mask, self._queue = root, mask, -1
        self._places: dict[int, list[str]] = {}
        if sys.platform == "linux":
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def add(self, place: str) -> None:
        """Watch a file, or the entries of a folder."""
        path = os.fsencode(self._root / place)
        if (watch := self._libc.inotify_add_watch(self._queue, path, self._mask)) >= 0:
            places = self._places.setdefault(watch, [])
            places += [] if place in places else [place]

    @contextmanager
    def reporting(
        self, handle: Callable[[list[Event]], None], start: Callable[[], None]
    ) -> Iterator[None]:
        """`start` adds the first places. The queue is short, so a thread empties it meanwhile."""
        if self._queue < 0:
            yield
            return
        stopped, stop = os.pipe()
        reader = threading.Thread(target=self._collect, args=(stopped, handle))
        try:
            start()
            reader.start()
            yield
        finally:
            os.write(stop, b".")
            if reader.ident:
                reader.join()
            for descriptor in (self._queue, stopped, stop):
                os.close(descriptor)

    def _collect(self, stopped: int, handle: Callable[[list[Event]], None]) -> None:
        poll = select.poll()
        for descriptor in (self._queue, stopped):
            poll.register(descriptor, select.POLLIN)
        is_last = False
        while not is_last:
            is_last = stopped in dict(poll.poll())
            handle(list(self._queued()))

    def _queued(self) -> Iterator[Event]:
        with suppress(BlockingIOError):
            while data := os.read(self._queue, 1 << 16):
                at = 0
                while at < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                    yield from ((place, name, mask) for place in self._places.get(watch, ()))
