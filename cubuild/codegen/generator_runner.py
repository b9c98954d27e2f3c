"""Runs one generator if it is due, and keeps the hand edits in its outputs."""

import os
import shlex
import time
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from cubuild.codegen.edit_conflicts import patch_conflicts, refuse_left_behind, refuse_unmerged
from cubuild.codegen.foreign_outputs import (
    ChangedOutputs,
    back_up_removed_edit,
    follow_change,
    follow_checkout,
    is_new_change,
    reconcile,
)
from cubuild.codegen.generator_cause import GeneratorCause
from cubuild.codegen.generator_outputs import (
    as_outputs,
    back_up_outputs,
    is_taken,
    is_under,
    kept_with_modes,
    list_outputs,
    remove_empty,
    restore_file,
    restore_outputs,
)
from cubuild.codegen.generator_surroundings import (
    not_installed,
    remove_bytecode,
)
from cubuild.codegen.output_saves import OutputWrites, SavedMeanwhile
from cubuild.codegen.patches import SAVE_OR_DISCARD_HELP, HandEdits
from cubuild.codegen.regeneration import PatchChoice
from cubuild.codegen.state import GeneratorRun, OutputBackup
from cubuild.project.globs import Watch, no_watch
from cubuild.project.model import Project
from cubuild.project.sources import is_header, language_of
from cubuild.util import process
from cubuild.util.backups import FOLDER
from cubuild.util.errors import CubuildError, FailedError, Problem
from cubuild.util.file_tracer import WriteLog
from cubuild.util.files import remove
from cubuild.util.settings import Settings


