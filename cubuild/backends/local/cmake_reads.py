"""Follows what a CMake project reads without declaring it, and has that work done again.

CMake keeps the results of its checks and searches, and knows nothing of what a script opens.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cubuild.backends.local.cmake_git import GitUse, GitUses, have_moved
from cubuild.backends.local.cmake_made_inputs import note_made_inputs
from cubuild.backends.local.cmake_programs import Programs, located, replaced, sought_in
from cubuild.backends.local.cmake_record import (
    Phase,
    Places,
    Record,
    States,
    behind_links,
    changed_files,
    decoded,
    encoded,
    existing,
    listings_of,
    moved_paths,
    places_of,
    relisted,
)
from cubuild.backends.local.cmake_rules import CustomCommand, NinjaRules
from cubuild.backends.local.cmake_variables import Variables, asked_in, named_in, variables
from cubuild.backends.local.cmake_writes import SharedWrites
from cubuild.backends.local.traced_inputs import TracedInputs, traced_inputs
from cubuild.project.cmake_lists import is_cmake_file
from cubuild.project.sources import language_of
from cubuild.util.file_tracer import (
    LOOKED_UP,
    NO_COMMAND,
    READ,
    VARIABLE,
    WRITTEN,
    Trace,
    trace_files,
    uses_by_command,
)
from cubuild.util.files import atomic_path
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.read_observer import Accesses, observe_reads, source_of
from cubuild.util.settings import OUTPUT_FOLDERS, Settings

_USED_ONCE = re.compile(r"\.(zip|7z|tar(\.\w+)?|t[gx]z|tbz2|patch|diff)\Z")
_BUILD_RULES = re.compile(r"/(CMakeLists\.txt|(GNU)?[Mm]akefile[^/]*|configure)\Z|\.(cmake|mk)\Z")
_OF_TOOLS = re.compile(r"/etc/|.*(\.so(\.[\d.]+)?|/\.gitconfig)\Z")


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
        self._last, self._phases = Record(), _Phases(str(self._marker))
        self._shared = SharedWrites(root, work)
        self._git = GitUses(source, self._outputs, settings.environ)
        self._overwritten: set[str] = set()
        self._changed: set[str] = set()
        self._moved: set[str] = set()
        # Where a tool had looked in vain, and where a repointed link had led it.
        self.appeared: set[str] = set()
        self.changed_building: set[str] = set()
        self._trace: Trace = []
        self._started = time.time_ns()

    def remove_outdated(self) -> None:
        recorded = fingerprint_of(self._file)
        if not (recorded and (last := decoded(self._file.read_bytes()))):
            if (self._build / ".ninja_log").exists():  # nothing tells what that build read
                shutil.rmtree(self._build)
            self.configure_again()
            return
        self._last = last
        self.appeared = existing(last.building.absent | last.configuring.absent)
        self._overwritten = self._shared.overwritten(
            last.building.written | last.configuring.written
        )
        configuring = changed_files(last.configuring.read) | (
            self.appeared & last.configuring.absent
        )
        configuring |= replaced(last.configuring.programs, self._settings.environ)
        programs = replaced(last.building.programs, self._settings.environ)
        building = changed_files(last.building.read) | self.appeared | programs
        self._changed = configuring | building
        commands = self._outdated_commands()
        if (
            any(map(_USED_ONCE.search, self._changed))
            or any(self._would_miss(each, since=recorded[1]) for each in commands)
            # An ExternalProject keeps the programs that it found.
            or (programs and any(each.external_step for each in self._rules.custom_commands()))
        ):
            shutil.rmtree(self._build)
            self._last = Record()
            self.configure_again()
            return
        building |= self._overwritten & last.building.written
        is_rewritten = not self._overwritten.isdisjoint(last.configuring.written)
        lost, moved = moved_paths(last.configuring.found), moved_paths(last.building.found)
        self._moved = lost | moved
        self.appeared |= {last.building.found[path][1] for path in moved}
        if configuring or relisted(last.configuring.listed) or self._differ(last.variables):
            self.configure_again()
        elif is_rewritten or lost or changed_files(last.scanned) or have_moved(last.git_references):
            self._configure_with_compilers()
        self.changed_building = building | moved | relisted(last.building.listed)
        if self.changed_building:
            commands += (each for each in self._rules.custom_commands() if not each.external_step)
        outputs = self._rules.outputs_of_steps_that_name(building)
        self._rules.make_again(outputs | {each.output for each in commands})
        if building:
            (self._work / "chosen").unlink(missing_ok=True)  # build.cmake then links again

    def _outdated_commands(self) -> list[CustomCommand]:
        last = self._last.commands.items()
        numbers = {n for n, (read, names) in last if changed_files(read) or self._differ(names)}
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
            for path in changed_files(states)
            if states[path]  # or else the build itself may have made it
        )

    def configure_again(self) -> None:
        """Have build.cmake start from an empty cache."""
        self._marker.unlink(missing_ok=True)
        last = self._last  # the next configuration shows what it uses, except what is fetched
        kept = {p: state for p, state in last.configuring.read.items() if _USED_ONCE.search(p)}
        last.configuring = Phase(kept, written=last.configuring.written)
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
        configuring = Phase(
            self._states(last.configuring.read, read),
            last.configuring.listed | listings_of(early.listed - self._folders),
            (every.absent & early.absent) | (last.configuring.absent - self._changed),
            last.configuring.written | (written & early.written),
            self._programs(last.configuring, configuring_trace),
            self._found(last.configuring, (early.found & every.found) - early.read),
        )
        # gcc lists a system header by its real path, which hides a link that is repointed.
        linked = behind_links(every.found - known, known)
        commands, traced = list(self._rules.custom_commands()), uses_by_command(self._trace, READ)
        looked_up = uses_by_command(self._trace, LOOKED_UP)
        sought = {p for c in commands if not c.external_step for p in looked_up.get(c.number, ())}
        states = self._states(last.building.read, phases.read)
        building = Phase(
            {path: state for path, state in states.items() if path not in known},
            listings_of({*last.building.listed, *phases.listed} - {str(self._work)}),
            every.absent | (last.building.absent - self._changed),
            # A log is no input.
            last.building.written | (written - early.written) & (known | _paths(self._trace, READ)),
            self._programs(last.building, self._trace),
            self._found(last.building, linked | set(filter(os.path.isdir, sought & every.found))),
        )
        names = last.variables[0] | asked_in(configuring_trace, self._work)
        names |= named_in(early.read, self._project)
        scanned = set(filter(language_of, early.read & known)) - every.written
        measured = uses_by_command(configuring_trace, LOOKED_UP).get(NO_COMMAND, set())
        scanned.update(filter(os.path.isfile, (measured & every.found) - read))
        note_made_inputs(self._build, commands, traced)
        record = Record(
            configuring,
            building,
            variables(names, self._settings.environ),
            self._git.references(configuring_trace) if is_configured else last.git_references,
            self._states_of(scanned, last.scanned) if is_configured else last.scanned,
            self._command_uses(commands, traced, looked_up, known, every),
            self._git_uses(commands, traced),
        )
        with atomic_path(self._file) as draft:
            draft.write_bytes(encoded(record))

    def _programs(self, last: Phase, trace: Trace) -> Programs:
        environ = self._settings.environ
        return located({*last.programs, *sought_in(trace, environ)}, environ)

    def _found(self, last: Phase, paths: set[str]) -> Places:
        kept = {path: place for path, place in last.found.items() if path not in self._moved}
        return kept | places_of(paths)

    def _in_project(self, paths: set[str]) -> set[str]:
        return {path for path in paths if path.startswith(self._project)}

    def _command_uses(
        self,
        commands: list[CustomCommand],
        traced: Mapping[str, set[str]],
        looked_up: Mapping[str, set[str]],
        known: set[str],
        inputs: TracedInputs,
    ) -> dict[str, tuple[States, Variables]]:
        """A command that did not run keeps what it used the last time."""
        found, own = {}, f"{self._work}/"
        asked = uses_by_command(self._trace, VARIABLE)
        for command in commands:
            states, (names, _) = self._last.commands.get(command.number, ({}, (set[str](), "")))
            read = traced.get(command.number)
            if read is not None and command.external_step:  # it reads only what it builds again
                read = {path for path in read & inputs.read if not _OF_TOOLS.match(path)}
                changed = changed_files(states)
                kept = {path: state for path, state in states.items() if path not in changed}
                states = kept | self._states_of(read, states)
            elif read is not None:
                read = set(map(source_of, read))
                names = named_in(read & inputs.read, self._project, command.text)
                names.update(map(os.path.basename, asked.get(command.number, ())))
                unread = (looked_up.get(command.number, set()) & inputs.found) - read
                files = {path for path in read & known if not path.startswith(own)}
                states = self._states_of(files.union(filter(os.path.isfile, unread)), states)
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

    def _states_of(self, read: set[str], last: Mapping[str, Fingerprint]) -> States:
        return self._states({path: last[path] for path in read & last.keys()}, read)


def _paths(trace: Trace, wanted: str) -> set[str]:
    return {path for kind, path in trace if kind == wanted}
