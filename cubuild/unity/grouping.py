"""Groups an artifact's translation units into unity batches, and sizes the batches."""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from cubuild.unity.compile_options import CompileOptions
from cubuild.unity.effects import MACRO, SYSTEM, THRUST
from cubuild.unity.name_views import NameViews, first_conflict, merge_views
from cubuild.unity.parser.facts import AMBIENT
from cubuild.unity.system_headers import has_cxx_library
from cubuild.unity.translation_unit import TranslationUnit

# Rough seconds, which only have to be right in proportion.
_NVCC_START, _HOST_START, _CXX_LIBRARY, _UNKNOWN_HEADER = 1.0, 0.25, 0.35, 2.0
_THRUST_ALGORITHMS = frozenset(
    "sort sort_by_key stable_sort stable_sort_by_key reduce reduce_by_key transform_reduce"
    " partition unique unique_by_key inclusive_scan exclusive_scan copy_if remove_if".split()
)
_C_START, _THRUST_START, _THRUST_CALLS = 0.05, 7.0, 2.0
_NVCC_BYTES, _HOST_BYTES, _KERNEL, _FILE = 65_000, 50_000, 0.012, 0.005
# The most work in a batch, in compiler start-ups. This bounds memory and the cost of an edit.
_MAX_WORK = {False: 3.0, True: 1.2}
# A batch with at most this much work, in the same unit, stays whole on an edit. It can then compile
# speculatively, and reuse the steps of nvcc that the edit leaves the same.
_SMALL_WORK = 0.6
# A source tries only the latest groups, so that time stays linear when every source clashes.
_OPEN_GROUPS = 8
# Another compiler start must shorten the build by this share, since estimates are rough.
_LEAST_GAIN = 0.05


class Candidate(Struct, eq=False, dict=True):
    unit: TranslationUnit
    options: CompileOptions
    on_host: bool  # compiled by the host compiler
    alone: str = ""  # why it is compiled alone
    is_barrier: bool = False  # no batch may span it
    previous: str = ""  # the batch that it was in at the last build, if that still counts
    is_edited: bool = False

    @cached_property
    def start(self) -> float:
        if self.unit.step.source and self.unit.step.source.language == "c":
            return _C_START
        base = _HOST_START if self.on_host else _NVCC_START
        base += _CXX_LIBRARY * has_cxx_library(self.unit.outside)
        base += (_UNKNOWN_HEADER if self.on_host else _THRUST_START) * self.unit.has_thrust
        return base + _UNKNOWN_HEADER * bool(self.unit.unknown_header)

    @cached_property
    def work(self) -> float:
        speed = _HOST_BYTES if self.on_host else _NVCC_BYTES
        source = self.unit.source
        work = _FILE + source.outline.size / speed + _KERNEL * source.outline.kernels
        calls_thrust = self.unit.has_thrust and not _THRUST_ALGORITHMS.isdisjoint(source.words)
        return work + _THRUST_CALLS * calls_thrust

    @property
    def is_plain_cxx(self) -> bool:
        """Whether it is quick to compile alone, so that a batch can only slow its edits."""
        return self.unit.step.source is not None and self.unit.step.source.language == "cxx"


class UnityGroup(Struct, eq=False):
    members: list[Candidate] = field(default_factory=list)
    views: NameViews = field(default_factory=dict)
    unbatched_reason: str = ""
    start: float = 0.0
    work: float = 0.0
    runs_at_start: bool = False
    is_unbroken: bool = True  # no other object lies between its members in the link

    def add(self, member: Candidate) -> None:
        self.members.append(member)
        self.start = max(self.start, member.start)
        self.work += member.work
        self.runs_at_start |= member.unit.runs_at_start

    @property
    def seconds(self) -> float:
        return self.start + self.work

    @property
    def stays_whole_on_edit(self) -> bool:
        """Whether it is too small for a split to speed up later edits."""
        first = self.members[0]
        # Any other tool would give the edited file to nvcc, which takes longer than this.
        spared = (_NVCC_START - _HOST_START) * (first.on_host and not first.is_plain_cxx)
        return len(self.members) == 1 or self.work <= max(self.start * _SMALL_WORK, spared)


def _group_of(members: Iterable[Candidate], unbatched_reason: str = "") -> UnityGroup:
    group = UnityGroup(unbatched_reason=unbatched_reason)
    for member in members:
        group.add(member)
    return group


def split_edited_batches(candidates: Sequence[Candidate], jobs: int) -> Iterator[Candidate]:
    """Cut each edited batch. The pieces compile in parallel, and the next edit costs less."""
    batches: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        batches.setdefault(candidate.previous, []).append(candidate)
    for name, members in batches.items():
        whole = _group_of(members)
        if whole.stays_whole_on_edit or not any(each.is_edited for each in members):
            yield from members
            continue
        count = max(jobs, 2) if members[0].is_plain_cxx else 2
        for index, piece in enumerate(_split_group(whole, count)):
            yield from (replace(each, previous=f"{name} {index}") for each in piece.members)


