"""Brings a build folder up to date with a plan."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from cubuild.backends.data import copy_data
from cubuild.backends.local.command import StepFailedError
from cubuild.backends.local.compile_commands import COMPILE_COMMANDS, write_compile_commands
from cubuild.backends.local.head_start import likely_longest_compiles
from cubuild.backends.local.reproducible import HOME_LINK
from cubuild.backends.local.runner import StepRunner
from cubuild.backends.local.scheduler import ScheduledJob, run_jobs
from cubuild.backends.local.spawn import ProcessGroup
from cubuild.backends.local.speculative import SPECULATIVE_FOLDER
from cubuild.backends.local.unity import UnityBuild
from cubuild.backends.local.workspace import Workspace
from cubuild.backends.results import Built
from cubuild.plan.goals import needed_steps
from cubuild.plan.model import Plan
from cubuild.plan.nvcc_quoting import check_nvcc_paths
from cubuild.project.model import Project
from cubuild.util.errors import CubuildError, FailedError, InputError, Problem
from cubuild.util.files import remove, symlink_if_changed, write_if_changed
from cubuild.util.ledger import Ledger
from cubuild.util.slow import naming_slow_steps

_AUDIT_MODULE = "cubuild.audit.checks"


def run_plan(
    project: Project,
    workspace: Workspace,
    ledger: Ledger,
    describe: Callable[[Built], None] = lambda _: None,
) -> Built:
    """`describe` runs on an idle core. It may use the result's plan, but none of its files."""
    _check_real_paths(workspace)
    _claim_outputs(workspace, ledger)
    remove(workspace.root / workspace.scratch)
    (workspace.root / workspace.scratch).mkdir(parents=True)
    write_compile_commands(workspace, ledger)
    _link_libraries(workspace)
    if workspace.settings.reproducible:
        remove(workspace.root / HOME_LINK)
        (workspace.root / HOME_LINK).symlink_to(workspace.settings.home)
    # A relative name, because nvcc would hand the project's own path to a shell unquoted.
    environ = {**workspace.settings.environ, "TMPDIR": workspace.scratch}
    unity, render = UnityBuild(workspace), workspace.renderer
    toolchain, output = workspace.toolchain, project.root / render.build_dir
    built = Built(project, workspace.plan, toolchain.target, toolchain, output, ())
    runner = StepRunner(workspace, unity, ProcessGroup(str(workspace.root), environ))
    plan = None
    try:
        if early := likely_longest_compiles(workspace):
            _write_generated(workspace, workspace.plan)
            runner.start_early(early)
        plan = unity.plan()
        runner.claim_speculations(needed_steps(plan))
        # The audit of a link reads the prebuilt libraries in lib/.
        copies = dict.fromkeys(copy for each in plan.wanted_products for copy in each.data)
        paths = ((render.path(copy.source), render.path(copy.output)) for copy in copies)
        copy_data(paths, workspace.snapshot, ledger)
        while failures := _run_steps(workspace, plan, unity, runner, partial(describe, built)):
            _dissolve_or_fail(workspace, unity, failures)
            plan = unity.plan()
        runner.compiler.cache.store.trim()
    finally:
        runner.close()
        if plan:
            workspace.save(plan, filter(None, map(runner.precompiled.file_for, plan.steps)))
        remove(workspace.root / HOME_LINK)
        for folder in (workspace.scratch, SPECULATIVE_FOLDER):
            shutil.rmtree(workspace.root / folder, ignore_errors=True)
    built = replace(built, ran=tuple(runner.ran))
    if runner.has_unknown_inputs and workspace.tracker.saw_change:
        return built
    read = (
        *(each.deps.own for each in workspace.state.records.values()),
        workspace.tracker.unrecorded,
    )
    has_stamp = not (runner.has_unknown_inputs or toolchain.is_volatile)
    return replace(
        built,
        fingerprints=workspace.snapshot.states if has_stamp else {},
        compiles=[*runner.speculation_candidates()],
        input_digests={path: digest for each in read for path, digest in each.items()},
    )


