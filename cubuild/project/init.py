"""Writes a first project file for the sources in a folder."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.base.files import staged
from cubuild.project.files import language_of
from cubuild.project.layout import Layout, lay_out, library_users, needing_rdc, public_folders
from cubuild.project.model import PROJECT_FILE
from cubuild.project.patterns import Tree, has_wildcard
from cubuild.project.survey import Unit, survey
from cubuild.project.writing import entry, quoted, safe_name, unused_name

_CXX20_HEADERS = {"bit", "compare", "concepts", "format", "numbers", "ranges", "span"}
_NVCC_HEADER = re.compile(r"thrust/device_vector\.h|cub/.*\.cuh")

_Keys = dict[str, str | Sequence[str]]


@dataclass(frozen=True)
class Libraries:
    """The names for `uses`, and the headers that lead to them, as #include spells those."""

    names: Collection[str]
    well_known: Mapping[str, str]
    provider: Callable[[str], str | None]  # of any header that the project does not have

    def used_by(self, units: Sequence[Unit]) -> list[str]:
        """Code that can do without a library such as OpenCV must not come to need it."""
        known = (self.well_known.get(header) for unit in units for header in unit.outside_headers)
        needed = (self.provider(header) for unit in units for header in unit.required_headers)
        return sorted({name for name in (*known, *needed) if name and name != "cudart"})


def init_project(folder: Path, libraries: Libraries) -> Path:
    root = Path(os.path.realpath(folder))
    path = root / PROJECT_FILE
    if os.path.lexists(path):
        raise InputError(Problem(f"{path} already exists", "edit it, or delete it to start again"))
    layout = lay_out(survey(root, libraries.well_known))
    if not layout.programs and not layout.library:
        message = f"there are no CUDA, C++ or C sources to build in {root}"
        raise InputError(Problem(message, "run `cubuild init` in the folder with your .cu files"))
    text = "".join(f"{line}\n" for line in _lines(root, layout, libraries))
    try:
        with staged(path) as temporary:
            temporary.write_bytes(text.encode())
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}"
        raise UnavailableError(Problem(message, "check permissions and free space")) from error
    return path


def _lines(root: Path, layout: Layout, libraries: Libraries) -> Iterator[str]:
    project = safe_name(root.name) or "project"
    yield f"name: {quoted(project)}"
    yield ""
    if layout.left_out:
        yield "# Left out, as bindings or as the programs of other projects:"
        yield from (f"#   {quoted(unit.path)}" for unit in layout.left_out)
    yield "artifacts:"
    for name, keys in _artifacts(Tree(root), project, layout, libraries):
        yield f"  {quoted(name)}:"
        for key, value in keys.items():
            if value:
                yield from entry(key, value)


def _artifacts(
    tree: Tree, project: str, layout: Layout, libraries: Libraries
) -> Iterator[tuple[str, _Keys]]:
    taken = set(libraries.names)
    rdc = needing_rdc([*layout.library, *(unit for each in layout.programs for unit in each)])
    stems = _program_names([units[0].path for units in layout.programs], project)
    names = [unused_name(stem, "app", taken) for stem in stems]
    shared, inherited = [], _keys(tree, layout.library, rdc, libraries)
    if layout.library:
        inherited["include"] = list(dict.fromkeys([*inherited["include"], *public_folders(layout)]))
        shared = [unused_name(project, "common", taken)]
        yield shared[0], {"kind": "static", **inherited}
    for name, units, is_user in zip(names, layout.programs, library_users(layout), strict=True):
        keys = _keys(tree, units, rdc, libraries)
        if is_user:
            keys["include"] = [each for each in keys["include"] if each not in inherited["include"]]
            keys["uses"] = [*shared, *(u for u in keys["uses"] if u not in inherited["uses"])]
        yield name, {"kind": "executable", **keys}


def _keys(tree: Tree, units: Sequence[Unit], rdc: set[str], libraries: Libraries) -> _Keys:
    headers = {header for unit in units for header in unit.outside_headers}
    sources, exclude = _patterns(tree, [unit.path for unit in units])
    as_cuda, not_cuda = _patterns(tree, cuda := [u.path for u in units if _is_disguised_cuda(u)])
    return {
        "sources": sources,
        "exclude": exclude,
        "as_cuda": cuda if not_cuda else as_cuda,
        "include": list(dict.fromkeys(each for u in units for _, each in u.found_through)),
        "std": "c++20" if headers & _CXX20_HEADERS else "",
        "rdc": "true" if any(unit.path in rdc for unit in units) else "",
        "uses": libraries.used_by(units),
    }


def _is_disguised_cuda(unit: Unit) -> bool:
    return language_of(unit.path) == "cxx" and (
        any(outline.needs_nvcc for outline in unit.outlines.values())
        or any(f.has_body and "__device__" in f.specifiers for f in unit.outline.functions)
        or any(map(_NVCC_HEADER.fullmatch, unit.outside_headers))
    )


def _patterns(tree: Tree, paths: list[str]) -> tuple[list[str], list[str]]:
    """Patterns that match exactly these paths, and what to exclude from them."""
    groups: dict[str, list[str]] = {}
    for path in sorted(paths):
        if "\\" in path or not path.isprintable():
            raise InputError(Problem(f"a project file cannot name {path!r}", "rename the file"))
        pattern = posixpath.join(posixpath.dirname(path), "*" + posixpath.splitext(path)[1])
        groups.setdefault(pattern, []).append(path)
    patterns, exclude = [], []
    for pattern, members in groups.items():
        worth_it = len(members) > 1 and not has_wildcard(posixpath.dirname(pattern))
        others = sorted(set(tree.find(pattern)).difference(members)) if worth_it else members
        if len(others) + 1 < len(members):
            patterns.append(pattern)
            exclude += others
        else:
            patterns += members
    return patterns, exclude


def _program_names(mains: list[str], project: str) -> list[str]:
    """Each is named after its source, and after its folder too if that is not enough."""
    if len(mains) == 1:
        return [project]
    words = [_telling_words(path) or [project] for path in mains]
    counts = Counter(each[0] for each in words)
    return [each[0] if counts[each[0]] == 1 else safe_name("-".join(each[1::-1])) for each in words]


def _telling_words(path: str) -> list[str]:
    words = [posixpath.splitext(posixpath.basename(path))[0], *path.split("/")[-2::-1]]
    telling = (word for word in words if word.lower() not in ("main", "kernel", "src", "source"))
    return [name for name in map(safe_name, telling) if name]
