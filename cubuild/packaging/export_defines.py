"""Finds the defines that a library's users need, to read its headers as the library did."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from cubuild.backends.results import Built
from cubuild.cpp.conditions import BranchStack
from cubuild.cpp.directives import Directive, split_directives
from cubuild.packaging.export_flags import (
    directives_for,
    find_header,
    forced_directives,
    macro_of,
    plain_options,
)
from cubuild.plan.flag_parser import find_flag_paths, flags_key
from cubuild.plan.model import Product
from cubuild.plan.nvcc_quoting import route_defines
from cubuild.project.globs import FileTree
from cubuild.util.graph import reachable

# Defines that change the types in headers that are not read, and the signs that those are in use.
# A library with a C interface must not force its C++ ABI on its users.
_ABI_DEFINES = {
    r"_FILE_OFFSET_BITS|_TIME_BITS": rb"#\s*include",
    r"_GLIBCXX_(USE_CXX11_ABI|DEBUG|PARALLEL)|_LIBCPP_ABI_\w+": rb"\bstd\s*(::|;)|\.hpp[>\"]",
    r"EIGEN_\w+": rb"\bEigen\b",
    r"THRUST_(HOST|DEVICE)_SYSTEM|(THRUST|CUB|THRUST_CUB)_WRAPPED_NAMESPACE": rb"\b(thrust|cub)/",
}
# Third parties' headers lead to the system's and CUDA's, where these change only a user's own code.
_SYSTEM_SWITCH = re.compile(r"_[A-Z_]\w*|CUDA_API_PER_THREAD_DEFAULT_STREAM")
_IMPLEMENTATION = re.compile(r"BUILDING_\w+|\w+_(IMPL|IMPLEMENTATION|EXPORTS)")
_DEFINITION = re.compile(r"\)\s*\{|\bextern\b(?!\s*\")")
_TYPE_HEAD = re.compile(r"(?s).*\b(struct|class|union|enum)\b(?!.*\)(\s|const|noexcept)*$)")
_MEMBER = re.compile(r"\bvirtual\b|\(\s*\*\w+\)\s*\(|^\s*\w[^(]*(=|$)")
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*[<"]([^>"\n]+)')
_DEVICE_CODE = re.compile(r"__(host|device|global|forceinline|constant)__|<<<")
_CALL = re.compile(r"\s(?!sizeof|alignof|alignas|__attribute__)([A-Za-z_][\w:]*)\(")
_GUARDED_INCLUDE = re.compile(
    rb"#[ \t]*if(?:def)?[ \t]+(?:defined[ (]+)?(\w+)\)?\s+"
    rb'#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]\s+#\s*endif'
)
_DECIDES_TYPES = re.compile(
    r"\b(typedef|using|struct|class|enum|const\w*\b[^(]*=)|#define \w+ (?!inline|static)\w"
)
_WORD = re.compile(r"\w+")


def exported_defines(
    built: Built, product: Product, headers: Iterable[bytes], outside: Sequence[Path] = ()
) -> tuple[list[str], str]:
    """Return each NAME=VALUE that the headers use, and a header for those that are no options.

    Their includes are followed into prebuilt libraries, and into the `outside` folders.
    """
    root = built.project.root
    defines, forced, folders, for_cuda = _macros(built, product)
    values = {name.partition("(")[0]: value or "" for name, value in defines.items()}
    for each in forced:
        if name := macro_of(each):
            values[name] = f"{values.get(name, '')} {each.body[len(name) :]}"
    if not values:
        return [], ""
    own = list(headers)
    texts = list(own)
    used = _named(values.keys(), texts)
    if rest := values.keys() - used:
        vendors = (root / folder for each in product.prebuilt for folder in each.include)
        theirs = list(_included(texts, (*folders, *vendors, *outside)))
        used |= _named({name for name in rest if not _SYSTEM_SWITCH.fullmatch(name)}, theirs)
        texts += theirs
        for pattern, sign in _ABI_DEFINES.items():
            names = {name for name in rest if re.fullmatch(pattern, name)}
            used |= names if names and any(re.search(sign, text) for text in texts) else set()
    if any(macro_of(each) in used for each in forced):
        used.update(w for each in forced if each.is_conditional for w in _WORD.findall(each.body))
    found = reachable(used, lambda name: _WORD.findall(values.get(name, "")))
    public = {name for name in found & values.keys() if not _is_private(name, texts, for_cuda)}
    in_project = [folder for folder in folders if folder.is_relative_to(root)]
    public.difference_update(_bringing_in_unshipped(own, in_project))
    options, text = route_defines(
        {name: value for name, value in defines.items() if name.partition("(")[0] in public}
    )
    return [option.removeprefix("-D") for option in options], text + directives_for(public, forced)


def _macros(
    built: Built, product: Product
) -> tuple[dict[str, str | None], list[Directive], list[Path], set[str]]:
    """Return the defines, the directives of the forced headers, the folders that flags add, and
    the macros that only CUDA sources get.
    """
    root, artifact = built.project.root, built.project.file.artifacts[product.artifact]
    keys = {flags_key(step) for step in built.plan.steps if step.artifact == product.artifact}
    by_language = {
        key: plain_options(getattr(artifact.flags, key), root, nvcc=key == "cuda")
        for key in ("c", "cxx", "cuda")
        if key in keys
    }
    options = [option for each in by_language.values() for option in each]
    only_cuda = set(by_language.get("cuda", ())).difference(by_language.get("cxx", ()))
    for_cuda = {each[2:].partition("=")[0] for each in only_cuda if each.startswith("-D")}
    defines = dict(artifact.defines)
    if artifact.gpu_coder:  # as for its users in the project
        defines = {n: value for n, value in defines.items() if not n.startswith("BUILDING_")}
    for option in options:
        name, equals, value = option[2:].partition("=")
        if option.startswith("-D"):
            defines[name] = value if equals else None
        elif option.startswith("-U"):
            defines.pop(name, None)
    paths = list(find_flag_paths(options))
    folders = [root / e.text for e in paths if e.role in ("quote", "include", "system", "after")]
    search = (*(root / folder for folder in product.include), *folders)
    names = [each.text for each in paths if each.role == "forced"]
    if artifact.gpu_coder:  # cubuild's own are for the generated sources
        names = [name for name in names if not FileTree(root).is_output(name)]
    headers = filter(None, (find_header(name, (root, *search)) for name in names))
    seen: set[Path] = set()
    forced = [d for each in headers for d in forced_directives(each, search, seen)]
    macros = {*map(macro_of, forced), *(name.partition("(")[0] for name in defines)}
    return defines, [d for d in forced if not _calls_function(d, macros)], folders, for_cuda


def _calls_function(directive: Directive, macros: Collection[str | None]) -> bool:
    """Users do not get the declaration that such a macro needs."""
    takes_arguments = directive.name == "define" and re.match(r"\w+\(", directive.body)
    return bool(takes_arguments) and any(n not in macros for n in _CALL.findall(directive.body))


def _bringing_in_unshipped(headers: Sequence[bytes], folders: Sequence[Path]) -> Iterator[str]:
    """Yield macros such as HAVE_CONFIG_H, with which users would include a file that they lack."""
    for name, include in (each for text in headers for each in _GUARDED_INCLUDE.findall(text)):
        header = find_header(os.fsdecode(include), folders)
        if header and header.read_bytes() not in headers:
            yield name.decode()


def _included(texts: Sequence[bytes], search: Sequence[Path]) -> Iterator[bytes]:
    """Yield the headers in `search` that the texts lead to. Parsing them all would be slow."""
    pending: list[tuple[bytes, tuple[Path, ...]]] = [(text, ()) for text in texts if search]
    tried: set[tuple[bytes, tuple[Path, ...]]] = set()
    seen: set[str] = set()
    for text, beside in pending:
        for name in (each for each in _INCLUDE.findall(text) if (each, beside) not in tried):
            tried.add((name, beside))
            header = find_header(os.fsdecode(name), (*beside, *search))
            if header and (real := os.path.realpath(header)) not in seen:
                seen.add(real)
                pending.append((header.read_bytes(), (Path(real).parent,)))
                yield pending[-1][0]


def _named(names: Iterable[str], texts: Iterable[bytes]) -> set[str]:
    """Return the names that occur outside comments and strings."""
    wanted, found = set(names), set[str]()
    for text in texts:
        if any(name.encode() in text for name in wanted - found):
            for piece in split_directives(text):
                words = _WORD.findall(piece if isinstance(piece, str) else piece.body)
                found |= wanted.intersection(words)
    return found


def _is_private(name: str, texts: Sequence[bytes], for_cuda: Collection[str]) -> bool:
    """Return whether it would stop a user's compile, turn off asserts or repeat library code.

    Each is a smaller harm than a type whose layout differs.
    """
    guarded = [each for text in texts if name.encode() in text for each in _guarded(name, text)]
    if any(is_member and _MEMBER.search(code) for code, is_member in guarded):
        return False
    outer = [code for code, is_member in guarded if not is_member]
    host_code = [code for code in outer if not _DEVICE_CODE.search(code)]
    needs_nvcc = name in for_cuda and len(host_code) < len(outer)
    if name == "NDEBUG" or (needs_nvcc and not any(map(_DECIDES_TYPES.search, host_code))):
        return True
    is_repeated = any(code.startswith("#include") or _DEFINITION.search(code) for code in outer)
    return is_repeated and bool(_IMPLEMENTATION.fullmatch(name))


def _guarded(name: str, text: bytes) -> Iterator[tuple[str, bool]]:
    """Yield each statement under a test of the macro, and whether that test is inside a type."""
    branches, head = BranchStack(lambda _: None), ""
    braces: list[bool] = []  # whether each open one is a type's
    start: int | None = None  # how many were open at the test
    for piece in split_directives(text):
        if branches.update(piece):
            is_tested = any(name in branch.tested for branch in branches.open)
            start = (len(braces) if start is None else start) if is_tested else None
        elif isinstance(piece, Directive):
            if start is not None:
                yield f"#{piece.name} {piece.body}", False
        else:
            for code, end in re.findall(r"([^{};]*)([{};]|\Z)", piece):
                if start is not None:
                    yield code + end, start == len(braces) and braces[-1:] == [True]
                head += code
                if end == "{":
                    braces.append(bool(_TYPE_HEAD.match(head)))
                elif end == "}":
                    del braces[-1:]
                head = "" if end else head
