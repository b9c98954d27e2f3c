"""Finds the files beside a CMake project that its CMake files name, for a bundle.

A bundle is made without running CMake, which would pass over an optional file that is missing.
"""

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from cubuild.backends.cmake.sources import source_files
from cubuild.project.cmake_lists import Command, is_cmake_file, read_commands
from cubuild.project.sources import is_header, language_of

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HERE = ("CMAKE_CURRENT_SOURCE_DIR", "CMAKE_CURRENT_LIST_DIR")
_TOP = ("CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR")
_TAKE_FILES = ("include", "if", "elseif", "add_executable", "add_library", "target_sources")


def outside_files(root: Path, path: str) -> list[str]:
    """Return paths from `root`. The project is its folder `path`."""
    own = {posixpath.normpath(f"{path}/{name}") for name in source_files(root, path)}
    files = sorted(own)
    seen = set(own)
    for file in files:
        if is_cmake_file(file):
            named = {posixpath.normpath(each) for each in _named_by(root, path, file)}
            files += sorted(named - seen)
            seen |= named
    return files[len(own) :]


def _named_by(root: Path, top: str, file: str) -> Iterator[str]:
    here = posixpath.dirname(file) or "."
    # A leading zero byte marks a path that starts at `root`.
    values = dict.fromkeys(_HERE, f"\0{here}") | dict.fromkeys(_TOP, f"\0{top}")
    for command in read_commands(os.fsdecode((root / file).read_bytes())):
        words = [_VARIABLE.sub(lambda m: values.get(m[1], m[0]), w) for w in command.arguments]
        if command.name == "set" and len(words) > 1:
            values[words[0]] = words[1]
        for word in (w for w in words if ".." in w.split("/") or w.startswith("\0")):
            named = word[1:] if word.startswith("\0") else posixpath.join(here, word)
            if not os.path.isabs(named) and "\0" not in named:
                yield from _files_at(root, top, named, command)


def _files_at(root: Path, top: str, path: str, command: Command) -> Iterator[str]:
    """A folder that holds the project, or that is named for another purpose, may hold anything."""
    place, mode = Path(os.path.normpath(root / path)), command.arguments[0]
    project = Path(os.path.normpath(root / top))
    if place.is_relative_to(project) or project.is_relative_to(place):
        return
    if command.name == "file" and mode.startswith("GLOB"):
        folder, name = posixpath.split(path)
        pattern = f"{folder}/**/{name}" if mode == "GLOB_RECURSE" else path
        found = glob.glob(pattern, root_dir=root, recursive=True)
        yield from (each for each in found if _is_code(each) and os.path.isfile(root / each))
    elif os.path.isfile(place) and command.name in _TAKE_FILES:
        yield from [path] if command.name == "include" or _is_code(path) else []
    elif os.path.isdir(place) and command.name.endswith(
        ("add_subdirectory", "include_directories")
    ):
        names = source_files(root, path)
        is_whole = command.name == "add_subdirectory"
        yield from (f"{path}/{name}" for name in names if is_whole or is_header(name))


def _is_code(path: str) -> bool:
    """Settings and data beside a project may be private."""
    return bool(language_of(path)) or is_header(path) or is_cmake_file(path)
