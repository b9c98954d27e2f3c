"""Chooses a library's public headers, and places them so that every #include still works."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from cubuild.backends.make.layout import BundleLayout
from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.codegen.gpu_coder.recognition import is_matlab_interface_file
from cubuild.cpp.include_graph import IncludeScanner, LinkedPath, SearchPath
from cubuild.packaging.export_flags import all_options, follow_public_headers, header_folders
from cubuild.plan.macro_definitions import macro_definitions
from cubuild.plan.model import Plan, Product, Step
from cubuild.project.globs import FileTree
from cubuild.project.model import Project
from cubuild.project.sources import is_header, is_source
from cubuild.unity.system_headers import C_LIBRARY
from cubuild.util.errors import InputError, Problem

HeaderPlacement = Callable[[str], str]  # maps a local file or folder to its path in the package

# Virtual environments and build folders, by their names or by a file that they hold.
_TOOL_FOLDER = re.compile(r"venv|site-packages|node_modules|cmake-build-.*")
_TOOL_FILES = (
    *("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CMakeFiles", "meson-private"),
    *("CACHEDIR.TAG", ".cubuild", "build.ninja"),
)
# A folder of headers may be called `build` too, so that name counts only with these inside.
_BUILT = re.compile(r"\.(o|obj|a|so|d|ninja)$|/(config\.status|compile_commands\.json)$")
_STARTS_HEADER = re.compile(
    rb"(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
    rb'# ?(?:(?P<include>include) ?[<"]|pragma once|ifndef \w+\s+# ?define)'
)
# Any but that of a template or a backup.
_OTHER_ENDING = re.compile(r"(\.(?!(in|cmake|bak|old|orig|save|tmp)$)\w+)?")
_HEAD_BYTES = 4096
# The standard headers include these, so one on a user's -I path would stop every compile.
_OF_LIBC = (*C_LIBRARY, "features.h", "endian.h", "alloca.h", "sched.h", "strings.h")


@dataclass(frozen=True)
class PublicHeaders:
    files: Mapping[str, bytes]  # by path in the package
    of: Mapping[str, tuple[str, ...]]  # each library's own among them
    folders: Mapping[str, tuple[str, ...]]  # each library's search path


def public_headers(
    project: Project, plan: Plan, libraries: Sequence[Product], secrets: SecretFilter
) -> PublicHeaders:
    root, scanner = LinkedPath.at(project.root), IncludeScanner()
    selector = _HeaderSelector(project, plan, scanner)
    routes: dict[tuple[str, str], None] = {}
    includes: dict[tuple[str, str], None] = {}
    found: dict[str, dict[str, LinkedPath]] = {}
    search: dict[str, list[LinkedPath]] = {}
    named: set[str] = set()
    aside: dict[str, tuple[str, LinkedPath]] = {}  # by path in the package, with their libraries
    for library in libraries:
        folders, names, hiding = selector.of(library)
        for name in filter(secrets.allows_header, hiding):
            path = f"include/{library.artifact}/{posixpath.basename(name)}"
            aside.setdefault(path, (library.artifact, root.join(name)))
        own, further = list(map(root.join, folders)), selector.of_flags(library)
        starts = list(map(root.join, filter(secrets.allows_header, names)))
        closure, reached = follow_public_headers(
            scanner, starts, own, [*map(root.join, further)], selector.macros(library)
        )
        folders += (each for each in further if root.join(each).path in reached)
        search[library.artifact] = list(map(root.join, folders))
        given = {root.join(folder).path for folder in library.include}
        named.update({each.path for each in own} & given or (each.path for each in own))
        routes |= {(root.path, path): None for path in (*folders, *names)}
        includes |= {(folder.path, name): None for folder, name in closure.found}
        files = (*starts, *(folder.join(name) for folder, name in closure.found))
        found[library.artifact] = {s.path: s for s in files if secrets.allows_header(s.real)}
    headers = {path: header for each in found.values() for path, header in each.items()}
    # A secret may be listed only to allow it, as a prebuilt library's header or as a forced one.
    _check_reached(
        project, sorted(filterfalse(secrets.is_secret, selector.listed - headers.keys()))
    )
    holders = {parent for path in headers for parent in map(str, Path(path).parents)}
    searched = {name: [f.path for f in each if f.path in holders] for name, each in search.items()}
    tops = {path for each in searched.values() for path in each}
    routes |= includes
    merged = _merge_folders(sorted(tops, key=lambda t: (t not in named, len(t))), headers, includes)
    package_path = merged or _keep_folders(BundleLayout(root.path, routes), tops, headers)
    for library in libraries:
        given = named if library.has_include else {root.join(f).path for f in library.include}
        added = [f for f in searched[library.artifact] if f not in given]
        _check_hides_none(project, library, added, found[library.artifact])
    placed = {package_path(path): header for path, header in headers.items()}
    of = {name: tuple(map(package_path, each)) for name, each in found.items()}
    paths = {name: tuple(map(package_path, each)) for name, each in searched.items()}
    on_path = {folder for each in paths.values() for folder in each}
    for path, (name, header) in aside.items():
        if path not in placed and posixpath.dirname(path) not in on_path:
            placed[path] = header
            of[name] += (path,)
            paths[name] += ("include",)
    return PublicHeaders(
        {path: Path(header.real).read_bytes() for path, header in placed.items()},
        of,
        {name: tuple(dict.fromkeys(each)) for name, each in paths.items()},
    )


def _merge_folders(
    folders: Sequence[str], headers: Collection[str], includes: Collection[tuple[str, str]]
) -> HeaderPlacement | None:
    """Merge all folders into include/, if no headers collide and every #include still works."""

    def package_path(path: str) -> str:
        top = next((f for f in folders if Path(path).is_relative_to(f)), None)
        return f"include{path.removeprefix(top)}" if top else ""

    package_paths = set(map(package_path, headers))
    still_works = all(
        posixpath.normpath(f"{package_path(folder)}/{name}")
        == package_path(os.path.normpath(f"{folder}/{name}"))
        for folder, name in includes
    )
    return package_path if still_works and len(package_paths - {""}) == len(headers) else None


