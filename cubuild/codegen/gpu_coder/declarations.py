"""Splits a generated file into its declarations at namespace scope.

The result chooses which names stay visible. A name that it misses gives a link error.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from cubuild.cpp.conditions import guard_macro
from cubuild.cpp.directives import Directive, split_directives
from cubuild.util import graph

ON_DEVICE = frozenset(("__device__", "__constant__", "__managed__"))
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_PUNCTUATION = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'|([{};])""")
_ATTRIBUTE = re.compile(
    r"\b(?:__attribute__|__launch_bounds__|__align__|alignas|decltype)\s*\((?:[^()]|\(.*?\))*\)"
    r"|\[\[[^][]*\]\]"
)
_SCOPE = re.compile(r'\s*(?:(?:inline\s+)?namespace\b\s*([\w:]*)|extern\s*(?:"[^"]*")?)\s*')
_TYPE = re.compile(
    r"\b(?:class|struct|union|enum)\s+(?:\w+\s+)*?(\w+)(?:\s+final)?\s*(?::[^:][^()]*)?$"
)
_INNER_ARGUMENTS = re.compile(r"(?<!operator)(?<!<)<(?!<)[^<>;]*>(::)?")
_NO_VARIABLE = "const constexpr typedef using namespace class struct union enum template".split()
_LAST_NAME = re.compile(r"(?<![\w:~])([\w:~]+)\s*$")


class TopLevelDeclaration(Struct, frozen=True):
    name: str  # with its namespaces and class; `plain` is empty if it was not understood
    head: frozenset[str]  # the words before its name
    text: str  # without comments
    is_function: bool
    is_definition: bool
    directives: str = ""  # its file's conditions and pragmas, which may change its meaning
    switches: frozenset[str] = frozenset()  # the words of those conditions, except include guards
    is_macro: bool = False

    @property
    def plain(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def is_variable(self) -> bool:
        """Whether it defines one that code can change."""
        is_named = self.is_definition and self.plain.isidentifier() and not self.is_function
        return is_named and bool(self.head) and self.head.isdisjoint(_NO_VARIABLE)

    @property
    def words(self) -> list[str]:
        return _WORD.findall(self.text)

    @property
    def attributes(self) -> list[str]:
        """The words of the attributes before its body."""
        return _WORD.findall(" ".join(_ATTRIBUTE.findall(self.text.partition("{")[0])))


@lru_cache(maxsize=2048)
def split_declarations(
    content: bytes, split: Callable[[bytes], Iterable[Directive | str]] = split_directives
) -> tuple[TopLevelDeclaration, ...]:
    """Return the declarations and macros of every #if branch."""
    pieces = list(split(content))
    lines = [piece for piece in pieces if isinstance(piece, Directive)]
    macros = (
        TopLevelDeclaration(name[0], frozenset(), line.body, False, False, is_macro=True)
        for line in lines
        if line.name == "define" and (name := _WORD.search(line.body))
    )
    found = (*macros, *_split("\n".join(piece for piece in pieces if isinstance(piece, str))))
    text = "\n".join(line.body for line in lines if line.is_conditional or line.name == "pragma")
    guards = {first for first, second in pairwise(lines) if guard_macro(first, second)}
    conditions = (line.body for line in lines if line.is_conditional and line not in guards)
    switches = frozenset(_WORD.findall(" ".join(conditions)))
    return tuple(replace(each, directives=text, switches=switches) for each in found)


def reachable(words: Iterable[str], known: dict[str, list[TopLevelDeclaration]]) -> set[str]:
    """Return `words` and all words in the declarations that they lead to."""
    return set(graph.reachable(words, lambda n: (w for d in known.get(n, ()) for w in d.words)))


def by_plain_name(found: Iterable[TopLevelDeclaration]) -> dict[str, list[TopLevelDeclaration]]:
    result: dict[str, list[TopLevelDeclaration]] = {}
    for each in found:
        result.setdefault(each.plain, []).append(each)
    return result


def _split(code: str) -> Iterator[TopLevelDeclaration]:
    scopes: list[str] = []
    start = depth = 0
    head = ""
    for match in _PUNCTUATION.finditer(code):
        sign, ends = match[1], False
        if sign == "{" and not depth:
            head = code[start : match.start()]
            if scope := _SCOPE.fullmatch(head):
                scopes.append(scope[1] or "")
                start, head = match.end(), ""
                continue
        if sign == "{":
            depth += 1
        elif sign == "}" and depth:
            depth -= 1
            ends = not depth and "(" in _bare(head)
        elif sign == "}":
            yield from _unnamed(scopes, code[start : match.start()])
            del scopes[-1:]
            start = match.end()
        elif sign == ";":
            ends = not depth
        if ends:
            yield from _declared(scopes, head, code[start : match.end()])
            start, head = match.end(), ""
    yield from _unnamed(scopes, code[start:])  # a macro's call needs no semicolon


def _bare(text: str) -> str:
    """Remove attributes and template arguments, whose brackets and `=` would end a name."""
    text, count = _ATTRIBUTE.sub("", text), 1
    while count and "<" in text:
        text, count = _INNER_ARGUMENTS.subn(lambda found: found[1] or " ", text)
    return text


def _unnamed(scopes: list[str], text: str) -> Iterator[TopLevelDeclaration]:
    if _WORD.search(text):
        yield TopLevelDeclaration("::".join((*scopes, "")), frozenset(), text, False, False)


def _declared(scopes: list[str], head: str, text: str) -> Iterator[TopLevelDeclaration]:
    """`head` is the text before the body, or empty if there is no body."""
    whole = _bare(head or text)
    before = re.split(r"[(\[=;]", whole, maxsplit=1)[0]
    is_function = whole[len(before) :].startswith("(")
    words = frozenset(_WORD.findall(before))
    if head and "typedef" in words:
        found = _LAST_NAME.search(text.removesuffix(";")[-200:])
    else:
        found = (None if is_function else _TYPE.search(before)) or _LAST_NAME.search(before)
    if found:
        name = "::".join(filter(None, (*scopes, found[1])))
        is_variable = not is_function and ("extern" not in words or "=" in whole)
        yield TopLevelDeclaration(name, words, text, is_function, bool(head) or is_variable)
    else:
        yield from _unnamed(scopes, text)
