"""Compares everything in a text file but its numbers: heading, comments, words and rows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice, takewhile, zip_longest

import numpy as np

from cubuild.testing.csv_table import (
    EMPTY,
    JOINED,
    PLAIN_NUMBERS_HELP,
    ROW_START,
    RULE,
    WORD,
    CsvTable,
)
from cubuild.testing.text_lines import TextLine, TextLines
from cubuild.util.errors import Problem

# Any other digit is part of a number.
_NO_NUMBER = re.compile(
    r"(?<![\w.])(\d+([-/.])\w+\2\d+(T\d\d:\S+)?"  # a date or a version
    r"|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[-+]\d\d:?\d\d)?"  # a time
    r"|[123]-?D\b|1/[^\W\d]+"  # a dimension, and a unit such as 1/s
    r"|[^\W\d]\w*(([-.]|\^-?)\d\w*)*)"  # a name, such as R2024b, UTF-8 or s^2
)
_WORD_VALUE = re.compile(
    r"(?i:(crc|sum|hash|digest|md5|sha)\w*\W+[\da-f]{6,})\b"
    r"|\b(PASS|FAIL(ED)?|OK|(?i:passed|succe(ss|ssful|eded)|converged))\b|^(?i:pass|ok)$"
    r"|(^|[ :=])(?i:true|false)$"
)
_FAILURE = re.compile(
    r"\b(ERRORS?\b|Error\b|error:|(?i:fail|abort|mismatch|wrong|invalid|incorrect|diverge|fatal"
    r"|warning|exception|timeout|timed out|cannot|unable|(not|bad|nok)\b))|^errors?$"
)
# A column may be called `error` or `failed`, but not these.
_NO_TITLE = re.compile(r"\bFAIL(ED)?\b|\b(?i:error|fatal|warning):")
_FRAME = re.compile(rf"{RULE.pattern}|[-=_ ]*|#|%%?|//|([#%/*])\1{{4,}}|(#|%|//) ?(\W)\3{{4,}}")
_INDEX = re.compile(r"(?<=\w)(\[\d+\]|\(\d+\)|@\d+)")
# A later title of several small words reads as the second half of a message.
_SENTENCE = re.compile(r"\w [^,]*, [a-z]+ [A-Za-z]")
_PROSE = re.compile(r", |\b(?i:no|not|to|the|is|was|has|cannot|\w+ \w+ \w+)\b")
_ONE_TITLE = re.compile(r"\S+( [(\[].*[)\]])?")  # with its unit, if any
# What stands in for a value, as Fortran's `*****` and pandas's `<NA>` do.
_NO_NAME = re.compile(r"(?i)\W*(true|nat?)?\W*")
_NAMED_VALUE = re.compile(r": \S|[^\W\d][:=]\S|(?i:\b(true|false|yes|no|none)\b)")
_VALUE_TITLE = re.compile(
    r"(?i)(?<![a-z])(val(ue)?s?|score|count|results?|prob(ability)?|conf(idence)?|mean|total|time|size"
    r"|index|id|code|distance|ms|seconds)(?![a-z])"
)
# The two halves of a result such as `status,PASS` or `label,cat`.
_RESULT_NAME = re.compile(r"(?i)status|result|verdict|label|class")
_VERDICT = re.compile(r"PASS(ED)?|FAIL(ED)?|OK|true|false|yes|no|none")
_UNIT = (
    r"(?:[pnuµμmcdkMG]?(?:[mgsAVWJNKB]|Hz|Pa|rad|bar|Ohm)|°[CF]?|deg|sec|min|h|px|dBm?|rpm|fps|[-%])"
    r"(?:\^?-?\d|[²³])?"
)
_UNITS = re.compile(rf"|[(\[].*[)\]]|{_UNIT}(?:[/*·]{_UNIT}){{0,3}}")


def compare_text(output: CsvTable | None, reference: CsvTable | None) -> Problem | None:
    """Return the first difference outside the numbers. Pass None for a file that is not text."""
    if output and reference:
        output, reference = _uncommented(output, reference), _uncommented(reference, output)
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
    words = chain(_heading(table), (each.text for each in top))
    if not (table.kinds.size and any(re.search(r"\w", each) for each in words)):
        return not table.drawing
    titles = _heading(table)[-1:] if table.columns == 1 else []  # such as `x`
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


def _uncommented(table: CsvTable, other: CsvTable) -> CsvTable:
    """Take comments for the heading if they spell the other file's, as NumPy writes titles."""
    if table.heading or not (other.heading and other.is_matrix):
        return table
    above = list(takewhile(lambda each: not each.rows_above, table.comments))
    titles = above[-len(other.heading) :]
    if _words(each.text for each in titles) != _words(_heading(other)):
        return table
    comments = TextLines()
    for each in chain(above[: -len(titles)], islice(table.comments, len(above), None)):
        comments.append(*each)
    return replace(table, heading=other.heading, comments=comments)


