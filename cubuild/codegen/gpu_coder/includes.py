"""Scans a component's files, and follows their includes into an include graph."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct, field

from cubuild.codegen.gpu_coder.paths import CachedFileSystem
from cubuild.cpp.conditions import (
    BranchStack,
    Macros,
    Truth,
    evaluate_condition,
    guard_macro,
    parse_integer,
)
from cubuild.cpp.directives import Directive, split_directives
from cubuild.cpp.include_walk import resolve_include, walk_includes
from cubuild.cpp.includes import ComputedInclude, Include, parse_header_name
from cubuild.cpp.macros import MacroTable
from cubuild.cpp.source_summary import summarize_source

Piece = Directive | frozenset[str]  # code is reduced to its words


_NEVER_DEFINED = re.compile(r"_WIN(32|64)|_MSC_VER|__(APPLE|LCC|MINGW32|CYGWIN)__")
_TOOLCHAIN_MACRO = re.compile(r"_|CU|NV|THRUST")

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_DECLARED = re.compile(
    r"\b(?:class|struct|using)\s+(\w+)\s*[:={]|\btypedef\b[^;{}]{0,200}?(\w+)\s*;"
)
_STRING = r'"(?:[^"\\\n]|\\.)*"'
# Formatters cut a long literal into several.
_LITERALS = re.compile(rf"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|'\\?\"'|({_STRING}(?:\s*{_STRING})*)")


class ScannedFile(Struct, frozen=True):
    pieces: tuple[Piece, ...]
    words: frozenset[str]  # in any branch, directives included
    macros: frozenset[str]  # those that it defines
    types: frozenset[str]  # likewise
    file_names: tuple[str, ...]  # string literals that may name a data file
    has_main: bool
    needs_nvcc: bool


@lru_cache(maxsize=2048)  # a build reads its component before and after patching it
def scan_file(content: bytes) -> ScannedFile:
    pieces: list[Piece] = []
    words, macros, types = set[str](), set[str](), set[str]()
    for piece in split_directives(content):
        if isinstance(piece, Directive):
            found = _WORD.findall(piece.body)
            macros.update(found[:1] if piece.name == "define" else ())
            words.update(found[1:] if piece.name == "define" else found)
            pieces.append(piece)
        elif code := frozenset(_WORD.findall(piece)):
            words |= code
            types.update(first or second for first, second in _DECLARED.findall(piece))
            pieces.append(code)
    is_cuda = "__global__" in words or "__device__" in words or b"<<<" in content
    outline = summarize_source(content) if "main" in words else None
    return ScannedFile(
        pieces=tuple(pieces),
        words=frozenset(words),
        macros=frozenset(macros),
        types=frozenset(types),
        file_names=tuple(dict.fromkeys(_file_names(content))),
        has_main=bool(outline and outline.has_main),
        needs_nvcc=is_cuda and not words & {"__CUDACC__", "__NVCC__", "__CUDA_ARCH__"},
    )


def _file_names(content: bytes) -> Iterator[str]:
    if not any(sign in content for sign in (b'bin"', b"cnn_", b"Constants")):
        return
    for match in _LITERALS.finditer(content.decode(errors="surrogateescape")):
        text = "".join(part[1:-1] for part in re.findall(_STRING, match[1] or ""))
        if text.endswith(".bin") or "cnn_" in text:
            yield re.sub(r"\\+", "/", text)


class KnownMacros(Macros):
    def __init__(self, given: Mapping[str, str | None], in_code: Set[str]) -> None:
        """`given` are on the command line. `in_code` are those that some file may define."""
        self._given, self._in_code = given, in_code

    def is_defined(self, name: str) -> Truth:
        if name in self._given or name in ("__linux__", "__GNUC__"):
            return True
        if _NEVER_DEFINED.fullmatch(name):
            return False
        return None if name in self._in_code or _TOOLCHAIN_MACRO.match(name) else False

    def value(self, name: str) -> int | None:
        if name in self._given:
            return parse_integer(self._given[name] or "1")
        return 0 if _NEVER_DEFINED.fullmatch(name) else None


def active_pieces(pieces: Sequence[Piece], macros: Macros) -> Iterator[tuple[Piece, bool]]:
    """Yield the pieces that may be compiled, each with whether it certainly is."""
    # A #define with a value is taken for a default, and not for an include guard.
    guards = {
        a for a, b in pairwise(pieces) if isinstance(b, Directive) and guard_macro(a, b) == b.body
    }
    branches = BranchStack(lambda line: line in guards or evaluate_condition(line, macros))
    for piece in pieces:
        if not branches.update(piece) and branches.active is not False:
            yield piece, bool(branches.active)


class ExternalInclude(Struct, frozen=True):
    """The first #include of a header from outside the component."""

    file: str
    line: int
    certain: bool
    angled: bool


