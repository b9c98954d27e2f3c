"""Each tool as the commands that build a workload, with the same nvcc, flags and -j."""

import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.workloads import Workload

TOOLS = Path(sys.executable).parent


def call(*argv, cwd, env=None):
    done = subprocess.run(
        list(map(str, argv)),
        cwd=cwd,
        env={**os.environ, "PATH": f"{TOOLS}:{os.environ['PATH']}", **(env or {})},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BuildError(f"{argv[0]} failed in {cwd}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


class BuildError(Exception):
    pass


@dataclass
class Tool:
    workload: Workload
    root: Path
    jobs: int
    cache: Path

    def prepare(self):
        """What is not timed."""

    def output(self):
        return call(self.root / self.program, cwd=self.root)

    def cold(self):
        self.again()


class Cubuild(Tool):
    program = "build/bench/bin/app"

    def again(self):
        argv = ("cubuild", "build", "--target", "bench", "-j", self.jobs)
        call(*argv, cwd=self.root, env={"CUBUILD_CACHE_DIR": str(self.cache)})


@dataclass
class CMake(Tool):
    options: tuple[str, ...] = ()
    env: dict = field(default_factory=dict)
    program = "out/app"

    def prepare(self):
        sms = ";".join(f"{sm}-real" for sm in self.workload.sms)
        (self.root / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.31)\n"
            f'set(CMAKE_CUDA_ARCHITECTURES "{sms}")\n'
            "project(bench CUDA)\n"
            "set(CMAKE_CUDA_STANDARD 17)\nset(CMAKE_CUDA_FLAGS -O3)\n"
            "set(CMAKE_POSITION_INDEPENDENT_CODE ON)\n"
            f"set(CMAKE_CUDA_SEPARABLE_COMPILATION {'OFF' if self.workload.heavy else 'ON'})\n"
            "file(GLOB sources gen/*.cu)\nadd_library(stages STATIC ${sources})\n"
            "target_include_directories(stages PUBLIC gen)\n"
            "add_executable(app main.cu)\ntarget_link_libraries(app stages)\n"
        )

    def cold(self):
        call("cmake", "-GNinja", "-Bout", *self.options, cwd=self.root, env=self.env)
        self.again()

    def again(self):
        call("ninja", "-Cout", "-j", self.jobs, cwd=self.root, env=self.env)


class Unity(CMake):
    def prepare(self):
        super().prepare()
        self.options = ("-DCMAKE_UNITY_BUILD=ON",)


class Ccache(CMake):
    def prepare(self):
        super().prepare()
        self.options = (f"-DCMAKE_CUDA_COMPILER_LAUNCHER={shutil.which('ccache') or 'ccache'}",)
        self.env = {"CCACHE_DIR": str(self.cache), "CCACHE_BASEDIR": str(self.root)}


class Bundle(Tool):
    program = "bench/bin/app"
    settings = ()

    def prepare(self):
        call("cubuild", "bundle", "--target", "bench", "-o", "b.tar.gz", cwd=self.root)
        with tarfile.open(self.root / "b.tar.gz") as archive:
            archive.extractall(self.root, filter="data")

    def again(self):
        call("make", "-Cbench", "-j", self.jobs, *self.settings, cwd=self.root)


class FileByFile(Bundle):
    settings = ("BATCH=0",)
