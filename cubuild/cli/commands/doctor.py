import sys
from pathlib import Path

import click

from cubuild.api.doctor import DEFAULT_TIMEOUT, Choice, doctor
from cubuild.base.errors import FailedError
from cubuild.base.files import write_if_changed
from cubuild.cli.environment_options import environment_options
from cubuild.cli.numbers import SECONDS
from cubuild.cli.options import Call, common_options
from cubuild.doctor.output import as_data, as_html, as_logs, as_text
from cubuild.doctor.report import PRECISIONS, Status

_COLOURS = {"passed": "green", "warning": "yellow", "failed": "red"}


def _page(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """A slip of the hand must not replace a source file."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("give a name that ends in .html")
    return path


@click.command("doctor")
@environment_options
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    multiple=True,
    help="Run the proofs only in this one. May be repeated.",
)
@click.option(
    "--timeout",
    type=SECONDS,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="For each run of a proof.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_page,
    help="Also write the report, with its logs, as one page.",
)
@common_options
def command(
    call: Call, choice: Choice, precision: tuple[str, ...], timeout: float, html: Path | None
) -> None:
    """Check this machine or a board, and prove that it builds and runs CUDA code."""
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)  # fail before the work, not after it
    report = doctor(call.folder, choice, call.settings, precision or PRECISIONS, timeout)

    def paint(text: str, status: Status) -> str:
        plain = call.settings.environ.get("NO_COLOR") or status not in _COLOURS
        return text if plain else click.style(text, fg=_COLOURS[status])

    for log in as_logs(report):
        call.settings.reporter.detail(log)
    if html:
        write_if_changed(html.resolve(), as_html(report).encode())
        call.settings.reporter.status(f"wrote {html}")
    call.result(as_data(report), as_text(report, paint))
    if not report.passed:
        sys.exit(FailedError.exit_status)
