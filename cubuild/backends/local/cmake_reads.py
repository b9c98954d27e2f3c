"""Follows what a CMake project reads without declaring it, and has that work done again.

CMake keeps the results of its checks and searches, and knows nothing of what a script opens.
"""

import marshal
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from cubuild.backends.local.cmake_git import GitUse, GitUses, have_moved
from cubuild.backends.local.cmake_made_inputs import note_made_inputs
from cubuild.backends.local.cmake_programs import Programs, located, replaced, sought_in
from cubuild.backends.local.cmake_rules import CustomCommand, NinjaRules
from cubuild.backends.local.cmake_variables import Variables, asked_in, named_in, variables
from cubuild.backends.local.cmake_writes import SharedWrites
from cubuild.backends.local.traced_inputs import TracedInputs, traced_inputs
from cubuild.project.cmake_lists import is_cmake_file
from cubuild.project.sources import language_of
from cubuild.util.file_tracer import READ, VARIABLE, WRITTEN, Trace, trace_files, uses_by_command
from cubuild.util.files import atomic_path
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.hashing import digest_of
from cubuild.util.read_observer import Accesses, observe_reads, source_of
from cubuild.util.settings import OUTPUT_FOLDERS, Settings

_USED_ONCE = re.compile(r"\.(zip|7z|tar(\.\w+)?|t[gx]z|tbz2|patch|diff)\Z")
_BUILD_RULES = re.compile(r"/(CMakeLists\.txt|(GNU)?[Mm]akefile[^/]*|configure)\Z|\.(cmake|mk)\Z")
_OF_TOOLS = re.compile(r"/etc/|.*(\.so(\.[\d.]+)?|/\.gitconfig)\Z")

_States = dict[str, Fingerprint]
_Listings = dict[str, tuple[Fingerprint, str]]  # with a digest of the folder's names


class _Phase(Struct):
    """What configuring, or building, has used."""

    read: _States = field(default_factory=dict)
    listed: _Listings = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)  # looked for in vain
    written: set[str] = field(default_factory=set)  # outside the build folder
    programs: Programs = field(default_factory=dict)


class _Record(Struct):
    configuring: _Phase = field(default_factory=_Phase)
    building: _Phase = field(default_factory=_Phase)
    variables: Variables = field(default_factory=lambda: (set(), ""))  # of configuring
    # gcc lists a system header by its real path, which hides a link that is repointed.
    system_folders: dict[str, str] = field(default_factory=dict)
    # Configuring used these, but the detected compilers do not depend on them.
    git_references: _States = field(default_factory=dict)
    scanned_sources: _States = field(default_factory=dict)
    # Each custom command's variables, and the files that it read which Ninja knows only for other
    # steps. A step of an ExternalProject has all its files.
    commands: dict[str, tuple[_States, Variables]] = field(default_factory=dict)
    git_uses: dict[str, GitUse] = field(default_factory=dict)  # of the commands that ran Git


class _Phases(Accesses):
    """Tells the reads of a configuration, which ends by writing `marker`, from the build's."""

    def __init__(self, marker: str) -> None:
        super().__init__()
        self._marker = marker
        self.configuring: set[str] | None = None

    def add(self, path: str, is_read: bool) -> None:
        if path == self._marker and not is_read:
            self.configuring, self.read, self.listed = self.read, set(), set()
        else:
            super().add(path, is_read)


