"""Finds which of a component's weak symbols stay one with their copies in other artifacts."""

import re
from collections.abc import Iterable, Sequence

from cubuild.codegen.gpu_coder.component import Component
from cubuild.codegen.gpu_coder.declarations import TopLevelDeclaration, split_declarations
from cubuild.codegen.gpu_coder.includes import follow_includes
from cubuild.codegen.gpu_coder.paths import CachedFileSystem
from cubuild.codegen.gpu_coder.recognition import is_matlab_support_file

Inputs = tuple[Sequence[str], Sequence[str]]  # an artifact's sources and include folders

_TYPE_KEYWORDS = frozenset(("class", "struct", "union", "enum"))
_STATIC = re.compile(r"static\b|thread_local\b")
_WEAK = frozenset(("weak", "__weak__"))


class WeakSymbolReader:
    def __init__(self, component: Component, inputs: Inputs, fs: CachedFileSystem) -> None:
        self._fs, (sources, include) = fs, inputs
        added = [path for path in sources if path not in component.graph.files]
        paths = {*component.graph.files, *follow_includes(fs, added, include, {}).files}
        self._files = {path: split_declarations(fs.read(path)) for path in paths}
        self._headers = paths - {*sources, *component.sources}
        self._declared = [each for found in self._files.values() for each in found]

    def shared_state(self, others: Iterable[Inputs]) -> list[str]:
        """Return the declarations that may hold variables, in headers that others include too."""
        stateful = {
            path: names
            for path in self._headers
            if not is_matlab_support_file(path)
            if (names := [d.name for d in self._files[path] if _may_hold_state(d)])
        }
        graphs = (follow_includes(self._fs, *each, {}) for each in others) if stateful else ()
        common = {path for graph in graphs for path in graph.files} & stateful.keys()
        return sorted({name for path in common for name in stateful[path]})

    def own_state(self) -> list[str]:
        """Return the plain names of its types, and of its declarations that may hold variables."""
        own = (d for d in self._declared if d.head & _TYPE_KEYWORDS or _may_hold_state(d))
        return sorted({each.plain for each in own})

    def overridable(self) -> list[str]:
        """Return the names that are declared weak, directly or through a macro."""
        weak = {d.name for d in self._declared if "weak" in d.text and _WEAK & {*d.attributes}}
        return sorted({d.name for d in self._declared if d.head and weak & {d.name, *d.head}})


def _may_hold_state(declaration: TopLevelDeclaration) -> bool:
    if not declaration.is_definition or "static" in declaration.head:
        return False
    is_variable = not declaration.is_function and declaration.head & {"inline", "template"}
    return bool(is_variable or _STATIC.search(declaration.text))
