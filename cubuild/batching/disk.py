"""How the analysis reads a project."""

import os
import stat
from pathlib import Path

from cubuild.cxx.facts import Context, Facts, Outline
from cubuild.cxx.reader import read_facts, read_outline
from cubuild.plan.model import File, Plan


class Disk:
    """Paths are absolute, or relative to the project."""

    def __init__(self, root: Path, plan: Plan) -> None:
        self._root = str(root)
        self._texts = {text.output: text.content for text in plan.texts}

    def identify(self, path: str) -> str | None:
        """One name for a file, however it is reached. None if there is no such file."""
        try:
            status = os.stat(os.path.join(self._root, path))
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return f"{status.st_dev}:{status.st_ino}" if status.st_ino else os.path.normpath(path)

    def outline(self, file: File) -> Outline:
        return read_outline(self._read(file))

    def facts(self, file: File, context: Context) -> Facts:
        return read_facts(self._read(file), context)

    def _read(self, file: File) -> bytes:
        if file.root == "build":
            return self._texts[file].encode()
        return Path(self._root, file.path).read_bytes()