class UndeclaredReads:
    """`work` is the folder of build.cmake, and `sources` are the project's files below `source`."""

    def __init__(
        self,
        rules: NinjaRules,
        root: Path,
        work: Path,
        source: str,
        sources: Collection[str],
        settings: Settings,
    ) -> None:
        self._rules, self._work, self._build, self._settings = rules, work, work / "build", settings
        self._project = (f"{root}/", f"{source}/")
        self._outputs = [str(work), *(str(root / each) for each in OUTPUT_FOLDERS)]
        # Editors and Git work in hidden folders.
        self._sources = {p for p in sources if "/." not in os.path.dirname(p)[len(source) :]}
        self._folders = set(map(os.path.dirname, self._sources))
        self._file, self._marker = self._build / "cubuild-uses", work / "configured"
        self._last, self._phases = _Record(), _Phases(str(self._marker))
        self._shared = SharedWrites(root, work)
        self._git = GitUses(source, self._outputs, settings.environ)
        self._overwritten: set[str] = set()
        self._changed: set[str] = set()
        self.appeared: set[str] = set()  # where a tool had looked in vain
        self.changed_building: set[str] = set()
        self._trace: Trace = []
        self._started = time.time_ns()

    def remove_outdated(self) -> None:
        if not (recorded := fingerprint_of(self._file)):
            if (self._build / ".ninja_log").exists():  # nothing tells what that build read
                shutil.rmtree(self._build)
            self.configure_again()
            return
        last = self._last = _decoded(self._file.read_bytes())
        self.appeared = _existing(last.building.absent | last.configuring.absent)
        self._overwritten = self._shared.overwritten(
            last.building.written | last.configuring.written
        )
        configuring = _changed(last.configuring.read) | (self.appeared & last.configuring.absent)
        configuring |= replaced(last.configuring.programs, self._settings.environ)
        programs = replaced(last.building.programs, self._settings.environ)
        building = _changed(last.building.read) | self.appeared | programs
        self._changed = configuring | building
        commands = self._outdated_commands()
        if (
            any(os.path.realpath(path) != real for path, real in last.system_folders.items())
            or any(map(_USED_ONCE.search, self._changed))
            or any(self._would_miss(each, since=recorded[1]) for each in commands)
            # An ExternalProject keeps the programs that it found.
            or (programs and any(each.external_step for each in self._rules.custom_commands()))
        ):
            shutil.rmtree(self._build)
            self._last = _Record()
            self.configure_again()
            return
        building |= self._overwritten & last.building.written
        is_rewritten = not self._overwritten.isdisjoint(last.configuring.written)
        if configuring or _relisted(last.configuring.listed) or self._differ(last.variables):
            self.configure_again()
        elif is_rewritten or _changed(last.scanned_sources) or have_moved(last.git_references):
            self._configure_with_compilers()
        self.changed_building = building | _relisted(last.building.listed)
        if self.changed_building:
            commands += (each for each in self._rules.custom_commands() if not each.external_step)
        outputs = self._rules.outputs_of_steps_that_name(building)
        self._rules.make_again(outputs | {each.output for each in commands})
        if building:
            (self._work / "chosen").unlink(missing_ok=True)  # build.cmake then links again

    def _outdated_commands(self) -> list[CustomCommand]:
        last = self._last.commands.items()
        numbers = {n for n, (read, names) in last if _changed(read) or self._differ(names)}
        numbers.update(n for n, use in self._last.git_uses.items() if self._git.differs(use))
        return [c for c in self._rules.custom_commands() if c.number in numbers] if numbers else []

    def _differ(self, last: Variables) -> bool:
        return variables(last[0], self._settings.environ) != last

    def _would_miss(self, command: CustomCommand, since: int) -> bool:
        """An ExternalProject's own build follows only sources that have become newer."""
        states = self._last.commands[command.number][0] if command.external_step else {}
        return any(
            command.external_step == "patch"
            or _BUILD_RULES.search(path)
            or (fingerprint_of(path) or (0, 0))[1] <= since
            for path in _changed(states)
            if states[path]  # or else the build itself may have made it
        )

    def configure_again(self) -> None:
        """Have build.cmake start from an empty cache."""
        self._marker.unlink(missing_ok=True)
        last = self._last  # the next configuration shows what it uses, except what is fetched
        kept = {p: state for p, state in last.configuring.read.items() if _USED_ONCE.search(p)}
        last.configuring = _Phase(kept, written=last.configuring.written)
        last.variables = set(), ""

    def _configure_with_compilers(self) -> None:
        """The marker ends with a digest of the changes that leave the detected compilers valid."""
        if self._marker.exists():
            self._marker.write_bytes(self._marker.read_bytes() + b" outdated")

    @contextmanager
    def observe(self) -> Iterator[dict[str, str]]:
        """Yield the environment for the run. Only inotify sees static programs."""
        settings = self._settings
        with (
            trace_files(settings, settings.environ, by_command=True) as (environ, self._trace),
            observe_reads(self._work, {str(self._work), *self._folders}, self._phases),
        ):
            yield environ

    def written(self) -> set[str]:
        return _paths(self._trace, WRITTEN)

    def record(self, declared: Callable[[], set[str]], *, has_run: bool) -> None:
        last, phases = self._last, self._phases
        is_configured = phases.configuring is not None
        has_news = has_run or is_configured or self._changed or self.changed_building
        if self._marker.exists() and not has_news:
            return
        # A trace names a path only once, so the build may have used the configuration's too.
        configuring_trace = self._configuring_trace()
        early, every = (
            traced_inputs(part, self._settings, *self._outputs)
            for part in (configuring_trace, self._trace)
        )
        written = set(filter(os.path.isfile, self._in_project(every.written)))
        self._shared.record(written | self._overwritten)
        if not self._marker.exists():
            return
        known = declared()
        self._add_outside_reads(early, every)
        # build.cmake follows the CMake files. Of the built code, a check reads only headers.
        read = {
            path
            for path in phases.configuring or ()
            if not (path in known and (language_of(path) or is_cmake_file(path)))
        }
        configuring = _Phase(
            self._states(last.configuring.read, read),
            last.configuring.listed | _listings(early.listed - self._folders),
            (every.absent & early.absent) | (last.configuring.absent - self._changed),
            last.configuring.written | (written & early.written),
            self._programs(last.configuring, configuring_trace),
        )
        states = self._states(last.building.read, phases.read)
        building = _Phase(
            {path: state for path, state in states.items() if path not in known},
            _listings({*last.building.listed, *phases.listed} - {str(self._work)}),
            every.absent | (last.building.absent - self._changed),
            # A log is no input.
            last.building.written | (written - early.written) & (known | _paths(self._trace, READ)),
            self._programs(last.building, self._trace),
        )
        names = last.variables[0] | asked_in(configuring_trace, self._work)
        names |= named_in(early.read, self._project)
        scanned = set(filter(language_of, early.read & known)) - every.written
        sources = self._states_of(scanned, last.scanned_sources)
        commands, traced = list(self._rules.custom_commands()), uses_by_command(self._trace, READ)
        note_made_inputs(self._build, commands, traced)
        record = _Record(
            configuring,
            building,
            variables(names, self._settings.environ),
            {folder: os.path.realpath(folder) for folder in self._rules.system_folders()},
            self._git.references(configuring_trace) if is_configured else last.git_references,
            sources if is_configured else last.scanned_sources,
            self._command_uses(commands, traced, known, every.read),
            self._git_uses(commands, traced),
        )
        with atomic_path(self._file) as draft:
            draft.write_bytes(_encoded(record))

    def _programs(self, last: _Phase, trace: Trace) -> Programs:
        environ = self._settings.environ
        return located({*last.programs, *sought_in(trace, environ)}, environ)

    def _in_project(self, paths: set[str]) -> set[str]:
        return {path for path in paths if path.startswith(self._project)}

    def _command_uses(
        self,
        commands: list[CustomCommand],
        traced: Mapping[str, set[str]],
        known: set[str],
        inputs: set[str],
    ) -> dict[str, tuple[_States, Variables]]:
        """A command that did not run keeps what it used the last time."""
        found, own = {}, f"{self._work}/"
        asked = uses_by_command(self._trace, VARIABLE)
        for command in commands:
            states, (names, _) = self._last.commands.get(command.number, ({}, (set[str](), "")))
            read = traced.get(command.number)
            if read is not None and command.external_step:  # it reads only what it builds again
                read = {path for path in read & inputs if not _OF_TOOLS.match(path)}
                changed = _changed(states)
                kept = {path: state for path, state in states.items() if path not in changed}
                states = kept | self._states_of(read, states)
            elif read is not None:
                names = named_in(set(map(source_of, read)) & inputs, self._project, command.text)
                names.update(map(os.path.basename, asked.get(command.number, ())))
                states = self._states_of({p for p in read & known if not p.startswith(own)}, states)
            found[command.number] = states, variables(names, self._settings.environ)
        return found

    def _git_uses(
        self, commands: list[CustomCommand], traced: Mapping[str, set[str]]
    ) -> dict[str, GitUse]:
        uses = {
            number: self._git.of_command(traced[number], self._trace)
            if number in traced
            else self._last.git_uses.get(number)
            for number in (each.number for each in commands if not each.external_step)
        }
        return {number: use for number, use in uses.items() if use}

    def _configuring_trace(self) -> Trace:
        marker = WRITTEN, str(self._marker)
        if marker in self._trace:
            return self._trace[: self._trace.index(marker)]
        return self._trace if self._phases.configuring is not None else []

    def _add_outside_reads(self, early: TracedInputs, every: TracedInputs) -> None:
        """Add the traced files to the phases."""
        phases = self._phases
        inside = self._sources
        phases.read &= inside
        phases.read |= every.read - inside
        phases.written |= every.written - inside
        phases.listed |= every.listed - early.listed
        if phases.configuring is not None:
            phases.configuring = (phases.configuring & inside) | (early.read & every.read - inside)
        for path in every.read - inside:
            if (state := fingerprint_of(path)) and state[0] > self._started:
                phases.written_later.add(path)

    def _states(self, last: Mapping[str, Fingerprint], read: set[str]) -> dict[str, Fingerprint]:
        """Keep the earlier reads, whose work was not repeated. One saved since has no state."""
        states = {}
        for path in read | (last.keys() - self._changed):
            # If that happens twice in a row, the build itself writes the file.
            is_saved = path in self._phases.written_later and last.get(path, True)
            is_kept = path not in read and path not in self._phases.written
            states[path] = None if is_saved else last[path] if is_kept else fingerprint_of(path)
        return states

    def _states_of(self, read: set[str], last: Mapping[str, Fingerprint]) -> _States:
        return self._states({path: last[path] for path in read & last.keys()}, read)


