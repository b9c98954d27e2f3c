"""Makes hunks from an edit, and applies each inside the function that it was made in."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cubuild.codegen.banner import with_dates_of, without_dates
from cubuild.codegen.hunk_places import HunkPlaces
from cubuild.codegen.line_diff import BOM, LINE, Change, changes_between, split_lines
from cubuild.codegen.line_scopes import FILE_SCOPE, scopes_of
from cubuild.codegen.numbered_functions import NumberedFunctions
from cubuild.codegen.unified_diff import Hunk

_OLD, _NEW = b" -", b" +"
_CONTEXTS = (3, 6, 12, 24, 48)
_CASE_LABEL = re.compile(rb"\s*(?:case\b|default\s*:)")


class ApplyResult(Struct, frozen=True):
    content: bytes
    present: tuple[Hunk, ...]  # those that the file held already
    failed: tuple[Hunk, ...]


class _Match(Struct, frozen=True):
    hunk: Hunk
    changes: Hunk  # without context, at their position in the file
    is_present: bool
    has_whole_context: bool


def compare(old: bytes, new: bytes) -> tuple[Hunk, ...]:
    """Return the hunks. Generated code repeats itself, so context grows until each is unique."""
    new = with_dates_of(old, new)
    before, after = split_lines(old), split_lines(new)
    if not (changes := changes_between(before, after)):
        return ()
    texts = _IndexedLines(old), _IndexedLines(new)
    for context in _CONTEXTS:
        hunks, shift, is_clear = [], 0, True
        for group in _groups(changes, context):
            hunk = _hunk(group, before, after, context)
            scopes = (
                texts[0].scope(hunk, _OLD, hunk.start),
                texts[1].scope(hunk, _NEW, hunk.start + shift),
            )
            hunk = _with_marks(replace(hunk, scopes=scopes), texts)
            if not hunk.marked(b"+"):
                hunk = replace(hunk, leaves=texts[1].count_deleted(hunk))
            widths = (n for n in (1, 2, *_CONTEXTS) if n <= context)
            least = next((n for n in widths if _is_unique(hunk.narrowed(n), shift, *texts)), 0)
            is_clear = is_clear and bool(least)
            hunks.append(replace(hunk, least=least or context))
            shift += hunk.growth
        if is_clear:
            break
    places = texts[0].places
    return tuple(replace(h, place=places.place(h, h.start + h.margins[0])) for h in hunks)


def _groups(changes: list[Change], context: int) -> Iterator[list[Change]]:
    group: list[Change] = []
    for change in changes:
        if group and change[0] - group[-1][1] > 2 * context:
            yield group
            group = []
        group.append(change)
    if group:
        yield group


def _hunk(group: list[Change], old: list[bytes], new: list[bytes], context: int) -> Hunk:
    start = at = max(0, group[0][0] - context)
    lines = []
    for old_start, old_end, new_start, new_end in group:
        lines += [b" " + line for line in old[at:old_start]]
        lines += [b"-" + line for line in old[old_start:old_end]]
        lines += [b"+" + line for line in new[new_start:new_end]]
        at = old_end
    return Hunk(start, (*lines, *(b" " + line for line in old[at : at + context])))


def _with_marks(hunk: Hunk, texts: Sequence["_IndexedLines"]) -> Hunk:
    pairs = [(text.numbered, name) for text in texts for name in hunk.functions]
    if not any(each.is_numbered(name) for each, name in pairs):
        return hunk
    marks = [mark for each, name in pairs for mark in each.marks(name)]
    marks += (shape for each, name in pairs for shape in each.shapes(name))
    return replace(hunk, marks=tuple(dict.fromkeys(marks)))


def _is_unique(hunk: Hunk, shift: int, old: "_IndexedLines", new: "_IndexedLines") -> bool:
    """Return whether neither side of a hunk occurs anywhere else in its function."""
    starts = (old, hunk.start), (new, hunk.start + shift)
    return all(
        text.positions(hunk, side) in ([], [at]) for text, at in starts for side in (_OLD, _NEW)
    )


def apply(hunks: Sequence[Hunk], content: bytes, skipped: Collection[Hunk] = ()) -> ApplyResult:
    """Apply the hunks whose place is certain and that are not in the file yet.

    Give it the whole patch, even the `skipped` hunks: one may have changed another's look-alike.
    """
    if not hunks:
        return ApplyResult(content, (), ())
    text = _IndexedLines(content)
    matches = _certain(text.matches(hunks), content, text)
    present = tuple(each.hunk for each in matches if each.is_present)
    fitted = {each.hunk for each in matches}
    due = [each.changes for each in matches if not (each.is_present or each.hunk in skipped)]
    content = _spliced(content, due)
    return ApplyResult(content, present, tuple(hunk for hunk in hunks if hunk not in fitted))


def _certain(matches: list[_Match], content: bytes, text: "_IndexedLines") -> list[_Match]:
    """Judge in the file without its edits, so that the verdict is the same once they are in."""
    if undone := [each.changes.reversed() for each in matches if each.is_present]:
        text = _IndexedLines(_spliced(content, undone))
    certain, shift = [], 0
    for each in matches:
        if text.places.is_certain(each.hunk, each.changes.start - shift, each.has_whole_context):
            certain.append(each)
        shift += each.hunk.growth if each.is_present else 0
    return certain


def _spliced(content: bytes, changes: Sequence[Hunk]) -> bytes:
    """Make each change at its `start`. They are in order, and do not overlap."""
    lines = LINE.findall(content.removeprefix(BOM))
    ending = b"\r\n" if 2 * content.count(b"\r\n") > content.count(b"\n") else b"\n"
    result: list[bytes] = []
    at = 0
    for change in changes:
        result += lines[at : change.start]
        at = change.start
        for line in change.lines:
            if line[:1] != b"-":
                result.append(lines[at] if line[:1] == b" " else line[1:].replace(b"\n", ending))
            at += line[:1] != b"+"
    result += lines[at:]
    result[:-1] = [line if line.endswith(b"\n") else line + ending for line in result[:-1]]
    return (BOM if content.startswith(BOM) else b"") + b"".join(result)


def revert(hunks: Sequence[Hunk], content: bytes) -> bytes:
    """Take out hunks that `apply` found to be present."""
    found = _IndexedLines(content).matches(hunks) if hunks else []
    return _spliced(content, [each.changes.reversed() for each in found if each.is_present])


class _IndexedLines:
    def __init__(self, content: bytes) -> None:
        lines = split_lines(content)
        self._keys = [_key(line) for line in lines]
        self._scopes = scopes_of(b"".join(lines))
        self.numbered = NumberedFunctions(lines, self._scopes)
        self.places = HunkPlaces(lines, self._scopes)
        self._first = {label: at for at, label in reversed(list(enumerate(self._scopes)))}
        self._last = {label: at for at, label in enumerate(self._scopes)}
        self._index: dict[bytes, list[int]] = {}
        for number, key in enumerate(self._keys):
            self._index.setdefault(key, []).append(number)

    def scope(self, hunk: Hunk, side: bytes, start: int) -> str:
        """Return the functions that hold the unchanged lines next to a hunk's changes."""
        prefixes = [line[:1] for line in hunk.lines]
        found, at = [], start
        for index, prefix in enumerate(prefixes):
            if prefix == b" " and set(prefixes[max(0, index - 1) : index + 2]) != {b" "}:
                found.append(self._scopes[at])
            at += prefix in side
        return " | ".join(dict.fromkeys(f for f in found if f != FILE_SCOPE)) or FILE_SCOPE

    def positions(self, hunk: Hunk, side: bytes) -> list[int]:
        """Return where one side of a hunk occurs in the function that it was made in."""
        keys = [_key(line) for line in hunk.marked(side)]
        if not keys:
            return [] if self._keys else [0]
        rarest = min(range(len(keys)), key=lambda at: len(self._index.get(keys[at], ())))
        numbers = self._index.get(keys[rarest], [])
        if hunk.scopes and (name := hunk.scopes[side == _NEW].split(" | ")[0]) != FILE_SCOPE:
            # Searching only near the function keeps a patch with many hunks fast.
            low, high = self._first.get(name, 0) - len(keys), self._last.get(name, 0) + len(keys)
            numbers = numbers[bisect_left(numbers, low) : bisect_left(numbers, high)]
        starts = (number - rarest for number in numbers)
        before, after = hunk.margins
        return [
            at
            for at in starts
            if at >= 0 and self._keys[at : at + len(keys)] == keys
            # No context on one side means that the hunk touches that end of the file.
            if (before or at == 0) and (after or at + len(keys) == len(self._keys))
            if self._in_same_function(hunk, side, at)
        ]

    def matches(self, hunks: Sequence[Hunk]) -> list[_Match]:
        """Return the hunks that match at exactly one position, in order and without overlaps."""
        found, shift = [], 0
        for hunk in hunks:
            if match := self._locate(hunk, shift):
                found.append(match)
                shift += hunk.growth if match.is_present else 0
        apart, end = [], 0
        for match in sorted(found, key=lambda each: each.changes.start):
            if match.changes.start >= end:
                apart.append(match)
                side = _NEW if match.is_present else _OLD
                end = match.changes.start + len(match.changes.marked(side))
        return apart

    def _locate(self, hunk: Hunk, shift: int) -> _Match | None:
        if not all(self.numbered.is_same(name, hunk.marks) for name in hunk.functions):
            return None
        whole = max(*hunk.margins, 1)
        least = min(hunk.least, whole) if hunk.is_anchored else whole
        leading = enumerate(hunk.lines[: hunk.margins[0]])
        labels = [hunk.margins[0] - at for at, line in leading if _CASE_LABEL.match(line, 1)]
        least = max(least, min(labels, default=0))  # under another label it is other code
        for context in range(whole, least - 1, -1):
            cut = hunk.narrowed(context)
            if context < whole and not any(re.search(rb"\w", line) for line in cut.marked(_OLD)):
                break  # braces alone match anywhere
            old, new = self.positions(cut, _OLD), self.positions(cut, _NEW)
            expected = cut.start + shift
            # A line number settles it only where no context could, or no function is named.
            if (hunk.least >= _CONTEXTS[-1] or not hunk.scopes) and expected in (*old, *new):
                old, new = ([at for at in each if at == expected] for each in (old, new))
            if len({*old, *new}) > 1:
                break
            if new and (not old or cut.growth >= 0):
                # The neighbours of a deleted line also meet when the line has only moved.
                if hunk.leaves is not None and self.count_deleted(hunk) > hunk.leaves:
                    break
                return _Match(hunk, replace(cut, start=new[0]).narrowed(0), True, context == whole)
            if old and not self._fits_lookalike(cut):
                return _Match(hunk, replace(cut, start=old[0]).narrowed(0), False, context == whole)
        return None

    def _fits_lookalike(self, hunk: Hunk) -> bool:
        """Return whether it may belong to another numbered function, if the two have swapped."""
        cut = hunk.narrowed(1)  # more context may reach the name, or the function before
        for name in hunk.functions:
            for other in self.numbered.may_have_swapped_with(name, hunk.marks):
                names = [each.rpartition("::")[2].encode() for each in (name, other)]
                lines = tuple(line.replace(names[0], names[1]) for line in cut.lines)
                if self.positions(replace(cut, lines=lines, scopes=(other, other)), _OLD):
                    return True
        return False

    def count_deleted(self, hunk: Hunk) -> int:
        """Return how often the lines that a hunk deletes occur in its functions."""
        keys = {_key(line) for line in hunk.marked(b"-") if re.search(rb"\w", line)}
        scopes = hunk.functions or [FILE_SCOPE]
        return sum(self._scopes[at] in scopes for key in keys for at in self._index.get(key, ()))

    def _in_same_function(self, hunk: Hunk, side: bytes, at: int) -> bool:
        if hunk.scopes:
            return self.scope(hunk, side, at) == hunk.scopes[side == _NEW]
        # With no name in its header, a hunk must show the function's first line, or still have
        # its line number in that function.
        lead = hunk.margins[0]
        here, there = (self._scopes[min(n + lead, len(self._scopes) - 1)] for n in (at, hunk.start))
        return here in (there, FILE_SCOPE) or at == 0 or here != self._scopes[at - 1]


def _key(line: bytes) -> bytes:
    return (without_dates(line) if line.lstrip()[:1] in b"/*#" else line).rstrip()
