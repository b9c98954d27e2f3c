"""Unified diffs of one file. Line endings and a byte-order mark never count as a change."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher

from msgspec import Struct
from msgspec.structs import replace

from cubuild.codegen.line_scopes import FILE_SCOPE, scopes_of
from cubuild.codegen.numbered_functions import NumberedFunctions, has_number

_BOM = b"\xef\xbb\xbf"
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NO_NEWLINE = b"\n\\ No newline at end of file\n"
_OLD, _NEW = b" -", b" +"
_CONTEXTS = (3, 6, 12, 24, 48)
_CASE_LABEL = re.compile(rb"\s*(?:case\b|default\s*:)")
_SCOPE = re.compile(rb" in (.+?)(?: => (.+?))?(?:, context (\d{1,9}))?(?:, id ([0-9a-f ]+))?\s*")

# The comment in which a generator dates its output differs on every run.
GENERATED_ON = re.compile(
    rb"^[ \t]*(?://|/?\*|#)[^\n]{0,80}?[Gg]enerated on\b"
    rb"(?=[^\r\n]{0,80}?\b(?:\d|Mon|Tue|Wed|Thu|Fri|Sat|Sun))[^\r\n]*",
    re.MULTILINE,
)
BANNER_BYTES = 4096


class MalformedDiffError(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.message, self.line = message, line


class Hunk(Struct, frozen=True):
    start: int  # the index of its first line in the old file
    lines: tuple[bytes, ...]  # each starts with " ", "-" or "+"
    scopes: tuple[str, str] | None = None  # the functions that it is in, before and after it
    least: int = 1  # the lines of context that make it unique in those functions
    marks: tuple[str, ...] = ()  # what identifies those functions, if they are numbered

    def marked(self, prefixes: bytes) -> list[bytes]:
        return [line[1:] for line in self.lines if line[0] in prefixes]

    def reversed(self, shift: int) -> "Hunk":
        swap = {b"+": b"-", b"-": b"+", b" ": b" "}
        lines = tuple(swap[line[:1]] + line[1:] for line in self.lines)
        scopes = self.scopes and (self.scopes[1], self.scopes[0])
        return Hunk(self.start + shift, lines, scopes, self.least, self.marks)

    def narrowed(self, context: int) -> "Hunk":
        before, after = (max(0, margin - context) for margin in self.margins)
        lines = self.lines[before : len(self.lines) - after]
        return replace(self, start=self.start + before, lines=lines)

    @property
    def functions(self) -> list[str]:
        names = (name for scope in self.scopes or () for name in scope.split(" | "))
        return [name for name in dict.fromkeys(names) if name != FILE_SCOPE]

    @property
    def is_anchored(self) -> bool:
        """Whether its header identifies its function, which that of another tool does not."""
        return bool(self.marks or (self.scopes and not any(map(has_number, self.functions))))

    @property
    def growth(self) -> int:
        return len(self.marked(b"+")) - len(self.marked(b"-"))

    @property
    def margins(self) -> tuple[int, int]:
        """The numbers of context lines before its first change and after its last."""
        changed = [index for index, line in enumerate(self.lines) if line[:1] != b" "]
        return changed[0], len(self.lines) - 1 - changed[-1]


class ApplyResult(Struct, frozen=True):
    content: bytes
    present: tuple[Hunk, ...]  # those that the file held already
    failed: tuple[Hunk, ...]


class Merge(Struct, frozen=True):
    content: bytes  # with the changes that it lacked
    has_all: bool
    lacks_all: bool  # and has changed none of their lines in another way


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def same_text(first: bytes, second: bytes) -> bool:
    return first == second or (is_text(first) and _lines(first) == _lines(second))


def same_but_for_date(first: bytes, second: bytes) -> bool:
    return same_text(GENERATED_ON.sub(b"", first), GENERATED_ON.sub(b"", second))


def banner_date(content: bytes) -> bytes:
    """Return the banner's date, without the spacing that a formatter may change."""
    match = GENERATED_ON.search(content[:BANNER_BYTES])
    return re.sub(rb"\W", b"", match[0].partition(b"enerated on")[2]) if match else b""


def compare(old: bytes, new: bytes) -> tuple[Hunk, ...]:
    """Return the hunks. Generated code repeats itself, so context grows until each is unique."""
    before, after = _lines(old), _lines(new)
    if not (changes := _changes(before, after)):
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
            widths = (n for n in (1, 2, *_CONTEXTS) if n <= context)
            least = next((n for n in widths if _is_unique(hunk.narrowed(n), shift, *texts)), 0)
            is_clear = is_clear and bool(least)
            hunks.append(replace(hunk, least=least or context))
            shift += hunk.growth
        if is_clear:
            break
    return tuple(hunks)


def _with_marks(hunk: Hunk, texts: Sequence["_IndexedLines"]) -> Hunk:
    pairs = [(text.numbered, name) for text in texts for name in hunk.functions]
    if not any(each.is_numbered(name) for each, name in pairs):
        return hunk
    marks = (mark for each, name in pairs for mark in each.marks(name))
    return replace(hunk, marks=tuple(dict.fromkeys(marks)))


def _is_unique(hunk: Hunk, shift: int, old: "_IndexedLines", new: "_IndexedLines") -> bool:
    """Return whether neither side of a hunk occurs anywhere else in its function."""
    starts = (old, hunk.start), (new, hunk.start + shift)
    return all(
        text.positions(hunk, side) in ([], [at]) for text, at in starts for side in (_OLD, _NEW)
    )


