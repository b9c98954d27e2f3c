"""The first look at a file: its pieces, what it includes, and which macros guard it."""

import hashlib
import re
from collections.abc import Iterator
from itertools import pairwise

from cubuild.cpp.conditions import guard_macro
from cubuild.cpp.directives import Directive, split_directives
from cubuild.cpp.includes import parse_header_name
from cubuild.unity.parser.facts import WORD, FileOutline, IncludeLine
from cubuild.unity.parser.numbers import has_disputed_literal

Pieces = list[Directive | str]

# Declarations that a compiler accepts again and again, and only with the same meaning.
_REPEATABLE = re.compile(r"(?: ?(?:typedef|using)\b[^{};]*;)+")


def read_pieces(text: bytes) -> Pieces:
    """Return the directives and the code between them, without comments, literals or layout."""
    # Invalid UTF-8 is escaped, because facts are cached as UTF-8.
    pieces = split_directives(text.decode("utf-8", "backslashreplace").encode())
    spaced = (" ".join(each.split()) if isinstance(each, str) else each for each in pieces)
    return [each for each in spaced if each]


def as_text(pieces: Pieces) -> str:
    return "\n".join(p if isinstance(p, str) else f"#{p.name} {p.body}" for p in pieces)


def read_outline(pieces: Pieces) -> FileOutline:
    includes, changed, tested = [], [], set()
    for directive in (each for each in pieces if isinstance(each, Directive)):
        if directive.name == "include":
            if header := parse_header_name(directive.body, directive.line, is_next=False):
                includes.append(IncludeLine(header.name, header.angled, conditional=True))
        elif directive.name in ("define", "undef"):
            changed += WORD.findall(directive.body)[:1]
        elif directive.name.startswith(("if", "elif")):
            tested.update(WORD.findall(directive.body))
    code = as_text(pieces)
    return FileOutline(
        tuple(includes),
        tuple(changed),
        tuple(sorted(tested - {"defined"})),
        hashlib.sha256(code.encode()).hexdigest(),
        len(code),
        code.count("__global__"),
        has_disputed_literal(code),
    )


def find_guard(pieces: Pieces) -> tuple[Directive | None, str]:
    """Return the #ifndef and the macro that make a second #include of the file harmless."""
    openings = ((a, b, name) for a, b in pairwise(pieces) if (name := guard_macro(a, b)))
    opening, definition, name = next(openings, (None, None, ""))
    if not (isinstance(opening, Directive) and isinstance(definition, Directive)):
        return None, ""
    outside = [each for each in _outside(opening, pieces) if not _is_once(each)]
    # With a value, the macro is more likely a default than a guard.
    if outside and not (definition.body == name and all(map(_is_repeatable, outside))):
        return None, ""
    depth = sum(_nesting(each) for each in pieces[: pieces.index(opening)])
    return (None, "") if depth else (opening, name)


def _outside(opening: Directive, pieces: Pieces) -> Iterator[Directive | str]:
    """Yield the pieces before and after the first branch of an #if."""
    depth = 0
    for piece in pieces:
        if depth == 1 and isinstance(piece, Directive) and piece.name.startswith("el"):
            yield "#else"  # which is never repeatable
        if depth or piece is opening:
            depth += _nesting(piece)
        else:
            yield piece


def _nesting(piece: Directive | str) -> int:
    name = piece.name if isinstance(piece, Directive) else ""
    return name.startswith("if") - (name == "endif")


def _is_once(piece: Directive | str) -> bool:
    return isinstance(piece, Directive) and (piece.name, piece.body) == ("pragma", "once")


def _is_repeatable(piece: Directive | str) -> bool:
    if isinstance(piece, str):
        return bool(_REPEATABLE.fullmatch(piece))
    return piece.is_conditional or piece.name == "include"
