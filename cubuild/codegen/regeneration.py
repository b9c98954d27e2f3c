"""Keeps hand edits to code that is regenerated outside cubuild, as MATLAB's is."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from cubuild.codegen import banner, line_diff
from cubuild.codegen.added_headers import headers_of_edits, lacks_banner
from cubuild.codegen.banner import banner_date
from cubuild.codegen.changed_files import ChangedFiles, last_date
from cubuild.codegen.edit_conflicts import refuse_left_behind, refuse_unmerged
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
    refuse_left_behind(edits, filter(files.__contains__, (*paths, *missing)))
    changed = {p for p in paths if p not in files or store.digest(p) != files[p].seen}
    refuse_unmerged(edits, sorted(changed))
    new = {path: banner_date(store.read(path)) for path in paths} if changed or choice else {}
    redated = _redated(edits, {path: new[path] for path in changed if path in files})
    component = ChangedFiles(edits, new, bool(redated))
    is_dated = component.is_dated
    is_same_generation = not redated and any(new.get(p) for p in paths if p in files)
    before = {path: files[path] for path in (*paths, *missing) if path in files}
    is_checkout = any(map(edits.is_from_git, changed & files.keys()))
    problems: list[Problem] = []
    unknown = []
    for path in paths:
        action = choice.kind if choice and choice.covers(path) else None
        is_new = path in redated or (bool(redated) and not new[path] and path in changed)
        if choice and action == "regenerated" and is_dated and not (is_new or choice.paths):
            action = None  # its banner shows that any change is an edit
        if path not in files and is_same_generation and _is_handwritten(edits, path):
            edits.track_added(path)
            edits.note_seen(path)
        elif path not in files and not _start_from_commit(edits, path, action, new):
            unknown += [] if _track_new_file(edits, path, action) else [path]
        elif path not in changed:
            component.follow_unchanged(path, action)
        elif ambiguous := list(component.follow_change(path, action)):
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
            _follow_removal(edits, path, bool(redated), may_have_run=bool(changed) and not is_dated)
    _back_up_replaced(edits, before, is_checkout)
    if problems:
        raise FailedError(*problems)
    if choice and choice.kind == "save" and unknown and len(unknown) == len(paths):
        edits.reporter.warning(
            "cubuild had not seen this code before, so it takes it as generated. To save an edit "
            "that is in it, undo it, run `cubuild patch --regenerated FILE` and make it again"
        )


def _redated(edits: HandEdits, dates: Mapping[str, bytes]) -> dict[str, TrackedFile]:
    """Return the records of the files whose dates show another generation."""
    store = edits.store
    paths = (p for p, date in dates.items() if date and last_date(edits, p) not in (b"", date))
    redated = {path: edits.files[path] for path in sorted(paths)}
    versions = [(store.kept(tracked.seen), store.read(path)) for path, tracked in redated.items()]
    return {} if banner.is_replacement(versions) else redated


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
            is_new_code = new and old.seen == new.original  # at first it looked like an edit
            backups[path] = store.back_up(path, store.kept(old.expected) if is_new_code else seen)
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


def _follow_removal(
    edits: HandEdits, path: str, is_regenerated: bool, *, may_have_run: bool
) -> None:
    """Forget a file that is no longer generated, and write again one that the user added."""
    tracked, kept = edits.files.get(path), edits.store.kept
    is_added = bool(tracked and not kept(tracked.original))
    if tracked and (is_regenerated or may_have_run) and not is_added and not edits.hunks(path):
        edits.back_up_lost_edit(path)
        del edits.files[path]
    elif tracked and is_added and is_regenerated and edits.had_unsaved_edit(path):
        if edits.has_git_moved(path):  # it may belong to another branch
            backup = edits.store.back_up(path, kept(edits.files.pop(path).seen))
            edits.reporter.warning(f"{path}, which you added, is gone; it is in {backup}")
        else:
            edits.save(path, kept(tracked.seen))
    if edits.is_added_by_patch(path) and edits.reapply(path, b""):
        _take_later_commit(edits, path)


def _take_later_commit(edits: HandEdits, path: str) -> None:
    """An added file may have been changed and committed without `cubuild patch`."""
    git, committed = edits.git, edits.git.committed(path)
    is_patch_old = git.is_committed(patch_path(path), edits.patch_text(path))
    if committed and is_patch_old and git.is_in_history(path, edits.store.read(path)):
        edits.store.write(path, committed)
        edits.note_seen(path)


def _start_from_commit(
    edits: HandEdits, path: str, action: str | None, dates: Mapping[str, bytes]
) -> bool:
    """Record a changed file with no date as last seen in the last commit, unless MATLAB has run."""
    git = edits.git
    if dates[path] or action == "regenerated" or edits.is_added_by_patch(path):
        return False
    committed = git.committed(path)
    if not committed or line_diff.same_text(committed, edits.store.read(path)):
        return False
    if any(banner_date(git.committed(p) or b"") != date for p, date in dates.items() if date):
        return False
    edits.record(path, committed)
    return True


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
    edits.reapply(path, edits.store.read(path))
    return is_comparable and edits.git.is_committed(path, content)
