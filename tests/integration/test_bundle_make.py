"""Bundles, built with real make, sh and compilers."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubuild.backends.make.makefile import make_word
from cubuild.commands.bundle import bundle
from cubuild.util.settings import Settings
from tests.helpers import EXAMPLES, cubuild, run, write
from tests.rigs.toolkit import toolkit_for_make

pytestmark = pytest.mark.usefixtures(toolkit_for_make.__name__)

MAIN = '#include <stdio.h>\n#include "v.h"\nint main(void) { printf("%d\\n", V); }\n'
APP = {"kind": "executable", "sources": ["*.c"], "include": ["first", "inc"]}
SMALL = {"main.c": MAIN, "other.c": "int other;", "inc/v.h": "#define V 1\n", "first/none": ""}
KERNEL = {"k.cu": "__global__ void k() {}\nint main() {}\n"}
CUDA_APP = {"kind": "executable", "sources": ["k.cu"]}


def unpacked(tmp_path, files, artifacts, target="host", **more):
    text = json.dumps({"name": "demo", "artifacts": artifacts, **more}, ensure_ascii=False)
    root = write(tmp_path / "project", {**files, "cubuild.yaml": text})
    archive = bundle(root, target, settings=Settings()).path
    destination = tmp_path / "für mich, (1) #'"
    destination.mkdir(exist_ok=True)
    run("tar", "xf", archive, cwd=destination)
    return destination / "demo"


def make(folder, *arguments, **options):
    return run("make", *arguments, cwd=folder, **options)


def compiled(done):
    return sorted(word for word in done.stdout.split() if word.endswith((".c", ".cu")))


def script(path, text):
    write(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)
    return path


def test_an_example_builds_from_a_zip_with_nvcc_off_path(tmp_path):
    archive = tmp_path / "p.zip"
    done = cubuild("bundle", "-C", EXAMPLES / "particles", "-o", archive, "--json")
    shutil.unpack_archive(archive, tmp_path / "a ü")
    folder = tmp_path / "a ü" / json.loads(done.stdout)["folder"]
    run("sha256sum", "-c", "SHA256SUMS", cwd=folder)
    make(folder, "-j4", "SM=8.7", env={"PATH": "/usr/bin:/bin"})
    assert b"sm_87" in (folder / "bin/particles").read_bytes()
    assert (folder / "bin/data/orbits.txt").is_file()
    make(folder, "-q", "SM=SM_87", env={"PATH": "/usr/bin:/bin"})
    write(folder, {"src/forces/forces.cuh": "#error edited"})
    assert "edited" in make(folder, "SM=87", env={"PATH": "/usr/bin:/bin"}, status=2).stderr
    assert not (folder / "bin/particles").exists()


def test_rebuilds_follow_content_and_flags_whatever_the_dates(tmp_path):
    folder = unpacked(tmp_path, SMALL, {"app": APP})
    os.utime(folder / "src/main.c", (4e9, 4e9))
    os.utime(folder / "src/other.c", (0, 0))
    assert compiled(make(folder, "-j4")) == ["src/main.c", "src/other.c"]
    make(folder, "-q")

    unpacked(tmp_path, {**SMALL, "inc/v.h": "#define V 2\n"}, {"app": APP})
    make(folder)
    assert run(folder / "bin/app").stdout == "2\n"
    unpacked(tmp_path, {**SMALL, "inc/v.h": "#define V 3\n"}, {"app": APP})  # same size and date
    assert compiled(make(folder, "-n")) == ["src/main.c"]
    assert run(folder / "bin/app").stdout == "2\n"
    assert compiled(make(folder)) == ["src/main.c"]
    assert run(folder / "bin/app").stdout == "3\n"

    write(folder, {"src/first/v.h": "#define V 4\n"})
    make(folder)
    assert run(folder / "bin/app").stdout == "4\n"
    assert len(compiled(make(folder, "CFLAGS=-O1"))) == 2
    relinked = make(folder, "CFLAGS=-O1", "LDFLAGS=-s")
    assert (compiled(relinked), "bin/app" in relinked.stdout) == ([], True)


def test_headers_are_tracked_where_nvcc_cannot_list_them(tmp_path, host_toolchain):
    files = {"k.cu": '#include "v.h"\nint main() { return V; }\n', "v.h": "#define V 1\n"}
    folder = unpacked(tmp_path, files, {"app": CUDA_APP})
    old = 'case " $* " in *" -MD "* | *" --list-gpu-code "*) exit 1 ;; esac\n'
    real = shlex.join(host_toolchain.nvcc)
    old += f'[ "$1" != --help ] || {{ {real} --help | grep -v -e -MD; exit; }}\nexec {real} "$@"'
    nvcc = f"NVCC={script(tmp_path / 'old/nvcc', old)}"
    make(folder, nvcc)
    run(folder / "bin/app", status=1)
    make(folder, "-q", nvcc)
    write(folder, {"src/v.h": "#define V 2\n"})
    assert compiled(make(folder, "-n", nvcc)) == ["src/k.cu"]


def test_awkward_names_defines_and_test_arguments_stay_text(tmp_path):
    text = "a,b #c $HOME `touch ran` $(shell touch ran) 'q' 100%"
    files = {
        "a b#ü (1).cu": '#include <stdio.h>\n#include "h #$.h"\n'
        'int main(int, char **v) { printf("%s|%s|%s", TEXT, v[1], fopen(v[2], "r") ? "ok" : ""); }',
        "h #$.h": "",
        "it's=[1];50%:.c": "int x;",
        "data/w $(x) *.bin": "w",
    }
    app = {"kind": "executable", "sources": ["*.cu", "*.c"], "data": ["data"]}
    app["defines"] = {"TEXT": f'"{text}"'}
    argument = f'{text} "\\\n'
    test = {"run": ["app", argument, "data/w $(x) *.bin"]}
    test["expect"] = {"stdout": f"{text}|{argument}|ok"}
    folder = unpacked(tmp_path, files, {"app": app}, tests={"text": test})
    assert "1 passed" in make(folder, "check").stdout
    assert not list(tmp_path.rglob("ran"))
    make(folder, "-q")
    write(folder, {"src/h #$.h": "// edited"})
    assert "(1).cu" in make(folder, "-n").stdout


@settings(max_examples=40)
@given(st.lists(st.text(" \t'\"\\$#`,;:=%*?~(){}[]<>|&!@-aü", max_size=8), max_size=6))
def test_any_word_survives_make_and_sh(tmp_path, words):
    command = " ".join(map(make_word, ["printf", "%s\\0", "first", *words]))
    text = f"hash := \\#\ncommand = {command}\nall:\n\t@$(command)\n\t@true && $(command)\n"
    (tmp_path / "Makefile").write_text(text, encoding="utf-8")
    assert make(tmp_path, "-s").stdout.split("\0")[:-1] == ["first", *words] * 2


def test_make_check_verifies_status_and_output(tmp_path):
    tests = {
        "good": {"run": ["app"], "expect": {"stdout": "1\n"}},
        "text": {"run": ["app"], "expect": {"stdout": "*"}},
        "status": {"run": ["app"], "expect": {"status": 3}},
    }
    output = make(unpacked(tmp_path, SMALL, {"app": APP}, tests=tests), "check", status=2).stdout
    for line in ("pass  good", "FAIL  text", "FAIL  status: exit status 0, not 3", "2 failed"):
        assert line in output


def test_install_and_clean(tmp_path):
    write(tmp_path, {"vendor.c": "int vendor(void) { return 7; }", "project/v/none": ""})
    run("gcc", "-shared", "-fPIC", "vendor.c", "-o", "project/v/libvendor.so", cwd=tmp_path)
    files = {
        "api/sub/l.h": "int l(void), vendor(void);",
        "l.c": "#include <sub/l.h>\nint l(void) { return 1; }",
        "m.c": "#include <sub/l.h>\nint main(void) { return l() + vendor(); }",
        "d/w.bin": "w",
    }
    library = {"kind": "shared", "sources": ["l.c"], "include": ["api"]}
    app = {"kind": "executable", "sources": ["m.c"], "uses": ["l"], "data": ["d"]}
    folder = unpacked(
        tmp_path, files, {"l": library, "app": app | {"flags": {"link": ["-Lv", "-lvendor"]}}}
    )
    before = set(folder.rglob("*"))
    make(folder, "-j4", "clean", "install", f"DESTDIR={tmp_path}/st age", "PREFIX=/p")
    run(folder / "bin/app", status=8)
    make(folder, "install", "PREFIX=~/local", env={"HOME": tmp_path})
    assert (tmp_path / "local/bin/app").is_file()
    write(folder, {"bin/mine.txt": ""})
    make(folder, "clean", "CUDA_PATH=/nowhere")
    assert set(folder.rglob("*")) - before == {folder / "bin", folder / "bin/mine.txt"}
    prefix = tmp_path / "st age/p"
    installed = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    expected = {"bin/app", "bin/d/w.bin", "lib/libl.so", "lib/libvendor.so", "include/sub/l.h"}
    assert installed == expected
    run(prefix / "bin/app", status=8)


def test_each_installed_library_keeps_its_own_header_of_a_shared_name(tmp_path):
    files, libraries = {}, {}
    for name, size in ("a", 1), ("b", 2):
        files[f"{name}/types.h"] = f"#define SIZE {size}\n"
        files[f"{name}/{name}.h"] = '#include "types.h"\n'
        files[f"{name}/{name}.c"] = f'#include "{name}.h"\nint {name}[SIZE];\n'
        libraries[name] = {"kind": "static", "sources": [f"{name}/*.c"], "include": [name]}
    make(unpacked(tmp_path, files, libraries), "install", f"PREFIX={tmp_path}/p")
    headers = sorted((tmp_path / "p").rglob("[ab].h"))
    assert [run("gcc", "-E", "-dM", h).stdout.split("define SIZE ")[1][0] for h in headers] == [
        *"12"
    ]


def test_a_killed_build_leaves_no_partial_output(tmp_path):
    folder = unpacked(tmp_path, SMALL, {"app": APP})
    stall = 'g++ "$@" || exit\ncase $* in *bin/app*) [ -e go ] || { : >stalled; sleep 60; } ;; esac'
    cxx = f"CXX={script(tmp_path / 'tools/stall', stall)}"
    with subprocess.Popen(["make", "-s", cxx], cwd=folder, start_new_session=True) as process:
        while not (folder / "stalled").exists():
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (folder / "bin/app").exists()
    (folder / "go").touch()
    assert compiled(make(folder, cxx)) == []
    assert run(folder / "bin/app").stdout == "1\n"


def test_a_library_in_a_wheel_layout_is_found(tmp_path):
    root = write(tmp_path / "site packages", {"include/cudnn.h": "int f(void);", "lib/none": ""})
    write(root, {"f.c": "int f(void) { return 9; }"})
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "f.c",
        "-Wl,-soname,libcudnn.so.9",
        "-olib/libcudnn.so.9",
        cwd=root,
    )
    files = {"m.c": "#include <cudnn.h>\nint main(void) { return f(); }"}
    app = {"kind": "executable", "sources": ["m.c"], "uses": ["cudnn"]}
    folder = unpacked(tmp_path, files, {"app": app})
    assert "no cudnn.h in" in make(folder, f"NVIDIA_CUDNN={tmp_path}", status=2).stderr
    make(folder, f"NVIDIA_CUDNN={root}")
    run(folder / "bin/app", status=9)


@pytest.mark.parametrize(
    ("target", "chip", "gpu", "sm", "codes", "said"),
    [
        ("host", "", "", "", ["sm_75", "compute_75"], "No GPU"),
        ("host", "", "9.0", "", ["sm_90"], ""),
        ("host", "", "99.0", "", ["sm_121", "compute_121"], ""),
        ("host", "tegra234", "", "", ["sm_87"], ""),
        ("host", "tegra234", "", "sm_90a, 8.0;80", ["sm_80", "sm_90a"], ""),
        ("host", "tegra210", "", "", [], "cannot build for this GPU (SM 53)"),
        ("jetson", "", "", "", ["sm_87"], ""),
        ("jetson", "", "9.0", "", ["sm_87"], "make SM=90"),
        ("jetson", "tegra264", "", "", [], "make SM=110"),
    ],
)
def test_the_choice_of_sm(tmp_path, host_toolchain, target, chip, gpu, sm, codes, said):
    folder = unpacked(tmp_path, KERNEL, {"app": CUDA_APP}, target)
    write(tmp_path, {"tree/compatible": f"nvidia,p3737\0nvidia,{chip}\0"})
    tools = script(tmp_path / "tools/nvidia-smi", f"echo {gpu}").parent
    script(tools / "nvcc", f'exec {shlex.join(host_toolchain.nvcc)} "$@"')
    env = {"DEVICE_TREE": tmp_path / "tree", "PATH": f"{tools}:{os.environ['PATH']}"}
    env["CUDA_VISIBLE_DEVICES"] = ""
    done = make(folder, "-n", f"SM={sm}", env=env, status=0 if codes else 2)
    assert [w.split(",code=")[1] for w in done.stdout.split() if ",code=" in w] == codes
    assert said in done.stderr


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("CUDA_PATH=/nowhere", "no bin/nvcc"), ("CXX=no-such++", "not installed"), ("SM=12", "SM 12")],
)
def test_a_missing_tool_or_library_gets_a_one_line_error(tmp_path, setting, cause):
    folder = unpacked(tmp_path, KERNEL, {"app": CUDA_APP})
    [line] = make(folder, setting, status=2).stderr.splitlines()
    assert cause in line
    assert "make check" in make(folder, "help", setting).stdout


@pytest.mark.parametrize("name", ["a$b", "a`b", 'a"b', "a\\b"])
def test_a_folder_that_nvcc_would_misread_is_refused(tmp_path, name):
    folder = unpacked(tmp_path, KERNEL, {"app": CUDA_APP}).rename(tmp_path / name)
    [line] = make(folder, status=2).stderr.splitlines()
    assert "move this folder" in line


def test_object_lists_beyond_the_limit_of_one_argument(tmp_path):
    deep = "/".join(["d" * 240] * 12)
    files = {f"{deep}/f{n}.c": f"int f{n}(void) {{ return {n}; }}" for n in range(50)}
    files["a.cu"] = "__device__ int twice(int x) { return 2 * x; }"
    files["z.cu"] = (
        "__device__ int twice(int);\n__global__ void k(int *x) { *x = twice(*x); }\n"
        'extern "C" int f49();\nint main() { return f49(); }'
    )
    app = {"kind": "executable", "sources": ["a.cu", "**/*.c", "z.cu"], "rdc": True}
    library = {"kind": "static", "sources": ["**/*.c"]}
    folder = unpacked(tmp_path, files, {"app": app, "all": library})
    make(folder, "-sj2")
    run(folder / "bin/app", status=49)
    assert len(run("ar", "t", folder / "lib/liball.a").stdout.split()) == 50


def test_cuda_path_is_searched_for_libraries_where_nvcc_is_elsewhere(tmp_path, host_toolchain):
    files = {"include/NvInferRuntime.h": "", "lib/libnvinfer_lean.so": ""}
    root = write(tmp_path / "apart", files)
    folder = unpacked(tmp_path, KERNEL, {"app": {**CUDA_APP, "uses": ["tensorrt-lean"]}})
    elsewhere = (f"NVCC={host_toolchain.nvcc[0]}", f"CUDA_PATH={root}", "SM=90", "NVIDIA_TENSORRT=")
    assert f"{root}/include" in make(folder, "-n", *elsewhere).stdout


def test_make_deletes_nothing_through_a_link_that_replaced_a_data_folder(tmp_path):
    app = {"kind": "executable", "sources": ["m.c"], "data": ["d"]}
    folder = unpacked(tmp_path, {"m.c": "int main(void) {}", "d/w.bin": "w"}, {"app": app})
    make(folder)
    run("rm", "-r", folder / "bin/d")
    (folder / "bin/d").symlink_to("../src/d")
    write(folder, {"src/d/w.bin": "new"})
    make(folder)
    make(folder, "clean")
    assert (folder / "src/d/w.bin").read_text() == "new"
