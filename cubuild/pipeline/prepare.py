"""The first step of every command that builds, bundles, locks, tests or packages.

A check of a project against a target belongs in `check_plan`, so all commands give one verdict.

Projects with no generated code must not pay for it, so its modules are imported where needed.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cubuild.pipeline.target_lookup import find_target
from cubuild.plan.artifact_checks import check_cubins, drop_unbuildable
from cubuild.plan.cpu_flags import check_cpu_flags
from cubuild.plan.cuda_runtime import choose_runtime_linkage
from cubuild.plan.goals import check_goals, with_goals
from cubuild.plan.isolation import ComponentInterface
from cubuild.plan.model import Plan, Prebuilt
from cubuild.plan.planner import make_plan
from cubuild.plan.python import generated_modules, with_python_headers
from cubuild.project.globs import Watch, no_watch
from cubuild.project.load import load_project
from cubuild.project.model import ArtifactFiles, Project, Source
from cubuild.project.sources import collect_files
from cubuild.targets.compatibility import check_standards
from cubuild.targets.libraries import library_catalogue
from cubuild.targets.model import Target
from cubuild.targets.requirements import check_requirements
from cubuild.targets.selectors import for_machine, for_target
from cubuild.toolchain.cross_inputs import check_cross_paths
from cubuild.toolchain.mex_hosts import default_mex_host
from cubuild.toolchain.model import Toolchain
from cubuild.toolchain.resolve import resolve_toolchain
from cubuild.util.errors import FailedError, InputError, Problem
from cubuild.util.ledger import Ledger, lock_outputs
from cubuild.util.settings import Settings

if TYPE_CHECKING:
    from cubuild.codegen.gpu_coder.component import Component


class Prepared(Struct, frozen=True):
    project: Project
    target: Target
    plan: Plan
    ledger: Ledger


@contextmanager
def prepare(
    project: Project | Path,
    target: Target | str,
    settings: Settings,
    *,
    on_target: bool = False,
    artifacts: Sequence[str] = (),
    machine: Target | None = None,
    outline: bool = False,
    read_only: bool = False,
    ledger: Ledger | None = None,
    watch: Watch = no_watch,
) -> Iterator[Prepared]:
    """Load the project, resolve the target, plan and check. No toolchain is needed.

    The project's outputs stay locked until the block ends. A caller that already holds the lock
    passes its `ledger`. A `read_only` caller writes nothing, so only generators need the lock.

    `on_target` says that the target's own compilers will run the plan, through make. An `outline`
    has the products and libraries, but runs no generator and reads no source. `watch` is called
    with each path that the result depends on, before it is read.

    The result's project has `when` and `targets` applied. They and the prebuilt libraries are
    chosen for `machine` if that is given. The plan is to build only `artifacts` and what they use,
    if any are named.
    """
    if isinstance(project, Path):
        project = load_project(project)
    check_goals(project, artifacts)
    if isinstance(target, str):
        target = find_target(target, project, settings, watch)
    if machine:
        project = for_machine(project, machine, settings.debug)
    else:
        project = for_target(project, target, settings)
    with ExitStack() as held:
        generates = has_generated_code(project.as_written) and not outline
        if not ledger and (generates or not read_only):
            ledger = held.enter_context(lock_outputs(project.root, settings.reporter))
        if outline:
            plan = plan_without_sources(project, settings, target)
        else:
            cpu = (machine or target).cpu
            plan = plan_project(
                project, settings, watch, target=replace(target, cpu=cpu), goals=artifacts
            )
        cross = not (target.native or on_target)
        plan = drop_unbuildable(project, plan, target, settings.reporter, cross=cross)
        plan = with_goals(project, plan, artifacts, target.name)
        check_plan(project, plan, target)
        check_cpu_flags(project, plan, target, cross=cross)
        if not outline:
            target = choose_runtime_linkage(project, plan, target)
        yield Prepared(project, target, plan, ledger or Ledger(project.root))


def prepare_toolchain(prepared: Prepared, settings: Settings) -> Toolchain:
    """Find or fetch the toolchain, and run the checks that depend on what was found."""
    project, target, plan = prepared.project, prepared.target, prepared.plan
    toolchain = resolve_toolchain(target, plan.toolchain_libraries, settings, project.root)
    check_generated_code(project, toolchain)
    check_cross_paths(project, plan, toolchain, settings.home)
    if toolchain.target != target:  # the CUDA release and GPUs of `host` are known only now
        check_plan(project, plan, toolchain.target)
    return toolchain


def check_plan(project: Project, plan: Plan, target: Target) -> None:
    """Reject a plan that cannot work on the target."""
    check_standards(project, target)
    check_cubins(project, plan, target)
    check_requirements(target, plan.libraries)


def plan_project(
    project: Project,
    settings: Settings,
    watch: Watch = no_watch,
    *,
    target: Target,
    goals: Sequence[str] = (),
) -> Plan:
    """Run generators, apply patches and plan. The caller must hold `lock_outputs`."""
    if has_generated_code(project.as_written):
        update_generated_code(project, settings, watch, goals)
    modules, project = generated_modules(project), with_python_headers(project)
    if not modules:
        return _plan_sources(project, target, settings, watch)
    from cubuild.codegen.python.expand import expand_modules

    expanded = expand_modules(project, modules, settings.reporter, watch)
    return expanded.complete_plan(_plan_sources(expanded.project, target, settings, watch))


def _plan_sources(project: Project, target: Target, settings: Settings, watch: Watch) -> Plan:
    if not _uses_gpu_coder(project):
        return _plan(project, target, collect_files(project, watch), settings, watch)
    from cubuild.codegen.gpu_coder.expand import expand_gpu_coder

    expanded = expand_gpu_coder(project, target, settings, watch)
    check_standards(expanded.project, target)
    files = expanded.complete_files(collect_files(expanded.project, watch))
    plan = _plan(expanded.project, target, files, settings, watch, expanded.interfaces(files))
    return expanded.complete_plan(plan)


def plan_without_sources(project: Project, settings: Settings, target: Target) -> Plan:
    """Plan with a placeholder source, since a generator may not have written the real ones."""
    files = dict.fromkeys(project.file.artifacts, ArtifactFiles((Source("any.cu", "cuda"),), ()))
    return _plan(with_python_headers(project), target, files, settings, no_watch)


def has_generated_code(project: Project) -> bool:
    return bool(project.file.generate) or _uses_gpu_coder(project)


def imported_libraries(project: Project) -> set[str]:
    """Return the libraries that GPU Coder output includes, which the project file does not name."""
    return {name for each in _components(project).values() for name in each.libraries}


def _components(project: Project) -> Mapping[str, "Component"]:
    if not _uses_gpu_coder(project):
        return {}
    from cubuild.codegen.gpu_coder.paths import CachedFileSystem
    from cubuild.codegen.gpu_coder.project import project_components

    return project_components(project, CachedFileSystem(no_watch))


def check_generated_code(project: Project, toolchain: Toolchain) -> None:
    """Reject GPU Coder output that the toolchain's cuDNN or TensorRT cannot serve."""
    if not _uses_gpu_coder(project):
        return
    from cubuild.codegen.gpu_coder.library_versions import LibraryVersions, api_changes

    has = {n: each.version for n, each in toolchain.libraries.items() if n in api_changes()}
    problems: list[Problem] = []
    for name, component in _components(project).items() if has else ():
        where = project.locate("artifacts", name, "gpu_coder")
        problems += LibraryVersions(component).problems(has, toolchain.target.label, where)
    if problems:
        raise InputError(*problems)


