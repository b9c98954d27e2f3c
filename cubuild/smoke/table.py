"""A table of numbers, as programs, MATLAB and spreadsheets write it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cubuild.base.errors import InputError, Position, Problem

Number = int | float | complex

_SEPARATORS = "\t;|,"  # the comma last: beside any other, it is a decimal mark
_WHOLE = re.compile(r"[+-]?\d{1,19}")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NOT_FINITE = re.compile(r"nan|inf(inity)?", re.IGNORECASE)
_MEANT_AS_VALUE = re.compile(r"[\W\d]*\d[\W\d]*|#[A-Z/0]+[!?]?|(?i:n/?a|null)")
_PLAIN = "write plain numbers, such as 1234.5"


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]


def read_table(path: Path, name: str) -> NDArray[Any]:
    """Two dimensions. Titles, headings, comments and empty rows or columns are left out."""
    lines = _lines(path, name)
    separator = _separator([text for _, text in lines])
    rows = _without_headings([row for row in _rows(lines, separator, name) if any(row.cells)])
    if not rows:
        raise InputError(Problem(f"{name} holds no numbers", _PLAIN))
    _check_marks(rows, name)
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    values = [[_cell(row, column, name) for column in used] for row in rows]
    array = np.array(values)
    return array.astype(float) if array.dtype == object else array


def _lines(path: Path, name: str) -> list[tuple[int, str]]:
    # Only headings can hold anything but ASCII, and they are not used.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(Problem(f"{name} is UTF-16 or not text", "save it as CSV in UTF-8"))
    numbered = enumerate(text.replace("\N{MINUS SIGN}", "-").rstrip("\x1a").split("\n"), 1)
    comment = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//|$)")
    return [(number, line) for number, line in numbered if not comment.match(line)]


def _separator(lines: list[str]) -> str:
    """Judged by the longest line with no word in it. A space stands for any run of blanks."""
    numeric = [line for line in lines if not re.search(r"[^\W\d_eEij]", _NOT_FINITE.sub("", line))]
    unquoted = re.sub(r'"[^"]*"', "0", max(numeric or lines or [""], key=len)).strip()
    found = next((each for each in _SEPARATORS if each in unquoted), " ")
    spaced_decimals = re.fullmatch(r"(\S*\d,\d\S*\s+)+\S*\d,\d\S*", unquoted)
    return " " if found == "," and spaced_decimals and ", " not in unquoted else found


def _rows(lines: list[tuple[int, str]], separator: str, name: str) -> Iterator[_Row]:
    texts = (" ".join(text.split()) if separator == " " else text for _, text in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield _Row(lines[reader.line_num - 1][0], [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(Problem(f"{name} is not a table: {error}", _PLAIN)) from error


def _without_headings(rows: list[_Row]) -> list[_Row]:
    """The data begin with a row that starts with a number, or is full and holds one."""
    for index, row in enumerate(rows):
        cells = [cell for cell in row.cells if cell]
        values = [_number(c) is not None or bool(_MEANT_AS_VALUE.fullmatch(c)) for c in cells]
        if values[0] or (any(values) and len(cells) == sum(map(bool, rows[-1].cells))):
            return rows[index:]
    return []


def _check_marks(rows: list[_Row], name: str) -> None:
    """A comma in a cell is a decimal mark only if some cell proves it and none says otherwise."""
    commas = [(row, cell) for row in rows for cell in row.cells if "," in cell]
    if not commas:
        return
    has_points = any("." in cell for row in rows for cell in row.cells)
    if has_points or all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        row, cell = commas[0]
        message = f"the comma in {cell!r} could mark thousands or decimals"
        raise InputError(Problem(message, _PLAIN, Position(name, row.line)))


def _cell(row: _Row, column: int, name: str) -> Number:
    text = row.cells[column] if column < len(row.cells) else ""
    if (value := _number(text)) is not None:
        return value
    where = Position(name, row.line)
    if text:
        message = f"{text!r} in column {column + 1} is not a number"
        raise InputError(Problem(message, f"{_PLAIN}, with no column of labels", where))
    remedy = "give every row the same length; write NaN for a value that is not a number"
    raise InputError(Problem(f"column {column + 1} is empty", remedy, where))


def _number(text: str) -> Number | None:
    if _WHOLE.fullmatch(text):
        return int(text)
    text = text.replace(",", ".")
    try:
        return float(text)
    except ValueError:
        pass
    try:  # MATLAB writes 1+2i, and numpy (1+2j). A lone i or j is a heading.
        return complex(re.sub(r"i$", "j", text)) if re.search(r"\d.*[ij]", text) else None
    except ValueError:
        return None
