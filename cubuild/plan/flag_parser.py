"""The parser of compiler flags: options, values and paths, also inside -Wl, and -Xcompiler."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from cubuild.plan.model import NVCC, Arg, Step

PathRole = Literal[
    "quote", "include", "system", "after",  # header folders, in search order
    "forced",  # a header that is read before the source
    "library-folder", "library",
    "options",  # a file of further options
    "format",  # of the linker's inputs that follow
    "file",  # may be an input; only the disk can tell
    "text",  # is never read at build time, but may give away a local path
]  # fmt: skip

HEADER_ROLES: tuple[PathRole, ...] = ("quote", "include", "system", "after")

_ROLES: dict[str, PathRole] = {
    "-iquote": "quote",
    **dict.fromkeys(("-I", "--include-path", "--include-directory"), "include"),
    **dict.fromkeys(("-isystem", "--system-include"), "system"),
    "-idirafter": "after",
    **dict.fromkeys(("-include", "--include", "--pre-include", "-imacros"), "forced"),
    **dict.fromkeys(("-L", "--library-path", "-rpath-link", "--rpath-link"), "library-folder"),
    **dict.fromkeys(("-l", "--library"), "library"),
    **dict.fromkeys(("@", "-optf", "--options-file"), "options"),
    **dict.fromkeys(("-b", "--format"), "format"),
    **dict.fromkeys(("-T", "--script", "--version-script", "--dynamic-list"), "file"),
    **dict.fromkeys(("-rpath", "--rpath", "-soname", "-Map", "-o", "-MF", "-B"), "text"),
}
_JOINED = re.compile(r"-iquote|-isystem|-idirafter|-include|-imacros|-[ILlTB]|@")
_FORWARDS = re.compile(r"-W[lpa]|-X(compiler|linker|preprocessor)|--(compiler|linker)-options")
_LIST = re.compile(r"-W[lpa],")
_SHELL_LIST = re.compile(r"(-Xcompiler|--compiler-options)\b")
TO_HOST_COMPILER = ("-Xcompiler", "--compiler-options")
# nvcc has no such options, but -forward-unknown-to-host-compiler passes them on.
_HOST_ONLY = re.compile(
    r"-m(arch|cpu|tune)=.*|-m(no-)?(s?sse|avx|fma).*|-[-f](no-)?(un)?signed-char"
)

_A = TypeVar("_A", bound=Arg)


@dataclass(frozen=True)
class FlagPath:
    index: int  # of the argument
    start: int  # within it
    text: str
    role: PathRole


def flags_key(step: Step) -> str | None:
    """Return the key under `flags` whose options a step gets."""
    if step.source:
        return step.source.language if step.source.language in ("cuda", "cxx") else "c"
    return "link" if step.action == "link" else None


def with_values(
    args: Iterable[_A], takes_value: Callable[[str], object]
) -> Iterator[tuple[_A, _A | str | None]]:
    """Yield each option with the next word if that is its value, and otherwise with None."""
    words = iter(args)
    for word in words:
        yield word, next(words, "") if isinstance(word, str) and takes_value(word) else None


def host_options(argv: Sequence[Arg], *, nvcc: bool) -> list[str]:
    """Return the options that the host compiler gets, in order."""
    words = [word for word in argv if isinstance(word, str)]
    return forwarded_options(words, TO_HOST_COMPILER, _HOST_ONLY) if nvcc else words


def forwarded_options(
    flags: Sequence[str], forwarders: Sequence[str], bare: re.Pattern[str] | None = None
) -> list[str]:
    """Return what nvcc hands to a tool: the values of `forwarders`, and flags that match `bare`."""
    options = []
    for word, value in with_values(flags, forwarders.__contains__):
        name, _, joined = word.partition("=")
        if name in forwarders:
            options += (value or joined).replace(",", " ").split()
        elif bare and bare.fullmatch(word):
            options.append(word)
    return options


def find_flag_paths(argv: Sequence[Arg]) -> Iterator[FlagPath]:
    item = re.compile(r"[^,]+" if NVCC in argv else r"(?s).+")  # nvcc takes -Ia,b
    for value in _values(argv):
        for match in item.finditer(value.text):
            yield FlagPath(value.index, value.start + match.start(), match[0], value.role)


def _values(argv: Sequence[Arg]) -> Iterator[FlagPath]:
    expected: PathRole | None = None
    is_macro = False
    for index, start, piece in _pieces(argv):
        option, equals, value = piece.partition("=")
        if _FORWARDS.fullmatch(piece):
            continue
        if is_macro or piece.startswith(("-D", "-U")):
            is_macro = piece in ("-D", "-U")
        elif expected or not piece.startswith(("-", "@")):
            yield FlagPath(index, start, piece, expected or "file")
            expected = None
        elif piece in _ROLES:
            expected = _ROLES[piece]
        elif option not in _ROLES and (joined := _JOINED.match(piece)):
            yield FlagPath(index, start + joined.end(), piece[joined.end() :], _ROLES[joined[0]])
        elif equals:
            role = _ROLES.get(option, "text" if os.path.isabs(value) else "file")
            yield FlagPath(index, start + len(option) + 1, value, role)


def _pieces(argv: Sequence[Arg]) -> Iterator[tuple[int, int, str]]:
    """Yield each option as its tool will see it, after its argument's index and its offset."""
    previous = ""
    for index, word in enumerate(argv):
        if not isinstance(word, str):
            # The plan's own files need no search, but they do use up the option before them.
            yield index, 0, ""
            continue
        forwarder = _FORWARDS.match(word)
        start = forwarder.end() + 1 if forwarder else 0
        if _SHELL_LIST.match(word) or _SHELL_LIST.fullmatch(previous):
            piece = r"[^,\s]+"
        else:
            piece = r"[^,]+" if _LIST.match(word) else r"(?s).+"
        for match in re.compile(piece).finditer(word, start):
            yield index, match.start(), match[0]
        previous = word
