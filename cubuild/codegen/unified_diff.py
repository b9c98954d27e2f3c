"""The patch format: a unified diff of one file, whose hunks also name their functions."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from cubuild.codegen.line_diff import split_lines
from cubuild.codegen.line_scopes import FILE_SCOPE
from cubuild.codegen.numbered_functions import has_number

_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NO_NEWLINE = b"\n\\ No newline at end of file\n"
_MOST_STRIPPED = 2  # empty lines of context, which editors and hooks cut from a file's end
_SCOPE = re.compile(
    rb" in (.+?)(?: => (.+?))?(?:, context (\d{1,9}))?(?:, id ([0-9a-f~ ]+))?"
    rb"(?:, leaves (\d{1,9}))?(?:, place (\w+)\.(\w+)\.(\w+))?\s*"
)


class MalformedDiffError(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.message, self.line = message, line


class Place(Struct, frozen=True):
    """Digests of where a hunk is in its function."""

    blocks: str  # the first lines of the loops and branches around it
    near: str  # its rank among the places that have a line in or next to its changes
    close: str  # and among those that have half of its lines


class Hunk(Struct, frozen=True):
    start: int  # the index of its first line in the old file
    lines: tuple[bytes, ...]  # each starts with " ", "-" or "+"
    scopes: tuple[str, str] | None = None  # the functions that it is in, before and after it
    least: int = 1  # the lines of context that make it unique in those functions
    marks: tuple[str, ...] = ()  # what identifies those functions, if they are numbered
    leaves: int | None = None  # if it only deletes: the lines like those that stay in the functions
    place: Place | None = None

    def marked(self, prefixes: bytes) -> list[bytes]:
        return [line[1:] for line in self.lines if line[0] in prefixes]

    def reversed(self) -> "Hunk":
        swap = {b"+": b"-", b"-": b"+", b" ": b" "}
        lines = tuple(swap[line[:1]] + line[1:] for line in self.lines)
        return Hunk(self.start, lines)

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
        is_named = self.scopes and not any(map(has_number, self.functions))
        return bool(self.place or self.marks or is_named)

    @property
    def growth(self) -> int:
        return len(self.marked(b"+")) - len(self.marked(b"-"))

    @property
    def margins(self) -> tuple[int, int]:
        """The numbers of context lines before its first change and after its last."""
        changed = [index for index, line in enumerate(self.lines) if line[:1] != b" "]
        return changed[0], len(self.lines) - 1 - changed[-1]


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
            parts += [b", leaves %d" % hunk.leaves] if hunk.leaves else []
            parts += [f", place {'.'.join(astuple(hunk.place))}".encode()] if hunk.place else []
        parts.append(b"\n")
        parts += [line if line.endswith(b"\n") else line + _NO_NEWLINE for line in hunk.lines]
        shift += hunk.growth
    return b"".join(parts)


def parse(patch: bytes) -> tuple[Hunk, ...]:
    lines = split_lines(patch if patch.endswith(b"\n") else patch + b"\n")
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


def _read_hunk(header: re.Match[bytes], lines: list[bytes], at: int) -> tuple[Hunk, int]:
    old, new = (int(count or 1) for count in header.groups()[1:])
    start, first = int(header[1]) - bool(old), at
    body: list[bytes] = []
    while old or new or (body and at < len(lines) and lines[at].startswith(b"\\")):
        if at == len(lines) and body and old == new <= _MOST_STRIPPED:
            body += [b" \n"] * old
            break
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
        hunk = replace(hunk, leaves=None if hunk.marked(b"+") else int(named[5] or 0))
        if named[6]:
            hunk = replace(hunk, place=Place(*(each.decode() for each in named.group(6, 7, 8))))
    return hunk, at