class GeneratorRunner:
    def __init__(self, project: Project, name: str, edits: HandEdits, settings: Settings) -> None:
        self._project, self._name, self._edits, self._settings = project, name, edits, settings
        self._spec, self._root = project.file.generate[name], project.root
        self._store, self._reporter = edits.store, settings.reporter
        self._read: Collection[str] = ()  # its inputs, once they have been found
        self._saves = SavedMeanwhile(edits, name)

    def find_edits(self, choice: PatchChoice) -> list[str]:
        edits, is_new = self._edits, self._name not in self._store.state.runs
        if choice.kind != "discard":
            refuse_unmerged(edits, self._tracked())
        has_output = any(map(self._exists, self._spec.outputs))
        if has_output and (is_new or self._checked_out()):
            self._run_if_dirty(no_watch, holding=True)
        present = list_outputs(self._root, self._spec.outputs).files
        for path in present:
            is_input = any(is_under(path, each) for each in self._spec.inputs)
            is_code = (language_of(path) or is_header(path)) and not self._is_hidden(path)
            if path not in edits.files and is_code and not is_input:
                edits.track_added(path)
        chosen = [path for path in self._tracked() if choice.covers(path)]
        if choice.kind != "discard" and any(is_new_change(edits, path) for path in chosen):
            try:
                self._run_if_dirty(no_watch, holding=True)
            except CubuildError as error:  # the changes are unclear now, and can be saved by name
                self._reporter.warning(error.problems[0].message)
            else:
                for path in filter(edits.is_unsaved, self._tracked()):
                    follow_change(edits, path, True, self._read)
        for path in filter(
            edits.files.__contains__, chosen if choice.kind == "regenerated" else ()
        ):
            if edits.lacks_edits(path, edits.files[path].expected):
                edits.rebase(path, self._store.kept(edits.files[path].original))
        return list(dict.fromkeys([*filter(self._exists, self._with_earlier()), *self._patched()]))

    def _run_if_dirty(self, watch: Watch, holding: bool = False) -> GeneratorRun:
        """With `holding`, an unsaved edit stops nothing: its file stays, and the run stays due."""
        self._saves = SavedMeanwhile(self._edits, self._name)
        run = self._run_once(watch, holding)
        if self._saves.in_doubt:
            run = self._run_once(watch, holding)
            self._saves.refuse()
        return run

    def _run_once(self, watch: Watch, holding: bool) -> GeneratorRun:
        for path in self._tracked():
            back_up_removed_edit(self._edits, path)
        state, last = self._store.state, self._store.state.runs.get(self._name)
        inputs = GeneratorCause(self._project, self._name, self._edits, self._settings, watch)
        unchanged = inputs.unchanged_run()
        # An edit stops a run that only checks for changes if the run finds one in that file.
        is_check = bool(unchanged and inputs.has_unknown_inputs(unchanged))
        if is_check:
            self._prevent_stamp(watch)
        if unchanged and (not is_check or self._name in self._edits.have_run):
            self._read, state.runs[self._name] = inputs.files, unchanged
            for path in filter(self._edits.is_from_git, self._tracked()):
                follow_checkout(self._edits, path)
            return unchanged
        self._read = ()  # this run tells its changes from edits
        checked_out = self._checked_out()
        outputs = ChangedOutputs(self._edits, self._unsaved(checked_out))
        if not (holding or is_check):
            self._refuse_edits(outputs.edited)
        run = inputs.recorded_in(self._run(inputs, last, outputs, checked_out, holding))
        is_due = outputs.overwritten or self._saves.in_doubt
        run = state.runs[self._name] = replace(run, cause="") if is_due else run
        if inputs.has_unknown_inputs(run):
            self._reporter.status(
                f"cubuild cannot see what {', '.join(run.untraced)} reads, so '{self._name}' runs "
                "in every build until it has `inputs`"
            )
            self._prevent_stamp(watch)
        self._edits.have_run.add(self._name)
        state.unfinished = None
        self._store.save()
        return run

    def _prevent_stamp(self, watch: Watch) -> None:
        """Keep the next build from finding that nothing has changed."""
        watch(str(marker := self._root / FOLDER / "untraced"))
        marker.write_text(str(time.time_ns()))

    def bring_up_to_date(self, watch: Watch) -> None:
        refuse_left_behind(self._edits, self._tracked())
        refuse_unmerged(self._edits, self._tracked())
        last = self._run_if_dirty(watch)
        patched = self._patched()
        for path in patched:
            is_known = path in self._edits.files and self._exists(path)
            if not is_known and self._edits.is_added_by_patch(path):
                self._edits.reapply(path, self._store.read(path) if self._exists(path) else b"")
        for path in self._tracked():
            self._edits.follow_patch(path)
            if path in self._edits.files and self._edits.is_unsaved(path):
                follow_change(self._edits, path, False, self._read)
        present = filter(self._exists, last.files)
        self._edits.watch([*self._spec.outputs, *last.files, *patched], watch)
        if problems := list(patch_conflicts(self._edits, dict.fromkeys([*patched, *present]))):
            raise FailedError(*problems)

    def _run(
        self,
        inputs: GeneratorCause,
        last: GeneratorRun | None,
        changed: ChangedOutputs,
        checked_out: set[str],
        holding: bool,
    ) -> GeneratorRun:
        """Return the files and the folders that the generator made."""
        for path in self._patched():
            self._edits.hunks(path)  # a damaged patch stops the run before anything is touched
        state, files = self._store.state, self._edits.files
        tops = [*self._spec.outputs, *filter(self._is_abandoned, last.files if last else ())]
        remove_bytecode(self._root, not_installed(self._root, inputs.states))
        before = back_up_outputs(self._store, tops, inputs.states)
        before = state.unfinished = replace(before, position=self._edits.git.position(tops[0]))
        self._store.save()
        scripts = kept_with_modes(self._store, set(before.spared) - inputs.listed)
        try:
            try:
                run = self._execute(inputs, before, last)
            finally:
                scripts = {path: scripts[path] for path in inputs.overwritten(scripts)}
                before = as_outputs(before, scripts)
            run = replace(run, files=(*run.files, *filter(self._exists, scripts)))
            changed.compare_with_run(run.files, before.files)
            self._refuse_edits(() if holding else changed.overwritten)
        except BaseException:
            if (backups := restore_outputs(self._store, before)) and not changed.overwritten:
                self._reporter.status(
                    f"the failed run's files are in {os.path.commonpath(backups)}"
                )
            state.unfinished = None
            changed.note_rollback()
            raise
        held = {
            path: files[path] for path in (*changed.edited, *self._saves.in_doubt) if path in files
        }
        others = replace(before, files={p: v for p, v in before.files.items() if p not in held})
        self._adopt_outputs(others, run.files, checked_out)
        changed.restore_later_edits()
        files.update(held)
        for path in held:
            restore_file(self._store, before, path)
        return run

    def _execute(
        self, inputs: GeneratorCause, before: OutputBackup, last: GeneratorRun | None
    ) -> GeneratorRun:
        """Clear the outputs and run the generator, so that every file found is from this run."""
        for path in (*before.files, *before.links):
            remove(self._root / path)
        remove_empty(self._root, last.folders if last else ())
        start = list_outputs(self._root, self._spec.outputs)
        for path in self._spec.outputs:
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        self._reporter.status(f"generating {self._name}")
        self._reporter.detail(shlex.join(self._spec.run))
        with inputs.observed() as environ:
            with OutputWrites(self._root, before, WriteLog(environ)).observed() as writes:
                done = process.run_bounded(inputs.command(), env=environ, cwd=self._root)
            found = writes.unexplained()
        rewritten = self._saves.put_aside(found, before, last, bool(inputs.untraced))
        self._reporter.output(done.stdout)
        end = list_outputs(self._root, self._spec.outputs, frozenset(before.spared))
        self._check(done.status)
        folders = tuple(sorted(set(end.folders).difference(start.folders)))
        earlier = filter(self._is_abandoned, (*last.files, *last.abandoned) if last else ())
        abandoned = tuple(filter(self._edits.hunks, earlier))
        return GeneratorRun("", end.files, folders, abandoned=abandoned, rewritten=rewritten)

    def _check(self, status: int) -> None:
        where = self._project.locate("generate", self._name, "run")
        kept = "its earlier output is as it was"
        if status:
            how = f"was ended by signal {-status}" if status < 0 else f"failed with status {status}"
            remedy = f"run `{shlex.join(self._spec.run)}` in {self._root} to see why; {kept}"
            raise FailedError(Problem(f"the generator '{self._name}' {how}", remedy, where))
        if missing := [path for path in self._spec.outputs if not self._exists(path)]:
            message = f"the generator '{self._name}' did not write {', '.join(missing)}"
            raise FailedError(Problem(message, f"correct `run` or `outputs`; {kept}", where))

    def _adopt_outputs(
        self, before: OutputBackup, written: tuple[str, ...], checked_out: set[str]
    ) -> None:
        """Patch the new files, restore the user's, and back up any that may be the user's."""
        files, known = self._edits.files, dict(self._edits.files)
        for path in written:
            self._edits.adopt(path, self._store.read(path), is_unedited=True)
        fresh = set(written)
        added = (p for p in before.files if p in known and self._edits.is_added_by_patch(p))
        kept = {p for p in added if p not in fresh and not is_taken(self._root, before, p)}
        for path in known.keys() - fresh - kept:
            if path in before.files or self._is_output(path):
                del files[path]
        for path, (digest, _) in before.files.items():
            if path in fresh:
                if path not in known or path in checked_out:
                    reconcile(self._edits, path, self._store.kept(digest), known.get(path))
            elif path in kept:
                restore_file(self._store, before, path)
            elif path not in known and not is_taken(self._root, before, path):
                restore_file(self._store, before, path)
                self._reporter.warning(f"'{self._name}' did not write {path}, which stays")
            else:
                # A file that was saved during the last run looks like one that the run wrote.
                backup = self._store.back_up(path, self._store.kept(digest))
                self._reporter.warning(f"'{self._name}' did not write {path}; it is now {backup}")
        for path, target in before.links.items():
            if not os.path.lexists(self._root / path):
                (self._root / path).parent.mkdir(parents=True, exist_ok=True)
                leads_to = os.path.relpath((self._root / path).parent / target, self._root)
                if self._exists(leads_to) or not self._is_output(leads_to):
                    (self._root / path).symlink_to(target)

    def _unsaved(self, checked_out: Collection[str]) -> list[str]:
        paths = self._with_earlier()
        return [path for path in paths if path not in checked_out and self._edits.is_unsaved(path)]

    def _with_earlier(self) -> list[str]:
        """Return the tracked files, with those of the last run that `outputs` no longer names."""
        last = self._store.state.runs.get(self._name)
        earlier = filter(self._edits.files.__contains__, last.files if last else ())
        return list(dict.fromkeys([*self._tracked(), *earlier]))

    def _refuse_edits(self, paths: Collection[str]) -> None:
        problems = [
            Problem(
                f"'{self._name}' must run, and would undo the hand edit in {p}",
                SAVE_OR_DISCARD_HELP,
            )
            for p in paths
        ]
        if problems:
            raise FailedError(*problems)

    def _checked_out(self) -> set[str]:
        return set(filter(self._edits.may_be_from_git, self._tracked()))

    def _tracked(self) -> Iterator[str]:
        return (path for path in list(self._edits.files) if self._is_output(path))

    def _patched(self) -> list[str]:
        return [path for top in self._spec.outputs for path in self._edits.patched_under(top)]

    def _is_output(self, path: str) -> bool:
        return any(is_under(path, top) for top in self._spec.outputs)

    def _is_hidden(self, path: str) -> bool:
        """Editors keep their copies under such names."""
        return any("/." in path[len(top) :] for top in self._spec.outputs if is_under(path, top))

    def _is_abandoned(self, path: str) -> bool:
        """Return whether a file of the last run is under no generator's outputs any more."""
        generators = self._project.file.generate.values()
        return not any(is_under(path, top) for each in generators for top in each.outputs)

    def _exists(self, path: str) -> bool:
        return (self._root / path).exists()
