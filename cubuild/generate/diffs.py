"""Unified diffs of one file. Line endings and a byte-order mark never count as a change."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from msgspec import Struct

_BOM = b"\xef\xbb\xbf"
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NO_NEWLINE = b"\n\\ No newline at end of file\n"
_CONTEXTS = (3, 6, 12, 24, 48)
_LEAST_CONTEXT = 1

# The comment in which a generator dates its output differs on every run.
STAMP = re.compile(rb"^[ \t]*(?://|/?\*|#)[^\n]{0,80}?[Gg]enerated on\b[^\r\n]*", re.MULTILINE)


class DamagedError(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.message, self.line = message, line


class Hunk(Struct, frozen=True):
    start: int  # the index of its first line in the old file
    lines: tuple[bytes, ...]  # each starts with " ", "-" or "+"

    def marked(self, marks: bytes) -> list[bytes]:
        return [line[1:] for line in self.lines if line[0] in marks]

    def reversed(self, shift: int) -> "Hunk":
        swap = {b"+": b"-", b"-": b"+", b" ": b" "}
        return Hunk(self.start + shift, tuple(swap[line[:1]] + line[1:] for line in self.lines))

    @property
    def growth(self) -> int:
        return len(self.marked(b"+")) - len(self.marked(b"-"))

    @property
    def margins(self) -> tuple[int, int]:
        """How many lines of context come before its first change and after its last."""
        changed = [index for index, line in enumerate(self.lines) if line[:1] != b" "]
        return changed[0], len(self.lines) - 1 - changed[-1]


class Applied(Struct, frozen=True):
    content: bytes
    present: tuple[Hunk, ...]  # those that the file held already
    failed: tuple[Hunk, ...]


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def same_text(first: bytes, second: bytes) -> bool:
    return first == second or (is_text(first) and _lines(first) == _lines(second))


def compare(old: bytes, new: bytes) -> tuple[Hunk, ...]:
    """Generated code repeats itself, so the context grows until each hunk has only one place."""
    before, after = _lines(old), _lines(new)
    sides = (_Text(old), b" -"), (_Text(new), b" +")
    changes = _changes(before, after)
    for context in _CONTEXTS:
        hunks = tuple(_hunk(group, before, after, context) for group in _groups(changes, context))
        if all(len(text.places(h.marked(marks))) <= 1 for h in hunks for text, marks in sides):
            break
    return hunks


def render(hunks: Sequence[Hunk]) -> bytes:
    parts, shift = [], 0
    for hunk in hunks:
        old, new = len(hunk.marked(b" -")), len(hunk.marked(b" +"))
        starts = hunk.start + bool(old), hunk.start + shift + bool(new)
        parts.append(b"@@ -%d,%d +%d,%d @@\n" % (starts[0], old, starts[1], new))
        parts += [line if line.endswith(b"\n") else line + _NO_NEWLINE for line in hunk.lines]
        shift += hunk.growth
    return b"".join(parts)


def parse(patch: bytes) -> tuple[Hunk, ...]:
    lines = _lines(patch if patch.endswith(b"\n") else patch + b"\n")
    hunks: list[Hunk] = []
    at = 0
    while at < len(lines):
        if header := _HEADER.match(lines[at]):
            hunk, at = _read_hunk(header, lines, at + 1)
            hunks.append(hunk)
        elif lines[at].startswith((b"@@", b"<<<<<<<")) or (hunks and lines[at].strip()):
            raise DamagedError("this line is no part of a hunk", at + 1)
        else:
            at += 1
    if not hunks:
        raise DamagedError("it holds no hunk", 1)
    return tuple(hunks)


def apply(hunks: Sequence[Hunk], content: bytes) -> Applied:
    """Apply the hunks that have one clear place and are not in the file yet."""
    text = _Text(content)
    lines = _LINE.findall(content.removeprefix(_BOM))
    ending = b"\r\n" if 2 * content.count(b"\r\n") > content.count(b"\n") else b"\n"
    present, failed, placed = [], [], []
    shift = 0
    for hunk in hunks:
        found = text.locate(hunk, shift)
        if found is None:
            failed.append(hunk)
        elif isinstance(found, Hunk):
            placed.append((found, hunk))
        else:
            present.append(hunk)
            shift += hunk.growth
    result: list[bytes] = []
    at = 0
    for found, hunk in sorted(placed, key=lambda pair: pair[0].start):
        if found.start < at:
            failed.append(hunk)
            continue
        result += lines[at : found.start]
        at = found.start
        for line in found.lines:
            if line[:1] != b"-":
                result.append(lines[at] if line[:1] == b" " else line[1:].replace(b"\n", ending))
            at += line[:1] != b"+"
    result += lines[at:]
    result[:-1] = [line if line.endswith(b"\n") else line + ending for line in result[:-1]]
    mark = _BOM if content.startswith(_BOM) else b""
    return Applied(mark + b"".join(result), tuple(present), tuple(failed))


def revert(hunks: Sequence[Hunk], content: bytes) -> bytes:
    backwards, shift = [], 0
    for hunk in hunks:
        backwards.append(hunk.reversed(shift))
        shift += hunk.growth
    return apply(backwards, content).content


def has_traces(hunk: Hunk, content: bytes) -> bool:
    """Whether a file looks like one in which this hunk's own lines were edited further."""
    text = _Text(content)
    added = [line for line in hunk.marked(b"+") if len(line.strip()) > 3]
    if any(len(text.places([line])) == 1 for line in added):
        return True
    before, after = hunk.margins
    sides = hunk.lines[:before], hunk.lines[len(hunk.lines) - after :]
    return all(text.places([line[1:] for line in side]) for side in sides if side)


