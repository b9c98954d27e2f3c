"""What one stretch of text does to each name, worked out once however many sources include it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from cubuild.batching import system
from cubuild.batching.headers import Stretch
from cubuild.batching.names import Names
from cubuild.batching.views import Event
from cubuild.cxx import facts
from cubuild.cxx.facts import AMBIENT, Macro, Statement, Test

# Stands for the set of system headers; used by code whose meaning may depend on that set.
SYSTEM = "<system>"
MACRO = "#"  # before a name: macros and declarations do not share names


@dataclass
class Effects:
    events: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    from_headers: set[str] = field(default_factory=set)  # macros that it tests, maths that it calls
    obstacle: str = ""
    needs_nvcc: str = ""  # the word that shows it
    per_file: bool = False  # every source that includes it must have its own copy
    runs_at_start: bool = False
    kernels: int = 0


class EffectReader:
    def __init__(self, names: Names, is_cuda: bool, inlines_across_files: bool) -> None:
        self._names, self._is_cuda = names, is_cuda
        self._exposing = {facts.EXPOSED, *([facts.ARITHMETIC] if inlines_across_files else [])}

    def read(self, stretch: Stretch) -> Effects:
        effects = Effects()
        use = Event(None, stretch)
        for index, item in enumerate(stretch.items):
            # What an #if may hide is never the same as anything else.
            where = (stretch, index) if not isinstance(item, Test) and item.conditional else None
            if isinstance(item, Macro):
                effects.events[MACRO + item.name].append(Event((item.body, where), stretch))
                used = [] if item.name in self._names.guards else [AMBIENT]
            elif isinstance(item, Test):
                used = self._test(item, effects)
            else:
                self._declare(item, stretch, where, effects)
                used = self._statement(item, effects)
            for name in used:
                if effects.events[name][-1:] != [use]:
                    effects.events[name].append(use)
        return effects

    def _test(self, test: Test, effects: Effects) -> list[str]:
        words = test.names | self._names.through_macros(test.names)
        effects.from_headers.update(filter(system.is_header_macro, words))
        self._note_words(words, effects)
        return (
            [*self._macros_in(words), AMBIENT]
            if words - self._names.guards
            else self._macros_in(words)
        )

    def _declare(
        self, statement: Statement, stretch: Stretch, where: object, effects: Effects
    ) -> None:
        for each in statement.declares:
            linkage = stretch.text if each.linkage == "private" else each.linkage
            effects.events[each.name].append(Event((each.entity, where), linkage))
        if statement.traits & self._exposing:
            for symbol in statement.defines:
                owner, _, name = symbol.partition("::")
                for exposed in filter(self._names.declared.__contains__, (owner, name)):
                    effects.events[exposed].append(Event((symbol, stretch), ""))
        for claim in statement.claims:
            effects.events[claim] += [Event(stretch, ""), Event(None, stretch)]

    def _statement(self, statement: Statement, effects: Effects) -> list[str]:
        names = self._names
        expanded = names.through_macros(statement.words)
        words, free = statement.words | expanded, statement.free | expanded
        calls = statement.calls | expanded
        self._note_words(words, effects)
        if macro := names.changes_parse(statement):
            effects.obstacle = f"has a declaration that the macro {macro} shapes"
        if rival := min(calls & system.CUDA_MATHS, default=""):
            effects.needs_nvcc = effects.needs_nvcc or rival
        runs = names.runs_at_start(statement)
        effects.runs_at_start |= runs
        effects.per_file |= runs or facts.PER_FILE in statement.traits
        effects.kernels += "__global__" in words and facts.CODE in statement.traits

        seen = (
            (free - names.only_called) | calls | (words & names.members)
        ) & names.declared.keys()
        used = [*self._macros_in(words), *seen]
        functions = {each.name for each in statement.declares if each.kind == "function"}
        if overload := min(functions & system.NAMES, default=""):
            used.append(SYSTEM)
            effects.needs_nvcc = effects.needs_nvcc or overload
        for name in () if self._is_cuda else words & system.MATHS:
            effects.from_headers.add(f"::{name}" if name in free else f"std::{name}")
        return [*used, AMBIENT] if facts.CODE in statement.traits else used

    def _note_words(self, words: frozenset[str], effects: Effects) -> None:
        if found := words & system.WHOLE_COMPILE:
            effects.obstacle = f"uses {min(found)}"
        if self._names.pastes(words):
            effects.obstacle = "uses a macro that builds names with ##"
        if not effects.needs_nvcc:
            effects.needs_nvcc = min(filter(system.NEEDS_NVCC.match, words), default="")

    def _macros_in(self, words: Iterable[str]) -> list[str]:
        return [MACRO + name for name in self._names.macros.keys() & words]
