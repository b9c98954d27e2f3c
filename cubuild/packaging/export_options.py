"""Finds the compiler options that decide the types in a library's headers.

An option that only enables something is passed on to the library's users. One that would change
their own code too is demanded of them, by a check in a forced header.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from cubuild.packaging.private_macros import MacroPrivacy
from cubuild.util import process

_X86_FEATURE = r"(?:s?sse|avx|fma|f16c|bmi|popcnt)[\w.-]*"
# Each option, with a pattern for the macros that it predefines.
_PASSED_ON = {
    r"-fopenmp(=\w+)?": r"_OPENMP",
    r"-pthread": r"_REENTRANT",
    rf"-m(arch|cpu|fpu)=.*|-m(no-)?{_X86_FEATURE}": (
        r"__(?:S?SSE|AVX|FMA|F16C|BMI|POPCNT|ARM_)\w*"
    ),
}
# Each option, with the macros that show it, and whether it defines them.
_DEMANDED = {
    "-fno-exceptions": (("__cpp_exceptions", "__EXCEPTIONS"), False),
    "-fno-rtti": (("__cpp_rtti", "__GXX_RTTI"), False),
    "-ffast-math": (("__FAST_MATH__",), True),
}
_EIGEN = re.compile(rb"\bEigen(/|::)")  # aligns its matrices for AVX
_PACKING = re.compile(r"-fpack-struct(?:=(\d+))?")


def passed_options(options: Sequence[str], headers: Sequence[bytes]) -> tuple[str, ...]:
    privacy, passed = MacroPrivacy(headers, ()), list[str]()
    for pattern, macros in _PASSED_ON.items():
        if given := [each for each in options if re.fullmatch(pattern, each)]:
            named = {m.decode() for text in headers for m in re.findall(macros.encode(), text)}
            aligns_eigen = "AVX" in macros and any(map(_EIGEN.search, headers))
            if aligns_eigen or any(map(privacy.decides_type, named)):
                passed += given
    return tuple(reversed(dict.fromkeys(reversed(passed))))  # the last mention counts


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

    def has(words: bytes) -> bool:
        return any(re.search(rb"\b(%s)\b[^;{()]*\{" % words, text) for text in headers)

    for index, option in enumerate(options):
        message = f'"the types of the library {library} need the option {option}"'
        macros, are_defined = _DEMANDED.get(option, ((), False))
        name, test = f"{tag}_{index}", ""
        if any(map(privacy.guards_member, macros)):
            yield f"#if{'n' * are_defined}def {macros[0]}\n#error {message}\n#endif\n"
        elif option == "-fshort-enums" and has(b"enum"):
            yield f"enum {name} {{ {name}_value }};\n"
            test = f"sizeof(enum {name}) == 1"
        elif (packing := _PACKING.fullmatch(option)) and has(b"struct|class"):
            yield f"struct {name} {{ long double value; }};\n"
            test = f"__alignof__(struct {name}) <= {packing[1] or 1}"
        if test:
            yield f"#ifdef __cplusplus\nstatic_assert({test}, {message});\n"
            yield f"#else\n__extension__ _Static_assert({test}, {message});\n#endif\n"
