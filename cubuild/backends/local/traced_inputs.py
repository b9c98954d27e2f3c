"""Picks from a trace of some build tools the paths on which their result may depend."""

import os
import re
import tempfile
from dataclasses import dataclass
from functools import cache

from cubuild.util.file_tracer import LISTED, LOOKED_UP, PROGRAM, READ, UPDATED, WRITTEN, Trace
from cubuild.util.read_observer import source_of
from cubuild.util.settings import Settings

# These change all the time, and say nothing about the result.
_NO_INPUT = re.compile(
    r"^/(dev|proc|run|sys|var/(cache|lock|log|run))(/|$)"
    r"|/(\.git|\.cubuild|__pycache__|\.?s?ccache)(/|$)"
)


@dataclass(frozen=True)
class TracedInputs:
    read: set[str]
    written: set[str]
    absent: set[str]  # looked for, and not found
    found: set[str]  # looked for, and there
    listed: set[str]


def traced_inputs(trace: Trace, settings: Settings, *outputs: str) -> TracedInputs:
    """Leave out cubuild's own folders, those in `outputs`, and temporary files."""
    caches = (settings.home, settings.cache_dir, settings.environ.get("CCACHE_DIR"))
    folders = [os.fspath(each) for each in (*caches, *outputs) if each]
    own = tuple(f"{each}/" for each in (*folders, *map(os.path.realpath, folders)))
    used: dict[str, set[str]] = {}
    for kind, traced in trace:
        path = source_of(traced) if kind == READ else traced
        if not (_NO_INPUT.search(path) or f"{path}/".startswith(own)):
            used.setdefault(kind, set()).add(path)

    def paths(*kinds: str) -> set[str]:
        return {path for kind in kinds for path in used.get(kind, ())}

    @cache
    def existing_part(folder: str) -> str:
        return folder if os.path.exists(folder) else existing_part(os.path.dirname(folder))

    written, temporary = paths(WRITTEN), tempfile.gettempdir()
    found = set(filter(os.path.exists, paths(LOOKED_UP) - written))
    missing = paths(LOOKED_UP) - written - found
    return TracedInputs(
        set(filter(os.path.isfile, paths(READ, UPDATED, PROGRAM) - written)),
        written,
        {path for path in missing if existing_part(os.path.dirname(path)) != temporary},
        found,
        set(filter(os.path.isdir, paths(LISTED))) - {temporary, os.path.expanduser("~")},
    )
