"""Quotes defines for the shell that nvcc runs, and rejects paths and flags unsafe in it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cubuild.plan.flag_parser import with_values
from cubuild.project.model import ArtifactFiles, Project
from cubuild.util.errors import InputError, Position, Problem, reject

_MACRO_LIST = re.compile(r"\w+(=[\w.+-]*)?(,[A-Za-z_]\w*(=[\w.+-]*)?)+")
_SURVIVES_NVCC = re.compile(r"[A-Za-z0-9_+./:=-]*")

# nvcc puts paths between double quotes in a shell command, and splits its own arguments at commas.
_SHELL_SPECIAL = '$`"\\\n\r'
_NOT_IN_CUDA_SOURCE = _SHELL_SPECIAL + ","
_NOT_IN_CUDA_INCLUDE = _NOT_IN_CUDA_SOURCE + "'"
# Other flags reach that shell with no quotes at all.
_NOT_IN_CUDA_FLAG = re.compile(r"""[$`"'\\\n\r;&|<>(){}#]""")


def route_defines(defines: Mapping[str, str | None]) -> tuple[list[str], str]:
    """Return -D options, and a header for the defines that are unsafe as options.

    Options are preferred, as they also act on the headers that nvcc includes first.
    """
    options, unsafe = [], {}
    for name, value in defines.items():
        if _SURVIVES_NVCC.fullmatch(name + (value or "")):
            options.append(_option(name, value))
        else:
            unsafe[name] = value
    return options, define_lines(unsafe)


def place_defines(
    defines: Mapping[str, str | None], flags: Sequence[str], *, nvcc: bool
) -> tuple[list[str], str]:
    """Return `defines` and then `flags` as options, and a header like that of `route_defines`.

    A flag keeps its place, since a response file or a forwarded option may set the same macro.
    """
    rest, lifted = extract_defines(flags)
    kept = {n: value for n, value in defines.items() if n not in lifted and f"-U{n}" not in rest}
    options, text = route_defines(kept | lifted)
    if not nvcc and any(flag.startswith("@") for flag in rest):  # a header would override it
        options, text = [_option(*each) for each in (kept | lifted).items()], ""
    placed = [option for each in kept.items() if (option := _option(*each)) in options]
    for word, following in _with_macros(flags):
        if word.startswith("-D"):
            placed += [option] if (option := word + (following or "")) in options else []
        elif word.startswith("-U"):
            # -UN -DN=8 redefines N. nvcc would apply the -U last, wherever it stood.
            is_dropped = nvcc and (following or word[2:]) in lifted
            placed += [] if is_dropped else [word + (following or "")]
        else:
            placed += [word, following] if following else [word]
    return placed, text


def _option(name: str, value: str | None) -> str:
    return f"-D{name}" if value is None else f"-D{name}={value}"


def _with_macros(flags: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    # The word after an option such as -Xcompiler is for another tool.
    return with_values(flags, re.compile(r"-[DU]|-X[^=]*|--compiler-options").fullmatch)


def define_lines(defines: Mapping[str, str | None]) -> str:
    return "".join(f"#define {n} {'1' if v is None else v}\n" for n, v in defines.items())


def extract_defines(flags: Iterable[str]) -> tuple[tuple[str, ...], dict[str, str | None]]:
    """Separate the -D options among flags from the rest, without those that a later -U cancels."""
    rest: list[str] = []
    defines: dict[str, str | None] = {}
    for word, following in _with_macros(flags):
        if word.startswith("-D"):
            name, equals, value = (following or word[2:]).partition("=")
            defines[name] = value if equals else None
        elif word.startswith("-U"):
            defines.pop(following or word[2:], None)
            rest.append(word + (following or ""))
        else:
            rest += [word, following] if following else [word]
    return tuple(rest), defines


def check_nvcc_safe(project: Project, files: Mapping[str, ArtifactFiles]) -> None:
    artifacts = project.file.artifacts
    if not any(source.language == "cuda" for each in files.values() for source in each.sources):
        return
    problems: list[Problem] = []
    for name, artifact in artifacts.items():
        # In a project with CUDA any object may meet the device link, and any folder be inherited.
        where = project.locate("artifacts", name, "sources")
        for source in files[name].sources:
            problems += _path_problems(source.path, _NOT_IN_CUDA_SOURCE, "rename it", where)
        for index, folder in enumerate(artifact.include):
            where = project.locate("artifacts", name, "include", index)
            problems += _path_problems(folder, _NOT_IN_CUDA_INCLUDE, "rename it", where)
        problems += _flag_problems(project, name)
    reject(problems)


def check_nvcc_paths(*paths: str, remedy: str = "rename or move it") -> None:
    for path in paths:
        for problem in _path_problems(path, _SHELL_SPECIAL, remedy):
            raise InputError(problem)


def _path_problems(
    path: str, unsafe: str, remedy: str, where: Position | None = None
) -> Iterator[Problem]:
    if bad := next((character for character in unsafe if character in path), None):
        yield Problem(f"nvcc cannot take the {bad!r} in the path {path!r}", remedy, where)


def _flag_problems(project: Project, name: str) -> Iterator[Problem]:
    flags, defines = extract_defines(project.file.artifacts[name].flags.cuda)
    for text in (each if value is None else f"{each}={value}" for each, value in defines.items()):
        if _MACRO_LIST.fullmatch(text):
            yield Problem(
                f"-D{text} is a list of macros to nvcc, but one macro to other compilers",
                "give each macro its own -D, or put the one under `defines`",
                project.locate("artifacts", name, "flags", "cuda"),
            )
    for flag in flags:
        if bad := _NOT_IN_CUDA_FLAG.search(flag):
            yield Problem(
                f"nvcc would hand the {bad[0]!r} in the flag {flag!r} to a shell",
                "write it without that character; put macros under `defines`, which takes any text",
                project.locate("artifacts", name, "flags", "cuda"),
            )
