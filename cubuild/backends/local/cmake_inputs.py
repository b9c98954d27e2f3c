"""Finds the changes that Ninja misses in a CMake project's build, and removes what they outdate.

Ninja sees only an input that is newer than its output. It misses a restored file, an unpacked
library, an upgraded compiler, a new header that shadows another, and a file that is embedded.
"""

import marshal
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubuild.backends.local.cmake_rules import NinjaRules
from cubuild.project.sources import is_header, language_of
from cubuild.util.files import atomic_path
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.snapshot import has_computed_probe, may_embed

_Inputs = dict[str, Fingerprint]  # None for a file that changed while the build ran


class NinjaInputs:
    """The inputs of one run of Ninja in `build`. `tools` identifies the toolchain."""

    def __init__(
        self, rules: NinjaRules, build: Path, store: Path, tools: str, sources: Sequence[str]
    ) -> None:
        self._rules, self._build, self._store = rules, build, f"{store}/"
        self._tools, self._sources = tools, set(sources)
        self._installed = (self._store, "/usr/include/", "/usr/lib/", "/usr/local/cuda")
        self._file = build / "cubuild-declared"
        self._started = time.time_ns()
        self._is_recorded = False
        self._code: dict[str, tuple[Fingerprint, bool]] = {}  # and whether it embeds a file
        self._declared: set[str] | None = None
        self.is_upgraded = False  # a file outside the project was replaced, as by an installer

    def remove_outdated(self, appeared: set[str], undeclared: set[str]) -> None:
        """`appeared` holds new files that the build had looked for, in any folder.

        `undeclared` holds the changed files that the build read, and that Ninja does not know.
        """
        if not (recorded := fingerprint_of(self._file)):
            return
        tools, sources, inputs, self._code = marshal.loads(self._file.read_bytes())
        now = {path: self._fingerprint(path) for path in inputs}
        self._is_recorded = (tools, sources, inputs) == (self._tools, self._sources, now)
        new = (self._sources - sources - inputs.keys()) | appeared
        added = {os.path.basename(path).removesuffix(".gch") for path in new}
        gone = {path for path in (sources - self._sources) | undeclared if not os.path.exists(path)}
        probed = added | set(map(os.path.basename, gone))
        is_outside = appeared or gone - sources
        probing = {path for path in now if os.path.isabs(path)} if is_outside else self._sources
        missed = {
            path
            for path, each in now.items()
            if tools != self._tools
            or os.path.basename(path) in added
            or (probed and path in probing and _probes_for(path, probed))
            or (each and each != inputs[path] and each[1] <= recorded[1])
        }
        self.is_upgraded = any(now[path] != inputs[path] for path in missed - self._sources)
        if undeclared or not self._is_recorded:  # any file may be embedded
            missed.update(path for path, (_, embeds) in self._code.items() if embeds)
        for output in self._outputs_of(missed) if missed else ():
            if (self._build / output).is_file():
                (self._build / output).unlink()

    def record(self, written: set[str], *, has_run: bool) -> None:
        """Call this after a failed build too, since it may have made some outputs."""
        configured = fingerprint_of(self._build / "build.ninja")
        if not configured or (self._is_recorded and not has_run):
            return
        started = max(self._started, configured[1])  # configuring may write sources
        inputs: _Inputs = {}
        for path in self._sources | self._declared_names():
            if not f"{os.path.normpath(self._build / path)}/".startswith(f"{self._build}/"):
                each = self._fingerprint(path)
                is_made = each and path in written and each[1] > started
                inputs[path] = each if each and (each[0] <= started or is_made) else None
        names = self._declared_names()
        own = (p for p in names if p in self._sources or not p.startswith(self._installed))
        code = {path: self._scanned(path) for path in own if _is_code(path)}
        with atomic_path(self._file) as draft:
            draft.write_bytes(marshal.dumps((self._tools, self._sources, inputs, code)))

    def _scanned(self, path: str) -> tuple[Fingerprint, bool]:
        state, last = self._fingerprint(path), self._code.get(path)
        if last and last[0] == state:
            return last
        return state, may_embed(_read(os.path.join(self._build, path)))

    def declared(self) -> set[str]:
        """Return the absolute paths of the inputs that Ninja knows after its run."""
        return {os.path.normpath(self._build / path) for path in self._declared_names()}

    def _declared_names(self) -> set[str]:
        if self._declared is None:
            self._declared = {*self._tool("targets", "rule"), *(p for p, _ in self._reported())}
        return self._declared

    def _outputs_of(self, inputs: set[str]) -> set[str]:
        outputs = {output for path, output in self._reported() if path in inputs}
        if named := inputs.intersection(self._tool("targets", "rule")):
            outputs.update(line[4:] for line in self._tool("query", *named) if line[:4] == " " * 4)
        return outputs

    def _reported(self) -> Iterator[tuple[str, str]]:
        """Yield each file that a depfile has listed, with the output that was made of it."""
        output = ""
        for line in self._tool("deps"):
            if line.startswith(" "):
                yield line[4:], output
            else:
                output = line.rpartition(": #deps ")[0]

    def _tool(self, *words: str) -> list[str]:
        return self._rules.tool(*words).splitlines()

    def _fingerprint(self, path: str) -> Fingerprint:
        return fingerprint_of(self._build / path, in_store=path.startswith(self._store))


def _is_code(file: str) -> bool:
    return bool(language_of(file)) or is_header(file)


def _read(file: str) -> bytes:
    return Path(file).read_bytes() if os.path.isfile(file) and os.access(file, os.R_OK) else b""


def _probes_for(file: str, names: set[str]) -> bool:
    is_text = _is_code(file) or not os.path.splitext(file)[1]  # such as <vector>
    if b"has_include" not in (text := _read(file) if is_text else b"").lower():
        return False
    return has_computed_probe(text) or any(os.fsencode(name) in text for name in names)
