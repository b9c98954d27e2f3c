"""Decides whether a step is stale, and runs it."""

import functools
import os
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.base.errors import FailedError, Problem
from cubuild.base.files import remove
from cubuild.base.process import Finished
from cubuild.base.report import Progress
from cubuild.engine.reads import parse_depfile
from cubuild.engine.snapshot import digest_of
from cubuild.engine.spawn import ProcessGroup
from cubuild.engine.state import Record
from cubuild.engine.workspace import Workspace
from cubuild.plan.model import Step


@dataclass(frozen=True)
class _Command:
    step: Step
    argv: list[str]
    output: str
    search: Sequence[str]  # where it looks for headers

    @property
    def label(self) -> str:
        subject = self.step.source.path if self.step.source else self.step.output.path
        return f"{self.step.action} {self.step.artifact if subject[:4] == 'obj/' else subject}"


class StepRunner:
    def __init__(self, space: Workspace, processes: ProcessGroup, progress: Progress) -> None:
        self._space, self._processes, self._progress = space, processes, progress
        self.ran: list[str] = []
        self.in_doubt = False  # a file changed under a running command

    def prepare(self, step: Step) -> Callable[[], None] | None:
        space = self._space
        argv = space.renderer.argv(step.argv)
        search = space.search_path(argv) if step.action == "compile" else ()
        command = _Command(step, argv, space.renderer.path(step.output), search)
        if reason := self._why(command):
            return functools.partial(self._run, command, reason)
        self._progress.advance()
        return None

    def _why(self, command: _Command) -> str | None:
        space = self._space
        record = space.state.records.get(command.output)
        if record is None:
            return "it has not been built"
        if record.tools != space.tools:
            return "the toolchain or its environment changed"
        if record.command != digest_of(command.argv):
            return "its command changed"
        if record.output != space.snapshot.digest(command.output):
            return f"{command.output} is missing or was altered"
        return space.tracker.change(record.reads, command.search)

    def _run(self, command: _Command, reason: str) -> None:
        space = self._space
        space.reporter.detail(f"{command.label}: {reason}\n  {shlex.join(command.argv)}")
        space.state.records.pop(command.output, None)
        output = space.root / command.output
        remove(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        inputs = [space.renderer.path(file) for file in command.step.inputs]
        for path in inputs:
            space.snapshot.content(path)
        started = time.time_ns()
        discovered = self._compile(command) if command.step.depfile else self._join(command)
        reads = space.tracker.record([*inputs, *discovered], command.search, started)
        made = space.snapshot.made(command.output)
        if reads:
            record = Record(digest_of(command.argv), space.tools, made, reads)
            space.state.records[command.output] = record
        else:
            self.in_doubt = True
        self.ran.append(command.label)
        self._progress.advance(1, command.label)

    def _compile(self, command: _Command) -> list[str]:
        assert command.step.depfile
        depfile = self._space.renderer.path(command.step.depfile)
        done = self._execute(command, [*command.argv, "-MD", "-MT", "out", "-MF", depfile])
        self._space.reporter.output(done.stdout + done.stderr)
        return parse_depfile((self._space.root / depfile).read_bytes())

    def _join(self, command: _Command) -> list[str]:
        """The result appears under its own name only once it is whole and has passed the audit."""
        space, step = self._space, command.step
        draft = space.draft_of(command.output)
        argv = [draft if word == command.output else word for word in command.argv]
        # The linker names each file that it opens, libraries that the user's flags name included.
        done = self._execute(command, [*argv, "-Wl,--trace"] if step.action == "link" else argv)
        opened = {line: os.path.isfile(space.snapshot.absolute(line)) for line in _lines(done)}
        space.reporter.output(done.stderr)
        space.audit(step, space.root / draft)
        os.replace(space.root / draft, space.root / command.output)
        return [path for path, is_file in opened.items() if is_file]

    def _execute(self, command: _Command, argv: Sequence[str]) -> Finished:
        done = self._processes.run(argv)
        if done.status != 0:
            remove(Path(self._space.root, command.output))
            raise StepFailedError(command.step, command.label, done)
        return done


def _lines(done: Finished) -> set[str]:
    return set(done.stdout.splitlines())


class StepFailedError(FailedError):
    def __init__(self, step: Step, label: str, done: Finished) -> None:
        remedy = "the tool's own message is above; -v shows the command"
        super().__init__(Problem(f"{label} failed", remedy))
        self.step = step
        self.output = done.stderr if step.action == "link" else done.stdout + done.stderr
