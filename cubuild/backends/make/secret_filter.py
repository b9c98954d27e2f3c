"""Decides which of a project's files may leave this machine.

A secret leaves only if the project file names that very file, never through a folder or a wildcard.
"""

import filecmp
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from cubuild.audit.elf import MAGIC
from cubuild.backends.cmake.sources import source_files
from cubuild.plan.model import Copy
from cubuild.project.globs import FileTree
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.project.secrets import SecretDetector
from cubuild.project.sources import is_header, language_of
from cubuild.util.errors import InputError, Problem
from cubuild.util.reporter import Reporter

# Projects name these under `data` for their own runs, so naming one does not release it.
_NEVER_RELEASED = re.compile(rf"(^|/)(\.git|\.hg|\.svn|\.ssh|\.env(\.[^/]*)?|{PROJECT_FILE})(/|$)")
# Crypto libraries hold keys for their self-tests.
_LIBRARY = re.compile(r"\.(a|so(\.\d+)*)$")


class SecretFilter:
    """Paths are absolute, or relative to the project."""

    def __init__(
        self, project: Project, reporter: Reporter, leaving: Iterable[str] | None = None
    ) -> None:
        """If only some artifacts are `leaving`, what the others name stays a secret."""
        self._tree = FileTree(project.root)
        self._project, self._detector = project, SecretDetector(project.root)
        self._own_reason = cache(self._detector.reason)
        self._warn = cache(reporter.warning)
        known = project.file.artifacts
        artifacts = [known[name] for name in (known if leaving is None else leaving)]
        self._data = self._named(path for each in artifacts for path in each.data)
        self._code = self._data | self._named(path for each in artifacts for path in each.sources)
        self._headers = self._named(project.file.package.headers)

    def allows_release(self, copy: Copy) -> bool:
        """Return whether a data file may go into a bundle or a package. Warn if not."""
        return self._may_be_released(copy.source.path, copy.output.path) and self.allows_data(copy)

    def allows_in_bundle(self, path: str) -> bool:
        """Return whether a file of a folder that is bundled whole may go along. Warn if not."""
        return not self.is_secret(path) or (
            self._may_be_released(path, self._shown(path)) and self.allows_file(path)
        )

    def allows_data(self, copy: Copy) -> bool:
        """Return whether a data file may go to a board or a container. Warn if not."""
        if copy.output.path.startswith("lib/"):
            with open(self._tree.absolute(copy.source.path), "rb") as stream:
                if stream.read(len(MAGIC)) == MAGIC:  # a library, which programs need to start
                    return True
        return self.allows_file(copy.source.path)

    def allows_file(self, path: str) -> bool:
        """Return whether a file may leave this machine. Warn if not."""
        return self._allows(path, self._data, "data")

    def is_secret(self, path: str) -> bool:
        return bool(self._reason(path))

    def allows_header(self, path: str) -> bool:
        """Return whether a header may go into a package. Warn if not."""
        return self._allows(path, self._headers, "package.headers")

    def check_macro(self, header: Path, macro: str) -> None:
        """Refuse a secret header's macro. Without it, a package's users could get other types."""
        is_named = str(header) in map(os.path.realpath, self._headers)  # links are resolved in it
        if is_named or not (reason := self._reason(str(header))):
            return
        message = (
            f"the package's users need {macro} from {self._shown(str(header))}, which {reason}"
        )
        remedy = (
            "keep secrets in a header whose macros the public headers do not use; "
            "or, to ship the macro, name the file itself under `package.headers`"
        )
        raise InputError(Problem(message, remedy))

    def from_conan(self, files: Mapping[str, Path]) -> dict[str, Path]:
        """Return the files without secrets. Headers and libraries stay, since users need them."""
        return {
            name: file
            for name, file in files.items()
            if is_header(name)
            or _LIBRARY.search(name)
            or self._allows(str(file), self._data, "data")
        }

    def code_problem(self, path: str) -> Problem | None:
        """Return an error if this source or header is a secret, since the build needs it."""
        if self._tree.absolute(path) in self._code or not (reason := self._reason(path)):
            return None
        key = "sources" if language_of(path) or is_header(path) else "data"
        return Problem(
            f"the build needs {self._shown(path)}, which {reason}",
            f"take it out of the build; or, to ship it, name the file itself under `{key}`",
        )

    def _may_be_released(self, path: str, name: str) -> bool:
        names = (name, *(alias for alias, _ in self._detector.aliases(path)))
        if is_never := any(map(_NEVER_RELEASED.search, names)):
            remedy = "To ship it, copy it to another name and name that under `data`"
            self._warn(f"{self._shown(path)} is left out: it may hold secrets. {remedy}")
        return not is_never

    def _reason(self, path: str) -> str | None:
        """CMake's copies of files keep neither their names nor their links."""
        if (reason := self._own_reason(path)) or not self._tree.is_output(path):
            return reason
        file = self._tree.absolute(path)
        for source in self._cmake_sources.get(os.path.getsize(file), ()):
            if filecmp.cmp(file, source, shallow=False) and self._own_reason(source):
                return f"is a copy of {self._shown(source)}"
        return None

    @cached_property
    def _cmake_sources(self) -> dict[int, list[str]]:
        """The files of the CMake projects that are not empty, by size."""
        found: dict[int, list[str]] = {}
        for artifact in self._project.as_written.file.artifacts.values():
            folder = artifact.path if artifact.traits.is_cmake else None
            for name in source_files(self._project.root, folder) if folder else ():
                if size := os.path.getsize(file := self._tree.absolute(f"{folder}/{name}")):
                    found.setdefault(size, []).append(file)
        return found

    def _allows(self, path: str, named: set[str], key: str) -> bool:
        if self._tree.absolute(path) in named or not (reason := self._reason(path)):
            return True
        remedy = f"To ship it, name the file itself under `{key}`"
        self._warn(f"{self._shown(path)} is left out: it {reason}. {remedy}")
        return False

    def _named(self, patterns: Iterable[str]) -> set[str]:
        """Return the absolute paths. A folder or wildcard equals no file's path, so allows none."""
        return set(map(self._tree.absolute, patterns))

    def _shown(self, path: str) -> str:
        return self._tree.canonical(path.replace(os.sep, "/"))
