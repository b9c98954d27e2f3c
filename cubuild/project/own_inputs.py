"""Keeps a copy of a project's input when `-o` names it."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cubuild.project.globs import FileTree
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.util.backups import hide_from_git, new_backup_folder
from cubuild.util.ledger import remove_empty_parents
from cubuild.util.reporter import Reporter


@contextmanager
def keeping_input(project: Project, output: Path, reporter: Reporter) -> Iterator[None]:
    """Surround the writing of `output`. The copy stays only if the file changes."""
    if not output.is_file() or not _is_input(project, output):
        yield
        return
    hide_from_git(project.root)
    backup = f"{new_backup_folder(project.root)}/{output.name}"
    (copy := project.root / backup).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(output, copy)
    try:
        yield
    finally:
        if filecmp.cmp(output, copy, shallow=False):
            copy.unlink()
            remove_empty_parents(project.root, backup)
        else:
            reporter.warning(f"{output} is an input of the project; the old one is now {backup}")


def _is_input(project: Project, file: Path) -> bool:
    tree = FileTree(project.root)
    inputs = {tree.real(path) for each in _patterns(project) if each for path in tree.find(each)}
    places = (file.resolve(), file.parent.resolve() / file.name)  # it may be a link in a folder
    return any(str(each) in inputs for place in places for each in (place, *place.parents))


def _patterns(project: Project) -> Iterator[str | None]:
    """Yield the files, folders and wildcards that the project reads for any target."""
    file = project.as_written.file
    yield PROJECT_FILE
    for artifact in file.artifacts.values():
        yield artifact.gpu_coder
        yield from (*artifact.sources, *artifact.data)
        for keys in artifact.when.values():
            yield from (*keys.sources, *keys.data)
    for generator in file.generate.values():
        yield from generator.inputs
        yield from filter(FileTree(project.root).is_file, generator.run)
    for test in file.tests.values():
        outputs = test.expect.outputs
        yield outputs if outputs is None or isinstance(outputs, str) else outputs.reference
        yield from (test.inputs, test.expect.baseline)
        yield from (each.reference for each in test.expect.comparisons.values())
