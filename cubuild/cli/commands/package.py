from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import click

from cubuild.api.public import package
from cubuild.base.errors import InputError, Problem
from cubuild.cli.options import Call, common_options
from cubuild.release.formats import Format
from cubuild.targets.resolve import HOST


@click.command("package")
@click.option("--target", "-t", "targets", multiple=True, help="May be repeated. Default: host.")
@click.option("--all", "every", is_flag=True, help="Every target of the project.")
@click.option(
    "--format",
    "-f",
    "formats",
    multiple=True,
    default=["tar"],
    show_default=True,
    type=click.Choice(get_args(Format), case_sensitive=False),
    help="May be repeated.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A folder to write into, in place of dist/.",
)
@common_options
def command(
    call: Call, targets: Sequence[str], every: bool, formats: Sequence[Format], output: Path | None
) -> None:
    """Write deployable binaries, with a manifest and an SBOM."""
    if every and targets:
        raise InputError(Problem("--all and --target were both given", "leave out one of them"))
    chosen = () if every else targets or (HOST,)
    made = package(call.folder, chosen, formats=formats, output=output, settings=call.settings)
    paths = "\n".join(str(file.path) for each in made for file in each.files)
    call.result({"packages": [asdict(each) for each in made]}, paths)
