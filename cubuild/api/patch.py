"""Saves or drops hand edits to generated code."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.base.errors import FailedError, InputError, Problem, nearest
from cubuild.base.ledger import writing_outputs
from cubuild.base.settings import Settings
from cubuild.generate.edits import Edits, patch_of
from cubuild.generate.generators import recover, stray_patches
from cubuild.generate.memory import remembering
from cubuild.generate.outputs import is_under, list_outputs
from cubuild.importers.places import relative_to
from cubuild.importers.project import follow_edits
from cubuild.project.files import is_header, language_of
from cubuild.project.load import load_project
from cubuild.project.model import Project


@dataclass(frozen=True)
class Patched:
    saved: dict[str, str]  # each file, with its patch
    removed: tuple[str, ...]  # files that are as generated again, and have no patch now
    discarded: dict[str, str]  # each file, with where its edit or patch was put aside


def patch(folder: Path, files: Sequence[Path], discard: bool, settings: Settings) -> Patched:
    """With no `files`, every edit that is not saved yet."""
    project = load_project(folder)
    imported = any(each.gpu_coder for each in project.file.artifacts.values())
    if not (project.file.generate or imported):
        remedy = "patches are for the outputs of `generate` and for `gpu_coder` folders"
        raise InputError(Problem("this project has no generated code", remedy))
    with writing_outputs(project.root, settings.reporter), remembering(project.root) as memory:
        edits = Edits(memory, settings.reporter)
        recover(edits)
        known = [*_generator_files(project, edits), *follow_edits(project, edits, saving=True)]
        named = [_named(project, path, known) for path in files]
        edited = [p for p in named or known if p in edits.files and edits.is_unsaved(p)]
        if discard:
            places = {path: edits.discard(path) for path in named or edited}
            return Patched({}, (), {path: each[0] for path, each in places.items() if each})
        for path in edited:
            edits.save(path, memory.read(path))
        saved = {path: patch_of(path) for path in edited if edits.hunks(path)}
        if problems := list(edits.conflicts(named or known)):
            for place in saved.values():
                settings.reporter.status(f"saved {place}")
            raise FailedError(*problems)
        return Patched(saved, tuple(path for path in edited if path not in saved), {})


def _generator_files(project: Project, edits: Edits) -> Iterator[str]:
    """A source or header that was added among the outputs counts as an edit too."""
    for name, generator in project.file.generate.items():
        if name not in edits.memory.state.runs and any(
            (project.root / top).exists() for top in generator.outputs
        ):
            message = f"'{name}' has not run here, so edits cannot be told from its output"
            remedy = "run `cubuild build` first; it puts aside any file that it would change"
            raise InputError(Problem(message, remedy))
        present = list_outputs(project.root, generator.outputs).files
        for path in present:
            is_input = any(is_under(path, each) for each in generator.inputs)
            if path not in edits.files and (language_of(path) or is_header(path)) and not is_input:
                edits.track_added(path)
        patched = (path for top in generator.outputs for path in edits.patched_under(top))
        yield from dict.fromkeys([*(path for path in present if path in edits.files), *patched])
    yield from stray_patches(project, edits)


def _named(project: Project, file: Path, known: Sequence[str]) -> str:
    """A relative path may start here, or in the project as cubuild's messages do."""
    full = (Path(os.path.realpath(base)) / file for base in (project.root, "."))
    spellings = [relative_to(project.root, Path(os.path.normpath(p)).as_posix()) for p in full]
    if path := next((each for each in spellings if each in known), None):
        return path
    remedy = nearest(spellings[0], known) if known else "run `cubuild build` first"
    raise InputError(Problem(f"{file} is not a generated file of this project", remedy))
