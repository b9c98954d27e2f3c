"""Finds what a file includes, in every #if branch, without running a preprocessor."""

import os
import re
from collections.abc import Iterator

from msgspec import Struct

from cubuild.cpp.conditions import BranchStack
from cubuild.cpp.directives import Directive, find_directives
from cubuild.cpp.macros import MacroTable, TooComplexError

_HEADER_NAME = re.compile(r'<([^>]+)>|"([^"]+)"')
_PROBE = re.compile(r'\b__has_include(_next)?\s*\(\s*(<[^>]+>|"[^"]+"|\w+(?:\s*\([^()]*\))?)')
_ASSEMBLER_FILE = re.compile(rb'^[ \t]*(?:[\w.$]+:[ \t]*)?\.inc(?:lude|bin)[ \t]+"([^"\n]+)"', re.M)
_WORD = re.compile(r"\w+")
_SYSTEM_HEADER = re.compile(
    r"[a-z_]+|(sys|linux|arpa|netinet)/.*|(assert|complex|ctype|dirent|dlfcn|endian|errno|error"
    r"|fcntl|float|getopt|inttypes|limits|locale|malloc|math|memory|omp|pthread|semaphore|signal"
    r"|std[a-z]+|strings?|time|unistd|wchar|windows|cuda_runtime\w*)\.h"
)


class Include(Struct, frozen=True):
    name: str
    angled: bool
    line: int
    next: bool = False  # #include_next: the search goes on past the file that holds it


class ComputedInclude(Struct, frozen=True):
    """`#include MACRO`."""

    expression: str
    line: int
    next: bool
    optional: bool  # under an #if that tests the macro, so nothing has to define it

    def expand(self, macros: MacroTable) -> list[Include] | None:
        """Return the header under each of the macros' definitions, or None if they are too many."""
        try:
            texts = list(macros.expansions(self.expression))
        except TooComplexError:
            return None
        return [each for text in texts if (each := parse_header_name(text, self.line, self.next))]


class IncludeScan(Struct, frozen=True):
    includes: tuple[Include, ...]
    computed: tuple[ComputedInclude, ...]
    defines: tuple[str, ...]  # what follows each #define


def find_includes(text: bytes) -> tuple[Include, ...]:
    """Return the headers that #include, #include_next and __has_include name literally."""
    return scan_includes(text).includes


def scan_includes(text: bytes) -> IncludeScan:
    includes, computed, defines = [], [], []
    branches = BranchStack(lambda _: None)
    for directive in find_directives(text):
        branches.update(directive)
        if directive.name == "define":
            defines.append(directive.body)
        for operand, is_next, is_probe in _operands(directive):
            if include := parse_header_name(operand, directive.line, is_next):
                includes.append(include)
            elif word := _WORD.match(operand):
                optional = is_probe or any(word[0] in branch.tested for branch in branches.open)
                computed.append(ComputedInclude(operand, directive.line, is_next, optional))
    line, at = 1, 0
    for match in _ASSEMBLER_FILE.finditer(text) if b".inc" in text else ():
        line, at = line + text.count(b"\n", at, match.start()), match.start()
        includes.append(Include(os.fsdecode(match[1]), False, line))
    return IncludeScan(tuple(includes), tuple(computed), tuple(defines))


def parse_header_name(text: str, line: int, is_next: bool) -> Include | None:
    match = _HEADER_NAME.match(text)
    return Include(match[1] or match[2], bool(match[1]), line, is_next) if match else None


def _operands(directive: Directive) -> Iterator[tuple[str, bool, bool]]:
    """Yield (operand, whether it is a _next form, whether it is a __has_include)."""
    if directive.name in ("include", "include_next", "import"):
        yield directive.body, directive.name == "include_next", False
    elif directive.name in ("if", "elif", "define"):
        for probe in _PROBE.finditer(directive.body):
            yield probe[2], bool(probe[1]), True


def is_system_header(name: str) -> bool:
    """Return whether an #include of this name means a header of the compiler or the system."""
    return bool(_SYSTEM_HEADER.fullmatch(name))
