"""Reads the numbers and words of a text file into arrays, a block at a time."""

import csv
import math
import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cubuild.testing import csv_cells
from cubuild.testing.csv_cells import Number, TextBlock
from cubuild.testing.text_lines import TextLines
from cubuild.util.errors import InputError, Position, Problem

# A cell's kind, with ROW_START added for the first of each row, and JOINED if only blanks
# precede it in a file that has another separator.
NUMBER, WORD, EMPTY, ROW_START, JOINED = 0, 1, 2, 4, 8
# A double cannot hold every 64-bit integer, but it holds any multiple of this.
LOW_RANGE = 2048
PLAIN_NUMBERS_HELP = "write plain numbers, such as 1234.5"
RULE = re.compile(r"(?=.*[-=_~]{3})[-=_~+|: #%/]+")

_HEADING_LINES = 100
_MEANT_AS_VALUE = re.compile(
    r"^\W*\d|=|(?<![\w.])\d+\.\d+(?![\w.])|^#\S+$|^(?i:n/?a|null|-?nan\(.*)$"
    r"|^(?i:false|none|(?=.*\d)(?![a-f]{2,4}\d{2,3}$)[\da-f]{6,})$"
)
_DECIMAL_COMMA = re.compile(r"\d{4},|(?<!\d)0,|(?<!\d),\d|,(?!\d{3}(?![\deE]))")
# As two integers, 0,05 would equal 0,5 and -0,5.
_DECIMAL_OR_PAIR = re.compile(r"^ *(-0,\d+|[+-]?\d+,0\d+)([eE][+-]?\d+)? *$", re.MULTILINE)
# No integer is written as the second half of 3,05 or 1,5e3.
_NO_PAIR = re.compile(r",(?:0\d|\d+[eE])|-0,")
# No program writes a number with the needless zeros of 0e12 or 1e02, but a hexadecimal dump does.
_HEXADECIMAL = re.compile(r"(?<![\w.+-])(?!0e0\b)(0\d*[eE]|\d+[eE]0)\d+\b")
# A person may write 10e3, so it is a word only where no tolerance says that it is a number.
_MAY_BE_HEXADECIMAL = re.compile(rf"{_HEXADECIMAL.pattern}|(?<![\w.+-])\d+0[eE]\d+\b")
_UNSIGNED_EXPONENT = re.compile(r"e\d")
_PADDED = re.compile(r"0(?<![\w.+-]0)\d+(?![\w.])")
# Signs alone, single letters between two walls, or one letter among blanks and dots.
_DRAWING = re.compile(r'(?![\s,;"]*$)[\W_]+|\s*#(\W|\b\w\b)*#\s*|[\s.]*([^\W\d])(\2|[\s.])*')


@dataclass(frozen=True)
class CsvTable:
    name: str
    heading: list[list[str]]  # the cells of the leading lines that hold no value
    first_line: str  # of the heading, as it was written
    comments: TextLines
    drawing: TextLines  # as written, with the blank lines above; comments, heading or rows too
    separator: str
    is_padded: bool  # whether it has no separator, and more blanks than its cells need
    empty_columns: tuple[int, ...]  # those that were left out, by their place in the file
    # For each row of empty cells above the last value, the number of rows with values above it.
    # Inside the heading it is negative: -1 is just above the heading's last line.
    empty_rows: NDArray[np.int64]
    blank_lines: NDArray[np.int64]  # for each one among the rows, the number of rows above it
    has_empty_ends: bool  # whether a row ended with an empty cell
    # One element for each cell below the heading. Two dimensions if all rows are equally long.
    kinds: NDArray[np.uint8]
    values: NDArray[Any]  # 0 for a word
    low: NDArray[Any] | None  # what to add to `values`, if a number has more digits than a double
    words: bytearray  # in their order, each followed by a newline
    # For each number, how many digits it has if the first is a needless zero, or 0. Empty if one
    # such as 002 shows that they are no bit strings.
    widths: bytes
    pairs: bytes  # the numbers with a comma, each followed by a blank, if all may be two integers
    doubt: Problem | None  # why the numbers with a comma were read as words

    @property
    def is_empty(self) -> bool:
        return not (self.kinds.size or self.heading)

    @property
    def is_matrix(self) -> bool:
        return self.kinds.ndim == 2 and not (self.kinds & (WORD | EMPTY)).any()

    @property
    def columns(self) -> int:
        """Return the number of columns, or 0 if the rows differ in length."""
        return self.kinds.shape[1] if self.kinds.ndim == 2 else 0

    def place(self, index: int) -> str:
        starts = np.flatnonzero(self.kinds.ravel()[: index + 1] & ROW_START)
        below = " below the heading" if self.heading else ""
        return f"row {len(starts)}{below}, column {index - starts[-1] + 1}"

    def cell(self, index: int) -> str:
        """Describe a cell for a message."""
        kinds = self.kinds.ravel()
        if kinds[index] & WORD:
            ends = np.flatnonzero(np.frombuffer(b"\n" + self.words, np.uint8) == ord("\n"))
            start, end = ends[np.count_nonzero(kinds[:index] & WORD) :][:2]
            return repr(self.words[start : end - 1].decode(errors="backslashreplace")[:80])
        return "an empty cell" if kinds[index] & EMPTY else f"{self.values.flat[index]:.16g}"