def _keep_folders(
    layout: BundleLayout, folders: Collection[str], headers: Collection[str]
) -> HeaderPlacement:
    """Keep the folder structure, starting from the deepest folder that holds all headers."""
    holders = (*folders, *map(os.path.dirname, headers))
    common = posixpath.commonpath([layout.place(folder) for folder in holders])
    return lambda path: "include" + layout.place(path).removeprefix(common)


def _check_reached(project: Project, left_out: Sequence[str]) -> None:
    if left_out:
        path = os.path.relpath(left_out[0], project.root)
        message = f"package.headers: {path} is in no packaged library's `include` folders"
        remedy = "add its folder to the library's `include`, or leave it out"
        raise InputError(Problem(message, remedy, project.locate("package", "headers")))


def _check_hides_none(
    project: Project, library: Product, folders: Sequence[str], headers: Collection[str]
) -> None:
    paths = (os.path.join(folder, name) for folder in folders for name in _OF_LIBC)
    if hiding := sorted(filter(headers.__contains__, paths)):
        path = os.path.relpath(hiding[0], project.root)
        message = f"{path} would hide the C library's header of that name from the package's users"
        remedy = "rename it, or put the folder above it under the library's `include`"
        raise InputError(Problem(message, remedy, project.locate("artifacts", library.artifact)))


def _is_only_for_matlab(header: str) -> bool:
    """Return whether a header of generated code belongs to its example or to its MATLAB glue."""
    return is_matlab_interface_file(header) or posixpath.basename(header) == "main.h"


