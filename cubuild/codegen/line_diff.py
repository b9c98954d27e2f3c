"""Compares and merges texts by line. Line endings and a byte-order mark are no change."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from msgspec import Struct

BOM = b"\xef\xbb\xbf"
LINE = re.compile(rb"[^\n]*\n|[^\n]+")
Change = tuple[int, int, int, int]  # the old range, then the new one


class Merge(Struct, frozen=True):
    content: bytes  # with the changes that it lacked
    has_all: bool
    lacks_all: bool  # and has changed none of their lines in another way


def split_lines(content: bytes) -> list[bytes]:
    return LINE.findall(content.removeprefix(BOM).replace(b"\r\n", b"\n"))


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def same_text(first: bytes, second: bytes) -> bool:
    return first == second or (is_text(first) and split_lines(first) == split_lines(second))


def merge(old: bytes, new: bytes, edited: bytes) -> Merge:
    """Bring the changes from `old` to `new` into a file that may be an edit of either."""
    before, after, own = split_lines(old), split_lines(new), split_lines(edited)
    changes, made = changes_between(before, after), changes_between(before, own)
    kept_old, kept_new = _is_untouched(made), _is_untouched(changes_between(after, own))
    lacking = [c for c in changes if kept_old(*c[:2]) and not kept_new(*c[2:])]
    has_all = all(kept_new(*c[2:]) and not kept_old(*c[:2]) for c in changes)
    lines: list[bytes] = []
    at = 0
    for (start, end, first, last), source in sorted(
        [*((c, own) for c in made), *((c, after) for c in lacking)], key=lambda each: each[0]
    ):
        lines += [*before[at:start], *source[first:last]]
        at = end
    content = b"".join([*lines, *before[at:]]) if lacking else edited
    return Merge(content, has_all, lacking == changes)


def _is_untouched(changes: Sequence[Change]) -> Callable[[int, int], bool]:
    """Return a test for a range of old lines. Odd numbers are lines, even ones the gaps between."""
    touched = {at for a, b, _, _ in changes for at in range(2 * a + 1, 2 * b) or [2 * a]}
    return lambda a, b: touched.isdisjoint(range(2 * a + 1, 2 * b) or range(2 * a - 1, 2 * a + 2))


def changes_between(old: list[bytes], new: list[bytes]) -> list[Change]:
    """Compare only between anchors, since difflib's time grows with the square of the length."""
    changes: list[Change] = []
    left = right = 0
    for old_end, new_end in (*_anchors(old, new), (len(old), len(new))):
        first, second = old[left:old_end], new[right:new_end]
        most = min(len(first), len(second))
        head = next((at for at in range(most) if first[at] != second[at]), most)
        tail = next((n for n in range(most - head) if first[-1 - n] != second[-1 - n]), most - head)
        if first != second:
            middles = first[head : len(first) - tail], second[head : len(second) - tail]
            x, y = left + head, right + head
            steps = SequenceMatcher(None, *middles).get_opcodes()
            changes += [(a + x, b + x, c + y, d + y) for tag, a, b, c, d in steps if tag != "equal"]
        left, right = old_end + 1, new_end + 1
    return changes


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """Return the longest run, in order, of lines that each side has once, as patience diff does."""
    counts = Counter(old), Counter(new)
    unique = {line: at for at, line in enumerate(new) if counts[0][line] == counts[1][line] == 1}
    piles: list[int] = []
    previous: dict[int, tuple[int, int]] = {}
    for at, line in enumerate(old):
        if line in unique:
            pile = bisect_left(piles, unique[line])
            previous[unique[line]] = at, piles[pile - 1] if pile else -1
            piles[pile : pile + 1] = [unique[line]]
    anchors, last = [], piles[-1] if piles else -1
    while last >= 0:
        anchors.append((previous[last][0], last))
        last = previous[last][1]
    return anchors[::-1]
