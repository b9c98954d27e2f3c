"""Hashes a function with the functions, types and macros that it leads to.

Copies with one hash merge, so a name is followed unless the language rules it out.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cubuild.codegen.gpu_coder.declarations import TopLevelDeclaration, split_declarations
from cubuild.codegen.gpu_coder.stand_ins import TYPES_HEADER
from cubuild.codegen.gpu_coder.types_header import reduce_types_header
from cubuild.cpp.directives import split_source

_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'|\w+|::|--|->|\.\.\.|\S""")
_NON_FINITE = re.compile(r"\brt(NaN|Inf|MinusInf)F?\s*[={]")  # set once and for all
_PACK = re.compile(r"pack\s*\(.*")
_INLINE_NAMESPACE = re.compile(rb"inline\s+namespace\s+(\w+)")
_MAY_HAVE_RESULT_ARROW = re.compile(r"\bauto\b|\]\s*(?:\(|->)")
# Matches tokens that are joined by spaces, up to the name that they declare.
_TYPE_BEFORE = re.compile(
    r"[;{}(,] (?:(?:const|static|signed|unsigned|long) )*"
    r"(?:bool|char|short|int|long|float|double|void|\w+_[Tt])(?: [*&]| const)*$"
)
_AGGREGATE = re.compile(r"\s*(?:typedef\s+)?(?:struct|union|class)\b([^{:]*[^{:)\s])?\s*[{:]")
_NAMES_OUTER = frozenset(("::", "struct", "class", "union", "enum"))


class Fingerprinter:
    def __init__(
        self, files: Mapping[str, bytes], defines: Mapping[str, str | None], component: str
    ) -> None:
        self._defines, self._component = defines, component
        headers = [path for path in files if path.rpartition("/")[2] == TYPES_HEADER]
        contents = {path: content for path, content in files.items() if path not in headers}
        declared = (each for content in contents.values() for each in split_declarations(content))
        macros = {each.name for each in declared if each.is_macro}
        contents |= {path: reduce_types_header(files[path], defines, macros) for path in headers}
        self._contents = contents
        self._hashed: set[TopLevelDeclaration] = set()
        self._known: dict[str, list[TopLevelDeclaration]] = defaultdict(list)
        self._members: dict[str, list[TopLevelDeclaration]] = defaultdict(list)
        self._with_literals: dict[TopLevelDeclaration, list[bytes]] = defaultdict(list)
        self._open = {""}  # the namespaces whose names need no qualifier
        self._uses: dict[TopLevelDeclaration, tuple[set[str], set[str]]] = {}
        for content in contents.values():
            self._open.update(name.decode() for name in _INLINE_NAMESPACE.findall(content))
            for each in split_declarations(content):
                self._add(each, content)

    def fingerprint(self, function: TopLevelDeclaration) -> str:
        found, words = self._reached(function)
        self._hashed |= found
        code = {" ".join(_TOKEN.findall(text)) for each in found for text in self._texts(each)}
        code |= {pack for each in found for pack in _PACK.findall(each.directives)}
        words.update(word for each in found for word in _TOKEN.findall(each.directives))
        chosen = (w for w in words & self._defines.keys() if not w.startswith("BUILDING_"))
        code |= {f"{word}={self._defines[word]}" for word in chosen}
        if any(each.is_variable and not _NON_FINITE.search(each.text) for each in found):
            code.add(self._component)
        return hashlib.sha256(ascii(sorted(code)).encode()).hexdigest()[:8]

    def hashed_files(self) -> list[str]:
        """Return the files that the fingerprints so far describe."""
        files = self._contents.items()
        return [
            path for path, text in files if not self._hashed.isdisjoint(split_declarations(text))
        ]

    def _add(self, each: TopLevelDeclaration, content: bytes) -> None:
        if each.is_function and not each.is_definition:
            return
        for name in each.words if "enum" in each.head else {each.plain, *_type_names(each.text)}:
            self._known[name].append(each)
        for scope in filter(None, _scopes(each)):
            self._members[scope].append(each)
        if "using" in each.head or "namespace" in each.head:
            self._open.update(each.words)
        if '""' in each.text:
            self._with_literals[each].append(content)

    def _texts(self, each: TopLevelDeclaration) -> list[str]:
        """Return its text, with what its literals hold."""
        files = self._with_literals.get(each, ())
        exact = (d for content in files for d in split_declarations(content, split_source))
        return [each.text, *(d.text for d in exact if d.name == each.name)]

    def _reached(self, function: TopLevelDeclaration) -> tuple[set[TopLevelDeclaration], set[str]]:
        """Return the declarations that it leads to, and all of their words."""
        found: set[TopLevelDeclaration] = set()
        words, outer, scopes = {function.plain}, {function.plain}, set(self._open)
        new = {function}
        while new:
            found |= new
            for each in new:
                if each not in self._uses:
                    self._uses[each] = {*each.words, *each.switches}, set(_outer_names(each))
                words |= self._uses[each][0]
                outer |= self._uses[each][1]
                scopes.update(_scopes(each))
            named = {
                each
                for word in words
                for each in self._known.get(word, ())
                if each.is_macro
                or (word in outer and all(s in scopes or s in words for s in _scopes(each)))
            }
            # A class brings the members that are defined outside it.
            types = [each for each in named if each.is_definition and not each.is_function]
            classes = {each.plain for each in types}
            classes.update(*(each.head for each in types if "typedef" in each.head))
            new = named.union(*(self._members.get(name, ()) for name in classes)) - found
        return found, words


def _type_names(text: str) -> set[str]:
    """Return every name that a struct's definition may give it: its tag and its typedefs."""
    found = _AGGREGATE.match(text)
    outside = f"{found[1] or ''} {text.rpartition('}')[2]}" if found else ""
    return set(re.findall(r"\b[^\W\d]\w*\b(?!\s*[()])", outside)) - {"final", "const"}


def _scopes(each: TopLevelDeclaration) -> list[str]:
    return each.name.split("::")[:-1]


def _outer_names(each: TopLevelDeclaration) -> Iterator[str]:
    """Yield its tokens, except the names of members, parameters and local variables."""
    tokens = ["", *_TOKEN.findall(each.text), ""]
    selectors = (".",) if _MAY_HAVE_RESULT_ARROW.search(each.text) else (".", "->")
    may_declare = not each.is_macro and "extern" not in tokens
    # Under an #if, a declaration may not be compiled.
    hides = each.is_function and not each.switches
    local: set[str] = set()
    braces = brackets = 0
    for at, token in enumerate(tokens[1:-1], 1):
        before, after = tokens[at - 1], tokens[at + 1]
        braces += (token == "{") - (token == "}")
        brackets += (token == "(") - (token == ")")
        is_parameter = each.is_function and (braces, brackets) == (0, 1) and after in ",)["
        is_variable = braces and not brackets and after in ";=[{"
        if before in _NAMES_OUTER or after == "::":
            yield token
        elif (
            may_declare
            and (is_parameter or is_variable)
            and (found := _TYPE_BEFORE.search(" ".join(tokens[max(at - 8, 0) : at])))
            and (is_parameter or not found[0].startswith(","))
        ):
            local.update([token] * (hides and braces < 2))
        elif before not in selectors and token not in local:
            yield token
