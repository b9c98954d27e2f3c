"""`cubuild init`, `import`, `patch` and `clean`, which change the project's folder."""

from dataclasses import asdict
from pathlib import Path

import click

from cubuild.cli.info import EDITOR_HINT
from cubuild.cli.options import Invocation, common_options, target_option
from cubuild.commands.clean import clean
from cubuild.commands.import_ import import_code
from cubuild.commands.init import init
from cubuild.commands.patch import patch


@click.command("init")
@common_options
def init_command(call: Invocation) -> None:
    """Write a cubuild.yaml for the sources in this folder."""
    path = init(call.folder)
    call.result({"project_file": path}, f"wrote {path}")
    call.settings.reporter.status(EDITOR_HINT)
    call.settings.reporter.status("next: cubuild build, or cubuild cross --target jetson")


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
def import_command(
    call: Invocation, path: Path, weights: tuple[Path, ...], force: bool, update: bool
) -> None:
    """Write a cubuild.yaml for a CMake project, or GPU Coder's folder, makefile, zip or .tgz."""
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


@click.command("patch")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
@click.option(
    "--discard",
    is_flag=True,
    help="Drop edits that are not saved. For a FILE that has none, drop its patch.",
)
@click.option(
    "--regenerated",
    is_flag=True,
    help="Reapply the edits that MATLAB, or a generator that you ran, took out of the files.",
)
@common_options
def patch_command(
    call: Invocation, files: tuple[Path, ...], discard: bool, regenerated: bool
) -> None:
    """Save hand edits to generated code under patches/, so that they survive regeneration."""
    done = patch(call.folder, files, discard, call.settings, regenerated)
    lines = [
        *(f"saved {patch_file}" for patch_file in done.saved.values()),
        *(f"{path} is as generated again, so its patch is gone" for path in done.removed),
        *(f"dropped the edit to {path}; a copy is in {to}" for path, to in done.discarded.items()),
    ]
    call.result(asdict(done), "\n".join(lines) or "there are no unsaved hand edits")


@click.command("clean")
@target_option()
@common_options
def clean_command(call: Invocation, target: str | None) -> None:
    """Remove what cubuild made under build/ and dist/, and nothing else."""
    removed = clean(call.folder, target, call.settings)
    call.result({"removed": removed}, f"removed {len(removed)} outputs")
