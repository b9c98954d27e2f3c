import sys
from pathlib import Path

import click

from cubuild.api.images import ImageChoice
from cubuild.api.public import test
from cubuild.api.sites import Placement
from cubuild.base.errors import CubuildError, InputError, Problem
from cubuild.base.files import write_if_changed
from cubuild.cli.board_options import asked_jobs, board_options, on_board_option
from cubuild.cli.container_options import container_options
from cubuild.cli.numbers import SECONDS
from cubuild.cli.options import Call, common_options
from cubuild.cli.test_results import results_data, results_text
from cubuild.machines.access import Access
from cubuild.smoke.junit import junit_xml
from cubuild.smoke.model import Options, Suite, count, exit_status
from cubuild.smoke.sanitizer import TOOLS


@click.command("test")
@click.argument("names", nargs=-1)
@click.option(
    *("--target", "-t", "targets"),
    multiple=True,
    help="Default: host. Repeat it to test on several boards at once.",
)
@on_board_option
@click.option("--emulate", is_flag=True, help="Run under qemu-user, not on the target's board.")
@click.option("--load-only", is_flag=True, help="Only check that the build loads. Needs no GPU.")
@click.option("--allow-not-run", is_flag=True, help="Succeed even if a test could not be run.")
@click.option(
    "--timeout",
    type=SECONDS,
    metavar="SECONDS",
    help="For each test, in place of its own.",
)
@click.option("--gpu", type=click.IntRange(min=0), metavar="N", help="As nvidia-smi numbers them.")
@click.option("--sanitize", is_flag=True, help="Run GPU tests under compute-sanitizer.")
@click.option("--sanitize-tool", type=click.Choice(TOOLS), help="Its tool. Default: memcheck.")
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML there."
)
@container_options
@board_options
@common_options
def command(
    call: Call,
    names: tuple[str, ...],
    targets: tuple[str, ...],
    *,
    on_board: bool,
    emulate: bool,
    load_only: bool,
    allow_not_run: bool,
    timeout: float | None,
    gpu: int | None,
    sanitize: bool,
    sanitize_tool: str | None,
    junit: Path | None,
    container: ImageChoice | None,
    access: Access,
) -> None:
    """Build, then run the project's tests, or those that NAMES match (* is a wildcard)."""
    if junit and junit.suffix.lower() != ".xml":
        raise InputError(
            Problem(f"--junit was given {junit}, which is no XML file", "name a .xml file")
        )
    where = Placement(access, on_board, container, emulate, asked_jobs())
    sanitizer = sanitize_tool or (TOOLS[0] if sanitize else None)
    options = Options(names, timeout, gpu, sanitizer, load_only)
    if junit:
        junit.unlink(missing_ok=True)  # an interrupted run must not leave an earlier run's passes
    try:
        suites = test(
            call.folder, targets, options=options, where=where, settings=call.settings
        ).suites
    except CubuildError as error:
        suites = (Suite(", ".join(targets) or "host", error=error),)
    if junit:
        write_if_changed(junit, junit_xml(suites))
    _report(call, suites, allow_not_run)
    sys.exit(exit_status(suites, allow_not_run))


def _report(call: Call, suites: tuple[Suite, ...], allow_not_run: bool) -> None:
    call.result(results_data(suites), results_text(suites))
    for suite in suites:
        whose = f"{suite.target}: " if len(suites) > 1 else ""
        for problem in suite.error.problems if suite.error else ():
            click.echo(f"error: {whose}{problem}", err=True)
    if count(suites, "not run") and not allow_not_run:
        problem = Problem("not every test was run", "--allow-not-run accepts that")
        click.echo(f"error: {problem}", err=True)
