"""Reads the numbers in an output or a reference file."""

import re
from pathlib import Path, PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cubuild.util.errors import InputError, Problem, did_you_mean

Array = NDArray[Any]
ArrayFormat = Literal["npy", "mat", "text", "raw"]

_FORMATS: dict[str, ArrayFormat] = {".npy": "npy", ".mat": "mat"}
_FORMATS |= dict.fromkeys((".csv", ".tsv", ".txt"), "text")
_NUMERIC_KINDS = "biufc"
_KIND_NAMES = {"O": "no full array", "U": "char"}
_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")
_UNSUPPORTED_SUFFIXES = (".npz", ".xls", ".xlsx", ".ods", ".h5", ".hdf5")
_TEXT_WITH_NUMBERS = re.compile(
    rb"(?s)(?=.{8})(?=.*\d[.,\d])(?=.*[\s,;])[\t-\r -\xff]*|-?\d+\.[-+\deE]+"
)
_ONLY_NUMBERS = re.compile(rb"(?s)P[123]\s[\t-\r -~]*|(?=.*\d\s)[-+\d\s.,;eE]*")  # or a plain PPM
_HEAD_BYTES = 4096


def format_of(name: str) -> ArrayFormat:
    return _FORMATS.get(PurePath(name).suffix.lower(), "raw")


def read_array(path: Path, name: str, variable: str | None, *, is_output: bool = False) -> Array:
    """Read a .npy or .mat file. Messages call the file `name`."""
    is_npy = format_of(name) == "npy"
    array = _read_npy(path, name) if is_npy else _read_mat(path, name, variable, is_output)
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise InputError(Problem(f"{name} holds {array.dtype}, not numbers", "save a plain array"))
    return array


def read_raw(path: Path, name: str, dtype: np.dtype[Any]) -> Array:
    """Read raw values as little-endian, which every CUDA machine is."""
    size = path.stat().st_size
    if size % dtype.itemsize:
        message = f"{name} has {size} bytes, which is no whole number of {dtype.name} values"
        raise InputError(Problem(message, "set `dtype` to the type that it was written in"))
    return np.memmap(path, dtype.newbyteorder("<"), "r") if size else np.empty(0, dtype)


def check_is_not_text(path: Path, name: str, *, is_8_bit: bool) -> None:
    """Read as floats, digits give tiny numbers that any tolerance takes for equal."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    is_text = _TEXT_WITH_NUMBERS.fullmatch(head) and 4 * sum(b > 127 for b in head) <= len(head)
    if _ONLY_NUMBERS.fullmatch(head) or (is_text and not is_8_bit):  # pixels may look like letters
        message = f"{name} holds text, but a file with such a name is read as raw bytes"
        raise InputError(Problem(message, "give it and its output the ending .txt or .csv"))


def check_is_raw(name: str) -> None:
    if (suffix := PurePath(name).suffix.lower()) in _UNSUPPORTED_SUFFIXES:
        message = f"{name}: the numbers in {suffix} files cannot be read"
        raise InputError(Problem(message, "save them as .npy, .mat or .csv"))


def _read_npy(path: Path, name: str) -> Array:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # numpy passes on whatever its header parser raises
        message = f"{name} is not a whole .npy file of numbers: {error}"
        raise InputError(Problem(message, "write it with numpy.save")) from error
    if surplus := path.stat().st_size - array.offset - array.nbytes:
        message = f"{name} has {surplus} bytes more than the array that its header describes"
        raise InputError(Problem(message, "write one array to each file, with its true shape"))
    return array


def _read_mat(path: Path, name: str, variable: str | None, is_output: bool) -> Array:
    from scipy import io

    remedy = "save it again in MATLAB with save(..., '-v7')"
    try:
        if io.matlab.matfile_version(path)[0] == 2:
            from cubuild.testing.mat_files import read_mat

            found = {key: np.asarray(each) for key, each in read_mat(path, name).items()}
            kinds = {key: _KIND_NAMES.get(each.dtype.kind, "double") for key, each in found.items()}
            return found[_select(name, variable, kinds, is_output)]
        chosen = _select(name, variable, {each[0]: each[2] for each in io.whosmat(path)}, is_output)
        value = io.loadmat(path, variable_names=[chosen])[chosen]
        if value.dtype.kind in "iu":  # MATLAB stores whole doubles in the smallest type that fits
            value = io.loadmat(path, variable_names=[chosen], mat_dtype=True)[chosen]
        return np.asarray(value)
    except InputError:
        raise
    except Exception as error:  # scipy has no one error for a damaged file
        raise InputError(Problem(f"{name} is not a whole MAT-file: {error}", remedy)) from error


def _select(name: str, variable: str | None, classes: dict[str, str], is_output: bool) -> str:
    """Return the MAT variable to read. An output with several needs an explicit `variable`."""
    numeric = [each for each, kind in classes.items() if kind.startswith(_MATLAB_NUMBERS)]
    if variable in numeric or (
        not variable and len(numeric) == 1 and (len(classes) == 1 or not is_output)
    ):
        return variable or numeric[0]
    if not numeric or variable in classes:
        held = ", ".join(f"{each} ({kind})" for each, kind in classes.items()) or "nothing"
        remedy = "save the values as a full numeric array of their own"
        raise InputError(Problem(f"{name} has no such numeric array; it holds {held}", remedy))
    if variable:
        remedy = did_you_mean(variable, numeric)
        raise InputError(Problem(f"{name} has no variable {variable!r}", remedy))
    remedy = f"set `variable` to one of: {', '.join(numeric)}"
    raise InputError(Problem(f"{name} holds several arrays", remedy))
