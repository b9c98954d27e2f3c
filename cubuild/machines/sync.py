"""Synchronizes a FileSet to a folder on a machine, sending the changes as one tar stream.

The folder keeps a journal of what was put there, and nothing else in it is ever deleted. Every
file is given a fixed date, so a file with another date was touched there. No clock is read.
"""

import hashlib
import os
import posixpath
import re
import socket
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cubuild.machines.model import Machine
from cubuild.machines.tar_stream import is_executable
from cubuild.project.model import Project
from cubuild.util.archive import ArchiveMember, FileSet, member_date, tar_blocks
from cubuild.util.reporter import Progress, Reporter
from cubuild.util.snapshot import FileSnapshot
from cubuild.util.text import pluralize

_MTIME = 1
_DIGITS = 24
_FOLDER, _UNKNOWN, _GONE = "folder", "unknown", "gone"  # in the journal, in place of a digest
_LINK = "link "  # followed by its text
_LONG_TRANSFER = 20 << 20

# The lock makes a retry wait for what a lost link left running.
ENTER_FOLDER_SCRIPT = """
mkdir -p -- "$1/.cubuild" && cd -- "$1" && exec 9>>.cubuild/lock || exit
! command -v flock >/dev/null || flock 9
"""
_READ_STATE = rf"""{ENTER_FOLDER_SCRIPT}
pwd -P
journal() {{ for file in .cubuild/sent .cubuild/claim.*; do cat "$file"; echo; done 2>/dev/null; }}
journal
journal | cut -s -f 2 | sort -u | tr '\n' '\0' |
    xargs -0 -r stat -c "$(printf '%%Y %%s %%A\t%%n\tstat')" -- 2>/dev/null
exit 0
"""
# Children come before their folder, which stays if it holds anything else.
_DELETE = rf"""{ENTER_FOLDER_SCRIPT}
xargs -0 -r sh -c 'for name; do
    if [ -d "$name" ]; then rmdir -- "$name" 2>/dev/null; else rm -f -- "$name" || exit; fi
done; exit 0' sh
"""
# The stream starts with a claim on the names that follow, and ends with their digests.
_RECEIVE = rf"""{ENTER_FOLDER_SCRIPT}
rm -f .cubuild/done && tar -xof - || exit
cd .cubuild || exit
if [ "$2" = whole ]; then mv done sent; else cat done >>sent; fi && rm -f done claim.*
"""


@dataclass(frozen=True)
class RemoteFolder:
    folder: str  # absolute
    owned: Mapping[str, str]  # by name: a digest if it is still as it was sent
    lines: int  # of the journal


@dataclass(frozen=True)
class SyncResult:
    sent: tuple[str, ...]
    deleted: tuple[str, ...]


def project_folder(machine: Machine, project: Project, purpose: str) -> str:
    """Return a remote folder for this checkout alone, so colleagues can share a board's account."""
    owner = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{project.root}")).hexdigest()[:10]
    name, leaf = (re.sub(r"[^\w.+-]", "_", each) for each in (project.file.name, purpose))
    return f"{machine.work_folder}/{name}-{owner}/{leaf}"


def read_remote_folder(machine: Machine, folder: str) -> RemoteFolder:
    path, *lines = machine.script(_READ_STATE, folder, doing=f"use the folder {folder}").split("\n")
    rows = [row for line in lines if len(row := line.split("\t")) == 3]
    present = {name: state for state, name, end in rows if end == "stat"}
    # A line without its final dot was cut short.
    journal = [(name, entry) for entry, name, end in rows if end == "."]
    journal = [row for row in journal if {"", ".", ".."}.isdisjoint(row[0].split("/"))]
    owned = {
        name: entry if _is_intact(name, entry, present.get(name)) else _UNKNOWN
        for name, entry in dict(journal).items()
        if entry != _GONE
    }
    return RemoteFolder(path, owned, len(journal))


