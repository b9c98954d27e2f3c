"""Asks a compiler that is a script which files it opens for itself, such as a list of options."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubuild.backends.local.tool_identity import locate
from cubuild.backends.local.traced_inputs import traced_inputs
from cubuild.util import process
from cubuild.util.file_tracer import trace_files
from cubuild.util.settings import Settings

_OF_THE_SYSTEM = re.compile(r"/(usr/)?(s?bin|include|lib\w*|share)/")


def wrapper_inputs(compiler: Sequence[str], root: str, settings: Settings) -> Iterator[str]:
    """Yield the files that it reads or looks for. A compiler that is no script has none."""
    programs = (os.path.join(root, each) for each in locate(compiler, settings.environ))
    if not any(_is_script(each) for each in programs if not each.startswith(f"{settings.home}/")):
        return
    with trace_files(settings, settings.environ) as (traced, trace):
        process.run([*compiler, "--version"], env=traced, cwd=Path(root))
    inputs = traced_inputs(trace, settings)
    yield from sorted(p for p in inputs.read | inputs.absent if not _OF_THE_SYSTEM.match(p))


def _is_script(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except OSError:
        return False
