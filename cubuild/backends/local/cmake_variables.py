"""Finds the environment variables on which a part of a CMake project's build may depend."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cubuild.project.cmake_lists import is_cmake_file
from cubuild.project.sources import is_header, language_of
from cubuild.util.environment import is_of_session
from cubuild.util.file_tracer import VARIABLE, Trace
from cubuild.util.hashing import digest_of

Variables = tuple[set[str], str]  # their names, and a digest of those that are set

_NAME = re.compile(r"(?<![\w-])[A-Z][A-Z0-9_]+\b")
# CMake's own `$ENV{A}` is traced, and its `${A}` is no part of the environment.
_NAME_FOR_SHELL = re.compile(r"(?:\$|\$\$\{|\\\$\{|env[\w.]*[^\w\n]{1,4})([A-Z][A-Z0-9_]+)\b(?!\{)")
_IRRELEVANT = re.compile(
    r"LANG\w*|LC_\w+|\w*COLOR\w*|VERBOSE|GIT_(PAGER|EDITOR|ASKPASS)|TZ$|CMAKE_BUILD_PARALLEL_LEVEL"
)
_SCRIPT_BYTES = 1 << 17


def asked_in(trace: Trace, work: Path) -> set[str]:
    """The programs in `work` are checks. CMake's look for a GPU, whose driver asks for much."""
    asked = (path for kind, path in trace if kind == VARIABLE and not path.startswith(f"{work}/"))
    return set(map(os.path.basename, asked))


def named_in(files: Iterable[str], command: str = "") -> set[str]:
    """An interpreter takes the whole environment at once, so no trace shows what a script uses."""
    names = set(_NAME.findall(command))
    for file in (each for each in files if not (language_of(each) or is_header(each))):
        with suppress(OSError):
            text = Path(file).read_bytes() if os.path.getsize(file) < _SCRIPT_BYTES else b""
            pattern = _NAME_FOR_SHELL if is_cmake_file(file) else _NAME
            names.update(() if b"\0" in text else pattern.findall(os.fsdecode(text)))
    return names


def variables(names: set[str], environ: Mapping[str, str]) -> Variables:
    found = (n for n in environ if n in names and not (is_of_session(n) or _IRRELEVANT.match(n)))
    return names, digest_of([(name, environ[name]) for name in sorted(found)])
