"""Runs an entry point on arrays, here, under emulation or on a board, and times it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cubuild.backends.results import Built, Deployment
from cubuild.codegen.entry.project import find_entry_points, with_runners
from cubuild.debugging.crash import CrashReporter
from cubuild.pipeline.deploy import deploy_for_tests
from cubuild.pipeline.entry_points import read_interfaces
from cubuild.pipeline.placement import Placement
from cubuild.pipeline.target_lookup import board_target_name
from cubuild.profiling.timings import Times
from cubuild.project.conditions import not_built_problem
from cubuild.project.load import load_project
from cubuild.project.model import Project
from cubuild.project.own_inputs import keeping_input
from cubuild.targets.resolve import HOST
from cubuild.testing.entry_call import EntryCall, Returned, built_owner
from cubuild.testing.gpus import missing_gpu, uses_gpu
from cubuild.testing.variables import is_mat, read_variables, write_variables
from cubuild.util.capture import OutputRelay
from cubuild.util.errors import (
    FailedError,
    InputError,
    Problem,
    UnavailableError,
    unavailable_on_os_error,
)
from cubuild.util.files import AnyPath
from cubuild.util.known_errors import diagnose
from cubuild.util.settings import Settings

MAX_REPEAT = 10_000_000


@dataclass(frozen=True)
class Called:
    entry: str
    target: str
    machine: str
    emulated: bool
    outputs: Mapping[str, Any]  # of the first call, by name
    initialize_ms: float  # with the start of CUDA
    first_ms: float
    steady: Times | None  # of the calls after the first


@unavailable_on_os_error()
def call(
    folder: AnyPath,
    entry: str,
    inputs: AnyPath | Mapping[str, Any] | None = None,
    *,
    target: str | None = None,
    output: AnyPath | None = None,
    repeat: int = 1,
    timeout: float | None = None,
    where: Placement | None = None,
    settings: Settings | None = None,
) -> Called:
    """Build, then run an entry point on a .mat or .npz file, or on values by their names."""
    project, where, settings = (
        load_project(Path(folder)),
        where or Placement(),
        settings or Settings(),
    )
    given = inputs if inputs is None or isinstance(inputs, Mapping) else Path(inputs)
    if output:
        _check_output(Path(output), given)
    pending = PendingCall(project, entry, given, repeat, settings)
    if not target:
        target = board_target_name(project, None, where.access) if where.names_board else HOST
    with deploy_for_tests(pending.project, target, where, settings) as (site, _):
        prepared = pending.for_build(site.built)
        if uses_gpu(site, prepared.program) and (problem := missing_gpu(site, None)):
            raise UnavailableError(Problem(f"{entry} cannot run: {problem.message}", problem.help))
        returned = _run(prepared, site, repeat, timeout, settings)
    if output:
        with keeping_input(project, Path(output), settings.reporter):
            write_variables(Path(output), returned.outputs)
    first, *later = returned.calls_ms
    return Called(
        prepared.entry.name,
        site.built.target.name,
        site.machine.name,
        site.emulated,
        returned.outputs,
        returned.initialize_ms,
        first,
        Times.of(later) if later else None,
    )


class PendingCall:
    """An entry point whose inputs are checked. `project` has the programs that can call it."""

    def __init__(
        self,
        project: Project,
        entry: str,
        inputs: Path | Mapping[str, Any] | None,
        repeat: int,
        settings: Settings,
    ) -> None:
        if not 1 <= repeat <= MAX_REPEAT:
            remedy = f"give a number from 1 to {MAX_REPEAT}"
            raise InputError(Problem(f"an entry point cannot be called {repeat} times", remedy))
        found = find_entry_points(project, read_interfaces(project, settings), entry)
        source = str(inputs) if isinstance(inputs, Path) else ""
        values = read_variables(inputs.absolute(), source) if isinstance(inputs, Path) else inputs
        self._entry = entry
        # The inputs need only fit the artifact that the target turns out to have.
        self._calls: dict[str, EntryCall] = {}
        self._refusals: dict[str, InputError] = {}
        for owner, each in found:
            try:
                self._calls[owner.artifact] = EntryCall(owner, each, values or {}, source)
            except InputError as error:
                self._refusals[owner.artifact] = error
        if not self._calls:
            raise next(iter(self._refusals.values()))
        self.project = with_runners(project, (owner for owner, _ in found))

    def for_build(self, built: Built) -> EntryCall:
        owners = [*self._calls, *self._refusals]
        if not (owner := built_owner(built, self._entry, owners)):
            label = built.target.name
            raise InputError(*(not_built_problem(built.project, each, label) for each in owners))
        if owner in self._refusals:
            raise self._refusals[owner]
        return self._calls[owner]


def _check_output(output: Path, inputs: object) -> None:
    is_mat(str(output))
    both = [each for each in (output, inputs) if isinstance(each, Path) and each.exists()]
    if len(both) == 2 and both[0].samefile(both[1]):
        message = f"the outputs would replace the inputs in {output}"
        raise InputError(Problem(message, "name another file for the outputs"))


def _run(
    prepared: EntryCall, site: Deployment, repeat: int, timeout: float | None, settings: Settings
) -> Returned:
    reporter = settings.reporter
    reporter.status(f"calling {prepared.entry.name} on {site.machine.name}")
    out, err = OutputRelay(reporter.output), OutputRelay(reporter.output)
    with prepared.staged(site, repeat) as argv, ExitStack() as stack:
        crashes = CrashReporter(site, settings, stack)
        env = crashes.watch(argv[0], site.env)
        result = site.machine.run(
            argv, cwd=site.bin, env=env, timeout=timeout, stdout=out, stderr=err
        )
        out.flush()
        err.flush()
        if result.timed_out:
            message = f"{prepared.entry.name} was stopped after {timeout:g} s"
            raise FailedError(Problem(message, "if it only needs longer, raise --timeout"))
        if result.status:
            causes = diagnose(out.tail + err.tail, result.status)
            crash = crashes.explain(result.status, can_debug=False)
            raise FailedError(crash or prepared.failure(result.status, err.tail), *causes)
        return prepared.collect(site, argv)
