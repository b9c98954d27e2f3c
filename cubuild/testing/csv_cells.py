"""Splits text into cells, and tells numbers from words."""

import csv
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple, TextIO

Number = int | float | complex

BLOCK_SIZE = 1 << 18  # characters that are parsed at a time
# A spreadsheet's error, a rank and a colour are values.
COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A|\d|(?i:[\da-f]{6})\b)|%|//)")

_SEPARATORS = "\t;|,"  # the comma last: beside any other, it is a decimal mark
_NOT_FINITE = re.compile(r"nan|inf(inity)?", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_eEij]")
_MAY_BE_NUMBER = re.compile(r"[(+-]*(?:[.,]?\d|nan|inf)[^_\s]*(?<!,)", re.IGNORECASE)
_WHOLE = re.compile(r"[+-]?\d{1,400}")
_MAX_DIGITS = 40  # more than any floating-point type has
DOUBLE_DIGITS = 15  # a double tells all numbers apart that have no more
_ROUND_TRIP_DIGITS = 17  # no double needs more
BRACKET = re.compile(r"[][(){}]")
# In a list a comma ends an item, unless no item would start so, as in `(1,05)`. A lone integer in
# brackets is an index or a label, which gets no tolerance.
_LIST_SIGN = re.compile(r"\s+|,(?!0\d)|([^\s,()\[\]]*[(\[]\d+[)\]]|[][(){}])")
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)


class TextBlock(NamedTuple):
    """Whole lines, or a part of one long line."""

    line: int
    text: str
    starts_line: bool
    ends_line: bool


def text_blocks(file: TextIO, separator: str) -> Iterator[TextBlock]:
    line, rest, starts_line = 1, "", True
    while True:
        more = file.read(BLOCK_SIZE)
        text = rest + more.replace("\N{MINUS SIGN}", "-")
        if not starts_line and "\n" in text:
            first, _, text = text.partition("\n")
            yield TextBlock(line, first, False, True)
            line, starts_line = line + 1, True
        if len(more) < BLOCK_SIZE:
            yield TextBlock(line, text.rstrip("\x1a"), starts_line, True)
            return
        if "\n" in text:
            text, _, rest = text.rpartition("\n")
            yield TextBlock(line, text, True, True)
            line += text.count("\n") + 1
        elif len(text) < BLOCK_SIZE:
            rest = text
        else:
            cut = text.rfind(separator)
            if text.count('"', 0, cut) % 2:
                cut = text.rfind(separator, 0, text.rfind('"', 0, cut))
            text, rest = (text, "") if cut < 0 else (text[:cut], text[cut + 1 :])
            yield TextBlock(line, text, starts_line, False)
            starts_line = False


def find_separator(sample: str) -> str:
    """Detect the separator, from all-numeric lines if there are any. A space means any blanks."""
    whole = [each for each in sample.split("\n") if not COMMENT.match(each)]
    lines = [each.strip() for each in whole]
    numeric = [each for each in lines if re.search(r"\d", each) and not _has_word(each)]
    unquoted = [re.sub(r'"[^"]*"', "0", each) for each in numeric or lines or [""]]
    text = "\n".join(unquoted)
    found = next((each for each in _SEPARATORS if each in text), " ")
    if found == " " and not re.search(r"\S +\S", text) and any("\t" in each for each in whole):
        return "\t"  # each row has one value, and its tabs tell the column
    cells = max(unquoted, key=len).split()
    spaced_decimals = len(cells) > 1 and all(re.fullmatch(r"[^,]*\d,\d[^,]*", c) for c in cells)
    return " " if found == "," and spaced_decimals else found


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else [c.strip() for c in line.split(separator)]
    text = " ".join(line.split()) if separator == " " else line
    reader = csv.reader([text], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def split_words(cell: str) -> list[str]:
    """Split `score 0.5` and `[0.5`, so that the number gets the tolerance. `1 000` stays whole."""
    may_be_item = BRACKET.search(cell) or cell.endswith(",")
    if (
        may_be_item
        and (re.search(r"\d", cell) or not _has_word(cell))
        and parse_number(cell) is None
    ):
        return list(filter(None, _LIST_SIGN.split(cell)))
    parts = cell.split()
    return parts if len(parts) > 1 and _has_word(cell) else [cell]


def parse_number(text: str) -> Number | None:
    """Return None for a word, and for digits that no 64-bit type holds, such as a long hash."""
    if not _MAY_BE_NUMBER.fullmatch(text):
        return None
    try:
        if _WHOLE.fullmatch(text):
            whole = int(text)
            return whole if abs(whole) < 2**64 or float(whole) == whole else None
        text = text.replace(",", ".")
        if text.endswith(("i", "j", "j)")):  # MATLAB writes 1+2i, and numpy (1+2j)
            return complex(re.sub(r"i$", "j", text))
        value = float(text)
        if len(text) > _MAX_DIGITS and _digits(text) > _MAX_DIGITS and lost_digits(text, value):
            return None
    except (ValueError, ArithmeticError):
        return None
    return None if abs(value) == float("inf") and not _NOT_FINITE.search(text) else value


def has_long_number(text: str, digits: int = _MAX_DIGITS) -> bool:
    return b"0" * digits in text.encode(errors="replace").translate(_DIGITS_TO_ZEROS)


def lost_digits(text: str, value: float) -> float:
    """Return what `value` lacks of `text`: 0 for a double that was printed with many digits."""
    if _digits(text) <= _ROUND_TRIP_DIGITS or text == f"{value:.18e}":
        return 0
    exact = Decimal(text := text.replace(",", "."))
    if not value or Decimal(f"{value:.{_digits(text) - 1}e}") == exact:
        return 0
    return float(exact - Decimal(value))


def _digits(number: str) -> int:
    return len(number.lower().partition("e")[0].replace(".", "").strip("+-0"))


def _has_word(text: str) -> bool:
    return bool(_LETTER.search(text) and _LETTER.search(_NOT_FINITE.sub("", text)))