def group_sources(candidates: Sequence[Candidate]) -> list[UnityGroup]:
    """`candidates` are in the order of the link."""
    groups: list[UnityGroup] = []
    open_groups: dict[Hashable, list[UnityGroup]] = {}
    latest = None  # the group of the source before
    for candidate in candidates:
        # Light files stay out of heavy ones' batches, where each edit would pay for the headers.
        key = (
            id(candidate.options),
            candidate.on_host,
            candidate.unit.has_thrust,
            has_cxx_library(candidate.unit.outside),
            candidate.previous,
        )
        tried = [] if candidate.alone else open_groups.setdefault(key, [])
        chosen, why = None, candidate.alone
        for group in sorted(tried[-_OPEN_GROUPS:], key=lambda each: each is not latest):
            is_unbroken = group is latest and group.is_unbroken
            if (group.runs_at_start or candidate.unit.runs_at_start) and not is_unbroken:
                why = why or "start-up code must keep its order"
            elif not (why := _conflict_reason(group, candidate)):
                chosen, group.is_unbroken = group, is_unbroken
                break
        if not chosen:
            chosen = UnityGroup(unbatched_reason=why)
            groups.append(chosen)
            tried.append(chosen)
        chosen.add(candidate)
        latest = chosen
        if not candidate.alone:
            merge_views(chosen.views, candidate.unit.views)
        if candidate.is_barrier:
            open_groups.clear()
    return groups


def _conflict_reason(group: UnityGroup, candidate: Candidate) -> str:
    name = first_conflict(group.views, candidate.unit.views)
    if name is None:
        return ""
    subjects = {
        SYSTEM: "names from the standard headers",
        THRUST: "Thrust's functions",
        AMBIENT: "operators or using-directives",
    }
    subject = subjects.get(name) or name.replace(MACRO, "the macro ").partition("  ")[0]
    return f"it would differ from {group.members[0].unit.source.path} over {subject}"


def split_groups(groups: Sequence[UnityGroup], jobs: int) -> list[UnityGroup]:
    """Split groups only as far as shortens the build, since each compiler start costs time."""
    counts = {group: _least_count(group) for group in groups}
    pieces = {group: _split_group(group, count) for group, count in counts.items()}
    best, best_time = dict(pieces), _build_time(pieces, jobs)
    # A split may pay only after further ones, which even out the cores.
    for _ in range(jobs * 2):
        divisible = [group for group in groups if counts[group] < _greatest_count(group)]
        if not divisible:
            break
        longest = max(divisible, key=lambda group: max(each.seconds for each in pieces[group]))
        counts[longest] += 1
        pieces[longest] = _split_group(longest, counts[longest])
        if (time := _build_time(pieces, jobs)) < best_time * (1 - _LEAST_GAIN):
            best, best_time = dict(pieces), time
    return [piece for found in best.values() for piece in found]


def without_needless_batches(groups: list[UnityGroup], jobs: int) -> list[UnityGroup]:
    """If there is a core for each, leave alone the files whose edits a batch would slow."""
    apart = []
    for group in groups:
        first = group.members[0]
        slows_edits = first.is_plain_cxx or not first.on_host
        if slows_edits and not first.previous and len(group.members) > 1:
            apart += [_group_of([each], "there is a core for each file") for each in group.members]
        else:
            apart.append(group)
    return apart if len(apart) <= jobs else groups


def _least_count(group: UnityGroup) -> int:
    first = group.members[0]
    return 1 if first.previous else math.ceil(group.work / (group.start * _MAX_WORK[first.on_host]))


def _greatest_count(group: UnityGroup) -> int:
    first = group.members[0]
    return 1 if first.previous else min(len(group.members), int(group.work / (group.start / 8)))


def _build_time(pieces: Mapping[UnityGroup, Sequence[UnityGroup]], jobs: int) -> float:
    """Estimate it for a scheduler that starts the longest compile first."""
    times = sorted((each.seconds for found in pieces.values() for each in found), reverse=True)
    cores = [0.0] * jobs
    for seconds in times:
        heapq.heapreplace(cores, cores[0] + seconds)
    return max(cores)


def _split_group(whole: UnityGroup, count: int) -> list[UnityGroup]:
    """Split a group into runs of adjacent sources."""
    if count == 1 or len(whole.members) == 1:
        return [whole]
    pieces: dict[int, UnityGroup] = {}
    done, work = 0.0, whole.work
    for member in whole.members:
        index = int((done + member.work / 2) / work * count)
        why = "it is enough work for a core of its own"
        pieces.setdefault(index, UnityGroup(unbatched_reason=why)).add(member)
        done += member.work
    return list(pieces.values())
