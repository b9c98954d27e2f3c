"""Starts a project from MATLAB GPU Coder output or a CMake project."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cubuild.codegen.edit_conflicts import patch_conflicts
from cubuild.codegen.generator_outputs import is_under
from cubuild.codegen.gpu_coder.importer import ProjectDraft, draft_project
from cubuild.codegen.gpu_coder.packngo import extract_packngo, is_archive
from cubuild.codegen.gpu_coder.project import reapply_gpu_coder_edits
from cubuild.codegen.gpu_coder.report import ImportReport
from cubuild.codegen.patches import PATCHES_FOLDER, HandEdits
from cubuild.codegen.regeneration import PatchChoice
from cubuild.codegen.state import open_codegen_state
from cubuild.commands.import_cmake import LISTS, draft_cmake_project, is_cmake_project
from cubuild.project.load import load_project
from cubuild.project.model import PROJECT_FILE
from cubuild.project.writer import safe_name
from cubuild.util.errors import CubuildError, InputError, Problem
from cubuild.util.files import atomic_path
from cubuild.util.ledger import STATE_FOLDER, lock_outputs
from cubuild.util.settings import OUTPUT_FOLDERS, Settings


@dataclass(frozen=True)
class ImportResult:
    project_file: Path
    components: tuple[ImportReport, ...]
    warnings: tuple[str, ...]


def import_code(
    folder: Path,
    path: Path,
    settings: Settings,
    weights: Sequence[Path] = (),
    *,
    force: bool = False,
    update: bool = False,
) -> ImportResult:
    """Import a folder in place, or extract a zip into the project under the zip's name."""
    root, source = Path(os.path.realpath(folder)), Path(os.path.realpath(path))
    file = root / PROJECT_FILE
    is_zip = is_archive(source)
    _check_request(file, is_zip, force, update)
    folders = [Path(os.path.realpath(each)).as_posix() for each in weights]
    if is_zip:
        draft = _import_zip(root, source, folders, settings, force or update)
    elif source.name == LISTS and source.is_file():
        draft = draft_cmake_project(root, source.parent)
    elif is_cmake_project(source):
        draft = draft_cmake_project(root, source)
    else:
        draft = draft_project(root, source.as_posix(), folders, str(path))
    if not update:
        _write_project(file, draft.text, settings)
    for warning in draft.warnings:
        settings.reporter.warning(warning)
    _record_generated_files(root, _folder_for(source) if is_zip else None, settings)
    return ImportResult(file, draft.reports, draft.warnings)


def _check_request(file: Path, is_zip: bool, force: bool, update: bool) -> None:
    if update and not (is_zip and file.is_file()):
        remedy = "leave it out; a folder needs no update, since each build reads it anew"
        raise InputError(Problem("--update is for a newer zip of an imported project", remedy))
    if os.path.lexists(file) and not (force or update):
        newer = "--update unpacks a newer zip" if is_zip else "regenerated code needs no new import"
        remedy = f"use --force to replace it; {newer}"
        raise InputError(Problem(f"{file} already exists", remedy))


def _folder_for(archive: Path) -> str:
    name = safe_name(archive.stem.removesuffix(".tar")) or "codegen"
    return f"{name}-code" if name.lower() in (*OUTPUT_FOLDERS, PATCHES_FOLDER) else name


def _import_zip(
    root: Path, archive: Path, weights: Sequence[str], settings: Settings, replace: bool
) -> ProjectDraft:
    name = _folder_for(archive)
    destination = root / name
    if os.path.lexists(destination) and not replace:
        remedy = f"import that folder with `cubuild import {name}`, or replace it with --force"
        raise InputError(Problem(f"{destination} already exists", remedy))
    # Validate it in an empty folder first, so that it cannot depend on the project's files.
    with TemporaryDirectory(prefix=".cubuild-", dir=root) as scratch:
        extracted = Path(scratch) / name
        extract_packngo(archive, extracted)
        draft_project(Path(scratch), extracted.as_posix(), weights, str(archive))
        if os.path.lexists(destination):
            _back_up_folder(root, name, settings)
        extracted.rename(destination)
    return draft_project(root, destination.as_posix(), weights, str(archive))


def _back_up_folder(root: Path, name: str, settings: Settings) -> None:
    with _open_edits(root, settings) as edits:
        with suppress(CubuildError):  # its hand edits carry over if the old project still reads
            reapply_gpu_coder_edits(load_project(root), edits)
        backup = edits.store.backup_path(name)
        (root / backup).parent.mkdir(parents=True, exist_ok=True)
        (root / name).rename(root / backup)
    settings.reporter.status(f"the earlier {name} is now {backup}")


def _write_project(file: Path, text: str, settings: Settings) -> None:
    if file.is_file() and file.read_bytes() != text.encode():
        with _open_edits(file.parent, settings) as edits:
            backup = edits.store.back_up(PROJECT_FILE, file.read_bytes())
        settings.reporter.status(f"the earlier {PROJECT_FILE} is now {backup}")
    with atomic_path(file) as temporary:
        temporary.write_bytes(text.encode())


def _record_generated_files(root: Path, extracted: str | None, settings: Settings) -> None:
    """Record the generated files as they are now, so that later hand edits can be detected."""
    with _open_edits(root, settings) as edits:
        replaced = {path for path in edits.files if extracted and is_under(path, extracted)}
        choice = PatchChoice("regenerated", replaced) if replaced else None
        for problem in patch_conflicts(
            edits, reapply_gpu_coder_edits(load_project(root), edits, choice)
        ):
            settings.reporter.warning(str(problem))


@contextmanager
def _open_edits(root: Path, settings: Settings) -> Iterator[HandEdits]:
    """Open the hand edits. Lock only a project that was built, since locking creates build/."""
    was_built = (root / STATE_FOLDER).is_dir()
    lock = lock_outputs(root, settings.reporter) if was_built else nullcontext()
    with lock, open_codegen_state(root) as store:
        yield HandEdits(store, settings.reporter)
