"""Fatbins, in which nvcc keeps the device code of one source file, once for each SM.

NVIDIA does not document the layout. This follows the output of CUDA 12.6 and 13.0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from cubuild.verify.region import Region, UnreadableError, damaged

MAGIC = b"\x50\xed\x55\xba"
IMAGE_LIMIT = 512 << 20

ImageKind = Literal["cubin", "ptx", "lto"]

_HEADER = "<4s2xHQ"  # magic, header size, size of the entries
# kind, header size, padded size, compressed size, minor and major version, SM, flags, plain size
_ENTRY = "<H2xIQI4xHHI8xQ8xQ"
_HEADER_SIZE, _ENTRY_SIZE = 16, 64
_KINDS: dict[int, ImageKind] = {1: "ptx", 2: "cubin", 8: "lto"}
_LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2000, 0x8000, 0x100000, 0x200000


@dataclass(frozen=True)
class Image:
    kind: ImageKind
    sm: str  # "87", "90a", "100f"
    version: tuple[int, int]  # of the PTX language, for PTX
    start: int  # in the file
    size: int
    compression: Literal["lz4", "zstd"] | None = None
    plain_size: int = 0


@dataclass(frozen=True)
class Fatbin:
    images: tuple[Image, ...]
    relocatable: bool  # input for a device link


def fatbins_in(region: Region, *, relocatable: bool) -> Iterator[Fatbin]:
    offset = 0
    while offset < region.size:
        ahead = region.part(offset, region.size - offset).head(256)
        if padding := len(ahead) - len(ahead.lstrip(b"\0")):
            offset += padding
            continue
        magic, header_size, size = region.unpack(_HEADER, offset)
        if magic != MAGIC or header_size < _HEADER_SIZE:
            raise damaged("the header of a fatbin is invalid")
        yield Fatbin(tuple(_images(region.part(offset + header_size, size))), relocatable)
        offset += header_size + size


def _images(entries: Region) -> Iterator[Image]:
    offset = 0
    while offset < entries.size:
        kind, skip, size, packed, minor, major, sm, flags, plain = entries.unpack(_ENTRY, offset)
        if skip < _ENTRY_SIZE or packed > size:
            raise damaged("an entry of a fatbin is invalid")
        start = entries.part(offset + skip, size).start
        offset += skip + size
        if kind not in _KINDS:  # indexes and the like, which hold no code for an SM
            continue
        variant = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
        what = _KINDS[kind], f"{sm}{variant}", (major, minor), start
        if flags & (_LZ4 | _ZSTD):
            yield Image(*what, packed, "zstd" if flags & _ZSTD else "lz4", plain)
        else:
            yield Image(*what, size)


def content_of(image: Image, file: Region) -> Region:
    stored = file.part(image.start, image.size)
    if max(image.size, image.plain_size) > IMAGE_LIMIT:
        message = f"has device code for one SM that is over the limit of {IMAGE_LIMIT >> 20} MiB"
        raise UnreadableError(message, "if it is not damaged, split the source file")
    if image.compression is None:
        return stored
    expand = _expand_zstd if image.compression == "zstd" else _expand_lz4
    content = expand(stored.read(), image.plain_size)
    if not content or len(content) != image.plain_size:
        raise damaged("its device code does not decompress")
    return Region.of(content)


def _expand_lz4(packed: bytes, size: int) -> bytes | None:
    import lz4.block  # type: ignore[import-untyped]

    try:
        return bytes(lz4.block.decompress(packed, uncompressed_size=size))
    except lz4.block.LZ4BlockError:
        return None


def _expand_zstd(packed: bytes, size: int) -> bytes | None:
    import zstandard

    try:
        # decompress() would trust the size that the frame claims.
        return zstandard.ZstdDecompressor().stream_reader(packed).read(size + 1)
    except zstandard.ZstdError:
        return None
