"""Compares everything in a text file but its numbers: heading, comments, words and rows."""

import re
from collections import Counter
from itertools import zip_longest

import numpy as np

from cubuild.testing import headings
from cubuild.testing.csv_table import (
    EMPTY,
    JOINED,
    PLAIN_NUMBERS_HELP,
    ROW_START,
    WORD,
    CsvTable,
    TextLine,
)
from cubuild.testing.headings import FAILURE, NUMBER, SUCCESS, line_of
from cubuild.util.errors import Problem


def compare_text(output: CsvTable | None, reference: CsvTable | None) -> Problem | None:
    """Return the first difference outside the numbers. Pass None for a file that is not text."""
    if output and (problem := _check_comments(output, reference)):
        return problem
    if output and (problem := _check_heading(output, reference)):
        return problem
    if output and reference:
        layout = _check_columns, _check_heading_cells, _check_empty_rows, _check_blank_lines
        for check in (*layout, _check_drawing, _check_pairs):
            if problem := check(output, reference):
                return problem
        return None if output.is_matrix and reference.is_matrix else _check_cells(output, reference)
    table = output or reference
    return check_is_matrix(table) if table else None


def check_is_matrix(table: CsvTable) -> Problem | None:
    if table.is_matrix or table.is_empty:
        return None
    if not table.kinds.size:
        return Problem(f"{table.name} holds no numbers", PLAIN_NUMBERS_HELP)
    if (odd := table.kinds.ravel() & (WORD | EMPTY) != 0).any():
        at = int(odd.argmax())
        message = f"{table.name}: {table.cell(at)} in {table.place(at)} is not a number"
        return Problem(
            message, f"{PLAIN_NUMBERS_HELP} or NaN; words compare only with another text file"
        )
    starts = np.flatnonzero(table.kinds & ROW_START)
    lengths = np.diff(starts, append=table.kinds.size)
    row = int((lengths != lengths[0]).argmax())
    message = f"{table.name}: row {row + 1} has {lengths[row]} values, but row 1 has {lengths[0]}"
    return Problem(message, "give every row the same length")


