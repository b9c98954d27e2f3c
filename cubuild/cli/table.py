"""Plain aligned columns, which stay whole in a pipe or a narrow terminal."""

from collections.abc import Sequence


def as_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
