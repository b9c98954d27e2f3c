"""Working out a toolchain afresh, or only the files that it is made of."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cubuild.base.settings import Settings
from cubuild.deps.cross import cross_needs, cross_toolchain
from cubuild.deps.fetch import pin_recipes
from cubuild.deps.host import host_toolchain
from cubuild.deps.libraries import RUNTIME
from cubuild.deps.machine import build_cpu
from cubuild.deps.model import Toolchain
from cubuild.deps.pinning import Pieces, Pinning, files_of
from cubuild.targets.model import Target
from cubuild.targets.requirements import check_requirements


def assemble(
    target: Target, names: Sequence[str], settings: Settings, root: Path | None, write_lock: bool
) -> Toolchain:
    check_requirements(target, names)
    pinning = Pinning(root, target.name, build_cpu(), settings)
    toolchain = (host_toolchain if target.native else cross_toolchain)(
        target, names, pinning, settings
    )
    if write_lock:
        pinning.save()
    return replace(toolchain, packages=tuple(dict.fromkeys(files_of(pinning.used))))


def pin_target(
    target: Target, libraries: Sequence[str], settings: Settings, root: Path, cpu: str, update: bool
) -> Pieces:
    """Bring the lock up to date for a target that is built on a machine with this `cpu`."""
    names = sorted({RUNTIME, *libraries})
    check_requirements(target, names)
    pinning = Pinning(root, target.name, cpu, settings, update)
    if target.native:
        # Only the tools themselves can say what else this machine lacks.
        host_toolchain(target, names, pinning, settings)
    else:
        pin_recipes(cross_needs(target, names, cpu, settings).recipes, pinning)
    # Another machine may have to fetch what this one has installed.
    pinning.save(drop_unused=not target.native)
    return pinning.used
