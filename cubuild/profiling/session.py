"""Tracing whatever runs on a machine with a few more environment variables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cubuild.base.settings import Settings
from cubuild.machines.model import Machine
from cubuild.profiling.figures import Profile, copy_figures, kernel_figures
from cubuild.profiling.library import Tracer, build_tracer
from cubuild.profiling.trace import Trace, read_trace
from cubuild.profiling.verdict import check_traced, gaps_in
from cubuild.targets.model import Target

# Both only read. A board is named by its device tree, because its nvidia-smi says little.
_POWER_MODE = 'PATH="$PATH:/usr/sbin" nvpmodel -q'
_GPU = """
if [ -f /etc/nv_tegra_release ]; then tr -d '\\0' </proc/device-tree/model
else nvidia-smi --query-gpu=name --format=csv,noheader; fi
"""
_PATIENCE = 20


class Session:
    def __init__(self, machine: Machine, tracer: Tracer, records: str) -> None:
        self._machine, self._records = machine, records
        self.environ: Mapping[str, str] = {
            "CUDA_INJECTION64_PATH": tracer.library,
            "CUBUILD_TRACE_CUPTI": tracer.cupti,
            "CUBUILD_TRACE_FOLDER": records,
        }

    def collect(self) -> Profile:
        """All that has run with `environ` since the last call."""
        machine = self._machine
        with TemporaryDirectory() as local:
            machine.get(self._records, Path(local, "records"))
            traces = sorted(map(_read, Path(local, "records").iterdir()), key=lambda t: t.pid)
        machine.script('rm -f -- "$1"/*', self._records, doing="remove the trace")
        check_traced(traces, machine.name)
        mode = re.search(r"NV Power Mode: *(\S.*)", self._ask(_POWER_MODE))
        return Profile(
            kernel_figures(traces),
            copy_figures(traces),
            gaps=tuple(gaps_in(traces)),
            gpu=", ".join(sorted(set(self._ask(_GPU).splitlines()))) or None,
            power_mode=mode[1].strip() if mode else None,
            traces=tuple(traces),
        )

    def _ask(self, script: str) -> str:
        answer = self._machine.run(["sh", "-c", script], timeout=_PATIENCE)
        return "" if answer.status else answer.stdout


@contextmanager
def tracing(machine: Machine, target: Target, settings: Settings) -> Iterator[Session]:
    """Leaves nothing behind on the machine."""
    with machine.scratch() as folder:
        tracer = build_tracer(machine, target, folder, settings)
        machine.script('mkdir -- "$1"', f"{folder}/records", doing="make a folder for the trace")
        yield Session(machine, tracer, f"{folder}/records")


def _read(path: Path) -> Trace:
    with path.open(encoding="utf-8", errors="replace", newline="\n") as lines:
        return read_trace(lines)
