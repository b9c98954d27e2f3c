"""Writes a command's input while the caller reads its output."""

import threading
from collections.abc import Callable, Iterable


class Feeder:
    """`write` returns False once the command takes no more. `finish` ends the input."""

    def __init__(
        self, blocks: Iterable[bytes], write: Callable[[bytes], bool], finish: Callable[[], None]
    ) -> None:
        self._error: Exception | None = None
        # A daemon, because the blocks may come from a terminal that never ends.
        threading.Thread(target=self._feed, args=(blocks, write, finish), daemon=True).start()

    def check(self) -> None:
        """Raise what reading the input raised. The command has then not seen its input end."""
        if self._error:
            raise self._error

    def _feed(
        self, blocks: Iterable[bytes], write: Callable[[bytes], bool], finish: Callable[[], None]
    ) -> None:
        try:
            all(map(write, filter(None, blocks)))
            finish()
        except Exception as error:
            self._error = error
