"""The project file as frozen values. One model gives the parser, the schema and the reference.

Paths and patterns use `/` and are relative to the project folder unless absolute.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from cubuild.base.errors import Position
from cubuild.project import forms

PROJECT_FILE = "cubuild.yaml"
OUTPUT_FOLDERS = ("build", "dist")


def _about(description: str) -> Meta:
    return Meta(description=description)


def _form(form: forms.TextForm | forms.ListForm | forms.PairsForm) -> Meta:
    return Meta(extra={"form": form})


_NOT_EMPTY = Meta(min_length=1)

Kind = Literal["executable", "static", "shared"]
Name = Annotated[str, _form(forms.NAME)]
Paths = tuple[Annotated[str, _form(forms.PATH)], ...]
Patterns = tuple[Annotated[str, _form(forms.PATTERN)], ...]
Options = Annotated[tuple[Annotated[str, _form(forms.FLAG)], ...], _form(forms.FLAGS)]
Command = Annotated[
    tuple[Annotated[str, _form(forms.ARGUMENT)], ...], _form(forms.COMMAND), _NOT_EMPTY
]
Defines = Annotated[
    dict[Annotated[str, _form(forms.MACRO)], Annotated[str, _form(forms.MACRO_VALUE)] | None],
    _form(forms.DEFINES),
]
Standard = Annotated[str, _form(forms.STANDARD)]
Architectures = Annotated[tuple[Annotated[str, _form(forms.SM)], ...], _form(forms.SET)]


class Flags(Struct, frozen=True, kw_only=True):
    cuda: Annotated[Options, _about("For nvcc, on CUDA sources.")] = ()
    cxx: Annotated[Options, _about("For the host compiler, on C++ sources.")] = ()
    c: Annotated[Options, _about("For the host compiler, on C sources.")] = ()
    link: Annotated[
        Options,
        _about("For the host compiler when it links. A static library passes them to its users."),
    ] = ()


class Artifact(Struct, frozen=True, kw_only=True):
    kind: Annotated[Kind, _about("What to build.")]
    sources: Annotated[Patterns, _NOT_EMPTY, _about("The files to compile.")]
    exclude: Annotated[Patterns, _about("Files and folders to leave out of `sources`.")] = ()
    as_cuda: Annotated[
        Patterns, _about("Those of `sources` that are CUDA, whatever their extension.")
    ] = ()
    include: Annotated[
        Paths, _about("Header folders, in search order. Passed on to users of a library.")
    ] = ()
    defines: Annotated[
        Defines, _about("Macros for this artifact's sources. One with no value is a bare `-DNAME`.")
    ] = field(default_factory=dict)
    std: Annotated[
        Standard | None, _about("The C++ standard, such as `c++17`. Default: the compiler's.")
    ] = None
    rdc: Annotated[
        bool,
        _about("Lets device code use other files' functions and variables. Passed on to users."),
    ] = False
    device_link: Annotated[
        bool | None,
        _about(
            "Delivers a static `rdc` library with its device link done, so that plain g++ links "
            "it. Default: true unless another artifact uses it."
        ),
    ] = None
    flags: Annotated[Flags, _about("Further compiler and linker arguments.")] = Flags()
    uses: Annotated[
        tuple[str, ...], _about("Other artifacts, and NVIDIA libraries such as `cublas`.")
    ] = ()
    data: Annotated[
        Patterns, _about("Files and folders that are copied under `bin/`, keeping their paths.")
    ] = ()


class TargetSpec(Struct, frozen=True, kw_only=True):
    board: Annotated[str | None, _about("The board, such as `orin`.")] = None
    jetpack: Annotated[str | None, _about("The board's JetPack release, such as `6.2`.")] = None
    cuda: Annotated[str | None, _about("The CUDA release, such as `12.6`.")] = None
    sm: Annotated[Architectures, _about("The GPU architectures to build for.")] = ()
    ssh: Annotated[str | None, _about("`[user@]host[:port]`, or a name from `~/.ssh/config`.")] = (
        None
    )


class Expect(Struct, frozen=True, kw_only=True):
    status: Annotated[int, Meta(ge=0, le=255), _about("The exit status.")] = 0
    stdout: Annotated[str | None, _about("Text that the standard output must hold.")] = None


class Test(Struct, frozen=True, kw_only=True):
    run: Annotated[Command, _about("An executable artifact, then its arguments. Runs in `bin/`.")]
    gpu: Annotated[
        bool | None,
        _about(
            "Whether the test needs a GPU. Default: true if the program holds kernels or links "
            "a GPU library."
        ),
    ] = None
    expect: Annotated[Expect, _about("What counts as a pass.")] = Expect()


class ProjectFile(Struct, frozen=True, kw_only=True):
    name: Annotated[Name, _about("The project's name. Archives are named after it.")]
    version: Annotated[Name | None, _about("The project's version, such as `1.2.0`.")] = None
    artifacts: Annotated[
        dict[Name, Artifact], _NOT_EMPTY, _about("The programs and libraries to build.")
    ]
    targets: Annotated[
        dict[Name, TargetSpec], _about("Machines to build for, besides the built-in ones.")
    ] = field(default_factory=dict)
    tests: Annotated[dict[Name, Test], _about("Smoke tests.")] = field(default_factory=dict)


Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Project:
    root: Path  # absolute
    file: ProjectFile
    lines: Mapping[Key, int]

    def locate(self, *key: str | int) -> Position:
        """Where a value is written, or else the nearest value around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return Position(PROJECT_FILE, self.lines.get(key))


Language = Literal["cuda", "cxx", "c"]


@dataclass(frozen=True)
class Source:
    path: str
    language: Language


@dataclass(frozen=True)
class ArtifactFiles:
    """What an artifact's patterns match. Paths are normalised as text, links unresolved."""

    sources: tuple[Source, ...]
    data: tuple[str, ...]
