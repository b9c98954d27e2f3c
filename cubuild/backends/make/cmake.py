"""A bundle's part for `kind: cmake` artifacts, and what a build of it delivered."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cubuild.backends.cmake.products import Manifests, read_manifest
from cubuild.backends.make.layout import Relocation
from cubuild.backends.make.makefile import make_word
from cubuild.machines.model import Machine
from cubuild.plan.model import CMakeBuild, File, Plan, cflags_of, libs_of
from cubuild.toolchain.tool_wrappers import nvcc_wrapper_outline

_HERE = Path(__file__).parent
_SCRIPTS = ("build.cmake", "made_inputs.cmake", "made_inputs.sh", "named_files.awk")


@dataclass(frozen=True)
class CMakeRule:
    artifact: str
    work: str
    output: str
    command: str


def cmake_rules(plan: Plan, moved: Relocation, folder: str) -> list[CMakeRule]:
    rules = []
    for build in plan.cmake:
        source = moved.path(File("project", build.path))
        words = (build.work, source, _settings_file(build, folder), ";".join(build.targets))
        flags = (f"$({v(each).name})" for each in build.libraries for v in (cflags_of, libs_of))
        prebuilt = map(make_word, _prebuilt_flags(build, moved))
        command = " ".join((*map(make_word, words), "$(NVCC) $(GENCODE)", *prebuilt, *flags))
        rules.append(CMakeRule(build.artifact, build.work, build.manifest.path, command))
    return rules


def cmake_texts(plan: Plan, folder: str) -> dict[str, str]:
    if not plan.cmake:
        return {}
    return {
        "scripts/cmake.sh": (_HERE / "templates/cmake.sh").read_text("utf-8"),
        **{f"scripts/{n}": (_HERE.parent / "cmake" / n).read_text("utf-8") for n in _SCRIPTS},
        "scripts/nvcc.sh": nvcc_wrapper_outline(),
        **{_settings_file(build, folder): build.settings for build in plan.cmake},
    }


def remote_manifests(machine: Machine, folder: str, plan: Plan) -> Manifests:
    """An artifact that has never been built there has none."""
    script, doing = '[ ! -f "$1" ] || cat -- "$1"', "list CMake's products"
    texts = {
        build.artifact: machine.script(script, f"{folder}/{build.manifest.path}", doing=doing)
        for build in plan.cmake
    }
    return {artifact: read_manifest(text) for artifact, text in texts.items() if text}


def _prebuilt_flags(build: CMakeBuild, moved: Relocation) -> Iterator[str]:
    for each in build.prebuilt:
        yield from (f"-I{moved.path(File('project', folder))}" for folder in each.include)
        yield from (f"-L{posixpath.dirname(moved.path(file.file))}" for file in each.files)


def _settings_file(build: CMakeBuild, folder: str) -> str:
    return f"{folder}/{build.artifact}.cmake"
