"""Runs build commands so that none outlives cubuild, even after kill -9.

Speculative compiles use this before any library is loaded, so it imports only cheap modules.
"""

import os
import time

from cubuild.util.capture import CAPTURE_LIMIT, OutputCapture

_SHELL = "/bin/sh"
_SIGKILL, _SIGPIPE = 9, 13
# The pipe closes however cubuild ends; the guard then ends its whole process group.
_GUARD = "read line; kill -KILL 0"
_IN_FOLDER = 'cd "$0" && exec "$@"'
# Compilers grow their heaps in small steps. Large steps and huge pages spare most page faults,
# which is up to half of cudafe++'s time.
_MALLOC_TUNABLES = f"glibc.malloc.top_pad={64 << 20}:glibc.malloc.mmap_threshold={32 << 20}"
_HUGE_PAGES = ":glibc.malloc.hugetlb=1"
# It is one digit in a virtual machine that gives its free huge pages back to the host. Getting
# them again costs a build there up to a third of its time.
_PAGE_REPORTING_ORDER = "/sys/module/page_reporting/parameters/page_reporting_order"


def with_tuned_malloc(environ: dict[str, str]) -> dict[str, str]:
    try:
        with open(_PAGE_REPORTING_ORDER, "rb") as stream:
            returns_pages = len(stream.read().strip()) == 1
    except OSError:
        returns_pages = False
    return {"GLIBC_TUNABLES": _MALLOC_TUNABLES + _HUGE_PAGES * (not returns_pages), **environ}


class Child:
    def __init__(self, argv: list[str], cwd: str, environ: dict[str, str], group: int) -> None:
        self.started = time.time_ns()
        self._streams = [os.memfd_create(name) for name in ("stdout", "stderr")]
        # subprocess cannot join a process group before Python 3.11, nor posix_spawn a folder.
        self._pid = os.posix_spawn(
            _SHELL,
            [_SHELL, "-c", _IN_FOLDER, cwd, *argv],
            environ,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, self._streams[0], 1),
                (os.POSIX_SPAWN_DUP2, self._streams[1], 2),
            ],
            setpgroup=group,
            setsigdef=[_SIGPIPE],
        )

    def has_ended(self) -> bool:
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def kill(self) -> None:
        os.kill(self._pid, _SIGKILL)
        self.wait()

    def wait(self) -> tuple[int, str, str]:
        """Return the exit status, stdout and stderr."""
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        with open(self._streams[0], "rb") as stdout, open(self._streams[1], "rb") as stderr:
            stdout.seek(0)
            stderr.seek(0)
            # Messages are bounded. stdout holds data, such as the files that a link read.
            messages = OutputCapture()
            while block := stderr.read(CAPTURE_LIMIT):
                messages.add(block)
            return status, stdout.read().decode(errors="replace"), messages.text


class ProcessGroup:
    def __init__(self, cwd: str, environ: dict[str, str]) -> None:
        self._cwd, self._environ = cwd, with_tuned_malloc(environ)
        self._stopped = False
        reader, self._lifeline = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, reader, 0)]
        self._guard = os.posix_spawn(
            _SHELL, [_SHELL, "-c", _GUARD], {}, file_actions=actions, setpgroup=0
        )
        os.close(reader)

    def start(self, argv: list[str]) -> Child:
        child = Child(argv, self._cwd, self._environ, self._guard)
        if self._stopped:
            self.stop()
        return child

    def stop(self) -> None:
        self._stopped = True
        os.killpg(self._guard, _SIGKILL)  # the group lasts until its guard is waited for

    def close(self) -> None:
        self.stop()
        os.close(self._lifeline)
        os.waitpid(self._guard, 0)
