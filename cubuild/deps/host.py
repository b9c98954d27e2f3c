"""The toolchain for this machine: what is installed, with whatever is missing fetched."""

from collections.abc import Sequence
from dataclasses import replace

from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.base.settings import Settings
from cubuild.deps import machine
from cubuild.deps.compiler import find_compiler
from cubuild.deps.compose import compose, nvcc_command
from cubuild.deps.libraries import RUNTIME, find_library, find_runtime, installed_places
from cubuild.deps.model import Toolchain
from cubuild.deps.toolkit import (
    USUAL_PARENT,
    describe,
    find_nvcc,
    nvcc_candidates,
    path_folders,
    supported_sms,
)
from cubuild.targets.libraries import catalogue
from cubuild.targets.model import Target
from cubuild.targets.rules import sm_problem
from cubuild.targets.tables import numbers


def host_toolchain(target: Target, names: Sequence[str], settings: Settings) -> Toolchain:
    environ = settings.environ
    gpus = machine.find_gpus(environ)
    nvcc = find_nvcc(target.cuda, environ)
    compiler = nvcc and find_compiler(nvcc, settings)
    if not nvcc or not compiler:
        raise UnavailableError(Problem("no CUDA toolkit with a compiler that fits", "install one"))
    sms, why_ptx = choose_sms(target.sms, gpus.sms, nvcc.release, supported_sms(nvcc, environ))
    command = nvcc_command(nvcc, compiler)
    toolkit = describe(command, environ)
    places = {name: installed_places(catalogue()[name], toolkit, environ) for name in names}
    libraries = {
        name: find_runtime(catalogue()[name], where, nvcc.release, static=True)
        if name == RUNTIME
        else find_library(catalogue()[name], where, nvcc.release)
        for name, where in places.items()
    }
    sonames = (f"lib{stem}.so*" for name in names for stem in catalogue()[name].link)
    target = replace(
        target,
        platform="linux-aarch64"
        if gpus.tegra and numbers(nvcc.release) < (13,)
        else target.platform,
        cuda=nvcc.release,
        sms=sms,
        abi=machine.system_abi(),
        sonames=(*target.sonames, *sonames),
    )
    watched = (
        *nvcc_candidates(environ),
        *path_folders(environ),
        USUAL_PARENT,
        *machine.GPU_SIGNS,
        *machine.system_libstdcxx(),
        *(
            folder / catalogue()[name].header
            for name, where in places.items()
            for place in where
            for folder in place.include_dirs
        ),
    )
    return compose(
        target,
        nvcc,
        command,
        toolkit,
        compiler,
        libraries,
        ptx=bool(why_ptx),
        notes=[why_ptx] if why_ptx else [],
        watched=watched,
    )


def choose_sms(
    asked: Sequence[str], present: Sequence[str], cuda: str, supported: Sequence[str]
) -> tuple[tuple[str, ...], str | None]:
    """The SMs to build for and, if PTX must stand in for an exact SM, the reason."""
    plain = [sm for sm in supported if sm.isdigit()]
    wanted = asked or present
    if not wanted:
        return (plain[0],), f"no GPU here: building for sm_{plain[0]} plus PTX; `sm` overrides it"
    too_new = [] if asked else [sm for sm in wanted if int(sm) > int(plain[-1])]
    if refused := [sm for sm in wanted if sm not in supported and sm not in too_new]:
        raise InputError(*(sm_problem(sm, cuda, supported) for sm in refused))
    sms = tuple(dict.fromkeys(plain[-1] if sm in too_new else sm for sm in wanted))
    reason = f"CUDA {cuda} is older than this GPU: building for sm_{plain[-1]} plus PTX"
    return sms, reason if too_new else None
