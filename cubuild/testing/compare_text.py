"""Compares everything in a text file but its numbers: heading, comments, words and rows."""

import re
from collections import Counter
from itertools import zip_longest

import numpy as np

from cubuild.testing.csv_table import (
    EMPTY,
    JOINED,
    PLAIN_NUMBERS_HELP,
    ROW_START,
    WORD,
    CsvTable,
    TextLine,
)
from cubuild.util.errors import Problem

# A line with one of these words is a result, and never counts as a title or a remark.
_SUCCESS = re.compile(r"\b(PASS|OK|(?i:passed|succe(ss|ssful|eded)|converged))\b|^(?i:pass|ok)$")
_FAILURE = re.compile(
    r"\b(ERRORS?\b|Error\b|error:|(?i:fail|abort|mismatch|wrong|invalid|incorrect|diverge|fatal"
    r"|warning|exception|timeout|timed out|cannot|unable|(not|bad|nok)\b))|^errors?$"
)
# A column may be called `error` or `failed`, but not these.
_NO_TITLE = re.compile(r"\bFAIL(ED)?\b|\b(?i:error|fatal|warning):")
# A date or a version, such as 2024-01-31, 1.26.4 or R2024b, is no number.
_NUMBER = re.compile(r"(?:^|[\s=]|\D:)[-+]?\d+(\.\d+)?([eE][-+]?\d+)?(?![-/:.]?\w)")
# A later title of several small words reads as the second half of a message.
_SENTENCE = re.compile(r"\w [^,]*, [a-z]+ [A-Za-z]")
_ONE_TITLE = re.compile(r"\S+( [(\[].*[)\]])?")  # with its unit, if any


def compare_text(output: CsvTable | None, reference: CsvTable | None) -> Problem | None:
    """Return the first difference outside the numbers. Pass None for a file that is not text."""
    if output and (problem := _check_comments(output, reference)):
        return problem
    if output and (problem := _check_heading(output, reference)):
        return problem
    if output and reference:
        if problem := _check_places(output, reference) or _check_drawing(output, reference):
            return problem
        return None if output.is_matrix and reference.is_matrix else _check_cells(output, reference)
    table = output or reference
    return check_is_matrix(table) if table else None


def check_is_matrix(table: CsvTable) -> Problem | None:
    if table.is_matrix:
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


def _check_drawing(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Beside a plain table, lines of signs are decoration. Elsewhere each blank in them counts."""
    if output.is_matrix and reference.is_matrix:
        return None
    for one, other in zip_longest(output.drawing, reference.drawing):
        if one != other:
            ours, theirs = (_described(each) if each else "nothing" for each in (one, other))
            return Problem(f"{output.name} draws {ours} where {reference.name} has {theirs}")
    return None


def _check_comments(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    """Comments must be the same and in the same places, except for remarks that hold no value."""
    expected = reference.comments if reference else []
    remaining = iter(expected)
    written = [
        each
        for each in output.comments
        if expected or each.rows_above or re.search(r"\d", each.text) or _FAILURE.search(each.text)
    ]
    for comment in written:
        if comment not in remaining:
            return Problem(
                f"{output.name} has the comment {_described(comment)}, "
                "which its reference lacks there",
                "add it to the reference, or print it to stdout",
            )
    for comment in Counter(expected) - Counter(written):
        is_result = _SUCCESS.search(comment.text) or _NUMBER.search(comment.text)
        if is_result or (written and comment.rows_above):
            message = f"{output.name} lacks the comment {_described(comment)}"
            return Problem(message, "if it is only a remark, remove it from the reference")
    return None


def _described(line: TextLine) -> str:
    return repr(line.text[:80]) + (f" after row {line.rows_above}" if line.rows_above else "")


def _check_heading(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    """Compare headings. Column titles are optional, as is the rest of the output's heading."""
    ours, theirs = _heading(output), _heading(reference) if reference else []
    if not theirs and len(ours) == 1 and _has_column_titles(output):
        # With no separator, titles look like a result. Only a text file could hold that result.
        cells = list(filter(None, output.heading[0]))
        is_verdict = all(map(_FAILURE.search, cells)) or any(map(_NO_TITLE.search, cells))
        is_verdict = is_verdict or bool(_SENTENCE.search(", ".join(cells)))
        if (_is_split(output) and not is_verdict) or not (reference or _is_message(output)):
            return None
    elif reference and _has_column_titles(reference) and not _has_verdict(reference):
        has_titles = len(ours) == 1 and _is_title_row(ours[0], reference)
        if has_titles or not ours:
            return None
    for one, other in zip_longest(ours, theirs):
        if one != other:
            actual, expected = (repr(each[:80]) if each else "nothing" for each in (one, other))
            name = reference.name if reference else "its reference"
            return Problem(
                f"the heading of {output.name} has {actual} where {name} has {expected}",
                "" if other else "if it is a title, add it to the reference or put # before it",
            )
    return None


def _has_column_titles(table: CsvTable) -> bool:
    """Return whether the heading ends with a title for each column."""
    if not table.heading or re.search(r"\w: \S", _heading(table)[-1]):  # `label: cat` is a result
        return False
    if table.columns == 1:  # `Time (s)` was split at the blank, so the count says nothing
        return not table.name.lower().endswith(".txt")
    return _count_words(table.heading[-1]) == table.columns


def _is_title_row(line: str, reference: CsvTable) -> bool:
    """Return whether `line` is one of the reference's rows of titles. One column has none."""
    rows = zip(_heading(reference), reference.heading, strict=True)
    titles = (text for text, row in rows if _count_words(row) == reference.columns > 1)
    return line.casefold() in map(str.casefold, titles)


def _count_words(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_split(table: CsvTable) -> bool:
    return table.columns > 1 and table.separator != " "


def _is_message(output: CsvTable) -> bool:
    """Return whether a line that no separator splits into titles reads as a program's message."""
    line = _heading(output)[0]
    return bool(_FAILURE.search(line)) or (output.columns == 1 and not _ONE_TITLE.fullmatch(line))


def _has_verdict(reference: CsvTable) -> bool:
    return any(map(_SUCCESS.search, _heading(reference)[: -1 if _is_split(reference) else None]))


def _heading(table: CsvTable) -> list[str]:
    return [" ".join(" ".join(row).split()) for row in table.heading]


def _check_places(output: CsvTable, reference: CsvTable) -> Problem | None:
    """Empty cells are layout if only one file has any. Otherwise they show a value's column."""
    tables = output, reference
    moved = set(output.empty_columns) ^ set(reference.empty_columns)
    if moved and all(each.empty_columns or each.has_empty_ends for each in tables):
        empty, other = tables if min(moved) in output.empty_columns else tables[::-1]
        return Problem(f"column {min(moved) + 1} is empty in {empty.name}, but not in {other.name}")
    # A file of words alone is all heading, and has no columns to leave out.
    if output.separator == reference.separator and not output.kinds.size:
        for row, (ours, theirs) in enumerate(zip(output.heading, reference.heading, strict=False)):
            if [cell.split() for cell in ours] != [cell.split() for cell in theirs]:
                message = f"{output.name} has the cells {ours} in row {row + 1}"
                return Problem(f"{message}, where {reference.name} has {theirs}")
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
