"""Streams the files inside an archive, and inside the archives that it holds."""

import importlib
import io
import os
import re
import shutil
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import PurePath
from typing import IO, Any

# A name comes with no content if the content follows separately, or cannot be read.
Entry = tuple[str, IO[bytes] | None]
Unpacked = tuple[str, io.BufferedReader | None]

_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "lzma",
    b"]\0\0": "lzma",
    b'\x04"M\x18': "lz4.frame",
}
_ZSTD, _ZIP = b"\x28\xb5\x2f\xfd", b"PK\3\4"
# An installer or a Python zip application is a script with an archive after its last line.
_SCRIPT = re.compile(
    rb"(?s)#!.*?\n(?=\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|%b|%b)" % (re.escape(_ZSTD), _ZIP)
)
_ZIP_ENCRYPTED = 1
_NO_READER = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"# v2 git bundle", b"# v3 git bundle")
_DEBIAN, _AR_MAGIC_BYTES, _AR_HEADER_BYTES = b"!<arch>\ndebian-binary", 8, 60
_U_BOOT_IMAGE, _U_BOOT_HEADER_BYTES = b"\x27\x05\x19\x56", 64
_MAT, _MAT_HEADER_BYTES, _MAT_COMPRESSED = b"MATLAB 5.0 MAT-file", 128, 15
# A line of firmware with data in it, as Intel HEX or as an S-record.
_RECORD = re.compile(rb"(?::.{6}00|S1.{6}|S2.{8}|S3.{10})((?:[0-9A-Fa-f]{2})+)..\s*")
_FIRMWARE = re.compile(rb"(?:(?::|S\d)(?:[0-9A-Fa-f]{2}){4,}\r?\n){2}")
_READ_BYTES = 1 << 16
_MAX_DEPTH = 16  # a .tar.gz takes two levels
_MAX_GROWTH, _ALWAYS_ALLOWED_BYTES = 1000, 4 << 30
_ENTRY_COST = 4096  # in bytes, so that empty files count too


class UnsearchableError(Exception):
    """The archive cannot be read, or not in time proportional to its size."""


def unpack(file: io.BufferedReader, name: str) -> Iterator[Unpacked]:
    """Yield each innermost file, to be read before the next. One that is no archive is its own."""
    budget = _Budget(max(_ALWAYS_ALLOWED_BYTES, _MAX_GROWTH * file.seek(0, os.SEEK_END)))
    file.seek(0)
    yield from _walk(file, name, budget, 0)
    if budget.left < 0:
        raise UnsearchableError(f"it unpacks to over {_MAX_GROWTH} times its size")


class _Budget:
    def __init__(self, size: int) -> None:
        self.left = size


class _Member(io.RawIOBase):
    """A file in an archive. It ends early where it is damaged, or when the budget is spent."""

    def __init__(self, source: IO[bytes], budget: _Budget, size: int = sys.maxsize) -> None:
        self._source, self._budget, self._left = source, budget, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, size = b"", min(len(buffer), self._left, _READ_BYTES)
        # Where `read` meets damage, it drops what came before.
        read = getattr(self._source, "read1", self._source.read)
        with suppress(Exception):  # each library has its own errors for damaged data
            while len(data) < size and (more := read(size - len(data))):
                data += more
        self._left -= len(data)
        self._budget.left -= len(data)
        if self._budget.left < 0:
            return 0
        buffer[: len(data)] = data
        return len(data)


