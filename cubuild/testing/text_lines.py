"""Keeps lines of text in little memory, since a table may have a comment on every row."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_LINES_PER_CHUNK = 1024


class TextLine(NamedTuple):
    text: str
    rows_above: int

    def __str__(self) -> str:
        return repr(self.text[:80]) + (f" after row {self.rows_above}" if self.rows_above else "")


@dataclass
class TextLines:
    _chunks: list[bytes] = field(default_factory=list)
    _latest: list[str] = field(default_factory=list)

    def append(self, text: str, rows_above: int) -> None:
        if len(self._latest) == _LINES_PER_CHUNK:
            chunk = "\n".join(self._latest).encode(errors="surrogateescape")
            self._chunks.append(zlib.compress(chunk, 1))
            self._latest.clear()
        self._latest.append(f"{rows_above} {text}")

    def __bool__(self) -> bool:
        return bool(self._latest)

    def __iter__(self) -> Iterator[TextLine]:
        for chunk in self._chunks:
            lines = zlib.decompress(chunk).decode(errors="surrogateescape").split("\n")
            yield from map(_parsed, lines)
        yield from map(_parsed, self._latest)


def _parsed(line: str) -> TextLine:
    rows_above, _, text = line.partition(" ")
    return TextLine(text, int(rows_above))
