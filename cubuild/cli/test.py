"""`cubuild test`, and its results as text and as data."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

import click

from cubuild.cli.build import container_options
from cubuild.cli.options import (
    SECONDS,
    Invocation,
    common_options,
    placement_options,
    print_errors,
    problem_data,
    target_option,
)
from cubuild.commands.test import test
from cubuild.pipeline.placement import ImageChoice, Placement
from cubuild.testing.junit import is_junit_report, junit_xml
from cubuild.testing.model import Options, Outcome, Suite, count_outcomes, exit_status
from cubuild.testing.sanitizer import SANITIZER_TOOLS
from cubuild.util.errors import CubuildError, InputError, Problem
from cubuild.util.files import write_if_changed

_SHOWN_LINES = 20
_SHOWN_COLUMNS = 300
_MARGIN = " " * 11


@click.command("test")
@click.argument("names", nargs=-1)
@target_option(
    "targets", multiple=True, help="Default: host. Repeat it to test on several boards at once."
)
@placement_options
@click.option("--emulate", is_flag=True, help="Run under qemu-user, not on the target's board.")
@click.option("--load-only", is_flag=True, help="Only check that the build loads. Needs no GPU.")
@click.option("--allow-not-run", is_flag=True, help="Succeed even if a test could not be run.")
@click.option(
    "--timeout", type=SECONDS, metavar="SECONDS", help="For each test, in place of its own."
)
@click.option("--gpu", type=click.IntRange(min=0), metavar="N", help="As nvidia-smi numbers them.")
@click.option("--sanitize", is_flag=True, help="Run GPU tests under compute-sanitizer.")
@click.option(
    "--sanitize-tool", type=click.Choice(SANITIZER_TOOLS), help="Its tool. Default: memcheck."
)
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML there."
)
@container_options
@common_options
def test_command(
    call: Invocation,
    names: tuple[str, ...],
    targets: tuple[str, ...],
    *,
    where: Placement,
    emulate: bool,
    load_only: bool,
    allow_not_run: bool,
    timeout: float | None,
    gpu: int | None,
    sanitize: bool,
    sanitize_tool: str | None,
    junit: Path | None,
    container: ImageChoice | None,
) -> None:
    """Build, then run the project's tests, or those that NAMES match (* is a wildcard)."""
    if junit and junit.suffix.lower() != ".xml":
        message = f"--junit was given {junit}, which is no XML file"
        raise InputError(Problem(message, "name a .xml file"))
    if junit and junit.is_file() and not is_junit_report(junit):
        message = f"--junit would replace {junit}, which is no test report"
        raise InputError(Problem(message, "name another file, or delete it"))
    where = replace(where, container=container, emulate=emulate)
    sanitizer = sanitize_tool or (SANITIZER_TOOLS[0] if sanitize else None)
    options = Options(names, timeout, gpu, sanitizer, load_only)
    if junit:
        junit.unlink(missing_ok=True)  # an interrupted run must not leave an earlier run's passes
    try:
        tested = test(call.folder, targets, options=options, where=where, settings=call.settings)
        suites = tested.suites
    except CubuildError as error:
        suites = (Suite(", ".join(targets) or "host", error=error),)
    if junit:
        write_if_changed(junit, junit_xml(suites))
    _report(call, suites, allow_not_run)
    sys.exit(exit_status(suites, allow_not_run))


def _report(call: Invocation, suites: tuple[Suite, ...], allow_not_run: bool) -> None:
    call.result(results_data(suites), results_text(suites))
    for suite in suites:
        if suite.error:
            print_errors(suite.error.problems, f"{suite.target}: " if len(suites) > 1 else "")
    if count_outcomes(suites, "not run") and not allow_not_run:
        print_errors([Problem("not every test was run", "--allow-not-run accepts that")])


def results_data(suites: Sequence[Suite]) -> dict[str, object]:
    errors = (each for suite in suites if suite.error for each in suite.error.problems)
    return {
        "passed": count_outcomes(suites, "pass"),
        "failed": count_outcomes(suites, "fail"),
        "not_run": count_outcomes(suites, "not run"),
        "loaded": count_outcomes(suites, "loads"),
        "targets": [
            {
                "target": suite.target,
                "machine": suite.machine or None,
                "emulated": suite.emulated,
                "complete": not suite.error,
                "tests": [_data(each) for each in suite.outcomes if each.kind == "test"],
                "load_checks": [_data(each) for each in suite.outcomes if each.kind == "load"],
            }
            for suite in suites
        ],
        "errors": list(map(problem_data, errors)),
    }


def results_text(suites: Sequence[Suite]) -> str:
    lines = []
    for suite in suites:
        if suite.outcomes:
            lines.append(f"{suite.target}, on {suite.machine}")
            lines += (line for outcome in suite.outcomes for line in _lines(outcome))
    return "\n".join([*lines, _summary(suites)]) if lines else ""


def _data(outcome: Outcome) -> dict[str, object]:
    return {
        "name": outcome.name,
        "result": outcome.verdict,
        "seconds": round(outcome.seconds, 3),
        "status": outcome.status,
        "problems": list(map(problem_data, outcome.problems)),
        "stdout": outcome.stdout,
        "stderr": outcome.stderr,
    }


def _lines(outcome: Outcome) -> Iterator[str]:
    verdict = outcome.verdict
    took = f" ({outcome.seconds:.2f} s)" if outcome.kind == "test" and verdict != "not run" else ""
    yield f"  {'FAIL' if verdict == 'fail' else verdict:8} {outcome.name}{took}"
    yield from (indent(str(problem), _MARGIN) for problem in outcome.problems)
    if verdict == "fail":
        for title, text in (("stdout", outcome.stdout), ("stderr", outcome.stderr)):
            last = text.splitlines()[-_SHOWN_LINES:]
            yield from (f"{_MARGIN}{title}| {line[:_SHOWN_COLUMNS]}" for line in last)


def _summary(suites: Sequence[Suite]) -> str:
    parts = [f"{count_outcomes(suites, 'pass')} passed", f"{count_outcomes(suites, 'fail')} failed"]
    if not_run := count_outcomes(suites, "not run"):
        parts.append(f"{not_run} not run")
    if loaded := count_outcomes(suites, "loads"):
        parts.append(f"{loaded} loaded with every symbol bound (no GPU code ran)")
    if unfinished := [suite.target for suite in suites if suite.error]:
        parts.append(f"not finished: {', '.join(unfinished)}")
    return ", ".join(parts)
