"""Decides whether a generator must run, and records what a run depended on."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse

from msgspec.structs import replace

from cubuild.codegen.generator_inputs import (
    files_read_by,
    named_paths,
    paths_in_settings,
)
from cubuild.codegen.generator_outputs import is_under
from cubuild.codegen.generator_surroundings import (
    DATABASE_LOG,
    Scripts,
    folders_to_follow,
    names_in,
    not_installed,
    presence_of,
    skips_work,
)
from cubuild.codegen.generator_trace import TracedPaths
from cubuild.codegen.patches import HandEdits
from cubuild.codegen.state import GeneratorRun
from cubuild.codegen.untraced_programs import untraced_programs
from cubuild.machines.access import without_passwords
from cubuild.project.globs import FileTree, Watch
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.project.sources import is_header, language_of
from cubuild.util.backups import FOLDER
from cubuild.util.environment import ANY_VARIABLE, value_of
from cubuild.util.errors import InputError, Problem
from cubuild.util.file_tracer import trace_files
from cubuild.util.files import remove
from cubuild.util.fingerprint import portable_fingerprint
from cubuild.util.hashing import digest_of
from cubuild.util.read_observer import Accesses, observe_reads, places_in
from cubuild.util.scripts import is_script
from cubuild.util.settings import OUTPUT_FOLDERS, Settings


class GeneratorCause:
    """All that a generator's output follows from. Create one for each check."""

    def __init__(
        self, project: Project, name: str, edits: HandEdits, settings: Settings, watch: Watch
    ) -> None:
        self._project, self._name, self._settings, self._watch = project, name, settings, watch
        self._spec, self._root = project.file.generate[name], project.root
        self._generated = [top for each in project.file.generate.values() for top in each.outputs]
        self._store, self._git = edits.store, edits.git
        self._git_trace = self._root / FOLDER / "git-trace"
        self._accesses, self._traced = Accesses(), TracedPaths(self._root, {}, [])
        self.untraced: list[str] = []  # of the observed run
        last = self._last = self._store.state.runs.get(name)
        self.listed = set(self._listed_inputs())
        self._own = self.listed | self._unlisted_inputs(last, last.reads if last else ())
        self._observed = self._as_inputs(last.reads, last) if last else set()
        self.states = {path: self._state(path) for path in sorted(self._own | self._observed)}
        # Someone else's change makes a side output an input: it may be a file of settings.
        self._side_outputs = {
            path
            for path in self.states.keys() & (last.side_outputs if last else ())
            if path not in self.listed and self._store.state.left.get(path) == self.states[path]
        }
        self._found_programs = self._programs({self._spec.run[0], *(last.programs if last else ())})

    @property
    def files(self) -> set[str]:
        return self.states.keys() - self._side_outputs

    def unchanged_run(self) -> GeneratorRun | None:
        """Return the last run, if another would give the same."""
        last, programs = self._last, self._found_programs
        if (
            last
            and last.cause == self._cause(last)
            and all(last.programs.get(name, now) == now for name, now in programs.items())
            and (self._lacks_program(last) or self._has_same_system(last))
            and all(map(self._exists, (*last.files, *last.reads)))
        ):
            return replace(last, programs=last.programs | programs)
        return None

    def has_unknown_inputs(self, run: GeneratorRun) -> bool:
        """Return whether only another run can tell. With `inputs`, the user has listed the rest."""
        return bool(run.untraced) and not (self._spec.inputs or self._lacks_program(run))

    def _lacks_program(self, run: GeneratorRun) -> bool:
        """That is so on another machine, where the output must serve."""
        return not all(map(self._find_program, run.programs))

    def _has_same_system(self, run: GeneratorRun) -> bool:
        is_installed = self._installed(run.installed).items() <= run.installed.items()
        return is_installed and self._probed(run.probed) == run.probed

    @contextmanager
    def observed(self) -> Iterator[dict[str, str]]:
        """Yield the environment for a run."""
        remove(self._git_trace)
        environ = without_passwords(self._settings.environ)
        environ = {**environ, "GIT_TRACE": os.path.abspath(self._git_trace)}
        with observe_reads(self._root, places_in(self._root), self._accesses):
            with trace_files(self._settings, environ) as (traced_environ, trace):
                yield traced_environ
            self._traced = TracedPaths(self._root, environ, trace)
            scripts = Scripts(self._root, self._spec.run, filter(self._exists, self._own))
            if skips_work({self._spec.run[0], *self._traced.programs}) or scripts.uses_sizes():
                self._traced.count_lookups_as_reads()
            self._traced.add_to(self._accesses)
        self.untraced = untraced_programs(self.command()[0], trace, environ, self._is_helper)

    def overwritten(self, paths: Iterable[str]) -> list[str]:
        """Return those that the observed run wrote without reading them first."""
        return sorted(self._traced.written.intersection(paths) - self._accesses.written_later)

    def _is_helper(self, program: str) -> bool:
        """Return whether it is installed, and nothing of the user's names it."""
        if not self._traced.is_part_of_application(program):
            return False
        name, values = os.path.basename(program), self._settings.environ.values()
        read = set(filter(self._is_file, self._own | self._accesses.read))
        outside = {path for path in read if path.startswith(("/", "../"))}
        files = not_installed(self._root, read - outside)
        scripts = Scripts(self._root, (*self._spec.run, *values), files)
        return not scripts.mention(name, outside | self._traced.tools)

    def recorded_in(self, run: GeneratorRun) -> GeneratorRun:
        """Add to the observed run all that it depended on."""
        root, accesses, traced, last = self._root, self._accesses, self._traced, self._last
        states = self.states
        if last and skips_work(self._found_programs):  # it may use what it built from a file
            accesses.read.update(p for p in self._observed if last.read_states.get(p) == states[p])
        reads = self._as_inputs(accesses.read, run) - self.listed
        named = self._unlisted_inputs(run, reads)
        changed = self._follow_reads(reads, (named | reads) - self.listed)
        computed = not_installed(root, reads - named - accesses.written - self._side_outputs)
        scripts = Scripts(root, self._spec.run, filter(self._exists, [*self._own, *computed]))
        looked_up = traced.looked_up.difference(accesses.written, states, reads)
        looked_up.update(path for path in accesses.written if path.endswith(DATABASE_LOG))
        run = replace(
            run,
            changed=tuple(sorted(changed)),
            side_outputs=tuple(sorted(self._side_outputs)),
            programs=self._programs(traced.programs) | self._found_programs,
            installed=self._installed(traced.installed),
            probed=self._probed(sorted(traced.probed - traced.installed)),
            untraced=tuple(self.untraced),
            looked_up=tuple(sorted(filterfalse(self._is_product, looked_up))),
            reads=tuple(sorted(reads)),
            read_states={path: states[path] for path in sorted(reads) if path in states},
            variables=scripts.variables(traced.tools | traced.modules, traced.variables),
            git_queries=scripts.git_queries(
                self._git_trace,
                lambda: self._git.refs(traced.repositories),
                has_read_head=traced.has_read_head,
            ),
            repositories=tuple(sorted(traced.repositories)),
            listings=folders_to_follow(root, computed, self._spec.outputs, accesses, scripts),
        )
        return replace(run, cause=self._cause(run))

    def _follow_reads(self, reads: set[str], unlisted: set[str]) -> set[str]:
        """Bring `states` to what the run saw. Return the unlisted inputs that changed meanwhile."""
        accesses, states, last = self._accesses, self.states, self._last
        for path in self._observed.difference(unlisted, self._own):
            del states[path]
        for path in reads - states.keys():
            if path in accesses.written_later or path not in accesses.written:
                states[path] = "" if path in accesses.written_later else self._state(path)
        # A file is the generator's log or the like if a run creates it or is seen to write it, or
        # if two runs in a row change it. One change may be the user's, and makes it run again.
        changed = {path for path in unlisted if states.get(path) != self._state(path)}
        own = self._traced.written.union(last.changed if last else ())
        self._side_outputs |= {path for path in changed if path not in states or path in own}
        self._store.state.left.update((path, self._state(path)) for path in changed)
        return changed

    def _programs(self, names: Iterable[str]) -> dict[str, str]:
        """Return their digests. One that is not installed here is left out: the output serves."""
        digests = {}
        for name in sorted(names):
            if (program := self._find_program(name)) and os.access(program, os.R_OK):
                self._watch(program)
                digests[name] = self._store.digest(os.path.abspath(program))
                if os.path.basename(program).startswith("python"):  # these choose its packages
                    search = self._settings.environ.get("PYTHONPATH")
                    folder = os.path.realpath(os.path.dirname(program))
                    digests[name] = digest_of(digests[name], folder, search)
        return digests

    def _installed(self, paths: Iterable[str]) -> dict[str, str]:
        """Return their sizes and dates. A missing one is left out, like a program."""
        states = {}
        for path in paths:
            self._watch(file := os.path.normpath(os.path.join(self._root, path)))
            if state := portable_fingerprint(file):
                states[path] = str(state)
        return states

    def _probed(self, paths: Collection[str]) -> dict[str, bool]:
        files = {path: os.path.normpath(os.path.join(self._root, path)) for path in paths}
        for file in files.values():
            self._watch(file)
        return {path: os.path.exists(file) for path, file in files.items()}

    def _state(self, path: str) -> str:
        is_executable = (self._root / path).stat().st_mode & 0o100
        return self._store.digest(path) + ("+x" if is_executable else "")

    def _cause(self, run: GeneratorRun) -> str:
        inputs = [(path, self.states[path]) for path in sorted(self.files)]
        if run.variables:
            self._watch(f"${ANY_VARIABLE}")
        for name in run.variables:
            if (value := value_of(name, self._settings.environ)) is not None:
                inputs.append((f"${name}", value))
        for folder in dict.fromkeys(("", *run.repositories) if run.git_queries else ()):
            answers = self._git.answers(folder, run.git_queries, self._spec.outputs, self._watch)
            inputs.append((folder, answers))
        inputs += ((path, presence_of(self._root, path, self._watch)) for path in run.looked_up)
        names = names_in(self._root, run.listings, self._watch)
        inputs += ((path, "") for path in names if not self._is_product(path.rstrip("/")))
        return digest_of(self._spec.run, self._spec.outputs, inputs)

    def _unlisted_inputs(self, last: GeneratorRun | None, reads: Collection[str]) -> set[str]:
        """Return the files that `run` names, and those that its scripts name or import."""
        root, written = self._root, set(last.files if last else ())
        named = named_paths(root, self._spec.run)
        consulted: list[str] = []
        found = set(files_read_by(root, named, consulted.append, written))
        # No observer knows that a file's size was used. Settings may be shared, so
        # the code and the products that they name count only once a run has read them.
        own = not_installed(root, {*found, *reads} - {PROJECT_FILE})
        for path in set(paths_in_settings(root, own)):
            is_made = any(is_under(path, top) for top in (*self._generated, *OUTPUT_FOLDERS))
            if not (is_made or language_of(path) or is_header(path)):
                found.add(path)
                consulted.append(path)
        for path in named:
            is_source = path.split("/")[0] not in ("", "..", ".git", FOLDER, *OUTPUT_FOLDERS)
            holds_outputs = any(is_under(top, path) for top in self._generated if top != path)
            is_output = holds_outputs or self._is_output(path)
            if is_source and not is_output and os.path.isdir(root / path):
                found.update(FileTree(root, self._watch).files_under(path))
        for path in filterfalse(self._is_output, map(FileTree(root).canonical, consulted)):
            self._watch(os.path.normpath(root / path))
        return self._as_inputs(found, last)

    def _as_inputs(self, paths: Iterable[str], last: GeneratorRun | None) -> set[str]:
        """Return and watch those that are readable files, and are not the generator's outputs."""
        root = self._root
        found = {
            path
            for path in set(paths).difference(last.files if last else ())
            if "__pycache__/" not in path and self._is_file(path)
            if not self._is_output(path) or (path not in self._generated and is_script(root, path))
        }
        for path in found:
            self._watch(os.path.normpath(root / path))
        return found

    def _listed_inputs(self) -> list[str]:
        """Return the files that `inputs` matches, without the generator's own outputs."""
        tree = FileTree(self._root, self._watch)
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
        written = set(self._last.files if self._last else ())
        inputs = sorted(p for p in found if "__pycache__/" not in p and p not in written)
        for path in inputs:
            self._watch(tree.absolute(path))
        return [path for path in inputs if tree.is_file(path)]

    def command(self) -> list[str]:
        name, *arguments = self._spec.run
        return [self._find_program(name) or self._program_path(name), *arguments]

    def _find_program(self, name: str) -> str | None:
        path = self._settings.environ.get("PATH")
        return shutil.which(self._program_path(name), path=path)  # finds .bat files

    def _program_path(self, name: str) -> str:
        return str(self._root / name) if "/" in name or os.sep in name else name

    def _is_output(self, path: str) -> bool:
        return any(is_under(path, top) for top in self._spec.outputs)

    def _is_product(self, path: str) -> bool:
        return path in OUTPUT_FOLDERS or self._is_output(path)

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(self._root / path) and os.access(self._root / path, os.R_OK)

    def _exists(self, path: str) -> bool:
        return (self._root / path).exists()
