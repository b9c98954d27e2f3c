"""Two checkouts that differ in all but their sources and lock give the same packages."""

import os
import shutil
from pathlib import Path

import pytest

from cubuild.store.pins import locked_targets, pins_of
from tests.helpers import ROOT, cubuild, write
from tests.rigs.packages import EVERY_FORMAT, files_in, packaged, unpacked

PROJECT = {
    "cubuild.yaml": """
        name: steady
        version: 2.0
        artifacts:
          maths:
            {kind: static, sources: maths/*.cu, batch: true, include: [maths, ../common], rdc: true}
          words: {kind: shared, sources: [words/*.cpp, words/*.c], batch: true}
          app: {kind: executable, sources: app.cu, uses: [maths, words], data: table.txt}
          lines: {kind: fatbin, sources: lines.cu, flags: {cuda: -lineinfo}}
    """,
    "../common/common.h": "#define FACTOR 2\n",
    "maths/maths.cuh": '#include "common.h"\n__device__ int twice(int);\n',
    "maths/twice.cu": '#include "maths.cuh"\n__device__ int twice(int n) { return FACTOR * n; }\n',
    # It defines no external symbol, so nvcc would name its private ones after the clock.
    "maths/private.cu": """
        #include <cassert>
        namespace {
        __global__ void check(int *p) { assert(p); }
        struct Start { Start() { check<<<1, 1>>>(nullptr); } } start;
        }
    """,
    "words/a.cpp": """
        #define _GLIBCXX_ASSERTIONS
        #include <vector>
        int first(const std::vector<int> &all) { return all[0]; }
    """,
    "words/b.cpp": "const char *b() { return __FILE__; }\n",
    "words/c.cpp": "const char *c() { return __FILE__; }\n",
    "words/when.c": 'const char *when(void) { return __DATE__ "|" __TIME__ "|" __TIMESTAMP__; }\n',
    "app.cu": """
        #include "maths.cuh"
        static __global__ void apply(int *n) { *n = twice(*n); }
        int main() { apply<<<1, 1>>>(nullptr); }
    """,
    "lines.cu": """
        #include <cmath>
        namespace { __device__ __noinline__ float size(float x) { return std::abs(x); } }
        __global__ void add(float *sum) { atomicAdd(sum, size(*sum)); }
    """,
    "table.txt": "1 2 3\n",
}


CMAKE_PROJECT = {
    **PROJECT,
    "cubuild.yaml": "name: steady\nartifacts: {steady: {kind: cmake, path: .}}",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(steady C CXX CUDA)
        set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
        add_library(maths STATIC maths/twice.cu maths/private.cu)
        target_include_directories(maths PUBLIC maths common)
        target_compile_options(maths PRIVATE -lineinfo)
        add_library(words SHARED words/a.cpp words/b.cpp words/when.c)
        add_executable(app app.cu)
        target_link_libraries(app maths words)
        install(TARGETS app maths words)
    """,
    "common/common.h": PROJECT["../common/common.h"],
}


@pytest.fixture(scope="module")
def other_home(tmp_path_factory):
    """A second CUBUILD_HOME with copies of a lock's files, from which it makes its own tools."""
    home, usual = tmp_path_factory.mktemp("another home"), Path(os.environ["CUBUILD_HOME"])

    def filled_for(root):
        pieces = (each for target in locked_targets(root).values() for each in target.values())
        for name in (f"store/{pin.sha256}" for each in pieces for pin in pins_of(each)):
            if not (home / name).exists():
                # With dates of their own, as after another download.
                shutil.copytree(usual / name, home / name, symlinks=True, copy_function=shutil.copy)
        return home

    yield filled_for
    shutil.rmtree(home)


@pytest.mark.parametrize(
    "choice",
    ["jetson", "thor-jp7.0", "thor-jp7.0 --debug"],
)
def test_two_checkouts_give_identical_packages(choice, tmp_path, other_home):
    target = ("-t", *choice.split())
    options, epoch = (*target, *EVERY_FORMAT), {"SOURCE_DATE_EPOCH": "1700000000"}
    first = write(tmp_path / "one/checkout", PROJECT)
    expected = packaged(first, *options, "-j1", env=epoch)

    second = tmp_path / "the second/and longer/copy"
    write(second, {**PROJECT, "cubuild.lock": (first / "cubuild.lock").read_bytes()})
    for path in second.parent.rglob("*"):
        os.utime(path, (1e9, 1e9))
        path.chmod(0o700)
    env = {
        "CUBUILD_HOME": other_home(second),
        "CUBUILD_CACHE_DIR": tmp_path / "objects",
        "TZ": "NZST-12",
        **epoch,
    }
    # A history: an ordinary build, then an edit and a file that are packaged and taken back.
    project = (second / "cubuild.yaml").read_bytes()
    only_words = (
        "name: steady\nartifacts: {words: {kind: shared, sources: words/*.c*, batch: true}}"
    )
    edits = {"words/b.cpp": "int b;", "words/extra.cpp": "int extra;", "cubuild.yaml": only_words}
    write(second, edits)
    cubuild("cross", *target, cwd=second, env=env)
    packaged(second, *target, env=env)
    (second / "words/extra.cpp").unlink()
    write(second, {"words/b.cpp": PROJECT["words/b.cpp"], "cubuild.yaml": project})
    found = packaged(second, *options, "-j3", "--locked", "--offline", env=env, umask=0o077)

    ours, theirs = (
        files_in(unpacked(tmp_path / name, made["tar"], made["symbols"]))
        for name, made in (("expected", expected), ("found", found))
    )
    assert [name for name in ours if ours[name].read_bytes() != theirs[name].read_bytes()] == []
    assert found["checksums"].read_text() == expected["checksums"].read_text()
    assert len(found["checksums"].read_text().splitlines()) == 7
    words = ours["lib/libwords.so"].read_bytes()
    assert b"Nov 14 2023|22:13:20|Tue Nov 14 22:13:20 2023" in words
    assert b"words/b.cpp" in words and b".batches" not in words
    for name, path in ours.items():
        assert not any(bytes(p) in path.read_bytes() for p in (tmp_path, ROOT)), name
    assert not (second / "build/.cubuild/home").is_symlink()


def test_two_checkouts_of_a_cmake_project_give_identical_packages(tmp_path, other_home):
    first = write(tmp_path / "one/checkout", CMAKE_PROJECT)
    expected = packaged(first, "-t", "jetson")
    second = tmp_path / "the second/and longer/copy"
    write(second, {**CMAKE_PROJECT, "cubuild.lock": (first / "cubuild.lock").read_bytes()})
    for path in second.rglob("*"):
        os.utime(path, (1e9, 1e9))
    found = packaged(second, "-t", "jetson", env={"CUBUILD_HOME": other_home(second)})

    ours, theirs = (
        files_in(unpacked(tmp_path / name, made["tar"]))
        for name, made in (("expected", expected), ("found", found))
    )
    assert [name for name in ours if ours[name].read_bytes() != theirs[name].read_bytes()] == []
    assert found["checksums"].read_text() == expected["checksums"].read_text()
