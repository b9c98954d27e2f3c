"""Writes reproducible tar and zip archives, and their checksum lists."""

import gzip
import hashlib
import io
import re
import shutil
import stat
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from cubuild.util.errors import InputError, Problem, UnavailableError, reject
from cubuild.util.files import atomic_path, is_program
from cubuild.util.hashing import sha256_of
from cubuild.util.settings import EARLIEST_EPOCH

CHECKSUMS = "SHA256SUMS"

_BLOCK = 1 << 18
_PYTHON_DATES = 1 << 24  # seconds
_UNLISTABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")


@dataclass(frozen=True)
class FileSet:
    """Paths use `/` and are relative to the top folder."""

    files: Mapping[str, Path | bytes]  # a local file, or generated content
    folders: tuple[str, ...] = ()  # must exist even if empty: `-Iempty` with "../x.h" needs it
    executables: frozenset[Path] = frozenset()  # besides those that their content shows to be so
    links: Mapping[str, str] = field(default_factory=dict)  # each symbolic link's text; not for zip


@dataclass(frozen=True)
class ArchiveMember:
    name: str
    content: Path | bytes | None  # None for a folder or a link
    executable: bool = False
    mtime: int | None = None  # by default the local file's
    observe: Callable[[bytes], object] | None = None  # sees the content as it is written
    private: bool = False
    link: str = ""

    @property
    def mode(self) -> int:
        mode = 0o755 if self.executable or self.content is None else 0o644
        return 0o777 if self.link else mode & 0o700 if self.private else mode


def check_archive_name(destination: Path) -> None:
    if destination.is_dir():
        remedy = f"name a file in it, such as {destination / 'bundle.tar.gz'}"
        raise InputError(Problem(f"{destination} is a folder", remedy))
    if not destination.name.lower().endswith((".tar.gz", ".tgz", ".zip")):
        message = f"cannot tell which kind of archive '{destination.name}' should be"
        raise InputError(Problem(message, "end the name with .tar.gz or .zip"))


def write_archive(content: FileSet, top: str, destination: Path, mtime: int) -> None:
    """The name decides the format. The file appears whole or not at all."""
    check_archive_name(destination)
    if destination.exists():
        inputs = (file for file in content.files.values() if isinstance(file, Path))
        if any(map(destination.samefile, inputs)):
            message = f"{destination} is one of the files that go into the archive"
            raise InputError(Problem(message, "write the archive somewhere else"))
    with atomic_path(destination) as temporary, temporary.open("wb") as stream:
        if destination.name.lower().endswith(".zip"):
            _write_zip(stream, _members(content, top, max(mtime, EARLIEST_EPOCH)))
        else:
            write_tar(stream, content, top, mtime)


def write_zip(files: Mapping[str, Path | bytes], destination: Path, mtime: int) -> None:
    """Write only these files, in their order and with no top folder."""
    members = (ArchiveMember(name, file, is_program(file), mtime) for name, file in files.items())
    with atomic_path(destination) as temporary, temporary.open("wb") as stream:
        _write_zip(stream, members)


def open_content(file: Path | bytes) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def member_date(name: str, digest: str, mtime: int) -> int:
    """Return `mtime`, or for Python source a date near it that follows from the content.

    Python takes its compiled copy of a file for current as long as the size and the date agree.
    """
    if not name.endswith(".py"):
        return mtime
    offset = int(digest[:8], 16) % _PYTHON_DATES & ~1  # zip has only even seconds
    return mtime - offset if mtime >= EARLIEST_EPOCH + _PYTHON_DATES else mtime + offset


def _members(content: FileSet, top: str, mtime: int) -> Iterator[ArchiveMember]:
    folders = {PurePosixPath(name) for name in content.folders}
    folders |= {PurePosixPath(name).parent for name in (*content.files, *content.links)}
    yield ArchiveMember(top, None, mtime=mtime)
    for folder in sorted({str(each) for f in folders for each in (f, *f.parents)} - {"."}):
        yield ArchiveMember(f"{top}/{folder}", None, mtime=mtime)
    digests = file_digests({n: file for n, file in content.files.items() if n.endswith(".py")})
    for name, file in sorted(content.files.items()):
        executable = is_program(file) or (isinstance(file, Path) and file in content.executables)
        date = member_date(name, digests.get(name, ""), mtime)
        yield ArchiveMember(f"{top}/{name}", file, executable, date)
    for name, link in sorted(content.links.items()):
        yield ArchiveMember(f"{top}/{name}", None, mtime=mtime, link=link)


def write_tar(stream: IO[bytes], content: FileSet, top: str, mtime: int) -> None:
    """Compressed with gzip."""
    with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
        packed.writelines(tar_blocks(_members(content, top, mtime)))
        packed.write(bytes(-packed.tell() % tarfile.RECORDSIZE))


def tar_blocks(members: Iterable[ArchiveMember]) -> Iterator[bytes]:
    """Yield a GNU tar stream in constant memory. Small files share a block."""
    pending = bytearray()
    for member in members:
        for piece in _tar_pieces(member):
            pending += piece
            if len(pending) >= _BLOCK:
                yield bytes(pending)
                pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def _tar_pieces(member: ArchiveMember) -> Iterator[bytes]:
    info, content = tarfile.TarInfo(member.name), member.content
    info.mode, info.linkname = member.mode, member.link
    default_mtime = int(content.stat().st_mtime) if isinstance(content, Path) else 1
    info.mtime = default_mtime if member.mtime is None else member.mtime
    if content is None:
        info.type = tarfile.SYMTYPE if member.link else tarfile.DIRTYPE
    with open_content(content or b"") as stream:
        left = info.size = stream.seek(0, io.SEEK_END)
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


def _write_zip(stream: IO[bytes], members: Iterable[ArchiveMember]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for member in members:
            is_folder = member.content is None
            date = time.gmtime(max(member.mtime or 0, EARLIEST_EPOCH))[:6]
            info = zipfile.ZipInfo(member.name + "/" * is_folder, date)
            info.create_system = 3  # Unix, so that the modes count wherever this is written
            info.external_attr = ((stat.S_IFDIR if is_folder else stat.S_IFREG) | member.mode) << 16
            if member.content is None:
                archive.writestr(info, b"")
                continue
            with open_content(member.content) as source:
                info.compress_type = zipfile.ZIP_DEFLATED
                info.file_size = source.seek(0, io.SEEK_END)
                source.seek(0)
                with archive.open(info, "w") as destination:
                    shutil.copyfileobj(source, destination)


def file_digests(files: Mapping[str, Path | bytes]) -> dict[str, str]:
    return {
        name: hashlib.sha256(file).hexdigest() if isinstance(file, bytes) else sha256_of(file)
        for name, file in files.items()
    }


def checksum_list(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def check_member_names(files: Mapping[str, Path | bytes]) -> None:
    problems = []
    for name, file in files.items():
        if bad := _UNLISTABLE.search(name):
            shown = str(file) if isinstance(file, Path) else name
            message = f"an archive cannot take the {bad[0]!r} in the name {shown!r}"
            problems.append(Problem(message, "rename it"))
    reject(problems)
