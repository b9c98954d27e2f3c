"""Finds the archives that a text spells in base64, as Kubernetes, cloud-init and installers do."""

import binascii
import re
import tempfile
from collections.abc import Iterator
from typing import IO

# How gzip, zip, xz, bzip2 and zstd start.
_STARTS = (b"H4sI", b"UEsDB", b"/Td6WF", b"Qlpo", b"KLUv/")
_START = re.compile(b"|".join(_STARTS))
_RUN = re.compile(rb"[A-Za-z0-9+/\s\\\"]*")
_LAYOUT = re.compile(rb"\\+[rn]|[\s\\\"]+")
_HELD_BYTES = 8  # of a block's end, where a start or an escape may be cut in two


class EncodedArchives:
    """Takes a text a block at a time, since an archive may span many."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._rest = self._digits = b""

    def add(self, block: bytes) -> Iterator[IO[bytes]]:
        """Yield each archive that ends in this block. An empty block ends the text."""
        text, self._rest = self._rest + block, b""
        at = 0
        while self._file or (at := _next_start(text, at)) >= 0:
            run = _RUN.match(text, at)
            assert run
            at = run.end()
            self._file = file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            if block and at == len(text):
                whole = run[0].rstrip(b"\\")
                self._write(file, whole, is_last=False)
                self._rest = run[0][len(whole) :]
                return
            self._write(file, run[0], is_last=True)
            self._file = None
            with file:
                file.seek(0)
                yield file
        self._rest = text[-_HELD_BYTES:]

    def _write(self, file: IO[bytes], text: bytes, *, is_last: bool) -> None:
        digits = self._digits + _LAYOUT.sub(b"", text)
        digits += b"A" * (-len(digits) % 4 * is_last)  # readers ignore the zeros that this adds
        size = len(digits) // 4 * 4
        file.write(binascii.a2b_base64(digits[:size]))
        self._digits = digits[size:]


def _next_start(text: bytes, at: int) -> int:
    found = _START.search(text, at) if at or any(map(text.__contains__, _STARTS)) else None
    return found.start() if found else -1