class _Text:
    def __init__(self, content: bytes) -> None:
        self._keys = [_key(line) for line in _lines(content)]
        self._index: dict[bytes, list[int]] = {}
        for number, key in enumerate(self._keys):
            self._index.setdefault(key, []).append(number)

    def places(self, lines: Sequence[bytes]) -> list[int]:
        keys = [_key(line) for line in lines]
        if not keys:
            return [] if self._keys else [0]
        rarest = min(range(len(keys)), key=lambda at: len(self._index.get(keys[at], ())))
        starts = (number - rarest for number in self._index.get(keys[rarest], ()))
        return [at for at in starts if at >= 0 and self._keys[at : at + len(keys)] == keys]

    def locate(self, hunk: Hunk, shift: int) -> Hunk | bool | None:
        """The changes at their place, True if they are made already, or None if neither."""
        before, after = hunk.margins
        for context in range(max(before, after, _LEAST_CONTEXT), _LEAST_CONTEXT - 1, -1):
            skip = max(0, before - context)
            cut = Hunk(0, hunk.lines[skip : len(hunk.lines) - max(0, after - context)])
            exact = context >= max(before, after)
            expected = hunk.start + shift if exact else None
            old, new = (self._one(cut, marks, expected) for marks in (b" -", b" +"))
            if new is not None and (old is None or (cut.growth >= 0 and old == new)):
                return True
            if old is not None and (new is None or old in (new, expected)):
                lead, trail = cut.margins
                return Hunk(old + lead, cut.lines[lead : len(cut.lines) - trail])
            if new is not None and new == expected:
                return True
        return None

    def _one(self, hunk: Hunk, marks: bytes, expected: int | None) -> int | None:
        lines = hunk.marked(marks)
        places = self.places(lines)
        before, after = hunk.margins
        # No context on one side means that the hunk touches that end of the file.
        if not before:
            places = [at for at in places if at == 0]
        if not after:
            places = [at for at in places if at + len(lines) == len(self._keys)]
        # A line number settles it only where even the longest context could not.
        if expected in places and max(before, after) >= _CONTEXTS[-1]:
            return expected
        # With less than its whole context, a hunk must not be placed by braces alone.
        telling = expected is not None or any(re.search(rb"\w", line) for line in lines)
        return places[0] if len(places) == 1 and telling else None


def _lines(content: bytes) -> list[bytes]:
    return _LINE.findall(content.removeprefix(_BOM).replace(b"\r\n", b"\n"))


def _key(line: bytes) -> bytes:
    return b"\0" if b"enerated on" in line and STAMP.match(line) else line.rstrip()


_Change = tuple[int, int, int, int]  # the old range, then the new one


def _changes(old: list[bytes], new: list[bytes]) -> list[_Change]:
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    steps = matcher.get_opcodes()
    return [(a + head, b + head, c + head, d + head) for tag, a, b, c, d in steps if tag != "equal"]


def _groups(changes: list[_Change], context: int) -> Iterator[list[_Change]]:
    group: list[_Change] = []
    for change in changes:
        if group and change[0] - group[-1][1] > 2 * context:
            yield group
            group = []
        group.append(change)
    if group:
        yield group


def _hunk(group: list[_Change], old: list[bytes], new: list[bytes], context: int) -> Hunk:
    start = at = max(0, group[0][0] - context)
    lines = []
    for old_start, old_end, new_start, new_end in group:
        lines += [b" " + line for line in old[at:old_start]]
        lines += [b"-" + line for line in old[old_start:old_end]]
        lines += [b"+" + line for line in new[new_start:new_end]]
        at = old_end
    return Hunk(start, (*lines, *(b" " + line for line in old[at : at + context])))


def _read_hunk(header: re.Match[bytes], lines: list[bytes], at: int) -> tuple[Hunk, int]:
    old, new = (int(count or 1) for count in header.groups()[1:])
    start, first = int(header[1]) - bool(old), at
    body: list[bytes] = []
    while old or new or (body and at < len(lines) and lines[at].startswith(b"\\")):
        if at == len(lines):
            raise DamagedError("the hunk is shorter than its header says", first)
        # Editors strip the space that marks an empty line of context.
        line, at = (lines[at] if lines[at] != b"\n" else b" \n"), at + 1
        if line.startswith(b"\\") and body:
            body[-1] = body[-1].removesuffix(b"\n")
            continue
        old, new = old - (line[0] in b" -"), new - (line[0] in b" +")
        if line[0] not in b" -+" or old < 0 or new < 0:
            raise DamagedError("this line does not fit the hunk's header", at)
        body.append(line)
    if all(line[:1] == b" " for line in body):
        raise DamagedError("the hunk changes nothing", first)
    return Hunk(max(start, 0), tuple(body)), at
