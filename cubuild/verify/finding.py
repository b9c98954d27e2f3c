"""What a check has found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cubuild.base.errors import FailedError, Problem
from cubuild.base.report import Reporter
from cubuild.targets.model import Target

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    problem: Problem


def error(message: str, remedy: str) -> Finding:
    return Finding("error", Problem(message, remedy))


def warning(message: str, remedy: str) -> Finding:
    return Finding("warning", Problem(message, remedy))


def build_command(target: Target) -> str:
    return f"`cubuild {'build' if target.native else 'cross'} --target {target.name}`"


def some_of(names: Sequence[str], limit: int = 4) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def enforce(findings: Sequence[Finding], reporter: Reporter) -> None:
    """Show the warnings, and fail on the errors."""
    for finding in findings:
        if finding.severity == "warning":
            reporter.warning(str(finding.problem))
    if errors := [finding.problem for finding in findings if finding.severity == "error"]:
        raise FailedError(*errors)
