"""Runs each generator whose command or inputs have changed."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import permutations

from cubuild.base import process
from cubuild.base.errors import FailedError, InputError, Problem
from cubuild.base.files import remove
from cubuild.base.settings import Settings
from cubuild.generate import diffs, outputs
from cubuild.generate.edits import SAVE_OR_DISCARD, Edits
from cubuild.generate.memory import Before, Run
from cubuild.generate.outputs import is_under, list_outputs
from cubuild.machines.access import without_passwords
from cubuild.project.model import Project
from cubuild.project.patterns import Tree, Watch, matches


def run_generators(project: Project, edits: Edits, settings: Settings, watch: Watch) -> None:
    recover(edits)
    for name in _order(project):
        _Generator(project, name, edits, settings).bring_up_to_date(watch)
    if problems := list(edits.conflicts(stray_patches(project, edits))):
        raise FailedError(*problems)


def stray_patches(project: Project, edits: Edits) -> list[str]:
    """The patched files of a folder that `outputs` named before."""
    runs = (run for name, run in edits.memory.state.runs.items() if name in project.file.generate)
    return edits.strays(path for run in runs for path in run.files)


def recover(edits: Edits) -> None:
    """Undo a run that was killed."""
    memory = edits.memory
    if before := memory.state.unfinished:
        places = outputs.restore(memory, before, shelve=True)
        memory.state.unfinished = None
        memory.save()
        aside = f"; what was there since is in {os.path.commonpath(places)}" if places else ""
        edits.reporter.warning(f"a generator was cut short: its last good output is back{aside}")


def _order(project: Project) -> list[str]:
    """As written, except that each comes after those whose outputs it reads."""
    generators = project.file.generate
    waits: dict[str, list[str]] = {name: [] for name in generators}
    for reader, writer in permutations(generators, 2):
        pairs = ((i, o) for i in generators[reader].inputs for o in generators[writer].outputs)
        if any(is_under(read, written) or matches(read, written) for read, written in pairs):
            waits[reader].append(writer)
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        cycle = error.args[1]
        message = f"generators read each other's outputs in a circle: {' -> '.join(cycle)}"
        where = project.locate("generate", cycle[0], "inputs")
        raise InputError(Problem(message, "narrow their `inputs`", where)) from error
    order: dict[str, None] = {}
    while len(order) < len(waits):
        ready = (n for n in waits if n not in order and all(each in order for each in waits[n]))
        order[next(ready)] = None
    return list(order)


class _Generator:
    def __init__(self, project: Project, name: str, edits: Edits, settings: Settings) -> None:
        self._project, self._name, self._edits, self._settings = project, name, edits, settings
        self._spec, self._root = project.file.generate[name], project.root
        self._memory, self._reporter = edits.memory, settings.reporter

    def bring_up_to_date(self, watch: Watch) -> None:
        inputs = self._inputs(watch)
        digests = [(path, self._memory.digest(path)) for path in inputs]
        facts = ascii((self._spec.run, self._spec.outputs, digests))
        cause = hashlib.sha256(facts.encode()).hexdigest()
        last = self._memory.state.runs.get(self._name)
        if not last or last.cause != cause or not all(map(self._exists, last.files)):
            last = self._run(cause, inputs, last)
        patched = self._patched()
        for path in patched:
            is_known = path in self._edits.files and self._exists(path)
            if not is_known and self._is_added_by_patch(path):
                self._edits.adopt(path, self._memory.read(path) if self._exists(path) else b"")
        for path in self._tracked():
            self._edits.follow_patch(path)
        self._edits.watch([*self._spec.outputs, *last.files, *patched], watch)
        if problems := list(self._edits.conflicts(patched)):
            raise FailedError(*problems)

    def _inputs(self, watch: Watch) -> list[str]:
        """What it wrote itself is no input, even where a pattern covers it."""
        tree = Tree(self._root, watch)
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
        last = self._memory.state.runs.get(self._name)
        written = set(last.files if last else ())
        inputs = sorted(p for p in found if "__pycache__/" not in p and p not in written)
        for path in inputs:
            watch(tree.absolute(path))
        return [path for path in inputs if tree.is_file(path)]

    def _run(self, cause: str, inputs: list[str], last: Run | None) -> Run:
        self._refuse_unsaved_edits()
        for path in self._patched():
            self._edits.hunks(path)  # a damaged patch stops the run before anything is touched
        state = self._memory.state
        tops = [*self._spec.outputs, *filter(self._is_abandoned, last.files if last else ())]
        before = state.unfinished = outputs.record(self._memory, tops, inputs)
        self._memory.save()
        try:
            written, folders = self._execute(before, last)
        except BaseException:
            outputs.restore(self._memory, before)
            state.unfinished = None
            raise
        self._take_over(before, written)
        run = state.runs[self._name] = Run(cause, written, folders)
        state.unfinished = None
        self._memory.save()
        return run

    def _execute(self, before: Before, last: Run | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Starts from no files, so that what is there afterwards is what this run wrote."""
        for path in (*before.files, *before.links):
            remove(self._root / path)
        outputs.remove_empty(self._root, last.folders if last else ())
        start = list_outputs(self._root, self._spec.outputs)
        for path in self._spec.outputs:
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        self._reporter.status(f"generating {self._name}")
        self._reporter.detail(shlex.join(self._spec.run))
        done = self._start()
        self._reporter.output(done.stdout + done.stderr)
        end = list_outputs(self._root, self._spec.outputs, frozenset(before.spared))
        self._check(done.status)
        return end.files, tuple(sorted(set(end.folders).difference(start.folders)))

    def _start(self) -> process.Finished:
        program, *arguments = self._spec.run
        environ = without_passwords(self._settings.environ)
        if "/" in program or os.sep in program:
            program = str(self._root / program)
        program = shutil.which(program, path=environ.get("PATH")) or program  # finds .bat files
        return process.run([program, *arguments], env=environ, cwd=self._root)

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

    def _take_over(self, before: Before, written: tuple[str, ...]) -> None:
        """Patch the new files, and bring back those that never were the generator's."""
        files, known = self._edits.files, set(self._edits.files)
        for path in written:
            self._edits.adopt(path, self._memory.read(path))
        fresh = set(written)
        for path in known - fresh:
            if path in before.files or self._is_output(path):
                del files[path]
        for path, (digest, _) in before.files.items():
            if path in known:
                continue
            if path not in fresh:
                outputs.put_back(self._memory, before, path)
                self._reporter.warning(f"'{self._name}' did not write {path}, which stays")
            elif not diffs.same_text(old := self._memory.kept(digest), self._memory.read(path)):
                place = self._memory.shelve(path, old)
                self._reporter.warning(f"'{self._name}' replaced {path}; the old one is in {place}")
        for path, target in before.links.items():
            if not os.path.lexists(self._root / path):
                (self._root / path).parent.mkdir(parents=True, exist_ok=True)
                if (self._root / path).parent.joinpath(target).exists():
                    (self._root / path).symlink_to(target)

    def _refuse_unsaved_edits(self) -> None:
        last = self._memory.state.runs.get(self._name)
        paths = dict.fromkeys([*self._tracked(), *(last.files if last else ())])
        problems = [
            Problem(
                f"'{self._name}' must run, and would undo the hand edit in {p}", SAVE_OR_DISCARD
            )
            for p in paths
            if p in self._edits.files and self._edits.is_unsaved(p)
        ]
        if problems:
            raise FailedError(*problems)

    def _tracked(self) -> Iterator[str]:
        return (path for path in list(self._edits.files) if self._is_output(path))

    def _patched(self) -> list[str]:
        return [path for top in self._spec.outputs for path in self._edits.patched_under(top)]

    def _is_added_by_patch(self, path: str) -> bool:
        return not any(hunk.marked(b" -") for hunk in self._edits.hunks(path))

    def _is_output(self, path: str) -> bool:
        return any(is_under(path, top) for top in self._spec.outputs)

    def _is_abandoned(self, path: str) -> bool:
        """Whether a file of the last run is under no generator's outputs any more."""
        generators = self._project.file.generate.values()
        return not any(is_under(path, top) for each in generators for top in each.outputs)

    def _exists(self, path: str) -> bool:
        return (self._root / path).exists()
