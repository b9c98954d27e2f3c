"""The tools and libraries that a build would use, and the interface of a place that builds."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from cubuild.base.errors import Problem, UnavailableError
from cubuild.machines.model import Machine
from cubuild.targets.model import Library


@dataclass(frozen=True)
class Absent:
    problems: tuple[Problem, ...]
    why: Literal["unfetched", "missing", "broken"]


@dataclass(frozen=True)
class FoundToolkit:
    root: str
    version: str
    sms: tuple[str, ...]  # all that it can build for, lowest first


@dataclass(frozen=True)
class FoundCompiler:
    path: str
    version: str


@dataclass(frozen=True)
class Installed:
    """A library."""

    version: str
    header: str
    file: str | None  # one of its shared libraries, unless it is only headers
    library_path: tuple[str, ...] = ()  # what the loader must be told
    stand_in: bool = False  # only linked against: the board's own copy runs


@dataclass(frozen=True)
class Tools:
    """What follows a missing part was not looked for."""

    toolkit: FoundToolkit | Absent
    compiler: FoundCompiler | Absent | None = None
    libraries: Mapping[str, Installed | Absent] = field(default_factory=dict)
    obstacles: tuple[Problem, ...] = ()  # what else stops every build, such as a wrong SM
    log: str = ""

    @property
    def problems(self) -> tuple[Problem, ...]:
        """What stops every build."""
        return (*_problems([self.toolkit, self.compiler]), *self.obstacles)

    @property
    def ready(self) -> bool:
        return not self.problems

    def require_ready(self, needed: Collection[str]) -> None:
        libraries = (self.libraries.get(name) for name in sorted(needed))
        if problems := self.problems or _problems(libraries):
            raise UnavailableError(*problems)

    @property
    def installed(self) -> dict[str, Installed]:
        return {name: each for name, each in self.libraries.items() if isinstance(each, Installed)}


@dataclass(frozen=True)
class Proof:
    name: str
    title: str
    source: str
    library: str


@dataclass(frozen=True)
class Compiled:
    program: str | None  # on the machine that built it; None if the build failed
    log: str
    problems: tuple[Problem, ...] = ()  # the known causes of a failure


class Workshop(Protocol):
    """Builds the way that users' projects are built there. It downloads nothing."""

    def survey(self, libraries: Sequence[Library]) -> Tools: ...

    def compile(self, proof: Proof) -> Compiled: ...


def main_last(library: Library) -> list[str]:
    """Its names for -l. The shortest names the file that is shown: nvinfer, not nvinfer_plugin."""
    return sorted(library.link, key=len, reverse=True)


def _problems(parts: Iterable[object]) -> tuple[Problem, ...]:
    return tuple(each for part in parts if isinstance(part, Absent) for each in part.problems)


def compiler_at(machine: Machine, path: str) -> FoundCompiler:
    said = machine.run([path, "--version"]).stdout.partition("\n")[0]
    version = re.search(r"[0-9]+\.[0-9]+\.[0-9]+", re.sub(r"\(.*?\)", "", said))
    return FoundCompiler(path, version[0] if version else "(no version)")
