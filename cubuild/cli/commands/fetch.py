from collections.abc import Sequence

import click

from cubuild.api.lock import fetch_project
from cubuild.cli.commands.lock import report_pinned, targets_option
from cubuild.cli.options import Call, common_options


@click.command("fetch")
@targets_option
@common_options
def command(call: Call, targets: Sequence[str]) -> None:
    """Download what the targets need, so that --offline builds work."""
    report_pinned(call, fetch_project(call.folder, targets, call.settings))
