"""Running `cubuild package`, and opening what it writes."""

import json
from pathlib import Path

from tests.helpers import cubuild, run

EVERY_FORMAT = ("-f", "tar", "-f", "deb", "-f", "conan")


def packaged(root, *options, **more):
    """Each file's path by its role, for the one target."""
    (made,) = json.loads(cubuild("package", "--json", *options, cwd=root, **more).stdout)[
        "packages"
    ]
    return {file["role"]: Path(file["path"]) for file in made["files"]}


def unpacked(folder, *archives):
    """Their one top folder."""
    folder.mkdir(parents=True)
    for archive in archives:
        run("tar", "-xf", archive, "-C", folder)
    (top,) = folder.iterdir()
    return top


def files_in(folder):
    found = (path for path in folder.rglob("*") if not path.is_dir())
    return {path.relative_to(folder).as_posix(): path for path in found}
