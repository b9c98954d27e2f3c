"""Finds the headers among MATLAB's files that are part of a hand edit, though Git has them.

A committed file without a banner may be anyone's. It belongs to an edit if only edits include it.
"""

import posixpath
import re
from collections.abc import Collection, Iterable

from cubuild.codegen.banner import BANNER_BYTES, banner_date
from cubuild.codegen.line_diff import is_text
from cubuild.codegen.patches import HandEdits
from cubuild.cpp.includes import find_includes
from cubuild.project.sources import is_header
from cubuild.util.graph import reachable

_UNDATED_BANNER = re.compile(rb"MathWorks|Code generation for (function|model)")


def lacks_banner(path: str, content: bytes) -> bool:
    is_marked = banner_date(content) or _UNDATED_BANNER.search(content, 0, BANNER_BYTES)
    return not (is_marked or path.endswith(".mk")) and is_text(content)


def headers_of_edits(edits: HandEdits, paths: Collection[str]) -> list[str]:
    """Return those without a patch that are on record as generated, also the nested ones."""
    kept = edits.store.kept
    files = {path: edits.files[path] for path in paths if path in edits.files}
    edited = [each.seen for each in files.values() if each.seen != each.original]
    unsure = {
        path: kept(each.original)
        for path, each in (files.items() if edited else ())
        if is_header(path) and not edits.hunks(path)
        if kept(each.original) and lacks_banner(path, kept(each.original))
    }
    if not unsure:
        return []
    generated = (kept(each.original) for path, each in files.items() if path not in unsure)
    by_matlab = _reached(generated, unsure)
    return sorted(_reached(map(kept, edited), unsure) - by_matlab)


def _reached(texts: Iterable[bytes], headers: dict[str, bytes]) -> set[str]:
    def included_by(text: bytes) -> list[str]:
        names = {posixpath.basename(each.name) for each in find_includes(text)}
        return [path for path in headers if posixpath.basename(path) in names]

    direct = (path for text in texts for path in included_by(text))
    return set(reachable(direct, lambda path: included_by(headers[path])))
