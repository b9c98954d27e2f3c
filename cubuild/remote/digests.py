"""Digests of local files, remembered so that unchanged data is not read on every command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cubuild.base.files import write_if_changed
from cubuild.base.ledger import STATE_FOLDER
from cubuild.engine.snapshot import Content, Snapshot


@contextmanager
def remembered_digests(root: Path, purpose: str) -> Iterator[Snapshot]:
    """Each purpose has a memory of its own, which holds the files that it last asked about."""
    file = root / STATE_FOLDER / "digests" / purpose
    snapshot = Snapshot(root)
    try:
        earlier = msgspec.msgpack.decode(file.read_bytes(), type=list[tuple[bytes, Content]])
    except (FileNotFoundError, ValueError):
        earlier = []
    snapshot.recall({os.fsdecode(path): content for path, content in earlier})
    try:
        yield snapshot
    finally:
        known = sorted((os.fsencode(path), each) for path, each in snapshot.contents.items())
        write_if_changed(file, msgspec.msgpack.encode(known))
