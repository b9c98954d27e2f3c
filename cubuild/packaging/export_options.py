"""Finds the compiler options that decide the types in a library's headers.

An option that only enables something is passed on to the library's users. One that would change
their own code too is demanded of them, by a check in a forced header. nvcc refuses all of them, so
a define takes their place where one can.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from cubuild.cpp.directives import split_directives
from cubuild.packaging.private_macros import MacroPrivacy
from cubuild.util import process

_X86_FEATURE = r"(?:s?sse|avx|fma|f16c|bmi|popcnt)[\w.-]*"
_FOR_CPU = rf"-m(arch|cpu)=.*|-m(no-)?{_X86_FEATURE}"
# Each option, with a pattern for the macros that it predefines. Every 64-bit CPU has SSE2 or NEON.
_PASSED_ON = {
    r"-fopenmp(=\w+)?": r"_OPENMP",
    r"-pthread": r"_REENTRANT",
    _FOR_CPU: r"__(?:S?SSE[34]|AVX|FMA|F16C|BMI|POPCNT|ARM_FEATURE_)\w*",
}
# Each option, with the macros that show it, and whether it defines them.
_DEMANDED = {
    "-fno-exceptions": (("__cpp_exceptions", "__EXCEPTIONS"), False),
    "-fno-rtti": (("__cpp_rtti", "__GXX_RTTI"), False),
    "-ffast-math": (("__FAST_MATH__",), True),
}
_OF_EIGEN = b"This file is part of Eigen"
_USES_EIGEN = re.compile(r"\bEigen\b")
_ALIGNS_EIGEN = re.compile(r"EIGEN_(MAX_\w*ALIGN_BYTES|DONT_ALIGN|DONT_VECTORIZE)")
_ENUM = re.compile(r"\benum\b(?!\s+(class|struct)\b)[^;{():]*\{")  # of no fixed size
_STRUCT = re.compile(r"\b(struct|class)\b[^;{()]*\{")
_PACKING = re.compile(r"-fpack-struct(?:=(\d+))?")


def passed_options(options: Sequence[str], headers: Sequence[bytes]) -> tuple[str, ...]:
    headers = [text for text in headers if _OF_EIGEN not in text]
    privacy, passed = MacroPrivacy(headers, ()), list[str]()
    for pattern, macros in _PASSED_ON.items():
        if given := [each for each in options if re.fullmatch(pattern, each)]:
            named = {m.decode() for text in headers for m in re.findall(macros.encode(), text)}
            if any(map(privacy.changes_type, named)):
                passed += given
    return tuple(reversed(dict.fromkeys(reversed(passed))))  # the last mention counts


def eigen_defines(
    options: Sequence[str],
    headers: Sequence[bytes],
    defines: Sequence[str],
    cxx: Sequence[str],
    environ: Mapping[str, str],
) -> list[str]:
    """Return the defines that align Eigen's matrices as AVX did in the library."""
    for_cpu = [each for each in options if re.fullmatch(_FOR_CPU, each)]
    own = [t for t in headers if for_cpu and b"eigen" in t.lower() and _OF_EIGEN not in t]
    is_aligned = _ALIGNS_EIGEN.search(" ".join(defines)) or _occurs(_ALIGNS_EIGEN, own)
    if is_aligned or not _occurs(_USES_EIGEN, own):
        return []
    macros = process.run([*cxx, *for_cpu, "-dM", "-E", "-xc++", os.devnull], env=environ).stdout
    size = 64 if " __AVX512F__ " in macros else 32 if " __AVX__ " in macros else 0
    return [f"EIGEN_MAX_{which}ALIGN_BYTES={size}" for which in ("", "STATIC_") if size]


def spelled_out(option: str, cxx: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """Return what an option such as -march=native means on this machine, if the compiler tells."""
    if "=native" not in option:
        return [option]
    said = process.run([*cxx, option, "-###", "-E", "-xc++", os.devnull], env=environ).stderr
    features = re.findall(rf"(?<= )-m{_X86_FEATURE}", said)
    return features or re.findall(r"-m(?:arch|cpu)=(?!native)[\w.+-]+", said)[-1:]


def link_options(passed: Sequence[str]) -> list[str]:
    return [each for each in passed if not each.startswith("-m")]


def option_checks(library: str, options: Sequence[str], headers: Sequence[bytes]) -> str:
    """Return the code that stops a user's compile, if it lacks an option that it needs."""
    checks = "".join(_checks(library, list(dict.fromkeys(options)), headers))
    guard = f"CUBUILD_OPTIONS_{library.encode().hex()}"
    start = f"#if !defined {guard} && !defined __ASSEMBLER__\n#define {guard}\n"
    return f"{start}{checks}#endif\n" if checks else ""


def _checks(library: str, options: Sequence[str], headers: Sequence[bytes]) -> Iterator[str]:
    privacy, tag = MacroPrivacy(headers, ()), f"cubuild_{library.encode().hex()}"
    for index, option in enumerate(options):
        message = f'"the types of the library {library} need the option {option}"'
        macros, are_defined = _DEMANDED.get(option, ((), False))
        name, test = f"{tag}_{index}", ""
        if any(map(privacy.guards_data_member, macros)):
            yield f"#if{'n' * are_defined}def {macros[0]}\n#error {message}\n#endif\n"
        elif option == "-fshort-enums" and _occurs(_ENUM, headers):
            yield f"enum {name} {{ {name}_value }};\n"
            test = f"sizeof(enum {name}) == 1"
        elif (packing := _PACKING.fullmatch(option)) and _occurs(_STRUCT, headers):
            yield f"struct {name} {{ long double value; }};\n"
            test = f"__alignof__(struct {name}) <= {packing[1] or 1}"
        if test:  # nvcc would judge a static_assert itself, without the host compiler's options
            yield f"void {name}_lacking(void) __attribute__((error({message})));\n"
            yield f"__attribute__((used)) static void {name}_check(void)\n"
            yield f"{{ if (!({test})) {name}_lacking(); }}\n"


def _occurs(pattern: re.Pattern[str], headers: Sequence[bytes]) -> bool:
    """Return whether it does outside comments and strings."""
    pieces = (piece for text in headers for piece in split_directives(text))
    return any(pattern.search(each if isinstance(each, str) else each.body) for each in pieces)
