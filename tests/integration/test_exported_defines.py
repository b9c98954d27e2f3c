"""A library's users read its headers with the defines that it was compiled with."""

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.packages import packaged, unpacked

PROJECT = {
    "cubuild.yaml": """
        name: grid
        artifacts:
          core:
            kind: static
            sources: core.c
            include: include
            defines:
              REAL: double
              CELLS: (ROWS * 4)
              ROWS: 3
              TITLE: '"a; $b # c"'
              NDEBUG:
              GRID_IMPLEMENTATION:
              hidden: 1
            flags: {c: [-DPADDED]}
    """,
    "include/grid.h": """
        #ifndef REAL
        #define REAL float
        #define CELLS 1
        #define TITLE ""
        #endif
        struct grid {  /* nothing is hidden */
          REAL cells[CELLS];
        #ifdef PADDED
          double pad;
        #endif
          char title[sizeof TITLE + 6];
        };
        int grid_size(void);
        #if defined GRID_IMPLEMENTATION && defined NDEBUG
        int grid_size(void) { return sizeof(struct grid); }
        #endif
    """,
    "core.c": '#include "grid.h"\n',
}
USER = {
    "main.c": """
        #include <stdio.h>
        #include "grid.h"
        #if defined NDEBUG || defined GRID_IMPLEMENTATION
        #error
        #endif
        int main(void) { int hidden = grid_size(); printf("%d %zu", hidden, sizeof(struct grid)); }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.15)
        project(user C)
        find_package(grid REQUIRED)
        add_executable(user main.c)
        target_link_libraries(user grid::core)
    """,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write(tmp_path_factory.mktemp("a project"), PROJECT)


@pytest.fixture(scope="module")
def package(root, tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("package") / "top", packaged(root)["tar"])


def output_with_cmake(folder, prefix):
    run("cmake", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=write(folder, USER))
    run("cmake", "--build", "b", cwd=folder)
    return run(folder / "b/user").stdout


def test_from_the_build_folder(root, tmp_path):
    cubuild("build", cwd=root)
    assert output_with_cmake(tmp_path, root / "build/host") == "120 120"


def test_from_a_package_with_cmake(package, tmp_path):
    assert output_with_cmake(tmp_path, package) == "120 120"


def test_from_a_package_with_pkg_config(package, tmp_path):
    command = "gcc main.c $(pkg-config --cflags --libs core) && ./a.out"
    env = {"PKG_CONFIG_PATH": package / "lib/pkgconfig"}
    assert run("sh", "-c", command, cwd=write(tmp_path, USER), env=env).stdout == "120 120"
