"""What tracer.c wrote about one process. Times are nanoseconds."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

FILL = "memset"

# By CUpti_ActivityMemcpyKind. A CUDA array is device memory too.
_DIRECTIONS = {
    **dict.fromkeys(("1", "3"), "host to device"),
    **dict.fromkeys(("2", "4"), "device to host"),
    **dict.fromkeys(("5", "6", "7", "8"), "device to device"),
    "9": "host to host",
    "10": "peer to peer",
    "fill": FILL,
}


class Span(NamedTuple):
    """One launch or one copy."""

    start: int
    end: int
    device: int
    stream: int
    name: str  # a kernel's symbol, or a copy's direction
    size: int = 0  # of a copy, in bytes
    grid: str = ""
    block: str = ""


@dataclass
class Trace:
    pid: int = 0
    kernels: list[Span] = field(default_factory=list)
    copies: list[Span] = field(default_factory=list)
    errors: list[tuple[str, str]] = field(default_factory=list)  # the function, and its answer
    launches: int = 0  # that the driver accepted; those of graphs are not among them
    untimed: int = 0  # kernels whose record has no times
    lost: int = 0  # other records that were dropped, damaged or without times
    ready: bool = False  # tracing started
    ended: bool = False  # the process left through exit(), and all that it had was written


def read_trace(lines: Iterable[str]) -> Trace:
    trace = Trace()
    for line in lines:
        try:
            if not line.endswith("\n"):
                raise ValueError("cut short")
            _add(trace, *line[:-1].split("\t"))
        except ValueError:
            trace.lost += 1
    trace.kernels.sort()
    trace.copies.sort()
    return trace


def _add(trace: Trace, *fields: str) -> None:
    match fields:
        case "kernel", start, end, device, stream, grid, block, name:
            texts = sys.intern(name), 0, sys.intern(grid), sys.intern(block)
            span = Span(int(start), int(end), int(device), int(stream), *texts)
            trace.untimed += not _keep(trace.kernels, span)
        case "copy", start, end, device, stream, size, kind:
            name = _DIRECTIONS.get(kind, "other")
            span = Span(int(start), int(end), int(device), int(stream), name, int(size))
            trace.lost += not _keep(trace.copies, span)
        case "error", function, *answer:
            trace.errors.append((function, " ".join(answer)))
        case "process", pid:
            trace.pid = int(pid)
        case "launches", count:
            trace.launches = int(count)
        case "dropped", count:
            trace.lost += int(count)
        case "ready", _:
            trace.ready = True
        case "end", _:
            trace.ended = True
        case _:
            raise ValueError("unknown line")


def _keep(spans: list[Span], span: Span) -> bool:
    if timed := 0 < span.start <= span.end:
        spans.append(span)
    return timed
