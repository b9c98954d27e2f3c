"""An open connection, and the watcher on the board that goes with it.

sshd leaves a command running when its client goes. So a small sh loop there echoes each line
that we send, and ends the connection's processes when the lines stop.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import paramiko

from cubuild.machines import marks
from cubuild.machines.model import Command
from cubuild.machines.wire import AfterMark, command_line

ERRORS = (paramiko.SSHException, OSError, EOFError)

# Opening a session costs a round trip, so the first few are opened together.
_FIRST_SESSIONS = 4

# The last sweep is for a command whose login shell was still starting.
_WATCHER = rf"""{marks.STOP}
trap '' PIPE HUP
while line=$(timeout "$2" sh -c 'read -r line && printf %s "$line"'); do
    case $line in
        bye) exit ;;
        ?*) stop "$line" ;;
    esac
    echo "$line"
done
stop "$1"
sleep 1
stop "$1"
"""


class Link:
    def __init__(
        self, transport: paramiko.Transport, close: Callable[[], None], silence: int
    ) -> None:
        self.prefix = marks.new_mark()  # of each command's mark
        self.loss: str | None = None  # why it is no longer open
        self._transport, self._close, self._silence = transport, close, silence
        self._echoed = threading.Condition()
        self._stopped: set[str] = set()
        self._was_cut_short = False
        self._spare = deque(self._start_opening() for _ in range(_FIRST_SESSIONS))
        self._watcher: Future[paramiko.Channel] = Future()
        _in_background(self._watch)

    def session(self) -> paramiko.Channel:
        while self._spare:
            with suppress(IndexError, *ERRORS):
                return self._spare.popleft().result()
        return self._transport.open_session(timeout=self._silence)

    def stop(self, prefix: str) -> None:
        """End the processes with such a mark, and wait for that unless the link is lost."""
        self._was_cut_short = True
        self._say(prefix)
        with self._echoed:
            self._echoed.wait_for(lambda: prefix in self._stopped or self.loss, self._silence)
            self._stopped.discard(prefix)

    def close(self) -> None:
        """What finished commands left running on purpose stays, as it does with ssh."""
        if self._watcher.done():
            self._say("bye")
        # The watcher ends in a moment. Seeing it go costs a round trip, which a command that was
        # cut short pays, so that whoever looks next finds nothing of it on the board.
        if self._was_cut_short:
            with self._echoed:
                self._echoed.wait_for(lambda: self.loss, self._silence)
        self._lose("it was closed")

    def _start_opening(self) -> Future[paramiko.Channel]:
        opening: Future[paramiko.Channel] = Future()

        def open_session() -> None:
            try:
                opening.set_result(self._transport.open_session(timeout=self._silence))
            except ERRORS as error:
                opening.set_exception(error)

        _in_background(open_session)
        return opening

    def _watch(self) -> None:
        own, heard = marks.new_mark(), bytearray()
        replies = AfterMark(own, heard.extend)
        watcher = Command(("sh", "-c", _WATCHER, "sh", self.prefix, str(self._silence)))
        # Nothing else notices a link that goes silent before the watcher has started.
        deadline = threading.Timer(self._silence, self._lose, [self._silent])
        deadline.daemon = True
        deadline.start()
        try:
            channel = self.session()
            channel.set_combine_stderr(True)
            channel.exec_command(command_line(watcher, own, terminal=True))
            channel.settimeout(self._silence)
            deadline.cancel()
            self._watcher.set_result(channel)
            _in_background(self._beat)
            while block := channel.recv(4096):
                replies(block)
                self._take_lines(heard)
            said = replies.before.decode(errors="replace").strip()
            self._lose(
                "it was cut" if replies.seen or not said else f"the login ended with: {said}"
            )
        except TimeoutError:
            self._lose(self._silent)
        except ERRORS as error:
            self._lose(str(error) or "it was cut")

    @property
    def _silent(self) -> str:
        return f"no answer for {self._silence} s"

    def _take_lines(self, heard: bytearray) -> None:
        *lines, heard[:] = heard.split(b"\n")
        with self._echoed:
            self._stopped.update(line.decode(errors="replace") for line in lines)
            self._echoed.notify_all()

    def _beat(self) -> None:
        while not self.loss:
            time.sleep(self._silence / 5)
            self._say("")

    def _say(self, line: str) -> None:
        while not (self._watcher.done() or self.loss):
            time.sleep(0.01)
        if not self.loss:
            with suppress(*ERRORS):
                self._watcher.result().sendall(f"{line}\n".encode())

    def _lose(self, reason: str) -> None:
        with self._echoed:
            self.loss = self.loss or reason
            self._echoed.notify_all()
        self._close()


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()
