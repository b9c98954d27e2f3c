"""Writes a CMakeLists.txt with a project's compilers, flags and sources. It compiles nothing."""

import shlex
from collections import defaultdict

from cubuild.pipeline.prepare import prepare, prepare_toolchain
from cubuild.plan.render import Renderer
from cubuild.toolchain.model import bind_variables
from cubuild.toolchain.tool_wrappers import c_compiler
from cubuild.util.files import write_if_changed
from cubuild.util.settings import Settings

LANGUAGES = {"cuda": "CUDA", "cxx": "CXX", "c": "C"}


class UnsupportedError(Exception):
    pass


def write_cmake_project(root, target):
    """Return the user's sources, relative to `root`."""
    settings = Settings()
    with prepare(root, target, settings) as prepared:
        plan, toolchain = prepared.plan, prepare_toolchain(prepared, settings)
    compiles = [step for step in plan.steps if step.source]
    if not all(step.makes_object and step.source.language in LANGUAGES for step in compiles):
        raise UnsupportedError("only CUDA, C++ and C that compile to objects can be compared")
    render = Renderer(bind_variables(toolchain), "cmake-generated")
    for file in plan.generated:
        write_if_changed(root / render.path(file.output), file.content.encode())
    groups = defaultdict(list)
    for step in compiles:
        groups[step.artifact, step.source.language].append(step)
    lines = _preamble(toolchain, compiles)
    for number, steps in enumerate(groups.values()):
        lines += _object_library(f"o{number}", steps, root, render)
    objects = " ".join(f"$<TARGET_OBJECTS:o{number}>" for number in range(len(groups)))
    lines += _product(plan, objects, render)
    (root / "CMakeLists.txt").write_text("\n".join(lines) + "\n")
    paths = dict.fromkeys(step.source.path for step in compiles)
    return [path for path in paths if not path.startswith("build/")]


def _quoted(words):
    return " ".join(f"[==[{word}]==]" for word in words)


def _preamble(toolchain, compiles):
    sms = [f"{sm}-real" for sm in toolchain.target.sms]
    if toolchain.ptx:
        sms.append(f"{toolchain.target.sms[-1]}-virtual")
    values = {
        "CUDA_COMPILER": toolchain.nvcc[0],
        "CUDA_HOST_COMPILER": toolchain.cxx[0],
        "CXX_COMPILER": toolchain.cxx[0],
        "C_COMPILER": c_compiler(toolchain),
        "CUDA_ARCHITECTURES": ";".join(sms),
        "CUDA_SEPARABLE_COMPILATION": any("-rdc=true" in step.flags for step in compiles),
    }
    languages = sorted({LANGUAGES[step.source.language] for step in compiles})
    return [
        "cmake_minimum_required(VERSION 3.31)",
        *(f"set(CMAKE_{name} {_quoted([value])})" for name, value in values.items()),
        f"project(peer {' '.join(languages)})",
    ]


def _object_library(name, steps, root, render):
    sources = _quoted(step.source.path for step in steps)
    language = LANGUAGES[steps[0].source.language]
    flags = shlex.join(_compile_flags(render.argv(steps[0].flags), root))
    return [
        f"add_library({name} OBJECT {sources})",
        f"set_source_files_properties({sources} PROPERTIES LANGUAGE {language})",
        f"target_compile_options({name} PRIVATE {_quoted([f'SHELL:{flags}'])})",
    ]


def _compile_flags(argv, root):
    """Drop what CMake adds itself, and make paths absolute, since Ninja runs in another folder."""
    words = iter(argv)
    for word in words:
        if word == "-x":
            next(words)
        elif word in ("-include", "-isystem", "-I"):
            yield from (word, str(root / next(words)))
        elif word.startswith("-I"):
            yield f"-I{root / word[2:]}"
        elif word != "-rdc=true" and not word.startswith("-gencode"):
            yield word


def _product(plan, objects, render):
    """Link one program directly. Anything else becomes one archive, which spares CMake work."""
    links = [step for step in plan.steps if step.action == "link"]
    if len(links) != 1 or "-shared" in links[0].flags:
        return [f"add_library(app STATIC {objects})"]
    words = render.argv(links[0].flags)
    kept = ("-l", "-L", "-Wl,-rpath-link", "-fopenmp", "/")
    libraries = _quoted(word for word in words if word.startswith(kept))
    return [f"add_executable(app {objects})", f"target_link_libraries(app {libraries})"]
