from dataclasses import asdict
from pathlib import Path

import click

from cubuild.api.public import bundle
from cubuild.cli.options import Call, common_options, target_option


@click.command("bundle")
@target_option(default="host")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A .tar.gz or .zip to write, in place of the one in dist/.",
)
@common_options
def command(call: Call, target: str, output: Path | None) -> None:
    """Write a source archive that builds with make and a CUDA toolkit alone."""
    made = bundle(call.folder, target, output=output, settings=call.settings)
    call.result(asdict(made), str(made.path))
