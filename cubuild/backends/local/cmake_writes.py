"""Notes which CMake build last wrote a file outside its own folder.

The debug and release builds, and those of each target, share a file that they generate among the
sources. Each would take the other's for its own.
"""

import marshal
from collections.abc import Collection
from pathlib import Path

from cubuild.util.files import write_if_changed
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.ledger import STATE_FOLDER


class SharedWrites:
    def __init__(self, root: Path, work: Path) -> None:
        self._file, self._writer = root / STATE_FOLDER / "cmake-writes", str(work)
        self._last: dict[str, tuple[str, Fingerprint]] = {}
        if self._file.exists():
            self._last = marshal.loads(self._file.read_bytes())

    def overwritten(self, paths: Collection[str]) -> set[str]:
        """Return those that are as another build left them. One that was edited since stays."""
        return {
            path
            for path, (writer, state) in self._last.items()
            if path in paths and writer != self._writer and fingerprint_of(path) == state
        }

    def record(self, paths: Collection[str]) -> None:
        if paths:
            own = {path: (self._writer, fingerprint_of(path)) for path in paths}
            write_if_changed(self._file, marshal.dumps(self._last | own))
