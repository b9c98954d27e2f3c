import click

from cubuild.api.init import init
from cubuild.cli.commands.schema import EDITOR_HINT
from cubuild.cli.options import Call, common_options


@click.command("init")
@common_options
def command(call: Call) -> None:
    """Write a cubuild.yaml for the sources in this folder."""
    path = init(call.folder)
    call.result({"project_file": path}, f"wrote {path}")
    call.settings.reporter.status(EDITOR_HINT)
    call.settings.reporter.status("next: cubuild build, or cubuild cross --target jetson")
