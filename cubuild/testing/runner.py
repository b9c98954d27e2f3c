"""Runs tests one after another, so that each has the GPU to itself, and checks their results."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from cubuild.backends.results import Deployment
from cubuild.debugging.crash import CrashReporter, signal_name
from cubuild.machines.model import WITH_ONE_PIPE
from cubuild.project.test_spec import Expect
from cubuild.testing.cases import Case
from cubuild.testing.gpus import gpu_environment, missing_gpu, uses_gpu
from cubuild.testing.model import Options, Outcome
from cubuild.testing.sanitizer import Sanitizer
from cubuild.util.capture import CAPTURE_LIMIT, OutputCapture
from cubuild.util.errors import Problem, UnavailableError
from cubuild.util.known_errors import diagnose
from cubuild.util.settings import Settings

if TYPE_CHECKING:
    from cubuild.profiling.tracer import TraceSession

_REPORTED_TAIL = 1 << 16  # characters from the end of each output

# Anchors and negative lookarounds, which cannot be evaluated on a truncated output.
_NEEDS_WHOLE_OUTPUT = re.compile(r"\\[AZz]|\(\?<?!|\(\?[a-z]*-[a-z]*m")


def run_cases(
    cases: Sequence[Case], site: Deployment, options: Options, settings: Settings
) -> Iterator[Outcome]:
    with ExitStack() as stack:
        runner = _CaseRunner(site, options, settings, stack)
        broken: set[str] = set()  # CTest's fixtures that were not set up
        for case in cases:
            listed = case.ctest.listed if case.ctest else lambda _: []
            if lacking := broken.intersection(listed("FIXTURES_REQUIRED")):
                case = replace(
                    case, cannot_run=Problem(f"its fixture {min(lacking)} is not set up")
                )
            outcome = runner.run(case)
            broken.update(listed("FIXTURES_SETUP") if outcome.verdict != "pass" else ())
            yield outcome


class _CaseRunner:
    def __init__(
        self, site: Deployment, options: Options, settings: Settings, stack: ExitStack
    ) -> None:
        self._site, self._options, self._settings, self._stack = site, options, settings, stack
        self._crashes = CrashReporter(site, settings, stack)

    def run(self, case: Case) -> Outcome:
        if case.cannot_run:
            return Outcome(case.name, "not run", problems=(case.cannot_run,))
        on_gpu = case.spec.needs_gpu(lambda: uses_gpu(self._site, case.program))
        if on_gpu and self._missing_gpu:
            return Outcome(case.name, "not run", problems=(self._missing_gpu,))
        self._settings.reporter.status(f"running {case.name} on {self._site.machine.name}")
        sanitize = on_gpu and self._options.sanitizer
        # The tracer and the sanitizer cannot watch one run together.
        if case.spec.expect.is_traced:
            outcome = self._run_traced(case)
            if outcome.verdict != "pass" or not sanitize:
                return outcome
        return self._run_sanitized(case) if sanitize else self._run_once(case, (), {})

    @cached_property
    def _missing_gpu(self) -> Problem | None:
        return missing_gpu(self._site, self._options.gpu)

    @cached_property
    def _sanitizer(self) -> Sanitizer:
        assert self._options.sanitizer
        machine = self._site.machine
        scratch = self._stack.enter_context(machine.temp_folder())
        return Sanitizer(machine, self._options.sanitizer, scratch)

    @cached_property
    def _session(self) -> "TraceSession":
        from cubuild.profiling.tracer import tracing

        site = self._site
        return self._stack.enter_context(tracing(site.machine, site.built.target, self._settings))

    def _run_sanitized(self, case: Case) -> Outcome:
        outcome = self._run_once(case, self._sanitizer.prefix, {})
        problems = self._sanitizer.read_problems()
        return outcome if outcome.status is None else _with_problems(outcome, problems)

    def _run_traced(self, case: Case) -> Outcome:
        from cubuild.profiling.baseline import check_baseline, check_kernels_ran

        expect, outcome = case.spec.expect, Outcome(case.name, "not run")
        try:
            outcome = self._run_once(case, (), self._session.environ)
            profile = self._session.collect()
        except UnavailableError as error:
            if outcome.verdict == "fail":
                return outcome
            return replace(outcome, verdict="not run", problems=error.problems)
        if outcome.status is None:
            return outcome
        names = expect.kernel_names
        problems = [] if names is None else check_kernels_ran(profile, names)
        if expect.baseline:
            baseline = self._site.built.project.root / expect.baseline
            problems += check_baseline(profile, baseline, expect.slowdown / 100)
        return _with_problems(outcome, problems)

    def _run_once(self, case: Case, prefix: Sequence[str], extra: Mapping[str, str]) -> Outcome:
        site = self._site
        if case.ctest:
            return self._run_command(case, [*prefix, *case.spec.run], extra)
        if not case.call:
            argv = [site.program(case.program), *case.spec.run[1:]]
            return self._run_command(case, [*prefix, *argv], extra)
        with case.call.entry.staged(site) as argv:
            outcome = self._run_command(case, [*prefix, *argv], extra)
            return _with_problems(outcome, case.call.check(site, argv, outcome))

    def _run_command(self, case: Case, argv: Sequence[str], extra: Mapping[str, str]) -> Outcome:
        site, spec = self._site, case.spec
        folder, timeout = site.bin, self._options.timeout or spec.timeout
        if case.ctest:
            folder = case.ctest.properties["WORKING_DIRECTORY"]
            site.machine.script('mkdir -p -- "$1"', folder, doing="make the test's folder")
            for file in case.ctest.listed("REQUIRED_FILES"):
                if site.machine.run(["test", "-e", file], cwd=folder).status:
                    return Outcome(case.name, "not run", problems=(Problem(f"it needs {file}"),))
        if outputs := [f"{folder}/{name}" for name in case.references]:
            site.machine.script('rm -f -- "$@"', *outputs, doing="remove an earlier run's output")
        env = {**site.environment(spec.env), **gpu_environment(self._options.gpu), **extra}
        env = self._crashes.watch(argv[0], env)
        stdout, stderr, started = OutputCapture(), OutputCapture(), time.monotonic()
        result = site.machine.run(
            [*WITH_ONE_PIPE, *argv] if case.ctest and case.ctest.reads_output else argv,
            cwd=folder,
            env=env,
            timeout=timeout,
            stdout=stdout.add,
            stderr=stderr.add,
        )
        seconds = time.monotonic() - started
        out, err = stdout.text[-_REPORTED_TAIL:], stderr.text[-_REPORTED_TAIL:]
        outcome = Outcome(case.name, "pass", seconds=seconds, stdout=out, stderr=err)
        if result.timed_out:
            remedy = "if it only needs longer, raise its `timeout` or give --timeout"
            return _with_problems(outcome, [Problem(f"it was ended after {timeout:g} s", remedy)])
        problems = [*_check_status(spec.expect, result.status)]
        if case.ctest:
            verdict, problems = case.ctest.judge(result.status, stdout, seconds)
            if verdict == "not run":
                return replace(outcome, verdict=verdict, problems=tuple(problems))
        if problems and case.call and result.status:
            problems = [case.call.entry.failure(result.status, err)]
        problems += _check_text(spec.expect, stdout, stderr)
        problems += _check_files(case, site)
        crash = self._crashes.explain(result.status, can_debug=not case.call)
        if problems:
            problems += filter(None, [crash])
            problems += diagnose(out + err, result.status)
        return _with_problems(replace(outcome, status=result.status), problems)


def _with_problems(outcome: Outcome, problems: Sequence[Problem]) -> Outcome:
    if not problems:
        return outcome
    merged = tuple(dict.fromkeys([*outcome.problems, *problems]))
    return replace(outcome, verdict="fail", problems=merged)


def _check_status(expect: Expect, status: int) -> Iterator[Problem]:
    if status != expect.status:
        name = signal_name(status)
        yield Problem(f"exit status {status}{f' ({name})' if name else ''}, not {expect.status}")


def _check_text(expect: Expect, stdout: OutputCapture, stderr: OutputCapture) -> Iterator[Problem]:
    def lacking(message: str, capture: OutputCapture) -> Problem:
        cut = f"only its first and last {CAPTURE_LIMIT >> 20} MiB were searched: make it print less"
        return Problem(message, "" if capture.is_whole else cut)

    if expect.stdout and not any(expect.stdout in part for part in stdout.parts):
        yield lacking(f"its output lacks {expect.stdout!r}", stdout)
    if expect.stderr and not any(expect.stderr in part for part in stderr.parts):
        yield lacking(f"its error output lacks {expect.stderr!r}", stderr)
    if expect.pattern and not _matches(expect.pattern, stdout):
        yield lacking(f"nothing in its output matches {expect.pattern}", stdout)


def _matches(pattern: str, output: OutputCapture) -> bool:
    parts = output.parts
    if not output.is_whole:
        if _NEEDS_WHOLE_OUTPUT.search(pattern):
            return False
        # A line that was cut would give ^ and $ a false place to match.
        head, tail = parts[0].rpartition("\n")[0], parts[1].partition("\n")[2]
        parts = [part for part in (head, tail) if part]
    return any(re.search(pattern, part, re.MULTILINE) for part in parts)


def _check_files(case: Case, site: Deployment) -> Iterator[Problem]:
    """Fetch each output and compare it locally, so that references are never sent."""
    for output, reference in case.references.items():
        remote = f"{site.bin}/{output}"
        if site.machine.run(["test", "-f", remote]).status:
            yield Problem(f"it did not write {output}", "a test runs in bin/, and writes below it")
            continue
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            local = Path(folder, f"output{PurePosixPath(output).suffix}")
            site.machine.get(remote, local)
            if problem := reference.compare(local):
                yield problem