def render(hunks: Sequence[Hunk]) -> bytes:
    parts, shift = [], 0
    for hunk in hunks:
        old, new = len(hunk.marked(b" -")), len(hunk.marked(b" +"))
        starts = hunk.start + bool(old), hunk.start + shift + bool(new)
        parts.append(b"@@ -%d,%d +%d,%d @@" % (starts[0], old, starts[1], new))
        if hunk.scopes:
            parts.append(f" in {' => '.join(dict.fromkeys(hunk.scopes))}".encode())
            parts += [b", context %d" % hunk.least] if hunk.least > 1 else []
            parts += [f", id {' '.join(hunk.marks)}".encode()] if hunk.marks else []
        parts.append(b"\n")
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
            raise MalformedDiffError("this line is no part of a hunk", at + 1)
        else:
            at += 1
    if not hunks:
        raise MalformedDiffError("it holds no hunk", 1)
    return tuple(hunks)


def apply(hunks: Sequence[Hunk], content: bytes) -> ApplyResult:
    """Apply the hunks that match at exactly one position and are not in the file yet."""
    if not hunks:
        return ApplyResult(content, (), ())
    text = _IndexedLines(content)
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
    prefix = _BOM if content.startswith(_BOM) else b""
    return ApplyResult(prefix + b"".join(result), tuple(present), tuple(failed))


def revert(hunks: Sequence[Hunk], content: bytes) -> bytes:
    backwards, shift = [], 0
    for hunk in hunks:
        backwards.append(hunk.reversed(shift))
        shift += hunk.growth
    return apply(backwards, content).content


def merge(old: bytes, new: bytes, edited: bytes) -> Merge:
    """Bring the changes from `old` to `new` into a file that may be an edit of either."""
    before, after, own = _lines(old), _lines(new), _lines(edited)
    changes, made = _changes(before, after), _changes(before, own)
    kept_old, kept_new = _is_untouched(made), _is_untouched(_changes(after, own))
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


def _is_untouched(changes: Sequence["_Change"]) -> Callable[[int, int], bool]:
    """Return a test for a range of old lines. Odd numbers are lines, even ones the gaps between."""
    touched = {at for a, b, _, _ in changes for at in range(2 * a + 1, 2 * b) or [2 * a]}
    return lambda a, b: touched.isdisjoint(range(2 * a + 1, 2 * b) or range(2 * a - 1, 2 * a + 2))


class _IndexedLines:
    def __init__(self, content: bytes) -> None:
        lines = _lines(content)
        self._keys = [_key(line) for line in lines]
        self._scopes = scopes_of(b"".join(lines))
        self.numbered = NumberedFunctions(lines, self._scopes)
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

    def locate(self, hunk: Hunk, shift: int) -> Hunk | bool | None:
        """Return the hunk at its position, True if it is already applied, or else None."""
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
                return True
            if old:
                lead, trail = cut.margins
                return Hunk(old[0] + lead, cut.lines[lead : len(cut.lines) - trail])
        return None

    def _in_same_function(self, hunk: Hunk, side: bytes, at: int) -> bool:
        if hunk.scopes:
            return self.scope(hunk, side, at) == hunk.scopes[side == _NEW]
        # With no name in its header, a hunk must show the function's first line, or still have
        # its line number in that function.
        lead = hunk.margins[0]
        here, there = (self._scopes[min(n + lead, len(self._scopes) - 1)] for n in (at, hunk.start))
        return here in (there, FILE_SCOPE) or at == 0 or here != self._scopes[at - 1]


def _lines(content: bytes) -> list[bytes]:
    return _LINE.findall(content.removeprefix(_BOM).replace(b"\r\n", b"\n"))


def _key(line: bytes) -> bytes:
    return b"\0" if b"enerated on" in line and GENERATED_ON.match(line) else line.rstrip()


_Change = tuple[int, int, int, int]  # the old range, then the new one


def _changes(old: list[bytes], new: list[bytes]) -> list[_Change]:
    """Compare only between anchors, since difflib's time grows with the square of the length."""
    changes: list[_Change] = []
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
            raise MalformedDiffError("the hunk is shorter than its header says", first)
        # Editors strip the space that marks an empty line of context.
        line, at = (lines[at] if lines[at] != b"\n" else b" \n"), at + 1
        if line.startswith(b"\\") and body:
            body[-1] = body[-1].removesuffix(b"\n")
            continue
        old, new = old - (line[0] in b" -"), new - (line[0] in b" +")
        if line[0] not in b" -+" or old < 0 or new < 0:
            raise MalformedDiffError("this line does not fit the hunk's header", at)
        body.append(line)
    if all(line[:1] == b" " for line in body):
        raise MalformedDiffError("the hunk changes nothing", first)
    hunk = Hunk(max(start, 0), tuple(body))
    if named := _SCOPE.fullmatch(header.string, header.end()):
        before, after = ((named[n] or named[1]).decode(errors="replace") for n in (1, 2))
        least, marks = max(1, int(named[3] or 1)), tuple((named[4] or b"").decode().split())
        hunk = replace(hunk, scopes=(before, after), least=least, marks=marks)
    return hunk, at
