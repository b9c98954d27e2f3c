"""Hand edits to code that is regenerated outside cubuild, as MATLAB's is.

Nobody says when that has happened, so a changed file is judged by the date in its banner and by
whether the known edits are still in it.
"""

from collections.abc import Sequence

from cubuild.generate import diffs
from cubuild.generate.edits import Edits, patch_of

_BANNER_BYTES = 4096
_ONE_RUN_NS = 10_000_000_000


def follow(edits: Edits, paths: Sequence[str], makefile: str | None, saving: bool = False) -> None:
    """Reapply the edits that regeneration removed, and remember the rest.

    While `saving`, an edit that is gone with no sign of regeneration was taken out on purpose.
    """
    memory, files = edits.memory, edits.files
    changed = [p for p in paths if p in files and memory.digest(p) != files[p].seen]
    stamps = {p: (_stamp(memory.kept(files[p].seen)), _stamp(memory.read(p))) for p in changed}
    redated = {path for path, (old, new) in stamps.items() if old and new and old != new}
    written = (memory.root / makefile).stat().st_mtime_ns if makefile else 0
    rewritten = memory.state.makefiles.get(makefile or "", written) != written
    for path in paths:
        if path not in files:
            _adopt(edits, path)
        elif path in redated or (path in stamps and redated and not stamps[path][1]):
            _regenerated(edits, path)
            if written and (memory.root / path).stat().st_mtime_ns > written + _ONE_RUN_NS:
                _warn_of_unseen_edit(edits, path)
        elif path in stamps:
            _changed(edits, path, rewritten, saving)
        edits.follow_patch(path)
    if makefile:
        memory.state.makefiles[makefile] = written


def _stamp(content: bytes) -> bytes:
    match = diffs.STAMP.search(content[:_BANNER_BYTES])
    return match[0].strip() if match else b""


def _adopt(edits: Edits, path: str) -> None:
    if edits.adopt(path, edits.memory.read(path)):
        edits.reporter.status(f"applied {patch_of(path)}")


def _regenerated(edits: Edits, path: str) -> None:
    tracked, memory = edits.files[path], edits.memory
    seen = memory.kept(tracked.seen)
    if not diffs.same_text(seen, memory.kept(tracked.expected)):
        edits.save(path, seen)
        edits.reporter.warning(
            f"{path} was regenerated over a hand edit, which is now saved in {patch_of(path)}"
        )
    _adopt(edits, path)


def _changed(edits: Edits, path: str, rewritten: bool, saving: bool) -> None:
    """The banner says nothing. `rewritten` is whether the makefile was written again."""
    tracked, memory = edits.files[path], edits.memory
    content, seen = memory.read(path), memory.kept(tracked.seen)
    hunks = diffs.compare(memory.kept(tracked.original), seen)
    result = diffs.apply(hunks, content)
    if not hunks or result.present or (saving and not rewritten):
        edits.note_seen(path)
    elif rewritten:
        _regenerated(edits, path)
    elif any(diffs.has_traces(hunk, content) for hunk in result.failed):
        edits.note_seen(path)
    else:
        if not diffs.same_text(seen, memory.kept(tracked.expected)):
            place = memory.shelve(path, seen)
            edits.reporter.warning(f"an unsaved hand edit is gone from {path}; it is in {place}")
        if edits.hunks(path):
            _adopt(edits, path)
        else:
            edits.note_seen(path)


def _warn_of_unseen_edit(edits: Edits, path: str) -> None:
    place = edits.memory.shelve(path, edits.memory.read(path))
    edits.reporter.warning(
        f"{path} changed after it was regenerated and before cubuild saw it, so a new edit in it "
        f"cannot be told from generated code and will not be in a patch; a copy is in {place}"
    )
