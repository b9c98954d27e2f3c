"""A toolchain that is on disk and ready to run, and the values that it gives a plan's variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cubuild.plan.model import Var, cflags_of, code_flags_of, libs_of
from cubuild.plan.render import gencode, lowest_gencode, lto_gencode
from cubuild.store.conan.model import ConanFolder
from cubuild.store.model import Pin
from cubuild.targets.model import Target


@dataclass(frozen=True)
class FoundLibrary:
    name: str
    version: str
    include_dirs: tuple[Path, ...]
    library_dirs: tuple[Path, ...]
    link: tuple[str, ...]  # arguments after the -L options: "-lcublas"
    defines: tuple[str, ...] = ()  # further compiler arguments, which nvcc takes too: "-DX=1"
    code_flags: tuple[str, ...] = ()  # for the host compiler only: "-fshort-enums"
    stand_in: bool = False  # for linking only; it must never be shipped
    pkg_config: str = ""  # the module that describes it


@dataclass(frozen=True)
class Toolchain:
    target: Target  # with cuda, sms and abi filled in
    cuda_root: Path
    nvcc_version: str  # "12.6.85"
    nvcc: tuple[str, ...]  # the program, then -ccbin, -target-dir and the like
    cxx: tuple[str, ...]
    cc: tuple[str, ...]
    ar: tuple[str, ...]
    objcopy: tuple[str, ...]
    triple: str  # "aarch64-linux-gnu"
    libraries: Mapping[str, FoundLibrary]  # "cudart", and each library that the build uses
    nvcc_options: tuple[str, ...] = ()  # those in `nvcc` besides -ccbin
    link_flags: tuple[str, ...] = ()
    device_link_flags: tuple[str, ...] = ()
    device_lto_flags: tuple[str, ...] = ()  # none if the toolkit has no device LTO
    is_gcc: bool = True
    ptx: bool = False  # also embed PTX for the highest SM
    newer_libstdcxx: bool = False  # the compiler's libstdc++ is newer than the target's
    sysroot: Path | None = None  # the user's, the one made from apt packages, or the compiler's
    runtime_dirs: tuple[Path, ...] = ()  # the target's shared libraries, to run or emulate with
    watched: tuple[Path, ...] = ()  # if one changes, appears or vanishes, resolve again
    is_volatile: bool = False  # it may change although nothing in `watched` does
    notes: tuple[str, ...] = ()  # choices made for the user, who is told of them on every build
    # Shared libraries that the target's loader would not find. Each belongs in the build's lib
    # folder, under the name that it has here.
    local_libraries: tuple[Path, ...] = ()
    packages: tuple[Pin, ...] = ()  # the fetched files that it is made of
    conan: ConanFolder | None = None  # the packages behind those of `libraries` that are Conan's


def bind_variables(toolchain: Toolchain) -> dict[Var, tuple[str, ...]]:
    values = {
        Var("NVCC"): toolchain.nvcc,
        Var("CXX"): toolchain.cxx,
        Var("CC"): toolchain.cc,
        Var("AR"): toolchain.ar,
        Var("OBJCOPY"): toolchain.objcopy,
        Var("NM"): ("nm".join(toolchain.objcopy[0].rsplit("objcopy", 1)),),
        Var("GENCODE"): gencode(toolchain.target.sms, toolchain.ptx),
        Var("LOWEST_GENCODE"): lowest_gencode(toolchain.target.sms),
        Var("ONLY_GENCODE"): gencode(toolchain.target.sms, ptx=False),
        Var("DEVICE_LINK_FLAGS"): toolchain.device_link_flags,
        Var("LTO_GENCODE"): lto_gencode(toolchain.target.sms) if toolchain.device_lto_flags else (),
        Var("DEVICE_LTO_FLAGS"): toolchain.device_lto_flags,
        # With several partitions, gcc warns unless it can run them through make.
        Var("LTO_LINK_FLAGS"): ("-flto", "-flto-partition=one") if toolchain.is_gcc else ("-flto",),
        Var("LINK_FLAGS"): toolchain.link_flags,
        Var("WEAK_STATICS"): ("-fno-gnu-unique",) if toolchain.is_gcc else (),
    }
    for name, library in toolchain.libraries.items():
        values[cflags_of(name)] = (
            *(f"-I{folder}" for folder in library.include_dirs),
            *library.defines,
        )
        values[code_flags_of(name)] = library.code_flags
        values[libs_of(name)] = (*(f"-L{folder}" for folder in library.library_dirs), *library.link)
    return values
