"""The folder that keeps, for good, whatever cubuild replaces or deletes and did not write."""

from pathlib import Path

from cubuild.util.files import write_if_changed

FOLDER = ".cubuild"


def hide_from_git(root: Path) -> Path:
    """Make the folder, and return the file that hides it."""
    write_if_changed(rules := root / FOLDER / ".gitignore", b"*\n")
    return rules


def new_backup_folder(root: Path) -> str:
    names = (each.name for each in (root / FOLDER / "saved").glob("[0-9]*"))
    return f"{FOLDER}/saved/{max(map(int, filter(str.isdecimal, names)), default=0) + 1}"
