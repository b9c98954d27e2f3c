"""Tells the lines that only name a table's columns from those that may hold a result."""

import re

from cubuild.testing.csv_table import CsvTable

SUCCESS = re.compile(r"\b(PASS|OK|(?i:passed|succe(ss|ssful|eded)|converged))\b|^(?i:pass|ok)$")
FAILURE = re.compile(
    r"\b(ERRORS?\b|Error\b|error:|(?i:fail|abort|mismatch|wrong|invalid|incorrect|diverge|fatal"
    r"|crash|warning|exception|timeout|timed out|out of|cannot|unable|(not|bad|nok)\b))|^errors?$"
)
# A date or a version, such as 2024-01-31, 1.26.4 or R2024b, is no number.
NUMBER = re.compile(r"(?:^|[\s=]|\D:)([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![-/:.]?\w)")

_ANSWER = re.compile(r"(?i)^(true|false|yes|no|none|skipped|done)$|^no \w|: \S|[^\W\d]:\S")
# How a line such as `label,cat` starts, or a sentence with a comma.
_STATEMENT = re.compile(r"(?i)(status|state|result|verdict|label|class),[^,]*$|.*\w \w+, \w+ \w")
_UNIT = (
    r"(?:[pnuµμmcdkMG]?(?:[mgsAVWJNKB]|Hz|Pa|rad|bar|Ohm)|°[CF]?|deg|sec|min|h|px|dBm?|rpm|fps|[-%])"
    r"(?:\^?-?\d|[²³])?"
)
_UNITS = rf"{_UNIT}(?:[/*·]{_UNIT}){{0,3}}"
_UNITS_CELL = re.compile(rf"|[(\[].*[)\]]|{_UNITS}")
_BRACKETS = re.compile(r"[(\[].*[)\]]")
_QUANTITY = re.compile(
    r"(?<![A-Za-z])(?:[xyz]|(?i:(?:val|value|score|count|result|output|prob|probability|conf"
    r"|confidence|mean|total|time|size|width|height|index|id|amplitude|magnitude|phase|data)s?)):?$"
    rf"|[(\[]{_UNITS}[)\]]$|_[mun]s$"
)


def line_of(row: list[str]) -> str:
    return " ".join(" ".join(row).split())


def required_lines(table: CsvTable) -> list[list[str]]:
    """Return a reference's heading without its rules, its captions and its row of units."""
    rows = [row for row in table.heading if re.search(r"\w", line_of(row))]
    if len(rows) > 1 and all(map(_UNITS_CELL.fullmatch, rows[-1])):
        rows.pop()
    while rows and _is_caption(table, rows[0]) and (rows[1:] or not may_be_titles(table, rows[0])):
        rows.pop(0)
    return rows


def is_optional(table: CsvTable) -> bool:
    """Return whether a reference's heading holds no value."""
    rows = required_lines(table)
    return bool(table.columns) and (not rows or (len(rows) == 1 and are_titles(table, rows[0])))


def are_titles(table: CsvTable, row: list[str]) -> bool:
    """Where a result could look the same, a title after the first must name a quantity."""
    is_statement = any(map(_STATEMENT.match, (",".join(row), table.first_line)))
    is_plain = is_split(table) and not is_statement and not re.search(rb"[A-Za-z]", table.words)
    return may_be_titles(table, row) and (is_plain or any(map(_QUANTITY.search, row[1:] or row)))


def may_be_titles(table: CsvTable, row: list[str]) -> bool:
    """Return whether a line has one title for each column, and no value."""
    titles = [cell for cell in row if cell and not _BRACKETS.fullmatch(cell)]
    return len(titles) == table.columns and not _holds_value(titles)


def is_split(table: CsvTable) -> bool:
    return table.columns > 1 and table.separator != " "


def _is_caption(table: CsvTable, row: list[str]) -> bool:
    """Tell `Filter results` from a result such as `Cat`."""
    cells = list(filter(None, row))
    is_one_cell = len(cells) == 1 or table.separator == " "
    return is_one_cell and bool(_QUANTITY.search(cells[-1])) and not _holds_value(cells)


def _holds_value(cells: list[str]) -> bool:
    """`Channel 1,Channel 2` only counts the columns, and a later column may be called `Error`."""
    line = line_of(cells)
    numbers = NUMBER.findall(line)
    first = 0 if len(numbers) > 1 and numbers[0] == "0" else 1
    return bool(
        numbers != [str(each) for each in range(first, first + len(numbers))]
        or FAILURE.search(line.replace(" Error", " error"))
        or any(SUCCESS.search(each) or _ANSWER.search(each) for each in (*cells, line))
    )
