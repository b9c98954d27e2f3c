"""Follows which programs a CMake project's build finds on PATH.

PATH itself differs between terminals, so only what it leads to is compared.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from functools import cache

from cubuild.util.file_tracer import LOOKED_UP, STARTED, Trace

Programs = dict[str, str]  # where each name leads, or "" for nowhere


def sought_in(trace: Trace, environ: Mapping[str, str]) -> set[str]:
    """The C library's own search leaves only the name, as if it were in the working folder."""
    folders = set(map(os.path.abspath, os.get_exec_path(environ)))
    return {
        os.path.basename(path)
        for kind, path in trace
        if (kind == LOOKED_UP and os.path.dirname(path) in folders)
        or (kind == STARTED and not os.path.isfile(path))
    }


def located(names: Iterable[str], environ: Mapping[str, str]) -> Programs:
    """A program's own link stays, since a virtual environment's Python is one."""
    real = cache(os.path.realpath)
    search = os.pathsep.join(dict.fromkeys(map(real, os.get_exec_path(environ))))
    return {name: shutil.which(name, path=search) or "" for name in names}


def replaced(last: Programs, environ: Mapping[str, str]) -> set[str]:
    """Return the old and the new path of each name that leads elsewhere now."""
    now = located(last, environ)
    return {p for name in last if now[name] != last[name] for p in (last[name], now[name]) if p}