def _run_steps(
    workspace: Workspace,
    plan: Plan,
    unity: UnityBuild,
    runner: StepRunner,
    describe: Callable[[], None],
) -> list[BaseException]:
    path, prepare = workspace.renderer.path, runner.prepare
    _write_generated(workspace, plan)
    steps = unity.unity_plan.longest_first(needed_steps(plan))
    runner.share_cores(steps)
    with workspace.reporter.progress("building", len(steps)) as progress:
        jobs = []
        for step in steps:
            needs = tuple(map(path, (*step.inputs, *step.order_only)))
            jobs.append(ScheduledJob(path(step.output), needs, partial(prepare, step, progress)))
        # These run on a core that would be idle.
        jobs.append(ScheduledJob("precompile", (), lambda: runner.precompiled.make_wanted))
        jobs.append(ScheduledJob("audit", (), lambda: partial(import_module, _AUDIT_MODULE)))
        jobs.append(ScheduledJob("describe", (), lambda: describe))
        with naming_slow_steps(runner.running_steps, workspace.reporter):
            return run_jobs(jobs, workspace.settings.jobs, runner.processes.stop)


def _write_generated(workspace: Workspace, plan: Plan) -> None:
    for file in plan.generated:
        path = workspace.renderer.path(file.output)
        write_if_changed(workspace.root / path, file.content.encode())
        workspace.snapshot.record_output(path)


def _dissolve_or_fail(
    workspace: Workspace, unity: UnityBuild, failures: list[BaseException]
) -> None:
    """Split failed unity batches, and report every other failure. A batch's errors are hidden."""
    problems: list[Problem] = []
    for failure in failures:
        if not isinstance(failure, CubuildError):
            raise failure
        if isinstance(failure, StepFailedError):
            if unity.dissolve(failure.step, failure.output):
                workspace.reporter.detail(
                    f"{failure.problems[0].message}; trying again without the files that it names"
                )
                continue
            workspace.reporter.output(failure.output)
        problems += failure.problems
    if problems:
        raise FailedError(*problems)


def _check_real_paths(workspace: Workspace) -> None:
    """Check the real path of each CUDA source, which nvcc also puts in a shell command."""
    cuda = (s.source.path for s in workspace.plan.steps if s.source and s.source.language == "cuda")
    real = (os.path.realpath(workspace.root / path) for path in cuda)
    check_nvcc_paths(*real, remedy="rename or move that folder")


def _claim_outputs(workspace: Workspace, ledger: Ledger) -> None:
    """List what this run may write, and drop what earlier plans wrote and this one does not."""
    build_dir = workspace.renderer.build_dir
    wanted = {f"{build_dir}/obj", f"{build_dir}/{COMPILE_COMMANDS}"}
    wanted.update(map(workspace.renderer.path, workspace.plan.delivered), _library_links(workspace))
    wanted.update(map(workspace.renderer.path, workspace.plan.config_files))
    ledger.remove(set(ledger.under(build_dir)) - wanted)
    claim_paths(workspace.root, ledger, sorted(wanted))


def claim_paths(root: Path, ledger: Ledger, paths: list[str]) -> None:
    for path in paths:
        if (root / path).is_dir() and path not in ledger and not (root / path / ".state").exists():
            remedy = "move it away, or delete it if you do not need it"
            raise InputError(Problem(f"the folder {path} was not made by cubuild", remedy))
    ledger.add(paths)


def _library_links(workspace: Workspace) -> dict[str, Path]:
    """Return links in lib/ for the shared libraries that the loader would not find."""
    lib = f"{workspace.renderer.build_dir}/lib"
    return {f"{lib}/{library.name}": library for library in workspace.toolchain.local_libraries}


def _link_libraries(workspace: Workspace) -> None:
    for path, library in _library_links(workspace).items():
        symlink_if_changed(workspace.root / path, library)
        workspace.snapshot.watch(path)