def read_csv_table(path: Path, name: str, exact_from: float = math.inf) -> CsvTable:
    """Read a table without its empty rows and columns. Messages call the file `name`.

    Numbers of at least the size `exact_from` keep the digits that a double would lose.
    """
    try:
        return _read(path, name, exact_from, None)
    except _DoubtfulCommaError as error:
        doubt = error.problems[0]
    return _read(path, name, exact_from, doubt)


class _DoubtfulCommaError(InputError):
    pass


def _read(path: Path, name: str, exact_from: float, doubt: Problem | None) -> CsvTable:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        separator = csv_cells.find_separator(file.read(csv_cells.BLOCK_SIZE))
        reader = _CsvReader(name, separator, exact_from, doubt)
        file.seek(0)
        try:
            for block in csv_cells.text_blocks(file, separator):
                reader.add(block)
        except csv.Error as error:
            raise InputError(
                Problem(f"{name} is not a table: {error}", PLAIN_NUMBERS_HELP)
            ) from error
    return reader.finish()


def _split_words(row: list[str], joined: int) -> Iterator[tuple[str, int]]:
    for cell in row:
        for index, word in enumerate(csv_cells.split_words(cell)):
            yield word, joined if index else 0


def _quoted(found: re.Match[str]) -> str:
    return f'"{found[0].strip()}"'


def _padded(numbers: "array[float]", size: int) -> "array[float]":
    if len(numbers) < size:
        numbers.frombytes(bytes(numbers.itemsize * (size - len(numbers))))
    return numbers


