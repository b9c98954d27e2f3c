"""Real CUDA projects, built for this machine."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.helpers import CUBUILD, cubuild, run, write

AWKWARD = {
    "QUOTED": '"a \\"b\\" c"',
    "COMMA": '"1,2"',
    "HASH": '"#x"',
    "DOLLAR": '"$(touch ran) $HOME"',
    "TICKS": '"`touch ran` it\'s"',
}
SHOW_DEFINES = "#include <stdio.h>\nvoid {}(void) {{ puts(QUOTED COMMA HASH DOLLAR TICKS); }}"


def test_defines_arrive_intact_in_every_language_in_an_awkward_folder(tmp_path):
    artifact = {"kind": "executable", "sources": "*.c*", "defines": AWKWARD}
    root = write(
        tmp_path / "my prøject",
        {
            "cubuild.yaml": json.dumps({"name": "p", "artifacts": {"app": artifact}}),
            "a b.cu": SHOW_DEFINES.format("a"),
            "é.c": SHOW_DEFINES.format("c"),
            "main.cc": SHOW_DEFINES.format("b")
            + 'void a(); extern "C" void c(); int main() { a(); b(); c(); }',
        },
    )
    cubuild("build", "-C", root)
    line = 'a "b" c1,2#x$(touch ran) $HOME`touch ran` it\'s\n'
    assert run(root / "build/host/bin/app").stdout == line * 3
    assert not list(tmp_path.rglob("ran"))
    assert "nothing to do" in cubuild("build", "-v", "-C", root).stderr


def test_a_folder_that_nvcc_would_run_is_refused(tmp_path):
    project = "name: p\nartifacts: {app: {kind: executable, sources: a.cu}}"
    root = write(tmp_path / "a$(touch ran)", {"cubuild.yaml": project, "a.cu": "int main() {}"})
    assert "a$(touch ran)" in cubuild("build", "-C", root, status=2).stderr
    assert not list(tmp_path.rglob("ran"))


def test_a_compile_error_shows_the_users_file_and_line(tmp_path):
    project = "name: p\nartifacts: {app: {kind: executable, sources: src/a.cu}}"
    write(tmp_path, {"cubuild.yaml": project, "src/a.cu": "\n\nint main() { return nope; }"})
    done = cubuild("build", cwd=tmp_path, status=1)
    assert "src/a.cu(3)" in done.stderr or "src/a.cu:3" in done.stderr
    assert done.stdout == ""


RDC = {
    "cubuild.yaml": """
        name: p
        artifacts:
          maths: {kind: static, sources: "*/util.cu", include: one, rdc: true}
          kernels: {kind: static, sources: k.cc, as_cuda: k.cc, uses: maths, device_link: true}
          wrapped: {kind: shared, sources: wrap.cpp, uses: kernels}
          direct: {kind: executable, sources: main.cpp, uses: kernels}
          indirect: {kind: executable, sources: main.cpp, uses: wrapped}
    """,
    "one/util.h": "__device__ int twice(int); __device__ int next(int);",
    "one/util.cu": "__device__ int twice(int x) { return 2 * x; }",
    "two/util.cu": "__device__ int next(int x) { return x + 1; }",
    "k.cc": """
        #include "util.h"
        __global__ void kernel(int* x) { *x = next(twice(*x)); }
        int launch(int* x) { if (x) kernel<<<1, 1>>>(x); return 42; }
    """,
    "wrap.cpp": "int launch(int*); int wrapped() { return launch(nullptr); }",
    "main.cpp": '#include <cstdio>\nint launch(int*); int main() { std::printf("%d", launch(0)); }',
}


@pytest.fixture(scope="module")
def rdc(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("rdc"), RDC)
    cubuild("build", cwd=root)
    return root


@pytest.mark.parametrize("program", ["direct", "indirect"])
def test_device_calls_link_across_libraries(rdc, program):
    assert run(rdc / "build/host/bin" / program).stdout == "42"


def test_plain_gxx_links_a_delivered_static_library(rdc, host_toolchain):
    runtime = host_toolchain.libraries["cudart"]
    libraries = [*(f"-L{folder}" for folder in runtime.library_dirs), *runtime.link]
    run("g++", "main.cpp", "build/host/lib/libkernels.a", *libraries, "-o", "plain", cwd=rdc)
    assert run(rdc / "plain").stdout == "42"


@pytest.mark.parametrize("source", ["k.cc", "main.cpp"])
def test_clangd_accepts_the_compile_database(rdc, source):
    done = run("clangd", f"--check={source}", "--check-lines=1", cwd=rdc)
    assert "Compile command from CDB" in done.stderr
    assert " 0 errors" in done.stderr


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(tmp_path):
    project = "name: p\nartifacts: {app: {kind: executable, sources: a.c}}"
    write(tmp_path, {"cubuild.yaml": project, "a.c": "int main(void) { return 0; }"})
    ours, theirs = pty.openpty()
    environ = {**os.environ, "TERM": "xterm", "CI": ""}
    with subprocess.Popen([*CUBUILD, "build"], cwd=tmp_path, stderr=theirs, env=environ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that the other end has closed
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert "━" in shown.decode()
    logged = cubuild("build", "--debug", cwd=tmp_path).stderr
    assert "[1/2] compile a.c\n[2/2] link bin/app\n" in logged
    assert (tmp_path / "build/host-debug/bin/app").is_file()