class _HeaderSelector:
    """Selects headers. Paths are as the project file writes them, except those in `listed`."""

    def __init__(self, project: Project, plan: Plan, scanner: IncludeScanner) -> None:
        self._project, self._plan, self._scanner = project, plan, scanner
        self._tree, self._root = FileTree(project.root), LinkedPath.at(project.root)
        self._real_root = project.root.resolve()
        artifacts = project.file.artifacts.values()
        self._named = {self._tree.canonical(path) for each in artifacts for path in each.include}
        self.listed = set(map(self._tree.absolute, self._listed()))  # under `package.headers`

    def of(self, library: Product) -> tuple[list[str], list[str], list[str]]:
        """Return the library's search path, its headers without those that they include, and
        the headers that would hide the C library's on that path.
        """
        sources = [self._root.join(s.source.path) for s in self._steps(library) if s.source]
        given = self._project_folders(library.include)
        further = [] if library.has_include or self.listed else self.of_flags(library)
        included = [] if self.listed else self._included(library, sources, further)
        left = [path for path in self.listed or included if not self._name_in(given, path)]
        implied = []
        if not library.has_include and (left or not given):
            apart = [each for each in sources if not self._name_in(given, each.path)]
            found = self._implied(apart or sources, [] if self.listed else left, further)
            implied = [folder for folder in self._project_folders(found) if folder not in given]
        folders = [*given, *implied]
        held = [] if self.listed else [p for f in given for p in self._headers_in(f, library)]
        wanted = (*sorted(self.listed), *included)
        inside = [name for path in wanted if (name := self._name_in(folders, path))]
        # The sources never had these folders as -I.
        taken = {posixpath.normpath(f"{f}/{name}") for f in implied for name in _OF_LIBC}
        hiding = [] if self.listed else [name for name in inside if name in taken]
        return folders, [n for n in dict.fromkeys([*held, *inside]) if n not in hiding], hiding

    def of_flags(self, library: Product) -> list[str]:
        options = all_options(self._project, self._plan, library.artifact)
        return self._project_folders(header_folders(options))

    def macros(self, library: Product) -> list[str]:
        return macro_definitions(self._plan, self._steps(library))

    def _steps(self, library: Product) -> list[Step]:
        return [step for step in self._plan.steps if step.artifact == library.artifact]

    def _included(
        self, library: Product, sources: Sequence[LinkedPath], further: Sequence[str]
    ) -> list[str]:
        folders = *self._project_folders(library.include), *further
        search = SearchPath((), tuple(map(self._root.join, folders)))
        found = self._scanner.closure(sources, search, self.macros(library)).found
        paths = (folder.join(name).path for folder, name in found)
        # What cubuild writes itself is shipped only if a header of the user's includes it.
        return [path for path in paths if self._is_header(path) and not self._tree.is_output(path)]

    def _implied(
        self, sources: Sequence[LinkedPath], included: Sequence[str], further: Sequence[str]
    ) -> list[str]:
        """Return the source and header folders of a library with no `include`."""
        common = os.path.commonpath([source.folder.path for source in sources])
        searched = [self._root.join(folder).path for folder in further]
        others = (
            next(filter(Path(path).is_relative_to, searched), os.path.dirname(path))
            for path in included
            if not Path(path).is_relative_to(common)
        )
        return list(dict.fromkeys([common, *others]))

    def _project_folders(self, folders: Sequence[str]) -> list[str]:
        """Return the project's folders. One known only by an absolute path is external."""
        return [path for path in map(self._tree.canonical, folders) if not os.path.isabs(path)]

    def _headers_in(self, folder: str, library: Product) -> list[str]:
        """Return the headers that are shipped whether or not a source includes them."""
        tree, generated = self._tree, self._project.file.artifacts[library.artifact].gpu_coder
        if tree.is_output(folder) or self._holds_project(folder):
            return []
        if folder in self._named:
            files = tree.files_under(folder, self._is_skipped)
        elif generated and tree.canonical(generated) == folder:
            files = tree.files_under(folder, lambda _: True)
        else:
            return []
        return [
            p for p in filter(self._is_header, files) if not (generated and _is_only_for_matlab(p))
        ]

    def _is_header(self, path: str) -> bool:
        """A header may have any ending, or like Eigen's none, if it starts as one."""
        stem, ending = posixpath.splitext(posixpath.basename(path))
        if is_header(path) or ending == ".def":  # elsewhere, a .def file may be for a linker
            return True
        is_plain = "." not in stem and _OTHER_ENDING.fullmatch(ending)
        if not is_plain or is_source(path) or not self._tree.is_file(path):
            return False
        with open(self._tree.absolute(path), "rb") as stream:
            start = _STARTS_HEADER.match(stream.read(_HEAD_BYTES))
        return bool(start and not (ending and start["include"]))  # as other languages' sources do

    def _name_in(self, folders: Sequence[str], path: str) -> str | None:
        for resolve in (self._tree.absolute, self._tree.real):  # a folder may be a link
            file = Path(resolve(path))
            for folder in folders:
                if file.is_relative_to(top := resolve(folder)):
                    return posixpath.normpath(f"{folder}/{file.relative_to(top).as_posix()}")
        return None

    def _holds_project(self, folder: str) -> bool:
        return self._real_root.is_relative_to(self._tree.real(folder))

    def _is_skipped(self, folder: str) -> bool:
        if _TOOL_FOLDER.fullmatch(posixpath.basename(folder)) or self._holds_project(folder):
            return True
        if posixpath.basename(folder) == "build":
            below = self._tree.files_under(folder)
            if any(_BUILT.search(path) or path.endswith(_TOOL_FILES) for path in below):
                return True
        return any(os.path.exists(self._project.root / folder / name) for name in _TOOL_FILES)

    def _listed(self) -> Iterator[str]:
        tree = self._tree
        for index, pattern in enumerate(self._project.file.package.headers):
            paths = []
            for match in tree.find(pattern):
                is_folder = tree.is_folder(match)
                paths += tree.files_under(match, self._is_skipped) if is_folder else [match]
            if not (
                headers := [path for path in paths if self._is_header(path) and tree.is_file(path)]
            ):
                where = self._project.locate("package", "headers", index)
                message = f"package.headers: '{pattern}' matches no header"
                raise InputError(Problem(message, "patterns start at the project's folder", where))
            yield from headers
