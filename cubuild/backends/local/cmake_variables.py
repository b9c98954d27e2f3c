"""Finds the environment variables on which a part of a CMake project's build may depend."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cubuild.project.cmake_lists import is_cmake_file
from cubuild.project.sources import is_header, language_of
from cubuild.util.environment import ANY_VARIABLE, is_of_session
from cubuild.util.file_tracer import VARIABLE, Trace
from cubuild.util.hashing import digest_of
from cubuild.util.script_variables import VARIABLE_LOOKUP, variables_used_by
from cubuild.util.scripts import is_script

Variables = tuple[set[str], str]  # their names, and a digest of those that are set

# CMake's own `$ENV{A}` is traced, and its `${A}` is no part of the environment.
_NAME_FOR_SHELL = re.compile(r"(?:\$|\$\$\{|\\\$\{|env[\w.]*[^\w\n]{1,4})([A-Za-z]\w*)\b(?!\{)")
_IRRELEVANT = re.compile(
    r"LANG|LANGUAGE|LC_\w+|TZ|VERBOSE|GIT_(PAGER|EDITOR|ASKPASS)|CMAKE_BUILD_PARALLEL_LEVEL"
    r"|CLICOLOR(_FORCE)?|(NO|FORCE)_COLOR|(GCC|GREP|PYTHON)_COLORS|GREP_COLOR"
    r"|CMAKE_COLOR_DIAGNOSTICS"
)
_OF_THE_LOADER = "LD_LIBRARY_PATH"  # which asks before the tracer starts
_OF_A_PACKAGE = re.compile(
    r"^/(usr(?!/local/(bin|src)/)|s?bin|lib|lib64|etc)/"
    r"|/((site|dist)-packages|node_modules|lib/python3[\d.]*)/"
    rf"|^{re.escape(str(Path(__file__).parents[2]))}/"  # nvcc's launcher, wherever cubuild lies
)
_OF_A_TOOL = re.compile(r"/(s?bin|shims|libexec)/")


def asked_in(trace: Trace, work: Path) -> set[str]:
    """The programs in `work` are checks. CMake's look for a GPU, whose driver asks for much."""
    asked = (path for kind, path in trace if kind == VARIABLE and not path.startswith(f"{work}/"))
    return set(map(os.path.basename, asked))


def named_in(files: Iterable[str], project: tuple[str, ...], command: str = "") -> set[str]:
    """An interpreter takes the whole environment at once, so no trace shows what a script uses.

    Of the tools that are installed outside the `project` folders, only plain lookups count.
    """
    names, code, data = {_OF_THE_LOADER}, [command], []
    for path in files:
        is_own, file = path.startswith(project), Path(path)
        if language_of(path) or is_header(path) or (_OF_A_PACKAGE.search(path) and not is_own):
            continue
        with suppress(OSError):
            if is_cmake_file(path):
                names.update(_NAME_FOR_SHELL.findall(_text(file)) if is_own else ())
            elif not is_script(file.parent, file.name):
                data.append(file)
            elif is_own or not _OF_A_TOOL.search(path):
                code.append(_text(file))
            else:
                names.update(VARIABLE_LOOKUP.findall(_text(file)))
    return names | variables_used_by(code, (file for file in data if os.access(file, os.R_OK)))


def variables(names: set[str], environ: Mapping[str, str]) -> Variables:
    used = (name for name in environ if name in names or ANY_VARIABLE in names)
    found = (name for name in used if not (is_of_session(name) or _IRRELEVANT.fullmatch(name)))
    return names, digest_of([(name, environ[name]) for name in sorted(found)])


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes())
