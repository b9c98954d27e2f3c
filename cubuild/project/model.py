"""The project file as frozen values. One model gives the parser, the schema and the reference.

Paths and patterns use `/` and are relative to the project folder unless absolute.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from cubuild.base.errors import Position

PROJECT_FILE = "cubuild.yaml"

Kind = Literal["executable", "static", "shared"]


class Flags(Struct, frozen=True, kw_only=True):
    cuda: tuple[str, ...] = ()
    cxx: tuple[str, ...] = ()
    c: tuple[str, ...] = ()
    link: tuple[str, ...] = ()


class Artifact(Struct, frozen=True, kw_only=True):
    kind: Kind
    sources: tuple[str, ...]
    exclude: tuple[str, ...] = ()
    as_cuda: tuple[str, ...] = ()  # patterns for those of `sources` that nvcc compiles as CUDA
    include: tuple[str, ...] = ()
    defines: dict[str, str | None] = field(default_factory=dict)  # None is a bare -DNAME
    std: str | None = None  # c++17
    rdc: bool = False
    device_link: bool | None = None  # static only; None: unless another artifact uses it
    flags: Flags = Flags()
    uses: tuple[str, ...] = ()
    data: tuple[str, ...] = ()


class TargetSpec(Struct, frozen=True, kw_only=True):
    board: str | None = None
    jetpack: str | None = None
    cuda: str | None = None
    sm: tuple[str, ...] = ()  # "87", "90a"
    ssh: str | None = None


class Expect(Struct, frozen=True, kw_only=True):
    status: int = 0
    stdout: str | None = None


class Test(Struct, frozen=True, kw_only=True):
    run: tuple[str, ...]  # an executable artifact, then its arguments
    gpu: bool | None = None
    expect: Expect = Expect()


class ProjectFile(Struct, frozen=True, kw_only=True):
    name: str
    version: str | None = None
    artifacts: dict[str, Artifact]
    targets: dict[str, TargetSpec] = field(default_factory=dict)
    tests: dict[str, Test] = field(default_factory=dict)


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
