"""Finds the macros and the header folders that a library's flags bring, by any option."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from cubuild.cpp.conditions import guard_macro
from cubuild.cpp.directives import Directive, split_directives
from cubuild.cpp.include_graph import IncludeClosure, IncludeScanner, LinkedPath, SearchPath
from cubuild.cpp.includes import parse_header_name
from cubuild.plan.flag_parser import (
    HEADER_ROLES,
    TO_HOST_COMPILER,
    find_flag_paths,
    flags_key,
    with_values,
)
from cubuild.plan.model import Plan
from cubuild.project.model import Project

_WORD = re.compile(r"\w+")
_GUARD_NAME = re.compile(r"(?i)_(h|hh|hpp|cuh|included|guard)_*$")
_DEFINE, _UNDEFINE = ("-D", "--define-macro"), ("-U", "--undefine-macro")
_OPTION_FILES = ("-optf", "--options-file")
_TAKES_VALUE = (*_DEFINE, *_UNDEFINE, *_OPTION_FILES, *TO_HOST_COMPILER, "-Xpreprocessor")
_FOR_OTHER_TOOLS = re.compile(r"-X[^=]*")
_MAX_DEPTH = 16  # an option file may name itself


def options_by_language(project: Project, plan: Plan, artifact: str) -> dict[str, list[str]]:
    """Return the plain options under each key of `flags` that one of its sources gets."""
    keys = {flags_key(step) for step in plan.steps if step.artifact == artifact}
    flags = project.file.artifacts[artifact].flags
    return {
        key: plain_options(getattr(flags, key), project.root, nvcc=key == "cuda")
        for key in ("c", "cxx", "cuda")
        if key in keys
    }


def all_options(project: Project, plan: Plan, artifact: str) -> list[str]:
    return [
        each for found in options_by_language(project, plan, artifact).values() for each in found
    ]


def header_folders(options: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(e.text for e in find_flag_paths(options) if e.role in HEADER_ROLES))


def follow_public_headers(
    scanner: IncludeScanner,
    headers: Iterable[LinkedPath],
    own: Sequence[LinkedPath],
    further: Sequence[LinkedPath],
    macros: Sequence[str],
) -> tuple[IncludeClosure, set[str]]:
    """Return what the headers include, and the paths of the `further` folders that they need.

    Those come from `flags`, and are otherwise only for the sources.
    """
    closure = scanner.closure(headers, SearchPath((), (*own, *further)), macros)
    return closure, {folder.path for folder, _ in closure.found} & {each.path for each in further}


def plain_options(flags: Iterable[str], root: Path, *, nvcc: bool, depth: int = 0) -> list[str]:
    """Return the options as the preprocessor gets them, with each macro as -DNAME or -UNAME."""
    plain: list[str] = []
    host: list[str] = []  # in one list, since an option and its value may be forwarded apart
    pairs = with_values(flags, lambda w: w in _TAKES_VALUE or _FOR_OTHER_TOOLS.fullmatch(w))
    for word, following in pairs if depth < _MAX_DEPTH else ():
        option, _, joined = word.partition("=")
        value = following or joined
        if option in TO_HOST_COMPILER:
            host += value.replace(",", " ").split()
        elif option == "-Xpreprocessor":
            host.append(value)
        elif word.startswith("-Wp,"):
            host += word.split(",")[1:]
        elif option in _OPTION_FILES or word.startswith("@"):
            for name in [word[1:]] if word.startswith("@") else value.split(","):
                with suppress(OSError, ValueError):  # the compiler reports it
                    words = shlex.split((root / name).read_text("utf-8"))
                    plain += plain_options(words, root, nvcc=nvcc, depth=depth + 1)
        elif option in (*_DEFINE, *_UNDEFINE):
            macros = value.split(",") if nvcc and option.startswith("--") else [value]
            plain += (("-D" if option in _DEFINE else "-U") + macro for macro in macros)
        elif following is None:
            plain.append(word)
    return plain + (plain_options(host, root, nvcc=False, depth=depth + 1) if host else [])


def forced_directives(
    header: Path, search: Sequence[Path], seen: set[Path]
) -> Iterator[tuple[Path, Directive]]:
    """Yield a header's directives and their files, with included headers' in their places."""
    if (header := header.resolve()) in seen:
        return
    seen.add(header)
    for each in _without_guard(header.read_bytes()):
        include = parse_header_name(each.body, 0, False) if each.name == "include" else None
        found = include and find_header(include.name, (header.parent, *search))
        yield from forced_directives(found, search, seen) if found else [(header, each)]


def _without_guard(text: bytes) -> list[Directive]:
    """With the guard defined, a user who includes the header would miss its declarations.

    A block that only gives macros their defaults looks like a guard, but is named otherwise.
    """
    pieces = [each for each in split_directives(text) if not isinstance(each, str) or each.strip()]
    tests = (at for at, e in enumerate(pieces) if isinstance(e, Directive) and e.is_conditional)
    start = next(tests, 0)
    if len(pieces) > start + 2 and (guard := guard_macro(*pieces[start : start + 2])):
        rest = pieces[start + 2 :]
        names = (each.name if isinstance(each, Directive) else "" for each in rest)
        steps = (name.startswith("if") - (name == "endif") for name in names)
        end = next((at for at, depth in enumerate(accumulate(steps)) if depth < 0), 0)
        if _GUARD_NAME.search(guard) or any(isinstance(each, str) for each in rest[:end]):
            pieces = [*pieces[:start], *rest[:end], *rest[end + 1 :]]
    return [each for each in pieces if isinstance(each, Directive)]


def find_header(name: str, folders: Iterable[Path]) -> Path | None:
    return next(filter(Path.is_file, (folder / name for folder in folders)), None)


def macro_of(directive: Directive) -> str | None:
    found = _WORD.match(directive.body) if directive.name in ("define", "undef") else None
    return found[0] if found else None


def directives_for(names: Collection[str], directives: Sequence[Directive]) -> str:
    """Return a header that defines only these macros, under their original conditions."""
    if not any(macro_of(each) in names for each in directives):
        return ""
    # A condition may test a system header's macro. C cannot include the headers of C++.
    has_tests = any(each.name in ("if", "elif") for each in directives)
    kept = (
        each
        for each in directives
        if each.is_conditional
        or macro_of(each) in names
        or (has_tests and each.name == "include" and each.body.endswith(".h>"))
    )
    return "".join(f"#{each.name} {each.body}".rstrip() + "\n" for each in kept)
