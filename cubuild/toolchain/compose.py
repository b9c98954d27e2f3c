"""Combines a toolkit, a host compiler and every library of a build into a Toolchain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cubuild.targets.apt import is_read_from_packages
from cubuild.targets.libraries import catalogue_with
from cubuild.targets.model import CUDA_RUNTIME, Abi, Library, Target
from cubuild.targets.requirements import TOOLKIT_LIBRARIES
from cubuild.targets.tables import known_libraries
from cubuild.targets.versions import version_tuple
from cubuild.toolchain.apt_library import AptLibraries
from cubuild.toolchain.build_machine import loader_cache
from cubuild.toolchain.driver_stub import driver_stub
from cubuild.toolchain.host_compiler import HostCompiler
from cubuild.toolchain.library_search import (
    LibraryDirs,
    find_library,
    require_library,
    shared_files,
)
from cubuild.toolchain.library_selection import LibrarySelection, check_version, library_in_folder
from cubuild.toolchain.model import FoundLibrary, Toolchain
from cubuild.toolchain.pkg_config import query_pkg_config
from cubuild.toolchain.python_headers import has_python_shim, host_python_headers, is_python_on_path
from cubuild.toolchain.sysroot import Sysroot
from cubuild.toolchain.toolkit import Nvcc, Toolkit
from cubuild.util.errors import InputError, Problem
from cubuild.util.settings import Settings

# An installed toolkit keeps this library outside the loader's folders.
_NVVM_RPATH = "-Wl,-rpath,/usr/local/cuda/nvvm/lib64"
# A board need not have the sanitizers' runtimes, and their sonames change with the compiler.
_STATIC_SANITIZERS = tuple(f"-static-lib{each}san" for each in ("a", "l", "t", "ub"))


@dataclass(frozen=True)
class ToolchainParts:
    """The tools that a native or a cross build has chosen."""

    target: Target
    nvcc: Nvcc
    nvcc_options: tuple[str, ...]
    toolkit: Toolkit
    toolkit_dirs: Sequence[LibraryDirs]
    compiler: HostCompiler
    watched: Sequence[Path]
    sysroot: Sysroot | None = None
    stand_in: bool = False  # the runtime is for linking only
    ptx_reason: str | None = None


def needs_static_runtime(target: Target, names: Sequence[str]) -> bool:
    return target.requirement(CUDA_RUNTIME).link == "static" or "cudadevrt" in names


def _resolve_libraries(
    parts: ToolchainParts,
    selection: LibrarySelection,
    folders: Mapping[str, Path],
    settings: Settings,
) -> tuple[dict[str, FoundLibrary], list[Path]]:
    """Return the build's libraries, and the paths that they depend on."""
    target, cuda, catalogue = parts.target, parts.target.cuda, catalogue_with(parts.target.requires)
    assert cuda
    libraries, watched = dict(selection.found), list(selection.watched)
    for name, recipe in selection.recipes.items():
        library, folder = catalogue[name], folders[name]
        if library.driver:
            headers = library_in_folder(replace(library, link=()), folder, recipe, target)
            libraries[name] = driver_stub(library, headers, parts.compiler, cuda, settings)
        else:
            libraries[name] = library_in_folder(library, folder, recipe, target)
        watched.append(folder / "include")
    apt = AptLibraries(target, parts.sysroot, settings.environ)
    for library in (catalogue[name] for name in selection.names if name not in libraries):
        if library.name in TOOLKIT_LIBRARIES:
            found = _toolkit_library(library, parts, settings)
        elif target.requirement(library.name).files_only:
            continue
        elif is_python_on_path(library, target):
            found, described = host_python_headers(settings.environ)
            watched += described
        elif is_read_from_packages(library, target):
            found, described = apt.find(library)
            watched += described
        else:
            found, described = query_pkg_config(library, target, parts.sysroot, settings.environ)
            watched += described
        check_version(library, found, target)
        libraries[library.name] = found
    # TensorRT and cuDLA are linked to parts of the driver, which a build machine may lack.
    # NVIDIA's Jetson packages do not list all that their libraries are linked to.
    of_jetson = [name for name in libraries if target.jetpack and catalogue[name].apt]
    for name in libraries.keys() & {"tensorrt", "tensorrt-lean", "cudla", *of_jetson}:
        link = (*libraries[name].link, "-Wl,--allow-shlib-undefined")
        libraries[name] = replace(libraries[name], link=link)
    return libraries, watched


