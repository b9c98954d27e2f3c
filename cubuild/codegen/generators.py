"""Runs each generator whose command or inputs have changed."""

import os
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import filterfalse

from msgspec.structs import replace

from cubuild.codegen.foreign_outputs import (
    ChangedOutputs,
    back_up_removed_edit,
    follow_change,
    follow_checkout,
    is_new_change,
    may_be_from_git,
    reconcile,
)
from cubuild.codegen.generator_inputs import (
    files_read_by,
    is_script,
    named_paths,
    paths_in_settings,
    shadowing_headers,
)
from cubuild.codegen.generator_needs import GeneratorNeeds
from cubuild.codegen.generator_order import GeneratorOrder
from cubuild.codegen.generator_outputs import (
    back_up_outputs,
    is_under,
    list_outputs,
    remove_empty,
    restore_file,
    restore_outputs,
)
from cubuild.codegen.generator_surroundings import (
    Scripts,
    folders_to_follow,
    names_in,
    not_installed,
    skips_work,
)
from cubuild.codegen.patches import SAVE_OR_DISCARD_HELP, HandEdits
from cubuild.codegen.python_observer import observe_python, remove_bytecode
from cubuild.codegen.regeneration import PatchChoice
from cubuild.codegen.state import FOLDER, GeneratorRun, OutputBackup
from cubuild.machines.access import without_passwords
from cubuild.project.globs import FileTree, Watch, no_watch
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.project.sources import is_header, language_of
from cubuild.util import process
from cubuild.util.environment import value_of
from cubuild.util.errors import CubuildError, FailedError, InputError, Problem
from cubuild.util.files import remove
from cubuild.util.hashing import digest_of
from cubuild.util.read_observer import Accesses, add_other_paths, observe_reads, places_in
from cubuild.util.settings import OUTPUT_FOLDERS, Settings


def run_generators(
    project: Project, edits: HandEdits, settings: Settings, watch: Watch, goals: Sequence[str] = ()
) -> None:
    """With `goals`, leave out the generators that those artifacts do not need."""
    recover_interrupted_run(edits)
    order = GeneratorOrder(project, edits.store.state.runs)
    is_needed = GeneratorNeeds(project, goals, order).is_needed
    tried: list[list[str]] = []
    # A run may show that it reads another's output, or write a source that includes it.
    while (names := list(filter(is_needed, order.in_order()))) not in tried:
        tried.append(names)
        for name in names:
            _GeneratorRunner(project, name, edits, settings).bring_up_to_date(watch)
    if problems := list(edits.conflicts(stray_patches(project, edits))):
        raise FailedError(*problems)


def find_edits(
    project: Project, edits: HandEdits, settings: Settings, choice: PatchChoice
) -> list[str]:
    """Tell edits from the generators' own work. Return the files that may have any."""
    recover_interrupted_run(edits)
    order = GeneratorOrder(project, edits.store.state.runs).in_order()
    runners = (_GeneratorRunner(project, name, edits, settings) for name in order)
    paths = [path for runner in runners for path in runner.find_edits(choice)]
    return [*paths, *stray_patches(project, edits)]


def stray_patches(project: Project, edits: HandEdits) -> list[str]:
    """Return the patched files in a folder that `outputs` no longer names."""
    runs = (run for name, run in edits.store.state.runs.items() if name in project.file.generate)
    return edits.strays(path for run in runs for path in run.files)


def recover_interrupted_run(edits: HandEdits) -> None:
    """Undo a run that was killed."""
    store = edits.store
    if before := store.state.unfinished:
        backups = restore_outputs(store, before)
        store.state.unfinished = None
        store.save()
        aside = f"; what was there since is in {os.path.commonpath(backups)}" if backups else ""
        edits.reporter.warning(f"a generator was cut short: its last good output is back{aside}")


