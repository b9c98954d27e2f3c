"""A bundle's Makefile uses its batches only while they are known to be right."""

import json

import pytest

from tests.hazards import HIDDEN_START
from tests.helpers import cubuild, run, write
from tests.rigs.toolkit import toolkit_for_make

pytestmark = pytest.mark.usefixtures(toolkit_for_make.__name__)

FILES = {
    "cubuild.yaml": json.dumps(
        {
            "name": "p",
            "artifacts": {"app": {"kind": "executable", "sources": "*.cpp", "batch": True}},
        }
    ),
    "a.cpp": '#include "h.h"\nint a() { return 1; }',
    "b.cpp": """
        #include "h.h"
        int main() {
        #ifdef LEAK
          return 1;
        #endif
          __builtin_printf("%s %d", __FILE__, a());
        }
    """,
    "h.h": "#pragma once\nint a();",
}


@pytest.fixture
def folder(tmp_path):
    cubuild("bundle", "-o", "p.tar.gz", cwd=write(tmp_path, FILES))
    run("tar", "xf", "p.tar.gz", cwd=tmp_path)
    return tmp_path / "p"


def make(folder, *arguments):
    """Whether the program came from a batch."""
    said = run("make", "-j2", *arguments, cwd=folder).stdout
    assert run(folder / "bin/app").stdout == "src/b.cpp 1"
    assert not list(folder.glob("batch_*"))
    return ".batches" in said.splitlines()[-1]


def test_the_shipped_files_are_batched_and_then_up_to_date(folder):
    assert make(folder)
    assert "-o " not in run("make", cwd=folder).stdout


@pytest.mark.parametrize("name", ["a.cpp", "h.h", "new.h"])
def test_an_edit_or_a_new_file_ends_batching(folder, name):
    make(folder)
    with (folder / "src" / name).open("a") as file:
        file.write("\n#define LEAK\n" if name == "a.cpp" else "\n")
    assert not make(folder)


@pytest.mark.parametrize("setting", ["CXXFLAGS=-DX", "BATCH=0"])
def test_the_receivers_flags_end_batching(folder, setting):
    assert not make(folder, setting)


def test_start_up_code_in_a_batch_gives_way_to_single_files(tmp_path):
    files = {**FILES, "a.cpp": HIDDEN_START + "int a() { return 1; }"}
    cubuild("bundle", "-o", "p.tar.gz", cwd=write(tmp_path, files))
    run("tar", "xf", "p.tar.gz", cwd=tmp_path)
    assert "A batch failed" in run("make", cwd=tmp_path / "p").stderr
    assert run(tmp_path / "p/bin/app").stdout == "linked\nsrc/b.cpp 1"


def test_a_failed_batch_gives_way_to_single_files(folder):
    write(folder, {"cxx": '#!/bin/sh\ncase "$*" in *.batches*) exit 137;; esac\nexec g++ "$@"'})
    (folder / "cxx").chmod(0o755)
    assert not make(folder, f"CXX={folder}/cxx")


@pytest.mark.parametrize(
    ("setting", "script", "is_batched"),
    [
        ("CXX=g++ -funsigned-char", "", False),
        ("CXX=env g++", "", True),
        ("CXX={tool}", 'exec g++ -DX "$@"', False),
        ("NVCC={tool}", 'exec {nvcc} --default-stream per-thread "$@"', False),
        ("NVCC={tool}", 'true\nexec {nvcc} "$@"', True),
    ],
)
def test_options_that_the_tools_add_end_batching(
    folder, host_toolchain, setting, script, is_batched
):
    write(folder, {"tool": f"#!/bin/sh\n{script.format(nvcc=host_toolchain.nvcc[0])}"})
    (folder / "tool").chmod(0o755)
    assert make(folder, setting.format(tool=folder / "tool")) == is_batched
