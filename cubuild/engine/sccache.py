"""Compiles through sccache, for a team's shared cache and its sccache-dist workers."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from cubuild.base import process
from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.engine.snapshot import digest_of

SETTING = "CUBUILD_SCCACHE"
_BUSTER = "SCCACHE_C_CUSTOM_CACHE_BUSTER"


class Sccache(Struct, frozen=True):
    program: str
    buster: str  # the user's own

    def launch(self, argv: Sequence[str], contents: Iterable[str]) -> list[str]:
        """`contents` are the digests of every file that any pass of the compiler reads.

        They enter sccache's key, which otherwise rests on what a preprocessor shows it.
        """
        key = digest_of(self.buster, sorted(set(contents)))
        # The server runs the compiler, and knows nothing of this build's own temporary folder.
        variables = (f"{_BUSTER}={key}", f"TMPDIR={tempfile.gettempdir()}")
        return ["/usr/bin/env", *variables, self.program, *argv]


def start_sccache(environ: Mapping[str, str]) -> Sccache | None:
    """The server is started here, so that it does not end with the build's own processes."""
    chosen = environ.get(SETTING, "")
    if chosen.lower() in ("", "0", "false", "no", "off"):
        return None
    name = "sccache" if chosen.lower() in ("1", "true", "yes", "on") else chosen
    if not (program := shutil.which(name, path=environ.get("PATH"))):
        remedy = f"install sccache, set {SETTING} to its path, or unset {SETTING}"
        raise InputError(Problem(f"{SETTING} is set, but there is no program '{name}'", remedy))
    started = process.run([program, "--start-server"], env=environ, timeout=60)
    if started.status != 0 and "in use" not in started.stdout + started.stderr:
        message = f"sccache's server did not start: {started.stderr.strip()}"
        raise UnavailableError(Problem(message, f"mend sccache's settings, or unset {SETTING}"))
    return Sccache(program, environ.get(_BUSTER, ""))
