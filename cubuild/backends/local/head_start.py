"""Chooses the compiles that a first build starts before it has planned its batches."""

from cubuild.backends.local.compile import has_nvcc_passes
from cubuild.backends.local.workspace import Workspace
from cubuild.plan.goals import needed_steps
from cubuild.plan.model import Step

_MOST = 4  # the longest compiles decide the build's time, and each start delays the planning


def likely_longest_compiles(workspace: Workspace) -> list[Step]:
    """Return the largest sources with kernels, of those that no batch is likely to take."""
    settings, plan = workspace.settings, workspace.plan
    if workspace.state.records or plan.cmake or settings.reproducible or not settings.batch:
        return []
    with_kernels = [
        (len(text), step.source.batch, step)
        for step in needed_steps(plan)
        if step.source and has_nvcc_passes(step) and workspace.snapshot.is_file(step.source.path)
        if b"__global__" in (text := (workspace.root / step.source.path).read_bytes())
    ]
    with_kernels.sort(key=lambda each: -each[0])
    large = sum(size for size, _, _ in with_kernels) / (2 * settings.jobs)
    has_a_core_each = len(with_kernels) <= settings.jobs
    alone = [s for size, batch, s in with_kernels if has_a_core_each or size >= large or not batch]
    return alone[: min(settings.jobs - 1, _MOST)]
