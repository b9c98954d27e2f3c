"""Reduces a tmwtypes.h to the types that it defines on 64-bit Linux.

MATLAB's header finds each type through macros, and cubuild's stand-in spells it out. Both come out
alike. Whatever only the compiler knows is left as it is written.
"""

import re
from collections.abc import Mapping, Set

from msgspec.structs import replace

from cubuild.cpp.conditions import BranchStack, Macros, Truth, evaluate_condition, parse_integer
from cubuild.cpp.directives import Directive, split_source

_PREDEFINED = {
    "SCHAR_MAX": "127",
    "SHRT_MAX": "32767",
    "INT_MAX": "2147483647",
    "LONG_MAX": "9223372036854775807",
    "FLT_MANT_DIG": "24",
    "DBL_MANT_DIG": "53",
    "__INT64_TYPE__": "long",
    "__UINT64_TYPE__": "unsigned long",
    "__extension__": "",
    **dict.fromkeys(("__STDC__", "__LP64__", "__bool_true_false_are_defined"), "1"),
}
_OTHER_COMPILERS = re.compile(r"_MSC_VER|_WIN\d+|__(APPLE|BORLANDC|LCC|MINGW|MWERKS|WATCOMC)\w*")
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_HEX = re.compile(r"\b0[xX]([\da-fA-F]+)")
_NUMBER_TYPE = re.compile(
    r"\s*typedef\s+((?:(?:signed|unsigned|char|short|int|long|float|double)\s+)+)(\w+)\s*;"
)
_COMPLEX_PARTS = re.compile(r"\{([\w\s]+)\bre\s*,\s*im\s*;")


class _HeaderMacros(Macros):
    def __init__(self, bodies: dict[str, str | None], own: Set[str]) -> None:
        """A body of None is unknown. `own` are those that the header itself may define."""
        self.bodies, self._own = bodies, own

    def is_defined(self, name: str) -> Truth:
        if name in self.bodies:
            return None if self.bodies[name] is None else True
        is_absent = name in self._own or _OTHER_COMPILERS.fullmatch(name)
        return False if is_absent or name in ("NO_FLOATS", "MATLAB_MEX_FILE") else None

    def value(self, name: str) -> int | None:
        if name not in self.bodies:
            return super().value(name)
        text = self.expanded(name)
        number = parse_integer(text.removeprefix("-"))
        return -number if number and text.startswith("-") else number

    def expanded(self, code: str, inside: Set[str] = frozenset()) -> str:
        def body(match: re.Match[str]) -> str:
            found = None if match[0] in inside else self.bodies.get(match[0])
            return match[0] if found is None else self.expanded(found, {*inside, match[0]})

        return _WORD.sub(body, code)

    def test(self, line: Directive) -> Truth:
        decimal = _HEX.sub(lambda match: str(int(match[1], 16)), line.body)
        return evaluate_condition(replace(line, body=decimal), self)


def reduce_types_header(
    content: bytes, defines: Mapping[str, str | None], elsewhere: Set[str]
) -> bytes:
    """`defines` are on the command line. `elsewhere` are the macros that other files define."""
    pieces = list(split_source(content))
    lines = (each for each in pieces if isinstance(each, Directive) and each.name == "define")
    own = {word for line in lines for word in _WORD.findall(line.body)[:1]}
    given = {name: "1" if value is None else value for name, value in defines.items()}
    macros = _HeaderMacros({**_PREDEFINED, **given, **dict.fromkeys(elsewhere)}, own)
    branches = BranchStack(macros.test)
    result: list[str] = []
    for piece in pieces:
        is_conditional = branches.update(piece)
        if branches.active is False or (is_conditional and branches.active):
            continue
        if isinstance(piece, str):
            result += (_code(s, macros, branches.active) for s in re.split("(?<=;)", piece))
            continue
        result.append(f"\n#{piece.name} {piece.body}\n")
        if piece.name in ("define", "undef") and (name := _WORD.match(piece.body)):
            body = piece.body[name.end() :]
            is_known = branches.active and piece.name == "define" and not body.startswith("(")
            macros.bodies[name[0]] = body.strip() if is_known else None
    return "".join(result).encode(errors="surrogateescape")


def _code(statement: str, macros: _HeaderMacros, is_compiled: Truth) -> str:
    statement = macros.expanded(statement)
    if found := _NUMBER_TYPE.fullmatch(statement):
        spelled = "unsigned int" if found[1].strip() == "unsigned" else found[1]
        macros.bodies[found[2]] = spelled if is_compiled else None
        return f"typedef {spelled} {found[2]};"
    return _COMPLEX_PARTS.sub(r"{\1 re; \1 im;", statement)
