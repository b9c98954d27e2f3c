"""Runs build commands so that none outlives cubuild, even after kill -9."""

import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from types import TracebackType

from cubuild.base.process import Finished

_SHELL = "/bin/sh"
# The pipe closes however cubuild ends; the guard then ends its whole process group.
_GUARD = "read line; kill -KILL 0"
_IN_FOLDER = 'cd "$0" && exec "$@"'


class ProcessGroup:
    def __init__(self, cwd: Path, environ: Mapping[str, str]) -> None:
        self._cwd, self._environ = str(cwd), dict(environ)
        self._stopped = False

    def __enter__(self) -> "ProcessGroup":
        reader, self._lifeline = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, reader, 0)]
        self._guard = os.posix_spawn(
            _SHELL, [_SHELL, "-c", _GUARD], {}, file_actions=actions, setpgroup=0
        )
        os.close(reader)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.stop()
        os.close(self._lifeline)
        os.waitpid(self._guard, 0)

    def stop(self) -> None:
        self._stopped = True
        with suppress(ProcessLookupError):
            os.killpg(self._guard, signal.SIGKILL)

    def run(self, argv: Sequence[str]) -> Finished:
        if self._stopped:
            return Finished(-signal.SIGKILL, "", "")
        with TemporaryFile() as stdout, TemporaryFile() as stderr:
            # subprocess cannot join a process group before Python 3.11, nor posix_spawn a folder.
            child = os.posix_spawn(
                _SHELL,
                [_SHELL, "-c", _IN_FOLDER, self._cwd, *argv],
                self._environ,
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, stdout.fileno(), 1),
                    (os.POSIX_SPAWN_DUP2, stderr.fileno(), 2),
                ],
                setpgroup=self._guard,
                setsigdef=[signal.SIGPIPE],
            )
            if self._stopped:
                self.stop()
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            stdout.seek(0)
            stderr.seek(0)
            return Finished(status, *(s.read().decode(errors="replace") for s in (stdout, stderr)))
