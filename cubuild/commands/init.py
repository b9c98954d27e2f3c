"""Writes a first project file for the sources in a folder."""

import glob
import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.project.globs import FileTree, has_wildcard
from cubuild.project.init_cuda import CudaSources, find_cuda_sources
from cubuild.project.init_data import DataFinder
from cubuild.project.init_layout import ProjectLayout, infer_layout, library_users, public_folders
from cubuild.project.init_scan import ScannedSource, scan_sources
from cubuild.project.init_static_objects import registers_itself
from cubuild.project.model import PROJECT_FILE
from cubuild.project.secrets import SecretDetector
from cubuild.project.sources import language_of
from cubuild.project.writer import Keys, format_project, safe_name, unused_name, yaml_scalar
from cubuild.targets.common_libraries import common_libraries_for, requires_line
from cubuild.targets.libraries import library_for_header, library_headers
from cubuild.targets.tables import known_libraries
from cubuild.util.errors import InputError, Problem, UnavailableError
from cubuild.util.files import atomic_path

_CXX20_HEADERS = {"bit", "compare", "concepts", "format", "numbers", "ranges", "span"}
_OPENMP_FLAGS: dict[str, str] = {"cuda": "-Xcompiler=-fopenmp", "cxx": "-fopenmp", "c": "-fopenmp"}


@dataclass(frozen=True)
class _Findings:
    tree: FileTree
    cuda: CudaSources
    data: DataFinder
    secret_sources: frozenset[str]


def init(folder: Path) -> Path:
    """Return the path of the new file."""
    root = Path(os.path.realpath(folder))
    path = root / PROJECT_FILE
    if os.path.lexists(path):
        raise InputError(Problem(f"{path} already exists", "edit it, or delete it to start again"))
    units = scan_sources(root, library_headers())
    data = DataFinder(root, units)
    layout = infer_layout([unit for unit in units if unit.path not in data.run_time_kernels])
    if not layout.programs and not layout.library:
        message = f"there are no CUDA, C++ or C sources to build in {root}"
        raise InputError(Problem(message, "run `cubuild init` in the folder with your .cu files"))
    project = safe_name(root.name) or "project"
    secrets = frozenset(filter(SecretDetector(root).reason, (unit.path for unit in layout.built)))
    found = _Findings(FileTree(root), find_cuda_sources(layout.built), data, secrets)
    artifacts = dict(_artifacts(found, project, layout))
    text = format_project(project, artifacts, {}, list(_notes(layout, found)))
    try:
        with atomic_path(path) as temporary:
            temporary.write_bytes(text.encode())
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}"
        raise UnavailableError(Problem(message, "check permissions and free space")) from error
    return path


def _notes(layout: ProjectLayout, found: _Findings) -> Iterator[str]:
    foreign = [unit.path for unit in layout.left_out]
    lists = {
        "Left out, as bindings or as the programs of other projects:": foreign,
        "Left out of `data`, as they may hold secrets:": sorted(found.data.secrets),
        "These may hold secrets. Naming one without a wildcard allows shipping it:": sorted(
            found.secret_sources
        ),
    }
    for heading, paths in lists.items():
        yield from [heading] if paths else []
        yield from (f"  {yaml_scalar(path)}" for path in paths)
    headers = {header for unit in layout.built for header in unit.outside_headers}
    if libraries := common_libraries_for(headers):
        yield "The sources include these libraries. Uncomment them, and add each to `uses`:"
        yield "requires:"
        yield from (f"  {requires_line(name)}" for name in libraries)


def _artifacts(found: _Findings, project: str, layout: ProjectLayout) -> Iterator[tuple[str, Keys]]:
    # Data is copied beside the programs, so none of them can have its name.
    beside = {path.partition("/")[0].lower() for path in found.data.named_by(layout.built)}
    taken = {*known_libraries(), *beside}
    stems = _program_names([units[0].path for units in layout.programs], project)
    names = [unused_name(stem, "app", taken) for stem in stems]
    shared, inherited = [], _keys(found, layout.library)
    is_whole = any(map(registers_itself, layout.library))
    if layout.library:
        inherited["include"] = list(dict.fromkeys([*inherited["include"], *public_folders(layout)]))
        shared = [unused_name(project, "common", taken)]
        yield shared[0], {"kind": "static", "whole_archive": "true" * is_whole, **inherited}
    for name, units, is_user in zip(names, layout.programs, library_users(layout), strict=True):
        keys = _keys(found, units)
        if is_user or is_whole:
            keys["include"] = [each for each in keys["include"] if each not in inherited["include"]]
            keys["uses"] = [*shared, *(u for u in keys["uses"] if u not in inherited["uses"])]
        yield name, {"kind": "executable", **keys}


def _keys(found: _Findings, units: Sequence[ScannedSource]) -> Keys:
    headers = {header for unit in units for header in unit.outside_headers}
    paths = [unit.path for unit in units]
    sources, exclude = _patterns(found.tree, paths)
    cuda = [path for path in paths if path in found.cuda.disguised]
    as_cuda, not_cuda = _patterns(found.tree, cuda)
    return {
        "sources": [_as_wildcard(e) if e in found.secret_sources else e for e in sources],
        "exclude": exclude,
        "as_cuda": cuda if not_cuda else as_cuda,
        "include": list(dict.fromkeys(each for u in units for _, each in u.found_through)),
        "std": "c++20" if headers & _CXX20_HEADERS else "",
        "rdc": "" if found.cuda.relocatable.isdisjoint(paths) else "true",
        "flags": _openmp_flags(units, found.cuda),
        "uses": _libraries_used(units),
        "data": found.data.named_by(units),
    }


def _as_wildcard(path: str) -> str:
    """Match only this file without naming it, which would allow it to leave this machine."""
    return f"{glob.escape(path[:-1])}[{path[-1]}]"


def _openmp_flags(units: Sequence[ScannedSource], cuda: CudaSources) -> dict[str, list[str]]:
    languages: set[str | None] = {
        "cuda" if unit.path in cuda.disguised else language_of(unit.path)
        for unit in units
        if "omp.h" in unit.required_headers or any(s.uses_openmp for s in unit.summaries.values())
    }
    flags = {name: [flag] for name, flag in _OPENMP_FLAGS.items() if name in languages}
    return flags and {**flags, "link": ["-fopenmp"]}


def _libraries_used(units: Sequence[ScannedSource]) -> list[str]:
    """A library such as OpenCV counts only if it is always included."""
    named = map(library_headers().get, (h for unit in units for h in unit.outside_headers))
    known = (name for name in named if name and not known_libraries()[name].is_from_system)
    needed = map(library_for_header, (h for unit in units for h in unit.required_headers))
    return sorted({name for name in (*known, *needed) if name and name != "cudart"})


def _patterns(tree: FileTree, paths: list[str]) -> tuple[list[str], list[str]]:
    """Return patterns that match exactly these paths, and what to exclude from them."""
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
    """Name each program after its source, adding the folder where names would clash."""
    if len(mains) == 1:
        return [project]
    words = [_distinctive_words(path) or [project] for path in mains]
    counts = Counter(each[0] for each in words)
    return [each[0] if counts[each[0]] == 1 else safe_name("-".join(each[1::-1])) for each in words]


def _distinctive_words(path: str) -> list[str]:
    words = [posixpath.splitext(posixpath.basename(path))[0], *path.split("/")[-2::-1]]
    distinctive = (
        word for word in words if word.lower() not in ("main", "kernel", "src", "source")
    )
    return [name for name in map(safe_name, distinctive) if name]
