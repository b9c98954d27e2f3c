"""This machine, as a Machine."""

import os
import selectors
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from cubuild.base.settings import Settings
from cubuild.machines import marks
from cubuild.machines.access import without_passwords
from cubuild.machines.feeder import Feeder
from cubuild.machines.model import Command, Machine, Sink

# Its input closes however cubuild ends, even after kill -9.
_GUARD = marks.STOP + 'read -r leader; read -r _; stop "$0"; kill -s KILL -- "-$leader" 2>/dev/null'
_POLL = 0.05


class LocalMachine(Machine):
    name = "this machine"

    def __init__(self, settings: Settings) -> None:
        self.work_folder = (settings.home / "work").as_posix()
        self._environ = without_passwords(settings.environ)
        self._guards: set[subprocess.Popen[bytes]] = set()

    def close(self) -> None:
        for guard in list(self._guards):
            _release(guard)

    def execute(self, command: Command, stdout: Sink, stderr: Sink) -> int | None:
        mark = marks.new_mark()
        with self._guard(mark) as guard:
            try:
                child = _start(command, {**self._environ, **command.env, marks.VARIABLE: mark})
            except OSError as error:
                stderr(os.fsencode(f"{error.filename or command.argv[0]}: {error.strerror}\n"))
                return 127 if isinstance(error, FileNotFoundError) else 126
            assert guard.stdin and child.stdin and child.stdout and child.stderr
            with child, selectors.DefaultSelector() as pipes:
                pipes.register(child.stdout, selectors.EVENT_READ, stdout)
                pipes.register(child.stderr, selectors.EVENT_READ, stderr)
                try:
                    guard.stdin.write(b"%d\n" % child.pid)
                    status = _wait(child, command, pipes)
                finally:
                    _release(guard)
                    child.kill()
                while _pump(pipes, 0):
                    pass
        return 128 - status if status and status < 0 else status

    @contextmanager
    def _guard(self, mark: str) -> Iterator[subprocess.Popen[bytes]]:
        argv = ["/bin/sh", "-c", _GUARD, mark]
        with subprocess.Popen(
            argv, stdin=subprocess.PIPE, bufsize=0, env={"PATH": os.defpath}, start_new_session=True
        ) as guard:
            self._guards.add(guard)
            try:
                yield guard
            finally:
                self._guards.discard(guard)


def _start(command: Command, environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command.argv,
        cwd=command.cwd,
        env=environ,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )


def _wait(
    child: subprocess.Popen[bytes], command: Command, pipes: selectors.BaseSelector
) -> int | None:
    assert child.stdin
    feeder = Feeder(command.stdin, partial(_write, child.stdin), child.stdin.close)
    started = time.monotonic()
    while child.poll() is None:
        feeder.check()
        if command.timeout is not None and time.monotonic() - started > command.timeout:
            return None
        if pipes.get_map():
            _pump(pipes, _POLL)
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL)
    return child.returncode


def _pump(pipes: selectors.BaseSelector, patience: float) -> bool:
    ready = pipes.select(patience)
    for key, _ in ready:
        if block := os.read(key.fd, 1 << 16):
            key.data(block)
        else:
            pipes.unregister(key.fileobj)
    return bool(ready)


def _write(pipe: IO[bytes], block: bytes) -> bool:
    rest = memoryview(block)
    with suppress(BrokenPipeError, ValueError):  # the command has ended
        while rest:
            rest = rest[pipe.write(rest) :]
    return not rest


def _release(guard: subprocess.Popen[bytes]) -> None:
    assert guard.stdin
    guard.stdin.close()
    guard.wait()
