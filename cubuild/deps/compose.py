"""A toolkit, a host compiler and libraries become a Toolchain."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cubuild.deps.compiler import Compiler
from cubuild.deps.libraries import RUNTIME
from cubuild.deps.model import FoundLibrary, Toolchain
from cubuild.deps.toolkit import Nvcc, Toolkit
from cubuild.targets.model import Abi, Target
from cubuild.targets.tables import numbers

# Hidden, so that it never meets the board's own copy in a process that loads both.
_STATIC_LIBSTDCXX = ("-static-libstdc++", "-shared-libgcc", "-Wl,--exclude-libs,libstdc++.a")


def nvcc_command(nvcc: Nvcc, compiler: Compiler, target_dir: str | None = None) -> tuple[str, ...]:
    chosen = ("-target-dir", target_dir) if target_dir else ()
    return (str(nvcc.path), "-ccbin", str(compiler.cxx), *chosen)


def compose(
    target: Target,
    nvcc: Nvcc,
    command: tuple[str, ...],
    toolkit: Toolkit,
    compiler: Compiler,
    libraries: Mapping[str, FoundLibrary],
    *,
    ptx: bool = False,
    notes: Sequence[str] = (),
    watched: Sequence[Path] = (),
) -> Toolchain:
    static = _is_newer(compiler.libstdcxx, target.abi)
    folders = [folder for library in libraries.values() for folder in library.library_dirs]
    runtime_dirs = dict.fromkeys(
        [*(f for f in folders if f.name != "stubs"), *compiler.runtime_dirs]
    )
    tools = (nvcc.path, compiler.cxx, compiler.cc, compiler.ar, compiler.objcopy)
    has_device_runtime = "-lcudadevrt" in libraries[RUNTIME].link
    return Toolchain(
        target=target,
        cuda_root=toolkit.root,
        nvcc_version=nvcc.version,
        nvcc=command,
        cxx=(str(compiler.cxx),),
        cc=(str(compiler.cc),),
        ar=(str(compiler.ar),),
        objcopy=(str(compiler.objcopy),),
        triple=compiler.triple,
        libraries=libraries,
        link_flags=(
            *(_STATIC_LIBSTDCXX if static else ()),
            # Where ld finds what the shared libraries of a link need in turn.
            *(f"-Wl,-rpath-link,{folder}" for folder in runtime_dirs if compiler.sysroot),
        ),
        device_link_flags=() if has_device_runtime else ("-cudadevrt", "none"),
        ptx=ptx,
        notes=tuple(notes),
        static_libstdcxx=static,
        sysroot=compiler.sysroot,
        runtime_dirs=tuple(runtime_dirs),
        watched=tuple(
            dict.fromkeys([*tools, *toolkit.programs, *compiler.programs, *folders, *watched])
        ),
    )


def _is_newer(ours: Abi, theirs: Abi) -> bool:
    pairs = ((ours.glibcxx, theirs.glibcxx), (ours.cxxabi, theirs.cxxabi))
    return any(numbers(mine or "") > numbers(other or "") for mine, other in pairs)
