"""A program's output, in bounded memory."""

KEPT = 8 << 20  # bytes at either end


class Capture:
    def __init__(self) -> None:
        self._head, self._tail, self._size = bytearray(), bytearray(), 0

    def add(self, block: bytes) -> None:
        room = KEPT - len(self._head)
        self._head += block[:room]
        self._tail += block[room:]
        del self._tail[:-KEPT]
        self._size += len(block)

    @property
    def is_whole(self) -> bool:
        return self._size <= 2 * KEPT

    @property
    def text(self) -> str:
        gap = b"" if self.is_whole else b"\n[...]\n"
        return (self._head + gap + self._tail).decode(errors="replace")
