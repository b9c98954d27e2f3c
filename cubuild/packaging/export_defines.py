"""Finds the defines that a library's users need, to read its headers as the library did."""

import re
from collections.abc import Iterable

from cubuild.cpp.directives import split_directives
from cubuild.plan.nvcc_quoting import extract_defines, route_defines
from cubuild.project.model import Artifact
from cubuild.util.graph import reachable

# These say who is compiling, and would change a user's own code or repeat the library's.
_PRIVATE = re.compile(r"NDEBUG|BUILDING_\w+|\w+_(EXPORTS?|IMPLEMENTATION|IMPL|BUILD|BUILDING)")
_WORD = re.compile(r"\w+")


def exported_defines(artifact: Artifact, headers: Iterable[bytes]) -> tuple[list[str], str]:
    """Return each NAME=VALUE that the headers use, and a header for those unsafe as options."""
    flags = artifact.flags
    defines = {**artifact.defines, **extract_defines((*flags.c, *flags.cxx, *flags.cuda))[1]}
    public = {name: value for name, value in defines.items() if not _PRIVATE.fullmatch(name)}
    words: set[str] = set()
    for piece in (
        piece for text in (headers if public else ()) for piece in split_directives(text)
    ):
        words.update(_WORD.findall(piece if isinstance(piece, str) else piece.body))
    values = {name.partition("(")[0]: value or "" for name, value in public.items()}
    used = set(reachable(words & values.keys(), lambda n: _WORD.findall(values.get(n, ""))))
    options, text = route_defines({n: v for n, v in public.items() if n.partition("(")[0] in used})
    return [option.removeprefix("-D") for option in options], text
