"""Tells who changed a file of a `gpu_coder` folder: the user, MATLAB or Git.

The date in a banner names a generation. A change that keeps the date is a hand edit. A new date
is MATLAB's work or Git's, and an unsaved edit is carried over only if it is MATLAB's.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from cubuild.codegen import banner, line_diff, patching, unified_diff
from cubuild.codegen.banner import banner_date
from cubuild.codegen.edit_conflicts import would_drop_conflict
from cubuild.codegen.patches import HandEdits, patch_path
from cubuild.codegen.state import CodegenState, TrackedFile
from cubuild.util.errors import Problem

_TRAILERS = (b"[EOF]", b"End of code generation")


def last_date(edits: HandEdits, path: str) -> bytes:
    """Return the date that the file last had. An edit may have removed its banner."""
    tracked, kept = edits.files[path], edits.store.kept
    return banner_date(kept(tracked.seen)) or banner_date(kept(tracked.original))


class ChangedFiles:
    def __init__(self, edits: HandEdits, dates: Mapping[str, bytes], is_redated: bool) -> None:
        self._edits, self._store, self._git = edits, edits.store, edits.git
        self._is_redated = is_redated
        # MATLAB keeps a makefile that is up to date, so that file's old date proves no edit.
        self.is_dated = any(date for path, date in dates.items() if not path.endswith(".mk"))

    def follow_unchanged(self, path: str, action: str | None) -> None:
        edits = self._edits
        if action == "regenerated" and edits.is_unsaved(path):
            self._store.back_up(path, content := self._store.read(path))
            edits.reapply(path, content)
        elif edits.had_unsaved_edit(path):
            edits.note_seen(path)  # the edit has outlasted whatever Git did, such as a stash

    def follow_change(self, path: str, action: str | None) -> Iterator[Problem]:
        """Record a change. If its author is unclear, yield a problem and change nothing."""
        edits, store = self._edits, self._store
        tracked, content = edits.files[path], store.read(path)
        old, new = last_date(edits, path), banner_date(content)
        if action == "regenerated":
            self._regenerated(path, carry=True)
        elif not (new or store.kept(tracked.original)):
            self._edited(path, action)  # a file that the user added
        elif self._is_redated and not (old and old == new):
            yield from self._new_generation(path, action)
        elif _is_completed(store, tracked, content):
            edits.reapply(path, edits.store.read(path))
        elif self.is_dated or line_diff.same_text(content, store.kept(tracked.original)):
            self._edited(path, action)
        else:
            yield from self._undated(path, action)

    def _edited(self, path: str, action: str | None) -> None:
        edits, store = self._edits, self._store
        original = store.kept(edits.files[path].original)
        if is_checkout := edits.is_from_git(path):
            original = _original_after_checkout(edits, path)
        if is_checkout or line_diff.same_text(store.read(path), original):
            edits.back_up_lost_edit(path)
            if is_checkout or action != "save":
                edits.rebase(path, original)
                return
        else:
            seen = store.kept(edits.files[path].seen)
            known = patching.compare(original, seen)
            result = patching.apply(known, store.read(path))
            if len(result.present) + len(result.failed) < len(known):
                backup = store.back_up(path, seen)
                edits.reporter.warning(f"a hand edit was taken out of {path}; it is in {backup}")
        edits.note_seen(path)

    def _new_generation(self, path: str, action: str | None) -> Iterator[Problem]:
        edits, store = self._edits, self._store
        content = store.read(path)
        earlier = (store.kept(digest) for digest in edits.files[path].earlier)
        date = banner_date(content)
        known = (
            each for each in earlier if (banner_date(each) == date if date else each == content)
        )
        base = next(known, None)
        committed = self._git.committed(path)
        if base is None and committed is not None and date and banner_date(committed) == date:
            base = _before_edits(edits, path, committed)
            if line_diff.same_text(base, content) and not edits.has_git_moved(path):
                base = None  # MATLAB wrote it, and the user committed it
        if base is not None:
            self._rebase_on_commit(path, base)
            return
        carry = edits.had_unsaved_edit(path) and action != "discard" and self._was_overwritten(path)
        if carry is None:
            yield Problem(
                f"the unsaved hand edit in {path} is gone, and either Git or MATLAB removed it",
                "put it back with `cubuild patch --regenerated`, or go on without it with "
                f"`cubuild patch --discard {path}`",
            )
            return
        before = store.kept(edits.files[path].original)
        self._regenerated(path, carry)
        after = store.kept(edits.files[path].original)
        if action == "save" and not banner.same_but_for_date(before, after):
            edits.reporter.warning(
                f"{path} was regenerated since cubuild last saw it, so an edit made after that "
                f"cannot be told from generated code; a copy is in {store.back_up(path, content)}"
            )

    def _rebase_on_commit(self, path: str, base: bytes) -> None:
        """A merge may have brought a committed edit into the other generation. It stays an edit."""
        edits, hunks = self._edits, self._edits.unsaved_hunks(path)
        merged = list(patching.apply(hunks, base).present)
        if merged:  # unless MATLAB now writes those lines itself
            first = _first_committed(edits, path, banner_date(base), "HEAD") or base
            generated = patching.apply(hunks, first).present
            merged = [hunk for hunk in merged if hunk not in generated]
        if len(patching.apply(hunks, self._store.read(path)).present) < len(hunks):
            edits.back_up_lost_edit(path)
        edits.rebase(path, patching.revert(merged, base))

    def _was_overwritten(self, path: str) -> bool | None:
        """Return True if MATLAB removed the unsaved edit, False if Git did, and None if unknown."""
        edits, git = self._edits, self._git
        seen, content = self._store.kept(edits.files[path].seen), self._store.read(path)
        if edits.is_from_git(path):
            return False
        if git.is_staged(path, content) or git.has_object(path, content):
            return None
        if not edits.has_git_moved(path):
            entry = edits.files[path].index_entry
            is_restored = entry and entry != git.index_entry(path) and not git.is_staged(path, seen)
            return None if is_restored else True
        is_stashed = git.position(path)[1] != edits.files[path].position[1]
        if git.is_committed(path, seen):
            return None if is_stashed else True
        has_it = git.has_object if is_stashed else git.is_in_history
        return False if has_it(path, seen) else None

    def _undated(self, path: str, action: str | None) -> Iterator[Problem]:
        edits, store = self._edits, self._store
        if edits.may_be_from_git(path) and not edits.is_from_git(path):  # and changed after that
            edits.back_up_lost_edit(path)
            edits.record(path, self._git.committed(path) or b"")
        tracked, content = edits.files[path], store.read(path)
        known = patching.compare(store.kept(tracked.original), store.kept(tracked.seen))
        result = patching.apply(known, content)
        is_patch_gone = edits.lacks_edits(path, tracked.seen)
        if edits.is_from_git(path) or (is_patch_gone and not edits.had_unsaved_edit(path)):
            self._regenerated(path, carry=False)
            return
        doubt = f"{path} has changed, and no date in a banner tells whether MATLAB wrote it"
        choices = "run `cubuild patch` if you edited it, or `cubuild patch --regenerated` if not"
        if len(result.present) == len(known):
            if not action:
                edits.reporter.warning(f"{doubt}; {choices}")
        elif action:
            edits.back_up_lost_edit(path)
        else:
            yield Problem(f"{doubt}, and an earlier change to it is gone", choices)
            return
        edits.note_seen(path)

    def _regenerated(self, path: str, carry: bool) -> None:
        edits = self._edits
        seen = self._store.kept(edits.files[path].seen)
        carry = (
            carry and edits.had_unsaved_edit(path) and not would_drop_conflict(edits, path, seen)
        )
        if carry and edits.save_seen(path):
            edits.reporter.warning(
                f"{path} was regenerated over a hand edit, which is now saved in {patch_path(path)}"
            )
        else:
            edits.back_up_lost_edit(path)
        edits.reapply(path, edits.store.read(path))


def _first_committed(edits: HandEdits, path: str, date: bytes, start: str) -> bytes | None:
    """Return the oldest version with that date up to a commit, without the patch of its time."""
    for revision in edits.git.revisions(path, start):
        if (content := edits.git.committed(path, revision)) and banner_date(content) == date:
            with suppress(unified_diff.MalformedDiffError):  # also if there was no patch
                hunks = unified_diff.parse(edits.git.committed(patch_path(path), revision) or b"")
                return patching.revert(hunks, content)
            return content
    return None


def _before_edits(edits: HandEdits, path: str, committed: bytes) -> bytes:
    """Return committed code as it was first committed, since a later commit may be an edit."""
    git, date = edits.git, banner_date(committed)
    parents = (git.committed(path, revision) for revision in git.revisions(path, "HEAD")[-3:-1])
    is_changed = any(banner_date(each or b"") == date for each in parents)
    first = is_changed and _first_committed(edits, path, date, "HEAD")
    # The first commit may itself hold an early form of what the patch has now.
    return first if first and not patching.apply(edits.hunks(path), first).failed else committed


def _original_after_checkout(edits: HandEdits, path: str) -> bytes:
    """What was taken as generated may have held a committed edit, which this branch lacks."""
    git, original = edits.git, edits.store.kept(edits.files[path].original)
    date = banner_date(original)
    commit = git.first_commit_of(path, original) if date and edits.is_unsaved(path) else ""
    if not (first := commit and _first_committed(edits, path, date, commit)):
        return original
    is_reverted = line_diff.same_text(first, edits.store.read(path))
    return (
        first if is_reverted or not git.first_commit_of(path, original, on_head=True) else original
    )


def _is_completed(store: CodegenState, tracked: TrackedFile, content: bytes) -> bool:
    """Return whether the file was last seen while it was still being written or copied."""
    part = store.kept(tracked.original)
    if tracked.seen != tracked.expected or not content.startswith(part):
        return False
    depths = [each.count(b"{") - each.count(b"}") for each in (part, content)]
    has_trailer_now = any(each in content and each not in part for each in _TRAILERS)
    return not store.kept(tracked.seen) or depths[0] > depths[1] == 0 or has_trailer_now
