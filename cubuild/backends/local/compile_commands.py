"""Writes compile_commands.json with clang's options, because clangd does not know nvcc's."""

import json
from collections.abc import Iterator, Sequence

from cubuild.backends.local.workspace import Workspace
from cubuild.plan.flag_parser import with_values
from cubuild.plan.model import Step
from cubuild.project.sources import is_assembly
from cubuild.util.files import write_if_changed
from cubuild.util.ledger import Ledger

COMPILE_COMMANDS = "compile_commands.json"

# The options that decide what the code means, spelled alike in nvcc, gcc and clang.
_WITH_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include")
_JOINED = (*_WITH_VALUE, "-std=", "-fopenmp", "-pthread", "-march=", "-mavx", "-msse", "-mfma")
_SHARED_WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion")

# clang's CUDA prelude includes these, but a toolkit may not have them.
_STUB_HEADERS = {"curand_mtgp32_kernel.h": b"", "texture_fetch_functions.h": b""}
# libstdc++ uses __noinline__ as an attribute's name, which older clangs cannot take from CUDA.
_STUB_HEADERS["cubuild_clangd.h"] = b"#undef __noinline__\n#define __noinline__\n"

# clang's own search for a toolkit knows neither fetched layouts nor releases newer than itself.
_CUDA = (
    *("-x", "cuda", "--cuda-host-only", "-nocudainc", "-nocudalib", "--no-cuda-version-check"),
    *("-Wno-unknown-cuda-version", "-Xclang", "-target-sdk-version=11.5"),
    *("-include", "__clang_cuda_runtime_wrapper.h", "-include", "cubuild_clangd.h"),
)


def write_compile_commands(workspace: Workspace, ledger: Ledger) -> None:
    """Write it in the build folder, and in build/, where clangd looks by default."""
    stubs = f"{workspace.renderer.build_dir}/obj/.clangd"
    for name, text in _STUB_HEADERS.items():
        write_if_changed(workspace.root / stubs / name, text)
    system = [f"--target={workspace.toolchain.triple}", *_system_options(workspace, stubs)]
    entries = [
        {"directory": str(workspace.root), "file": step.source.path, "arguments": arguments}
        for step in workspace.plan.steps
        if step.source and not is_assembly(step.source.language)
        if (arguments := _arguments(workspace, step, system))
    ]
    content = ("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n").encode()
    paths = [f"{workspace.renderer.build_dir}/{COMPILE_COMMANDS}"]
    if (latest := f"build/{COMPILE_COMMANDS}") in ledger or not (workspace.root / latest).exists():
        ledger.add([latest])
        paths.append(latest)
    for path in paths:
        write_if_changed(workspace.root / path, content)
        workspace.snapshot.record_output(path)


def _system_options(workspace: Workspace, stubs: str) -> Iterator[str]:
    """Yield the real compiler's include folders, except the built-in one that clangd replaces."""
    yield "-nostdlibinc"
    for folder in workspace.drivers["c++"].search:
        if (names := workspace.snapshot.listing(folder)) and "stdarg.h" not in names:
            yield from ("-idirafter", folder)
    yield from ("-idirafter", stubs)


def _arguments(workspace: Workspace, step: Step, system: Sequence[str]) -> list[str]:
    assert step.source
    options = list(_clang_options(workspace.renderer.argv(step.flags)))
    language = step.source.language
    if language == "cuda":
        options += ["-fgpu-rdc"] if "-rdc=true" in step.flags else []
    if language != "c" and not any(option.startswith("-std=") for option in options):
        options.append("-std=gnu++17")
    mode = {"cuda": _CUDA, "cxx": ("-x", "c++"), "c": ("-x", "c")}[language]
    driver = "clang" if language == "c" else "clang++"
    return [driver, *mode, *options, *system, "-c", workspace.renderer.path(step.translation_unit)]


def _clang_options(argv: Sequence[str]) -> Iterator[str]:
    for word, value in with_values(argv, _WITH_VALUE.__contains__):
        if value is not None:
            yield from (word, value)
        elif word.startswith(_JOINED) or word in _SHARED_WARNINGS:
            yield word