class _CsvReader:
    def __init__(self, name: str, separator: str, exact_from: float, doubt: Problem | None) -> None:
        self._name, self.separator = name, separator
        self._exact_from, self._doubt = exact_from, doubt
        self._hexadecimal = _HEXADECIMAL if exact_from else _MAY_BE_HEXADECIMAL
        self._widths, self._has_padded_decimals = bytearray(), False
        self._pairs: bytearray | None = bytearray()  # None once a number is surely no pair
        self._heading: list[list[str]] = []
        self._comments, self._drawing = TextLines(), TextLines()
        self._rows, self._first_line, self._drawn_blanks = 0, "", 0
        self._empty_rows, self._blank_lines = array("q"), array("q")
        self._kinds, self._words = bytearray(), bytearray()
        # The last two end with their last element that is not 0.
        self._values, self._imaginary, self._low = array("d"), array("d"), array("d")
        self._first_comma: tuple[int, str] | None = None
        self._has_points = self._has_decimal_comma = self._has_empty_ends = self._is_padded = False

    def add(self, block: TextBlock) -> None:
        if "\0" in block.text:
            remedy = "save it as CSV in UTF-8"
            raise InputError(Problem(f"{self._name} is UTF-16 or not text", remedy))
        self._is_padded |= self.separator == " " and ("  " in block.text or "\n " in block.text)
        is_whole = block.starts_line and block.ends_line
        found = _DECIMAL_OR_PAIR.search(block.text) if self.separator == "," and is_whole else None
        if found and not self._doubt:
            line = block.line + block.text.count("\n", 0, found.start())
            raise self._doubtful(f"{found[0].strip()!r} could be one number or two", line)
        if found:
            block = block._replace(text=_DECIMAL_OR_PAIR.sub(_quoted, block.text))
        if not (block.text.strip() and self._add_matrix(block)):
            self._add_cells(block)

    def _doubtful(self, message: str, line: int) -> InputError:
        return _DoubtfulCommaError(Problem(message, PLAIN_NUMBERS_HELP, Position(self._name, line)))

    def finish(self) -> CsvTable:
        if self._first_comma and (self._has_points or not self._has_decimal_comma):
            line, cell = self._first_comma
            raise self._doubtful(f"the comma in {cell!r} could mark thousands or decimals", line)
        kinds: NDArray[Any] = np.frombuffer(self._kinds, np.uint8)
        values: NDArray[Any] = np.frombuffer(self._values)
        if self._imaginary:
            values = values.astype(complex)
            values.imag[: len(self._imaginary)] = self._imaginary
        low = np.frombuffer(_padded(self._low, kinds.size)) if self._low else None
        rows = np.count_nonzero(kinds & ROW_START)
        empty_columns: tuple[int, ...] = ()
        if rows and not kinds.size % rows and (kinds[:: kinds.size // rows] & ROW_START).all():
            kinds, values = kinds.reshape(rows, -1), values.reshape(rows, -1)
            low = None if low is None else low.reshape(rows, -1)
            used = ~(kinds & EMPTY).all(axis=0)
            # Leaving out a column that has a title would move values under other titles.
            titles = sum(map(bool, self._heading[-1])) if self._heading else 0
            if not used.all() and used.sum() >= titles:
                empty_columns = tuple(np.flatnonzero(~used).tolist())
                kinds, values = kinds.compress(used, axis=1), values.compress(used, axis=1)
                low = None if low is None else low.compress(used, axis=1)
                kinds[:, 0] |= ROW_START
        empty_rows = np.array(self._empty_rows, np.int64) - len(self._heading)
        return CsvTable(
            self._name,
            self._heading,
            self._first_line,
            self._comments,
            self._drawing,
            self.separator,
            self._is_padded,
            empty_columns,
            empty_rows[empty_rows < rows],
            self._blank_lines_among(int(rows), is_list=kinds.shape[1:] == (1,)),
            self._has_empty_ends,
            kinds,
            values,
            low,
            self._words,
            b"" if self._has_padded_decimals else bytes(self._widths),
            bytes(self._pairs or b""),
            self._doubt,
        )

    def _blank_lines_among(self, rows: int, *, is_list: bool) -> NDArray[np.int64]:
        """In a file of nothing but words, the heading's lines are the rows."""
        heading = len(self._heading)
        above = np.array(self._blank_lines, np.int64) - (heading if rows else 0)
        first = 0 if not rows or (is_list and not heading) else 1
        return above[(above >= first) & (above < (rows or heading))]

    def _add_matrix(self, block: TextBlock) -> bool:
        """Take a block of nothing but plain numbers, which numpy parses many times faster."""
        has_no_marks = self.separator == "," or self._doubt
        text = block.text if has_no_marks else re.sub(r",(?=\d)", ".", block.text)
        delimiter = None if self.separator == " " else self.separator
        try:
            values = np.loadtxt(text.split("\n"), delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return False
        if (np.abs(values) >= 2.0**53).any() or csv_cells.has_long_number(text):
            return False
        if self._has_hexadecimal(text):
            return False
        exact = np.flatnonzero(np.abs(values) >= self._exact_from)
        if exact.size and csv_cells.has_long_number(text, csv_cells.DOUBLE_DIGITS + 1):
            numbers = text.replace(self.separator, " ").split()
            for at, value in zip(exact.tolist(), values.flat[exact].tolist(), strict=True):
                if rest := csv_cells.lost_digits(numbers[at], value):
                    _padded(self._low, len(self._values) + at).append(rest)
        self._track_decimal_marks(block.line, block.text.replace(self.separator, " "))
        kinds = np.zeros(values.shape, np.uint8)
        kinds[:, 0] = ROW_START if block.starts_line else NUMBER
        if block.starts_line and len(values) <= text.count("\n"):
            blank = np.flatnonzero([not line.strip() for line in text.split("\n")])
            above = blank - np.arange(blank.size) + len(self._heading) + self._rows
            self._blank_lines.extend(above.tolist())
        self._rows += len(values) * block.starts_line
        self._kinds += kinds.tobytes()
        cells = text.replace(self.separator, " ").split() if _PADDED.search(text) else ()
        self._widths += bytes(map(self._padded_width, cells) if cells else values.size)
        self._values.frombytes(values.tobytes())
        return True

    def _add_cells(self, block: TextBlock) -> None:
        joined = 0 if self.separator == " " else JOINED
        has_odd_words = self._doubt or self._has_hexadecimal(block.text)
        for line, text in enumerate(block.text.split("\n"), block.line):
            start = ROW_START if block.starts_line else 0
            row = self._row(text, block)
            self._rows += bool(row and start)
            may_split = " " in text or csv_cells.BRACKET.search(text)
            for cell, flag in _split_words(row, joined) if may_split else zip(row, repeat(0)):
                is_word = has_odd_words and self._is_odd_word(cell)
                if is_word or (value := csv_cells.parse_number(cell)) is None:
                    flag |= WORD if cell else EMPTY
                    self._words += f"{cell}\n".encode(errors="surrogateescape") if cell else b""
                    self._values.append(0)
                else:
                    self._add_number(value, cell, line)
                self._kinds.append(flag | start)
                start = 0

    def _has_hexadecimal(self, text: str) -> bool:
        return bool(_UNSIGNED_EXPONENT.search(text.lower()) and self._hexadecimal.search(text))

    def _is_odd_word(self, cell: str) -> bool:
        """Return whether a cell is a word although it may read as a number."""
        return bool((self._doubt and "," in cell) or self._hexadecimal.fullmatch(cell))

    def _add_number(self, value: Number, cell: str, line: int) -> None:
        rest: float = 0
        if isinstance(value, int):
            value -= (rest := value % LOW_RANGE if abs(value) >= 2**53 else 0)
        else:
            if not self._has_points or "," in cell:
                self._track_decimal_marks(line, cell)
            if isinstance(value, complex):
                _padded(self._imaginary, len(self._values)).append(value.imag)
            elif self._exact_from <= abs(value) < math.inf:
                rest = csv_cells.lost_digits(cell, value)
        if rest:
            _padded(self._low, len(self._values)).append(rest)
        self._values.append(value.real + 0.0)
        self._widths.append(self._padded_width(cell))

    def _row(self, text: str, block: TextBlock) -> list[str]:
        """Return a line's cells, or none if it is a comment or belongs to the heading."""
        is_whole = block.starts_line and block.ends_line
        if is_whole and _DRAWING.fullmatch(text):
            self._draw(text.rstrip())
        if is_whole and (comment := csv_cells.COMMENT.match(text)):
            if words := text[comment.end() :].split():
                self._comments.append(" ".join(words), self._rows)
            return []
        if is_whole and not text.strip():
            self._blank_lines.append(len(self._heading) + self._rows)
        row = csv_cells.split_cells(text, self.separator)
        if is_whole and not any(row) and (len(row) > 1 or '"' in text):
            self._empty_rows.append(len(self._heading) + self._rows)
        while block.ends_line and row and not row[-1]:
            row.pop()
            self._has_empty_ends |= any(row)
        if row and is_whole and not self._kinds and len(self._heading) < _HEADING_LINES:
            if re.fullmatch(r"sep=.", text):  # tells Excel the separator
                return []
            if not any(
                _MEANT_AS_VALUE.search(c) or csv_cells.parse_number(c) is not None for c in row
            ):
                self._heading.append(row)
                self._first_line = self._first_line or text
                return []
        return row

    def _draw(self, text: str) -> None:
        """Blank lines above a line of a drawing move it. Above a rule they are only a gap."""
        place = len(self._heading) + self._rows
        blanks = self._blank_lines[bisect_left(self._blank_lines, place, self._drawn_blanks) :]
        self._drawn_blanks = len(self._blank_lines)
        for _ in () if RULE.fullmatch(text) else blanks:
            self._drawing.append("", self._rows)
        self._drawing.append(text, self._rows)

    def _padded_width(self, cell: str) -> int:
        if cell[0] != "0" or not cell[1:].isdigit():
            return 0
        self._has_padded_decimals |= bool(cell.strip("01"))
        return min(len(cell), 255)

    def _track_decimal_marks(self, line: int, numbers: str) -> None:
        """Track decimal marks. A comma is one only if a number proves it and none has a point."""
        self._has_points = self._has_points or "." in numbers
        if "," not in numbers:
            return
        self._has_decimal_comma = self._has_decimal_comma or bool(_DECIMAL_COMMA.search(numbers))
        if self._pairs is None or _NO_PAIR.search(numbers):
            self._pairs = None
        else:
            self._pairs += "".join(f"{each} " for each in numbers.split() if "," in each).encode()
        if not self._first_comma and (found := re.search(r"\S*,\S*", numbers)):
            self._first_comma = line + numbers.count("\n", 0, found.start()), found[0]
