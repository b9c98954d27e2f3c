"""Which sources of a static library must stay members of their own.

A linker takes only the members that a program needs, and a batch is taken whole. That changes
nothing unless an extra source runs code at start, needs a symbol that the library lacks, or leads
to a source that does.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cubuild.batching.units import Analysis, Unit
from cubuild.cxx import facts
from cubuild.cxx.facts import Statement


def must_stay_members(analyses: Sequence[Analysis]) -> dict[Unit, str]:
    units = [unit for analysis in analyses for unit in analysis.units]
    known = {name for analysis in analyses for name in analysis.names.declared}
    types = {
        name
        for analysis in analyses
        for name, found in analysis.names.declared.items()
        if found[0][0].kind == "type"
    }
    defines = {unit: _defined_by(unit, known, types) for unit in units}
    users, promised, defined = _index(analyses, types)
    defined.update(*defines.values())

    reasons = {unit: "it runs code when the program starts" for unit in units if unit.runs_at_start}
    reasons |= {unit: unit.obstacle for unit in units if unit.obstacle}
    tainted = {name: f"{name}, which the library does not define" for name in promised - defined}
    for unit in reasons:
        tainted |= dict.fromkeys(defines[unit], unit.text.path)
    waiting = sorted(tainted)
    while waiting:
        name = waiting.pop()
        for user in users.pop(name, ()):
            if isinstance(user, Unit):
                reasons.setdefault(user, f"linking it would bring in {tainted[name]}")
            fresh = (defines[user] if isinstance(user, Unit) else user) - tainted.keys()
            tainted |= dict.fromkeys(fresh, tainted[name])
            waiting += sorted(fresh)
    return reasons


def _index(
    analyses: Sequence[Analysis], types: set[str]
) -> tuple[dict[str, list[Unit | set[str]]], set[str], set[str]]:
    """Who uses each name: a source, or the names that a header's declaration gives to others."""
    users: dict[str, list[Unit | set[str]]] = defaultdict(list)
    promised: set[str] = set()
    defined: set[str] = set()
    for analysis in analyses:
        sources = {unit.text: unit for unit in analysis.units}
        for text in analysis.headers.texts.values():
            for statement in text.statements:
                own = {each.name for each in statement.declares}
                (promised if facts.PROMISE in statement.traits else defined).update(own)
                words = statement.free | analysis.names.through_macros(statement.words)
                user = sources.get(text) or own | set(_symbols(statement, types))
                for word in words:
                    users[word].append(user)
    return users, promised, defined


def _defined_by(unit: Unit, known: set[str], types: set[str]) -> set[str]:
    names = {name for each in unit.text.statements for name in _symbols(each, types)}
    return names | (unit.text.facts.words & known)


def _symbols(statement: Statement, types: set[str]) -> Iterator[str]:
    """A member goes by its class, which is what its callers must have named."""
    for symbol in statement.defines:
        owner, _, name = symbol.partition("::")
        yield owner if owner in types else name
