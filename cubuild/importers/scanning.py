"""What one generated file says about the build that it needs."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from cubuild.cxx.directives import Directive, split_directives
from cubuild.importers.conditions import Piece
from cubuild.project.outline import outline_of

BANNER_BYTES = 2048

_BANNER = re.compile(rb"\b(GPU|MATLAB|Simulink|Embedded) Coder version\b")
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_DECLARED = re.compile(
    r"\b(?:class|struct|using)\s+(\w+)\s*[:={]|\btypedef\b[^;{}]{0,200}?(\w+)\s*;"
)
_STRING = r'"(?:[^"\\\n]|\\.)*"'
# Formatters cut a long literal into several.
_LITERALS = re.compile(rf"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|'\\?\"'|({_STRING}(?:\s*{_STRING})*)")


class Scanned(Struct, frozen=True):
    product: str  # "GPU" for GPU Coder; empty with no banner
    pieces: tuple[Piece, ...]
    words: frozenset[str]  # in any branch, directives included
    macros: frozenset[str]  # those that it defines
    types: frozenset[str]  # likewise
    file_names: tuple[str, ...]  # string literals that may name a data file
    has_main: bool
    needs_nvcc: bool


def product_of(content: bytes) -> str:
    match = _BANNER.search(content[:BANNER_BYTES])
    return match[1].decode() if match else ""


@lru_cache(maxsize=2048)  # a build reads its component before and after patching it
def scan(content: bytes) -> Scanned:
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
    outline = outline_of(content) if "main" in words else None
    return Scanned(
        product=product_of(content),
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
