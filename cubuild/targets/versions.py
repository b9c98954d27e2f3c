"""Ranges of versions, in the form that the project file's reader leaves them: `>=9,<10`."""

import operator
import re
from collections.abc import Callable

from cubuild.targets.model import Library
from cubuild.targets.tables import numbers

_Numbers = tuple[int, ...]
_ORDER: dict[str, Callable[[_Numbers, _Numbers], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


def satisfies(version: str, versions: str) -> bool:
    """What follows a version's own numbers, as in 9.3.0.75-1+cuda12.6, does not count."""
    ours = numbers(re.split(r"[^0-9.]", version)[0])
    return all(_fits(ours, clause) for clause in versions.split(",") if clause)


def _fits(ours: _Numbers, clause: str) -> bool:
    sign, wanted = clause.rstrip("0123456789."), numbers(clause)
    if len(ours) >= 3:  # headers give no build number
        wanted = wanted[: len(ours)]
    width = max(len(ours), len(wanted))
    padded, bound = ((*each, *[0] * width)[:width] for each in (ours, wanted))
    if sign in _ORDER:
        return _ORDER[sign](padded, bound)
    if sign == "~=":
        fixed = wanted[:-1] or wanted
        return padded >= bound and padded[: len(fixed)] == fixed
    return (padded[: len(wanted)] == wanted) == (sign != "!=")


def header_version(library: Library, text: str) -> str | None:
    """The version that the text of a library's version header gives."""
    macros = dict(re.findall(r"^\s*#\s*define\s+(\w+)[ \t]+(\w+)", text, re.MULTILINE))
    # From TensorRT 10.11 the macros name other macros.
    parts = [macros.get(value, value) for value in (macros.get(m, "") for m in library.version[1:])]
    return ".".join(parts) if parts and all(part.isdigit() for part in parts) else None
