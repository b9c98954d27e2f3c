"""Usage requirements: what an artifact inherits through `uses`, as in CMake."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from cubuild.plan.model import Prebuilt
from cubuild.project.model import Project
from cubuild.targets.model import CUDA_RUNTIME, Library
from cubuild.util.errors import InputError, Problem, did_you_mean, reject


class UsageRequirements(Struct, frozen=True):
    used: tuple[str, ...]  # libraries at any depth, each before those that it uses
    absorbed: tuple[str, ...]  # the static ones among them that no shared library already holds
    kernels: tuple[str, ...]  # files of device code, which its sources may embed
    libraries: tuple[str, ...]  # outside libraries, in link order
    include: tuple[str, ...]
    rdc: bool
    prebuilt: tuple[Prebuilt, ...]
    absorbed_prebuilt: tuple[Prebuilt, ...]  # those that no shared library already holds


def usage_requirements(
    project: Project, catalogue: Mapping[str, Library], prebuilt: Mapping[str, Prebuilt]
) -> dict[str, UsageRequirements]:
    """Return every artifact's requirements, each after the artifacts that it uses."""
    _check_uses(project, catalogue)
    artifacts = project.file.artifacts
    kernels = [name for name, each in artifacts.items() if each.traits.is_device_code]

    def users_first(name: str, through: Callable[[str], bool]) -> list[str]:
        def edges(user: str) -> list[str]:
            uses = artifacts[user].uses if user == name or through(user) else ()
            return [used for used in uses if used in artifacts and used not in kernels]

        return _link_order([name], edges)

    def needs(library: str) -> Sequence[str]:
        return prebuilt[library].needs if library in prebuilt else catalogue[library].needs

    def prebuilt_of(users: Iterable[str]) -> tuple[Prebuilt, ...]:
        names = dict.fromkeys(used for user in users for used in artifacts[user].uses)
        return tuple(prebuilt[name] for name in names if name in prebuilt)

    result = {}
    for name in _build_order(project):
        chain = users_first(name, lambda _: True)
        direct = users_first(name, lambda used: artifacts[used].traits.is_archive)[1:]
        named = [used for user in chain for used in artifacts[user].uses if used not in artifacts]
        # The folder of Jetson's multimedia libraries, searched later, has another libnvjpeg.so.
        named.sort(key=lambda library: library != "nvjpeg")
        libraries = [library for library in _link_order(named, needs) if library not in prebuilt]
        absorbed = tuple(used for used in direct if artifacts[used].traits.is_archive)
        result[name] = UsageRequirements(
            used=tuple(chain[1:]),
            absorbed=absorbed,
            kernels=tuple(k for k in kernels if any(k in artifacts[user].uses for user in chain)),
            libraries=(
                *(library for library in libraries if library != CUDA_RUNTIME),
                CUDA_RUNTIME,
            ),
            include=tuple(dict.fromkeys(d for user in chain for d in artifacts[user].include)),
            rdc=any(artifacts[user].rdc for user in chain)
            or any(each.relocatable for each in prebuilt_of(chain)),
            prebuilt=prebuilt_of(chain),
            absorbed_prebuilt=prebuilt_of((name, *absorbed)),
        )
    return result


def _link_order(starts: Sequence[str], edges: Callable[[str], Sequence[str]]) -> list[str]:
    """Return the names with users before what they use, and otherwise in the order written."""
    finished: list[str] = []
    seen: set[str] = set()
    stack: list[tuple[str, bool]] = [(name, False) for name in starts]
    while stack:
        name, expanded = stack.pop()
        if expanded:
            finished.append(name)
        elif name not in seen:
            seen.add(name)
            stack += [(name, True), *((used, False) for used in edges(name))]
    return finished[::-1]


def _build_order(project: Project) -> Iterable[str]:
    artifacts = project.file.artifacts
    graph = {name: [u for u in each.uses if u in artifacts] for name, each in artifacts.items()}
    try:
        return tuple(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise InputError(
            Problem(
                f"artifacts use each other in a circle: {' -> '.join(cycle)}",
                "merge them, or move what they share into a library of its own",
                project.locate("artifacts", cycle[0], "uses"),
            )
        ) from error


def _check_uses(project: Project, catalogue: Mapping[str, Library]) -> None:
    artifacts = project.file.artifacts
    problems = []
    for name, artifact in artifacts.items():
        for index, used in enumerate(artifact.uses):
            where = project.locate("artifacts", name, "uses", index)
            traits = artifacts[used].traits if used in artifacts else None
            if traits and not (traits.is_library or traits.is_device_code):
                message = f"'{name}' uses '{used}', which is not a library"
                problems.append(Problem(message, "make it static or shared", where))
            elif used not in artifacts and used not in catalogue:
                message = f"'{name}' uses '{used}', which is no artifact or known library"
                problems.append(
                    Problem(message, did_you_mean(used, [*artifacts, *catalogue]), where)
                )
    reject(problems)
