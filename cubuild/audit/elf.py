"""Reads the ELF tables that an audit needs, and the members of ar archives.

They are unpacked with `struct` because this runs after every link, and over thousands of cubins
in one library: importing a general ELF library takes longer than a whole audit.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cubuild.audit.region import Region, UnreadableError, damaged_error
from cubuild.util.cpus import CPUS

MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_CUDA = 190
SHT_SYMTAB, SHT_DYNSYM = 2, 11
DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 14, 15, 29
STB_LOCAL, STB_GLOBAL = 0, 1
STT_FUNC = 2

_SHT_DYNAMIC, _SHT_NOBITS = 6, 8
_SHT_VERDEF, _SHT_VERNEED, _SHT_VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_SHN_XINDEX = 0xFFFF
_VER_FLG_WEAK = 2
_DT_SYMBOLIC, _DT_FLAGS, _DF_SYMBOLIC = 16, 30, 2
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x8000000
_CPUS = {family.elf: cpu for cpu, family in CPUS.items()}
_CPUS |= {(3, 32): "x86", (21, 64): "ppc64", (243, 64): "riscv64"}

AR_MAGIC = b"!<arch>\n"
_AR_HEADER_SIZE = 60
_INDEX_WIDTHS = {b"/": "I", b"/SYM64/": "Q"}


class Section(NamedTuple):
    name: str
    type: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    binding: int
    type: int
    other: int
    defined: bool
    version: int  # a key of needed_versions() or defined_versions(); none for superseded symbols


class Elf:
    def __init__(self, region: Region) -> None:
        self._region = region
        magic, width, order, self.abi_version = region.unpack("4sBB2xB")
        if magic != MAGIC or width not in (1, 2) or order not in (1, 2):
            raise damaged_error("an ELF header is invalid")
        self.bits: int = 32 * width
        self._order = "<" if order == 1 else ">"
        header = region.unpack(self._layout("HHIWWWI6H"), 16)
        self.type, self.machine, self.version, _, _, table, self.flags, *_, count, names = header
        self.sections = self._read_sections(table, count, names)

    @property
    def cpu(self) -> str:
        name = _CPUS.get((self.machine, self.bits), f"{self.bits}-bit ELF machine {self.machine}")
        return name if self._order == "<" else f"big-endian {name}"

    def named(self, name: str) -> list[Region]:
        return [self._content(section) for section in self.sections if section.name == name]

    def dynamic_strings(self, wanted: int) -> tuple[str, ...]:
        """Return the string values of a tag in the dynamic section, in order."""
        table, strings = self._table(_SHT_DYNAMIC)
        rows = table.rows(self._layout("WW"))
        return tuple(string_at(strings, value) for tag, value in rows if tag == wanted)

    @property
    def is_symbolic(self) -> bool:
        """Whether it was linked with -Bsymbolic, and so looks for a symbol in itself first."""
        table, _ = self._table(_SHT_DYNAMIC)
        rows = table.rows(self._layout("WW"))
        return any(t == _DT_SYMBOLIC or (t == _DT_FLAGS and v & _DF_SYMBOLIC) for t, v in rows)

    def needed_offsets(self) -> dict[str, int]:
        """Return where in the file the name of each needed library is written."""
        table, strings = self._table(_SHT_DYNAMIC)
        links = (section.link for section in self.sections if section.type == _SHT_DYNAMIC)
        start = next((self.sections[link].offset for link in links), 0)
        rows = table.rows(self._layout("WW"))
        return {string_at(strings, at): start + at for tag, at in rows if tag == DT_NEEDED}

    @property
    def is_marked_as_program(self) -> bool:
        rows = self._table(_SHT_DYNAMIC)[0].rows(self._layout("WW"))
        return self.type == ET_EXEC or any(t == _DT_FLAGS_1 and v & _DF_1_PIE for t, v in rows)

    def symbols(self, table_type: int) -> Iterator[Symbol]:
        table, strings = self._table(table_type)
        layout = self._order + ("IBBH16x" if self.bits == 64 else "I8xBBH")
        versions = self._table(_SHT_VERSYM)[0] if table_type == SHT_DYNSYM else Region.of(b"")
        indexes = versions.rows(self._order + "H")
        for name, info, other, section in table.rows(layout):
            (version,) = next(indexes, (0,))
            yield Symbol(
                string_at(strings, name), info >> 4, info & 15, other, section != 0, version
            )

    def symbol_places(self, table_type: int) -> Iterator[tuple[int, ...]]:
        """Yield the address and the size of each symbol."""
        layout = self._order + ("8xQQ" if self.bits == 64 else "4xII4x")
        return self._table(table_type)[0].rows(layout)

    def needed_versions(self) -> dict[int, tuple[str, str]]:
        """Return the library and name of each required (not weak) version, by index."""
        table, strings = self._table(_SHT_VERNEED)
        versions = {}
        for offset, (library, first) in self._chain(table, "4xIII"):
            for _, (flags, index, name) in self._chain(table, "4xHHII", offset + first):
                if not flags & _VER_FLG_WEAK:
                    versions[index] = string_at(strings, library), string_at(strings, name)
        return versions

    def defined_versions(self) -> dict[int, str]:
        table, strings = self._table(_SHT_VERDEF)
        return {
            index: string_at(strings, table.unpack(self._order + "I", offset + first)[0])
            for offset, (index, first) in self._chain(table, "4xH6xII")
        }

    def _chain(self, table: Region, layout: str, at: int = 0) -> Iterator[tuple[int, list[int]]]:
        """Yield the records of a linked list, whose last field is the distance to the next."""
        distance = table.size
        while distance:
            *fields, distance = table.unpack(self._order + layout, at)
            yield at, fields
            at += distance

    def _layout(self, fields: str) -> str:
        """Return a `struct` format. W in `fields` stands for an address-sized field."""
        return self._order + fields.replace("W", "Q" if self.bits == 64 else "I")

    def _read_sections(self, table: int, count: int, names_index: int) -> list[Section]:
        if not table:
            remedy = "use the file as it was before it was packed or its section table removed"
            raise UnreadableError("has no section table, so its device code is unknown", remedy)
        layout = self._layout("IIWWWWIIWW")
        # Numbers that do not fit the header are kept in the first section's entry.
        first = self._region.unpack(layout, table)
        count = count or first[5]
        names_index = first[6] if names_index == _SHN_XINDEX else names_index
        rows = list(self._region.part(table, count * (64 if self.bits == 64 else 40)).rows(layout))
        if names_index >= count:
            raise damaged_error("the section names are missing")
        names = self._region.part(*rows[names_index][4:6]).read()
        return [Section(string_at(names, row[0]), row[1], *row[4:7]) for row in rows]

    def _content(self, section: Section) -> Region:
        if section.type == _SHT_NOBITS:
            raise UnreadableError("holds only debug information", "give the program or library")
        return self._region.part(section.offset, section.size)

    def _table(self, section_type: int) -> tuple[Region, bytes]:
        """Return the section of a type (empty if there is none) and its string table."""
        for section in self.sections:
            if section.type == section_type:
                if section.link >= len(self.sections):
                    raise damaged_error("a string table is missing")
                return self._content(section), self._content(self.sections[section.link]).read()
        return Region.of(b""), b""


def string_at(strings: bytes, offset: int) -> str:
    end = strings.find(b"\0", offset) if offset < len(strings) else -1
    if end < 0:
        raise damaged_error("a name lies outside its string table")
    return strings[offset:end].decode(errors="backslashreplace")


def ar_members(archive: Region) -> Iterator[Region]:
    offset = len(AR_MAGIC)
    while offset < archive.size:
        padded_name, size, end = archive.unpack("16s32x10s2s", offset)
        if end != b"`\n" or not size.strip().isdigit():
            raise damaged_error("the header of an archive member is invalid")
        name, content = padded_name.rstrip(), archive.part(offset + _AR_HEADER_SIZE, int(size))
        offset += _AR_HEADER_SIZE + content.size + content.size % 2
        if name in _INDEX_WIDTHS:
            _check_index(archive, content, _INDEX_WIDTHS[name])
        elif name.startswith(b"#1/") and name[3:].isdigit():  # BSD ar puts the name first
            skipped = content.part(0, int(name[3:])).size
            yield content.part(skipped, content.size - skipped)
        elif name != b"//":
            yield content


def _check_index(archive: Region, index: Region, width: str) -> None:
    """Detect an archive truncated between two members, which only its symbol index shows."""
    (count,) = index.unpack(f">{width}")
    step = 4 if width == "I" else 8
    for (offset,) in index.part(step, count * step).rows(f">{width}"):
        if offset >= archive.size:
            raise damaged_error("it is cut short")
