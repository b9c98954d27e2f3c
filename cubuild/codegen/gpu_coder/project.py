"""The components that a project's artifacts name, and the hand edits in them."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from cubuild.codegen.banner import BANNER_BYTES, banner_date
from cubuild.codegen.generator_outputs import is_under
from cubuild.codegen.gpu_coder.component import Component, Overrides, read_component
from cubuild.codegen.gpu_coder.own_sources import back_up_deleted, listed_sources
from cubuild.codegen.gpu_coder.paths import CachedFileSystem, relative_to
from cubuild.codegen.gpu_coder.recognition import has_makefile_name, is_generated
from cubuild.codegen.patches import HandEdits
from cubuild.codegen.regeneration import PatchChoice, reapply_edits
from cubuild.project.globs import FileTree, glob_matches, no_watch
from cubuild.project.model import Project
from cubuild.project.sources import is_header, language_of
from cubuild.util.errors import CubuildError, FailedError, InputError, Problem


def absolute_path(project: Project, path: str) -> str:
    return FileTree(project.root).absolute(path)


def project_components(project: Project, fs: CachedFileSystem) -> dict[str, Component]:
    """Return the component of each artifact that has `gpu_coder`."""
    found = {}
    for name, artifact in project.file.artifacts.items():
        if artifact.gpu_coder is None:
            continue
        location = absolute_path(project, artifact.gpu_coder)
        if not (os.path.isdir(location) or os.path.isfile(location)):
            message = f"artifacts.{name}.gpu_coder: '{artifact.gpu_coder}' is no folder or makefile"
            remedy = f"name the place that the code is in now; paths start from {project.root}"
            where = project.locate("artifacts", name, "gpu_coder")
            raise InputError(Problem(message, remedy, where))
        include = tuple(absolute_path(project, folder) for folder in artifact.include)
        overrides = Overrides(name, artifact.defines, include, partial(_is_excluded, project, name))
        key = project.root, location, ascii((name, artifact.defines, include, artifact.exclude))
        read = partial(read_component, project.root, location, overrides)
        found[name] = fs.remembered(key, read)
    return found


def _is_excluded(project: Project, name: str, path: str) -> bool:
    patterns = project.file.artifacts[name].exclude
    return any(glob_matches(each, relative_to(project.root, path)) for each in patterns)


def generate_with_edits(
    project: Project, edits: HandEdits, generate: Callable[[], None]
) -> list[str]:
    """Run the generators, which may complete a component, and again if they read it unpatched."""
    failure = None
    try:
        generate()
    except FailedError as error:
        failure = error
    writes = edits.store.write_count
    try:
        followed = reapply_gpu_coder_edits(project, edits)
    except CubuildError as error:
        raise failure or error from None
    if edits.store.write_count > writes:
        generate()
    elif failure:
        raise failure
    return followed


def reapply_gpu_coder_edits(
    project: Project, edits: HandEdits, choice: PatchChoice | None = None
) -> list[str]:
    """Reapply the hand edits that MATLAB has overwritten. Returns the files that may have any."""
    fs = CachedFileSystem(no_watch)
    outputs = [top for each in project.file.generate.values() for top in each.outputs]
    followed: dict[str, None] = {}

    def unclaimed(paths: Iterable[str]) -> list[str]:
        """Leave out the files of a generator or an earlier component."""
        new = (path for path in dict.fromkeys(paths) if path not in followed)
        return [path for path in new if not any(is_under(path, top) for top in outputs)]

    components: list[tuple[str, list[str]]] = []
    entry_files: set[str] = set()
    in_use: set[str] = set()
    for name, component in project_components(project, fs).items():
        tops = [relative_to(project.root, each) for each in (component.folder, *component.packed)]
        if any(is_under(tops[0], top) for top in outputs):
            continue  # its generator looks after it
        patched = [p for t in tops for p in edits.patched_under(t) if _is_generated_there(t, p)]
        files = (*_files(component, fs), *_examples(project, name, fs))
        own = [relative_to(project.root, path) for path in files]
        excluded = (p for p in patched if _is_excluded(project, name, absolute_path(project, p)))
        in_use.update(own, excluded)
        paths = unclaimed([*own, *patched])
        components.append((tops[0], paths))
        stems = {component.name + ending for ending in ("", "_initialize", "_terminate")}
        entry_files.update(n for n in map(posixpath.basename, paths) if n.split(".")[0] in stems)
        followed.update(dict.fromkeys(paths))
    unused = unclaimed(edits.files)
    others = {*unused, *unclaimed(edits.patched_under("."))}
    edits.superseded = _superseded(project, others, entry_files, followed)
    for folder, paths in components:
        existing = [path for path in paths if (project.root / path).is_file()]
        missing = [path for path in paths if not (project.root / path).is_file()]
        for path in (each for each in unused if is_under(each, folder) and each in edits.files):
            if not (project.root / path).is_file():
                missing.append(path)
            elif edits.is_unsaved(path) and path not in followed:  # the edit may have taken it out
                is_seen = edits.store.digest(path) == edits.files[path].seen
                (missing if is_seen else existing).append(path)
                followed[path] = None
        reapply_edits(edits, existing, missing, choice)
    folders = (folder for folder, _ in components if folder != ".")
    back_up_deleted(edits, {p for each in folders for p in listed_sources(project, each, followed)})
    # New code that is copied over the old leaves the files that it no longer has.
    patched = [p for p in followed.keys() - in_use if language_of(p) and edits.hunks(p)]
    if left := {path for path in patched if not edits.is_added_by_patch(path)}:
        edits.left_over = left.difference(listed_sources(project, ".", ()))
    return list(dict.fromkeys([*followed, *edits.strays(followed)]))


def _superseded(
    project: Project, unused: Collection[str], entry_files: Collection[str], used: Collection[str]
) -> set[str]:
    """Return the unused files of a component that the project now takes from another folder."""
    places = (
        posixpath.join(folder, name)
        for folder in set(map(posixpath.dirname, unused))
        for name in entry_files
    )
    old = (p for p in places if p in unused or (p not in used and (project.root / p).is_file()))
    folders = set(map(posixpath.dirname, old))
    return {path for path in unused if any(is_under(path, folder) for folder in folders)}


def _is_generated_there(folder: str, path: str) -> bool:
    inside = posixpath.relpath(path, folder)
    is_code = bool(language_of(path)) or is_header(path) or has_makefile_name(path)
    return is_code and posixpath.dirname(inside) in ("", "examples")


def _files(component: Component, fs: CachedFileSystem) -> Iterator[str]:
    tops = (component.folder, *component.packed)
    yield from (path for path in component.graph.files if any(is_under(path, t) for t in tops))
    yield from filter(None, [component.makefile])
    unread = set(filter(is_header, fs.files(component.folder))).difference(component.graph.files)
    yield from (path for path in sorted(unread) if banner_date(fs.read(path, BANNER_BYTES)))
    for path in fs.files(posixpath.join(component.folder, "examples")):
        yield from [path] if language_of(path) or is_header(path) else []


def _examples(project: Project, name: str, fs: CachedFileSystem) -> Iterator[str]:
    """Yield a generated main() that the project lists as a source, as for a flat folder."""
    tree = FileTree(project.root)
    for user, artifact in project.file.artifacts.items():
        if user == name or name in artifact.uses:
            paths = (path for pattern in artifact.sources for path in tree.find(pattern))
            for path in (tree.absolute(each) for each in paths if tree.is_file(each)):
                if posixpath.basename(path).lower().startswith("main.") and is_generated(fs, path):
                    yield path
