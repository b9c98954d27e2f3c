"""Characters that come with pasted text and look like YAML's own, which takes them for letters."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import yaml

from cubuild.base.errors import InputError, Position, Problem

_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
_SPACE_AS_SYNTAX = re.compile(rf"(?:^ *-?|:)({_SPACE})")
_SPACE_AT_AN_EDGE = re.compile(rf"(?:^-?|[:,]|(?={_SPACE}$))({_SPACE})")
_CURLY_QUOTES = re.compile("[\u201c\u201e\u2018][^\u201c\u201d\u2019]*[\u201c\u201d\u2019]?")


def pasted_space(lines: Iterable[bytes], file: str) -> Problem | None:
    """The first of these lines with such a space where YAML needs a plain one."""
    for number, line in enumerate(lines, 1):
        text = line.decode("utf-8-sig", errors="replace")
        if found := _SPACE_AS_SYNTAX.search(re.split("[#'\"]", text, maxsplit=1)[0]):
            return _space_problem(found[1], Position(file, number))
    return None


def without_pasted_marks(events: Iterable[yaml.Event], file: str) -> Iterator[yaml.Event]:
    """Refuses them where they would silently become part of an unquoted key or value."""
    for event in events:
        if isinstance(event, yaml.ScalarEvent) and not event.style and event.start_mark:
            where = Position(file, event.start_mark.line + 1)
            if found := _SPACE_AT_AN_EDGE.search(event.value):
                raise InputError(_space_problem(found[1], where))
            if _CURLY_QUOTES.fullmatch(event.value):
                message = f"{event.value[:80]} has typographic quotes, which YAML takes for text"
                remedy = "type plain quotes in their place, or around them to keep them"
                raise InputError(Problem(message, remedy, where))
        yield event


def _space_problem(character: str, where: Position) -> Problem:
    name = unicodedata.name(character).lower()
    message = f"this line holds U+{ord(character):04X} ({name}), as pasted text may"
    return Problem(message, "type the line again with plain spaces, or quote the value", where)
