"""Compares an output file with its reference."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cubuild.project.test_spec import Comparison
from cubuild.testing.arrays import (
    Array,
    check_is_not_text,
    check_is_raw,
    format_of,
    read_array,
    read_raw,
)
from cubuild.testing.blank_cells import check_blank_cells
from cubuild.testing.compare_text import check_is_matrix, check_padding, compare_text, explain
from cubuild.testing.csv_cells import DOUBLE_DIGITS
from cubuild.testing.csv_table import LOW_RANGE, CsvTable, read_csv_table
from cubuild.util.errors import InputError, Problem
from cubuild.util.hashing import sha256_of

_Order = Literal["C", "F"]

_BLOCK = 1 << 16  # elements at a time, so that large files need little memory


@dataclass(frozen=True)
class _Difference:
    count: int
    worst: int  # its index in the flattened arrays


@dataclass(frozen=True)
class _Numbers:
    """Each number is `values + low`, which keeps the digits that a double would lose."""

    values: Array
    low: Array | None = None

    @staticmethod
    def of(content: Array | CsvTable) -> "_Numbers":
        if not isinstance(content, CsvTable):
            return _Numbers(content)
        return _Numbers(content.values, content.low)

    def ravel(self, order: _Order) -> "_Numbers":
        low = None if self.low is None else self.low.ravel(order)
        return _Numbers(self.values.ravel(order), low)

    def parts(self, block: slice) -> tuple[Array, Array | int]:
        """Return floating-point values, and what must be added to make them exact."""
        values = self.values[block]
        low: Array | int = 0 if self.low is None else self.low[block]
        if values.dtype.kind in "iu" and values.itemsize == 8:
            rest = np.where(np.abs(values.astype(float)) >= 2.0**53, values % LOW_RANGE, 0)
            values, low = values - rest, rest.astype(np.int16)
        return values.astype(np.result_type(values, np.float64)), low

    def item(self, index: int) -> Any:
        value = self.values[index]
        if self.low is not None and self.low[index]:
            exact = Decimal(value.real) + Decimal(self.low[index])
            return np.array(int(exact) if exact == int(exact) else exact.normalize(), object)
        return value


class Comparer:
    """Compares the numbers of an output, which is a file or a variable, with the expected ones."""

    def __init__(self, output: str, spec: Comparison, *, is_file: bool) -> None:
        self._output, self._spec, self._is_file = output, spec, is_file
        self._formats = (format_of(output), format_of(spec.reference))
        if not is_file:
            self._formats = "npy", "mat" if self._formats[1] == "mat" else "npy"
        default = "column" if "mat" in self._formats else "row"
        self._order: _Order = "F" if (spec.order or default) == "column" else "C"

    def compare_arrays(
        self, actual: Array, expected: Array, index_of: Callable[[int], list[int]] | None = None
    ) -> Problem | None:
        """`index_of` places each element, if the arrays hold only some of a matrix."""
        if problem := self._check_shapes(actual, expected):
            return problem
        ours, theirs = _Numbers(actual), _Numbers(expected)
        if not (difference := self._difference(ours, theirs, self._order)).count:
            return None
        index = index_of(difference.worst) if index_of else None
        return self._describe(ours, theirs, difference, None, index)

    def _check_shapes(self, actual: Array, expected: Array) -> Problem | None:
        if shapes_agree(actual, expected, is_file=self._is_file):
            return None
        ours, theirs = (each.squeeze().shape for each in (actual, expected))
        message = (
            f"{self._output} has {_size(actual)}, but {self._spec.reference} {_size(expected)}"
        )
        if ours == theirs[::-1]:
            return Problem(message, "one is the transpose of the other")
        if "raw" in self._formats:
            raw = actual if self._formats[0] == "raw" else expected
            remedy = f"raw bytes were read as {raw.dtype.name}; `dtype` changes that"
            return Problem(message, remedy)
        return Problem(message)

    def _difference(self, actual: _Numbers, expected: _Numbers, order: _Order) -> _Difference:
        ours, theirs = actual.ravel(order), expected.ravel(order)
        count, worst, largest = 0, 0, 0.0
        for start in range(0, ours.values.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            excess = _excess(*ours.parts(block), *theirs.parts(block), self._spec)
            count += int(np.count_nonzero(excess > 0))
            if excess.max() > largest:
                worst, largest = start + int(excess.argmax()), excess.max()
        return _Difference(count, worst)

    def _describe(
        self,
        actual: _Numbers,
        expected: _Numbers,
        difference: _Difference,
        position: str | None,
        index: list[int] | None = None,
    ) -> Problem:
        spec, at = self._spec, difference.worst
        shape = max(expected.values.shape, actual.values.shape, key=len)
        index = index or [int(each) for each in np.unravel_index(at, shape or 1, order=self._order)]
        position = position or str(index)
        if "mat" in self._formats:
            position += f" (in MATLAB: {', '.join(str(each + 1) for each in index)})"
        ours, theirs = (each.ravel(self._order).item(at) for each in (actual, expected))
        got, wanted = (_exact(each.item()) for each in (ours, theirs))
        if Decimal in (type(got), type(wanted)):
            got, wanted = Decimal(got.real), Decimal(wanted.real)
        with np.errstate(all="ignore"):
            gap, size = np.abs(complex(got - wanted)), np.abs(complex(wanted))
        allowed = spec.atol + spec.rtol * size if np.isfinite(size) else 0
        message = (
            f"{self._output} differs from {spec.reference} in {difference.count} of "
            f"{actual.values.size} values. The worst is at {position}: {ours!s}, not {theirs!s} "
            f"(off by {gap:.3g}; {allowed:.3g} is allowed)"
        )
        other: _Order = "C" if self._order == "F" else "F"
        is_one_flat = actual.values.shape != expected.values.shape
        if is_one_flat and not self._difference(actual, expected, other).count:
            word = "row" if other == "C" else "column"
            return Problem(message, f"they agree with `order: {word}`")
        return Problem(message)


class Reference(Comparer):
    """A reference file. It is validated on construction, before any test runs."""

    def __init__(self, root: Path, output: str, spec: Comparison) -> None:
        super().__init__(output, spec, is_file=True)
        self._path = root / spec.reference
        self._check_spec()
        self._content: Array | CsvTable | None = None
        self._are_text = self._formats == ("text", "text")
        if self._are_text:  # any text is a valid reference for another
            return
        if self._formats[1] == "text":
            self._content = read_csv_table(self._path, spec.reference)
            if problem := check_is_matrix(self._content):
                raise InputError(problem)
        elif self._formats[1] != "raw":
            self._content = read_array(self._path, spec.reference, spec.variable)
        elif spec.dtype:
            self._content = read_raw(self._path, spec.reference, np.dtype(spec.dtype))

    def compare(self, path: Path) -> Problem | None:
        """Return what is wrong with the output that lies at `path`."""
        if self._are_text and _are_equal(path, self._path):
            return None
        try:
            contents = self._read(path)
        except InputError as error:
            return error.problems[0]
        ours, theirs = (each if isinstance(each, CsvTable) else None for each in contents)
        actual, expected = map(_Numbers.of, contents)
        problem = compare_text(ours, theirs) or self._check_shapes(actual.values, expected.values)
        if problem:
            return explain(problem, ours, theirs) if ours and theirs else problem
        # Text has no type: its 0.1 means the other side's nearest value.
        if ours and not theirs:
            actual = _rounded_like(actual, expected.values)
        if theirs and not ours:
            expected = _rounded_like(expected, actual.values)
        difference = self._difference(actual, expected, self._order)
        if not difference.count:
            in_step = self._order == "C" or actual.values.shape == expected.values.shape
            if not (ours and theirs and in_step):
                return None
            files = (path, ours), (self._path, theirs)
            return check_padding(ours, theirs) or check_blank_cells(*files)
        by_rows = ours and not ours.is_matrix and self._order == "C"
        position = ours.place(difference.worst) if ours and by_rows else None
        return self._describe(actual, expected, difference, position)

    def _check_spec(self) -> None:
        spec, formats = self._spec, self._formats
        if not self._path.is_file():
            remedy = "give its path from the project folder"
            raise InputError(Problem(f"there is no reference file {spec.reference}", remedy))
        check_is_raw(spec.reference)
        if formats[1] == "raw" and (spec.atol or spec.rtol):
            check_is_not_text(self._path, spec.reference, is_8_bit=spec.dtype in ("uint8", "int8"))
        has_type = spec.dtype or {"npy", "mat"}.intersection(formats)
        needs_type = "text" in formats or spec.atol or spec.rtol
        if "raw" in formats and needs_type and not has_type:
            raw = self._output if formats[0] == "raw" else spec.reference
            message = f"nothing says what type of numbers the raw file {raw} holds"
            raise InputError(Problem(message, "add `dtype`, such as float32"))

    def _read(self, path: Path) -> tuple[Array | CsvTable, Array | CsvTable]:
        spec, expected = self._spec, self._content
        if self._are_text:
            # Digits beyond a double's count only where the tolerance is as fine.
            scale = 10.0**DOUBLE_DIGITS
            exact_from = math.inf if spec.rtol * scale >= 1 else spec.atol * scale
            reference = read_csv_table(self._path, spec.reference, exact_from)
            return read_csv_table(path, self._output, exact_from), reference
        actual: Array | CsvTable
        if self._formats[0] == "text":
            actual = read_csv_table(path, self._output)
        elif self._formats[0] == "raw":
            dtype = spec.dtype or (expected.dtype if isinstance(expected, np.ndarray) else "uint8")
            actual = read_raw(path, self._output, np.dtype(dtype))
        else:
            actual = read_array(path, self._output, spec.variable, is_output=True)
        if expected is None:
            expected = read_raw(self._path, spec.reference, _Numbers.of(actual).values.dtype)
        return actual, expected


def shapes_agree(actual: Array, expected: Array, *, is_file: bool) -> bool:
    """A flat array fits any shape. In a file, one row or one column is flat too."""
    ours, theirs = actual.squeeze(), expected.squeeze()
    rank = min(ours.ndim, theirs.ndim) if is_file else min(actual.ndim, expected.ndim)
    return actual.size == expected.size and (ours.shape == theirs.shape or rank <= 1)


def _are_equal(one: Path, other: Path) -> bool:
    return one.stat().st_size == other.stat().st_size and sha256_of(one) == sha256_of(other)


def _exact(number: Any) -> Any:
    """Convert a large float to int, because Python subtracts only two integers exactly."""
    return int(number) if isinstance(number, float) and 2**53 <= abs(number) <= 2**64 else number


def _excess(
    ours: Array, our_low: Array | int, theirs: Array, their_low: Array | int, spec: Comparison
) -> Array:
    """Return how far each element exceeds its tolerance. NaN and infinities must be equal."""
    with np.errstate(all="ignore"):
        gap = np.abs(ours - theirs + (our_low - their_low))
        excess = gap - (spec.atol + spec.rtol * np.abs(theirs))
    equal = _equal_or_both_nan(ours.real, theirs.real) & _equal_or_both_nan(ours.imag, theirs.imag)
    is_finite = np.isfinite(ours) & np.isfinite(theirs) & np.isfinite(excess)
    return np.where(is_finite, excess, np.where(equal, 0, np.inf))


def _equal_or_both_nan(ours: Array, theirs: Array) -> Array:
    return np.where(np.isnan(ours), np.isnan(theirs), ours == theirs)


def _rounded_like(text: _Numbers, other: Array) -> _Numbers:
    if other.dtype.kind not in "fc" or not np.can_cast(text.values.dtype, other.dtype, "same_kind"):
        return text
    values = text.values if text.low is None else text.values + text.low
    with np.errstate(over="ignore"):
        rounded = values.astype(other.dtype, copy=False)
    return text if (np.isinf(rounded) != np.isinf(values)).any() else _Numbers(rounded)


def _size(array: Array) -> str:
    return f"{' x '.join(map(str, array.shape)) or 1} values"