def check_padding(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Digits with a leading zero may be a code or a bit string, so `00101` is not `101`."""
    number = _first_difference(output.widths, reference.widths)
    if number is None:
        return None
    is_number = output.kinds.ravel() & (WORD | EMPTY) == 0
    at = int(np.searchsorted(is_number.cumsum(dtype=np.uint32), np.uint32(number + 1)))
    ours, theirs = (each.cell(at).zfill(each.widths[number]) for each in (output, reference))
    return Problem(
        f"{output.name} has {ours} in {output.place(at)}, where {reference.name} has {theirs}",
        "give both files the same leading zeros",
    )


def _check_drawing(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Beside a plain table, lines of signs are decoration. Elsewhere each blank in them counts."""
    if output.is_matrix and reference.is_matrix:
        return None
    for one, other in zip_longest(output.drawing, reference.drawing):
        if one != other:
            ours, theirs = (_described(each) if each else "nothing" for each in (one, other))
            return Problem(f"{output.name} draws {ours} where {reference.name} has {theirs}")
    return None


def _check_pairs(output: CsvTable, reference: CsvTable) -> Problem | None:
    """If both files may hold pairs of integers, `10,2` is not `10,20`."""
    tables = output, reference
    at = _first_difference(output.pairs, reference.pairs)
    if at is None or not (output.pairs and reference.pairs):
        return None
    start = output.pairs.rfind(b" ", 0, at) + 1
    ours, theirs = (t.pairs[start : start + 80].partition(b" ")[0].decode() for t in tables)
    return Problem(
        f"{output.name} has {ours or 'nothing'} where {reference.name} has {theirs or 'nothing'}",
        "if the commas mark decimals, write points in the reference",
    )


def _check_comments(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    """Comments must be the same and in the same places, except for remarks that hold no value."""
    expected = reference.comments if reference else []
    remaining = iter(expected)
    are_all = output.is_empty  # then they are no remarks on something else
    written = [
        each
        for each in output.comments
        if are_all or expected or each.rows_above or _may_be_result(each.text)
    ]
    for comment in written:
        if comment not in remaining:
            return Problem(
                f"{output.name} has the comment {_described(comment)}, "
                "which its reference lacks there",
                "add it to the reference, or print it to stdout",
            )
    for comment in Counter(expected) - Counter(written):
        is_result = SUCCESS.search(comment.text) or NUMBER.search(comment.text)
        if is_result or are_all or (written and comment.rows_above):
            message = f"{output.name} lacks the comment {_described(comment)}"
            return Problem(message, "if it is only a remark, remove it from the reference")
    return None


def _may_be_result(comment: str) -> bool:
    return bool(re.search(r"\d", comment) or FAILURE.search(comment))


def _described(line: TextLine) -> str:
    return repr(line.text[:80]) + (f" after row {line.rows_above}" if line.rows_above else "")


def _check_heading(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    if _may_differ(output, reference):
        return None
    for one, other in zip_longest(_heading(output), _heading(reference) if reference else []):
        if one != other:
            actual, expected = (repr(each[:80]) if each else "nothing" for each in (one, other))
            name = reference.name if reference else "its reference"
            remedy = "add it to the reference or " if reference and not other else ""
            return Problem(
                f"the heading of {output.name} has {actual} where {name} has {expected}",
                "" if one and other else f"if it is only a title, {remedy}put # before it",
            )
    return None


def _may_differ(output: CsvTable, reference: CsvTable | None) -> bool:
    """Return whether the headings are the same but for what holds no value."""
    if reference and reference.heading:
        titles = [line_of(row).casefold() for row in headings.required_lines(reference)]
        ours = [line.casefold() for line in _heading(output)]
        return headings.is_optional(reference) and ours in ([], titles)
    if len(output.heading) != 1:
        return False
    if headings.is_split(output):
        return headings.are_titles(output, output.heading[0])
    # Words between blanks read as a result, which only a text file could have held.
    return not reference and headings.may_be_titles(output, output.heading[0])


def _heading(table: CsvTable) -> list[str]:
    return list(map(line_of, table.heading))


def _check_columns(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Empty cells are layout if only one file has any. Otherwise they show a value's column."""
    tables = output, reference
    moved = set(output.empty_columns) ^ set(reference.empty_columns)
    if moved and all(each.empty_columns or each.has_empty_ends for each in tables):
        empty, other = tables if min(moved) in output.empty_columns else tables[::-1]
        return Problem(f"column {min(moved) + 1} is empty in {empty.name}, but not in {other.name}")
    return None


def _check_heading_cells(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Rows of words above the first number are results too, so each word's column counts."""
    if (output.separator == " ") != (reference.separator == " "):
        return None
    if headings.is_optional(reference) and _heading(output) != _heading(reference):
        return None
    rows = zip(_heading_cells(output, reference), _heading_cells(reference, output), strict=False)
    for row, (ours, theirs) in enumerate(rows, 1):
        if ours != theirs:
            message = f"{output.name} has the cells {ours} in row {row}"
            return Problem(f"{message}, where {reference.name} has {theirs}")
    return None


def _heading_cells(table: CsvTable, other: CsvTable) -> list[list[str]]:
    layout = set(table.empty_columns) - set(other.empty_columns)
    return [
        [line_of([cell]) for column, cell in enumerate(row) if cell or column not in layout]
        for row in table.heading
    ]


def _check_empty_rows(output: CsvTable, reference: CsvTable) -> Problem | None:
    """A row of empty cells moves the rows below it, unless it only spaces out a heading."""
    ours, theirs = output.empty_rows, reference.empty_rows
    if headings.is_optional(reference) or not reference.heading:
        ours, theirs = ours[ours >= 0], theirs[theirs >= 0]
    byte = _first_difference(ours.tobytes(), theirs.tobytes())
    if byte is None:
        return None
    at = byte // ours.itemsize
    is_ours = at == theirs.size or (at < ours.size and ours[at] < theirs[at])
    empty, other, rows = (output, reference, ours) if is_ours else (reference, output, theirs)
    row = len(empty.heading) + rows[at] + empty.empty_rows.size - rows.size + at + 1
    return Problem(
        f"row {row} is empty in {empty.name}, but not in {other.name}",
        "if it is only a gap, delete it or make it a blank line",
    )


def _check_blank_lines(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Blank lines are layout if only one file has any. Otherwise they may tell frames apart."""
    remarks = [each.rows_above for each in (*output.comments, *reference.comments)]
    ours, theirs = (t.blank_lines[~np.isin(t.blank_lines, remarks)] for t in (output, reference))
    if ours.size and theirs.size and not np.array_equal(ours, theirs):
        message = f"{output.name} has its blank lines in other places than {reference.name}"
        return Problem(message, "if they are only gaps, delete those of the reference")
    return None


def _check_cells(output: CsvTable, reference: CsvTable) -> Problem | None:
    ours, theirs = output.kinds.ravel(), reference.kinds.ravel()
    joins = (ours & JOINED).tobytes(), (theirs & JOINED).tobytes()
    ours, theirs = ours % JOINED, theirs % JOINED
    at = _first_difference(ours.tobytes(), theirs.tobytes())
    if (byte := _first_difference(output.words, reference.words)) is not None:
        words = np.flatnonzero(ours & WORD)[output.words.count(b"\n", 0, byte) :]
        if words.size and (at is None or words[0] < at):
            at = int(words[0])
    if at is None:
        moved = _first_difference(*joins) if output.separator == reference.separator else None
        if moved is None:
            return None
        word = f"{output.cell(moved)} in {output.place(moved)}"
        return Problem(f"{output.name} has {word} in another cell than {reference.name}")
    # Name the place in the file whose row goes on.
    ends = [at >= kinds.size or bool(kinds[at] & ROW_START) for kinds in (ours, theirs)]
    position = (reference if at >= ours.size or ends[0] > ends[1] else output).place(at)
    actual, expected = (
        "nothing" if at >= table.kinds.size or (ended and not all(ends)) else table.cell(at)
        for table, ended in zip((output, reference), ends, strict=True)
    )
    return Problem(
        f"{output.name} has {actual} in {position}, where {reference.name} has {expected}"
    )


def _first_difference(one: bytes, other: bytes) -> int | None:
    if one == other:
        return None
    size = min(len(one), len(other))
    differs = np.frombuffer(one, np.uint8)[:size] != np.frombuffer(other, np.uint8)[:size]
    return int(differs.argmax()) if differs.any() else size
