"""nvcc's steps, run side by side and cached one by one, give what nvcc gives."""

import os
import re
from collections import namedtuple

import pytest

from cubuild.backends.local.deps_log import parse_depfile
from cubuild.backends.local.nvcc.launcher import launcher_argv
from cubuild.backends.local.speculative import depfile_options
from cubuild.targets.resolve import resolve_target
from cubuild.toolchain.resolve import resolve_toolchain
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings
from tests.helpers import cubuild, run, write
from tests.rigs.nvcc_steps import device_code, logging_toolkit, pause_device_preprocessor, steps_run

TWO_SMS = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (80, 87)]
KERNEL = """
    #ifdef __CUDA_ARCH__
    #include "on device.h"
    #else
    #include "on_host.h"
    #endif
    namespace { __device__ int bias = 3; }
    static __global__ void scale(int *v) { int unused; v[threadIdx.x] *= FACTOR + bias; }
"""
LAUNCH = "void launch(int *v) { scale<<<1, 32>>>(v); }\n"
UNUSED = "static void idle() {}\n"  # reported only in a source, and not in a header
HEADERS = {"on device.h": "#define FACTOR 2\n", "on_host.h": "#define FACTOR 0\n"}
PROGRAM = """\
// Generated on 1 May
#include <cstdio>
__global__ void fill(int *v) {
    v[0] = 1;
}
int main(int count, char **) {
    if (count > 9) fill<<<1, 1>>>(nullptr);
    printf("%d", 100);
}
"""

Result = namedtuple("Result", "device said read is_split")


def nvcc_for(target):
    toolchain = resolve_toolchain(resolve_target(target, None, Reporter()), ["cudart"], Settings())
    return [*toolchain.nvcc, *(f"-I{each}" for each in toolchain.libraries["cudart"].include_dirs)]


def compile_with(folder, argv, is_launched, status=0, cores=8):
    cache = folder / "cache"
    launcher = launcher_argv(cores, str(cache), 1 << 30) if is_launched else []
    files = ["-c", "a.cu", "-o", "a.o", *depfile_options("a.d")]
    done = run(*launcher, *argv, *files, cwd=folder, status=status)
    said = done.stdout + done.stderr
    if done.returncode:
        return Result(None, said, None, None)
    read = {os.path.realpath(folder / p) for p in parse_depfile((folder / "a.d").read_bytes())}
    is_split = b"tmpxft_00000000_" in (folder / "a.o").read_bytes()
    return Result(device_code(folder / "a.o"), said, read, is_split)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("host", [*TWO_SMS, "-rdc=true", "-O3"]),
        ("host", ["-lineinfo", "-g", "-Xcompiler=-Wall"]),
        ("orin-jp6.2", ["-arch=sm_87", "-O3"]),
    ],
)
def test_the_kernels_warnings_and_headers_are_those_of_nvcc(tmp_path, target, options):
    write(tmp_path, {"a.cu": KERNEL + LAUNCH + UNUSED, **HEADERS})
    argv = [*nvcc_for(target), *options]
    plain, first, cached = (compile_with(tmp_path, argv, each) for each in (False, True, True))
    assert first == cached and first.is_split and not plain.is_split
    assert first.device == plain.device and len(plain.device) > 500
    assert first.said == plain.said
    assert '"unused" was declared' in first.said and '"idle" was declared' in first.said
    assert {str(tmp_path / name) for name in HEADERS} < plain.read <= first.read


@pytest.mark.parametrize(
    ("target", "before", "linkage"),
    [("host", "", "static"), ("orin-jp6.2", "#include <cuda/std/type_traits>", "")],
)
def test_passes_agree_on_private_names_that_nvcc_would_draw(tmp_path, target, before, linkage):
    source = f"{before}{KERNEL}{linkage} {LAUNCH}static int go = (launch(0), 1);"
    write(tmp_path, {"a.cu": source, **HEADERS})
    made = compile_with(tmp_path, [*nvcc_for(target), "-rdc=true", "-no-compress"], True)
    private_name = re.compile(rb"__nv_static_\d+_(\w+?)__Z")
    assert made.is_split and private_name.search(made.device)
    assert len(set(private_name.findall((tmp_path / "a.o").read_bytes()))) == 1