def sync(
    machine: Machine, found: RemoteFolder, content: FileSet, local: FileSnapshot, reporter: Reporter
) -> SyncResult:
    """Send and delete what differs. No command runs if nothing has changed."""
    folders = {each for name in content.files for each in _parents(name)}
    folders |= {each for name in content.folders for each in (name, *_parents(name))}
    wanted = dict.fromkeys(sorted(folders), _FOLDER)
    wanted |= {name: _entry_of(file, local) for name, file in content.files.items()}
    wanted |= {name: f"{_LINK}{text}" for name, text in content.links.items()}
    changed = [name for name, entry in wanted.items() if found.owned.get(name) != entry]
    gone = sorted(found.owned.keys() - wanted.keys(), reverse=True)
    if gone:
        names = "".join(f"{name}\0" for name in gone).encode()
        machine.script(_DELETE, found.folder, doing="delete old files", stdin=names)
    sent = tuple(name for name in changed if name in content.files)
    size = sum(int(wanted[name].rpartition(" ")[2]) for name in sent)
    if changed or gone:
        whole = found.lines > 2 * len(wanted) + 100
        entries = wanted if whole else dict.fromkeys(gone, _GONE) | {n: wanted[n] for n in changed}
        shown = reporter if size > _LONG_TRANSFER else Reporter()
        with shown.progress(f"sending to {machine.name}", size, "bytes") as progress:
            stream = tar_blocks(_members(content, changed, entries, progress))
            mode = "whole" if whole else "part"
            machine.script(_RECEIVE, found.folder, mode, doing="store the files", stdin=stream)
    if sent:
        reporter.status(f"sent {pluralize(len(sent), 'file')} to {machine.name}")
    return SyncResult(sent, tuple(gone))


def _members(
    content: FileSet, changed: list[str], entries: Mapping[str, str], progress: Progress
) -> Iterator[ArchiveMember]:
    done = dict(entries)
    claim = _journal(dict.fromkeys(changed, _UNKNOWN))
    yield ArchiveMember(f".cubuild/claim.{uuid.uuid4().hex}", claim)
    for name in changed:
        if (file := content.files.get(name)) is None:
            yield ArchiveMember(name, None, mtime=_MTIME, link=content.links.get(name, ""))
            continue
        # What counts is what was sent: the file may have been saved again since it was hashed.
        sent, date = _SentDigest(progress), member_date(name, entries[name], _MTIME)
        yield ArchiveMember(name, file, is_executable(file), date, sent.add, _is_private(file))
        done[name] = _entry(sent.digest.hexdigest(), file, sent.size)
    yield ArchiveMember(".cubuild/done", _journal(done))


class _SentDigest:
    def __init__(self, progress: Progress) -> None:
        self.digest, self.size, self._progress = hashlib.sha256(), 0, progress

    def add(self, block: bytes) -> None:
        self.digest.update(block)
        self.size += len(block)
        self._progress.advance(len(block))


def _entry_of(file: Path | bytes, local: FileSnapshot) -> str:
    if isinstance(file, bytes):
        return _entry(hashlib.sha256(file).hexdigest(), file, len(file))
    return _entry(local.digest(str(file)), file, file.stat().st_size)


def _entry(digest: str, file: Path | bytes, size: int) -> str:
    return f"{digest[:_DIGITS]}{'p' * _is_private(file)}{'x' * is_executable(file)} {size}"


def _is_private(file: Path | bytes) -> bool:
    return isinstance(file, Path) and not file.stat().st_mode & 0o077


def _is_intact(name: str, entry: str, state: str | None) -> bool:
    if state is None:
        return False
    date, size, mode = state.split(" ")
    if entry == _FOLDER:
        return mode[0] != "-"
    if entry.startswith(_LINK):
        return (date, mode[0]) == (str(_MTIME), "l")
    digest, _, sent_size = entry.partition(" ")
    # The machine's umask decides the other bits.
    has_mode = mode.startswith("-rwx" if "x" in digest else "-rw-")
    is_exposed = "p" in digest and mode[4:10] != "------"
    is_same = size == sent_size and date == str(member_date(name, digest, _MTIME))
    return is_same and has_mode and not is_exposed


def _journal(entries: Mapping[str, str]) -> bytes:
    return "".join(["\n", *(f"{entry}\t{name}\t.\n" for name, entry in entries.items())]).encode()


def _parents(name: str) -> Iterable[str]:
    while name := posixpath.dirname(name):
        yield name
