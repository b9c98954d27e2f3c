"""Notices a generated file that someone else saves while its generator runs.

inotify reports every write but not who made it, and the tracer reports the generator's own.
"""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct

from cubuild.codegen.banner import same_but_for_date
from cubuild.codegen.generator_outputs import is_under
from cubuild.codegen.line_diff import is_text
from cubuild.codegen.patches import HandEdits
from cubuild.codegen.state import GeneratorRun, OutputBackup
from cubuild.util.errors import FailedError, Problem
from cubuild.util.file_tracer import WriteLog
from cubuild.util.inotify import CLOSE_WRITE, CREATE, IS_FOLDER, MOVED_TO, OPEN, Event, Inotify

_LARGEST_EDITED, _VERSIONS_AT_EACH_END = 16 << 20, 4


class UnexplainedWrites(Struct, frozen=True):
    surplus: dict[str, list[bytes]]  # what each file held, if the tracer missed a write to it
    uncounted: set[str]  # files that an untraced program wrote before their folder was watched


class SavedMeanwhile:
    """A second run undoes such a save. If the write recurs, it may be the generator's own."""

    def __init__(self, edits: HandEdits, name: str) -> None:
        self._store, self._reporter, self._name = edits.store, edits.reporter, name
        self._backups: dict[str, list[str]] = {}
        last = edits.store.state.runs.get(name)
        self._has_history = bool(last and last.rewritten is not None)
        self.in_doubt: set[str] = set()  # the last run's output must not be taken for these

    def put_aside(
        self,
        writes: UnexplainedWrites,
        before: OutputBackup,
        last: GeneratorRun | None,
        is_untraced: bool,
    ) -> tuple[str, ...]:
        """Back up what a run's unknown writes left. Return the files that it rewrites itself."""
        surplus, uncounted = writes.surplus, writes.uncounted
        suspects = surplus.keys() & before.files.keys()
        if last and last.rewritten is not None:
            suspects.difference_update(last.rewritten)
            uncounted = uncounted - set(last.files).difference(last.rewritten)
        elif is_untraced:
            suspects.clear()  # this run shows how its programs write
        recurring = suspects & self._backups.keys()
        for path in sorted(suspects):
            backups = [self._store.back_up(path, each) for each in surplus[path]]
            self._backups.setdefault(path, []).extend(backups)
            aside = f"; what it held is in {' and '.join(backups)}" if backups else ""
            self._reporter.warning(f"another program wrote {path} as '{self._name}' ran{aside}")
        # A traced generator that never wrote like this is less likely than a user who saves again.
        own = recurring if is_untraced or not self._has_history else set()
        for path in own:
            del self._backups[path]
        self.in_doubt = suspects - own
        return tuple(sorted((surplus.keys() | uncounted) - self._backups.keys() | recurring))

    def refuse(self) -> None:
        """Stop, so that nobody takes the build for one with the edit."""
        store, problems = self._store, []
        for path, backups in self._backups.items():
            now = store.read(path) if (store.root / path).is_file() else b""
            if others := [b for b in backups if not same_but_for_date(store.read(b), now)]:
                message = f"{path} was saved while '{self._name}' ran, and is generated anew"
                remedy = f"copy your edit from {' or '.join(others)}, or build again without it"
                problems.append(Problem(message, remedy))
        if problems:
            raise FailedError(*problems)


class OutputWrites:
    """Watches one run."""

    def __init__(self, root: Path, before: OutputBackup, log: WriteLog) -> None:
        self._root, self._before, self._log = root, before, log
        self._inotify = Inotify(root, CREATE | OPEN | CLOSE_WRITE | MOVED_TO)
        above = (str(each) for top in before.outputs for each in PurePosixPath(top).parents)
        self._ways = {"", *above} - {"."}
        self._since: dict[str, int] = {}  # the log's position when each folder was first watched
        self._early: set[str] = set()  # files that were there by then
        self._opened: set[str] = set()
        self._writes = Counter[str]()
        self._versions: dict[str, list[bytes]] = {}

    @contextmanager
    def observed(self) -> Iterator["OutputWrites"]:
        with self._inotify.reporting(self._handle, self._add_existing):
            yield self

    def unexplained(self) -> UnexplainedWrites:
        logged, found = self._log.positions(), {}
        for path, count in self._writes.items():
            own = logged.get(os.path.realpath(self._root / path), [])
            expected = sum(at >= self._since[posixpath.dirname(path)] for at in own)
            is_untraced = not own and path not in self._early  # such a program gets one write
            if count > expected + is_untraced:
                found[path] = self._versions.get(path, [])
        early = ((path, os.path.realpath(self._root / path)) for path in self._early)
        uncounted = {path for path, real in early if real not in logged and os.path.isfile(real)}
        return UnexplainedWrites(found, uncounted)

    def _add_existing(self) -> None:
        """They are empty, and a listing would count as the generator's."""
        for folder in (*self._ways, *self._before.folders):
            if (self._root / folder).is_dir():
                self._since[folder] = 0
                self._inotify.add(folder)

    def _add_new(self, folder: str) -> None:
        if folder in self._ways or self._is_output(folder):
            self._since.setdefault(folder, self._log.position())
            self._inotify.add(folder)
            with suppress(OSError), os.scandir(self._root / folder) as entries:
                for entry in entries:
                    self._early.add(path := posixpath.join(folder, entry.name))
                    if entry.is_dir(follow_symlinks=False):
                        self._add_new(path)

    def _is_output(self, path: str) -> bool:
        return any(is_under(path, top) for top in self._before.outputs)

    def _handle(self, events: Iterable[Event]) -> None:
        written = set()
        for folder, name, mask in events:
            path = posixpath.join(folder, name)
            if mask & IS_FOLDER:
                if mask & (CREATE | MOVED_TO):
                    self._add_new(path)
            elif mask & CREATE:
                self._early.discard(path)
            elif mask & OPEN:
                self._opened.add(path)
            elif not self._is_output(path):
                continue
            elif mask & MOVED_TO or (mask & CLOSE_WRITE and path in self._opened):
                self._writes[path] += 1
                written.add(path)
        for path in written & self._before.files.keys():
            self._keep(path)

    def _keep(self, path: str) -> None:
        """The generator may overwrite it at any moment."""
        with suppress(OSError):
            if (self._root / path).stat().st_size > _LARGEST_EDITED:
                return
            content, versions = (
                (self._root / path).read_bytes(),
                self._versions.setdefault(path, []),
            )
            if content and is_text(content):
                versions[:] = [
                    *(each for each in versions if not content.startswith(each)),
                    content,
                ]
                del versions[_VERSIONS_AT_EACH_END:-_VERSIONS_AT_EACH_END]
