"""The results of `cubuild test`, as text and as data."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from cubuild.cli.options import problem_data
from cubuild.smoke.model import Outcome, Suite, count

_SHOWN_LINES = 20
_SHOWN_COLUMNS = 300
_MARGIN = " " * 11


def results_data(suites: Sequence[Suite]) -> dict[str, object]:
    errors = (each for suite in suites if suite.error for each in suite.error.problems)
    return {
        "passed": count(suites, "pass"),
        "failed": count(suites, "fail"),
        "not_run": count(suites, "not run"),
        "loaded": count(suites, "loads"),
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
    parts = [f"{count(suites, 'pass')} passed", f"{count(suites, 'fail')} failed"]
    if not_run := count(suites, "not run"):
        parts.append(f"{not_run} not run")
    if loaded := count(suites, "loads"):
        parts.append(f"{loaded} loaded with every symbol bound (no GPU code ran)")
    if unfinished := [suite.target for suite in suites if suite.error]:
        parts.append(f"not finished: {', '.join(unfinished)}")
    return ", ".join(parts)
