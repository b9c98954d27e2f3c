"""Tells whether a build of some artifacts can do without a generator."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from cubuild.codegen.generator_order import GeneratorOrder, overlaps
from cubuild.codegen.generator_outputs import is_under, list_outputs
from cubuild.cpp.include_walk import resolve_include, walk_includes
from cubuild.cpp.includes import scan_includes
from cubuild.project.globs import FileTree, has_wildcard, no_watch
from cubuild.project.model import Artifact, Project
from cubuild.util.errors import CubuildError
from cubuild.util.graph import reachable
from cubuild.util.snapshot import may_embed

_NAMES_FILE = re.compile(r"(?:^|[ ,=])(?:--?(?:I|L|i|pre-i)|@)|/|\.[A-Za-z]")
_ANY_FILE = ""


class GeneratorNeeds:
    """A generator is needed unless it writes another artifact's files, and the goals read none.

    `project` has `when` applied. Nothing is cached, since each run may change what is included.
    """

    def __init__(self, project: Project, goals: Sequence[str], order: GeneratorOrder) -> None:
        self._project, self._order = project, order
        self._artifacts, self._generators = project.file.artifacts, project.file.generate
        self._goals = reachable(filter(self._artifacts.__contains__, goals), self._related)

    def is_needed(self, generator: str) -> bool:
        if not self._goals:
            return True
        readers = reachable([generator], self._readers)
        return any(map(self._is_needed_directly, readers))

    def _readers(self, writer: str) -> Iterator[str]:
        return (name for name in self._generators if self._order.may_read(name, writer))

    def _related(self, name: str) -> Iterator[str]:
        yield from filter(self._artifacts.__contains__, self._artifacts[name].uses)
        if self._artifacts[name].gpu_coder:  # its users decide which symbols it shows
            yield from (user for user in self._artifacts if self._uses(user, name))

    def _uses(self, user: str, name: str) -> bool:
        artifacts = self._artifacts
        return name in reachable([user], lambda n: artifacts[n].uses if n in artifacts else ())

    def _is_needed_directly(self, generator: str) -> bool:
        tree, outputs = FileTree(self._project.root), self._generators[generator].outputs
        claims = {
            (name, pattern)
            for name, artifact in self._project.as_written.file.artifacts.items()
            for pattern in _patterns(self._artifacts.get(name, artifact))
            if any(_may_match(tree.canonical(pattern), top) for top in outputs)
        }
        # The whole project is planned, so the other artifacts' files must be there.
        if not claims or any(name in self._goals or not tree.find(p) for name, p in claims):
            return True
        if not all(map(tree.has, outputs)):
            return True
        tops = [tree.real(top) for top in outputs]
        # A header that is found nowhere may be found through a makefile's or a flag's folder.
        names = set(map(posixpath.basename, list_outputs(self._project.root, outputs).files))
        return any(
            path in names or path == _ANY_FILE or any(is_under(path, top) for top in tops)
            for path in self._paths_read(tree)
        )

    def _paths_read(self, tree: FileTree) -> Iterator[str]:
        """Yield real paths at which a file is read or sought, and the names of missing headers."""
        goals = [self._artifacts[name] for name in self._goals]
        if any(map(self._is_opaque, goals)):
            yield _ANY_FILE
            return
        roots = [path for each in goals for p in each.sources for path in tree.find(p)]
        folders = [folder for each in goals for folder in each.include]
        if any(each.gpu_coder for each in goals):
            roots += self._component_files()
        sought = [tree.real(path) for each in goals for p in each.data for path in tree.find(p)]
        headers_of = partial(_headers_of, tree, list(map(tree.real, folders)), sought)
        files = walk_includes(filter(os.path.isfile, map(tree.real, roots)), headers_of)
        yield from (*files, *sought)

    def _is_opaque(self, artifact: Artifact) -> bool:
        """Return whether it may read files in ways that are not followed here."""
        flags, requires = artifact.flags, self._project.file.requires
        return (
            artifact.path is not None
            or any(map(_NAMES_FILE.search, (*flags.cuda, *flags.cxx, *flags.c, *flags.link)))
            or any(name in requires for name in artifact.uses)
        )

    def _component_files(self) -> Iterator[str]:
        from cubuild.codegen.gpu_coder.paths import CachedFileSystem
        from cubuild.codegen.gpu_coder.project import project_components

        goals = {name: self._artifacts[name] for name in self._goals}
        project = replace(self._project, file=structs.replace(self._project.file, artifacts=goals))
        with suppress(CubuildError):  # a later generator may write them, and this is asked again
            for component in project_components(project, CachedFileSystem(no_watch)).values():
                yield from component.graph.files


def _patterns(artifact: Artifact) -> Iterator[str]:
    yield from (*artifact.sources, *artifact.data, *artifact.weights)
    yield from filter(None, [artifact.gpu_coder])


def _may_match(pattern: str, top: str) -> bool:
    """Also for a wildcard in a folder's name, which may match files inside an output folder."""
    head = "/".join(pattern.split("/")[: top.count("/") + 1])
    return overlaps(pattern, top) or (
        has_wildcard(head) and head != pattern and overlaps(head, top)
    )


def _headers_of(tree: FileTree, folders: list[str], sought: list[str], file: str) -> Iterator[str]:
    def find(folder: str, name: str) -> str | None:
        sought.append(tree.real(posixpath.join(folder, name.replace("\\", "/"))))
        return sought[-1] if os.path.isfile(sought[-1]) else None

    text = Path(file).read_bytes() if os.access(file, os.R_OK) else b""
    scan = scan_includes(text)
    sought += [_ANY_FILE] if scan.computed or may_embed(text) else []
    for each in scan.includes:
        found = list(resolve_include(each.name, each.angled, os.path.dirname(file), folders, find))
        sought += [] if found else [posixpath.basename(each.name)]
        yield from (header for _, header in found)
