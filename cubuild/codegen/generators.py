"""Runs each generator whose command or inputs have changed."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from cubuild.codegen.edit_conflicts import patch_conflicts
from cubuild.codegen.generator_outputs import list_outputs, restore_outputs
from cubuild.codegen.patches import HandEdits
from cubuild.codegen.regeneration import PatchChoice
from cubuild.codegen.state import OutputBackup
from cubuild.project.globs import Watch
from cubuild.project.model import Project
from cubuild.util.errors import FailedError
from cubuild.util.settings import Settings


def run_generators(
    project: Project, edits: HandEdits, settings: Settings, watch: Watch, goals: Sequence[str] = ()
) -> None:
    """With `goals`, leave out the generators that those artifacts do not need."""
    recover_interrupted_run(edits)
    if project.file.generate:
        _run_needed(project, edits, settings, watch, goals)
    if problems := list(patch_conflicts(edits, stray_patches(project, edits))):
        raise FailedError(*problems)


def _run_needed(
    project: Project, edits: HandEdits, settings: Settings, watch: Watch, goals: Sequence[str]
) -> None:
    # A project with only GPU Coder output does not pay for these imports.
    from cubuild.codegen.generator_needs import GeneratorNeeds
    from cubuild.codegen.generator_order import GeneratorOrder
    from cubuild.codegen.generator_runner import GeneratorRunner

    order = GeneratorOrder(project, edits.store.state.runs)
    is_needed = GeneratorNeeds(project, goals, order).is_needed
    tried: list[list[str]] = []
    # A run may show that it reads another's output, or write a source that includes it.
    while (names := list(filter(is_needed, order.in_order()))) not in tried:
        tried.append(names)
        for name in names:
            GeneratorRunner(project, name, edits, settings).bring_up_to_date(watch)


def find_edits(
    project: Project, edits: HandEdits, settings: Settings, choice: PatchChoice
) -> list[str]:
    """Tell edits from the generators' own work. Return the files that may have any."""
    from cubuild.codegen.generator_order import GeneratorOrder
    from cubuild.codegen.generator_runner import GeneratorRunner

    recover_interrupted_run(edits)
    order = GeneratorOrder(project, edits.store.state.runs).in_order()
    runners = (GeneratorRunner(project, name, edits, settings) for name in order)
    paths = [path for runner in runners for path in runner.find_edits(choice)]
    return [*paths, *stray_patches(project, edits)]


def stray_patches(project: Project, edits: HandEdits) -> list[str]:
    """Return the patched files that `outputs` no longer names."""
    runs = [run for name, run in edits.store.state.runs.items() if name in project.file.generate]
    abandoned = (path for run in runs for path in run.abandoned if edits.hunks(path))
    gone = (path for path in abandoned if not (project.root / path).exists())
    return list(dict.fromkeys([*edits.strays(path for run in runs for path in run.files), *gone]))


def recover_interrupted_run(edits: HandEdits) -> None:
    """Undo a run that was killed."""
    store = edits.store
    if before := store.state.unfinished:
        backups = restore_outputs(store, _on_this_branch(edits, before))
        store.state.unfinished = None
        store.save()
        aside = f"; what was there since is in {os.path.commonpath(backups)}" if backups else ""
        edits.reporter.warning(f"a generator was cut short: its last good output is back{aside}")


def _on_this_branch(edits: HandEdits, before: OutputBackup) -> OutputBackup:
    """After a checkout, take this branch's version of each file that Git has."""
    store, git = edits.store, edits.git
    if before.position in (None, git.position(before.outputs[0])):
        return before
    files = dict(before.files)
    for path in {*files, *list_outputs(store.root, before.outputs, before.spared).files}:
        digest, mode = files.get(path) or ("", (store.root / path).stat().st_mode)
        if not digest or git.is_in_history(path, store.kept(digest)):
            files.pop(path, None)
            if (committed := git.committed(path)) is not None:
                files[path] = store.keep(committed), mode
    return replace(before, files=files)
