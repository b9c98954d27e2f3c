import click

from cubuild.cli.commands.build import build_and_report
from cubuild.cli.options import Call, common_options, target_option


@click.command("cross")
@target_option(default=None, required=True)
@common_options
def command(call: Call, target: str) -> None:
    """Cross-compile for a target, fetching the toolchain that it needs."""
    build_and_report(call, target)
