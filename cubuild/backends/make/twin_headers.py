"""Keeps apart equal `#pragma once` headers that include different files from their own folders.

gcc takes two files of one content and date for the same file, and a bundle's files all have one
date. A comment survives what a date would not: a copy of the folder, or a `touch`.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from cubuild.util.snapshot import PRAGMA_ONCE

_QUOTED_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)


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
    names, texts = [header], []
    for name in names:
        texts.append(files[name].read_bytes())
        for included in map(os.fsdecode, _QUOTED_INCLUDE.findall(texts[-1])):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), included))
            if path in files and path not in names:
                names.append(path)
    return tuple(texts)
