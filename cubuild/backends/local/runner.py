"""Runs the dirty steps. `_dirty_reason` decides why a step reruns, and -v prints the reason."""

import functools
import os
import shlex
import stat
import time
from collections.abc import Callable, Sequence
from itertools import islice

from cubuild.backends.local import depfiles
from cubuild.backends.local.command import BoundStep, StepFailedError
from cubuild.backends.local.compile import ObjectCompiler, has_nvcc_passes
from cubuild.backends.local.deps_log import Deps, Digests, ReportedDeps
from cubuild.backends.local.flag_inputs import machine_of
from cubuild.backends.local.precompiled_header import PrecompiledHeaders
from cubuild.backends.local.spawn import ProcessGroup
from cubuild.backends.local.speculative import SpeculativeCompile, take_speculative_compiles
from cubuild.backends.local.stamp import RecordedCompile
from cubuild.backends.local.state import StepRecord
from cubuild.backends.local.unity import UnityBuild
from cubuild.backends.local.workspace import Workspace
from cubuild.plan.model import Step
from cubuild.toolchain.cross_inputs import CrossInputCheck, cross_input_check
from cubuild.util.errors import InputError
from cubuild.util.files import remove
from cubuild.util.process import ProcessResult
from cubuild.util.reporter import Progress


class StepRunner:
    def __init__(self, workspace: Workspace, unity: UnityBuild, processes: ProcessGroup) -> None:
        self._workspace, self._unity, self.processes = workspace, unity, processes
        self.precompiled = PrecompiledHeaders(workspace, processes)
        self.compiler = ObjectCompiler(
            workspace, unity.unity_paths, self._run_and_capture, self.precompiled
        )
        records = workspace.state.records.values()
        self._last_deps = {path: each.deps for each in records for path in each.deps.own}
        self._commands: dict[str, BoundStep] = {}
        home = workspace.settings.home
        self._cross_check = cross_input_check(workspace.toolchain, workspace.root, home)
        self._running: dict[str, tuple[str, float]] = {}  # by output: the label, and the start
        self._unclaimed = take_speculative_compiles()
        self.ran: list[str] = []
        self.has_unknown_inputs = False  # a file changed under a command, or could not be tracked

    def start_early(self, steps: Sequence[Step]) -> None:
        """Start these compiles speculatively, unless the cache may have them."""
        root, environ = os.fspath(self._workspace.root), dict(self._workspace.settings.environ)
        for command in map(self._command, () if self._unclaimed else steps):
            if self.compiler.can_speculate(command) and not self.compiler.may_restore(command):
                argv = self.compiler.speculative_argv(command)
                self._unclaimed.append(SpeculativeCompile(root, argv, command.output, environ))

    def claim_speculations(self, steps: Sequence[Step]) -> None:
        """Keep the speculative compiles that are in the plan, and kill the others."""
        while self._unclaimed:
            speculation = self._unclaimed.pop()
            path = self._workspace.renderer.path
            same = (step for step in steps if path(step.output) == speculation.planned_output)
            command = next(map(self._command, same), None)
            if command and self.compiler.claim(speculation, command):
                self.precompiled.want(command)
            else:
                speculation.drop()

    def close(self) -> None:
        """End every process that the build started."""
        self.processes.close()
        self.claim_speculations(())
        self.compiler.cancel_speculations()

    def share_cores(self, steps: Sequence[Step]) -> None:
        """Divide the cores among the dirty nvcc compiles, which run their passes in parallel."""
        jobs = self._workspace.settings.jobs
        commands = map(self._command, filter(has_nvcc_passes, steps))
        dirty = filter(self._dirty_reason, commands)
        share = jobs // max(len([*islice(dirty, jobs)]), 1)
        # Two passes at once keep the cores busy when the small compiles have ended.
        self.compiler.cores_each = max(share, min(jobs, 2))

    def prepare(self, step: Step, progress: Progress) -> Callable[[], None] | None:
        command = self._command(step)
        self._commands[command.output] = command
        if reason := self._dirty_reason(command):
            return functools.partial(self._run_timed, command, reason, progress)
        progress.advance()
        return None

    def running_steps(self) -> dict[str, float]:
        """Return the seconds that each has taken so far."""
        return {label: time.monotonic() - start for label, start in self._running.copy().values()}

    def speculation_candidates(self) -> list[RecordedCompile]:
        records, compiler = self._workspace.state.records, self.compiler
        return [
            (compiler.speculative_argv(c), path, _by_plain_path(records[path].deps.own))
            for path, c in self._commands.items()
            if path in records and c.step.depfile and compiler.can_speculate(c)
            if self._unity.stays_whole_on_edit(c.step)
        ]

    def _command(self, step: Step) -> BoundStep:
        workspace, render = self._workspace, self._workspace.renderer
        options = workspace.flag_inputs(step)
        records_folder = options.records_folder or workspace.driver(step).records_folder
        argv = render.argv(step.options)
        machine = machine_of([*argv, *options.words], is_tuned=workspace.driver(step).is_tuned)
        return BoundStep(
            step,
            argv,
            render.argv(step.operands),
            render.argv(step.post_argv),
            [*map(render.path, step.inputs), *workspace.unlisted_inputs(step)],
            render.path(step.output),
            workspace.search_path(step),
            options,
            (os.fspath(workspace.root) if records_folder else "") + machine,
        )

    def _dirty_reason(self, command: BoundStep) -> str | None:
        workspace = self._workspace
        record = workspace.state.records.get(command.output)
        if record is None:
            return self._regrouped_reason(command) or "it has not been built"
        if record.tools != workspace.tools_of(command.step):
            return "the toolchain or its environment changed"
        if record.command != command.signature:
            return "its command changed"
        if record.output != workspace.snapshot.digest(command.output):
            return f"{command.output} is missing or was altered"
        if command.step.action == "link":
            if not (workspace.root / command.output).stat().st_mode & stat.S_IXUSR:
                return f"{command.output} is not executable"
            if self.compiler.has_untracked:  # with LTO, it is the link that embeds files
                return "an object's inputs cannot be tracked"
        return workspace.tracker.dirty_reason(record.deps, command.search)

    def _regrouped_reason(self, command: BoundStep) -> str | None:
        """Return the reason for a source that was last compiled in a different unity batch."""
        sources = (command.step.source, *command.step.unity_sources)
        deps = next((r for s in sources if s and (r := self._last_deps.get(s.path))), None)
        if deps is None:
            return None
        return self._workspace.tracker.dirty_reason(deps, command.search) or "its batch changed"

    def _run_timed(self, command: BoundStep, reason: str, progress: Progress) -> None:
        self._running[command.output] = command.label, time.monotonic()
        try:
            self._run(command, reason, progress)
        finally:
            del self._running[command.output]

    def _run(self, command: BoundStep, reason: str, progress: Progress) -> None:
        workspace = self._workspace
        workspace.state.records.pop(command.output, None)
        output = workspace.root / command.output
        remove(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        for path in command.inputs:
            workspace.snapshot.content(path)
        label = command.label
        if _is_cached(command.step) and (deps := self.compiler.restore(command)):
            label += " (cached)"
            workspace.reporter.detail(f"{label}: {reason}")
        else:
            workspace.reporter.detail(f"{label}: {reason}{self._explain(command)}")
            deps = self.compiler.compile(command) if command.step.depfile else self._link(command)
        if deps and self._cross_check:
            self._check_cross_inputs(self._cross_check, command, deps)
        made = workspace.snapshot.record_output(command.output)
        if deps:
            workspace.state.records[command.output] = StepRecord(
                command.signature, workspace.tools_of(command.step), made, deps
            )
        else:
            self.has_unknown_inputs = True
        self.ran.append(label)
        progress.advance(1, label)

    def _check_cross_inputs(self, check: CrossInputCheck, command: BoundStep, deps: Deps) -> None:
        digests = {**deps.own, **self._workspace.state.system_sets[deps.system]}
        try:
            check.check(command.label, command.argv, filter(digests.get, digests))
        except InputError:
            remove(self._workspace.root / command.output)
            raise

    def _explain(self, command: BoundStep) -> str:
        step, lines = command.step, [shlex.join(command.argv)]
        if len(step.unity_sources) > 1:
            lines.append(f"a batch of {', '.join(source.path for source in step.unity_sources)}")
        elif reason := self._unity.unbatched_reason(step):
            lines.append(f"not batched: {reason}")
        return "".join(f"\n  {line}" for line in lines)

    def _link(self, command: BoundStep) -> Deps | None:
        """Run a step other than a compile. The output is renamed into place after the audit."""
        workspace, step = self._workspace, command.step
        draft = workspace.draft_of(command.output)
        argv = [draft if word == command.output else word for word in command.argv]
        started = time.time_ns()
        depfile = f"{draft}.d"
        if step.action == "link":
            known, environ = workspace.state.linkers[workspace.tools], workspace.settings.environ
            tracing = depfiles.linker_options(
                workspace.toolchain.cxx, command.flag_inputs, depfile, environ, known
            )
            argv = [*depfiles.LINK_LAUNCHER, *argv, *tracing]
        done = self._execute(command, argv)
        workspace.reporter.output(_messages(command, done))
        workspace.audit(step, workspace.root / draft)
        trace_output = done.stdout if step.action == "link" else ""
        linked = depfiles.link_deps(workspace.snapshot, trace_output, depfile)
        workspace.product_reads.check(step, linked.read)
        os.replace(workspace.root / draft, workspace.root / command.output)
        read = [*command.inputs, *linked.read, *workspace.added_libraries(step)]
        interfaces = workspace.own_shared_libraries(step) if step.action == "link" else []
        reported = ReportedDeps(read, linked.missing, interfaces=interfaces)
        deps = workspace.tracker.record(reported, command.search, started)
        if _is_cached(step):
            self.compiler.keep(command, deps, _messages(command, done))
        return deps

    def _run_and_capture(self, command: BoundStep, argv: list[str]) -> str:
        return _messages(command, self._execute(command, argv))

    def _execute(self, command: BoundStep, argv: list[str]) -> ProcessResult:
        done = ProcessResult(*self.processes.start(argv).wait())
        if done.status != 0:
            remove(self._workspace.root / command.output)
            raise StepFailedError(command, _messages(command, done), done.status, self._workspace)
        return done


def _by_plain_path(digests: Digests) -> Digests:
    return {os.path.normpath(path): digest for path, digest in digests.items()}


def _is_cached(step: Step) -> bool:
    is_object = step.action == "device-link" and step.output.path.endswith(".o")
    return step.depfile is not None or is_object


def _messages(command: BoundStep, done: ProcessResult) -> str:
    return done.stderr if command.step.action == "link" else done.stdout + done.stderr
