"""A report as terminal text, as JSON and as one HTML page."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from cubuild import __version__
from cubuild.doctor.environment import as_shell
from cubuild.doctor.report import Report, Status

_TEMPLATE = Path(__file__).parent / "report.html.j2"
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
# What a board or a tool says must not steer the terminal that shows it.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def as_data(report: Report) -> dict[str, object]:
    return {
        "target": report.target,
        "machine": report.machine,
        "time": report.time,
        "passed": report.passed,
        "counts": report.counts,
        "checks": [
            {"section": section.title, **asdict(check)}
            for section in report.sections
            for check in section.checks
        ],
        "environment": dict(report.environment),
    }


def as_text(report: Report, paint: Callable[[str, Status], str]) -> str:
    width = max(len(check.title) for check in report.checks)
    lines = [_one_line(f"Target {report.target}, on {report.machine}")]
    for section in report.sections:
        lines += ["", _one_line(section.title)]
        for check in section.checks:
            status = paint(check.status.ljust(7), check.status)
            lines.append(f"  {status}  " + _one_line(f"{check.title:{width}}  {check.evidence}"))
            if check.remedy:
                lines.append(_one_line(f"{'':{width + 13}}help: {check.remedy}"))
    return "\n".join([*lines, "", _summary(report)])


def as_logs(report: Report) -> list[str]:
    return [_printable(f"---- {each.title}\n{each.log}") for each in report.checks if each.log]


def as_html(report: Report) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: _printable(value) if isinstance(value, str) else value,
    )
    return environment.from_string(_TEMPLATE.read_text("utf-8")).render(
        report=report,
        summary=_summary(report),
        settings=as_shell(report.environment),
        version=__version__,
    )


def _summary(report: Report) -> str:
    return ", ".join(
        f"{count} {status}{'s' if status == 'warning' and count != 1 else ''}"
        for status, count in report.counts.items()
    )


def _printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", _COLOURS.sub("", text).replace("\r\n", "\n"))


def _one_line(text: str) -> str:
    return _printable(text).replace("\n", " ")
