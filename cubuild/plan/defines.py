"""Gets defines to the compiler intact, although nvcc hands its arguments to a shell."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from msgspec import Struct

_SURVIVES_NVCC = re.compile(r"[A-Za-z0-9_+./:=-]*")


class Defines(Struct, frozen=True):
    options: tuple[str, ...]
    header: str  # empty if the options say it all


def route_defines(defines: Mapping[str, str | None]) -> Defines:
    """Plain defines stay options, so that they also act on the headers that nvcc includes first."""
    options, lines = [], []
    for name, value in defines.items():
        if _SURVIVES_NVCC.fullmatch(name + (value or "")):
            options.append(f"-D{name}" if value is None else f"-D{name}={value}")
        else:
            lines.append(f"#define {name} {'1' if value is None else value}\n")
    return Defines(tuple(options), "".join(lines))


def lift_defines(flags: Iterable[str]) -> tuple[tuple[str, ...], dict[str, str | None]]:
    """Separate the -D options among flags from the rest."""
    rest: list[str] = []
    defines: dict[str, str | None] = {}
    words: Iterator[str] = iter(flags)
    for word in words:
        if word.startswith("-D"):
            name, equals, value = (word[2:] or next(words, "")).partition("=")
            defines[name] = value if equals else None
        else:
            rest.append(word)
            if word.startswith("-X") and "=" not in word:
                rest.extend(islice(words, 1))  # the next word is for another tool
    return tuple(rest), defines
