"""Finds the headers of the Python that is first on PATH. configure.sh does it for bundles."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from cubuild.targets.model import PYTHON_HEADERS, Library, Target
from cubuild.toolchain.model import FoundLibrary
from cubuild.util import process
from cubuild.util.errors import Problem, UnavailableError

_QUERY = "import sysconfig as s; print(s.get_python_version()); print(s.get_path('include'))"


def is_python_on_path(library: Library, target: Target) -> bool:
    """Whether these are Python's headers for `host`, and `requires` names no others."""
    wanted = target.requirement(library.name)
    return (
        library.name == PYTHON_HEADERS and target.native and not (wanted.apt or wanted.pkg_config)
    )


def has_python_shim(target: Target, libraries: Collection[str], environ: Mapping[str, str]) -> bool:
    """Whether the headers are of a python3 that is a script, like pyenv's, which chooses one."""
    if not (target.native and PYTHON_HEADERS in libraries):
        return False
    if not (python := shutil.which("python3", path=environ.get("PATH"))):
        return False
    with open(python, "rb") as stream:
        return stream.read(2) == b"#!"


def host_python_headers(environ: Mapping[str, str]) -> tuple[FoundLibrary, list[Path]]:
    """Return the headers, and the files that would change them by changing."""
    if not (python := shutil.which("python3", path=environ.get("PATH"))):
        message = "an extension module is built for the python3 on PATH, and there is none"
        raise UnavailableError(Problem(message, "install python3 and python3-dev"))
    answer = process.run([python, "-I", "-c", _QUERY], env=environ, timeout=60).stdout
    version, _, folder = answer.removesuffix("\n").partition("\n")
    header = Path(folder, "Python.h")
    if not (folder and header.is_file()):
        remedy = "install them (python3-dev), or activate an environment that has them"
        raise UnavailableError(Problem(f"{python} has no headers", remedy))
    return FoundLibrary(PYTHON_HEADERS, version, (header.parent,), (), ()), [Path(python), header]