class _Inflated(io.RawIOBase):
    """A zlib stream, which the standard library cannot open as a file."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._zlib = source, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, more = b"", b"start"
        while more and not data and not self._zlib.eof:
            more = self._zlib.unconsumed_tail or self._source.read(_READ_BYTES)
            data = self._zlib.decompress(more, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _walk(stream: io.BufferedReader, name: str, budget: _Budget, depth: int) -> Iterator[Unpacked]:
    if depth > _MAX_DEPTH:
        raise UnsearchableError("its archives are nested too deeply")
    for inner, source in _entries(stream, name):
        budget.left -= _ENTRY_COST
        if budget.left < 0:
            return
        yield inner, None
        if source:
            member: Any = _Member(source, budget)
            yield from _walk(io.BufferedReader(member, _READ_BYTES), inner, budget, depth + 1)
    if stream.seekable():
        stream.seek(0)  # it may be damaged, or only start like an archive
    yield "", stream


def _entries(stream: io.BufferedReader, name: str) -> Iterator[Entry]:
    head = stream.peek()
    if head.startswith(_NO_READER):
        raise UnsearchableError("cubuild opens no 7z or RAR archive, and no Git bundle")
    try:
        if _is_tar(head):
            yield from _tar_entries(stream)
        elif head.startswith(_ZIP):
            yield from _zip_entries(stream)
        elif head.startswith(_DEBIAN):
            yield from _debian_entries(stream)
        elif head.startswith(_MAT):
            yield from _mat_entries(stream)
        elif head.startswith((_ZSTD, *_COMPRESSIONS)):
            yield PurePath(name).stem, _decompressed(stream, head)
        elif _FIRMWARE.match(head):
            records = filter(None, map(_RECORD.fullmatch, stream))
            yield "", io.BytesIO(b"".join(bytes.fromhex(each[1].decode()) for each in records))
        elif head.startswith(_U_BOOT_IMAGE):
            stream.read(_U_BOOT_HEADER_BYTES)
            yield "", stream
        elif script := _SCRIPT.match(head):
            yield "", io.BytesIO(stream.read(script.end()))
            yield "", stream
    except (NotImplementedError, OSError) as error:  # an unknown compression, or a full disk
        raise UnsearchableError(f"it could not be unpacked ({error})") from error
    except Exception:  # it is damaged
        return


def _is_tar(head: bytes) -> bool:
    """The oldest format has no magic, but every header has its sum in octal."""
    checksum = b"%o" % sum(head[:148] + b" " * 8 + head[156:512])
    return head[257:262] == b"ustar" or head[148:156].strip(b" \0").lstrip(b"0") == checksum


def _decompressed(stream: IO[bytes], head: bytes) -> IO[bytes]:
    if head.startswith(_ZSTD):
        import zstandard

        reader = zstandard.ZstdDecompressor().stream_reader
        return reader(stream, read_across_frames=True, closefd=False)
    module = next(each for magic, each in _COMPRESSIONS.items() if head.startswith(magic))
    content: IO[bytes] = importlib.import_module(module).open(stream)
    return content


def _tar_entries(stream: IO[bytes]) -> Iterator[Entry]:
    import tarfile

    with tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True) as tar:
        yield from ((entry.name, tar.extractfile(entry)) for entry in tar if entry.isfile())


def _zip_entries(stream: IO[bytes]) -> Iterator[Entry]:
    import tempfile
    import zipfile

    with ExitStack() as stack:
        if not stream.seekable():  # a zip's index is at its end
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        archive = stack.enter_context(zipfile.ZipFile(stream))
        for entry in archive.infolist():
            yield entry.filename, None  # legible even if encrypted
            if not entry.flag_bits & _ZIP_ENCRYPTED:
                with suppress(zipfile.BadZipFile), archive.open(entry) as member:
                    yield entry.filename, member


def _debian_entries(stream: IO[bytes]) -> Iterator[Entry]:
    stream.read(_AR_MAGIC_BYTES)
    while header := stream.read(_AR_HEADER_BYTES):
        size = int(header[48:58])
        member = io.BufferedReader(_Member(stream, _Budget(size), size))
        yield header[:16].decode().rstrip(" /"), member
        while member.read(_READ_BYTES):
            pass
        stream.read(size % 2)


def _mat_entries(stream: IO[bytes]) -> Iterator[Entry]:
    """Yield the variables, which MATLAB compresses by default."""
    order = "<" if stream.read(_MAT_HEADER_BYTES).endswith(b"IM") else ">"
    while tag := stream.read(8):
        kind, size = struct.unpack(f"{order}II", tag)
        member = io.BufferedReader(_Member(stream, _Budget(size), size))
        yield (
            "variable",
            io.BufferedReader(_Inflated(member)) if kind == _MAT_COMPRESSED else member,
        )
        while member.read(_READ_BYTES):
            pass
