"""Hand edits to generated files: one patch for each file, under patches/."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable
from functools import cache

from msgspec.structs import replace

from cubuild.codegen import line_diff, patching, unified_diff
from cubuild.codegen.git import Git
from cubuild.codegen.state import CodegenState, TrackedFile, escape_path, unescape_path
from cubuild.util.errors import FailedError, InputError, Position, Problem
from cubuild.util.ledger import remove_empty_parents
from cubuild.util.reporter import Reporter

PATCHES_FOLDER = "patches"
SAVE_OR_DISCARD_HELP = (
    "keep it with `cubuild patch`, or drop it with `cubuild patch --discard FILE`"
)

_SUFFIX = ".patch"
_GIT_RULES = f"{PATCHES_FOLDER}/.gitignore"
_UNIGNORE = b"# Commit the patches, even of ignored folders.\n!*/\n!*.patch\n"
_KEPT_GENERATIONS = 8


def patch_path(path: str) -> str:
    return f"{PATCHES_FOLDER}/{escape_path(path)}{_SUFFIX}"


class HandEdits:
    def __init__(self, store: CodegenState, reporter: Reporter) -> None:
        self.store, self.reporter = store, reporter
        self.files, self.git = store.state.files, Git(store.root)
        self._has_left_alone = cache(
            lambda path, seen, since: self.git.has_left_alone(path, store.kept(seen), since)
        )
        self.superseded: set[str] = set()  # files of a folder that another has replaced
        self.left_over: set[str] = set()  # files that a newer generation does not use
        self.have_run: set[str] = set()  # the generators that this command has run

    def hunks(self, path: str) -> tuple[unified_diff.Hunk, ...]:
        """Return the saved hunks. Those that name no place get it from where they applied."""
        if not self.lacks_places(path):
            return self._written_hunks(path)
        store, digest, tracked = self.store, self._patch_digest(path), self.files.get(path)
        scoped = store.state.scoped
        if digest not in scoped and tracked and tracked.patch == digest and not tracked.conflict:
            hunks = patching.compare(store.kept(tracked.original), store.kept(tracked.expected))
            if hunks:
                scoped[digest] = store.keep(unified_diff.render(hunks))
        if digest in scoped:
            return unified_diff.parse(store.kept(scoped[digest]))
        return self._written_hunks(path)

    def lacks_places(self, path: str) -> bool:
        return not all(hunk.place for hunk in self._written_hunks(path))

    def _written_hunks(self, path: str) -> tuple[unified_diff.Hunk, ...]:
        text = self.patch_text(path)
        try:
            return unified_diff.parse(text) if text.strip() else ()
        except unified_diff.MalformedDiffError as error:
            where = Position(patch_path(path), error.line)
            remedy = "repair it, or restore it from version control"
            problem = Problem(f"the patch is damaged: {error.message}", remedy, where)
            raise InputError(problem) from None

    def patched_under(self, folder: str) -> list[str]:
        """Return the files that have a patch, even missing ones. `folder` may be one file."""
        top = self.store.root / PATCHES_FOLDER / escape_path(folder)
        prefix = "" if folder == "." else f"{folder}/"
        found = (each.relative_to(top).as_posix() for each in top.rglob(f"*{_SUFFIX}"))
        paths = sorted(unescape_path(prefix + name.removesuffix(_SUFFIX)) for name in found)
        return [folder] if self.patch_text(folder) else paths

    def strays(self, paths: Iterable[str]) -> list[str]:
        """Return missing patched files that may have moved to one of `paths`."""
        names = {posixpath.basename(path) for path in paths if not self.patch_text(path)}
        namesakes = (p for p in self.patched_under(".") if posixpath.basename(p) in names)
        return [path for path in namesakes if self._is_gone(path)]

    def follow_moves(self, paths: Iterable[str], generation: Callable[[bytes], bytes]) -> None:
        """Give a moved or copied file its record, and so its edits, saved or not."""
        if not (new := [path for path in paths if path not in self.files]):
            return
        store, names = self.store, set(map(posixpath.basename, new))
        gone = [p for p in self.files if posixpath.basename(p) in names and self._is_gone(p)]

        def identity(path: str, digest: str) -> tuple[str, bytes | str]:
            return posixpath.basename(path), generation(store.kept(digest)) or digest

        by_identity = {identity(path, self.files[path].seen): path for path in gone}
        for path in new if gone else ():
            if old := by_identity.pop(identity(path, store.keep_file(path)), None):
                self.files[path] = self.files.pop(old)
                self._move_patch(old, path)
        # The new file is of another generation. As a patch, the edit is reported as a conflict.
        for old in by_identity.values():
            if self.had_unsaved_edit(old) and not self.has_git_moved(old):
                self.save(old, store.kept(self.files[old].seen))

    def adopt(self, path: str, content: bytes, *, is_unedited: bool = False) -> bool:
        """Record `content` as newly generated and apply the patch. Return whether it changed."""
        result = self.record(path, content, is_unedited)
        if result.content != content or not (self.store.root / path).exists():
            self.store.write(path, result.content)
        return result.content != content

    def reapply(self, path: str, content: bytes) -> bool:
        """Like `adopt`, and say so if the patch was applied."""
        if is_applied := self.adopt(path, content):
            self.reporter.status(f"applied {patch_path(path)}")
        return is_applied

    def rebase(self, path: str, base: bytes) -> None:
        """Take `base` as generated, and keep what the file has beyond that as an unsaved edit."""
        content, hunks = self.store.read(path), self.hunks(path)
        present = self.record(path, base).present
        patched = patching.apply(hunks, content, skipped=set(present))
        # That edit may be in a hunk's way. An added file is the user's, whatever it holds.
        if base and (blocked := set(patched.failed).difference(present)):
            expected = self.store.keep(patching.apply(hunks, base, skipped=blocked).content)
            self.files[path] = replace(self.files[path], expected=expected, conflict=True)
        if patched.content != content:
            self.store.write(path, patched.content)
            self.reporter.status(f"applied {patch_path(path)}")
        self.note_seen(path)

    def record(
        self, path: str, generated: bytes, is_unedited: bool = False
    ) -> patching.ApplyResult:
        result, last = patching.apply(self.hunks(path), generated), self.files.get(path)
        original, expected = self.store.keep(generated), self.store.keep(result.content)
        # A hunk that is there already was applied earlier, unless the generator itself wrote it.
        if not (is_unedited or (last and last.original == original)):
            original = self.store.keep(patching.revert(result.present, generated))
        earlier = [d for d in (last.original, *last.earlier) if d != original] if last else []
        self.files[path] = TrackedFile(
            original,
            expected,
            expected,
            self._patch_digest(path),
            bool(result.failed),
            self.git.position(path),
            tuple(earlier[:_KEPT_GENERATIONS]),
            last.edited if last else (),
        )
        return result

    def has_git_moved(self, path: str) -> bool:
        """Return whether a checkout, stash, reset or pull may have written the file."""
        tracked = self.files[path]
        return tracked.position != self.git.position(path) and not self._has_left_alone(
            path, tracked.seen, tracked.position
        )

    def is_from_git(self, path: str) -> bool:
        """Return whether a checkout, stash, reset or pull has replaced the file that was seen."""
        return (
            (self.store.root / path).is_file()
            and self.store.digest(path) != self.files[path].seen
            and self.has_git_moved(path)
            and self.git.is_committed(path, self.store.read(path))
        )

    def may_be_from_git(self, path: str) -> bool:
        """Return whether Git may have brought another run's output, edited since or not."""
        store, git, tracked = self.store, self.git, self.files[path]
        if not (store.root / path).is_file() or store.digest(path) == tracked.seen:
            return False
        if not self.has_git_moved(path) or (committed := git.committed(path)) is None:
            return False
        known = map(store.kept, (tracked.original, tracked.expected, tracked.seen))
        return (
            line_diff.same_text(committed, store.read(path))
            or git.position(path)[1] != tracked.position[1]
            or not any(line_diff.same_text(committed, each) for each in known)
        )

    def had_unsaved_edit(self, path: str) -> bool:
        """Return whether the file had an unsaved edit when it was last seen."""
        seen, expected = self.files[path].seen, self.files[path].expected
        return seen != expected and not line_diff.same_text(*map(self.store.kept, (seen, expected)))

    def lacks_edits(self, path: str, version: str) -> bool:
        """Return whether a file has the generated lines in place of all that version's edits."""
        store = self.store
        made = patching.compare(store.kept(self.files[path].original), store.kept(version))
        if not made or not (store.root / path).is_file():
            return False
        result = patching.apply(made, store.read(path))
        return not (result.present or result.failed)

    def back_up_lost_edit(self, path: str) -> None:
        if self.had_unsaved_edit(path):
            backup = self.store.back_up(path, self.store.kept(self.files[path].seen))
            self.reporter.warning(f"an unsaved hand edit has left {path}; it is in {backup}")

    def is_unsaved(self, path: str) -> bool:
        tracked = self.files[path]
        if not (self.store.root / path).is_file() or self.store.digest(path) == tracked.expected:
            return False
        return not line_diff.same_text(self.store.read(path), self.store.kept(tracked.expected))

    def follow_patch(self, path: str, discarding: bool = False) -> None:
        """Bring a file into line with a patch that was changed, added or deleted."""
        tracked = self.files[path]
        if tracked.patch == self._patch_digest(path):
            return
        original = self.store.kept(tracked.original)
        if self._is_checked_out(path) and (self.is_unsaved(path) or self._fits(path)):
            self.rebase(path, original)
            return
        wanted = patching.apply(self.hunks(path), original).content
        if self.is_unsaved(path):
            if self._holds_new_patch(path, wanted):
                self.rebase(path, original)
                return
            if discarding:  # the caller drops the edit, and so applies the patch
                return
            message = f"{patch_path(path)} has changed, and {path} has an edit that is not saved"
            remedy = f"copy the edit, run `cubuild patch --discard {path}`, and make it again"
            raise FailedError(Problem(message, remedy))
        if tracked.expected != tracked.original:
            backup = self.store.back_up(path, self.store.kept(tracked.expected))
            how = "has changed" if self.patch_text(path) else "is gone"
            self.reporter.warning(f"{patch_path(path)} {how}; the earlier {path} is in {backup}")
        self._reset(path)

    def _holds_new_patch(self, path: str, wanted: bytes) -> bool:
        """Return whether an edited file has nothing of its old patch that the new one lacks."""
        tracked, content = self.files[path], self.store.read(path)
        old = patching.compare(*map(self.store.kept, (tracked.original, tracked.expected)))
        kept = patching.apply(old, wanted).present
        if any(hunk not in kept for hunk in patching.apply(old, content).present):
            return False
        return self._fits(path)

    def _fits(self, path: str) -> bool:
        return not patching.apply(self.hunks(path), self.store.read(path)).failed

    def _is_checked_out(self, path: str) -> bool:
        """Return whether both the file and its patch, or the lack of one, are as committed."""
        return (
            (self.store.root / path).is_file()
            and self.git.is_committed(path, self.store.read(path))
            and line_diff.same_text(
                self.git.committed(patch_path(path)) or b"", self.patch_text(path)
            )
        )

    def save(self, path: str, content: bytes) -> None:
        """Write the diff from the generated file to `content` as its patch."""
        tracked = self.files[path]
        original = self.store.kept(tracked.original)
        if not (line_diff.is_text(original) and line_diff.is_text(content)):
            message = f"{path} was changed, but a patch can hold only text"
            remedy = f"keep your version under another name, then `cubuild patch --discard {path}`"
            raise InputError(Problem(message, remedy))
        body = unified_diff.render(patching.compare(original, content))
        is_own = tracked.patch == self._patch_digest(path) and not self.lacks_places(path)
        is_own = is_own and not tracked.conflict
        hunks = self.hunks(path) if is_own else ()
        if not (is_own and body) or len(patching.apply(hunks, content).present) < len(hunks):
            for backup in self.back_up_patch(path):
                if tracked.conflict:
                    self.reporter.status(f"the patch that had the conflict is now {backup}")
        if body:
            name = os.fsencode(path)
            old = b"a/" + name if original else b"/dev/null"
            self._write_patch(path, b"--- %s\n+++ b/%s\n%s" % (old, name, body))
        digest = self.store.keep(content)
        self.files[path] = replace(
            tracked,
            expected=digest,
            seen=digest,
            patch=self._patch_digest(path),
            conflict=False,
            is_unclear=False,
            position=self.git.position(path),
        )

    def save_seen(self, path: str) -> bool:
        """Save the edit that was last seen. Return False if it does not fit a changed patch."""
        tracked, kept = self.files[path], self.store.kept
        content = kept(tracked.seen)
        if tracked.patch != self._patch_digest(path):
            patched = patching.apply(self.hunks(path), kept(tracked.original))
            edited = patching.apply(self.unsaved_hunks(path), patched.content)
            if patched.failed or edited.failed:
                return False
            content = edited.content
        self.save(path, content)
        return True

    def unsaved_hunks(self, path: str) -> tuple[unified_diff.Hunk, ...]:
        tracked = self.files[path]
        return patching.compare(self.store.kept(tracked.expected), self.store.kept(tracked.seen))

    def is_added_by_patch(self, path: str) -> bool:
        hunks = self.hunks(path)
        return bool(hunks) and not any(hunk.marked(b" -") for hunk in hunks)

    def discard(self, path: str) -> list[str]:
        """Drop the unsaved edit; if there is none, the patch. Return the backup paths."""
        if path not in self.files or not (self.store.root / path).is_file():
            self.files.pop(path, None)
            return self.back_up_patch(path)
        if self.is_unsaved(path):
            backups = [self.store.back_up(path, self.store.read(path))]
        else:
            backups = self.back_up_patch(path)
        self._reset(path)
        return backups

    def track_added(self, path: str) -> None:
        """Count a file that the user put among generated ones as an edit of an empty one."""
        empty = self.store.keep(b"")
        self.files[path] = TrackedFile(empty, empty, empty)

    def note_seen(self, path: str) -> None:
        tracked, seen = self.files[path], self.store.keep_file(path)
        is_edit = seen != tracked.expected and not tracked.is_unclear
        latest = [(tracked.original, seen)] if is_edit else []
        edited = tuple(dict.fromkeys([*latest, *tracked.edited]))[:_KEPT_GENERATIONS]
        self.files[path] = replace(
            tracked,
            seen=seen,
            position=self.git.position(path),
            edited=edited,
            index_entry=self.git.index_entry(path) if is_edit else "",
            is_unclear=tracked.is_unclear and self.is_unsaved(path),
        )

    def watch(self, paths: Iterable[str], watch: Callable[[str], None]) -> None:
        root = self.store.root
        watch(str(root / PATCHES_FOLDER))
        for path in (*(root / each for each in paths), *(root / PATCHES_FOLDER).rglob("*")):
            watch(str(path))

    def _is_gone(self, path: str) -> bool:
        return path in self.superseded or not (self.store.root / path).exists()

    def _reset(self, path: str) -> None:
        original = self.store.kept(self.files[path].original)
        self.store.write(path, original)
        if not self.adopt(path, original) and not original:
            (self.store.root / path).unlink()  # it was added by hand
            del self.files[path]

    def _write_patch(self, path: str, text: bytes) -> None:
        self.store.write(patch_path(path), text)
        self.show_to_git(path)

    def show_to_git(self, path: str) -> None:
        """A rule such as `codegen/` also matches that folder of patches, and may be yet to come."""
        rules = self.store.root / _GIT_RULES
        own = rules.read_bytes() if rules.is_file() else b""
        if not all(line in own for line in _UNIGNORE.splitlines()) and (
            self.git.committed(path) is None or self.git.is_ignored(patch_path(path))
        ):
            self.store.write(_GIT_RULES, _UNIGNORE + own)

    def _move_patch(self, old: str, new: str) -> None:
        if not (text := self.patch_text(old)) or self.patch_text(new):
            return
        for side in (b"--- a/", b"+++ b/"):
            text = text.replace(side + os.fsencode(old), side + os.fsencode(new), 1)
        self._write_patch(new, text)
        if self.files[new].patch == self._patch_digest(old):
            self.files[new] = replace(self.files[new], patch=self._patch_digest(new))
        self.back_up_patch(old)
        self.reporter.status(f"{patch_path(old)} is now {patch_path(new)}")

    def back_up_patch(self, path: str) -> list[str]:
        if not (text := self.patch_text(path)):
            return []
        backup = self.store.back_up(patch_path(path), text)
        (self.store.root / patch_path(path)).unlink()
        rules = self.store.root / _GIT_RULES
        if rules.is_file() and rules.read_bytes() == _UNIGNORE and not self.patched_under("."):
            rules.unlink()
        remove_empty_parents(self.store.root, patch_path(path))
        return [backup]

    def patch_text(self, path: str) -> bytes:
        file = self.store.root / patch_path(path)
        return file.read_bytes() if file.is_file() else b""

    def _patch_digest(self, path: str) -> str:
        text = self.patch_text(path).replace(b"\r\n", b"\n")
        return hashlib.sha256(text).hexdigest() if text else ""
