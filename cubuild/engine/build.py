"""Brings a build folder up to date with a plan."""

import functools
import os
import shutil
from dataclasses import dataclass

from cubuild.base.errors import CubuildError, FailedError, InputError, Problem
from cubuild.base.files import remove, staged, write_if_changed
from cubuild.base.ledger import Ledger
from cubuild.engine.compiledb import DATABASE, write_database
from cubuild.engine.runner import StepFailedError, StepRunner
from cubuild.engine.schedule import Job, run_jobs
from cubuild.engine.spawn import ProcessGroup
from cubuild.engine.workspace import Workspace
from cubuild.plan.model import Copy, Step
from cubuild.plan.safety import LIVE_IN_QUOTES, cannot_take, first_of


@dataclass(frozen=True)
class Outcome:
    ran: tuple[str, ...]
    settled: bool  # nothing changed under the build


def run_plan(space: Workspace, ledger: Ledger) -> Outcome:
    _check_real_paths(space)
    _claim_outputs(space, ledger)
    remove(space.root / space.scratch)
    (space.root / space.scratch).mkdir(parents=True)
    for text in space.plan.texts:
        path = space.renderer.path(text.output)
        write_if_changed(space.root / path, text.content.encode())
        space.snapshot.made(path)
    write_database(space, ledger)
    try:
        outcome = _run_steps(space)
        for product in space.plan.products:
            for copy in product.data:
                _copy(space, copy)
        return outcome
    finally:
        space.save()
        remove(space.root / space.scratch)


def _run_steps(space: Workspace) -> Outcome:
    # A relative name, because nvcc would hand the project's own path to a shell unquoted.
    environ = {**space.settings.environ, "TMPDIR": space.scratch}
    steps = sorted(space.plan.steps, key=lambda step: -_size(space, step))
    with (
        space.reporter.progress("building", len(steps)) as progress,
        ProcessGroup(space.root, environ) as processes,
    ):
        runner = StepRunner(space, processes, progress)
        path = space.renderer.path
        jobs = [
            Job(path(s.output), tuple(map(path, s.inputs)), functools.partial(runner.prepare, s))
            for s in steps
        ]
        failures = run_jobs(jobs, space.settings.jobs, processes.stop)
    problems: list[Problem] = []
    for failure in failures:
        if not isinstance(failure, CubuildError):
            raise failure
        if isinstance(failure, StepFailedError):
            space.reporter.output(failure.output)
        problems += failure.problems
    if problems:
        raise FailedError(*problems)
    return Outcome(tuple(runner.ran), settled=not runner.in_doubt)


def _size(space: Workspace, step: Step) -> int:
    """A guess at the time that a step takes, so that the longest start first."""
    state = step.source and space.snapshot.watch(step.source.path)
    if not step.source or not state:
        return 0
    return state[2] + (100_000 if step.source.language == "cuda" else 1)


def _check_real_paths(space: Workspace) -> None:
    """nvcc works out each source's full path and puts that in a shell command too."""
    for step in space.plan.steps:
        if step.source and step.source.language == "cuda":
            real = os.path.realpath(space.snapshot.absolute(step.source.path))
            if bad := first_of(LIVE_IN_QUOTES, real):
                raise InputError(Problem(cannot_take(real, bad), "rename or move that folder"))


def _claim_outputs(space: Workspace, ledger: Ledger) -> None:
    """List what this run may write, and drop what earlier plans wrote and this one does not."""
    build_dir, products = space.renderer.build_dir, space.plan.products
    files = [file for each in products for file in (each.output, *(c.output for c in each.data))]
    wanted = {f"{build_dir}/obj", f"{build_dir}/{DATABASE}", *map(space.renderer.path, files)}
    for path in sorted(wanted):
        foreign = path not in ledger and not (space.root / path / ".state").exists()
        if foreign and (space.root / path).is_dir():
            remedy = "move it away, or delete it if you do not need it"
            raise InputError(Problem(f"the folder {path} was not made by cubuild", remedy))
    ledger.remove(set(ledger.under(build_dir)) - wanted)
    ledger.add(sorted(wanted))


def _copy(space: Workspace, copy: Copy) -> None:
    source, output = space.renderer.path(copy.source), space.renderer.path(copy.output)
    if space.snapshot.digest(source) != space.snapshot.digest(output):
        with staged(space.root / output) as temporary:
            shutil.copy(space.root / source, temporary)
        space.snapshot.made(output)
