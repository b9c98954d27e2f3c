from dataclasses import asdict
from pathlib import Path

import click

from cubuild.api.import_ import import_code
from cubuild.cli.commands.schema import EDITOR_HINT
from cubuild.cli.options import Call, common_options


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--weights",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="A folder with the weights that the code names. May be repeated.",
)
@click.option("--force", is_flag=True, help="Replace cubuild.yaml, and a zip's earlier contents.")
@click.option("--update", is_flag=True, help="Unpack a newer zip, and keep cubuild.yaml.")
@common_options
def command(call: Call, path: Path, weights: tuple[Path, ...], force: bool, update: bool) -> None:
    """Write a cubuild.yaml for MATLAB GPU Coder output: a folder or a packNGo zip."""
    done = import_code(call.folder, path, call.settings, weights, force=force, update=update)
    lines = []
    for each in done.components:
        lines.append(f"{each.artifact}: {each.kind}, from {each.folder}")
        for label in ("kept", "changed", "dropped"):
            lines += [f"  {label:8}{text}" for text in getattr(each, label)]
    lines.append(f"{'kept' if update else 'wrote'} {done.project_file}")
    call.result(asdict(done), "\n".join(lines))
    call.settings.reporter.status(EDITOR_HINT)
    call.settings.reporter.status("next: cubuild cross --target jetson, or cubuild build")
