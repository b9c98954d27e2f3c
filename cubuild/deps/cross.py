"""The toolchain for a board: all fetched, so that nothing installed here can leak into it."""

from collections.abc import Sequence

from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.settings import Settings
from cubuild.deps.compose import compose, nvcc_command
from cubuild.deps.fetch import MANIFEST, fetch_folders, fetched_compiler, fetched_nvcc
from cubuild.deps.libraries import RUNTIME, find, toolkit_place
from cubuild.deps.machine import build_cpu
from cubuild.deps.model import Toolchain
from cubuild.deps.recipes import compiler_recipe, target_dir, toolkit_recipe
from cubuild.deps.toolkit import describe
from cubuild.targets.libraries import catalogue
from cubuild.targets.model import Target
from cubuild.targets.tables import jetpacks

_WITH_THE_RUNTIME = (RUNTIME, "thrust")


def cross_toolchain(target: Target, names: Sequence[str], settings: Settings) -> Toolchain:
    cross = jetpacks()[target.jetpack].cross if target.jetpack else None
    remedy = f"use `cubuild bundle --target {target.name}`, and run make on the board"
    if not cross:
        message = f"no cross toolchain can be fetched for {target.label} (CUDA {target.cuda})"
        raise UnavailableError(Problem(message, remedy))
    if others := [catalogue()[name].title for name in names if name not in _WITH_THE_RUNTIME]:
        message = f"{', '.join(others)} cannot be fetched for {target.label}"
        raise UnavailableError(Problem(message, remedy))
    for_toolkit = toolkit_recipe(cross["toolkit"], target, build_cpu())
    for_compiler = compiler_recipe(cross["compiler"], target, build_cpu())
    title = f"the toolchain for {target.label}"
    cuda_root, compiler_root = fetch_folders([for_toolkit, for_compiler], title, settings)
    nvcc = fetched_nvcc(cuda_root, settings)
    compiler = fetched_compiler(compiler_root, for_compiler, target, settings)
    command = nvcc_command(nvcc, compiler, target_dir(target))
    toolkit = describe(command, settings.environ)
    places = [toolkit_place(toolkit)]
    libraries = {
        name: find(catalogue()[name], places, nvcc.release, static=False) for name in names
    }
    notes = [for_toolkit.note] if for_toolkit.note else []
    watched = [cuda_root / MANIFEST]
    return compose(
        target, nvcc, command, toolkit, compiler, libraries, notes=notes, watched=watched
    )
