"""The toolchain for this machine: what is installed, with whatever is missing fetched."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.base.settings import Settings
from cubuild.deps import machine
from cubuild.deps.compiler import Compiler, find_compiler
from cubuild.deps.compose import compose, nvcc_command
from cubuild.deps.libraries import Place, find, installed_places
from cubuild.deps.model import Toolchain
from cubuild.deps.recipes import compiler_recipe, host_toolkits, target_dir, toolkit_recipe
from cubuild.deps.toolkit import (
    USUAL_PARENT,
    Nvcc,
    describe,
    find_nvcc,
    nvcc_candidates,
    path_folders,
    supported_sms,
)
from cubuild.targets.libraries import catalogue
from cubuild.targets.model import Target
from cubuild.targets.rules import closest, sm_problem
from cubuild.targets.tables import cuda_releases, numbers


def host_toolchain(target: Target, names: Sequence[str], settings: Settings) -> Toolchain:
    environ = settings.environ
    cpu = machine.build_cpu()
    gpus = machine.find_gpus(environ)
    installed = find_nvcc(target.cuda, environ)
    cuda = installed.release if installed else choose_release(target, gpus)
    supported = supported_sms(installed, environ) if installed else cuda_releases()[cuda].sms
    sms, why_ptx = choose_sms(target.sms, gpus.sms, cuda, supported)
    sonames = (f"lib{stem}.so*" for name in names for stem in catalogue()[name].link)
    target = replace(
        target,
        platform="linux-aarch64" if gpus.tegra and numbers(cuda) < (13,) else target.platform,
        cuda=cuda,
        sms=sms,
        abi=machine.system_abi(),
        sonames=(*target.sonames, *sonames),
    )
    nvcc = installed or _fetch_nvcc(target, cpu, settings)
    compiler = find_compiler(nvcc, settings) or _fetch_compiler(target, cpu, settings)
    command = nvcc_command(nvcc, compiler, None if installed else target_dir(target))
    toolkit = describe(command, environ)
    places = {name: installed_places(catalogue()[name], toolkit, environ) for name in names}
    libraries = {name: find(catalogue()[name], places[name], cuda, static=True) for name in names}
    notes, watched = [why_ptx] if why_ptx else [], _candidates(places, environ)
    return compose(
        target,
        nvcc,
        command,
        toolkit,
        compiler,
        libraries,
        ptx=bool(why_ptx),
        notes=notes,
        watched=watched,
    )


def _candidates(places: Mapping[str, Sequence[Place]], environ: Mapping[str, str]) -> list[Path]:
    """Whatever would change the choice by appearing."""
    return [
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
    ]


def _fetch_nvcc(target: Target, cpu: str, settings: Settings) -> Nvcc:
    from cubuild.deps.fetch import fetch_folders, fetched_nvcc

    assert target.cuda
    recipe = toolkit_recipe(host_toolkits()[target.cuda], target, cpu)
    [folder] = fetch_folders([recipe], f"CUDA {target.cuda}", settings)
    return fetched_nvcc(folder, settings)


def _fetch_compiler(target: Target, cpu: str, settings: Settings) -> Compiler:
    from cubuild.deps.fetch import fetch_folders, fetched_compiler

    recipe = compiler_recipe("host", target, cpu)
    [folder] = fetch_folders([recipe], f"a g++ that CUDA {target.cuda} accepts", settings)
    return fetched_compiler(folder, recipe, target, settings)


def choose_release(target: Target, gpus: machine.Gpus) -> str:
    """The CUDA release to fetch, when none that fits is installed."""
    wanted = f"CUDA {target.cuda}" if target.cuda else "CUDA toolkit"
    if gpus.tegra:
        message = f"no {wanted} is installed, and a Jetson needs the one from its JetPack"
        raise UnavailableError(Problem(message, "run `sudo apt install nvidia-jetpack`"))
    offered = list(host_toolkits())
    if target.cuda and target.cuda in offered:
        return target.cuda
    if target.cuda:
        remedy = f"install it, or use `cuda: {closest(target.cuda, offered)}`"
        raise UnavailableError(
            Problem(f"no {wanted} is installed, and it cannot be fetched", remedy)
        )
    # A driver runs code from any release of its own major version. Named SMs are for elsewhere.
    driver = None if target.sms else gpus.driver
    runnable = [r for r in offered if not driver or numbers(r)[0] <= numbers(driver)[0]]
    if not runnable:
        message = f"no {wanted} is installed, and none can be fetched for a CUDA {driver} driver"
        raise UnavailableError(Problem(message, f"install CUDA {driver}, or update the driver"))
    sms = {*(target.sms or gpus.sms)}
    return next((r for r in runnable if sms <= {*cuda_releases()[r].sms}), runnable[0])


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
