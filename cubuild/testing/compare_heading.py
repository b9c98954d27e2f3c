"""Compares the heading and the comments of a text file, and tells titles from results."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice, takewhile, zip_longest

from cubuild.testing.csv_table import (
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


def uncommented(table: CsvTable, other: CsvTable) -> CsvTable:
    """Take comments for the heading if they spell the other file's, as NumPy writes titles."""
    if table.heading or not (other.heading and other.is_matrix):
        return table
    above = list(takewhile(lambda each: not each.rows_above, table.comments))
    titles = above[-len(other.heading) :]
    if _words(each.text for each in titles) != _words(heading_lines(other)):
        return table
    comments = TextLines()
    for each in chain(above[: -len(titles)], islice(table.comments, len(above), None)):
        comments.append(*each)
    return replace(table, heading=other.heading, comments=comments)


def _words(lines: Iterable[str]) -> list[list[str]]:
    return [re.findall(r'[^\s,;|"]+', line) for line in lines]


def check_comments(output: CsvTable, reference: CsvTable | None) -> Problem | None:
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


def check_heading(output: CsvTable, reference: CsvTable | None) -> Problem | None:
    """Compare the words of the headings. One that holds no value is optional."""
    ours, theirs = heading_lines(output), heading_lines(reference) if reference else []
    if not theirs and len(ours) == 1 and _names_columns(output, output.heading[0]):
        # With no separator, titles look like a result. Only a text file could hold that result.
        cells = list(filter(None, output.heading[0]))
        is_verdict = all(map(_FAILURE.search, cells)) or any(map(_NO_TITLE.search, cells))
        is_sentence = _SENTENCE.search(", ".join(cells)) and _PROSE.search(output.first_line)
        is_verdict = is_verdict or bool(is_sentence and not all(map(_VALUE_TITLE.search, cells)))
        if (_is_split(output) and not is_verdict) or not (reference or _is_message(output)):
            return None
    elif reference and (titles := optional_titles(reference)):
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
    if re.search(r"\w: \S", row_text(row)) or _holds_number(table, row):  # as in `label: cat`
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


def optional_titles(table: CsvTable) -> str:
    """Return the titles in lower case, if the heading is only captions, titles and units."""
    rows = [row for row in table.heading if re.search(r"\w", row_text(row))]
    if len(rows) > 1 and all(map(_UNITS.fullmatch, rows[-1])) and _names_columns(table, rows[-2]):
        rows.pop()
    if not rows or not _names_columns(table, rows[-1]):
        return ""
    titles = row_text(rows.pop())
    is_result = _has_value(titles) and not _is_split(table)
    return "" if is_result or not all(_is_caption(table, r) for r in rows) else titles.casefold()


def _is_caption(table: CsvTable, row: list[str]) -> bool:
    """Tell `Filter results` from a result such as `Cat`, `Label,cat` or `Found 3 cars`."""
    line, cells = row_text(row), _count_words(row)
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
    line = heading_lines(output)[0]
    return bool(_FAILURE.search(line)) or (output.columns == 1 and not _ONE_TITLE.fullmatch(line))


def heading_lines(table: CsvTable) -> list[str]:
    return list(map(row_text, table.heading))


def row_text(row: list[str]) -> str:
    return " ".join(" ".join(row).split())
