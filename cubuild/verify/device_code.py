"""What one cubin or one PTX module says about itself."""

import re
from collections.abc import Iterator

from cubuild.verify.elf import ET_REL, SHT_SYMTAB, STT_FUNC, Elf
from cubuild.verify.fatbin import Fatbin, Image, content_of
from cubuild.verify.region import Region

_STO_CUDA_ENTRY = 0x10
_EF_CUDA_ACCELERATORS = 0x800
_PTX_COMMENT = re.compile(rb'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_PTX_HEADER = re.compile(rb"\s*\.version\s+(\d\d?)\.(\d\d?)\s+\.target\s+sm_(\d{2,3}[af]?)")
_PTX_ENTRY = re.compile(rb"\.(extern\s+\.)?entry\s+([\w$%]+)")


def lone_cubin(elf: Elf, size: int) -> Fatbin:
    # The flags were laid out anew in version 8, and no longer tell the variant.
    if elf.abi_version < 8:
        sm = f"{elf.flags & 0xFF}{'a' if elf.flags & _EF_CUDA_ACCELERATORS else ''}"
    else:
        number = elf.flags >> 8 & 0xFF
        variant = re.search(rf"-arch sm_{number}([af])", _tool_note(elf))
        sm = f"{number}{variant[1] if variant else ''}"
    return Fatbin((Image("cubin", sm, (0, 0), 0, size),), relocatable=elf.type == ET_REL)


def lone_ptx(file: Region) -> Fatbin | None:
    """None if the file is not PTX."""
    text = file.head(1 << 16).removeprefix(b"\xef\xbb\xbf")
    if not (header := _PTX_HEADER.match(_PTX_COMMENT.sub(b" ", text))):
        return None
    version = int(header[1]), int(header[2])
    return Fatbin((Image("ptx", header[3].decode(), version, 0, file.size),), relocatable=False)


def toolkit_of(cubin: Image, file: Region) -> str | None:
    """The CUDA release that made a cubin."""
    elf = Elf(content_of(cubin, file))
    if elf.abi_version < 8:
        return f"{elf.version // 10}.{elf.version % 10}" if 50 <= elf.version < 130 else None
    release = re.search(r"release (\d\d\.\d\d?)", _tool_note(elf))
    return release[1] if release else None


def kernel_symbols(fatbin: Fatbin, file: Region) -> Iterator[str]:
    """Mangled names, once for each SM. LTO code is opaque and yields none."""
    cubins = [image for image in fatbin.images if image.kind == "cubin"]
    for image in cubins:
        for symbol in Elf(content_of(image, file)).symbols(SHT_SYMTAB):
            if symbol.type == STT_FUNC and symbol.other & _STO_CUDA_ENTRY and symbol.defined:
                yield symbol.name
    for image in () if cubins else fatbin.images:
        if image.kind == "ptx":
            code = _PTX_COMMENT.sub(b" ", content_of(image, file).read())
            yield from (name.decode() for extern, name in _PTX_ENTRY.findall(code) if not extern)


def _tool_note(elf: Elf) -> str:
    return "".join(note.read().decode("latin-1") for note in elf.named(".note.nv.tkinfo"))
