"""Follows the includes of a component's sources."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, field

from cubuild.cxx.directives import Directive
from cubuild.cxx.includes import Include, parse_header_name
from cubuild.importers.conditions import Macros, live
from cubuild.importers.places import Disk
from cubuild.importers.scanning import Scanned, scan


class Wanted(Struct, frozen=True):
    """The first place that includes a header."""

    file: str
    line: int
    certain: bool
    angled: bool


class Reach(Struct):
    files: dict[str, Scanned] = field(default_factory=dict)  # sources and headers
    folders: dict[str, None] = field(default_factory=dict)  # those that the search needed
    outside: dict[str, Wanted] = field(default_factory=dict)
    respelled: dict[str, str] = field(default_factory=dict)  # names that only Windows would find

    @property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(each.words for each in self.files.values()))

    @property
    def macros(self) -> frozenset[str]:
        return frozenset().union(*(each.macros for each in self.files.values()))


def follow_includes(
    disk: Disk, sources: Sequence[str], search: Sequence[str], defines: Mapping[str, str | None]
) -> Reach:
    """The first pass takes every branch, to learn which macros the code itself defines."""
    every = _follow(disk, sources, search, None)
    return _follow(disk, sources, search, Macros(defines, every.macros))


def _follow(
    disk: Disk, sources: Iterable[str], search: Sequence[str], macros: Macros | None
) -> Reach:
    reach = Reach()
    waiting = [(path, True) for path in sources]
    for path, certain in waiting:
        if path in reach.files:
            continue
        scanned = reach.files[path] = scan(disk.read(path))
        for include, is_sure in _includes(scanned, macros):
            if found := _resolve(disk, reach, path, include, search):
                waiting.append((found, certain and is_sure))
            elif include.name not in reach.outside or not reach.outside[include.name].certain:
                wanted = Wanted(path, include.line, certain and is_sure, include.angled)
                reach.outside[include.name] = wanted
    return reach


def _includes(scanned: Scanned, macros: Macros | None) -> Iterator[tuple[Include, bool]]:
    pieces = live(scanned.pieces, macros) if macros else ((each, False) for each in scanned.pieces)
    for piece, certain in pieces:
        if isinstance(piece, Directive) and piece.name == "include":
            include = parse_header_name(piece.body, piece.line, False)
            yield from [(include, certain)] if include else []


def _resolve(
    disk: Disk, reach: Reach, includer: str, include: Include, search: Sequence[str]
) -> str | None:
    beside = [] if include.angled else [posixpath.dirname(includer)]
    found = [(f, path) for f in (*beside, *search) if (path := disk.find(f, include.name))]
    for folder, path in found:
        if path == posixpath.normpath(posixpath.join(folder, include.name)):
            reach.folders.update({} if folder in beside else {folder: None})
            return path
    if found and not include.angled:
        reach.respelled[include.name] = found[0][1]
        return found[0][1]
    return None
