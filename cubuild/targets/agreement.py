"""Holds a target against what its board says of itself."""

from collections.abc import Iterator

from msgspec.structs import replace

from cubuild.project.target_spec import TargetSpec
from cubuild.targets.identify import Identity
from cubuild.targets.model import Target
from cubuild.targets.rules import drive_board
from cubuild.targets.tables import cuda_releases, jetpacks, numbers, system


def is_incomplete(spec: TargetSpec) -> bool:
    return bool(spec.ssh) and not (spec.board or spec.cpu)


def completed(spec: TargetSpec, identity: Identity) -> TargetSpec:
    """What the user wrote is kept, so that it can be found to disagree."""
    if identity.board and identity.jetpack:
        return replace(spec, board=identity.board, jetpack=spec.jetpack or identity.jetpack)
    cuda = spec.cuda or (identity.cuda if identity.cuda in cuda_releases() else None)
    if identity.drive and identity.chip and (board := drive_board(identity.chip)):
        return replace(spec, board=board, cuda=cuda)
    sms, os = spec.sm or identity.sms, spec.os or _system_within(identity)
    return replace(spec, cpu=identity.cpu, cuda=cuda, sm=sms, os=os, jetpack=None)


def disagreements(target: Target, spec: TargetSpec, identity: Identity) -> Iterator[str]:
    """Each is what the target is and the machine is not, such as "is for JetPack 6.2"."""
    if target.cpu != identity.cpu:
        yield f"is for {target.cpu}"
    # A discrete GPU may run code for another SM, which the audit of each program decides.
    if (
        identity.chip
        and identity.sms
        and not {sm.rstrip("af") for sm in target.sms} & {*identity.sms}
    ):
        yield f"is for sm_{', sm_'.join(target.sms)}"
    jetpack = target.jetpack or spec.jetpack
    if jetpack and (identity.l4t or identity.drive) and not _same(jetpack, identity.jetpack):
        yield f"is for JetPack {jetpack}"
    if spec.cuda and identity.cuda and target.cuda != identity.cuda:
        yield f"is for CUDA {target.cuda}, not {identity.cuda}"


def _same(wanted: str, actual: str | None) -> bool:
    """4.6 stands for 4.6.4 too, and 6.1 ships the same software as 6.2."""
    if not actual:
        return False
    return actual.startswith(f"{wanted}.") or jetpacks().get(wanted) == jetpacks()[actual]


def _system_within(identity: Identity) -> str | None:
    """The newest known system whose programs this one can run."""
    own = numbers(identity.abi.glibc or "")
    by_age = sorted(
        (numbers(row.abi.glibc or ""), os) for os, row in system().distributions.items()
    )
    return next((os for glibc, os in reversed(by_age) if glibc <= own), None)
