"""Parses a compile's options, and translates nvcc's for the host compiler if possible."""

import re
from collections.abc import Sequence

from msgspec import Struct

from cubuild.plan.flag_parser import TO_HOST_COMPILER, forwarded_options, with_values
from cubuild.plan.model import NVCC, TOOLS, Arg, File, Var
from cubuild.unity.model import UnityLimits
from cubuild.unity.parser.facts import Macro
from cubuild.unity.parser.numbers import has_disputed_literal

# Options that act on each function alone, and mean the same to nvcc and to the host compiler.
_COMMON = re.compile(r"-O[0-3]|-g|-w|-std=\S+|-D.+|-I.+")
_HOST = re.compile(
    r"-O\w*|-g\w*|-W(?![pal],)\S*|-m\S+|-pthread|-pipe|-pedantic\S*|-std=\S+|-f(no-)?(PIC|pic|openmp"
    r"|permissive|exceptions|rtti|wrapv|signed-char|unsigned-char|strict-aliasing|math-errno"
    r"|omit-frame-pointer|function-sections|data-sections|stack-protector\S*|visibility\S*"
    r"|unroll-loops|fp-contract=\S+|diagnostics-\S+)"
)
_DEVICE_ONLY = re.compile(
    r"-G|--?(rdc|relocatable-device-code|gencode|arch|code|fmad|ftz|prec-div|prec-sqrt|maxrregcount"
    r"|Xptxas|ptxas-options)=\S+|--?(lineinfo|generate-line-info|use_fast_math"
    r"|Wno-deprecated-gpu-targets|expt-relaxed-constexpr|(expt-)?extended-lambda)"
    r"|-Xcudafe=--(diag_suppress=\w+|display_error_number|(un)?signed_chars)|--?diag-suppress=\S+"
)
_NVCC_ONLY = re.compile(r"--?default-stream=\S+|--?Werror=\S+|--?(restrict|Wreorder)|--std=\S+")
_DEBUG = re.compile(r"-g(?!encode)\S*|-G|--?(lineinfo|generate-line-info)")
_INLINING = ("-fvisibility=", "-Ofast")  # even in position-independent code
_TAKES_NEXT = re.compile(
    r"-[xI]|-include|-X\w+|--?(rdc|gencode|arch|code|fmad|ftz|prec-div|prec-sqrt|maxrregcount"
    r"|default-stream|diag-suppress|compiler-options|ptxas-options|std)"
)


class CompileOptions(Struct, frozen=True):
    folders: tuple[File, ...]
    forced: tuple[File, ...]  # -include
    macros: tuple[Macro, ...]
    for_host: tuple[Arg, ...] | None  # the same for the host compiler; None if only nvcc will do
    inlines_across_files: bool
    fuses: bool  # may turn a product and a sum from different statements into one operation
    has_debug_info: bool
    unknown: str  # the first option that is not understood


def read_compile_options(argv: Sequence[Arg], limits: UnityLimits) -> CompileOptions:
    is_nvcc = NVCC in argv
    folders, forced, macros, unknown = [], [], [], []
    host: list[Arg] = []
    last: list[Arg] = []  # nvcc's own level overrides one from -Xcompiler
    needs_nvcc = False
    for option, value in with_values(argv, _TAKES_NEXT.fullmatch):
        if option in ("-x", Var("GENCODE"), Var("LTO_GENCODE"), *TOOLS):
            continue
        if option == "-include":
            forced.append(value if isinstance(value, File) else File("project", str(value)))
            host += [option, forced[-1]]
        elif option == "-I" or (isinstance(option, str) and option.startswith("-I")):
            folders.append(File("project", str(value or option[2:]), "-I"))
            host.append(folders[-1])
        elif not isinstance(option, str):
            folders += [option] if isinstance(option, File) else []
            host.append(option if isinstance(option, File) else Var(option.name))
        else:
            word = option if value is None else f"{option}={value}"
            understood, mapped = _nvcc_option(word) if is_nvcc else _host_option(word)
            unknown += [] if understood else [word]
            needs_nvcc |= mapped is None
            (last if is_nvcc and word.startswith("-O") else host).extend(mapped or ())
    host += last
    macros = [_macro(word) for word in host if isinstance(word, str) and word.startswith("-D")]
    needs_nvcc |= any(has_disputed_literal(macro.body or "") for macro in macros)
    return CompileOptions(
        tuple(folders),
        tuple(forced),
        tuple(macros),
        tuple(host) if is_nvcc and not needs_nvcc else None,
        any(isinstance(word, str) and word.startswith(_INLINING) for word in host),
        limits.fuses
        or any(isinstance(w, str) and w.startswith(("-m", "-ffp", "-Ofast")) for w in host),
        limits.adds_debug_info
        or any(isinstance(word, str) and _DEBUG.fullmatch(word) for word in (*host, *argv)),
        unknown[0] if unknown else "",
    )


def _nvcc_option(word: str) -> tuple[bool, Sequence[str] | None]:
    """Return whether an option is understood, and its equivalent for the host compiler."""
    if word.partition("=")[0] in TO_HOST_COMPILER:
        passed = forwarded_options([word], TO_HOST_COMPILER)
        return all(map(_HOST.fullmatch, passed)), passed
    if _COMMON.fullmatch(word):
        return True, [word]
    if _DEVICE_ONLY.fullmatch(word):
        return True, []
    return bool(_NVCC_ONLY.fullmatch(word)), None


def _host_option(word: str) -> tuple[bool, Sequence[str] | None]:
    return bool(_COMMON.fullmatch(word) or _HOST.fullmatch(word)), [word]


def _macro(option: str) -> Macro:
    name, equals, value = option[2:].partition("=")
    return Macro(False, name, f" {value if equals else 1}")
