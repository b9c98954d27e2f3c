"""Finds which of a component's weak symbols stay one with their copies in other artifacts."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from cubuild.codegen.gpu_coder.component import Component
from cubuild.codegen.gpu_coder.declarations import (
    TopLevelDeclaration,
    by_plain_name,
    reachable,
    split_declarations,
)
from cubuild.codegen.gpu_coder.includes import follow_includes
from cubuild.codegen.gpu_coder.paths import CachedFileSystem
from cubuild.codegen.gpu_coder.recognition import is_generated, is_matlab_support_file

Inputs = tuple[Sequence[str], Sequence[str]]  # an artifact's sources and include folders

_TYPE_KEYWORDS = frozenset(("class", "struct", "union", "enum"))
_STATIC = re.compile(r"static\b|thread_local\b")
_WEAK = frozenset(("weak", "__weak__"))
_WEAK_PRAGMA = re.compile(rb"#[ \t]*pragma[ \t]+weak[ \t]+(\w+)")
_BRACE = re.compile(r"(\)\s*(?:(?:const|noexcept|override|final)\s*)*)?\{|\}")
_UNQUALIFIED = re.compile(r"(?<![\w.])(?<!::)(?<!->)[A-Za-z_]\w*(?!\w|::)")


class WeakSymbolReader:
    def __init__(
        self,
        component: Component,
        inputs: Inputs,
        others: Iterable[Inputs],
        generated: Collection[str],
        fs: CachedFileSystem,
    ) -> None:
        sources, include = inputs
        added = [path for path in sources if path not in component.graph.files]
        paths = {*component.graph.files, *follow_includes(fs, added, include, {}).files}
        files = {path: split_declarations(fs.read(path)) for path in paths}
        self._declared = [each for found in files.values() for each in found]
        self._by_pragma = {n.decode() for p in paths for n in _WEAK_PRAGMA.findall(fs.read(p))}
        self._macros = by_plain_name(d for d in self._declared if d.plain and not d.head)
        self._static_macros = {
            name
            for name in self._macros
            if reachable([name], self._macros) & {"static", "thread_local", "inline"}
        }
        self._stateful = {path: list(filter(self._may_hold_state, files[path])) for path in paths}
        headers = {
            p for p in paths - {*sources, *component.sources} if not is_matlab_support_file(p)
        }
        by_hand = {path for path in headers if not is_generated(fs, path)}
        relevant = by_hand | {path for path in headers if self._stateful[path]}
        self._common: set[str] = set()
        for their_sources, their_include in others if relevant else ():
            theirs = follow_includes(fs, their_sources, their_include, {}).files
            self._common |= relevant.intersection(theirs)
            # The folder may hold a copy of the user's header, or a link to it.
            if by_hand and not any(p in generated or is_generated(fs, p) for p in their_sources):
                contents = set(map(fs.read, theirs))
                self._common.update(path for path in by_hand if fs.read(path) in contents)
        self._own = {path: files[path] for path in paths - (self._common & by_hand)}

    def shared_state(self) -> list[str]:
        """Return the declarations that may hold variables, in headers that others include too."""
        return sorted({d.name for path in self._common for d in self._stateful[path] if d.plain})

    def own_types(self) -> list[str]:
        types = (d for found in self._own.values() for d in found if d.head & _TYPE_KEYWORDS)
        return sorted({d.name for d in types if not d.is_function and "{" in d.text})

    def own_words(self) -> list[str]:
        """Return each word that could name a variable of its inline code, or that one's scope.

        They are not parsed, since a declaration that is misread would be taken for a library's.
        """
        return sorted({word for words in self._naming_words for word in words})

    def own_pieces(self) -> list[str]:
        """Return those of `own_words` that a macro may paste together."""
        pasting = {d.name for d in self._declared if d.is_macro and "##" in d.text}
        return sorted({word for words in self._naming_words if words & pasting for word in words})

    def overridable(self) -> list[str]:
        """Return the names that it defines and declares weak, directly or through a macro."""
        weak = {d.name for d in self._declared if "weak" in d.text and _WEAK & {*d.attributes}}
        marked = {d.name for d in self._declared if d.head and weak & {d.name, *d.head}}
        marked |= self._by_pragma
        return sorted(marked.intersection(d.name for d in self._declared if d.is_definition))

    @cached_property
    def _naming_words(self) -> list[set[str]]:
        found = []
        for each in (each for path in self._own for each in self._stateful[path]):
            outside = _UNQUALIFIED.findall(_without_function_bodies(each.text))
            found.append({*each.name.split("::"), *reachable(outside, self._macros)} - {""})
        return found

    def _may_hold_state(self, declaration: TopLevelDeclaration) -> bool:
        head, text = declaration.head, declaration.text
        if "static" in head or (declaration.plain and not head):  # local, or a macro
            return False
        has_body = declaration.is_function and declaration.is_definition
        if (not has_body and head & {"inline", "template"}) or _STATIC.search(text):
            return True
        return any(name in text for name in self._static_macros)


def _without_function_bodies(text: str) -> str:
    kept, start, depth = [], 0, 0
    for brace in _BRACE.finditer(text):
        if depth:
            depth += -1 if brace[0] == "}" else 1
            start = brace.end()
        elif brace[1]:
            kept.append(text[start : brace.start()])
            depth = 1
    return " ".join((*kept, text[start:]))
