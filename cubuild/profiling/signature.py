"""A kernel's parameters, in NumPy's terms."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cubuild.base.errors import InputError, Problem, nearest
from cubuild.profiling.slots import Slot
from cubuild.verify.demangle import demangle

# As the demangler spells them. Plain char is signed on x86 and unsigned on Arm.
_SCALARS = {
    "bool": ("bool",),
    "char": ("int8", "uint8"),
    "signed char": ("int8",),
    "unsigned char": ("uint8",),
    "short": ("int16",),
    "unsigned short": ("uint16",),
    "int": ("int32",),
    "unsigned int": ("uint32",),
    **dict.fromkeys(("long", "long long"), ("int64",)),
    **dict.fromkeys(("unsigned long", "unsigned long long"), ("uint64",)),
    "__half": ("float16",),
    "__nv_bfloat16": ("bfloat16", "uint16"),
    "float": ("float32",),
    "double": ("float64",),
}
_VECTOR = re.compile(r"(u?)(char|short|int|long|float|double|__half)(?:long)?[1-4](?:_\d\da)?")
_COMPLEX = re.compile(r"(?:[\w:]*::complex<(float|double)>|(float|double)2)")
_COMPLEX_DTYPES = {"float": ("complex64", "float32"), "double": ("complex128", "float64")}
_QUALIFIER = re.compile(r"\s*\b(const|volatile|restrict|__restrict(__)?)\b")


@dataclass(frozen=True)
class Parameter:
    spelled: str  # "float const*"
    slot: Slot
    dtypes: tuple[str, ...]  # of the value, or of what it points to; empty if any may be right
    is_pointer: bool | None  # None where no C++ type is known
    is_output: bool = False


@dataclass(frozen=True)
class Signature:
    symbol: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{short_name(self.symbol)}({', '.join(each.spelled for each in self.parameters)})"


def make_signature(symbol: str, types: Sequence[str] | None, slots: Sequence[Slot]) -> Signature:
    if types is None:
        return Signature(symbol, tuple(map(_untyped, slots)))
    if len(types) != len(slots):
        message = f"{symbol} has {len(types)} parameters, but its code takes {len(slots)}"
        raise InputError(Problem(message, "build it again; avoid empty structs as parameters"))
    return Signature(symbol, tuple(map(_typed, types, slots)))


def parameter_types(symbol: str) -> list[str] | None:
    """None for a name that does not tell, such as an extern "C" one."""
    _, listed = _split(demangle(symbol))
    return None if listed is None else [part.strip() for part in _outside(listed, ",") if part]


def short_name(symbol: str) -> str:
    return _split(demangle(symbol))[0].removeprefix("void ")


def choose_kernel(symbols: Collection[str], wanted: str, file: str) -> str:
    """By its symbol or its declaration; else by its name, with or without scope and <...>."""

    def forms(symbol: str) -> list[set[str]]:
        name = short_name(symbol)
        own = _outside(name, ":")[-1]
        spellings = [{symbol, demangle(symbol), demangle(symbol).removeprefix("void ")}, {name}]
        spellings.append({own, own.partition("<")[0], name.partition("<")[0]})
        return [{each.replace(" ", "") for each in group} for group in spellings]

    known = {symbol: forms(symbol) for symbol in sorted(symbols)}
    for exactness in range(3):
        found = [symbol for symbol in known if wanted.replace(" ", "") in known[symbol][exactness]]
        if len(found) > 1:
            remedy = f"name one in full: {'; '.join(map(demangle, found))}"
            raise InputError(Problem(f"{file} has {len(found)} kernels called {wanted}", remedy))
        if found:
            return found[0]
    remedy = nearest(wanted, set(map(short_name, known))) if known else "it holds none at all"
    raise InputError(Problem(f"{file} has no kernel called {wanted}", remedy))


def _typed(spelled: str, slot: Slot) -> Parameter:
    *pointees, own = _outside(spelled.replace("(*)", "*"), "*")
    if not pointees:
        dtypes = _dtypes(own) or ((slot.dtype,) if slot.dtype else ())
        return Parameter(spelled, slot, dtypes, is_pointer=False)
    dtypes = _dtypes(pointees[0]) if len(pointees) == 1 else ("uint64",)
    is_constant = re.search(r"\bconst( volatile)?\s*$", pointees[-1])
    return Parameter(spelled, slot, dtypes, is_pointer=True, is_output=not is_constant)


def _untyped(slot: Slot) -> Parameter:
    if slot.dtype:
        return _typed("float" if slot.dtype == "float32" else "double", slot)
    is_pointer = None if slot.size == 8 else False
    return Parameter(f"{slot.size} bytes", slot, (), is_pointer, is_output=True)


def _dtypes(spelled: str) -> tuple[str, ...]:
    name = _QUALIFIER.sub("", spelled).strip()
    if match := _COMPLEX.fullmatch(name):
        return _COMPLEX_DTYPES[match[1] or match[2]]
    if match := _VECTOR.fullmatch(name):
        name = f"unsigned {match[2]}" if match[1] else match[2]
    return _SCALARS.get(name, ())


def _split(declaration: str) -> tuple[str, str | None]:
    """The name, and what is between the last pair of parentheses."""
    depth = 0
    for at in reversed(range(len(declaration)) if declaration.endswith(")") else ()):
        depth += (declaration[at] == ")") - (declaration[at] == "(")
        if not depth:
            return declaration[:at], declaration[at + 1 : -1]
    return declaration, None


def _outside(text: str, separator: str) -> list[str]:
    """Splits at a character, except inside brackets."""
    parts, start, depth = [], 0, 0
    for at, letter in enumerate(text):
        depth += (letter in "(<[{") - (letter in ")>]}")
        if letter == separator and not depth:
            parts.append(text[start:at])
            start = at + 1
    return [*parts, text[start:]]
