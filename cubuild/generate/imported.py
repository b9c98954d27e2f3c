"""Hand edits to code that is regenerated outside cubuild, as MATLAB's is.

Nobody says when that has happened, so a changed file is judged by the date in its banner, by
whether the files around it were written too, and by whether the known edits are still in it.
"""

from collections.abc import Mapping, Sequence
from statistics import median_high, median_low

from cubuild.generate import diffs
from cubuild.generate.edits import Edits, patch_of
from cubuild.generate.memory import Memory

_BANNER_BYTES = 4096
_ONE_RUN_NS = 2_000_000_000
_ONE_CHECKOUT_NS = 10_000_000_000
_COPY = ""  # the key for the date of cubuild's own records, which moves if the project is copied


def follow(edits: Edits, paths: Sequence[str], makefile: str | None, saving: bool = False) -> None:
    """Reapply the edits that regeneration removed, and remember the rest.

    While `saving`, an edit that is gone with no sign of regeneration was taken out on purpose.
    """
    memory, files = edits.memory, edits.files
    edits.follow_moves(paths)
    changed = [p for p in paths if p in files and memory.digest(p) != files[p].seen]
    stamps = {p: (_stamp(memory.kept(files[p].seen)), _stamp(memory.read(p))) for p in changed}
    redated = {path for path, (old, new) in stamps.items() if old and new and old != new}
    dates = _dates(memory, paths)
    earlier = memory.state.dates.get(makefile or paths[0], {}) if paths else {}
    is_copy = earlier.get(_COPY) != dates[_COPY]
    written = {p for p in paths if not is_copy and earlier.get(p, dates[p]) != dates[p]}
    # Nobody but a generator writes most files at once, and some of them with no change.
    swept = 2 * len(written) > len(paths) and not written <= stamps.keys()
    usual = median_high([dates[path] for path in written | redated] or [0])
    if not earlier:
        _warn_of_earlier_edits(edits, [path for path in paths if path not in files], dates, saving)
    for path in paths:
        if path not in files:
            _adopt(edits, path)
        elif path in redated or (path in stamps and (swept or (redated and not stamps[path][1]))):
            before = memory.kept(files[path].original)
            _regenerated(edits, path)
            if saving or dates[path] > usual + _ONE_RUN_NS:
                _warn_of_unseen_edit(edits, path, before)
        elif path in stamps:
            _changed(edits, path, makefile in written, saving)
        edits.follow_patch(path)
    if paths:
        memory.state.dates[makefile or paths[0]] = _dates(memory, paths)


def _dates(memory: Memory, paths: Sequence[str]) -> dict[str, int]:
    files = {_COPY: memory.marker, **{path: memory.root / path for path in paths}}
    return {path: file.stat().st_mtime_ns for path, file in files.items()}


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


def _warn_of_earlier_edits(
    edits: Edits, paths: Sequence[str], dates: Mapping[str, int], saving: bool
) -> None:
    """At first sight, as in a fresh checkout, only its date shows that a file was edited."""
    runs: dict[bytes, list[str]] = {}
    for path in paths:
        runs.setdefault(_stamp(edits.memory.read(path)), []).append(path)
    for run in (each for stamp, each in runs.items() if stamp):
        usual = median_low(dates[path] for path in run)
        for path in (each for each in run if dates[each] > usual + _ONE_CHECKOUT_NS):
            place = edits.memory.shelve(path, edits.memory.read(path))
            edits.reporter.warning(
                f"{path} is newer than the files generated with it. An edit made before cubuild "
                f"first saw it gets into no patch; a copy is in {place}"
            )
    if saving and paths:
        edits.reporter.warning(
            "cubuild had not seen this code before, so it takes it as generated. To save an edit "
            "that is in it already: undo it, run `cubuild patch`, and make it again"
        )


def _warn_of_unseen_edit(edits: Edits, path: str, earlier: bytes) -> None:
    original = edits.memory.kept(edits.files[path].original)
    if not diffs.same_text(*(diffs.STAMP.sub(b"", each) for each in (earlier, original))):
        place = edits.memory.shelve(path, edits.memory.read(path))
        edits.reporter.warning(
            f"{path} was regenerated since cubuild last saw it, so an edit made after that cannot "
            f"be told from generated code and gets into no patch; a copy is in {place}"
        )
