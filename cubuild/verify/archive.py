"""The members of a static library."""

from collections.abc import Iterator

from cubuild.verify.region import Region, damaged

MAGIC = b"!<arch>\n"
_HEADER_SIZE = 60
_INDEX_WIDTHS = {b"/": "I", b"/SYM64/": "Q"}


def members(archive: Region) -> Iterator[Region]:
    offset = len(MAGIC)
    while offset < archive.size:
        padded_name, size, end = archive.unpack("16s32x10s2s", offset)
        if end != b"`\n" or not size.strip().isdigit():
            raise damaged("the header of an archive member is invalid")
        name, content = padded_name.rstrip(), archive.part(offset + _HEADER_SIZE, int(size))
        offset += _HEADER_SIZE + content.size + content.size % 2
        if name in _INDEX_WIDTHS:
            _check_index(archive, content, _INDEX_WIDTHS[name])
        elif name.startswith(b"#1/") and name[3:].isdigit():  # BSD ar puts the name first
            skipped = content.part(0, int(name[3:])).size
            yield content.part(skipped, content.size - skipped)
        elif name != b"//":
            yield content


def _check_index(archive: Region, index: Region, width: str) -> None:
    """Only the symbol index shows that an archive was cut between two members."""
    (count,) = index.unpack(f">{width}")
    step = 4 if width == "I" else 8
    for (offset,) in index.part(step, count * step).rows(f">{width}"):
        if offset >= archive.size:
            raise damaged("it is cut short")
