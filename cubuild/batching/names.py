"""What each name means across a set of sources and their headers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from cubuild.batching import system
from cubuild.batching.headers import Headers
from cubuild.cxx import facts
from cubuild.cxx.declarators import BUILT_IN, DECORATIONS, QUALIFIERS, SPECIFIERS
from cubuild.cxx.facts import Declared, Macro, Statement
from cubuild.cxx.statements import WORD

_PASTES, STRINGIFIES = "##", "#"
_ATTRIBUTE = re.compile(r"\b(?:__attribute__|__declspec|__align__|alignas)\s*\(.*\)")
_LITERAL = re.compile(r'"(?:\\.|[^"\\])*"')
_HARMLESS_IN_HEAD = BUILT_IN | {"const", "extern", "volatile", "__restrict__", "__restrict"}
_RUNS_NO_CODE = (
    *(*BUILT_IN, *QUALIFIERS, *SPECIFIERS, *DECORATIONS, "true", "false", "NULL", "nullptr"),
    *("sizeof", "static_cast", "std", "numeric_limits", "infinity", "quiet_NaN", "epsilon", "C"),
    *("NAN", "INFINITY", "HUGE_VAL", "public", "private", "protected", "aligned", "using"),
)
_PLAIN_SYSTEM_NAME = re.compile(
    r"\w+_t|u?(char|short|int|long|float|double)[1-4]|cufftHandle|cu(Float|Double)?Complex|FILE"
    r"|(M|FLT|DBL|CUDART)_\w+|\w+_M(AX|IN)"
)


class Names:
    def __init__(self, headers: Headers) -> None:
        self.macros: dict[str, set[str]] = defaultdict(set)  # each name's bodies
        self.declared: dict[str, list[tuple[Declared, Statement]]] = defaultdict(list)
        self.guards = {text.facts.guard for text in headers.texts.values()}
        for stretch in headers.stretches():
            for item in stretch.items:
                if isinstance(item, Macro):
                    self.macros[item.name].add(item.body or "")
                elif isinstance(item, Statement):
                    for each in item.declares:
                        self.declared[each.name].append((each, item))
        self.macros, self.declared = dict(self.macros), dict(self.declared)
        self.members = {n for n, found in self.declared.items() if any(d.member for d, _ in found)}
        self.only_called = {name for name in self.declared if self._is_lone_global(name)}
        self._expansion = cache(self._expand)
        self._inert: dict[str, bool] = dict.fromkeys(_RUNS_NO_CODE, True)

    def through_macros(self, words: frozenset[str]) -> frozenset[str]:
        """The words that the macros among these can bring in."""
        return frozenset().union(*map(self._expansion, words & self.macros.keys()))

    def pastes(self, expanded: frozenset[str]) -> bool:
        return _PASTES in expanded

    def changes_parse(self, statement: Statement) -> str | None:
        """A macro in a declaration that may make it declare something else than it seems to."""
        own = {each.name for each in statement.declares}
        for name in statement.head & self.macros.keys():
            for macro in {name, *self._expansion(name)} & self.macros.keys():
                if name in own or not all(map(self._is_decoration, self.macros[macro])):
                    return name
        return None

    def runs_at_start(self, statement: Statement) -> bool:
        """Whether a definition may run code when the program starts."""
        if facts.VARIABLE in statement.traits:
            return facts.RUNS in statement.traits or not self._all_inert(statement.built_from)
        # `Type name(value);` reads as a function until the value is known to be one.
        return facts.PROMISE in statement.traits and any(
            map(self._is_value, (w for d in statement.declares for w in WORD.findall(d.entity)[1:]))
        )

    def _is_value(self, word: str) -> bool:
        if any(re.match(r'\s*[-("\d]', body) for body in self.macros.get(word, ())):
            return True
        return word in self.declared and all(d.kind == "object" for d, _ in self.declared[word])

    def _is_lone_global(self, name: str) -> bool:
        """Such a variable or type clashes loudly with others, unless called or measured."""
        first = self.declared[name][0][0]
        if first.kind == "function" or first.scoped or name in system.NAMES:
            return False
        return all(d == first and facts.EXPOSED not in s.traits for d, s in self.declared[name])

    def _expand(self, name: str) -> frozenset[str]:
        found: set[str] = set()
        waiting = [name]
        while waiting:
            for body in self.macros.get(waiting.pop(), ()):
                code = _LITERAL.sub("", body)
                words = set(WORD.findall(code)) | ({"<<<"} if "<<<" in code else set())
                if re.search(r"##(?!\s*__VA_ARGS__)", code):
                    words.add(_PASTES)
                if "#" in code.replace("##", ""):
                    words.add(STRINGIFIES)
                waiting += words - found
                found |= words
        return frozenset(found)

    def _is_decoration(self, body: str) -> bool:
        rest = _ATTRIBUTE.sub("", body)
        words = set(WORD.findall(rest)) - self.macros.keys()
        is_plain = words <= _HARMLESS_IN_HEAD and not re.search(r'[{};"]', rest)
        return is_plain and not re.search("constructor|destructor|weak|section|alias", body)

    def _all_inert(self, words: Iterable[str]) -> bool:
        return all(map(self._is_inert, words))

    def _is_inert(self, word: str) -> bool:
        if word not in self._inert:
            self._inert[word] = True  # a type may name itself
            self._inert[word] = self._judge(word)
        return self._inert[word]

    def _judge(self, word: str) -> bool:
        if word in self.macros:
            bodies = (_ATTRIBUTE.sub("", _LITERAL.sub("", body)) for body in self.macros[word])
            return all(self._all_inert(WORD.findall(body)) for body in bodies)
        if word not in self.declared:
            return bool(_PLAIN_SYSTEM_NAME.fullmatch(word))
        return all(self._is_inert_entity(*pair) for pair in self.declared[word])

    def _is_inert_entity(self, declared: Declared, statement: Statement) -> bool:
        traits = statement.traits
        if declared.kind == "function" or facts.RUNS in traits:
            return False
        if declared.kind == "object" and traits & {facts.PER_FILE, facts.PROMISE}:
            return False  # another variable, which may not be set yet
        return self._all_inert(statement.built_from)
