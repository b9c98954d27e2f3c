"""Reads the commands of CMake files, and runs none of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# An unclosed bracket or quote runs to the end, so that no text is scanned twice.
_TOKEN = re.compile(
    r"""\#\[(?P<level>=*)\[.*?(?:\](?P=level)\]|\Z) | \#[^\n]*
    | \[(?P<depth>=*)\[(?P<bracket>.*?)(?:\](?P=depth)\]|\Z)
    | "(?P<quoted>(?:[^"\\]|\\.)*)"?
    | (?P<parenthesis>[()])
    | (?P<word>(?:[^\s()\#"\\]|\\.)+)""",
    re.DOTALL | re.VERBOSE,
)
_BLOCKS = ("if", "function", "macro", "foreach", "while")


@dataclass(frozen=True)
class Command:
    name: str  # in lower case
    arguments: tuple[str, ...]
    is_conditional: bool  # inside if(), a function or a loop, or after a return()


def read_commands(text: str) -> Iterator[Command]:
    depth, may_have_returned = 0, False
    for name, arguments in _calls(text):
        if name.startswith("end") and name[3:] in _BLOCKS:
            depth = max(depth - 1, 0)
        yield Command(name, arguments, bool(depth) or may_have_returned)
        depth += name in _BLOCKS
        may_have_returned |= name == "return"


def _calls(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    name, open_parentheses = "", 0
    arguments: list[str] = []
    for token in _TOKEN.finditer(text):
        value = next((v for v in token.group("word", "quoted", "bracket") if v is not None), None)
        if token["parenthesis"] == "(":
            open_parentheses += 1
        elif token["parenthesis"] and open_parentheses:
            open_parentheses -= 1
            if not open_parentheses:
                yield name, tuple(arguments)
                arguments = []
        elif value is not None and open_parentheses:
            arguments.append(value)
        elif value is not None:
            name = value.lower()


def is_cmake_file(path: str) -> bool:
    return f"/{path}".endswith(("/CMakeLists.txt", ".cmake"))
