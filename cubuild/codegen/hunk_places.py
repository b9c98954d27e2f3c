"""Tells the place of an edit from look-alike code in the same function.

Lines that match prove little there: a regeneration may change the edited loop, and give its old
text to another. So a hunk also records the blocks around it, and how many look-alikes come before
and after it.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from cubuild.codegen.line_scopes import FILE_SCOPE
from cubuild.codegen.unified_diff import Hunk, Place

_Headings = tuple[bytes, ...]
_WORD = re.compile(rb"\w")
# What GPU Coder numbers in order, as in `i0`, `kernel3` and `b_i`.
_NUMBERING = re.compile(rb"\b[a-z]{1,2}_(?=\w)|(?<=[A-Za-z_])\d+\b")
_NUMBERED_CALL = re.compile(rb"[A-Za-z_]\d+\s*(?:\(|<<<)")
_ELSE = re.compile(rb"\W*el(?:se|if)")  # it belongs with its condition
_CONTEXT, _LINES_AT_EACH_END = 3, 8


class HunkPlaces:
    """Of a file without its edits. `at` is the index of the line where a hunk's changes start."""

    def __init__(self, lines: Sequence[bytes], scopes: Sequence[str]) -> None:
        self._lines = lines
        self._numbers: dict[str, list[int]] = {}
        for number, scope in enumerate(scopes[: len(lines)]):
            self._numbers.setdefault(scope, []).append(number)
        self._indexes: dict[str, dict[bytes, list[int]]] = {}

    def place(self, hunk: Hunk, at: int) -> Place:
        near, close = self._lookalikes(hunk)
        blocks = max(self._headings[max(at - 1, 0) : at + 1], key=len, default=())
        return Place(_digest(blocks), _digest(_rank(near, at)), _digest(_rank(close, at)))

    def is_certain(self, hunk: Hunk, at: int, has_whole_context: bool) -> bool:
        if not hunk.place:
            return has_whole_context or self._lookalikes(hunk)[1] <= {at}
        then, now = hunk.place, self.place(hunk, at)
        if then.blocks == now.blocks:
            return then.close == now.close if has_whole_context else then.near == now.near
        others = {self._headings[n] for name in _scopes_of(hunk) for n in self._in(name)}
        return then.near == now.near and then.blocks not in map(_digest, others)

    def _lookalikes(self, hunk: Hunk) -> tuple[set[int], set[int]]:
        """Return the places with a line in or next to the change, and those with half its lines."""
        cut = hunk.narrowed(_CONTEXT)
        (lead, trail), old = cut.margins, cut.marked(b" -")
        lines = [(n - lead, line.strip()) for n, line in enumerate(old) if _WORD.search(line)]
        del lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END]
        first = max((n for n, _ in lines if n < 0), default=0)
        last = min((n for n, _ in lines if n >= len(old) - lead - trail), default=len(old))
        repeats = Counter(_blurred(line) for _, line in lines)
        near, scores = set[int](), Counter[int]()
        for index in map(self._index, _scopes_of(hunk)):
            for offset, line in lines:
                numbers = index.get(_blurred(line), [])
                # In a list the numbers tell the lines apart, but a function's may pass to another.
                if repeats[_blurred(line)] > 2 and not _NUMBERED_CALL.search(line):
                    numbers = [n for n in numbers if self._lines[n].strip() == line]
                starts = [number - offset for number in numbers]
                scores.update(starts)
                near.update(starts if first <= offset <= last else ())
        return near, {start for start in near if scores[start] >= max(2, len(lines) / 2)}

    def _in(self, scope: str) -> list[int]:
        return self._numbers.get(scope, [])

    def _index(self, scope: str) -> dict[bytes, list[int]]:
        if scope not in self._indexes:
            index = self._indexes[scope] = {}
            for number in self._in(scope):
                index.setdefault(_blurred(self._lines[number]), []).append(number)
        return self._indexes[scope]

    @cached_property
    def _headings(self) -> list[_Headings]:
        """For each line, the less indented ones that it is under. That works in any language."""
        found: list[_Headings] = []
        stack: list[tuple[int, _Headings]] = [(-1, ())]
        around: _Headings = ()
        for line in self._lines:
            text = line.strip()
            if text and not text.startswith((b"#", b"//", b"/*", b"{")):
                indent = len(line) - len(line.lstrip())
                before: _Headings = ()
                while stack[-1][0] >= indent:
                    before = stack.pop()[1]
                around = stack[-1][1]
                stack.append((indent, (*(before if _ELSE.match(text) else around), text)))
            found.append(around)
        return found


def _scopes_of(hunk: Hunk) -> list[str]:
    return hunk.scopes[0].split(" | ") if hunk.scopes else [FILE_SCOPE]


def _blurred(line: bytes) -> bytes:
    return _NUMBERING.sub(b"", line.strip())


def _rank(starts: set[int], at: int) -> tuple[int, int]:
    return sum(start < at for start in starts), sum(start > at for start in starts)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:4]
