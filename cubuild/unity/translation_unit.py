"""Follows a translation unit in preprocessor order, to find its view of each name."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct, field

from cubuild.plan.model import Step
from cubuild.unity import system_headers
from cubuild.unity.compile_options import CompileOptions
from cubuild.unity.effects import BODY, MACRO, SYSTEM, THRUST, EffectReader, SegmentEffects
from cubuild.unity.fp_rounding import RoundingRisks
from cubuild.unity.include_graph import HeaderSet, ResolvedInclude, Segment, SourceFile
from cubuild.unity.model import SourceReader
from cubuild.unity.name_table import NameTable
from cubuild.unity.name_views import NameEvent, NameView, NameViews, view_of
from cubuild.unity.parser.facts import AMBIENT, Macro, MacroTest
from cubuild.unity.static_renaming import StaticRenamer

_MAX_INCLUDE_DEPTH = 100


class TranslationUnit(Struct, eq=False):
    step: Step
    source: SourceFile
    views: NameViews = field(default_factory=dict)
    blocker: str = ""  # why it must be compiled as it is
    needs_nvcc: str = ""
    runs_at_start: bool = False
    assumes: set[str] = field(default_factory=set)  # macros taken to be undefined
    headers: list[SourceFile] = field(default_factory=list)
    outside: frozenset[str] = frozenset()  # system headers
    has_thrust: bool = False
    renames: tuple[str, ...] = ()
    private: frozenset[str] = frozenset()  # names that no other source can refer to
    own_macros: tuple[str, ...] = ()  # a batch undefines them after the source
    unknown_header: str = ""  # from outside the project, so that it may do anything
    needs_library: str = ""  # such a header, if it is neither the system's nor CUDA's


class UnityAnalysis:
    """The translation units of sources that share their compile options."""

    def __init__(
        self, steps: Sequence[Step], options: CompileOptions, source_reader: SourceReader
    ) -> None:
        sources = [step.source for step in steps if step.source]
        self.options, self.is_cuda = options, sources[0].language == "cuda"
        self.headers = HeaderSet(source_reader, options, sources)
        self.units = list(map(TranslationUnit, steps, self.headers.sources))
        hidden = sorted(
            filter(self.headers.hides, ("math.h", "stdlib.h", "string.h", "stdio.h", "time.h"))
        )
        self.names = NameTable(self.headers)
        given = {macro.name for macro in options.macros}
        rounding = RoundingRisks(self.names, options, self.headers.segments())
        included = {line.name for f in self.headers.files.values() for line in f.outline.includes}
        has_thrust = any(map(system_headers.is_thrust, included))
        reader = EffectReader(self.names, self.is_cuda, rounding, has_thrust)
        self.effects = {segment: reader.read(segment) for segment in self.headers.segments()}
        macros = self.names.macros.keys() - self.names.guards - given
        self.steering = [MACRO + name for name in macros if system_headers.steers_headers(name)]
        self._drop_unshared_names()
        self._views: dict[tuple[bool, tuple[NameEvent, ...]], NameView] = {}
        common = f"the project has its own {hidden[0]}" if hidden else ""
        common = f"the effect of {options.unknown} is not known" if options.unknown else common
        renamer = StaticRenamer(self.names)
        shared = given.union(*(header.outline.changed for header in self.headers.included))
        for unit in self.units:
            _UnitWalk(self, unit).run()
            _confine_macros(unit, shared)
            unit.blocker = common or unit.blocker
            unit.runs_at_start &= sources[0].language != "c"  # its initialisers are constants
            is_read = not (
                unit.blocker or unit.unknown_header or unit.source in self.headers.skimmed
            )
            if is_read and not options.has_debug_info:
                _rename(unit, renamer.private_names(unit.source, unit.headers, unit.outside))

    def view(self, name: str, events: Sequence[NameEvent]) -> NameView:
        if name.startswith(BODY):  # a compiler inlines what it sees, before or after the call
            events = sorted(events, key=lambda event: event.entity is None)
        key = name[0] == MACRO, tuple(events)
        if (found := self._views.get(key)) is None:
            found = self._views[key] = view_of(events, is_macro=key[0])
        return found

    def _drop_unshared_names(self) -> None:
        """Drop the names that only one segment mentions, since they cannot conflict."""
        counts = Counter(name for effects in self.effects.values() for name in effects.events)
        counts.update((SYSTEM, THRUST, AMBIENT, *self.steering))
        for effects in self.effects.values():
            effects.events = {n: events for n, events in effects.events.items() if counts[n] > 1}


def _confine_macros(unit: TranslationUnit, shared: set[str]) -> None:
    """A macro that only sources define can end with its source, so that no other source sees it."""
    defined = {item.name for item in unit.source.facts.items if isinstance(item, Macro)}
    own = [
        name
        for name in defined - shared
        if system_headers.leaves_undefined(name.lstrip("_"))
        and not system_headers.steers_headers(name)
        if not any(name in each.words for each in unit.headers if each is not unit.source)
    ]
    unit.own_macros = tuple(sorted(own))
    for name in own:
        unit.views.pop(MACRO + name, None)


def _rename(unit: TranslationUnit, private: set[str]) -> None:
    unit.private = frozenset(private)
    unit.renames = tuple(sorted(private & unit.views.keys()))
    for statement in unit.source.statements:
        if all(each.name in unit.renames for each in statement.declares) and statement.declares:
            for name in (*statement.claims, *(each.name for each in statement.declares)):
                unit.views.pop(name, None)
                unit.views.pop(BODY + name, None)


def _repeats(part: Segment | ResolvedInclude) -> bool:
    return isinstance(part, ResolvedInclude) and part.line.repeats


class _UnitWalk:
    def __init__(self, analysis: UnityAnalysis, unit: TranslationUnit) -> None:
        self._analysis, self._unit = analysis, unit
        self._events: dict[str, list[NameEvent]] = defaultdict(list)
        self._read: set[SourceFile] = set()
        self._repeating: set[SourceFile] = set()
        self._system: frozenset[str] = frozenset()
        self._has_device_helpers = self._instantiates = self._names_thrust = False
        self._device_prototypes: set[str] = set()
        self._uses_prototypes: set[str] = set()

    def run(self) -> None:
        analysis, unit = self._analysis, self._unit
        if analysis.is_cuda:
            self._system = frozenset(system_headers.PRELUDE)
        for part in analysis.headers.leading:
            self._take(part, unit.source, 0, unit)
        self._enter(unit.source, 0, unit)
        if unit.source in analysis.headers.skimmed or (
            self._has_device_helpers and self._instantiates
        ):
            unit.needs_nvcc = unit.needs_nvcc or "__device__"
        used = self._device_prototypes & self._uses_prototypes
        unit.needs_nvcc = unit.needs_nvcc or min(used, default="Thrust" * self._names_thrust)
        # Templates are instantiated at the very end, under all that has been declared by then.
        self._events[AMBIENT].append(NameEvent(None, None))
        unit.outside = self._system
        unit.has_thrust = any(map(system_headers.is_thrust, self._system))
        unit.views = {name: analysis.view(name, events) for name, events in self._events.items()}

    def _enter(self, source: SourceFile, depth: int, reader: object) -> None:
        """`reader` stands for one reading: the unit, or an #include that a guard lets run once."""
        if source in self._read and source.facts.guarded and depth <= _MAX_INCLUDE_DEPTH:
            self._repeat_includes(source, depth, reader)
            return
        if source in self._read or depth > _MAX_INCLUDE_DEPTH:
            if (
                any(isinstance(part, Segment) for part in source.parts)
                or depth > _MAX_INCLUDE_DEPTH
            ):
                self._block(source, "is read more than once")
            return
        self._read.add(source)
        self._unit.headers.append(source)
        self._unit.assumes |= source.facts.assumes
        if source.outline.has_disputed_literal:
            self._unit.needs_nvcc = self._unit.needs_nvcc or "a floating literal"
        if source.facts.blocker:
            self._block(source, source.facts.blocker)
        has_code = any(self._has_code(part) for part in source.parts)
        if not source.facts.guarded and has_code:
            self._claim(f"a copy of {source.path}", reader)
        for part in source.parts:
            is_once = source.facts.guarded and not _repeats(part)
            self._take(part, source, depth, part if is_once else reader)

    def _repeat_includes(self, source: SourceFile, depth: int, reader: object) -> None:
        if source not in self._repeating:
            self._repeating.add(source)
            for part in filter(_repeats, source.parts):
                self._take(part, source, depth, reader)

    def _has_code(self, part: Segment | ResolvedInclude) -> bool:
        return isinstance(part, Segment) and not all(isinstance(i, MacroTest) for i in part.items)

    def _take(
        self, part: Segment | ResolvedInclude, source: SourceFile, depth: int, reader: object
    ) -> None:
        if isinstance(part, Segment):
            self._apply(part, self._analysis.effects[part])
            return
        is_c_header = part.found is None and part.line.name in system_headers.C_LIBRARY
        if part.line.in_c_block and not is_c_header:
            self._block(source, f'includes {part.line.name} inside extern "C"')
        elif part.found is None:
            self._system_include(part, is_certain=not part.line.conditional)
        elif not part.line.conditional:
            self._enter(part.found, depth + 1, reader)
        elif part.found not in self._read or not part.found.facts.guarded:
            self._block(source, f"includes {part.line.name} under an #if")

    def _system_include(self, include: ResolvedInclude, is_certain: bool) -> None:
        name = include.line.name
        for macro in self._analysis.steering:
            self._events[macro].append(NameEvent(None, name))
        event = NameEvent((name, None if is_certain else include), "")
        if not system_headers.suits_host_compiler(name):
            self._unit.needs_nvcc = self._unit.needs_nvcc or f"<{name}>"
        if not system_headers.is_known(name):
            self._unit.unknown_header = self._unit.unknown_header or name
            if not system_headers.is_linked_anyway(name):
                self._unit.needs_library = name
        elif name not in self._system:
            self._events[SYSTEM].append(event)
            if system_headers.is_thrust(name):
                self._events[THRUST].append(event)
        self._system |= {name} if is_certain else set()

    def _apply(self, segment: Segment, effects: SegmentEffects) -> None:
        unit = self._unit
        for name, events in effects.events.items():
            self._events[name] += events
        for name in sorted(effects.from_headers):
            if not system_headers.is_settled(name, self._system):
                self._events[SYSTEM].append(NameEvent(None, segment))
                unit.needs_nvcc = unit.needs_nvcc or name
        if effects.blocker:
            self._block(segment.source, effects.blocker)
        if effects.per_file:
            self._claim(f"the variables of {segment.source.path}", unit)
        unit.needs_nvcc = unit.needs_nvcc or effects.needs_nvcc
        unit.runs_at_start |= effects.runs_at_start
        self._has_device_helpers |= effects.has_device_helpers
        self._instantiates |= effects.instantiates
        self._names_thrust |= effects.names_thrust
        self._device_prototypes |= effects.device_prototypes
        self._uses_prototypes |= effects.uses_prototypes

    def _claim(self, subject: str, owner: object) -> None:
        """Record something that can have only one owner in a batch."""
        self._events[subject] = [NameEvent(owner, ""), NameEvent(None, None)]

    def _block(self, source: SourceFile, why: str) -> None:
        self._unit.blocker = self._unit.blocker or f"{source.path} {why}"
