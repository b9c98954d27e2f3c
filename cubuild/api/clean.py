"""Removes outputs."""

from itertools import product
from pathlib import Path

from cubuild.base.files import remove
from cubuild.base.ledger import STATE_FOLDER, remove_empty_parents, writing_outputs
from cubuild.base.settings import DEBUG_ENDING, Settings
from cubuild.project.load import load_project
from cubuild.targets.resolve import resolve_target


def clean(folder: Path, target: str | None, settings: Settings) -> list[str]:
    """Remove what cubuild made, for one target or for all. Returns the removed paths."""
    if not (folder / STATE_FOLDER).is_dir():
        load_project(folder)  # nothing was built, but this may be the wrong folder
        return []
    if target is not None:
        project = load_project(folder)
        is_own = target in (*project.file.targets, "board")  # these may need a board to resolve
        name = target if is_own else resolve_target(target, project, settings.reporter).name
        with writing_outputs(folder, settings.reporter) as ledger:
            places = ("build", f"{STATE_FOLDER}/containers", f"{STATE_FOLDER}/packages")
            tops = product(places, (name, name + DEBUG_ENDING))
            return ledger.remove([path for top in tops for path in ledger.under("/".join(top))])
    with writing_outputs(folder, settings.reporter) as ledger:
        removed = ledger.remove([*ledger.under("build"), *ledger.under("dist")])
        for entry in (folder / STATE_FOLDER).iterdir():
            if entry.name != "lock":
                remove(entry)
    remove(folder / STATE_FOLDER / "lock")
    remove_empty_parents(folder, f"{STATE_FOLDER}/lock")
    return removed
