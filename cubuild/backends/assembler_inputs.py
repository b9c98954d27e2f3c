"""Finds the files that the assembler reads through .incbin and .include, in any kind of source."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.cpp.include_graph import LinkedPath

# In a C string the directive follows a quote or an escape such as \t, and its quotes are escaped.
_DIRECTIVE = re.compile(
    r"""(?:^|[\s":;(]|\\[nt])\.inc(?:bin|lude)(?=[\s"\\])"""
    r"""(?:(?:[ \t]|\\t)*(\\?")([^"\\\n]+)\1(?![ \t]*\w))?""",
    re.M | re.I,
)
_MACRO = re.compile(r"^[ \t]*(?:#[ \t]*define|\.macro)[ \t]+(\w+)", re.M)
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.S)
_STRING = re.compile(r'(?="([^"\\\n]+)\\?")')
_WORD = re.compile(r"\w+")
_ARGUMENT = re.compile(r"[\w./-]+\.\w+")


@dataclass(frozen=True)
class AssemblerInputs:
    found: tuple[tuple[LinkedPath, str], ...]  # each as a folder, and its name from there
    absolute: tuple[tuple[LinkedPath, str], ...]  # each with the file that names it
    unknown: tuple[LinkedPath, ...]  # files that compute a name which could not be worked out


def find_assembler_inputs(
    code: Iterable[LinkedPath],
    folders: Sequence[LinkedPath],
    defines: Iterable[str],
    built: Container[str] = (),
) -> AssemblerInputs:
    """Find the inputs. `folders` are in search order; `defines` are written as after #define.

    `built` names the files that the build makes for the assembler.
    """
    files = list(code)
    found: dict[tuple[LinkedPath, str], None] = {}
    absolute, computed = [], []

    def resolve(name: str) -> LinkedPath | None:
        folder = next((each for each in folders if os.path.isfile(each.join(name).real)), None)
        if not folder or os.path.isabs(name) or (folder, name) in found or name in built:
            return None
        found[folder, name] = None
        return folder.join(name)

    for file in files:
        for directive in _DIRECTIVE.finditer(_code_text(file, containing=b".inc")):
            if not (name := directive[2]):
                computed.append(file)
            elif os.path.isabs(name):
                absolute.append((file, name))
            elif (resolved := resolve(name)) and ".include" in directive[0].lower():
                files.append(resolved)
    texts = [*map(_code_text, files), *(f"#define {each}" for each in defines)] if computed else []
    named = [resolve(name) or name in built for name in _macro_arguments(texts)]
    unknown = () if any(named) or found else tuple(dict.fromkeys(computed))
    return AssemblerInputs(tuple(found), tuple(absolute), unknown)


def _code_text(file: LinkedPath, containing: bytes = b"") -> str:
    """Return the file's text without comments, or nothing if it lacks `containing` in any case."""
    content = Path(file.real).read_bytes()
    if containing not in content.lower():
        return ""
    return _COMMENT.sub(lambda match: match[1] or " ", os.fsdecode(content))


def _macro_arguments(texts: Sequence[str]) -> Iterator[str]:
    """Yield the names in each statement that can lead to a directive through macros."""
    statements = [
        statement
        for text in texts
        for statement in re.findall(
            r"(?ms)^[ \t]*\.macro.*?\.endm|(?:[^\n]|(?<=[\\,(])\r?\n)+", text
        )
    ]
    mentioning: dict[str, list[str]] = {}
    defining: dict[str, list[str]] = {}
    for statement in statements:
        for word in set(_WORD.findall(statement)):
            mentioning.setdefault(word, []).append(statement)
        if macro := _MACRO.match(statement):
            defining.setdefault(macro[1], []).append(statement)
    embedding = _reachable(filter(_DIRECTIVE.search, statements), mentioning, _MACRO)
    for statement in _reachable(embedding, defining, _WORD):
        yield from _STRING.findall(statement)
        yield from _ARGUMENT.findall(statement)


def _reachable(
    start: Iterable[str], by_word: dict[str, list[str]], words: re.Pattern[str]
) -> list[str]:
    """Return `start`, and the statements that its `words` lead to at any depth."""
    statements, seen = list(start), set()
    for statement in statements:
        for word in words.findall(statement):
            if word not in seen:
                seen.add(word)
                statements += by_word.get(word, ())
    return statements
