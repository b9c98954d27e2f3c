"""Which boards, releases, SMs and C++ standards go together."""

from collections.abc import Iterable, Sequence

from cubuild.base.errors import InputError, Position, Problem
from cubuild.project.model import Artifact, Project
from cubuild.targets.model import Target
from cubuild.targets.tables import boards, cuda_releases, jetpacks, numbers, system

_HOST_SUFFIXES = (".cpp", ".cc", ".cxx", ".c")


def closest(version: str, valid: Iterable[str]) -> str:
    """The valid version that differs least, and of two such the newer."""

    def distance(other: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        ours, theirs = ((*numbers(each), 0, 0, 0)[:3] for each in (version, other))
        # Under an older major version the last release is nearest; under a newer, the first.
        gaps: list[int] = []
        direction = 0
        for wanted, offered in zip(ours, theirs, strict=True):
            gaps.append(direction * offered if direction else abs(offered - wanted))
            direction = direction or (offered > wanted) - (offered < wanted)
        return tuple(gaps), tuple(-part for part in theirs)

    return min(valid, key=distance)


def jetpacks_of(board: str) -> list[str]:
    return [version for version, row in jetpacks().items() if board in row.boards]


def sm_problem(
    sm: str, cuda: str, supported: Sequence[str], position: Position | None = None
) -> Problem:
    """Why the release `cuda`, which builds for `supported`, is no use for `sm`."""
    owners = [name for name, board in boards().items() if board.sm == sm]
    titles = f" ({', '.join(boards()[name].title for name in owners)})" if owners else ""
    able = [release for release, row in cuda_releases().items() if sm in row.sms]
    if owners:
        names = (f"--target {name}-jp{boards()[name].jetpack}" for name in owners)
        remedy = f"use {' or '.join(names)}"
    elif able:
        remedy = f"set `cuda: {closest(cuda, able)}` for the target in the project file"
    else:
        plain = [each for each in supported if each.isdigit()]
        remedy = f"the nearest is sm_{closest(sm, plain)}; it builds for {', '.join(supported)}"
    return Problem(f"CUDA {cuda} cannot build for sm_{sm}{titles}", remedy, position)


def check_standards(project: Project, target: Target) -> None:
    """Refuse a `std` that the target's nvcc, or a board's own g++, does not have."""
    standards = list(system().standards)
    problems = []
    for name, artifact in project.file.artifacts.items():
        wanted = (artifact.std or "")[-2:]
        limits = _limits(artifact, target)
        if wanted not in standards or not limits:
            continue
        newest = min(limits, key=standards.index)
        if standards.index(wanted) > standards.index(newest):
            problems.append(
                Problem(
                    f"'{name}' asks for {artifact.std}, but {limits[newest]} stops at c++{newest}",
                    f"use `std: c++{newest}`, or a target with a newer release",
                    project.locate("artifacts", name, "std"),
                )
            )
    if problems:
        raise InputError(*problems)


def _limits(artifact: Artifact, target: Target) -> dict[str, str]:
    """The newest standard of each compiler that the artifact meets, with that compiler's name."""
    limits = {}
    if target.jetpack:
        gcc = jetpacks()[target.jetpack].gcc
        known = [std for std, first in system().standards.items() if numbers(first) <= numbers(gcc)]
        limits[known[-1]] = f"g++ {gcc} ({target.label})"
    host_only = all(pattern.endswith(_HOST_SUFFIXES) for pattern in artifact.sources)
    if target.cuda and target.cuda in cuda_releases() and (artifact.as_cuda or not host_only):
        limits[cuda_releases()[target.cuda].std] = f"CUDA {target.cuda} ({target.label})"
    return limits
