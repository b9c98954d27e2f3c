"""Finds the hand edits that only the user can settle, and names the choices."""

import re
from collections.abc import Iterable, Iterator, Sequence

from cubuild.codegen import patching, unified_diff
from cubuild.codegen.patches import HandEdits, patch_path
from cubuild.codegen.unified_diff import Hunk
from cubuild.util.errors import FailedError, Position, Problem

_MERGE_MARKERS = [re.compile(rb"^%s " % (each * 7), re.MULTILINE) for each in (b"<", b">")]
_SHOWN_HUNKS, _SHOWN_LINES = 3, 12


def patch_conflicts(edits: HandEdits, paths: Iterable[str]) -> Iterator[Problem]:
    for path in paths:
        where = Position(patch_path(path))
        if path in edits.superseded and (edits.store.root / path).is_file():
            remedy = f"move the patch to match the new folder, or `cubuild patch --discard {path}`"
            yield Problem(f"conflict: another folder has replaced that of {path}", remedy, where)
        elif path in edits.left_over or not (edits.store.root / path).is_file():
            remedy = f"move the edit to another file, then `cubuild patch --discard {path}`"
            yield Problem(f"conflict: {path} is no longer generated", remedy, where)
        elif path in edits.files and edits.files[path].conflict:
            failed = _failed_hunks(edits, path)
            remedy = (
                f"make that edit in {path} by hand and run `cubuild patch {path}`; or drop "
                f"the file's patch with `cubuild patch --discard {path}`"
            )
            message = f"conflict: this hand edit no longer fits {path}:\n{_format_hunks(failed)}"
            yield Problem(message, remedy, where)
        elif path in edits.files and edits.files[path].is_unclear and edits.is_unsaved(path):
            yield _unclear(edits, path)


def would_drop_conflict(edits: HandEdits, path: str, content: bytes) -> bool:
    """Return whether saving `content` would lose a conflicting hunk that it does not redo.

    Each new hunk redoes at most one: in its function, or else one that shares an added line. An
    unclear difference is like a conflict: it is saved only if the user names the file.
    """
    tracked, kept = edits.files[path], edits.store.kept
    if tracked.is_unclear or not tracked.conflict:
        return tracked.is_unclear
    made, left = list(patching.compare(kept(tracked.expected), content)), _failed_hunks(edits, path)
    # The others failed because of an edit in their function, so that edit proves nothing.
    outdated = patching.apply(edits.hunks(path), kept(tracked.original)).failed

    def shares_function(new: Hunk, old: Hunk) -> bool:
        return old in outdated and bool(
            new.scopes and old.scopes and new.scopes[1] == old.scopes[1]
        )

    def shares_line(new: Hunk, old: Hunk) -> bool:
        return not _added_lines(new).isdisjoint(_added_lines(old))

    for redoes in (shares_function, shares_line):
        for new in tuple(made):
            if old := next((each for each in left if redoes(new, each)), None):
                made.remove(new)
                left.remove(old)
    return bool(left)


def _added_lines(hunk: Hunk) -> set[bytes]:
    return {line.strip() for line in hunk.marked(b"+") if line.strip(b"{} \t\n")}


def _failed_hunks(edits: HandEdits, path: str) -> list[Hunk]:
    hunks = edits.hunks(path)
    present = set(patching.apply(hunks, edits.store.kept(edits.files[path].expected)).present)
    return [hunk for hunk in hunks if hunk not in present]


def patch_left_behind(edits: HandEdits, path: str) -> Iterator[Problem]:
    """Yield a problem if Git took an edit out of a file, and left its patch in place."""
    patch = patch_path(path)
    if not (text := edits.patch_text(path)) or not _was_checked_out(edits, path):
        return
    hunks = edits.hunks(path)
    content = edits.store.read(path) if (edits.store.root / path).is_file() else b""
    is_in_file = len(patching.apply(hunks, content).present) == len(hunks)
    if not (is_in_file or edits.git.is_staged(patch, text)):
        yield Problem(
            f"Git has replaced {path}, and {patch} is not committed, so it may belong to "
            "another branch",
            f"apply it here with `git add {patch}`, or put it aside with "
            f"`cubuild patch --discard {path}`",
        )


def refuse_left_behind(edits: HandEdits, paths: Iterable[str]) -> None:
    if problems := [each for path in paths for each in patch_left_behind(edits, path)]:
        raise FailedError(*problems)


def _was_checked_out(edits: HandEdits, path: str) -> bool:
    """Also see a checkout that MATLAB's run has since covered: Git has the edit, but not here."""
    store, seen = edits.store, edits.files[path].seen
    if edits.is_from_git(path):
        return True
    exists = (store.root / path).is_file()
    if (exists and store.digest(path) == seen) or not edits.has_git_moved(path):
        return False
    if (committed := edits.git.committed(path)) is None:
        lacks_edit = not exists and edits.is_added_by_patch(path)
    else:
        lacks_edit = exists and not patching.apply(edits.hunks(path), committed).present
    return lacks_edit and edits.git.is_in_history(path, store.kept(seen))


def refuse_unmerged(edits: HandEdits, paths: Iterable[str]) -> None:
    """Stop at Git's conflict markers, which must not be recorded as an edit."""
    store, problems = edits.store, []
    for path in (each for each in paths if (store.root / each).is_file()):
        if path in edits.files and store.digest(path) == edits.files[path].seen:
            continue
        if all(marker.search(store.read(path)) for marker in _MERGE_MARKERS):
            remedy = f"generate it again, or take one side with `git checkout --ours {path}`"
            problems.append(Problem(f"{path} has an unresolved merge conflict", remedy))
    if problems:
        raise FailedError(*problems)


def _unclear(edits: HandEdits, path: str) -> Problem:
    if edits.lacks_edits(path, edits.files[path].expected):
        return Problem(
            f"cubuild cannot tell whether you took the saved edits out of {path}, or a run of "
            "its generator did",
            f"save the file as it is with `cubuild patch {path}`, or put them back with "
            f"`cubuild patch --regenerated {path}`",
        )
    expected = edits.store.kept(edits.files[path].expected)
    hunks = patching.compare(expected, edits.store.read(path))[:_SHOWN_HUNKS]
    return Problem(
        f"{path} differs from what its generator writes, and cubuild cannot tell whether it "
        f"is hand-edited or out of date:\n{_format_hunks(hunks)}",
        f"keep the difference with `cubuild patch {path}`, or take the generator's version "
        f"with `cubuild patch --discard {path}` (or leave the file out, for all files)",
    )


def _format_hunks(hunks: Sequence[Hunk]) -> str:
    lines = [
        line
        for hunk in hunks
        for line in unified_diff.render([hunk]).decode(errors="replace").splitlines()[:_SHOWN_LINES]
    ]
    return "\n".join(f"    {line}" for line in lines)
