"""Keeps apart equal `#pragma once` headers that include different files from their own folders.

gcc takes two files of one content and date for the same file, and a bundle's files all have one
date. A comment survives what a date would not: a copy of the folder, or a `touch`.
"""

import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path

from cubuild.cpp.includes import find_includes
from cubuild.util.graph import reachable
from cubuild.util.snapshot import PRAGMA_ONCE


def marked_twins(files: Mapping[str, Path], groups: Iterable[Iterable[str]]) -> dict[str, bytes]:
    """Return the new content of some `files`. Only the headers of one group can meet."""
    twins: dict[bytes, set[str]] = {}
    for group in groups:
        by_text: dict[bytes, set[str]] = {}
        for name in group:
            by_text.setdefault(files[name].read_bytes(), set()).add(name)
        for text, names in by_text.items():
            if len(names) > 1 and PRAGMA_ONCE.search(text):
                twins.setdefault(text, set()).update(names)
    marked = {}
    for text, names in twins.items():
        meanings: dict[tuple[bytes, ...], int] = {}
        for name in sorted(names):
            if copy := meanings.setdefault(_with_neighbours(name, files), len(meanings)):
                marked[name] = text + b"\n/* Copy %d, for #pragma once. */\n" % (copy + 1)
    return marked


def _with_neighbours(header: str, files: Mapping[str, Path]) -> tuple[bytes, ...]:
    """Return the text of a header, and of those that it finds by its own place, at any depth."""

    def included_by(name: str) -> Iterable[str]:
        names = (each.name for each in find_includes(files[name].read_bytes()) if not each.angled)
        paths = (posixpath.normpath(posixpath.join(posixpath.dirname(name), n)) for n in names)
        return filter(files.__contains__, paths)

    return tuple(files[name].read_bytes() for name in reachable([header], included_by))
