"""Compares the columns of values in tables that are lined up with blanks and have blank cells.

A line's shape has an x for each character that is no blank. The columns of a paragraph are the
places that any of its padded lines fills, so they do not depend on how wide the padding is.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from cubuild.testing import csv_cells
from cubuild.testing.csv_table import CsvTable
from cubuild.util.errors import Problem

_TO_SHAPE = bytes(each if each in b" \n" else ord("x") for each in range(256))
_TO_BITS = bytes.maketrans(b" x", b"01")
_COMMENT = re.compile(rf"^(?=[^\n\S]*\S){csv_cells.COMMENT.pattern}.*\n", re.MULTILINE)
_MAX_WIDTH = 1000  # no longer line is lined up for reading


class _Row(NamedTuple):
    rows_above: int
    columns: int  # of its paragraph
    filled: tuple[int, ...]  # those that are not blank
    gaps: bytes  # its shape, with one x for each word


def check_blank_cells(*files: tuple[Path, CsvTable]) -> Problem | None:
    """Compare an output with its reference, once their cells are known to agree."""
    tables = output, reference = [table for _, table in files]
    if output.kinds.shape != reference.kinds.shape or not all(each.is_padded for each in tables):
        return None
    # Counted from below the heading, which may be shorter in one file.
    ours, theirs = (_rows_with_gaps(path, -len(table.heading)) for path, table in files)
    other = next(theirs, None)
    for one in ours if other else ():
        while other and other.rows_above < one.rows_above:
            other = next(theirs, None)
        if other and (moved := _moved(one, other)):
            row = one.rows_above + len(output.heading) + 1
            return Problem(
                f"column {min(moved)} of row {row} is blank in {output.name}, "
                f"but not in {reference.name}",
                "if the blanks are only padding, give the reference single ones",
            )
    return None


def _moved(one: _Row, other: _Row) -> set[int]:
    """If a row has the same gaps, or another number of cells, it was lined up by chance."""
    are_alike = one[:2] == other[:2] and len(one.filled) == len(other.filled)
    return set(other.filled) - set(one.filled) if are_alike and one.gaps != other.gaps else set()


def _rows_with_gaps(path: Path, row: int) -> Iterator[_Row]:
    """Read each paragraph twice, so that none is held in memory."""
    for paragraph, again in zip(_paragraphs(path), _paragraphs(path), strict=True):
        columns = _columns(paragraph, row)
        for shape in again:
            if shape.count(b"x  ") + 1 < len(columns) and (bits := _bits(shape)):
                filled = tuple(n for n, column in enumerate(columns, 1) if bits & column)
                yield _Row(row, len(columns), filled, re.sub(rb"x+", b"x", shape))
            row += 1


def _columns(paragraph: Iterator[bytes], first_row: int) -> list[int]:
    """Return the bits of each column, or none unless the cells of each are flush on one side."""
    used = starts = ends = 0
    for row, bits in enumerate(map(_bits, paragraph), first_row):
        used |= bits
        if row >= 0:  # a title may be placed otherwise
            starts |= bits & ~(bits << 1 | bits << 2)
            ends |= bits & ~(bits >> 1 | bits >> 2)
    runs = re.finditer("1+", f"{used:b}"[::-1])
    columns = [(1 << run.end()) - (1 << run.start()) for run in runs]
    is_ragged = any((starts & c).bit_count() > 1 < (ends & c).bit_count() for c in columns)
    return [] if is_ragged else columns


def _paragraphs(path: Path) -> Iterator[Iterator[bytes]]:
    return (lines for is_text, lines in groupby(_shapes(path), bool) if is_text)


def _shapes(path: Path) -> Iterator[bytes]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for block in csv_cells.text_blocks(file, " "):
            if block.starts_line:
                text = _COMMENT.sub("", f"{block.text}\n").expandtabs()
                for shape in text.encode("ascii", "replace").translate(_TO_SHAPE).splitlines():
                    yield shape.rstrip() if len(shape) <= _MAX_WIDTH else b"x"


@lru_cache(1024)
def _bits(shape: bytes) -> int:
    """Return a bit for each place that a padded line fills. A caption or a sentence is not one."""
    return int(shape.translate(_TO_BITS)[::-1], 2) if b"  " in b" " + shape else 0
