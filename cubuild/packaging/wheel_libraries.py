"""Gives a wheel's shared libraries names that another project's wheel does not have.

A process loads one library of each name, so two wheels that each hold a `libcore.so` would both
call the first one imported.
"""

import base64
import re
import struct
from collections.abc import Iterator, Mapping

from cubuild.audit.elf import DT_NEEDED, DT_RUNPATH, DT_SONAME, ET_DYN, SHT_DYNSYM, Elf
from cubuild.audit.region import Region
from cubuild.packaging.model import Release
from cubuild.util.archive import file_digests
from cubuild.util.hashing import digest_of
from cubuild.util.reporter import Reporter

# A process needs one CUDA runtime, since each copy has its own last error.
_LIBRARY = re.compile(r"lib/lib(?!cudart\.)[^/]+")
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _READ_WRITE = 1, 2, 0x6474E551, 6
_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 5, 6, 10, 11
_LARGEST_PAGE = 0x10000


def private_names(
    release: Release, binaries: Mapping[str, Elf], reporter: Reporter
) -> dict[str, str]:
    """Return new names for the shipped libraries. The wheels of one build still share them.

    A mark takes the place of `lib`, since a linked file has no room for a longer name.
    """
    code_and_data = {p: f for p, f in release.files.items() if p.startswith(("bin/", "lib/"))}
    digest = digest_of(sorted(file_digests(code_and_data).items()))
    mark = base64.b32encode(bytes.fromhex(digest)).decode()[:3]
    names = [path.removeprefix("lib/") for path in binaries if _LIBRARY.fullmatch(path)]
    for name, user in dict(_opened_by_name(binaries, names)).items():
        reporter.warning(
            f"{user} seems to open {name} by name, so it gets another wheel's {name} if that is "
            "loaded first; open it by its full path, or keep such wheels in separate processes"
        )
        if not binaries[f"lib/{name}"].dynamic_strings(DT_SONAME):
            names.remove(name)  # only its file name lets `dlopen` find it
    return {name: mark + name[3:] for name in names}


def _opened_by_name(binaries: Mapping[str, Elf], names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield libraries with the files that open them. glibc matches $ORIGIN as mere text."""
    for path, elf in binaries.items():
        if any(each.name == "dlopen" for each in elf.symbols(SHT_DYNSYM)):
            text = b"\0".join(map(Region.read, elf.named(".rodata"))).replace(b"$ORIGIN/", b"")
            for name in (each for each in names if path != f"lib/{each}"):
                literal = f"{name}\0".encode()
                if text.count(literal) > text.count(b"/" + literal):
                    yield name, path


def rename_needs(content: bytearray, elf: Elf, names: Mapping[str, str]) -> None:
    """Its soname stays, so `dlopen` still finds a loaded library by the old name."""
    for name, offset in elf.needed_offsets().items():
        if name in names:
            new = names[name].encode()
            content[offset : offset + len(new)] = new


def forwarding_library(name: str, like: Elf) -> bytes:
    """Return a library that only loads `name` from its folder, and is for the same CPU as `like`.

    It stands in for a symbolic link, which a wheel cannot hold: `dlsym` searches what a library
    loads, whereas a copy would have variables of its own. All targets are little-endian.
    """
    is_wide = like.bits == 64
    word, header_size, segment_size, symbol_size = (
        ("Q", 64, 56, 24) if is_wide else ("I", 52, 32, 16)
    )
    strings = f"\0$ORIGIN\0{name}\0".encode()
    symbols_at = header_size + 3 * segment_size
    dynamic_at, dynamic_size = symbols_at + symbol_size, struct.calcsize(f"<14{word}")
    strings_at = dynamic_at + dynamic_size

    def segment(kind: int, start: int, size: int, align: int) -> bytes:
        extent = (start, start, start, size, size)
        if is_wide:
            return struct.pack("<II6Q", kind, _READ_WRITE, *extent, align)
        return struct.pack("<8I", kind, *extent, _READ_WRITE, align)

    tags = (
        *(DT_RUNPATH, 1, DT_NEEDED, len("\0$ORIGIN\0")),
        *(_DT_STRTAB, strings_at, _DT_STRSZ, len(strings)),
        *(_DT_SYMTAB, symbols_at, _DT_SYMENT, symbol_size, 0, 0),
    )
    header = (ET_DYN, like.machine, 1, 0, header_size, 0, like.flags, header_size, segment_size, 3)
    parts = (
        struct.pack("4s3B9x", b"\x7fELF", like.bits // 32, 1, 1),
        struct.pack(f"<HHI3{word}I3H6x", *header),
        segment(_PT_LOAD, 0, strings_at + len(strings), _LARGEST_PAGE),
        segment(_PT_DYNAMIC, dynamic_at, dynamic_size, like.bits // 8),
        segment(_PT_GNU_STACK, 0, 0, 16),  # without it, loading makes the stack executable
        bytes(symbol_size),
        struct.pack(f"<14{word}", *tags),
        strings,
    )
    return b"".join(parts)
