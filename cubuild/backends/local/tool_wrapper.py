"""Asks a compiler that is a script which files it opens for itself, such as a list of options."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubuild.backends.local.tool_identity import locate
from cubuild.util import process
from cubuild.util.settings import Settings

_OF_THE_SYSTEM = re.compile(r"/(usr/)?(s?bin|include|lib\w*|share)/")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_FORWARDS = re.compile(r"""\s*(?:exec +)?(["']?)(/[\w+./-]+)\1 +"\$(?:@|\{@\})"\s*""")


def wrapper_inputs(compiler: Sequence[str], root: str, settings: Settings) -> Iterator[str]:
    """Yield the files that it reads or looks for. A compiler that is no script has none."""
    located = (os.path.join(root, each) for each in locate(compiler, settings.environ))
    programs = [each for each in located if not each.startswith(f"{settings.home}/")]
    used = set()
    for program in programs:
        if (text := _script_text(program)) is None:
            continue
        # Most scripts only name the real program, and the first trace has to compile the tracer.
        if not (forwards := _FORWARDS.fullmatch(text)):
            used = _traced(compiler, root, settings)
            break
        if forwards[2] not in used:
            used.add(forwards[2])
            programs.append(forwards[2])
    yield from sorted(path for path in used if not _OF_THE_SYSTEM.match(path))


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
