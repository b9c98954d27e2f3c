"""Compares everything in a text file but its numbers: its layout, words and rows."""

import re
from dataclasses import replace
from itertools import chain, takewhile, zip_longest

import numpy as np

from cubuild.testing.compare_heading import (
    check_comments,
    check_heading,
    heading_lines,
    optional_titles,
    row_text,
    uncommented,
)
from cubuild.testing.csv_table import (
    EMPTY,
    JOINED,
    PLAIN_NUMBERS_HELP,
    ROW_START,
    RULE,
    WORD,
    CsvTable,
)
from cubuild.util.errors import Problem

_FRAME = re.compile(rf"{RULE.pattern}|[-=_ ]*|#|%%?|//|([#%/*])\1{{4,}}|(#|%|//) ?(\W)\3{{4,}}")


def compare_text(output: CsvTable | None, reference: CsvTable | None) -> Problem | None:
    """Return the first difference outside the numbers. Pass None for a file that is not text."""
    if output and reference:
        output, reference = uncommented(output, reference), uncommented(reference, output)
    if output and (problem := check_comments(output, reference)):
        return problem
    if output and (problem := check_heading(output, reference)):
        return problem
    if output and reference:
        layout = _check_columns, _check_heading_cells, _check_empty_rows, _check_blank_lines
        for check in (*layout, _check_drawing, _check_pairs):
            if problem := check(output, reference):
                return problem
        return None if output.is_matrix and reference.is_matrix else _check_cells(output, reference)
    table = output or reference
    return check_is_matrix(table) if table else None


def explain(problem: Problem, output: CsvTable, reference: CsvTable) -> Problem:
    """Name the cause of a difference, if it may lie in how a file was saved."""
    if not (output.doubt and reference.doubt) and (doubt := output.doubt or reference.doubt):
        return doubt
    has_gaps = reference.has_empty_ends or reference.empty_columns or reference.empty_rows.size
    if (has_gaps or (reference.kinds & EMPTY).any()) and np.isnan(output.values).any():
        remedy = 'an empty cell is not NaN; pandas writes NaN with `to_csv(na_rep="nan")`'
        return replace(problem, help=remedy)
    return problem


def check_is_matrix(table: CsvTable) -> Problem | None:
    if table.doubt or table.is_matrix or table.is_empty:
        return table.doubt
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
    """In a bit string the leading zeros count, so `00101` is not `101`."""
    number = _first_difference(output.widths, reference.widths)
    if number is None or not (output.widths and reference.widths):
        return None
    is_number = output.kinds.ravel() & (WORD | EMPTY) == 0
    at = int(np.searchsorted(is_number.cumsum(dtype=np.uint32), np.uint32(number + 1)))
    ours, theirs = (each.cell(at).zfill(each.widths[number]) for each in (output, reference))
    return Problem(
        f"{output.name} has {ours} in {output.place(at)}, where {reference.name} has {theirs}",
        "give both files the same leading zeros",
    )


def _check_drawing(output: CsvTable, reference: CsvTable) -> Problem | None:
    """In a drawing each blank counts."""
    if _is_undrawn(output) and _is_undrawn(reference):
        return None
    for one, other in zip_longest(output.drawing, reference.drawing):
        if one != other:
            ours, theirs = (str(each) if each else "nothing" for each in (one, other))
            message = f"{output.name} draws {ours} where {reference.name} has {theirs}"
            return Problem(message, "if it is only decoration, give both files the same")
    return None


def _is_undrawn(table: CsvTable) -> bool:
    """Return whether all lines of signs only set off the titles or the remarks above the rows."""
    top = takewhile(lambda each: not each.rows_above, table.comments)
    words = chain(heading_lines(table), (each.text for each in top))
    if not (table.kinds.size and any(re.search(r"\w", each) for each in words)):
        return not table.drawing
    titles = heading_lines(table)[-1:] if table.columns == 1 else []  # such as `x`
    return all(
        not rows_above and (_FRAME.fullmatch(text) or text.strip() in titles)
        for text, rows_above in table.drawing
    )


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
    if optional_titles(reference) and not (
        optional_titles(output) and heading_lines(output) == heading_lines(reference)
    ):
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
        [row_text([cell]) for column, cell in enumerate(row) if cell or column not in layout]
        for row in table.heading
    ]


def _check_empty_rows(output: CsvTable, reference: CsvTable) -> Problem | None:
    """A row of empty cells moves the rows below it, unless it only spaces out a heading."""
    ours, theirs = output.empty_rows, reference.empty_rows
    if optional_titles(reference) or not reference.heading:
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
    if not (output.blank_lines.size and reference.blank_lines.size):
        return None
    comments = chain(output.comments, reference.comments)
    remarks = np.fromiter((each.rows_above for each in comments), np.int64)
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


def _first_difference(one: bytes | bytearray, other: bytes | bytearray) -> int | None:
    if one == other:
        return None
    size = min(len(one), len(other))
    differs = np.frombuffer(one, np.uint8)[:size] != np.frombuffer(other, np.uint8)[:size]
    return int(differs.argmax()) if differs.any() else size