@pytest.mark.parametrize(("overtakes", "statuses"), [(False, "0\n"), (True, "1\n0\n")])
def test_cicc_starts_before_the_preprocessor_ends_and_again_if_it_overtakes_it(
    tmp_path, host_toolchain, overtakes, statuses
):
    write(tmp_path, {"a.cu": f"int first = 1;\nint pause_here;\n{KERNEL}{LAUNCH}", **HEADERS})
    tools = tmp_path / "tools"
    logging_toolkit(tools, host_toolchain)
    argv = [tools / "bin/nvcc", "-ccbin", tools / "g++", "-rdc=true"]
    plain = compile_with(tmp_path, argv, False)
    pause_device_preprocessor(tools, host_toolchain, "pause_here", is_overtaken=overtakes)
    assert compile_with(tmp_path, argv, True)[:2] == plain[:2]
    assert (tools / "cicc.ended").read_text() == statuses


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("int wrong = missing;", '"missing" is undefined'),
        ("#ifdef __CUDA_ARCH__\nint wrong = missing;\n#endif", '"missing" is undefined'),
        ('#include "absent.h"', "absent.h: No such file"),
        ('__global__ void k() { asm("bogus;"); }', "Not a name of any known instruction"),
        ('int f(int *p) { return p == 0 ? 1 : 2; asm("%9"); }\nint g() { asm("%9" :); }', "asm"),
    ],
)
def test_an_error_is_shown_as_nvcc_shows_it(tmp_path, host_toolchain, source, error):
    write(tmp_path, {"a.cu": source + "\n"})
    plain, split = (compile_with(tmp_path, host_toolchain.nvcc, n, None) for n in (False, True))
    without_temporary_files = (re.sub(r"\S*tmpxft_\S+", "", each.said) for each in (plain, split))
    assert len(set(without_temporary_files)) == 1
    assert split.device is None and error in split.said


@pytest.mark.parametrize("option", ["--keep", "-Xcompiler=--coverage", "-src-in-ptx"])
def test_unrecognised_compiles_go_to_nvcc(tmp_path, host_toolchain, option):
    write(tmp_path, {"a.cu": "__global__ void k() {}"})
    made = compile_with(tmp_path, [*host_toolchain.nvcc, "-lineinfo", option], True)
    assert made.device and not made.is_split


def test_a_host_compiler_that_prints_to_stdout_goes_to_nvcc(tmp_path, host_toolchain):
    wrapper = '#!/bin/sh\necho "using g++"\nexec g++ "$@"\n'
    write(tmp_path, {"a.cu": "__global__ void k() {}", "g++": wrapper})
    (tmp_path / "g++").chmod(0o755)
    made = compile_with(tmp_path, [host_toolchain.nvcc[0], "-ccbin", tmp_path / "g++"], True)
    assert made.device and "using g++" in made.said and not made.is_split


class Edited:
    """A project whose toolkit and host compiler note each run."""

    def __init__(self, root, toolchain, flags="[]"):
        self.root, self.text = root, PROGRAM
        self.env = logging_toolkit(root / "tools", toolchain)
        artifact = f"{{kind: executable, sources: a.cu, flags: {{cuda: {flags}}}}}"
        write(root, {"cubuild.yaml": f"name: p\nartifacts: {{app: {artifact}}}"})
        assert self.edit("", "") == {"cudafe++", "cicc", "ptxas", "host"}

    def edit(self, old, new, *options):
        assert old in self.text
        self.text = self.text.replace(old, new)
        write(self.root, {"a.cu": self.text})
        self.said = cubuild("build", "-j2", *options, cwd=self.root, env=self.env).stderr
        return steps_run(self.root / "tools")

    @property
    def output(self):
        return run(self.root / "build/host/bin/app").stdout

    @property
    def device(self):
        return device_code(self.root / "build/host/obj/app/a.cu.o")


