"""A command as the line that sshd hands to the user's login shell, whichever shell that is."""

import os
import re
import shlex

from cubuild.base.errors import InputError, Problem
from cubuild.machines import marks
from cubuild.machines.model import Command, Sink

_LONGEST = 120_000  # Linux takes 128 KB for one argument
# What csh and fish read even between single quotes, and whatever is not plain ASCII.
_LIVE = re.compile(rb"['\\!]|[^ -~]")


def command_line(command: Command, mark: str, *, terminal: bool = False) -> str:
    """The mark is printed first: what comes before it is the login scripts' own output."""
    steps = [
        *([f"cd -- {shlex.quote(_anchored(command.cwd))} || exit 127"] if command.cwd else []),
        *(f"export {name}={shlex.quote(value)}" for name, value in command.env.items()),
        f"exec {shlex.join(command.argv)}",
    ]
    # This shell stays, to turn a signal into an exit status. It says nothing of its own.
    script = (
        f"printf {mark}; {'' if terminal else f'printf {mark} >&2; '}trap : INT QUIT; "
        f"exec 3>&2 2>/dev/null; (exec 2>&3 3>&-; {'; '.join(steps)}); exit $?"
    )
    payload = _LIVE.sub(lambda byte: b"\\0%03o" % byte[0][0], os.fsencode(script)).decode()
    if len(payload) > _LONGEST:
        message = f"the command is longer than the {_LONGEST // 1000} KB that ssh can pass on"
        raise InputError(Problem(message, "put the long part in a file"))
    return f"""exec env {marks.VARIABLE}={mark} sh -c 'eval "$(printf %b "$1")"' sh '{payload}'"""


def _anchored(folder: str) -> str:
    return folder if folder.startswith("/") else f"./{folder}"  # past CDPATH, and `-`


class AfterMark:
    """A sink that passes on only what follows the mark."""

    def __init__(self, mark: str, sink: Sink) -> None:
        self._mark, self._sink = mark.encode(), sink
        self.before = b""
        self.seen = False

    def __call__(self, block: bytes) -> None:
        if not self.seen:
            self.before, found, block = (self.before[-4096:] + block).partition(self._mark)
            self.seen = bool(found)
        if block:
            self._sink(block)
