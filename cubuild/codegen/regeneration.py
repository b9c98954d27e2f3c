"""Keeps hand edits to code that is regenerated outside cubuild, as MATLAB's is.

The date in a banner names a generation. A change that keeps the date is a hand edit. A new date
is MATLAB's work or Git's, and an unsaved edit is carried over only if it is MATLAB's.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from cubuild.codegen import banner, line_diff, patching
from cubuild.codegen.added_headers import headers_of_edits, lacks_banner
from cubuild.codegen.banner import banner_date
from cubuild.codegen.edit_conflicts import patch_left_behind, refuse_unmerged
from cubuild.codegen.patches import HandEdits, patch_path
from cubuild.codegen.state import TrackedFile
from cubuild.util.errors import FailedError, Problem


class PatchChoice(Struct, frozen=True):
    """The user's choice in a `cubuild patch` command."""

    kind: Literal["save", "discard", "regenerated"]
    paths: Collection[str] = ()  # none means all

    def covers(self, path: str) -> bool:
        return not self.paths or path in self.paths


def reapply_edits(
    edits: HandEdits, paths: Sequence[str], missing: Sequence[str], choice: PatchChoice | None
) -> None:
    """Bring the records of one component up to date, and reapply the edits that MATLAB removed."""
    store, files = edits.store, edits.files
    edits.follow_moves(paths, banner_date)
    if conflicts := [q for p in paths if p in files for q in patch_left_behind(edits, p)]:
        raise FailedError(*conflicts)
    changed = {p for p in paths if p not in files or store.digest(p) != files[p].seen}
    refuse_unmerged(edits, sorted(changed))
    new = {path: banner_date(store.read(path)) for path in paths} if changed or choice else {}
    old = {p: _last_stamp(edits, p) for p in changed if p in files}
    redated = {p: files[p] for p, date in old.items() if date and new[p] and date != new[p]}
    is_dated = any(new.values())
    component = _EditTracker(edits, is_dated, bool(redated))
    is_same_generation = not redated and any(new.get(p) for p in paths if p in files)
    problems: list[Problem] = []
    unknown = []
    before = {path: files[path] for path in (*paths, *missing) if path in files}
    is_checkout = any(map(edits.is_from_git, old))
    for path in paths:
        action = choice.kind if choice and choice.covers(path) else None
        is_new = path in redated or (bool(redated) and not new[path] and path in changed)
        if choice and action == "regenerated" and is_dated and not (is_new or choice.paths):
            action = None  # its banner shows that any change is an edit
        if path not in files and is_same_generation and _is_handwritten(edits, path):
            edits.track_added(path)
            edits.note_seen(path)
        elif path not in files:
            unknown += [] if _track_new_file(edits, path, action) else [path]
        elif action == "regenerated" and edits.is_unsaved(path) and path not in changed:
            store.back_up(path, store.read(path))
            _adopt(edits, path)
        elif path in changed and (ambiguous := list(component.follow_change(path, action))):
            problems += ambiguous
            continue
        edits.follow_patch(path, discarding=action == "discard")
    has_not_run = is_same_generation or not changed
    problems += _removed_by_hand(edits, missing if has_not_run else (), choice)
    if problems:
        files.update(redated)  # the next command needs the same evidence
    else:
        dropped = choice.paths if choice and choice.kind == "discard" else ()
        gone = [path for path in missing if redated and path not in dropped]
        _add_committed_headers(edits, [*paths, *gone] if is_dated else (), gone, choice)
        for path in (each for each in missing if each not in dropped):
            _follow_removal(edits, path, bool(redated))
    _back_up_replaced(edits, before, is_checkout)
    if problems:
        raise FailedError(*problems)
    if choice and choice.kind == "save" and unknown and len(unknown) == len(paths):
        edits.reporter.warning(
            "cubuild had not seen this code before, so it takes it as generated. To save an edit "
            "that is in it, undo it, run `cubuild patch --regenerated FILE` and make it again"
        )


def _last_stamp(edits: HandEdits, path: str) -> bytes:
    """Return the date that the file last had. An edit may have removed its banner."""
    tracked, kept = edits.files[path], edits.store.kept
    return banner_date(kept(tracked.seen)) or banner_date(kept(tracked.original))


def _is_handwritten(edits: HandEdits, path: str) -> bool:
    """Return whether a new file is the user's, and neither a patch nor Git has it."""
    is_plain = lacks_banner(path, edits.store.read(path))
    return is_plain and not edits.hunks(path) and edits.git.committed(path) is None


def _back_up_replaced(edits: HandEdits, before: dict[str, TrackedFile], is_checkout: bool) -> None:
    """Back up earlier code. cubuild did not see it written, so any line of it may be the user's."""
    store, backups = edits.store, {}
    for path, old in before.items():
        new = edits.files.get(path)
        if new and new.original == old.original:
            continue
        original, seen = store.kept(old.original), store.kept(old.seen)
        if not original or (is_checkout and edits.git.has_object(path, seen)):
            continue
        if not (new and banner.same_but_for_date(original, store.kept(new.original))):
            backups[path] = store.back_up(path, seen)
    if backups:
        more = f" and {len(backups) - 1} more" if len(backups) > 1 else ""
        edits.reporter.warning(
            f"new code has replaced {min(backups)}{more}. cubuild cannot tell whether the old "
            "code was hand-edited before it first saw it. If so, copy the edit from "
            f"{os.path.commonpath(list(backups.values()))} and run `cubuild patch`"
        )


