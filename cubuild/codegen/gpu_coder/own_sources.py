"""Guards the sources that a user keeps among generated code, where MATLAB may delete them.

They get no patch, which would bring back an old version or a file that was removed on purpose.
"""

from collections.abc import Collection, Iterator

from cubuild.codegen.generator_outputs import is_under
from cubuild.codegen.gpu_coder.paths import relative_to
from cubuild.codegen.patches import HandEdits
from cubuild.cpp.include_graph import IncludeScanner, LinkedPath, SearchPath
from cubuild.project.globs import FileTree
from cubuild.project.model import Project


def listed_sources(project: Project, folder: str, generated: Collection[str]) -> Iterator[str]:
    """Yield the `sources` that lie in a `gpu_coder` folder, and their headers there."""
    tree, top = FileTree(project.root), LinkedPath.at(project.root)
    patterns = (each for artifact in project.file.artifacts.values() for each in artifact.sources)
    found = (path for pattern in patterns for path in tree.find(pattern) if is_under(path, folder))
    sources = [path for path in found if path not in generated and tree.is_file(path)]
    search = SearchPath((), (top.join(folder),))
    headers = IncludeScanner().closure(map(top.join, sources), search, ()).found
    paths = (relative_to(project.root, place.join(name).path) for place, name in headers)
    return (p for p in (*sources, *paths) if is_under(p, folder) and p not in generated)


def back_up_deleted(edits: HandEdits, present: Collection[str]) -> None:
    """Note these files' content, and back up any of which no other copy is left."""
    store, before = edits.store, edits.store.state.own_sources
    now = store.state.own_sources = {path: store.keep_file(path) for path in present}
    for path in sorted(before.keys() - now.keys()):
        if before[path] in now.values() or (store.root / path).exists():
            continue
        content = store.kept(before[path])
        if not edits.git.has_object(path, content):
            edits.reporter.warning(f"{path} is gone; a copy is in {store.back_up(path, content)}")
