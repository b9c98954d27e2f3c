"""Finds the defines that a library's users need, to read its headers as the library did."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from cubuild.backends.results import Built
from cubuild.cpp.directives import Directive, split_directives
from cubuild.packaging.export_flags import (
    directives_for,
    find_header,
    forced_directives,
    header_folders,
    macro_of,
    options_by_language,
)
from cubuild.packaging.private_macros import MacroPrivacy
from cubuild.plan.flag_parser import find_flag_paths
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
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*[<"]([^>"\n]+)')
_CALL = re.compile(r"\s(?!sizeof|alignof|alignas|__attribute__)([A-Za-z_][\w:]*)\(")
_WORD = re.compile(r"\w+")


def exported_defines(
    built: Built,
    product: Product,
    headers: Iterable[bytes],
    outside: Sequence[Path] = (),
    check: Callable[[Path, str], None] = lambda header, macro: None,
) -> tuple[list[str], str]:
    """Return each NAME=VALUE that the headers use, and a header for those that are no options.

    Their includes are followed into prebuilt libraries, and into the `outside` folders.
    `check` gets each macro that is taken from a forced header.
    """
    root = built.project.root
    defines, located, folders, for_cuda = _macros(built, product)
    forced = [directive for _, directive in located]
    values = {name.partition("(")[0]: value or "" for name, value in defines.items()}
    for each in forced:
        if name := macro_of(each):
            values[name] = f"{values.get(name, '')} {each.body[len(name) :]}"
    if not values:
        return [], ""
    texts = list(headers)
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
    privacy = MacroPrivacy(texts, for_cuda)
    public = {name for name in found & values.keys() if not privacy.is_private(name)}
    for header, each in located:
        if (name := macro_of(each)) and name in public:
            check(header, name)
    options, text = route_defines(
        {name: value for name, value in defines.items() if name.partition("(")[0] in public}
    )
    return [option.removeprefix("-D") for option in options], text + directives_for(public, forced)


def _macros(
    built: Built, product: Product
) -> tuple[dict[str, str | None], list[tuple[Path, Directive]], list[Path], set[str]]:
    """Return the defines, the directives of the forced headers, the folders that flags add, and
    the macros that only CUDA sources get.
    """
    root, artifact = built.project.root, built.project.file.artifacts[product.artifact]
    by_language = options_by_language(built.project, built.plan, product.artifact)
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
    folders = [root / each for each in header_folders(options)]
    search = (*(root / folder for folder in product.include), *folders)
    names = [each.text for each in find_flag_paths(options) if each.role == "forced"]
    if artifact.gpu_coder:  # cubuild's own are for the generated sources
        names = [name for name in names if not FileTree(root).is_output(name)]
    headers = filter(None, (find_header(name, (root, *search)) for name in names))
    seen: set[Path] = set()
    forced = [d for each in headers for d in forced_directives(each, search, seen)]
    macros = {*(macro_of(d) for _, d in forced), *(name.partition("(")[0] for name in defines)}
    usable = [(header, d) for header, d in forced if not _calls_function(d, macros)]
    return defines, usable, folders, for_cuda


def _calls_function(directive: Directive, macros: Collection[str | None]) -> bool:
    """Users do not get the declaration that such a macro needs."""
    takes_arguments = directive.name == "define" and re.match(r"\w+\(", directive.body)
    return bool(takes_arguments) and any(n not in macros for n in _CALL.findall(directive.body))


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
