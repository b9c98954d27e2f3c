"""Compares an output file with its reference."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cubuild.base.errors import InputError, Problem
from cubuild.project.test_spec import Comparison
from cubuild.smoke.arrays import Array, check_is_raw, format_of, read_array, read_raw

_Order = Literal["C", "F"]

_BLOCK = 1 << 20  # elements at a time, so that large files need little memory


@dataclass(frozen=True)
class _Difference:
    count: int
    worst: int  # its place in the flattened arrays


class Reference:
    """Reading it proves the project's side, before any test runs."""

    def __init__(self, root: Path, output: str, spec: Comparison) -> None:
        self._output, self._spec, self._path = output, spec, root / spec.reference
        self._formats = format_of(output), format_of(spec.reference)
        default = "column" if "mat" in self._formats else "row"
        self._order: _Order = "F" if (spec.order or default) == "column" else "C"
        self._check_spec()
        self._values = None
        if self._formats[1] != "raw":
            self._values = read_array(self._path, spec.reference, spec.variable)
        elif spec.dtype:
            self._values = read_raw(self._path, spec.reference, np.dtype(spec.dtype))

    def compare(self, path: Path) -> Problem | None:
        """What is wrong with the output that lies at `path`."""
        try:
            actual, expected = self._read(path)
        except InputError as error:
            return error.problems[0]
        if problem := self._check_shapes(actual, expected):
            return problem
        difference = self._difference(actual, expected, self._order)
        return self._describe(actual, expected, difference) if difference.count else None

    def _check_spec(self) -> None:
        spec, formats = self._spec, self._formats
        if not self._path.is_file():
            remedy = "give its path from the project folder"
            raise InputError(Problem(f"there is no reference file {spec.reference}", remedy))
        check_is_raw(spec.reference)
        has_type = spec.dtype or {"npy", "mat"}.intersection(formats)
        needs_type = "text" in formats or spec.atol or spec.rtol
        if "raw" in formats and needs_type and not has_type:
            raw = self._output if formats[0] == "raw" else spec.reference
            message = f"nothing says what type of numbers the raw file {raw} holds"
            raise InputError(Problem(message, "add `dtype`, such as float32"))

    def _read(self, path: Path) -> tuple[Array, Array]:
        spec, expected = self._spec, self._values
        if self._formats[0] == "raw":
            dtype = np.dtype(spec.dtype or ("uint8" if expected is None else expected.dtype))
            actual = read_raw(path, self._output, dtype)
        else:
            actual = read_array(path, self._output, spec.variable)
        if expected is None:
            expected = read_raw(self._path, spec.reference, actual.dtype)
        # Text has no type: its 0.1 means the other side's nearest value.
        if self._formats[0] == "text":
            actual = _rounded_like(actual, expected)
        if self._formats[1] == "text":
            expected = _rounded_like(expected, actual)
        return actual, expected

    def _check_shapes(self, actual: Array, expected: Array) -> Problem | None:
        ours, theirs = (each.squeeze().shape for each in (actual, expected))
        if actual.size == expected.size and (ours == theirs or min(len(ours), len(theirs)) <= 1):
            return None
        message = (
            f"{self._output} has {_size(actual)}, but {self._spec.reference} {_size(expected)}"
        )
        if ours == theirs[::-1]:
            return Problem(message, "one is the transpose of the other")
        if "raw" in self._formats:
            raw = actual if self._formats[0] == "raw" else expected
            return Problem(
                message, f"raw bytes were read as {raw.dtype.name}; `dtype` changes that"
            )
        return Problem(message)

    def _difference(self, actual: Array, expected: Array, order: _Order) -> _Difference:
        ours, theirs = actual.ravel(order), expected.ravel(order)
        count, worst, largest = 0, 0, 0.0
        for start in range(0, ours.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            excess = _excess(ours[block], theirs[block], self._spec)
            count += int(np.count_nonzero(excess > 0))
            if excess.max() > largest:
                worst, largest = start + int(excess.argmax()), excess.max()
        return _Difference(count, worst)

    def _describe(self, actual: Array, expected: Array, difference: _Difference) -> Problem:
        spec, at = self._spec, difference.worst
        shape = expected.shape if expected.ndim >= actual.ndim else actual.shape
        index = [int(each) for each in np.unravel_index(at, shape or 1, order=self._order)]
        place = str(index)
        if "mat" in self._formats:
            place += f" (in MATLAB: {', '.join(str(each + 1) for each in index)})"
        ours, theirs = (each.ravel(self._order)[at] for each in (actual, expected))
        gap = abs(ours.item() - theirs.item())
        allowed = spec.atol + spec.rtol * abs(theirs.item()) if np.isfinite(theirs) else 0
        message = (
            f"{self._output} differs from {spec.reference} in {difference.count} of {actual.size} "
            f"values. The worst is at {place}: {ours!s}, not {theirs!s} "
            f"(off by {gap:.3g}; {allowed:.3g} is allowed)"
        )
        other: _Order = "C" if self._order == "F" else "F"
        if len(shape) > 1 and not self._difference(actual, expected, other).count:
            word = "row" if other == "C" else "column"
            return Problem(message, f"they agree with `order: {word}`")
        return Problem(message)


def _excess(actual: Array, expected: Array, spec: Comparison) -> Array:
    """How far each element is outside its tolerance. NaN and infinities match only their like."""
    with np.errstate(all="ignore"):
        wide: Any = np.result_type(actual, expected, np.float64)
        ours, theirs = actual.astype(wide), expected.astype(wide)
        gap = np.abs(ours - theirs)
        if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
            inexact = np.flatnonzero((np.abs(theirs) >= 2.0**53) | (np.abs(ours) >= 2.0**53))
            gap[inexact] = np.abs(actual[inexact].astype(object) - expected[inexact].astype(object))
        excess = gap - (spec.atol + spec.rtol * np.abs(theirs))
    alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(np.isfinite(ours) & np.isfinite(theirs), excess, np.where(alike, 0, np.inf))


def _rounded_like(text: Array, other: Array) -> Array:
    if other.dtype.kind not in "fc" or not np.can_cast(text.dtype, other.dtype, "same_kind"):
        return text
    with np.errstate(over="ignore"):
        rounded = text.astype(other.dtype)
    return text if (np.isinf(rounded) != np.isinf(text)).any() else rounded


def _size(array: Array) -> str:
    return f"{' x '.join(map(str, array.shape)) or 1} values"