def _toolkit_library(library: Library, parts: ToolchainParts, settings: Settings) -> FoundLibrary:
    target, cuda, candidates = parts.target, parts.target.cuda, parts.toolkit_dirs
    assert cuda
    if library.driver and not any(find_library(library, dirs, cuda) for dirs in candidates):
        headers = require_library(replace(library, link=()), candidates, cuda)
        return driver_stub(library, headers, parts.compiler, cuda, settings)
    wanted = target.requirement(CUDA_RUNTIME)
    static = wanted.link == "static" or (target.native and not wanted.link)
    found = require_library(library, candidates, cuda, static=static)
    if library.name != CUDA_RUNTIME:
        return found
    if wanted.link == "static" and "-lcudart_static" not in found.link:
        message = f"the CUDA runtime in {found.include_dirs[0].parent} has no libcudart_static.a"
        raise InputError(Problem(message, "install it, or remove `link`", wanted.position))
    return replace(found, stand_in=parts.stand_in)


def _local_files(target: Target, libraries: Mapping[str, FoundLibrary]) -> tuple[Path, ...]:
    """Return the shared libraries to copy into the build.

    A cross target has its own, unless the project names an archive instead.
    """
    catalogue, known = catalogue_with(target.requires), loader_cache() if target.native else ()
    local: dict[str, Path] = {}
    for name, found in libraries.items():
        library = catalogue[name]
        if "-lcudart_static" in found.link or is_read_from_packages(library, target):
            continue
        if library.pkg_config:
            stems = (f"lib{word[2:]}" for word in found.link if word.startswith("-l"))
            library = replace(library, files=tuple(stems))
        files = shared_files(library, found.library_dirs)
        is_loadable = any(
            name == file.name and Path(path).resolve() == file.resolve()
            for file in files
            for name, path in known
        )
        if target.requirement(name).archive or (target.native and not is_loadable):
            local |= {file.name: file for file in files if file.name not in local}
    return tuple(local.values())


def nvcc_command(nvcc: Nvcc, compiler: HostCompiler, options: Sequence[str]) -> tuple[str, ...]:
    return (str(nvcc.path), "-ccbin", str(compiler.cxx), *options)


def compose_toolchain(
    parts: ToolchainParts,
    selection: LibrarySelection,
    fetched: Mapping[str, Path],
    settings: Settings,
) -> Toolchain:
    target, nvcc, toolkit, compiler = parts.target, parts.nvcc, parts.toolkit, parts.compiler
    libraries, watched = _resolve_libraries(parts, selection, fetched, settings)
    local = _local_files(target, libraries)
    folders = [folder for library in libraries.values() for folder in library.library_dirs]
    runtime_dirs = dict.fromkeys(
        [*(f for f in folders if f.name != "stubs"), *compiler.runtime_dirs]
    )
    tools = (nvcc.path, compiler.cxx, compiler.cc, compiler.ar, compiler.objcopy)
    programs = (*tools, *toolkit.programs, *compiler.programs)
    needs_rpath_link = not target.native or local
    has_device_runtime = "-lcudadevrt" in libraries[CUDA_RUNTIME].link
    return Toolchain(
        target=target,
        cuda_root=toolkit.root,
        nvcc_version=nvcc.version,
        nvcc=nvcc_command(nvcc, compiler, parts.nvcc_options),
        nvcc_options=parts.nvcc_options,
        cxx=(str(compiler.cxx),),
        cc=(str(compiler.cc),),
        ar=(str(compiler.ar),),
        objcopy=(str(compiler.objcopy),),
        triple=compiler.triple,
        libraries=libraries,
        link_flags=(
            *(() if target.native or "clang" in compiler.cxx.name else _STATIC_SANITIZERS),
            *([_NVVM_RPATH] if "nvvm" in libraries and not target.native else ()),
            # Where ld finds what the shared libraries of a link need in turn.
            *(f"-Wl,-rpath-link,{folder}" for folder in runtime_dirs if needs_rpath_link),
        ),
        device_link_flags=() if has_device_runtime else ("-cudadevrt", "none"),
        ptx=bool(parts.ptx_reason),
        notes=(*filter(None, [parts.ptx_reason]), *_stand_in_notes(libraries)),
        local_libraries=local,
        newer_libstdcxx=_is_newer(compiler.libstdcxx, target.abi),
        sysroot=compiler.sysroot,
        runtime_dirs=tuple(runtime_dirs),
        is_gcc=any(program.name == "cc1plus" for program in compiler.programs),
        watched=tuple(dict.fromkeys([*programs, *folders, *parts.watched, *watched])),
        is_volatile=has_python_shim(target, libraries, settings.environ),
    )


def _stand_in_notes(libraries: Mapping[str, FoundLibrary]) -> list[str]:
    titles = [known_libraries()[n].title for n, each in libraries.items() if each.stand_in]
    if not titles:
        return []
    listed = " and ".join(filter(None, (", ".join(titles[:-1]), titles[-1])))
    return [f"a link-time stand-in serves for {listed}; the board's own is loaded at run time"]


def _is_newer(ours: Abi, theirs: Abi) -> bool:
    pairs = ((ours.glibcxx, theirs.glibcxx), (ours.cxxabi, theirs.cxxabi))
    return any(version_tuple(mine or "") > version_tuple(other or "") for mine, other in pairs)
