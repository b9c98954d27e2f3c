"""Lists a CMake project's files. Only running it would tell which of them it reads."""

import os
from pathlib import Path

from cubuild.project.model import PROJECT_FILE
from cubuild.store.lock import LOCK_FILE
from cubuild.util.settings import OUTPUT_FOLDERS

_NOT_SOURCES = (".git", ".hg", ".svn", ".cubuild", "__pycache__", PROJECT_FILE, LOCK_FILE)
# A folder that holds one of these is a build folder, a cache or a Python environment.
_TOOL_FILES = (
    *("CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"),
    *(".built_by", ".colcon_install_layout", "latest_build"),  # colcon's; COLCON_IGNORE is users'
)


def source_files(root: Path, path: str) -> list[str]:
    """Return the files below the folder `path` of the project at `root`, relative to `path`."""
    outputs = {os.path.realpath(root / each) for each in OUTPUT_FOLDERS}
    found = []

    def visit(folder: Path, inside: str, above: tuple[str, ...]) -> None:
        real = os.path.realpath(folder)
        if real in outputs or any(Path(each).is_relative_to(real) for each in above):
            return  # the second is a link that leads in a circle
        if not os.access(folder, os.R_OK | os.X_OK):
            return
        entries = sorted(os.scandir(folder), key=lambda each: each.name)
        if inside and any(each.name in _TOOL_FILES for each in entries):
            return
        for entry in (each for each in entries if each.name not in _NOT_SOURCES):
            if entry.is_symlink() and not os.path.exists(entry):
                continue
            if entry.is_dir():
                visit(folder / entry.name, f"{inside}{entry.name}/", (*above, real))
            elif entry.is_file():
                found.append(inside + entry.name)

    visit(root / path, "", ())
    return found