def _words(lines: Iterable[str]) -> list[list[str]]:
    return [re.findall(r'[^\s,;|"]+', line) for line in lines]


def _check_comments(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    """Comments must be the same and in the same places, except for remarks that hold no value."""
    expected = reference.comments if reference else TextLines()
    if output.comments == expected:
        return None
    remaining, lacking = iter(expected), None
    are_all = output.is_empty  # then they are no remarks on something else

    def is_needed(comment: TextLine) -> bool:
        return are_all or not _is_remark(comment) or bool(output.comments and comment.rows_above)

    for comment in output.comments:
        if not (expected or is_needed(comment) or _may_be_result(comment.text)):
            continue
        for other in remaining:
            if other == comment:
                break
            lacking = lacking or (other if is_needed(other) else None)
        else:
            return Problem(
                f"{output.name} has the comment {comment}, which its reference lacks there",
                "add it to the reference, or print it to stdout",
            )
    if lacking := lacking or next(filter(is_needed, remaining), None):
        message = f"{output.name} lacks the comment {lacking}"
        return Problem(message, "if it is only a remark, remove it from the reference")
    return None


def _has_number(text: str) -> bool:
    return bool(re.search(r"\d", _NO_NUMBER.sub("", text)))


def _has_value(line: str) -> bool:
    """A line that holds a value is a result, and never counts as a caption or a remark."""
    return _has_number(line) or bool(_WORD_VALUE.search(line))


def _is_remark(comment: TextLine) -> bool:
    """Only above the rows may a remark have a date, a version or a colon."""
    text = comment.text
    return not (_has_value(text) or (comment.rows_above and re.search(r"\d|:.", text)))


def _may_be_result(comment: str) -> bool:
    return bool(re.search(r"\d", comment) or _FAILURE.search(comment))


def _check_heading(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    """Compare the words of the headings. One that holds no value is optional."""
    ours, theirs = _heading(output), _heading(reference) if reference else []
    if not theirs and len(ours) == 1 and _names_columns(output, output.heading[0]):
        # With no separator, titles look like a result. Only a text file could hold that result.
        cells = list(filter(None, output.heading[0]))
        is_verdict = all(map(_FAILURE.search, cells)) or any(map(_NO_TITLE.search, cells))
        is_sentence = _SENTENCE.search(", ".join(cells)) and _PROSE.search(output.first_line)
        is_verdict = is_verdict or bool(is_sentence and not all(map(_VALUE_TITLE.search, cells)))
        if (_is_split(output) and not is_verdict) or not (reference or _is_message(output)):
            return None
    elif reference and (titles := _optional_titles(reference)):
        has_titles = reference.columns > 1 and [each.casefold() for each in ours] == [titles]
        if has_titles or not ours:
            return None
    for one, other in zip_longest(ours, theirs):
        if one != other:
            actual, expected = (repr(each[:80]) if each else "nothing" for each in (one, other))
            name = reference.name if reference else "its reference"
            remedy = "add it to the reference or " if reference and not other else ""
            return Problem(
                f"the heading of {output.name} has {actual} where {name} has {expected}",
                "" if one and other else f"if it is only a title, {remedy}put # before it",
            )
    return None


def _names_columns(table: CsvTable, row: list[str]) -> bool:
    """Return whether a row of the heading has a title for each column."""
    if re.search(r"\w: \S", _line(row)) or _holds_number(table, row):  # as in `label: cat`
        return False
    titles = list(filter(None, row))
    if all(map(_NO_NAME.fullmatch, row)) or len(set(titles)) == 1 < len(titles):  # as in `ovf,ovf`
        return False
    if table.columns == 1:  # `Time (s)` was split at the blank, so the count says nothing
        return not table.name.lower().endswith(".txt")
    has_names = bool(table.columns and (table.kinds[:, 0] & WORD).all())
    if len(titles) != table.columns or (has_names and len(set(titles)) < len(titles)):
        return False
    if len(titles) != 2 or _VALUE_TITLE.search(titles[1]):
        return True
    # Above rows of a name and a value, `animal,cat` may be one more of them.
    return not (has_names or _RESULT_NAME.fullmatch(titles[0]) or _VERDICT.fullmatch(titles[1]))


def _holds_number(table: CsvTable, row: list[str]) -> bool:
    """`Channel 1,Channel 2` and `x[0],y[0]` only count columns, unlike `frames 10,cars 3`."""
    names = {re.sub(r"[-+.\d]", "", cell) for cell in row if _has_number(_INDEX.sub("", cell))}
    return len(names) > 1 if _is_split(table) else bool(names)


def _optional_titles(table: CsvTable) -> str:
    """Return the titles in lower case, if the heading is only captions, titles and units."""
    rows = [row for row in table.heading if re.search(r"\w", _line(row))]
    if len(rows) > 1 and all(map(_UNITS.fullmatch, rows[-1])) and _names_columns(table, rows[-2]):
        rows.pop()
    if not rows or not _names_columns(table, rows[-1]):
        return ""
    titles = _line(rows.pop())
    is_result = _has_value(titles) and not _is_split(table)
    return "" if is_result or not all(_is_caption(table, r) for r in rows) else titles.casefold()


def _is_caption(table: CsvTable, row: list[str]) -> bool:
    """Tell `Filter results` from a result such as `Cat`, `Label,cat` or `Found 3 cars`."""
    line, cells = _line(row), _count_words(row)
    is_row = cells > 1 and (table.separator != " " or cells == table.columns)
    is_word = " " not in line and not _VALUE_TITLE.search(line)
    has_value = _has_value(line) or _FAILURE.search(line) or _NAMED_VALUE.search(line)
    return not (is_row or is_word or line[0].islower() or has_value)


def _count_words(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_split(table: CsvTable) -> bool:
    return table.columns > 1 and table.separator != " "


def _is_message(output: CsvTable) -> bool:
    """Return whether a line that no separator splits into titles reads as a program's message."""
    line = _heading(output)[0]
    return bool(_FAILURE.search(line)) or (output.columns == 1 and not _ONE_TITLE.fullmatch(line))


def _heading(table: CsvTable) -> list[str]:
    return list(map(_line, table.heading))


def _line(row: list[str]) -> str:
    return " ".join(" ".join(row).split())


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
    if _optional_titles(reference) and not (
        _optional_titles(output) and _heading(output) == _heading(reference)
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
        [_line([cell]) for column, cell in enumerate(row) if cell or column not in layout]
        for row in table.heading
    ]


def _check_empty_rows(output: CsvTable, reference: CsvTable) -> Problem | None:
    """A row of empty cells moves the rows below it, unless it only spaces out a heading."""
    ours, theirs = output.empty_rows, reference.empty_rows
    if _optional_titles(reference) or not reference.heading:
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
