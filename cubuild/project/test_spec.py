"""The `tests` section of the project file."""

import re
import warnings
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, field

from cubuild.project import field_types
from cubuild.project.field_types import (
    BOOLEANS,
    CommandLine,
    InvalidValueError,
    ProjectPath,
    TextForm,
    about,
    form,
)
from cubuild.util.errors import did_you_mean

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: name for name in (*_INTEGERS, "float16", "float32", "float64", "bool")}
_DTYPES |= {name: name for name in ("complex64", "complex128")}
# The names in C and MATLAB.
_DTYPES |= {f"{name}_t": name for name in _INTEGERS}
_DTYPES |= {"half": "float16", "float": "float32", "single": "float32", "double": "float64"}
_DTYPES |= {"int": "int32", "logical": "bool"}


def _dtype(text: str) -> str:
    if text.lower() not in _DTYPES:
        raise InvalidValueError(f"unknown element type {text!r}", did_you_mean(text, _DTYPES))
    return _DTYPES[text.lower()]


def _regex(text: str) -> str:
    if re.search(r"\[:[a-z]+:\]", text):
        remedy = r"patterns are Python's: write \d, \s, \w or a range such as [a-z]"
        raise InvalidValueError(f"{text!r} holds a POSIX character class", remedy)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        remedy = r"put \ before a character that is meant as itself, or use `stdout` for plain text"
        message = f"{text!r} is not a regular expression: {error}"
        raise InvalidValueError(message, remedy) from None
    return text


def _output(text: str) -> str:
    path = field_types.PATH.clean(text)
    if re.match(r"/|[A-Za-z]:|\.\.?(/|$)", path):
        remedy = "name a file below the folder that the test runs in, such as out.bin"
        raise InvalidValueError(f"the output {text!r} lies outside bin/", remedy)
    return path


_variable = field_types.matching(r"[A-Za-z_]\w*", "a variable's name", "write {NAME: value}")


_Text = Annotated[str, form(TextForm("text", field_types.ARGUMENT.clean))]

_Tolerance = Annotated[float, Meta(ge=0, le=1e300)]


class Comparison(Struct, frozen=True, kw_only=True):
    reference: Annotated[
        ProjectPath,
        about("The expected values: a `.npy`, `.mat`, `.csv` or raw file in the project."),
    ]
    atol: Annotated[_Tolerance, about("The absolute tolerance for each element.")] = 0
    rtol: Annotated[_Tolerance, about("The relative tolerance, added to `atol`.")] = 0
    dtype: Annotated[
        Annotated[str, form(TextForm("type", _dtype))] | None,
        about("A raw file's element type, such as `float32`. Default: the other file's."),
    ] = None
    variable: Annotated[
        str | None, about("Which variable of a `.mat` file, if it has several.")
    ] = None
    order: Annotated[
        Literal["row", "column"] | None,
        about("A flat file's matrix order. Default: `column` against a `.mat`, else `row`."),
    ] = None


class Outputs(Struct, frozen=True, kw_only=True):
    reference: Annotated[
        ProjectPath, about("A `.mat` or `.npz` file that holds the outputs by their names.")
    ]
    atol: Annotated[_Tolerance, about("The absolute tolerance for each element.")] = 0
    rtol: Annotated[_Tolerance, about("The relative tolerance, added to `atol`.")] = 0


class Expect(Struct, frozen=True, kw_only=True):
    needs_values: ClassVar[tuple[str, ...]] = ("stdout", "stderr", "pattern")

    status: Annotated[int, Meta(ge=0, le=255), about("The exit status.")] = 0
    stdout: Annotated[_Text | None, about("Text that stdout must contain.")] = None
    stderr: Annotated[_Text | None, about("Text that stderr must contain.")] = None
    pattern: Annotated[
        Annotated[str, form(TextForm("regular expression", _regex))] | None,
        about("Must match somewhere in the standard output. `^` and `$` match at each line."),
    ] = None
    files: Annotated[
        dict[Annotated[str, form(TextForm("path", _output))], ProjectPath | Comparison],
        about("Files that the test writes under `bin/`, each with its reference."),
    ] = field(default_factory=dict)
    outputs: Annotated[
        ProjectPath | Outputs | None, about("What the entry point in `call` must give.")
    ] = None
    kernels: Annotated[
        tuple[_Text, ...],
        about("Kernels that must run, by any part of their names; `true` for any kernel."),
    ] = ()
    baseline: Annotated[
        ProjectPath | None,
        about("A file from `profile --save-baseline`. No kernel may be slower than it says."),
    ] = None
    slowdown: Annotated[
        float, Meta(ge=0, le=1e6), about("The allowed slowdown from `baseline`, in percent.")
    ] = 10

    @property
    def kernel_names(self) -> tuple[str, ...] | None:
        """The kernels that must run: empty for any kernel, and None for no requirement."""
        truth = BOOLEANS.get(self.kernels[0].lower()) if len(self.kernels) == 1 else None
        if truth is None:
            return self.kernels or None
        return () if truth else None

    @property
    def is_traced(self) -> bool:
        return self.kernel_names is not None or self.baseline is not None

    @property
    def comparisons(self) -> dict[str, Comparison]:
        return {
            output: Comparison(reference=each) if isinstance(each, str) else each
            for output, each in self.files.items()
        }


class Test(Struct, frozen=True, kw_only=True):
    needs_one_of: ClassVar[tuple[str, ...]] = ("run", "call")

    run: Annotated[
        CommandLine,
        about(
            "An executable artifact, then its arguments. Runs in `bin/`. Required unless `call` "
            "is given."
        ),
    ] = ()
    call: Annotated[
        str | None, about("An entry point of a `gpu_coder` library, in place of `run`.")
    ] = None
    inputs: Annotated[
        ProjectPath | None,
        about("A `.mat` or `.npz` file that holds the inputs of `call` by their names."),
    ] = None
    env: Annotated[
        dict[Annotated[str, form(TextForm("name", _variable))], _Text],
        about("Environment variables for the program."),
    ] = field(default_factory=dict)
    timeout: Annotated[float, Meta(gt=0, le=1e6), about("The time limit, in seconds.")] = 300
    gpu: Annotated[
        bool | None,
        about(
            "Whether the test needs a GPU. Default: true if the program holds kernels or links "
            "a GPU library."
        ),
    ] = None
    expect: Annotated[Expect, about("The conditions for a pass.")] = Expect()

    def needs_gpu(self, program_uses_gpu: Callable[[], bool]) -> bool:
        """Return whether it needs a GPU. The program is examined only if the test does not say."""
        return self.expect.is_traced or (program_uses_gpu() if self.gpu is None else self.gpu)
