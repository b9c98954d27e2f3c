"""Tells "nothing ran" from "nothing could be seen", and says what a trace lacks."""

from collections.abc import Iterator, Sequence

from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.words import counted
from cubuild.profiling.trace import Trace

_AS_ROOT = (
    "run it as root, as `cubuild profile --sudo` does; off Jetson, the driver option "
    "NVreg_RestrictProfilingToAdminUsers=0 allows every user; a container needs --cap-add SYS_ADMIN"
)
_CLOSE_OTHERS = "run it outside Nsight, compute-sanitizer and debuggers, with its own profiler off"


def check_traced(traces: Sequence[Trace], machine: str) -> None:
    """Raises if a process started CUDA and could not be traced."""
    problems = dict.fromkeys(filter(None, (_refusal(trace, machine) for trace in traces)))
    if problems:
        raise UnavailableError(*problems)


def _refusal(trace: Trace, machine: str) -> Problem | None:
    denies = f"{machine} denies GPU tracing"
    if trace.kernels:
        return None
    if trace.errors:
        function, answer = trace.errors[0]
        evidence = f"{function} answered {answer}"
        if "PRIVILEGES" in answer:
            return Problem(f"{denies}: {evidence}", _AS_ROOT)
        if "MULTIPLE_SUBSCRIBERS" in answer:
            return Problem(f"another tool is tracing the program: {evidence}", _CLOSE_OTHERS)
        if "NOT_SUPPORTED" in answer:
            remedy = "NVIDIA allows none on some virtual, mining and confidential GPUs"
            return Problem(f"{denies}: {evidence}", remedy)
        remedy = "install the CUPTI that goes with its CUDA driver; `cubuild doctor` checks both"
        return Problem(f"CUPTI does not work on {machine}: {evidence}", remedy)
    if not trace.ready:
        cause = "the program ended while CUPTI was starting, as it can without the right to trace"
        return Problem(f"tracing did not start on {machine}: {cause}", _AS_ROOT)
    if trace.ended and trace.launches and not (trace.untimed or trace.lost):
        cause = f"the program launched {counted(trace.launches, 'kernel')}, and none was recorded"
        return Problem(f"{denies}, or another tool took the records: {cause}", _AS_ROOT)
    return None


def gaps_in(traces: Sequence[Trace]) -> Iterator[str]:
    for trace in traces:
        if not trace.ended:
            yield (
                f"process {trace.pid} crashed, was killed, skipped exit() or filled the disk, "
                "so its last records may be missing"
            )
        for function, answer in dict.fromkeys(trace.errors):
            yield f"in process {trace.pid}, {function} answered {answer}"
    if untimed := sum(trace.untimed for trace in traces):
        yield (
            f"{counted(untimed, 'kernel call')} had no time: a kernel failed, or the program "
            "ended without waiting for the GPU, as cudaDeviceSynchronize() does"
        )
    if lost := sum(trace.lost for trace in traces):
        yield f"{counted(lost, 'record')} could not be kept"
