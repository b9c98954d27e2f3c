"""Asks a compiler that is a script which files it opens for itself, and whether it adds options."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubuild.backends.local.tool_identity import locate
from cubuild.util import process
from cubuild.util.settings import Settings

_OF_THE_SYSTEM = re.compile(r"/(usr/)?(s?bin|include|lib\w*|share)/")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_FORWARDS = re.compile(r"""\s*(?:exec +)?(["']?)(/[\w+./-]+)\1 +"\$(?:@|\{@\})"\s*""")
_STEPS = re.compile(r'^(?:COLLECT_GCC_OPTIONS=|#\$ (?!\w+=)| "?/\S+ -cc1 ).*', re.MULTILINE)
_REAL_PROGRAM = re.compile(r'^(?:COLLECT_GCC=(.+)|#\$ _HERE_=(.+)| "(/.+?)" -cc1 )', re.MULTILINE)
_TEMPORARY = re.compile(r"tmpxft_[0-9a-f]+")


def wrapper_inputs(compiler: Sequence[str], root: str, settings: Settings) -> Iterator[str]:
    """Yield the files that it reads or looks for. A compiler that is no script has none."""
    used = _forwarded_to(compiler, root, settings, f"{settings.home}/")
    used = _traced(compiler, root, settings) if used is None else used
    yield from sorted(path for path in used if not _OF_THE_SYSTEM.match(path))


def adds_options(command: Sequence[str], root: str, settings: Settings) -> bool:
    """Return whether a user's script changes the steps that this command lists."""

    def listing(program: str) -> str:
        environ = {**settings.environ, "LC_ALL": "C"}
        said = process.run([program, *command[1:]], env=environ, cwd=Path(root)).stderr
        return _TEMPORARY.sub("", said)

    if _forwarded_to(command[:1], root, settings, f"{settings.home}/toolchains/") is not None:
        return False
    wrapped = listing(command[0])
    if not (found := _REAL_PROGRAM.search(wrapped)):
        return True
    real = f"{found[2]}/nvcc" if found[2] else found[1] or found[3]
    is_known = shutil.which(real, path=settings.environ.get("PATH"))
    return not is_known or _STEPS.findall(wrapped) != _STEPS.findall(listing(real))


def _forwarded_to(
    compiler: Sequence[str], root: str, settings: Settings, own: str
) -> set[str] | None:
    """Return the programs that scripts only pass their arguments to, or None if one does more.

    Most do no more, and then nothing has to be run. Those in the folder `own` are cubuild's.
    """
    located = (os.path.join(root, each) for each in locate(compiler, settings.environ))
    programs = [each for each in located if not each.startswith(own)]
    used = set()
    for program in programs:
        if (text := _script_text(program)) is None:
            continue
        if not (forwards := _FORWARDS.fullmatch(text)):
            return None
        if forwards[2] not in used:
            used.add(forwards[2])
            programs.append(forwards[2])
    return used


def _traced(compiler: Sequence[str], root: str, settings: Settings) -> set[str]:
    # Every build loads this module, and few have such a script.
    from cubuild.backends.local.traced_inputs import traced_inputs
    from cubuild.util.file_tracer import trace_files

    with trace_files(settings, settings.environ) as (traced, trace):
        process.run([*compiler, "--version"], env=traced, cwd=Path(root))
    inputs = traced_inputs(trace, settings)
    return inputs.read | inputs.absent


def _script_text(path: str) -> str | None:
    """Return a script without its comment lines, or None for any other program."""
    try:
        with open(path, "rb") as stream:
            if stream.read(2) != b"#!":
                return None
            return _COMMENT.sub("", os.fsdecode(stream.read()).partition("\n")[2])
    except OSError:
        return None
