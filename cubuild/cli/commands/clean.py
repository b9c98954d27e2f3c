import click

from cubuild.api.clean import clean
from cubuild.cli.options import Call, common_options, target_option


@click.command("clean")
@target_option(default=None)
@common_options
def command(call: Call, target: str | None) -> None:
    """Remove what cubuild made under build/ and dist/, and nothing else."""
    removed = clean(call.folder, target, call.settings)
    call.result({"removed": removed}, f"removed {len(removed)} outputs")
