"""Follows what a CMake project reads without declaring it, and has that work done again.

CMake keeps the results of its checks and searches, and knows nothing of what a script opens.
"""

import json
import marshal
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from glob import glob
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from cubuild.backends.local.traced_inputs import traced_inputs
from cubuild.project.sources import language_of
from cubuild.util import process
from cubuild.util.file_tracer import (
    WRITTEN,
    Trace,
    command_number,
    reads_by_command,
    trace_files,
)
from cubuild.util.files import atomic_path
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.hashing import digest_of
from cubuild.util.read_observer import Accesses, observe_reads
from cubuild.util.settings import OUTPUT_FOLDERS, Settings

_CMAKE_FILES = ("/CMakeLists.txt", ".cmake")
_ARCHIVE = re.compile(r"\.(zip|7z|tar(\.\w+)?|t[gx]z|tbz2)\Z")
_EXTERNAL_STEP = re.compile(r"-(mkdir|download|update|patch|configure|build|install|complete)\Z")
_CUSTOM_COMMAND = re.compile(
    r"(?m)^build ((?:\$.|[^ :$])+)(?=[ :]).*: CUSTOM_COMMAND\b.*\n  COMMAND = (.*)"
)
_SEARCH_VARIABLE = re.compile(r"CMAKE_\w+_(PATH|TYPE|FILE)|VIRTUAL_ENV|CONDA_PREFIX")
_PACKAGE_VARIABLE = re.compile(r"(\w+?)_(?:ROOT|DIR|ROOT_DIR)")
_PKG_CONFIG_FOLDERS = "/usr/lib/*/ /usr/lib*/ /usr/share/ /usr/local/*/ /usr/local/lib/*/".split()
_GIT_REFERENCE = re.compile(r"/\.git/(.*/)?(HEAD|packed-refs|refs/.*)\Z")
_RESPONSE_FILE = re.compile(r"""@((?<="@)[^"]+|[^\s"',]+)""")
_SYSTEM_FOLDER = re.compile(r'-isystem[ =]("[^"]+"|\S+)')


