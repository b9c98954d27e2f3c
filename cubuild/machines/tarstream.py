"""Many files as one stream, which any `tar` reads or writes."""

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.base.files import staged

_BLOCK = 1 << 18


@dataclass(frozen=True)
class Member:
    name: str
    content: Path | bytes | None  # None for a folder
    executable: bool = False
    mtime: int | None = None  # by default the local file's
    observe: Callable[[bytes], object] | None = None  # sees the content as it is sent
    private: bool = False


def tree(local: Path, name: str) -> Iterator[Member]:
    """A file, or a folder and all that it holds."""
    mode = local.stat().st_mode
    if stat.S_ISDIR(mode):
        yield Member(name, None, mtime=int(local.stat().st_mtime), private=not mode & 0o077)
        for child in sorted(local.iterdir()):
            yield from tree(child, f"{name}/{child.name}")
    elif stat.S_ISREG(mode):
        yield Member(name, local, bool(mode & stat.S_IXUSR), private=not mode & 0o077)
    else:
        raise InputError(Problem(f"{local} is neither a file nor a folder", "leave it out"))


def pack(members: Iterable[Member]) -> Iterator[bytes]:
    """Memory use does not grow with the files. Small ones share a block."""
    pending = bytearray()
    for member in members:
        for piece in _pieces(member):
            pending += piece
            if len(pending) >= _BLOCK:
                yield bytes(pending)
                pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def _pieces(member: Member) -> Iterator[bytes]:
    info = tarfile.TarInfo(member.name)
    info.mode = 0o755 if member.executable or member.content is None else 0o644
    info.mode &= 0o700 if member.private else 0o777
    info.mtime = member.mtime or 1
    if member.content is None:
        info.type = tarfile.DIRTYPE
        yield info.tobuf(tarfile.GNU_FORMAT, "utf-8")
        return
    content = member.content
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
        if isinstance(content, Path):
            info.mtime = member.mtime or int(os.fstat(stream.fileno()).st_mtime)
        left = info.size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        yield info.tobuf(tarfile.GNU_FORMAT, "utf-8")
        while left:
            if not (block := stream.read(min(left, _BLOCK))):
                raise UnavailableError(Problem(f"{member.name} shrank as it was sent", "try again"))
            if member.observe:
                member.observe(block)
            left -= len(block)
            yield block
    yield bytes(-info.size % tarfile.BLOCKSIZE)


def unpack(archive: IO[bytes], destination: Path, top: str = ".") -> None:
    """Write the files and folders below `top`. A file appears only once it is whole."""
    archive.seek(0)
    with tarfile.open(fileobj=archive, mode="r:", encoding="utf-8") as tar:
        for info in tar:
            path = place(destination, info.name, top)
            if info.isdir():
                path.mkdir(parents=True, exist_ok=True)
            elif (info.isfile() or info.islnk()) and (source := tar.extractfile(info)):
                with staged(path) as temporary:
                    with temporary.open("wb") as stream:
                        shutil.copyfileobj(source, stream)
                    temporary.chmod(info.mode & 0o755 | 0o600)


def place(destination: Path, name: str, top: str = ".") -> Path:
    """Where a member belongs, which is never outside `destination`."""
    inside = PurePosixPath(name)
    if inside.is_relative_to(top) and not inside.is_absolute():
        parts = inside.relative_to(top).parts
        # Windows reads \ and : as parts of a path.
        if all(part != ".." and Path(part).name == part for part in parts):
            return destination.joinpath(*parts)
    raise UnavailableError(Problem(f"cannot store {name!r} in {destination}", "rename it"))