def _removed_by_hand(
    edits: HandEdits, missing: Sequence[str], choice: PatchChoice | None
) -> Iterator[Problem]:
    """Ask before writing an added file again. If the user moved it, it would hide the moved one."""
    for path in missing:
        is_chosen = choice and choice.kind != "save" and choice.covers(path)
        is_known = path in edits.files and edits.is_added_by_patch(path)
        if is_known and not (is_chosen or edits.has_git_moved(path)):
            yield Problem(
                f"{path}, which {patch_path(path)} adds, is gone, and MATLAB has not run since",
                f"drop the patch with `cubuild patch --discard {path}`, or write the file again "
                f"with `cubuild patch --regenerated {path}`",
            )


def _add_committed_headers(
    edits: HandEdits, paths: Collection[str], gone: Collection[str], choice: PatchChoice | None
) -> None:
    """Only when they are to be saved, or MATLAB has deleted them. Until then, Git has them."""
    saving = choice if choice and choice.kind == "save" else None
    for path in headers_of_edits(edits, paths) if gone or saving else ():
        if path in gone:
            seen = edits.store.kept(edits.files[path].seen)
            if content := edits.git.committed(path) if edits.has_git_moved(path) else seen:
                edits.track_added(path)
                edits.save(path, content)
        elif saving and saving.covers(path) and (edits.store.root / path).is_file():
            edits.track_added(path)
            edits.note_seen(path)


def _follow_removal(edits: HandEdits, path: str, is_regenerated: bool) -> None:
    """Forget a file that is no longer generated, and write again one that the user added."""
    tracked, kept = edits.files.get(path), edits.store.kept
    is_added = bool(tracked and not kept(tracked.original))
    if tracked and is_regenerated and not is_added and not edits.hunks(path):
        edits.back_up_lost_edit(path)
        del edits.files[path]
    elif tracked and is_added and is_regenerated and edits.had_unsaved_edit(path):
        if edits.has_git_moved(path):  # it may belong to another branch
            backup = edits.store.back_up(path, kept(edits.files.pop(path).seen))
            edits.reporter.warning(f"{path}, which you added, is gone; it is in {backup}")
        else:
            edits.save(path, kept(tracked.seen))
    if edits.is_added_by_patch(path) and edits.adopt(path, b""):
        edits.reporter.status(f"applied {patch_path(path)}")
        _take_later_commit(edits, path)


def _take_later_commit(edits: HandEdits, path: str) -> None:
    """An added file may have been changed and committed without `cubuild patch`."""
    git, committed = edits.git, edits.git.committed(path)
    is_patch_old = git.is_committed(patch_path(path), edits.patch_text(path))
    if committed and is_patch_old and git.is_in_history(path, edits.store.read(path)):
        edits.store.write(path, committed)
        edits.note_seen(path)


def _track_new_file(edits: HandEdits, path: str, action: str | None) -> bool:
    """Start tracking a file. Return whether Git had a version to compare it with."""
    content, committed = edits.store.read(path), edits.git.committed(path)
    if edits.is_added_by_patch(path) and lacks_banner(path, content):
        edits.rebase(path, b"")  # it may have been changed since it was saved
        return True
    is_comparable = (
        committed is not None
        and banner_date(committed) == banner_date(content)
        and action != "regenerated"
    )
    if committed is not None and is_comparable and banner_date(content):
        edits.rebase(path, committed)
        return True
    _adopt(edits, path)
    return is_comparable and edits.git.is_committed(path, content)


def _adopt(edits: HandEdits, path: str) -> None:
    if edits.adopt(path, edits.store.read(path)):
        edits.reporter.status(f"applied {patch_path(path)}")


class _EditTracker:
    def __init__(self, edits: HandEdits, is_dated: bool, is_redated: bool) -> None:
        self._edits, self._store, self._git = edits, edits.store, edits.git
        self._is_dated, self._is_redated = is_dated, is_redated

    def follow_change(self, path: str, action: str | None) -> Iterator[Problem]:
        """Record a change. If its author is unclear, yield a problem and change nothing."""
        edits, store = self._edits, self._store
        tracked, content = edits.files[path], store.read(path)
        old, new = _last_stamp(edits, path), banner_date(content)
        if action == "regenerated":
            self._regenerated(path, carry=True)
        elif not (new or store.kept(tracked.original)):
            self._edited(path, action)  # a file that the user added
        elif (new and old and new != old) or (self._is_redated and not (old and new)):
            yield from self._new_generation(path, action)
        elif self._is_dated or line_diff.same_text(content, store.kept(tracked.original)):
            self._edited(path, action)
        else:
            yield from self._undated(path, action)

    def _edited(self, path: str, action: str | None) -> None:
        edits, store = self._edits, self._store
        original = store.kept(edits.files[path].original)
        is_checkout = edits.is_from_git(path)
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
            is_old_commit = edits.has_git_moved(path) or not line_diff.same_text(committed, content)
            base = committed if is_old_commit else None
        if base is not None:
            edits.back_up_lost_edit(path)
            edits.rebase(path, base)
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
        if git.is_committed(path, seen):
            return True if git.position(path)[1] == edits.files[path].position[1] else None
        return False if git.has_object(path, seen) else None

    def _undated(self, path: str, action: str | None) -> Iterator[Problem]:
        edits, store = self._edits, self._store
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
        if not carry or edits.would_drop_conflict(path, seen):
            edits.back_up_lost_edit(path)
        elif edits.had_unsaved_edit(path):
            edits.save(path, seen)
            edits.reporter.warning(
                f"{path} was regenerated over a hand edit, which is now saved in {patch_path(path)}"
            )
        _adopt(edits, path)
