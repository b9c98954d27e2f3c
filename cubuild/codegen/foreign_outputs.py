"""A generator's outputs that cubuild did not write: edited, from Git, or from a run by hand."""

from collections.abc import Collection, Iterable
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from cubuild.codegen.banner import banner_date, same_but_for_date
from cubuild.codegen.line_diff import Merge, is_text, merge, same_text
from cubuild.codegen.patches import HandEdits
from cubuild.codegen.patching import apply
from cubuild.codegen.state import TrackedFile
from cubuild.cpp.directives import split_source
from cubuild.project.sources import is_header, language_of


def back_up_removed_edit(edits: HandEdits, path: str) -> None:
    """Back up an unsaved edit that was seen, if it is now neither in the file nor in Git."""
    tracked = edits.files[path]
    if not edits.had_unsaved_edit(path):
        return
    is_gone = not edits.is_unsaved(path) or edits.lacks_edits(path, tracked.seen)
    if is_gone or edits.may_be_from_git(path):
        if not edits.git.has_object(path, edits.store.kept(tracked.seen)):
            edits.back_up_lost_edit(path)
        edits.files[path] = replace(tracked, seen=tracked.expected, is_unclear=False)


def is_as_generated(edits: HandEdits, path: str, content: bytes) -> bool:
    original = edits.store.kept(edits.files[path].original)
    return bool(original) and same_but_for_date(content, original)


def is_new_change(edits: HandEdits, path: str) -> bool:
    """Return whether a file has changed since it was last seen, and not only back."""
    store, tracked = edits.store, edits.files[path]
    if not edits.is_unsaved(path) or store.digest(path) == tracked.seen:
        return False
    return not same_text(store.read(path), store.kept(tracked.original))


def follow_change(edits: HandEdits, path: str, saving: bool, inputs: Iterable[str] = ()) -> None:
    """Handle a file that differs from a generator's known output for these `inputs`."""
    tracked, content = edits.files[path], edits.store.read(path)
    # While saving, the user may mean to remove the patch.
    if is_as_generated(edits, path, content) and not (saving and edits.hunks(path)):
        edits.reapply(path, content)
        return
    if is_new_change(edits, path) and _is_earlier_output(edits, path, content):
        edits.files[path] = replace(tracked, is_unclear=True)
    elif not edits.had_unsaved_edit(path):
        dates = {banner_date(content), banner_date(edits.store.kept(tracked.seen))}
        is_unclear = len(dates - {b""}) > 1 or edits.lacks_edits(path, tracked.expected)
        if not is_unclear and is_new_change(edits, path):
            # `git restore` leaves no trace but the content.
            is_committed = edits.git.is_committed(path, content)
            is_restored = not saving if is_committed else edits.git.is_in_history(path, content)
            is_unclear = is_restored or _is_older_than(edits.store.root, path, inputs)
        edits.files[path] = replace(tracked, is_unclear=is_unclear)
        if not (saving or is_unclear):
            edits.reporter.status(f"{path} has a hand edit; `cubuild patch` saves it")
    edits.note_seen(path)


def _is_earlier_output(edits: HandEdits, path: str, content: bytes) -> bool:
    hunks = edits.hunks(path)
    return any(
        same_but_for_date(content, each) or same_but_for_date(content, apply(hunks, each).content)
        for each in map(edits.store.kept, edits.files[path].earlier)
    )


def _is_older_than(root: Path, path: str, inputs: Iterable[str]) -> bool:
    """If so, it may be from a run by hand, on inputs that were changed back afterwards."""
    written = (root / path).stat().st_mtime_ns
    return any((root / each).stat().st_mtime_ns > written for each in inputs)


