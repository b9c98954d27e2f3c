"""Follows what Git told a CMake project. A script may run it, which CMake does not show."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from cubuild.util import process
from cubuild.util.file_tracer import Trace
from cubuild.util.fingerprint import Fingerprint, fingerprint_of

References = dict[str, Fingerprint]
GitUse = tuple[References, bool | None]  # and whether there were changes, if Git looked

_REFERENCE = re.compile(r"/\.git/(.*/)?(HEAD|packed-refs|refs/.*|tables\.list)\Z")
_INDEX = re.compile(r"/\.git/(.*/)?index\Z")


class GitUses:
    """The repositories below `outputs` are the build's own downloads."""

    def __init__(self, source: str, outputs: Iterable[str], environ: Mapping[str, str]) -> None:
        self._source, self._environ = Path(source), environ
        self._own = tuple(f"{folder}/" for folder in outputs)

    def references(self, trace: Trace) -> References:
        """Those that Git looked for in vain count too."""
        return {path: fingerprint_of(path) for path in self._among(path for _, path in trace)}

    def of_command(self, read: Collection[str], trace: Trace) -> GitUse | None:
        """Only the whole trace shows the references that are missing, and the folders of tags."""
        if not self._among(read):
            return None
        return self.references(trace), self._has_changes if any(map(_INDEX.search, read)) else None

    def differs(self, last: GitUse) -> bool:
        references, had_changes = last
        return have_moved(references) or (
            had_changes is not None and had_changes != self._has_changes
        )

    def _among(self, paths: Iterable[str]) -> set[str]:
        return {p for p in paths if _REFERENCE.search(p) and not p.startswith(self._own)}

    @cached_property
    def _has_changes(self) -> bool:
        argv = ("git", "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
        return bool(process.run(argv, cwd=self._source, env=self._environ).stdout)


def have_moved(references: References) -> bool:
    return any(fingerprint_of(path) != state for path, state in references.items())
