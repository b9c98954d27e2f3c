"""Which sources of a static library must stay members of their own.

A linker takes only the members that a program needs, and a batch is taken whole. That changes
nothing unless an extra source runs code at start, needs a symbol that the library lacks, defines
one that something else defines too, or leads to a source that does.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from cubuild.batching import system
from cubuild.batching.effects import MACRO
from cubuild.batching.headers import Text
from cubuild.batching.units import Analysis, Unit
from cubuild.cxx import facts
from cubuild.cxx.facts import AMBIENT, Statement

_User = Unit | set[str]  # a source, or the names that a header's declaration gives to others
_WEAK = frozenset(("weak", "__weak__", "weakref", "__weak"))


class Symbols:
    """Who defines each symbol, in all the artifacts of a plan."""

    def __init__(self, artifacts: Mapping[str, Sequence[Analysis]]) -> None:
        analyses = [each for found in artifacts.values() for each in found]
        declared = [item for each in analyses for item in each.names.declared.items()]
        known = {name for name, _ in declared}
        self.types = {name for name, found in declared if found[0][0].kind == "type"}
        self.of: dict[Unit, set[str]] = {}
        self._definers: dict[str, dict[str, Unit]] = defaultdict(dict)  # by symbol and artifact
        self._meaning: dict[Unit, object] = {}
        self._weak: dict[str, list[Unit]] = defaultdict(list)
        self._claimants: dict[tuple[str, str], list[Unit]] = defaultdict(list)
        weak_names = cache(_weak_names)
        for analysis in analyses:
            for unit in analysis.units:
                names = {name for each in unit.text.statements for name in self.within(each)}
                self.of[unit] = names | (unit.text.facts.words & known)
                macros = [m for m in analysis.given if MACRO + m.name in unit.views]
                self._meaning[unit] = macros, [text.facts.digest for text in unit.headers]
                for name in self.of[unit]:
                    self._definers[name][unit.step.artifact] = unit
                for claim in _claims(unit):
                    self._claimants[unit.step.artifact, claim].append(unit)
                for text in unit.headers if unit.obstacle else ():
                    for name in weak_names(analysis, text) & known:
                        self._weak[name] = [*self._weak[name][:1], unit]

    def within(self, statement: Statement) -> Iterator[str]:
        """A member goes by its class, which is what its callers must have named."""
        for symbol in statement.defines:
            owner, _, name = symbol.partition("::")
            yield owner if owner in self.types else name

    def rivals(self, unit: Unit) -> list[Unit]:
        """Other sources that define some of the same symbols, or take them if they are there."""
        artifact, names = unit.step.artifact, sorted(self.of[unit])
        found = [u for name in names for a, u in self._definers[name].items() if a != artifact]
        found += [u for name in names for u in self._weak.get(name, ())]
        found += [u for claim in _claims(unit) for u in self._claimants[artifact, claim][:2]]
        return [each for each in found if each is not unit]

    def is_copy(self, one: Unit, other: Unit) -> bool:
        return self._meaning[one] == self._meaning[other]


def _claims(unit: Unit) -> list[str]:
    """What it defines for others, with overloads told apart."""
    statements = (s for s in unit.text.statements if s.defines and facts.PER_FILE in s.traits)
    return [claim for each in statements for claim in each.claims]


def _weak_names(analysis: Analysis, text: Text) -> frozenset[str]:
    """The names that this file may declare weak."""
    for words in (text.facts.words, *(each.words for each in text.statements)):
        if _WEAK & (words | analysis.names.through_macros(words)):
            return text.facts.words.union(*(each.head for each in text.statements))
    return frozenset()


def must_stay_members(analyses: Sequence[Analysis], symbols: Symbols) -> dict[Unit, str]:
    units = [unit for analysis in analyses for unit in analysis.units]
    users, lacking = _index(analyses, symbols)
    lacking.difference_update(*(symbols.of[unit] for unit in units))
    reasons: dict[Unit, str] = {}
    copies: dict[Unit, str] = {}  # whichever of these is linked, the program is the same
    for unit in units:
        for rival in symbols.rivals(unit):
            why = f"{rival.text.path} defines the same symbols"
            (copies if symbols.is_copy(unit, rival) else reasons)[unit] = why
        if unit.obstacle or unit.runs_at_start:
            reasons[unit] = unit.obstacle or "it runs code when the program starts"
        elif unit.needs_library:
            reasons[unit] = f"nothing is known about <{unit.needs_library}>"
        elif replaced := _replaced(unit):
            reasons[unit] = f"it may replace the system's {replaced}"
    tainted = {name: f"{name}, which the library does not define" for name in lacking}
    for unit in reasons:
        tainted |= dict.fromkeys(symbols.of[unit], unit.text.path)
    waiting = sorted(tainted)
    while waiting:
        name = waiting.pop()
        for user in users.pop(name, ()):
            if isinstance(user, Unit):
                reasons.setdefault(user, f"linking it would bring in {tainted[name]}")
            fresh = [
                n
                for n in (symbols.of[user] if isinstance(user, Unit) else user)
                if n not in tainted
            ]
            tainted |= dict.fromkeys(fresh, tainted[name])
            waiting += sorted(fresh)
    return copies | reasons


def _replaced(unit: Unit) -> str:
    """Once linked, such a function also serves the libraries that did not ask for it."""
    for each in unit.text.statements:
        if f"::{AMBIENT}" in each.defines and any(
            "operator new" in claim or "operator delete" in claim for claim in each.claims
        ):
            return "operator new or delete"
        if found := [name for name in system.ALLOCATORS if f"::{name}" in each.defines]:
            return found[0]
    return ""


def _index(
    analyses: Sequence[Analysis], symbols: Symbols
) -> tuple[dict[str, list[_User]], set[str]]:
    """Who uses each name, and the names that are declared with no definition beside them."""
    statements = [
        (a, t, s) for a in analyses for t in a.headers.texts.values() for s in t.statements
    ]
    methods = {name for _, _, each in statements for name in each.methods}
    methods -= {symbol.partition("::")[2] for _, _, each in statements for symbol in each.defines}
    methods -= {name for _, _, each in statements for name in each.inline_methods}
    sources = {unit.text: unit for analysis in analyses for unit in analysis.units}
    users: dict[str, list[_User]] = defaultdict(list)
    promised: set[str] = set()
    defined: set[str] = set()
    with_operators: set[Text] = set()
    for analysis, text, statement in statements:
        own = {each.name for each in statement.declares}
        (promised if facts.PROMISE in statement.traits else defined).update(own)
        words = statement.free | analysis.names.through_macros(statement.words)
        words = (words | (statement.words & methods)) - statement.methods
        if AMBIENT in own and facts.PROMISE in statement.traits:
            with_operators.add(text)
        user = sources.get(text) or own | set(symbols.within(statement))
        for word in words:
            users[word].append(user)
    # Nothing names an operator, so whoever can see one may call it.
    users[AMBIENT] = [unit for unit in sources.values() if with_operators & {*unit.headers}]
    return users, (promised | methods) - defined - {AMBIENT}
