"""Finds the names that a segment declares and uses, once for all translation units."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct, field

from cubuild.unity import system_headers
from cubuild.unity.fp_rounding import RoundingRisks, defined_names
from cubuild.unity.include_graph import Segment
from cubuild.unity.name_table import PASTES, NameTable
from cubuild.unity.name_views import NameEvent
from cubuild.unity.parser import facts
from cubuild.unity.parser.facts import AMBIENT, Macro, MacroTest, Statement

# Stands for the set of system headers; used by code whose meaning may depend on that set.
SYSTEM = "<system>"
THRUST = "<thrust>"  # the same for Thrust's headers
MACRO = "#"  # before a name: macros and declarations do not share names
_DEVICE_WORDS = frozenset(("__global__", "__device__", "__launch_bounds__"))
BODY, BASES = "the definition of ", "the bases of "


class SegmentEffects(Struct):
    events: dict[str, list[NameEvent]] = field(default_factory=lambda: defaultdict(list))
    from_headers: set[str] = field(default_factory=set)  # macros that it tests, maths that it calls
    blocker: str = ""
    needs_nvcc: str = ""  # the word that shows it
    per_file: bool = False  # every source that includes it must have its own copy
    runs_at_start: bool = False
    has_device_helpers: bool = False  # they need nvcc only if something instantiates them
    instantiates: bool = False  # a template, explicitly
    names_thrust: bool = False
    # Kernels and device functions that it only declares, and those that it uses or defines.
    device_prototypes: set[str] = field(default_factory=set)
    uses_prototypes: set[str] = field(default_factory=set)


class EffectReader:
    def __init__(
        self, names: NameTable, is_cuda: bool, rounding: RoundingRisks, has_thrust: bool
    ) -> None:
        self._names, self._is_cuda = names, is_cuda
        self._rounding = rounding
        self._has_thrust = has_thrust
        # A friend, or a method of a nested or aliased class, is found by its own name alone.
        self._device_members = {
            name
            for statement in names.statements
            for member in statement.members
            if "__device__" in member.words | names.through_macros(member.words)
            for name in member.names
        }
        self._prototypes = {id(s) for s in names.statements if self._is_device_prototype(s)}
        self._prototyped = {
            each.name for s in names.statements if id(s) in self._prototypes for each in s.declares
        }
        self._exposes = {id(each): tuple(self._exposed_by(each)) for each in names.statements}
        self._exposed = {name for found in self._exposes.values() for name in found}
        self._declared = frozenset(names.declared)
        # Each class with bases, by its own name and by those of the declarations that use it.
        derived = names.convertible
        self._derived_behind = {name: {name} for name in derived}
        for statement in names.statements:
            for declared in statement.declares if facts.PROMISE in statement.traits else ():
                self._derived_behind.setdefault(declared.name, set()).update(
                    statement.words & derived
                )

    def read(self, segment: Segment) -> SegmentEffects:
        effects = SegmentEffects()
        use = NameEvent(None, segment)
        for index, item in enumerate(segment.items):
            # A declaration under an undecided #if never equals another.
            where = (
                (segment, index) if not isinstance(item, MacroTest) and item.conditional else None
            )
            if isinstance(item, Macro):
                effects.events[MACRO + item.name].append(NameEvent((item.body, where), segment))
                used = [] if item.name in self._names.guards else [AMBIENT]
            elif isinstance(item, MacroTest):
                used = self._test(item, effects)
            else:
                self._declare(item, segment, where, effects)
                used = self._statement(item, effects)
            for name in used:
                if effects.events[name][-1:] != [use]:
                    effects.events[name].append(use)
        for operand in self._rounding.supplied.get(segment, ()):
            effects.events[BODY + operand].append(NameEvent(segment, ""))
        for operand in self._rounding.operands.get(segment, ()):
            effects.events[BODY + operand].append(use)
        return effects

    def _test(self, test: MacroTest, effects: SegmentEffects) -> list[str]:
        words = test.names | self._names.through_macros(test.names)
        effects.from_headers.update(filter(system_headers.is_header_macro, words))
        effects.from_headers.update(
            filter(system_headers.may_guard_a_header, words - self._names.macro_names)
        )
        self._note_words(words, words, effects)
        used = self._macros_in(words)
        return [*used, AMBIENT] if words - self._names.guards else used

    def _declare(
        self, statement: Statement, segment: Segment, where: object, effects: SegmentEffects
    ) -> None:
        names = self._names
        words = statement.words | names.through_macros(statement.words)
        for declared in statement.declares:
            if (
                declared.member
                and declared.kind == "function"
                and declared.name not in names.generic_bodies
            ):
                continue  # every caller ends up in this specialisation anyway
            linkage: object = segment.source if declared.linkage == "private" else declared.linkage
            if declared.kind != "type" and "visibility" in words:
                linkage = linkage, "with a visibility"
            effects.events[declared.name].append(NameEvent((declared.entity, where), linkage))
            if statement.bases and declared.name in names.convertible:
                effects.events[BASES + declared.name].append(NameEvent(segment, ""))
        for name in self._exposes[id(statement)]:
            effects.events[BODY + name].append(NameEvent(segment, ""))
        effects.per_file |= facts.PRIVATE_FUNCTION in statement.traits and bool(
            names.through_macros(statement.words - statement.head) & {"static", "thread_local"}
        )
        for claim in statement.claims:
            effects.events[claim] += [NameEvent(segment, ""), NameEvent(None, segment)]

    def _exposed_by(self, statement: Statement) -> Iterator[str]:
        """Yield the names whose users are compiled differently when they see this definition."""
        names, traits = self._names, statement.traits
        # A caller that sees a template's body no longer waits for another file's specialisation.
        is_generic = facts.TEMPLATE in traits and facts.SPECIAL not in traits
        always = facts.EXPOSED in traits or id(statement) in self._rounding.computing
        for symbol, word in zip(statement.defines, defined_names(statement), strict=True):
            is_replaceable = is_generic and symbol.partition("::")[2] in names.specialised
            if always or is_replaceable or self._is_on_device(symbol):
                yield word

    def _is_on_device(self, symbol: str) -> bool:
        owner, _, name = symbol.partition("::")
        if ("operator" if name == AMBIENT else name) in self._device_members:
            return True
        return any(self._names.has_word(each, "__device__") for each in (owner, name))

    def _is_device_prototype(self, statement: Statement) -> bool:
        if facts.PROMISE not in statement.traits or statement.traits & {facts.CODE, facts.SPECIAL}:
            return False
        words = statement.words | self._names.through_macros(statement.words)
        named = [d.kind == "function" and d.name != AMBIENT for d in statement.declares]
        is_on_device = "__host__" not in words and not _DEVICE_WORDS.isdisjoint(words)
        return is_on_device and bool(named) and all(named)

    def _words_for_host(
        self, statement: Statement, words: frozenset[str], effects: SegmentEffects
    ) -> frozenset[str]:
        """Return the words that decide whether the host compiler can take a statement."""
        traits = statement.traits
        if id(statement) in self._prototypes:
            declared = {each.name for each in statement.declares}
            effects.device_prototypes |= declared
            effects.uses_prototypes |= (words & self._prototyped) - declared
            return words - _DEVICE_WORDS
        effects.uses_prototypes |= words & self._prototyped
        effects.instantiates |= "template" in words and not (
            statement.declares or statement.defines
        )
        if traits & {facts.PER_FILE, facts.SPECIAL} and any(
            map(self._is_on_device, statement.defines)
        ):
            return words | {"__device__"}  # an earlier declaration can say so
        if "__device__" not in words or traits & {facts.PER_FILE, facts.VARIABLE}:
            return words
        # An unused inline function gives no device code, and the host compiler ignores the word.
        parts = [each.words | self._names.through_macros(each.words) for each in statement.members]
        effects.has_device_helpers = True
        if facts.NVCC_ONLY in traits:
            return frozenset()
        is_shared = all("__host__" in part for part in parts or [words] if "__device__" in part)
        return words - {"__device__"} if is_shared else words

    def _statement(self, statement: Statement, effects: SegmentEffects) -> list[str]:
        names = self._names
        expanded = names.through_macros(statement.words)
        words, free = statement.words | expanded, statement.free | expanded
        calls = statement.calls | expanded
        self._note_words(words, self._words_for_host(statement, words, effects), effects)
        if macro := names.changes_parse(statement):
            effects.blocker = f"has a declaration that the macro {macro} shapes"
        if facts.NVCC_ONLY not in statement.traits:
            passed = free if statement.calls & names.macro_names else ()  # as in REDUCE(max, v)
            rival = min(calls.union(passed) & system_headers.CUDA_MATHS, default="")
            effects.needs_nvcc = effects.needs_nvcc or rival
        effects.runs_at_start |= names.runs_at_start(statement)
        effects.per_file |= facts.PER_FILE in statement.traits

        seen = ((free - names.only_called) | calls | (words & names.members)) & self._declared
        used = [*self._macros_in(words), *seen]
        if facts.CODE in statement.traits:
            used += [BODY + name for name in words & self._exposed]
            if statement.inline_methods or all(d.kind != "type" for d in statement.declares):
                behind = (
                    self._derived_behind[name] for name in words & self._derived_behind.keys()
                )
                used += [BASES + name for found in behind for name in found]
        if self._has_thrust:
            methods = (name for member in statement.members for name in member.names)
            if any(map(system_headers.THRUST_FUNCTIONS.fullmatch, calls.difference(methods))):
                used.append(THRUST)
        functions = {each.name for each in statement.declares if each.kind == "function"}
        if overloads := functions & system_headers.NAMES:
            used.append(SYSTEM)
            overload = min(overloads & system_headers.DECLARED_BY_NVCC, default="")
            effects.needs_nvcc = effects.needs_nvcc or overload
        for name in () if self._is_cuda else words & system_headers.MATHS:
            effects.from_headers.add(f"::{name}" if name in free else f"std::{name}")
        return [*used, AMBIENT] if facts.CODE in statement.traits else used

    def _note_words(
        self, words: frozenset[str], for_host: frozenset[str], effects: SegmentEffects
    ) -> None:
        if found := words & system_headers.WHOLE_COMPILE:
            effects.blocker = f"uses {min(found)}"
        if self._is_cuda and (found := words & system_headers.SHOW_NAMES):
            effects.blocker = f"uses {min(found)}"
        if PASTES in words:
            effects.blocker = "uses a macro that builds names with ##, or is very long"
        if self._has_thrust and not effects.names_thrust:
            effects.names_thrust = any(map(system_headers.NAMES_THRUST.match, words))
        if not effects.needs_nvcc:
            effects.needs_nvcc = min(filter(system_headers.NEEDS_NVCC.match, for_host), default="")

    def _macros_in(self, words: frozenset[str]) -> list[str]:
        return [MACRO + name for name in self._names.macro_names & words]
