"""Finds the components under a folder, and what goes with each."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from cubuild.importers.component import (
    Component,
    Wishes,
    is_generated,
    is_glue,
    is_support,
    makefiles_in,
    read_component,
)
from cubuild.importers.places import NOT_BUILT, PACKED_BESIDE, Disk, join
from cubuild.importers.reach import follow_includes
from cubuild.importers.scanning import scan
from cubuild.project.files import language_of

_HOLD_NO_COMPONENT = {"slprj", "node_modules", *PACKED_BESIDE}
_PARTS_OF_A_COMPONENT = ("examples", "sil", "pil", *NOT_BUILT)
_EXAMPLES = ("examples/main.cu", "examples/main.cpp", "examples/main.c", "main.cu", "main.cpp")


def find_components(root: Path, top: str, disk: Disk) -> list[Component]:
    """`top` is a folder or a makefile."""
    places = [top] if top.lower().endswith(".mk") else sorted(_places(top, disk))
    found = (read_component(root, place, Wishes(), disk) for place in places)
    return [each for each in found if each.sources or each.missing]


def _places(top: str, disk: Disk) -> Iterator[str]:
    parts: set[str] = set()  # elsewhere, a folder with such a name is the user's
    for folder in disk.walk(top, skip=_HOLD_NO_COMPONENT):
        if folder in parts or posixpath.dirname(folder) in parts:
            parts.add(folder)
        elif (makefiles := makefiles_in(disk, folder)) or _holds_generated_code(folder, disk):
            parts.update(join(folder, name) for name in _PARTS_OF_A_COMPONENT)
            yield from makefiles or [folder]


def _holds_generated_code(folder: str, disk: Disk) -> bool:
    sources = [path for path in disk.files(folder) if language_of(path) and not is_glue(path)]
    if any(disk.find(folder, sign) for sign in ("rtw_proj.tmw", "buildInfo.mat")):
        return bool(sources)
    if disk.find(folder, "rtwtypes.h") and any(language_of(path) == "cuda" for path in sources):
        return True
    # A user's copy of the example keeps its banner.
    return any(is_generated(disk, path) and not scan(disk.read(path)).has_main for path in sources)


def find_example(component: Component, other: str | None, disk: Disk) -> str | None:
    """The generated main(), here or in the `other` folder that the code was moved from."""
    for folder in filter(None, (component.folder, other)):
        for name in _EXAMPLES:
            if not (path := disk.find(folder, name)) or not scan(disk.read(path)).has_main:
                continue
            # In a mixed folder, it may be the user's own or another component's.
            reach = follow_includes(disk, [path], component.include, component.options.defines)
            stems = {posixpath.splitext(each)[0] for each in component.sources}
            headers = (each for each in reach.files if not is_support(each))
            calls_it = any(posixpath.splitext(each)[0] in stems for each in headers)
            alone = folder == component.folder and len(makefiles_in(disk, folder)) < 2
            if "/" in name:
                if calls_it or alone:
                    return path
            elif calls_it and is_generated(disk, path):
                return path
    return None