class IncludeGraph(Struct):
    files: dict[str, ScannedFile] = field(default_factory=dict)  # sources and headers
    folders: dict[str, None] = field(default_factory=dict)  # those that the search needed
    outside: dict[str, ExternalInclude] = field(default_factory=dict)
    respelled: dict[str, str] = field(default_factory=dict)  # names that only Windows would find

    @property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(each.words for each in self.files.values()))

    @property
    def macros(self) -> frozenset[str]:
        return frozenset().union(*(each.macros for each in self.files.values()))


def follow_includes(
    fs: CachedFileSystem,
    sources: Sequence[str],
    search: Sequence[str],
    defines: Mapping[str, str | None],
) -> IncludeGraph:
    """Build the include graph. A first pass over every branch finds the code's own macros."""
    values = MacroTable()
    values.add(f"{name} {value}" for name, value in defines.items() if value)
    every = _follow(fs, sources, search, None, values)
    pieces = (piece for scanned in every.files.values() for piece in scanned.pieces)
    values.add(
        each.body for each in pieces if isinstance(each, Directive) and each.name == "define"
    )
    return _follow(fs, sources, search, KnownMacros(defines, every.macros), values)


def _follow(
    fs: CachedFileSystem,
    sources: Iterable[str],
    search: Sequence[str],
    macros: KnownMacros | None,
    values: MacroTable,
) -> IncludeGraph:
    graph = IncludeGraph()
    certain = dict.fromkeys(sources, True)

    def headers_of(path: str) -> Iterator[str]:
        scanned = graph.files[path] = scan_file(fs.read(path))
        for include, is_certain in _includes(scanned, macros, values):
            is_certain &= certain[path]
            if header := _resolve(fs, graph, path, include, search):
                certain.setdefault(header, is_certain)
                yield header
            elif include.name not in graph.outside or not graph.outside[include.name].certain:
                external = ExternalInclude(path, include.line, is_certain, include.angled)
                graph.outside[include.name] = external

    walk_includes(certain, headers_of)
    return graph


def _includes(
    scanned: ScannedFile, macros: KnownMacros | None, values: MacroTable
) -> Iterator[tuple[Include, bool]]:
    pieces = (
        active_pieces(scanned.pieces, macros)
        if macros
        else ((each, False) for each in scanned.pieces)
    )
    for piece, certain in pieces:
        if isinstance(piece, Directive) and piece.name == "include":
            if include := parse_header_name(piece.body, piece.line, False):
                yield include, certain
            else:
                computed = ComputedInclude(piece.body, piece.line, False, False)
                yield from ((each, False) for each in computed.expand(values) or ())


def _resolve(
    fs: CachedFileSystem,
    graph: IncludeGraph,
    includer: str,
    include: Include,
    search: Sequence[str],
) -> str | None:
    beside = posixpath.dirname(includer)
    found = list(resolve_include(include.name, include.angled, beside, search, fs.find))
    for folder, path in found:
        if path == posixpath.normpath(posixpath.join(folder, include.name)):
            graph.folders.update({folder: None} if include.angled or folder != beside else {})
            return path
    if found and not include.angled:
        graph.respelled[include.name] = found[0][1]
        return found[0][1]
    return None
