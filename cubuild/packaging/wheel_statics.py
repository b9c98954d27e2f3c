"""Keeps inline variables, and the static ones of inline functions and templates, to one build.

GCC makes them unique symbols, of which a process has one for each name, whatever file it is in.
Merely making them weak would give each module its own copy of a library's variable. So one file
keeps a weak definition, and the others refer to it.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from cubuild.audit.binary import read_binary
from cubuild.audit.demangle import demangle
from cubuild.audit.dynamic_loader import first_loadable, resolve_needed
from cubuild.audit.elf import SHT_DYNSYM, STB_GLOBAL, Elf, Symbol
from cubuild.audit.region import open_region
from cubuild.packaging.model import Release
from cubuild.util.graph import reachable
from cubuild.util.reporter import Reporter

_STB_WEAK, _STB_GNU_UNIQUE = 2, 10
_UNVERSIONED = 1
_MANGLED = r"_Z(?:GV|GR)?Z*(?:NK?)?"
_STANDARD = re.compile(rf"{_MANGLED}(S[tabsiod]|9__gnu_cxx)")
_NVIDIA = re.compile(rf"{_MANGLED}(3cub|6thrust|4cuda)")  # constants, and facts about the GPUs


def variable_owners(
    release: Release,
    binaries: Mapping[str, Elf],
    scopes: Collection[Sequence[str]],
    reporter: Reporter,
) -> dict[str, Sequence[str]]:
    """Return the files that are to keep each variable. One that is missing stays unique.

    A scope has the files that a module or a plugin loads, in the loader's order.
    """
    definitions: dict[str, dict[str, Symbol]] = {}
    for path, elf in binaries.items():
        for symbol in filter(_is_unique, elf.symbols(SHT_DYNSYM)):
            if not _STANDARD.match(symbol.name):
                definitions.setdefault(symbol.name, {})[path] = symbol
    outside = set(_outside_variables(release, binaries)) if definitions else set()
    names = sorted(definitions.keys() - outside)
    symbolic = {path for path, elf in binaries.items() if elf.is_symbolic}
    owners = {name: _owners(definitions[name], scopes, symbolic) for name in names}
    if left := [name for name in names if not owners[name] and not _NVIDIA.match(name)]:
        more = f" and {len(left) - 1} more" * (len(left) > 1)
        reporter.warning(
            f"{demangle(left[-1])}{more}: defined inline in {', '.join(definitions[left[-1]])}, "
            "and so shared with any other wheel that has the name; move the definition into a "
            "source of a shared library that they all use"
        )
    return {name: files for name, files in owners.items() if files}


def _is_unique(symbol: Symbol) -> bool:
    return symbol.defined and symbol.binding == _STB_GNU_UNIQUE


def _owners(
    copies: Mapping[str, Symbol], scopes: Collection[Sequence[str]], symbolic: set[str]
) -> Sequence[str]:
    first, *others = (scope for scope in scopes if copies.keys() & scope)
    common = [path for path in first if path in copies and all(path in each for each in others)]
    # Within one scope all find the same copy, unless one of them prefers its own.
    owners = common[-1:] if others or symbolic & copies.keys() else common
    # A reference keeps its version and visibility, so it might not find the owner's copy.
    given_up = (symbol for path, symbol in copies.items() if path not in owners)
    versions = {symbol.version for symbol in copies.values()}
    is_plain = len(copies) == 1 or max(versions) <= _UNVERSIONED
    return owners if is_plain and not any(symbol.other for symbol in given_up) else ()


def _outside_variables(release: Release, binaries: Collection[str]) -> Iterator[str]:
    """Yield the variables of the target's own libraries, which a wheel must go on sharing."""
    toolchain = release.toolchain

    def needs(file: Path) -> Iterator[Path]:
        binary = read_binary(file, file.name)
        local = resolve_needed(binary, {}) if toolchain.target.native else {}
        for name in (each for each in binary.needed if f"lib/{each}" not in binaries):
            candidates = (folder / name for folder in toolchain.runtime_dirs)
            if found := first_loadable(candidates, binary) or local.get(name):
                yield found

    own = [file for path in binaries if isinstance(file := release.files[path], Path)]
    for library in (each for each in reachable(own, needs) if each not in own):
        with open_region(library, library.name) as region:
            yield from (each.name for each in Elf(region).symbols(SHT_DYNSYM) if _is_unique(each))


def bind_variables(
    content: bytearray, elf: Elf, path: str, owners: Mapping[str, Sequence[str]]
) -> None:
    """Make a file's unique symbols weak if it owns them, and otherwise undefined."""
    start = next((each.offset for each in elf.sections if each.type == SHT_DYNSYM), 0)
    # An entry's size; where its binding is; and the bytes of its section, address and length.
    size, info, place = (
        (24, 4, range(6, 24)) if elf.bits == 64 else (16, 12, (*range(4, 12), 14, 15))
    )
    for index, symbol in enumerate(elf.symbols(SHT_DYNSYM)):
        if _is_unique(symbol) and symbol.name in owners:
            entry, is_owner = start + index * size, path in owners[symbol.name]
            content[entry + info] = (_STB_WEAK if is_owner else STB_GLOBAL) << 4 | symbol.type
            for offset in () if is_owner else place:
                content[entry + offset] = 0