class _Record(Struct):
    configuring: dict[str, Fingerprint] = field(default_factory=dict)  # files read in each phase
    building: dict[str, Fingerprint] = field(default_factory=dict)
    searches: str = ""
    # gcc lists a system header by its real path, which hides a link that is repointed.
    system_folders: dict[str, str] = field(default_factory=dict)
    listings: dict[str, list[str]] = field(default_factory=dict)  # of folders that the build listed
    absent_configuring: set[str] = field(default_factory=set)  # looked for in vain
    absent_building: set[str] = field(default_factory=set)
    git_references: dict[str, Fingerprint] = field(default_factory=dict)  # that configuring used
    # The files that each custom command read, of those that Ninja knows only for other steps.
    commands: dict[str, dict[str, Fingerprint]] = field(default_factory=dict)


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
        ninja: Path,
        work: Path,
        source: str,
        sources: Collection[str],
        settings: Settings,
    ) -> None:
        self._ninja, self._work, self._build, self._settings = ninja, work, work / "build", settings
        # Editors and Git work in hidden folders.
        self._sources = {p for p in sources if "/." not in os.path.dirname(p)[len(source) :]}
        self._file, self._marker = self._build / "cubuild-reads", work / "configured"
        self._last, self._phases = _Record(), _Phases(str(self._marker))
        self._changed: set[str] = set()
        self.appeared: set[str] = set()  # where a tool had looked in vain
        self.changed_building: set[str] = set()
        self._trace: Trace = []
        self._outputs: list[str] = []
        self._started = time.time_ns()

    def remove_outdated(self) -> None:
        if not self._file.exists():
            return
        last = self._last = _Record(*marshal.loads(self._file.read_bytes()))
        configuring, building = _changed(last.configuring), _changed(last.building)
        commands = {number for number, reads in last.commands.items() if _changed(reads)}
        building |= {f for f, names in last.listings.items() if _names(f) != names}
        self.appeared = _existing(last.absent_building | last.absent_configuring)
        configuring |= self.appeared & last.absent_configuring
        building |= self.appeared
        self._changed = configuring | building
        is_relinked = any(os.path.realpath(p) != real for p, real in last.system_folders.items())
        if is_relinked or any(map(_ARCHIVE.search, self._changed)):  # it is unpacked only once
            shutil.rmtree(self._build)
            self.configure_again()
            return
        if configuring or last.searches != self._searches():
            self.configure_again()
        elif any(fingerprint_of(path) != state for path, state in last.git_references.items()):
            self._configure_with_cache()
        if building or commands:
            self.changed_building = building
            self._run_again(building, commands)
        if building - last.listings.keys():
            (self._work / "chosen").unlink(missing_ok=True)  # build.cmake then links again

    def configure_again(self) -> None:
        """Have build.cmake start from an empty cache."""
        self._marker.unlink(missing_ok=True)
        last = self._last  # the next configuration shows what it reads, except what is unpacked
        last.configuring = {p: state for p, state in last.configuring.items() if _ARCHIVE.search(p)}
        last.absent_configuring = set()

    def _configure_with_cache(self) -> None:
        """The marker ends with a digest of the changes that leave CMake's cache valid."""
        if self._marker.exists():
            self._marker.write_bytes(self._marker.read_bytes() + b" outdated")

    @contextmanager
    def observe(self, root: Path) -> Iterator[dict[str, str]]:
        """Yield the environment for the run. Only inotify sees static programs."""
        settings, folders = self._settings, {str(self._work), *map(os.path.dirname, self._sources)}
        self._outputs = [str(self._work), *(str(root / each) for each in OUTPUT_FOLDERS)]
        with (
            trace_files(settings, settings.environ, by_command=True) as (environ, self._trace),
            observe_reads(self._work, folders, self._phases),
        ):
            yield environ

    def record(self, declared: Callable[[], Collection[str]], *, has_run: bool) -> None:
        last, phases = self._last, self._phases
        is_configured = phases.configuring is not None
        if not (self._marker.exists() and (has_run or is_configured or self._changed)):
            return
        known = declared()
        absent_configuring, absent = self._add_outside_reads()
        # build.cmake follows the CMake files. Of the built code, a check reads only headers.
        configuring = {
            path
            for path in phases.configuring or ()
            if not (path in known and (language_of(path) or path.endswith(_CMAKE_FILES)))
        }
        folders = _SYSTEM_FOLDER.findall(self._rules())
        record = _Record(
            self._states(last.configuring, configuring),
            {p: s for p, s in self._states(last.building, phases.read).items() if p not in known},
            self._searches(),
            {f: os.path.realpath(f) for f in {each.strip('"') for each in folders} if f[0] == "/"},
            {f: _names(f) for f in {*last.listings, *phases.listed} - {str(self._work)}},
            absent_configuring | (last.absent_configuring - self._changed),
            absent | (last.absent_building - self._changed),
            self._git_references() if is_configured else last.git_references,
            self._command_reads(known),
        )
        with atomic_path(self._file) as draft:
            draft.write_bytes(marshal.dumps(astuple(record)))

    def _command_reads(self, known: Collection[str]) -> dict[str, dict[str, Fingerprint]]:
        """A command that did not run keeps what it read the last time."""
        found, traced, own = {}, reads_by_command(self._trace), f"{self._work}/"
        for number in (command_number(command) for _, command in self._custom_commands()):
            last = found[number] = self._last.commands.get(number, {})
            if number in traced:
                read = {p for p in traced[number] if p in known and not p.startswith(own)}
                found[number] = self._states({p: last[p] for p in read & last.keys()}, read)
        return found

    def _configuring_trace(self) -> Trace:
        marker = WRITTEN, str(self._marker)
        if marker in self._trace:
            return self._trace[: self._trace.index(marker)]
        return self._trace if self._phases.configuring is not None else []

    def _git_references(self) -> dict[str, Fingerprint]:
        """A script may run git, which CMake's own trace does not show."""
        own = tuple(f"{folder}/" for folder in self._outputs)
        paths = {path for _, path in self._configuring_trace() if _GIT_REFERENCE.search(path)}
        return {path: fingerprint_of(path) for path in paths if not path.startswith(own)}

    def _add_outside_reads(self) -> tuple[set[str], set[str]]:
        """Add the traced files to the phases, and return what they looked for in vain."""
        phases = self._phases
        # A trace names a path only once, so the build may have used the configuration's too.
        early, every = (
            traced_inputs(part, self._settings, *self._outputs)
            for part in (self._configuring_trace(), self._trace)
        )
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
        return every.absent & early.absent, every.absent

    def _states(self, last: Mapping[str, Fingerprint], read: set[str]) -> dict[str, Fingerprint]:
        """Keep the earlier reads, whose work was not repeated. One saved since has no state."""
        states = {}
        for path in read | (last.keys() - self._changed):
            # If that happens twice in a row, the build itself writes the file.
            is_saved = path in self._phases.written_later and last.get(path, True)
            is_kept = path not in read and path not in self._phases.written
            states[path] = None if is_saved else last[path] if is_kept else fingerprint_of(path)
        return states

    def _searches(self) -> str:
        """Return a digest of what guides find_package and pkg-config."""
        file, environ = self._build / "CMakeCache.txt", self._settings.environ
        text = os.fsdecode(file.read_bytes()).upper() if file.exists() else ""
        names = [name for name in environ if _SEARCH_VARIABLE.fullmatch(name)]
        for match in filter(None, map(_PACKAGE_VARIABLE.fullmatch, environ)):
            names += [match[0]] if f"\n{match[1].upper()}_" in text else []
        modules: list[str] = []
        if "\n__PKG_CONFIG_" in text:
            names += (name for name in environ if name.startswith("PKG_CONFIG"))
            paths = (environ.get(f"PKG_CONFIG_{each}", "") for each in ("PATH", "LIBDIR"))
            folders = [f"{each}pkgconfig" for each in _PKG_CONFIG_FOLDERS]
            for folder in filter(None, (*":".join(paths).split(":"), *folders)):
                modules += sorted(glob(f"{folder}/*.pc"))
        variables = [(name, environ[name]) for name in sorted(names)]
        return digest_of(variables, [(path, fingerprint_of(path)) for path in modules])

    def _run_again(self, changed: Collection[str], commands: Collection[str]) -> None:
        """Have Ninja repeat `commands`.

        After a change, it also repeats every custom command, and any step that names the file.
        """
        outputs = {
            output
            for output, command in self._custom_commands()
            if (changed or command_number(command) in commands)
            and not _EXTERNAL_STEP.search(output)
        }
        if files := [os.path.basename(path) for path in changed if path not in self._last.listings]:
            named = re.compile(rf"""[/@= ](?:{"|".join(map(re.escape, files))})(?![^\s"',])""")
            steps = json.loads(self._tool("compdb") or "[]", strict=False)
            texts = ((step["output"], self._expanded(step["command"])) for step in steps)
            outputs.update(output for output, text in texts if named.search(text))
        if (log := self._build / ".ninja_log").exists():
            lines = os.fsdecode(log.read_bytes()).splitlines(keepends=True)
            kept = (line for line in lines if outputs.isdisjoint(line.split("\t")[3:4]))
            with atomic_path(log) as draft:
                draft.write_bytes(os.fsencode("".join(kept)))

    def _custom_commands(self) -> Iterator[list[str]]:
        """Yield the first output and the text of each. `compdb` leaves out those with no input."""
        for found in _CUSTOM_COMMAND.findall(self._rules()):
            yield [re.sub(r"\$([$ :])", r"\1", each) for each in found]

    def _rules(self) -> str:
        file = self._build / "build.ninja"
        return os.fsdecode(file.read_bytes()) if file.exists() else ""

    def _expanded(self, command: str) -> str:
        """Append the response files that a command names, at any depth."""
        texts, seen = [command], set[str]()
        for text in texts:
            for name in set(_RESPONSE_FILE.findall(text)) - seen:
                seen.add(name)
                if os.path.isfile(file := self._build / name):
                    texts.append(os.fsdecode(file.read_bytes()))
        return " ".join(texts)

    def _tool(self, *words: str) -> str:
        return process.run([self._ninja, "-t", *words], cwd=self._build).stdout


def _changed(states: Mapping[str, Fingerprint]) -> set[str]:
    return {path for path, state in states.items() if not state or fingerprint_of(path) != state}


def _existing(paths: Collection[str]) -> set[str]:
    is_folder = cache(os.path.isdir)  # most of the paths lie in a few folders that do not exist
    return {path for path in paths if is_folder(os.path.dirname(path)) and os.path.exists(path)}


def _names(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return sorted(n for n in names if n[0] != "." and n not in ("__pycache__", *OUTPUT_FOLDERS))