class _GeneratorRunner:
    def __init__(self, project: Project, name: str, edits: HandEdits, settings: Settings) -> None:
        self._project, self._name, self._edits, self._settings = project, name, edits, settings
        self._spec, self._root = project.file.generate[name], project.root
        self._store, self._reporter = edits.store, settings.reporter
        self._git_trace = self._root / FOLDER / "git-trace"
        self._read: Collection[str] = ()  # its inputs, once they have been found
        self._folders: set[str] = set()  # those that its scripts name
        self._observes_python = True  # unless a script would take our PYTHONPATH for the user's

    def find_edits(self, choice: PatchChoice) -> list[str]:
        edits, is_new = self._edits, self._name not in self._store.state.runs
        if choice.kind != "discard":
            edits.refuse_unmerged(self._tracked())
        has_output = any(map(self._exists, self._spec.outputs))
        if has_output and (is_new or self._checked_out()):
            self._run_if_dirty(no_watch, holding=True)
        present = list_outputs(self._root, self._spec.outputs).files
        for path in present:
            is_input = any(is_under(path, each) for each in self._spec.inputs)
            if path not in edits.files and (language_of(path) or is_header(path)) and not is_input:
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
        return list(dict.fromkeys([*filter(self._exists, self._tracked()), *self._patched()]))

    def _run_if_dirty(self, watch: Watch, holding: bool = False) -> GeneratorRun:
        """With `holding`, an unsaved edit stops nothing: its file stays, and the run stays due."""
        for path in self._tracked():
            back_up_removed_edit(self._edits, path)
        state, last = self._store.state, self._store.state.runs.get(self._name)
        listed = set(self._inputs(watch))
        named = self._unlisted_inputs(watch, last, last.reads if last else ())
        observed = self._as_inputs(last.reads, watch, last) if last else set()
        states = {path: self._state(path) for path in sorted({*listed, *named, *observed})}
        # Someone else's change makes a side output an input: it may be a file of settings.
        side_outputs = {
            path
            for path in states.keys() & (last.side_outputs if last else ())
            if path not in listed and state.left.get(path) == states[path]
        }
        known = last.programs if last else {}
        programs = self._programs({self._spec.run[0], *known}, watch)
        if (
            last
            and last.cause == self._cause(states, side_outputs, last, watch)
            and all(known.get(name, digest) == digest for name, digest in programs.items())
            and all(map(self._exists, (*last.files, *last.reads)))
        ):
            self._read = states.keys() - side_outputs
            state.runs[self._name] = replace(last, programs=known | programs)
            for path in filter(self._edits.is_from_git, self._tracked()):
                follow_checkout(self._edits, path)
            return last
        self._read = ()  # this run tells its changes from edits
        checked_out = self._checked_out()
        outputs = ChangedOutputs(self._edits, self._unsaved(last, checked_out))
        own = [path for path in states if path in listed or path in named]
        has_default = Scripts(self._root, self._spec.run, own).may_default_python_path()
        self._observes_python = "PYTHONPATH" in self._settings.environ or not has_default
        run, accesses = self._run(list(states), last, outputs, checked_out, holding)
        if last and skips_work(programs):  # it may use what it built from a file, and not read it
            accesses.read.update(p for p in observed if last.read_states.get(p) == states[p])
        reads = self._as_inputs(accesses.read, watch, run).difference(listed)
        named = self._unlisted_inputs(watch, run, reads)
        after = (named | reads).difference(listed)
        for path in observed.difference(after, own):
            del states[path]
        for path in reads - states.keys():
            if path in accesses.written_later or path not in accesses.written:
                states[path] = "" if path in accesses.written_later else self._state(path)
        # A file is the generator's log or the like if a run creates it, or if two runs in a
        # row change it. One change may be the user's, and makes the generator run again.
        changed = {path for path in after if states.get(path) != self._state(path)}
        side_outputs |= {p for p in changed if p not in states or (last and p in last.changed)}
        state.left.update((path, self._state(path)) for path in changed)
        computed = not_installed(self._root, reads - named - accesses.written - side_outputs)
        scripts = Scripts(self._root, self._spec.run, filter(self._exists, [*own, *computed]))
        run = replace(
            run,
            changed=tuple(sorted(changed)),
            side_outputs=tuple(sorted(side_outputs)),
            programs=self._programs(scripts.program_names(), watch) | programs,
            reads=tuple(sorted(reads)),
            read_states={path: states[path] for path in sorted(reads) if path in states},
            variables=scripts.variables(),
            git_queries=scripts.git_queries(self._git_trace),
            listings=folders_to_follow(self._root, computed, self._spec.outputs, accesses),
        )
        cause = self._cause(states, side_outputs, run, watch)
        run = state.runs[self._name] = replace(run, cause="" if outputs.edited else cause)
        state.unfinished = None
        self._store.save()
        return run

    def _programs(self, names: Iterable[str], watch: Watch) -> dict[str, str]:
        """Return their digests. One that is not installed here is left out: the output serves."""
        digests = {}
        for name in sorted(names):
            if (program := self._find_program(name)) and os.access(program, os.R_OK):
                watch(program)
                digests[name] = self._store.digest(os.path.abspath(program))
                if os.path.basename(program).startswith("python"):  # these choose its packages
                    search = self._settings.environ.get("PYTHONPATH")
                    folder = os.path.realpath(os.path.dirname(program))
                    digests[name] = digest_of(digests[name], folder, search)
        return digests

    def _state(self, path: str) -> str:
        is_executable = (self._root / path).stat().st_mode & 0o100
        return self._store.digest(path) + ("+x" if is_executable else "")

    def _cause(
        self, states: dict[str, str], side_outputs: Collection[str], run: GeneratorRun, watch: Watch
    ) -> str:
        inputs = sorted(each for each in states.items() if each[0] not in side_outputs)
        for name in run.variables:
            watch(f"${name}")
            if (value := value_of(name, self._settings.environ)) is not None:
                inputs.append((f"${name}", value))
        if run.git_queries:
            with_changes = "changes" in run.git_queries
            inputs.append((".git", self._edits.git.version(watch, with_changes=with_changes)))
        names = names_in(self._root, run.listings, watch)
        inputs += ((path, "") for path in names if not self._is_product(path.rstrip("/")))
        return digest_of(self._spec.run, self._spec.outputs, inputs)

    def _unlisted_inputs(
        self, watch: Watch, last: GeneratorRun | None, reads: Collection[str]
    ) -> set[str]:
        """Return the files that `run` names, and those that its scripts name or import."""
        root, written = self._root, set(last.files if last else ())
        named = named_paths(root, self._spec.run)
        consulted: list[str] = []
        found = set(files_read_by(root, named, consulted.append, written, self._folders.add))
        shadowing = set(shadowing_headers(reads, self._folders)).difference(reads)
        found |= shadowing
        consulted += shadowing
        generated = [top for each in self._project.file.generate.values() for top in each.outputs]
        # No observer sees a file that is only measured or looked for. Settings may be shared, so
        # the code and the products that they name count only once a run has read them.
        own = not_installed(root, {*found, *reads} - {PROJECT_FILE})
        for path in set(paths_in_settings(root, own)):
            is_made = any(is_under(path, top) for top in (*generated, *OUTPUT_FOLDERS))
            if not (is_made or language_of(path) or is_header(path)):
                found.add(path)
                consulted.append(path)
        for path in named:
            is_source = path.split("/")[0] not in ("", "..", ".git", FOLDER, *OUTPUT_FOLDERS)
            holds_outputs = any(is_under(top, path) for top in generated if top != path)
            is_output = holds_outputs or self._is_output(path)
            if is_source and not is_output and os.path.isdir(root / path):
                found.update(FileTree(root, watch).files_under(path))
        for path in filterfalse(self._is_output, map(FileTree(root).canonical, consulted)):
            watch(os.path.normpath(root / path))
        return self._as_inputs(found, watch, last)

    def _as_inputs(self, paths: Iterable[str], watch: Watch, last: GeneratorRun | None) -> set[str]:
        """Return and watch those that are readable files, and are not the generator's outputs."""
        root = self._root
        generated = [top for each in self._project.file.generate.values() for top in each.outputs]
        found = {
            path
            for path in set(paths).difference(last.files if last else ())
            if "__pycache__/" not in path and os.path.isfile(root / path)
            if os.access(root / path, os.R_OK)
            if not self._is_output(path) or (path not in generated and is_script(root, path))
        }
        for path in found:
            watch(os.path.normpath(root / path))
        return found

    def bring_up_to_date(self, watch: Watch) -> None:
        if problems := [each for path in self._tracked() for each in self._edits.left_behind(path)]:
            raise FailedError(*problems)
        self._edits.refuse_unmerged(self._tracked())
        last = self._run_if_dirty(watch)
        patched = self._patched()
        for path in patched:
            is_known = path in self._edits.files and self._exists(path)
            if not is_known and self._edits.is_added_by_patch(path):
                self._edits.adopt(path, self._store.read(path) if self._exists(path) else b"")
        for path in self._tracked():
            self._edits.follow_patch(path)
            if path in self._edits.files and self._edits.is_unsaved(path):
                follow_change(self._edits, path, False, self._read)
        present = filter(self._exists, last.files)
        self._edits.watch([*self._spec.outputs, *last.files, *patched], watch)
        if problems := list(self._edits.conflicts(dict.fromkeys([*patched, *present]))):
            raise FailedError(*problems)

    def _inputs(self, watch: Watch) -> list[str]:
        """Return the files that `inputs` matches, without the generator's own outputs."""
        tree = FileTree(self._root, watch)
        found: dict[str, None] = {}
        for index, pattern in enumerate(self._spec.inputs):
            if not (paths := tree.find(pattern)):
                message = f"generate.{self._name}.inputs: '{pattern}' matches nothing"
                remedy = f"check the spelling; paths start from {self._root}"
                where = self._project.locate("generate", self._name, "inputs", index)
                raise InputError(Problem(message, remedy, where))
            for path in paths:
                files = tree.files_under(path) if tree.is_folder(path) else [path]
                is_named = any(is_under(pattern, top) for top in self._spec.outputs)
                found.update((f, None) for f in files if is_named or not self._is_output(f))
        last = self._store.state.runs.get(self._name)
        written = set(last.files if last else ())
        inputs = sorted(p for p in found if "__pycache__/" not in p and p not in written)
        for path in inputs:
            watch(tree.absolute(path))
        return [path for path in inputs if tree.is_file(path)]

    def _run(
        self,
        inputs: list[str],
        last: GeneratorRun | None,
        changed: ChangedOutputs,
        checked_out: set[str],
        holding: bool,
    ) -> tuple[GeneratorRun, Accesses]:
        """Return the files and the folders that the generator made, and what it read."""
        self._refuse_edits(() if holding else changed.edited)
        for path in self._patched():
            self._edits.hunks(path)  # a damaged patch stops the run before anything is touched
        state, files = self._store.state, self._edits.files
        tops = [*self._spec.outputs, *filter(self._is_abandoned, last.files if last else ())]
        remove_bytecode(self._root, not_installed(self._root, set(inputs)))
        before = state.unfinished = back_up_outputs(self._store, tops, inputs)
        self._store.save()
        try:
            run, accesses = self._execute(before, last)
            changed.compare_with_run(run.files, before.files)
            self._refuse_edits(() if holding else changed.edited)
        except BaseException:
            if (backups := restore_outputs(self._store, before)) and not changed.edited:
                self._reporter.status(
                    f"the failed run's files are in {os.path.commonpath(backups)}"
                )
            state.unfinished = None
            changed.note_rollback()
            raise
        held = {path: files[path] for path in changed.edited}
        others = replace(before, files={p: v for p, v in before.files.items() if p not in held})
        self._adopt_outputs(others, run.files, checked_out)
        changed.restore_later_edits()
        files.update(held)
        for path in held:
            restore_file(self._store, before, path)
        return run, accesses

    def _execute(
        self, before: OutputBackup, last: GeneratorRun | None
    ) -> tuple[GeneratorRun, Accesses]:
        """Clear the outputs and run the generator, so that every file found is from this run."""
        for path in (*before.files, *before.links):
            remove(self._root / path)
        remove_empty(self._root, last.folders if last else ())
        start = list_outputs(self._root, self._spec.outputs)
        for path in self._spec.outputs:
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        self._reporter.status(f"generating {self._name}")
        self._reporter.detail(shlex.join(self._spec.run))
        outside = [folder for folder in self._folders if is_under(folder, "..")]
        environ, accesses = without_passwords(self._settings.environ), Accesses()
        remove(self._git_trace)
        environ = {**environ, "GIT_TRACE": os.path.abspath(self._git_trace)}
        python = observe_python(self._root, environ, accesses)
        places = list(places_in(self._root))
        with (
            python if self._observes_python else nullcontext(environ) as env,
            observe_reads(self._root, [*places, *outside], accesses),
        ):
            done = process.run_bounded(self._command(), env=env, cwd=self._root)
        add_other_paths(self._root, places, accesses)
        self._reporter.output(done.stdout)
        end = list_outputs(self._root, self._spec.outputs, frozenset(before.spared))
        self._check(done.status)
        folders = tuple(sorted(set(end.folders).difference(start.folders)))
        return GeneratorRun("", end.files, folders), accesses

    def _command(self) -> list[str]:
        name, *arguments = self._spec.run
        return [self._find_program(name) or self._program_path(name), *arguments]

    def _find_program(self, name: str) -> str | None:
        path = self._settings.environ.get("PATH")
        return shutil.which(self._program_path(name), path=path)  # finds .bat files

    def _program_path(self, name: str) -> str:
        return str(self._root / name) if "/" in name or os.sep in name else name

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
            self._edits.adopt(path, self._store.read(path))
        fresh = set(written)
        for path in known.keys() - fresh:
            if path in before.files or self._is_output(path):
                del files[path]
        for path, (digest, _) in before.files.items():
            if path in fresh:
                if path not in known or path in checked_out:
                    stash = known[path].position[1] if path in known else ""
                    reconcile(self._edits, path, self._store.kept(digest), stash)
            elif path not in known:
                restore_file(self._store, before, path)
                self._reporter.warning(f"'{self._name}' did not write {path}, which stays")
            elif not self._edits.is_added_by_patch(path):
                # A file that was saved during the last run looks like one that the run wrote.
                backup = self._store.back_up(path, self._store.kept(digest))
                self._reporter.warning(f"'{self._name}' did not write {path}; it is now {backup}")
        for path, target in before.links.items():
            if not os.path.lexists(self._root / path):
                (self._root / path).parent.mkdir(parents=True, exist_ok=True)
                if (self._root / path).parent.joinpath(target).exists():
                    (self._root / path).symlink_to(target)

    def _unsaved(self, last: GeneratorRun | None, checked_out: Collection[str]) -> list[str]:
        edits = self._edits
        paths = dict.fromkeys([*self._tracked(), *(last.files if last else ())])
        return [
            p for p in paths if p in edits.files and p not in checked_out and edits.is_unsaved(p)
        ]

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
        return {path for path in self._tracked() if may_be_from_git(self._edits, path)}

    def _tracked(self) -> Iterator[str]:
        return (path for path in list(self._edits.files) if self._is_output(path))

    def _patched(self) -> list[str]:
        return [path for top in self._spec.outputs for path in self._edits.patched_under(top)]

    def _is_output(self, path: str) -> bool:
        return any(is_under(path, top) for top in self._spec.outputs)

    def _is_product(self, path: str) -> bool:
        return path in OUTPUT_FOLDERS or self._is_output(path)

    def _is_abandoned(self, path: str) -> bool:
        """Return whether a file of the last run is under no generator's outputs any more."""
        generators = self._project.file.generate.values()
        return not any(is_under(path, top) for each in generators for top in each.outputs)

    def _exists(self, path: str) -> bool:
        return (self._root / path).exists()
