"""Knows the data in bin/ and the files in dist/ as they were written, since others change them."""

import json
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cubuild.util.backups import hide_from_git, new_backup_folder
from cubuild.util.files import write_if_changed
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.hashing import sha256_of
from cubuild.util.reporter import Reporter


class DataCopies:
    """Paths are relative to the project."""

    def __init__(self, root: Path, file: Path, reporter: Reporter) -> None:
        self._root, self._file, self._reporter = root, file, reporter

    def __contains__(self, path: str) -> bool:
        return path in self._written

    def record(self, path: str, state: Fingerprint, digest: str) -> None:
        self._written[path] = [str(state), digest]

    def set_aside_if_changed(self, path: str) -> None:
        """Move the file away, unless it is as cubuild wrote it. Forget it in any case."""
        file, (state, digest) = self._root / path, self._written.pop(path, ("", ""))
        if file.is_file() and state != str(fingerprint_of(file)) and digest != sha256_of(file):
            hide_from_git(self._root)
            backup = f"{self._backup_folder}/{path}"
            (self._root / backup).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, self._root / backup)
            self._reporter.warning(f"{path} is not as cubuild wrote it; it is now {backup}")

    def save(self) -> None:
        if self._written or self._file.exists():
            write_if_changed(self._file, json.dumps(self._written).encode())

    @cached_property
    def _written(self) -> dict[str, list[str]]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self._file.read_bytes()))
        return {}

    @cached_property
    def _backup_folder(self) -> str:
        return new_backup_folder(self._root)