def _uses_gpu_coder(project: Project) -> bool:
    return any(each.gpu_coder for each in project.file.artifacts.values())


def _plan(
    project: Project,
    target: Target,
    files: Mapping[str, ArtifactFiles],
    settings: Settings,
    watch: Watch,
    interfaces: Mapping[str, ComponentInterface] | None = None,
) -> Plan:
    catalogue, host = library_catalogue(project), default_mex_host(project, settings, watch)
    return make_plan(
        project,
        files,
        catalogue,
        debug=settings.debug,
        mex_host=host,
        interfaces=interfaces,
        prebuilt=_prebuilt(project, target, watch),
    )


def _prebuilt(project: Project, target: Target, watch: Watch) -> dict[str, Prebuilt]:
    artifacts = project.file.artifacts
    used = {name for each in artifacts.values() for name in each.uses} - artifacts.keys()
    if not (entries := target.from_paths(used)):
        return {}
    from cubuild.pipeline.prebuilt import read_prebuilt

    return {each.name: read_prebuilt(project, each, target, watch) for each in entries}


def update_generated_code(
    project: Project, settings: Settings, watch: Watch, goals: Sequence[str] = ()
) -> None:
    from cubuild.codegen.edit_conflicts import patch_conflicts
    from cubuild.codegen.generators import run_generators
    from cubuild.codegen.patches import HandEdits
    from cubuild.codegen.state import open_codegen_state

    with open_codegen_state(project.root) as state:
        edits = HandEdits(state, settings.reporter)
        generate = partial(run_generators, project, edits, settings, watch, goals)
        # Hand edits belong to the project, also those in code that this target leaves out.
        if not _uses_gpu_coder(project.as_written):
            generate()
        else:
            from cubuild.codegen.gpu_coder.project import generate_with_edits

            followed = generate_with_edits(project.as_written, edits, generate)
            edits.watch(followed, watch)
            if problems := list(patch_conflicts(edits, followed)):
                raise FailedError(*problems)
    watch(str(state.marker))