def test_a_first_build_compiles_a_kernel_once_and_not_at_all_from_the_cache(
    tmp_path, host_toolchain
):
    env = logging_toolkit(tmp_path / "tools", host_toolchain)
    project = "name: p\nartifacts: {app: {kind: executable, sources: a.cu}}"
    for checkout, runs in (("first", 1), ("second", 0)):
        root = write(tmp_path / checkout, {"cubuild.yaml": project, "a.cu": PROGRAM})
        write(tmp_path, {"tools/log": ""})
        cubuild("build", "-j2", cwd=root, env=env)
        assert (tmp_path / "tools/log").read_text().split().count("cicc") == runs
        assert run(root / "build/host/bin/app").stdout == "100"
        assert not (root / "build/.cubuild/ahead").exists()


def test_an_edit_repeats_only_the_steps_that_read_it(tmp_path, host_toolchain):
    project = Edited(tmp_path, host_toolchain)
    before = project.device
    assert project.edit("1 May", "22 June") == set() and "compile" not in project.said
    assert project.edit("#include", "// A new line\n#include") == set()
    assert project.edit("100", "200") == {"cudafe++", "cicc", "host"}
    assert (project.output, project.device) == ("200", before)
    assert project.edit("= 1;", "= 1;\n    v[1] = 2;") == {"cudafe++", "cicc", "ptxas"}
    after = project.device
    assert project.edit("", "", "--no-batch") == set()
    (tmp_path / "build/host/obj/app/a.cu.o").unlink()
    project.env["CUBUILD_CACHE_DIR"] = tmp_path / "other cache"
    assert project.edit("", "", "--no-batch") == {"cudafe++", "cicc", "ptxas", "host"}
    assert project.device == after != before


def test_line_numbers_count_where_they_show(tmp_path, host_toolchain):
    project = Edited(tmp_path, host_toolchain)
    project.edit("100", "__builtin_LINE()")
    assert project.output == "8"
    project.edit("// Generated", "\n// Generated")
    assert project.output == "9"
    project.edit("__builtin_LINE());", "1 << 40); // first")
    project.edit("// Generated", "\n// Generated")
    assert "a.cu:10:" in project.said
    project.edit("; // first", "; /* second */")
    assert "/* second */" in project.said


def test_a_cubin_that_a_full_disk_cut_short_is_not_cached(tmp_path, host_toolchain):
    write(tmp_path, {"a.cu": PROGRAM})
    logging_toolkit(tmp_path / "tools", host_toolchain)
    ptxas, nvcc = tmp_path / "tools/bin/ptxas", [tmp_path / "tools/bin/nvcc"]
    cut = '[ ! -e full ] || for last; do :; done\n[ ! -e full ] || truncate -s -8 "$last"\n'
    ptxas.write_text(ptxas.read_text().replace("exec ", "") + cut)
    (tmp_path / "full").touch()
    compile_with(tmp_path, nvcc, True, None)
    (tmp_path / "full").unlink()
    assert compile_with(tmp_path, nvcc, True).device == compile_with(tmp_path, nvcc, False).device


def test_a_warning_quotes_todays_comment_from_a_latin_1_source(tmp_path, host_toolchain):
    for comment in (b"first", b"other"):
        (tmp_path / "a.cu").write_bytes(b"// \xe9\nint f() { return 1 << 40; } // %s\n" % comment)
        assert comment.decode() in compile_with(tmp_path, host_toolchain.nvcc, True).said


def test_line_numbers_count_in_line_tables(tmp_path, host_toolchain):
    project = Edited(tmp_path, host_toolchain, "[-g, -lineinfo]")
    assert project.edit("// Generated", "\n// Generated") >= {"ptxas", "host"}
    lines = run(
        "readelf", "--debug-dump=decodedline", tmp_path / "build/host/obj/app/a.cu.o"
    ).stdout
    assert {"7", "8", "9"} <= set(re.findall(r"^a\.cu +(\d+) ", lines, re.MULTILINE))