def _encoded(record: _Record) -> bytes:
    configuring, building, *rest = astuple(record)
    return marshal.dumps((astuple(configuring), astuple(building), *rest))


def _decoded(data: bytes) -> _Record:
    configuring, building, *rest = marshal.loads(data)
    return _Record(_Phase(*configuring), _Phase(*building), *rest)


def _paths(trace: Trace, wanted: str) -> set[str]:
    return {path for kind, path in trace if kind == wanted}


def _changed(states: Mapping[str, Fingerprint]) -> set[str]:
    return {path for path, state in states.items() if not state or fingerprint_of(path) != state}


def _existing(paths: Collection[str]) -> set[str]:
    is_folder = cache(os.path.isdir)  # most of the paths lie in a few folders that do not exist
    return {path for path in paths if is_folder(os.path.dirname(path)) and os.path.exists(path)}


def _listings(folders: Collection[str]) -> _Listings:
    return {folder: (fingerprint_of(folder), _names(folder)) for folder in folders}


def _relisted(listings: _Listings) -> set[str]:
    touched = (folder for folder, (state, _) in listings.items() if fingerprint_of(folder) != state)
    return {folder for folder in touched if _names(folder) != listings[folder][1]}


def _names(folder: str) -> str:
    with suppress(OSError):
        names = set(os.listdir(folder)) - {"__pycache__", *OUTPUT_FOLDERS}
        return digest_of(sorted(name for name in names if name[0] != "."))
    return ""
