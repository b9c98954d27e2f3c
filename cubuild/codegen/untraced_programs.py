"""Finds the programs of a run that the tracer cannot follow, since they bypass the C library."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from cubuild.audit.elf import MAGIC
from cubuild.util.file_tracer import BLIND, PROGRAM, STARTED, Trace

_DELEGATES = {"docker", "podman", "nerdctl", "apptainer", "singularity", "sudo"}
_HARMLESS = {"ldconfig", "ldconfig.real"}  # static; Python runs it to find a library
_LOADER, _GO_NOTE, _HEAD_BYTES = b"/ld-", b"\x04\0\0\0Go\0\0", 1 << 15


def untraced_programs(
    command: str, trace: Trace, environ: Mapping[str, str], is_helper: Callable[[str], bool]
) -> list[str]:
    """Return their names. Without a tracer, that is the command itself.

    A helper is one that an application starts for its own ends, as Git does `git-lfs`.
    """
    traced = {path for kind, path in trace if kind == PROGRAM}
    started = [command, *(path for kind, path in trace if kind == STARTED)]
    found = (
        path
        for path in _resolved(started, environ)
        if os.path.basename(path) in _DELEGATES
        or (_is_opaque(path, traced) and not is_helper(path))
    )
    blind = (path for kind, path in trace if kind == BLIND and not is_helper(path))
    names = map(os.path.basename, (*found, *blind) if traced else [command])
    return sorted(set(names) - _HARMLESS)


def _resolved(paths: Iterable[str], environ: Mapping[str, str]) -> Iterator[str]:
    """The tracer makes each name absolute, even one that is to be sought on PATH."""
    for path in paths:
        name = os.path.basename(path)
        if found := shutil.which(path) or shutil.which(name, path=environ.get("PATH")):
            yield found


def _head(program: str) -> bytes:
    with suppress(OSError), open(program, "rb") as stream:
        return stream.read(_HEAD_BYTES)
    return b""


def _is_opaque(program: str, traced: set[str]) -> bool:
    head = _head(program)
    is_elf = head.startswith(MAGIC)
    # A static program never loads the tracer, and Go makes its own system calls.
    is_static = is_elf and _LOADER not in head and os.path.realpath(program) not in traced
    return is_static or (is_elf and _GO_NOTE in head)
