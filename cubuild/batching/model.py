"""The outcome of the analysis."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from cubuild.plan.model import Arg, File, Step

FOLDER = "obj/.batches"

# For what must not depend on this machine. Most boards have at least this many cores.
FIXED_JOBS = 4

# In place of a batch's name.
ALONE = "alone"


class Earlier(NamedTuple):
    """Where a source was at the last build."""

    batch: str
    is_edited: bool = False


class Batch(Struct, frozen=True):
    """One compile for these steps. It may hold just one, to spare that one nvcc."""

    name: str
    steps: tuple[Step, ...]
    renames: tuple[tuple[str, ...], ...]  # for each step
    anchor: File  # the object whose place it takes in a link
    host_options: tuple[Arg, ...] | None  # for CUDA sources that go to the host compiler
    assumes: tuple[str, ...]  # macros that must not be defined
    weaken: bool
    keeps_edits: bool  # an edit leaves it whole
    seconds: float  # a guess

    @property
    def output(self) -> File:
        return File("build", f"{FOLDER}/{self.name}.o")


class Arrangement(Struct, frozen=True):
    batches: tuple[Batch, ...] = ()
    reasons: Mapping[File, str] = field(default_factory=dict)  # why an object's source is alone
    seconds: Mapping[File, float] = field(default_factory=dict)  # for objects in no batch

    def longest_first(self, steps: Iterable[Step]) -> list[Step]:
        seconds = {**self.seconds, **{batch.output: batch.seconds for batch in self.batches}}
        return sorted(steps, key=lambda step: -seconds.get(step.output, 0))


def is_object(step: Step) -> bool:
    return step.source is not None and step.makes_object
