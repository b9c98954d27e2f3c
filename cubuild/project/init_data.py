"""Finds the data files and run-time kernels that sources open by a literal path."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from cubuild.cpp.literals import StringLiteral
from cubuild.cpp.source_summary import LAUNCH
from cubuild.project.globs import FileTree, has_wildcard
from cubuild.project.init_scan import ScannedSource
from cubuild.project.secrets import SecretDetector
from cubuild.project.sources import is_header, language_of

_RUN_TIME_COMPILER = re.compile(r"nvrtc\w*\.h|(.*/)?jitify2?\.hpp")
_NUMBER = re.compile(r"%0?\d*l*[diu]")


class DataFinder:
    def __init__(self, root: Path, units: Sequence[ScannedSource]) -> None:
        self._tree = FileTree(root)
        self._find = cache(self._patterns_for)
        literals = {literal for unit in units for literal in unit.literals}
        self._written = {posixpath.normpath(e.text) for e in literals if e.access == "write"}
        self._code_folders = {
            folder.as_posix()
            for u in units
            for path in u.summaries
            for folder in Path(path).parents
        }
        headers = {header for unit in units for header in unit.outside_headers}
        self._compiles_kernels = any(map(_RUN_TIME_COMPILER.fullmatch, headers))
        named = {path for literal in literals for path in self._find(literal)}
        self.run_time_kernels = {u.path: u for u in units if u.path in named and _is_kernel(u)}
        self._sources = {unit.path for unit in units} - self.run_time_kernels.keys()
        self._detector = SecretDetector(root)
        self.secrets: set[str] = set()  # those that `named_by` has left out

    def named_by(self, units: Sequence[ScannedSource]) -> list[str]:
        """Return the entries of `data` for these sources."""
        named = {path for unit in units for each in unit.literals for path in self._find(each)}
        kernels = (self.run_time_kernels[path] for path in named & self.run_time_kernels.keys())
        named |= {path for unit in kernels for path in unit.summaries if not path.startswith("../")}
        named -= self._sources
        # Naming a file under `data` would allow it to leave this machine.
        self.secrets.update(
            filter(self._detector.reason, filter(self._tree.is_file, named - self.secrets))
        )
        return sorted(named - self.secrets)

    def _patterns_for(self, literal: StringLiteral) -> tuple[str, ...]:
        path = posixpath.normpath(literal.text)
        looks_like_path = literal.access == "read" or re.search("[./]", literal.text)
        is_outside = path.startswith((".", "/"))  # or hidden
        if not looks_like_path or is_outside or path in self._written or not path.isprintable():
            return ()
        if (language_of(path) or is_header(path)) and not self._compiles_kernels:
            return ()
        try:
            return tuple(self._existing(path))
        except OSError:  # the text is too long for a name
            return ()

    def _existing(self, path: str) -> Iterator[str]:
        tree = self._tree
        if tree.is_file(path):
            yield from () if tree.is_output(path) else [path]
        elif tree.is_folder(path):
            holds_input = set(tree.files_under(path)) - self._written
            yield from [path] if holds_input and path not in self._code_folders else ()
        elif not has_wildcard(path) and re.search(r"\w\w", _NUMBER.sub("", path)):
            pattern = _NUMBER.sub("[0-9]*", path)
            found = tree.find(pattern) if pattern != path else []
            yield from [pattern] if found and all(map(tree.is_file, found)) else ()


def _is_kernel(unit: ScannedSource) -> bool:
    """Return whether it has device code and nothing for the host."""
    summary = unit.summary
    is_for_host = summary.has_main or any(LAUNCH in each.body_words for each in summary.functions)
    return not is_for_host and not summary.words.isdisjoint({"__global__", "__device__"})
