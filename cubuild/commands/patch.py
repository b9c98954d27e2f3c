"""Saves or drops hand edits to generated code."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.codegen.edit_conflicts import patch_conflicts, patch_left_behind, would_drop_conflict
from cubuild.codegen.generators import find_edits
from cubuild.codegen.gpu_coder.paths import relative_to
from cubuild.codegen.gpu_coder.project import reapply_gpu_coder_edits
from cubuild.codegen.patches import HandEdits, patch_path
from cubuild.codegen.regeneration import PatchChoice
from cubuild.codegen.state import open_codegen_state
from cubuild.project.load import load_project
from cubuild.project.model import Project
from cubuild.util.errors import FailedError, InputError, Problem, did_you_mean
from cubuild.util.ledger import lock_outputs
from cubuild.util.settings import Settings


@dataclass(frozen=True)
class PatchResult:
    saved: dict[str, str]  # each file, with its patch
    removed: tuple[str, ...]  # files that are as generated again, and have no patch now
    discarded: dict[str, str]  # each file, with where its edit or patch was backed up


def patch(
    folder: Path,
    files: Sequence[Path],
    discard: bool,
    settings: Settings,
    regenerated: bool = False,
) -> PatchResult:
    """Save or discard the edits in `files`, or all. `regenerated` says that a tool wrote them."""
    if discard and regenerated:
        raise InputError(Problem("--discard and --regenerated exclude each other", "give only one"))
    project = load_project(folder)
    imported = any(each.gpu_coder for each in project.file.artifacts.values())
    if not (project.file.generate or imported):
        remedy = "patches are for the outputs of `generate` and for `gpu_coder` folders"
        raise InputError(Problem("this project has no generated code", remedy))
    with lock_outputs(project.root, settings.reporter), open_codegen_state(project.root) as store:
        edits = HandEdits(store, settings.reporter)
        candidates = {each for file in files for each in _candidate_paths(project, file)}
        foreign = _discard_left_behind(edits, candidates if discard else ())
        choice = PatchChoice(
            "regenerated" if regenerated else "discard" if discard else "save", candidates
        )
        known = find_edits(project, edits, settings, choice)
        had_edit = {path for path in edits.files if edits.had_unsaved_edit(path)}
        for path in filter(edits.files.__contains__, () if discard else known):
            edits.follow_patch(path)  # or a checkout's old patch would be saved on this branch
        known += reapply_gpu_coder_edits(project, edits, choice)
        named = [_resolve_file(project, path, [*known, *foreign]) for path in files]
        tracked = [] if regenerated else [path for path in named or known if path in edits.files]
        edited = [path for path in tracked if edits.is_unsaved(path)]
        if discard:
            # Where the unsaved edit had left the file already, its patch stays.
            chosen = [path for path in named or edited if path in edited or path not in had_edit]
            backups_of = {path: foreign.get(path) or edits.discard(path) for path in chosen}
            return PatchResult({}, (), {path: each[0] for path, each in backups_of.items() if each})
        if not named:
            edited = [p for p in edited if not would_drop_conflict(edits, p, store.read(p))]
        edited += [
            path
            for path in tracked
            if edits.lacks_places(path) and (project.root / path).is_file()
            if not (path in edited or edits.is_unsaved(path) or edits.files[path].conflict)
        ]
        for path in edited:
            edits.save(path, store.read(path))
        for path in filter(edits.patch_text, tracked):
            edits.show_to_git(path)
        saved = {path: patch_path(path) for path in edited if edits.hunks(path)}
        if problems := list(patch_conflicts(edits, named or known)):
            for patch_file in saved.values():
                settings.reporter.status(f"saved {patch_file}")
            raise FailedError(*problems)
        return PatchResult(saved, tuple(path for path in edited if path not in saved), {})


def _discard_left_behind(edits: HandEdits, paths: Collection[str]) -> dict[str, list[str]]:
    """Back up the patches of `paths` that a checkout left behind. Any other is an error."""
    questions = {
        path: asked for path in edits.files if (asked := list(patch_left_behind(edits, path)))
    }
    backups_of = {path: edits.back_up_patch(path) for path in questions if path in paths}
    if problems := [
        each for path in questions if path not in backups_of for each in questions[path]
    ]:
        for path, backups in backups_of.items():
            edits.reporter.status(f"{patch_path(path)} is now {backups[0]}")
        raise FailedError(*problems)
    return backups_of


def _candidate_paths(project: Project, file: Path) -> list[str]:
    """Resolve a path against the project, as messages print it, and against the current folder."""
    full = (Path(os.path.realpath(base)) / file for base in (project.root, "."))
    return [relative_to(project.root, Path(os.path.normpath(p)).as_posix()) for p in full]


def _resolve_file(project: Project, file: Path, known: Sequence[str]) -> str:
    candidates = _candidate_paths(project, file)
    if path := next((each for each in candidates if each in known), None):
        return path
    remedy = did_you_mean(candidates[0], known) if known else "run `cubuild build` first"
    raise InputError(Problem(f"{file} is not a generated file of this project", remedy))
