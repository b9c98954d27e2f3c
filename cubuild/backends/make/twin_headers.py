"""Keeps apart the equal `#pragma once` headers that the local compiler keeps apart.

gcc takes two files of one content and date for the same file, and a bundle's files all have one
date. A comment survives what a date would not: a copy of the folder, or a `touch`.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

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
        dates: dict[int, int] = {}
        for name in sorted(names):
            if copy := dates.setdefault(int(files[name].stat().st_mtime), len(dates)):
                marked[name] = text + b"\n/* Copy %d, for #pragma once. */\n" % (copy + 1)
    return marked