class ChangedOutputs:
    """Changed files of a generator that is due. Only its run tells an edit from a run by hand."""

    def __init__(self, edits: HandEdits, paths: Iterable[str]) -> None:
        self._edits, self._store = edits, edits.store
        self._found = {path: self._store.read(path) for path in paths}
        self._changed = [
            p for p, found in self._found.items() if not is_as_generated(edits, p, found)
        ]
        self.unseen = [path for path in self._changed if is_new_change(edits, path)]
        self.edited = [path for path in self._changed if path not in self.unseen]
        self.overwritten: list[str] = []  # the edited files that the run wrote differently
        self._from_run: dict[str, Merge] = {}

    def compare_with_run(self, written: Collection[str], before: Collection[str]) -> None:
        """Add to `edited` the files that are edits of the last run's output."""
        edits, store = self._edits, self._store
        merges = {}
        for path in filter(written.__contains__, self.unseen):
            versions = store.kept(edits.files[path].original), store.read(path), self._found[path]
            if all(map(is_text, versions)) or versions[1] == versions[2]:
                merges[path] = merge(*versions)
        had_new_file = any(path in before and path not in edits.files for path in written)
        was_run = had_new_file or not all(each.lacks_all for each in merges.values())
        self._from_run = {
            p: each
            for p, each in merges.items()
            if not each.lacks_all or (was_run and each.has_all)
        }
        self.edited += [path for path in self.unseen if path not in self._from_run]
        self.overwritten = [
            path
            for path in self.edited
            if not same_but_for_date(
                store.kept(edits.files[path].original), store.read(path) if path in written else b""
            )
        ]
        for path in self._from_run:
            seen = edits.unsaved_hunks(path)
            if len(apply(seen, self._found[path]).present) < len(seen):
                edits.back_up_lost_edit(path)

    def restore_later_edits(self) -> None:
        """Put into the adopted files what was changed in them after the run by hand."""
        edits = self._edits
        for path, merged in self._from_run.items():
            original = self._store.kept(edits.files[path].original)
            if merged.has_all and not apply(edits.hunks(path), merged.content).failed:
                self._store.write(path, merged.content)
                edits.rebase(path, original)
            else:
                reconcile(edits, path, merged.content, None)

    def note_rollback(self) -> None:
        """Record what is known of the files, which are as they were found again."""
        files = self._edits.files
        for path in self.unseen:
            if path in self.edited:
                follow_change(self._edits, path, saving=True)
            else:
                files[path] = replace(files[path], is_unclear=True)


def follow_checkout(edits: HandEdits, path: str) -> None:
    """Handle a file that Git replaced, when the generator need not run."""
    tracked, found = edits.files[path], edits.store.read(path)
    edits.adopt(path, edits.store.kept(tracked.original))
    edits.store.write(path, edits.store.kept(edits.files[path].expected))
    reconcile(edits, path, found, tracked)


def reconcile(edits: HandEdits, path: str, found: bytes, last: TrackedFile | None) -> None:
    """Decide between the generator's version, now in the file, and the one `found` there before."""
    store, tracked = edits.store, edits.files[path]
    versions = [store.kept(each) for each in (tracked.original, tracked.expected)]
    if any(same_but_for_date(found, each) for each in versions):
        _take_as_generated(edits, path, found)
        return
    is_new_code = not last or last.original != tracked.original
    if is_new_code and any(same_text(found, store.kept(each)) for each in tracked.earlier):
        backup = store.back_up(path, found)
        edits.reporter.warning(f"{path} was an earlier output of its generator; it is in {backup}")
        return
    edited = [store.kept(seen) for base, seen in tracked.edited if base == tracked.original]
    pairs = product([found, *_bases_in_git(edits, path, found, last)], [*versions, *edited])
    is_edit = any(same_text(*pair) for pair in pairs)
    if not (is_edit or is_text(found)):  # no patch could hold the difference
        backup = store.back_up(path, found)
        edits.reporter.warning(f"its generator replaced {path}; the old one is in {backup}")
        return
    if not is_edit and any(_is_same_code(path, found, each) for each in versions):
        edits.reporter.warning(
            f"{path} has comments that its generator does not write, and its next run drops "
            f"them; a copy is in {store.back_up(path, found)}"
        )
        _take_as_generated(edits, path, found)
        return
    store.write(path, found)
    edits.rebase(path, versions[0])
    if not is_edit:  # it must not count as a known edit after the next checkout
        edits.files[path] = replace(edits.files[path], edited=tracked.edited, is_unclear=True)


def _bases_in_git(
    edits: HandEdits, path: str, found: bytes, last: TrackedFile | None
) -> list[bytes]:
    """Return the versions of which `found` may be an edit. `last` is the file's earlier record."""
    git, kept = edits.git, edits.store.kept
    bases = [git.committed(path)]
    if last:
        if not merge(kept(last.original), kept(edits.files[path].original), found).has_all:
            return []  # it may still be the earlier run's output
        if (stash := last.position[1]) and stash != git.position(path)[1]:
            popped = git.committed(path, stash)
            bases += [popped] if popped != git.committed(path, f"{stash}^") else []
    return list(filter(None, bases))


def _take_as_generated(edits: HandEdits, path: str, content: bytes) -> None:
    edits.store.write(path, content)  # so that Git sees no change
    edits.adopt(path, content)


def _is_same_code(path: str, first: bytes, second: bytes) -> bool:
    """Ignore comments, in which generators write times, paths and user names."""
    is_code = bool(language_of(path)) or is_header(path)
    return is_code and _without_comments(first) == _without_comments(second)


def _without_comments(source: bytes) -> list[str]:
    pieces = (p if isinstance(p, str) else f"#{p.name} {p.body}" for p in split_source(source))
    lines = (line.strip() for piece in pieces for line in piece.splitlines())
    return list(filter(None, lines))
