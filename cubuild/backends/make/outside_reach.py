"""Finds the project's headers and libraries that a build reaches only through outside ones.

The project's -I and -L folders come first in every search, also in those that a system header or
the compiler driver starts.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from cubuild.backends.cmake.sources import source_files
from cubuild.cpp.include_graph import IncludeClosure, IncludeScanner, LinkedPath, SearchPath
from cubuild.cpp.includes import is_system_header
from cubuild.plan.flag_parser import HEADER_ROLES, FlagPath, find_flag_paths
from cubuild.plan.model import File, Step, cflags_of, libs_of
from cubuild.project.sources import is_header
from cubuild.targets.libraries import library_for_header
from cubuild.targets.model import Library
from cubuild.targets.tables import known_libraries
from cubuild.toolchain.build_machine import system_include_dirs
from cubuild.toolchain.host_compiler import which
from cubuild.unity.system_headers import STANDARD
from cubuild.util.process import run

# The headers of the C and C++ libraries and of the CUDA runtime include these.
_INNER_HEADER = re.compile(
    r"(alloca|features|libintl|sched|uchar|wctype|stdc-predef|cuda|(builtin|device|driver|library"
    r"|surface|texture|vector)_(types|functions)|host_(config|defines))\.h"
    r"|sys/(cdefs|select|stat|time|types)\.h|(bits|crt|thrust|cub|cuda/std)/[\w/]+(\.(h|cuh|inl|tcc|hpp))?"
)
_INNER_FOLDERS = ("sys", "bits", "crt", "thrust", "cub", "cuda/std")
# What the compiler driver links, by a part of the option that asks for it.
_DRIVER_LIBRARIES = {
    "": "c m stdc++ c++ c++abi gcc gcc_s gcc_eh unwind pthread dl rt atomic"
    " cudart cudart_static cudadevrt culibos",
    "openmp": "gomp omp",
    "-fsanitize": "asan tsan ubsan lsan",
    "coverage": "gcov",
}
_CONFIGURES_LIBRARY = re.compile(r"(?i)(conf(ig)?|cfg|opt(ion)?s|settings|hooks|user|port)[_.]")
_NAMES_HEADER = re.compile(r'\w+\s+["<](\w[\w/.-]*)[">]')
_DIRECTIVE, _HEAD_BYTES = re.compile(rb"(?m)^# *(include|pragma|define)"), 4096
_PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")

Header = tuple[LinkedPath, str]  # a folder, and a name from there


class OutsideReach:
    def __init__(
        self, root: Path, libraries: Sequence[Library], environ: Mapping[str, str]
    ) -> None:
        self._root, self._libraries, self._environ = root, libraries, environ
        self._scanner = IncludeScanner()
        self._flags = cache(self._ask_pkg_config)
        self._standard = cache(self._standard_names)

    def link_names(self, step: Step) -> list[str]:
        """Return the names that a link searches for, besides those in the project's flags."""
        options = " ".join(each for each in step.flags if isinstance(each, str))
        asked = (found for sign, found in _DRIVER_LIBRARIES.items() if sign in options)
        names = " ".join(asked).split() if step.action in ("link", "check") else []
        for library in (each for each in self._libraries if libs_of(each.name) in step.flags):
            names += (library.name, *library.link, *library.optional)
            names += (each.text for each in self._flags(library) or () if each.role == "library")
        return names

    def headers(
        self,
        step: Step,
        code: Sequence[LinkedPath],
        search: SearchPath,
        macros: Sequence[str],
        own: IncludeClosure,
    ) -> list[Header]:
        """Return the headers beyond `own`, which is what `code` includes from `search`."""
        if not search.folders and not search.quoted:
            return []
        found = [(folder, name) for folder in search.folders for name in self._standard(folder)]
        used = [each for each in self._libraries if cflags_of(each.name) in step.flags]
        sought = [n for n in own.missing if not (_is_standard(n) or _is_nvidias(n))]
        if sought:  # as in EIGEN_MATRIXBASE_PLUGIN="plugin.h"
            names = (match[1] for each in macros if (match := _NAMES_HEADER.fullmatch(each)))
            places = ((folder, name) for name in names for folder in search.folders)
            found += ((f, n) for f, n in places if is_header(n) and os.path.isfile(f.join(n).real))
        outside = self._outside_folders(step, used) if sought else []
        absent = [n for n in sought if not any(os.path.isfile(f.join(n).real) for f in outside)]
        unknown = (each for each in used if each.name not in known_libraries())
        if absent and any(
            (e.is_from_system or e.conan) and self._flags(e) is None for e in unknown
        ):
            # The library may not be on this machine, so only a name can tell what it includes.
            for folder in (each for each in search.folders if os.path.isdir(each.real)):
                likely = filter(_CONFIGURES_LIBRARY.search, sorted(os.listdir(folder.real)))
                found += ((folder, name) for name in likely if is_header(name))
        if found or len(absent) < len(sought):
            wider = SearchPath(search.quoted, (*search.folders, *outside))
            roots = [*code, *(folder.join(name) for folder, name in found)]
            found += self._scanner.closure(roots, wider, macros).found
        # A header also finds those beside it, so each that is ours adds its folder.
        ours = {f.path for f in (*search.quoted, *search.folders)}
        ours.update(file.folder.path for file in code)
        ours.update(folder.join(name).folder.path for folder, name in own.found)
        known, kept = set(own.found), []
        for folder, name in dict.fromkeys(found):
            if folder.path in ours and (folder, name) not in known:
                ours.add(folder.join(name).folder.path)
                kept.append((folder, name))
        return kept

    def _standard_names(self, folder: LinkedPath) -> list[str]:
        names = sorted(os.listdir(folder.real)) if os.path.isdir(folder.real) else []
        wanted = [n for n in names if n in STANDARD or (is_header(n) and _is_standard(n))]
        for inner in _INNER_FOLDERS:
            below = (f"{inner}/{name}" for name in self._files(folder.join(inner).real))
            wanted += filter(_INNER_HEADER.fullmatch, below)
        files = {name: Path(folder.join(name).real) for name in wanted}
        return [
            n for n, file in files.items() if file.is_file() and (is_header(n) or _is_code(file))
        ]

    def _files(self, folder: str) -> list[str]:
        return source_files(self._root, folder) if os.path.isdir(folder) else []

    def _outside_folders(self, step: Step, used: Sequence[Library]) -> list[LinkedPath]:
        flags = [*find_flag_paths(step.options)]
        flags += (flag for each in used for flag in self._flags(each) or ())
        paths = [each.text for each in flags if each.role in HEADER_ROLES]
        paths += (arg.path for arg in step.flags if isinstance(arg, File) and arg.prefix == "-I")
        paths += (p for name in _PATH_VARIABLES for p in self._environ.get(name, "").split(":"))
        paths += map(str, system_include_dirs())
        return [LinkedPath.at(path) for path in paths if os.path.isabs(path)]

    def _ask_pkg_config(self, library: Library) -> list[FlagPath] | None:
        program = which(self._environ.get("PKG_CONFIG") or "pkg-config", self._environ)
        if not (program and library.pkg_config):
            return None
        said = run([program, "--cflags", "--libs", library.pkg_config], env=self._environ)
        return None if said.status else list(find_flag_paths(shlex.split(said.stdout)))


def _is_nvidias(name: str) -> bool:
    library = library_for_header(name)
    return bool(library and not known_libraries()[library].is_from_system)


def _is_standard(name: str) -> bool:
    return is_system_header(name) or bool(_INNER_HEADER.fullmatch(name))


def _is_code(file: Path) -> bool:
    """A data file or a program may be called `map` or `random` too."""
    with file.open("rb") as stream:
        return bool(_DIRECTIVE.search(stream.read(_HEAD_BYTES)))
