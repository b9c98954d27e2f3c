"""A batched build gives the program that file-by-file nvcc gives."""

import json
import re
import shutil

import pytest

from benchmarks.workloads import Workload
from cubuild.audit.binary import read_binary
from cubuild.audit.elf import Elf
from cubuild.audit.fatbin import image_content, kernel_symbols
from cubuild.audit.region import open_region
from cubuild.unity import system_headers
from tests.hazards import HAZARDS, HIDDEN_START, LINK_HAZARDS
from tests.helpers import ROOT, cubuild, run, write


def project(**artifacts):
    artifacts = {name: {"batch": True, **keys} for name, keys in artifacts.items()}
    return {"cubuild.yaml": json.dumps({"name": "p", "artifacts": artifacts})}


def printed(root, *options, program="app"):
    cubuild("build", *options, cwd=root)
    return run(root / "build/host/bin" / program).stdout.strip()


@pytest.mark.parametrize(
    ("case", "value"),
    [("batch-overload", "1 1.5"), ("batch-macro", "32 16"), ("host-overload", "1.5")],
)
def test_known_traps(case, value, tmp_path):
    root = shutil.copytree(ROOT / "tests/cases" / case, tmp_path / case)
    write(root, project(app={"kind": "executable", "sources": "*.cu"}))
    assert printed(root) == value


def test_an_edit_that_only_the_host_pass_sees(tmp_path):
    root = shutil.copytree(ROOT / "tests/cases/host-only-edit", tmp_path / "p")
    assert printed(root) == "1"
    (root / "main.cu").write_text((root / "main.cu").read_text().replace(", 1)", ", 2)"))
    assert printed(root) == "2"


MAIN = '#include <cstdio>\ndouble a(), b();\nint main() { a(); std::printf("%.9g", b()); }'


def test_every_hazard_gives_the_value_of_separate_compiles(tmp_path):
    """Each is a program of its own. Only those that are about nvcc need it for the reference."""
    files = {"main.cpp": MAIN}
    programs = {"main": {"kind": "static", "sources": "main.cpp"}}
    for index, (name, (a, b, others)) in enumerate(HAZARDS.items()):
        suffix = "cu" if "nvcc" in name or "__FILE__" in name else "cpp"
        prelude = "#include <math.h>\n" if "library function" in name else ""
        own = {f"a.{suffix}": prelude + a, f"b.{suffix}": prelude + b, **others}
        files |= {f"p{index}/{path}": text for path, text in own.items()}
        programs[f"p{index}"] = {"kind": "executable", "sources": f"p{index}/*.c*", "uses": "main"}
    write(tmp_path, {**files, **project(**programs)})

    def values(*options):
        cubuild("build", "-j1", *options, cwd=tmp_path)
        bin = tmp_path / "build/host/bin"
        return {name: run(bin / f"p{index}").stdout for index, name in enumerate(HAZARDS)}

    assert values() == values("--no-batch")


@pytest.mark.parametrize("hazard", LINK_HAZARDS)
def test_every_link_hazard_gives_the_output_of_separate_compiles(tmp_path, hazard):
    files = {"a.cpp": "double a() { return 0; }", **LINK_HAZARDS[hazard], "main.cpp": MAIN}
    names = sorted({name[0] for name in files if "/" in name})
    libraries = {name: {"kind": "static", "sources": f"{name}/*.cpp"} for name in names}
    app = {"kind": "executable", "sources": "*.cpp", "uses": names}
    write(tmp_path, {**files, **project(app=app, **libraries)})
    assert printed(tmp_path, "-j1") == printed(tmp_path, "--no-batch")


def test_start_up_code_that_only_the_object_shows_dissolves_the_batch(tmp_path):
    files = {"a.cpp": "#include <stdio.h>\nint main() {}", "b.cpp": HIDDEN_START}
    said = cubuild("build", "-v", "-j1", cwd=write(tmp_path, {**APP, **files})).stderr
    assert "not batched: the batch has start-up code" in said


@pytest.mark.parametrize("suffix", ["cpp", "cu"])
def test_streams_and_renamed_helpers_leave_no_trace_in_a_batch(tmp_path, suffix):
    code = """#include <iostream>
        namespace n2 { static __attribute__((noinline)) void say() { std::cout << "NAME"; } }
        int NAME() { n2::say(); return 0; }"""
    code += "__global__ void NAME_kernel() {}" * (suffix == "cu")
    files = {f"{name}.{suffix}": code.replace("NAME", name) for name in "ab"}
    files["0.cpp"] = "int a(), b();\nint early = a() + b();\nint main() {}"
    write(tmp_path, {**files, **project(app={"kind": "executable", "sources": "*.c*"})})
    said = cubuild("build", "-v", "-j1", cwd=tmp_path).stderr
    assert "and 1 more" in said
    assert "trying again" not in said
    assert run(tmp_path / "build/host/bin/app").stdout == "ab"
    assert run("nm", "-C", tmp_path / "build/host/bin/app").stdout.count(" n2::say()\n") == 2


def test_a_renamed_helper_that_stays_in_the_object_dissolves_the_batch(tmp_path):
    helper = "static __attribute__((noinline)) int step(int x) { return x * x; }\n"
    files = {f"{n}.cpp": f"{helper}int {n}(int x) {{ return step(x); }}" for n in "ab"}
    library = {"kind": "static", "sources": "*.cpp", "flags": {"cxx": ["-ffunction-sections"]}}
    write(tmp_path, {**files, **project(l=library)})
    assert "it failed in a batch" in cubuild("build", "-v", "-j1", cwd=tmp_path).stderr
    assert b"_cubuild" not in (tmp_path / "build/host/lib/libl.a").read_bytes()


@pytest.mark.parametrize(
    ("helper", "use", "is_joined"),
    [
        ("__device__ int h(int n) { return n < 2 ? n : h(n - 1) * h(n - 2); }", "DEVICE", False),
        ("template <class T> struct Tag { T x; };", "KERNEL", False),
        (
            "template <class T> __attribute__((noinline)) T h(T n) { return n + VALUE; }",
            "HOST",
            True,
        ),
    ],
    ids=["not inlined", "in a kernel's name", "global host symbol"],
)
def test_a_helper_in_an_unnamed_namespace_keeps_its_name(tmp_path, helper, use, is_joined):
    kernel = "template <class T> __global__ void NAME_kernel(T* p) { %s }\n"
    uses = {
        "DEVICE": kernel % "*p = h(*p);" + "int NAME() { (void)NAME_kernel<int>; return VALUE; }",
        "KERNEL": kernel % "" + "int NAME() { (void)NAME_kernel<Tag<int>>; return VALUE; }",
        "HOST": "__global__ void NAME_kernel() {}\nint NAME() { return h(0); }",
    }
    code = f"namespace {{ {helper} }}\n{uses[use]}"
    files = {
        f"{name}.cu": code.replace("NAME", name).replace("VALUE", value)
        for name, value in ("a1", "b2")
    }
    files["main.cpp"] = '#include <cstdio>\nint a(), b();\nint main() { printf("%d%d", a(), b()); }'
    write(
        tmp_path, {**files, **project(app={"kind": "executable", "sources": "*.c*", "rdc": True})}
    )
    said = cubuild("build", "-v", "-j1", cwd=tmp_path).stderr
    assert ("it failed in a batch" not in said and "a.cu and 1 more" in said) == is_joined
    program = tmp_path / "build/host/bin/app"
    assert run(program).stdout == "12"
    assert not re.search(rb"_cubuild\d", program.read_bytes())


def test_kernels_keep_their_machine_code(tmp_path):
    Workload("kernels", 5, kernel_share=0.75, clash_share=0.8).write(tmp_path)
    results = []
    for options in (["-j1"], ["--no-batch"]):
        said = cubuild("build", "--target", "bench", *options, cwd=tmp_path).stderr
        program = tmp_path / "build/bench/bin/app"
        results.append((run(program).stdout, machine_code(program)))
        assert ("and 2 more" in said) == (options == ["-j1"])
    assert results[0] == results[1]
    assert len(results[0][1]) >= 6


THRUST_USER = """
#include <cstdio>
#include <thrust/pair.h>
#define LABEL "NAME"
namespace {
template <class T> struct Wider { typedef double type; };
template <class T> __device__ typename Wider<T>::type scaled(T x) { return x * FACTOR + 1.0; }
struct Says_NAME { Says_NAME() { std::printf(LABEL); } ~Says_NAME() { std::printf(LABEL); } };
Says_NAME first_words;
}
__global__ void NAME(thrust::pair<float, double>* p) { p->second = scaled(p->first); }
"""


def test_thrust_sources_with_the_same_helpers_and_start_up_code_are_joined(tmp_path):
    files = {
        f"{name}.cu": THRUST_USER.replace("NAME", name).replace("FACTOR", factor)
        for name, factor in (("a", "3"), ("b", "5"))
    }
    app = {"kind": "executable", "sources": "*.c*", "uses": ["thrust"], "rdc": True}
    write(tmp_path, {**files, "main.cpp": "int main() {}", **project(app=app)})
    results = []
    for options in (["-j1"], ["--no-batch"]):
        said = cubuild("build", *options, cwd=tmp_path).stderr
        program = tmp_path / "build/host/bin/app"
        results.append((run(program).stdout, machine_code(program)))
        assert ("a.cu and 1 more" in said) == (options == ["-j1"])
    assert results[0] == results[1]
    assert results[0][0] == "abba"


def test_files_that_only_include_thrust_and_kernels_declarations_skip_nvcc(tmp_path):
    header = """
        #include <cstdio>
        #include <thrust/reduce.h>
        __global__ void fill(int *v);
        __device__ int seed();
        __host__ __device__ int twice(int);
        int total();
    """
    device = """
        __device__ int seed() { return twice(1); }
        __host__ __device__ int twice(int x) { return 2 * x; }
        __global__ void fill(int *v) { *v = seed(); }
        int total() { int v[] = {1, 2, 3}; return thrust::reduce(v, v + 3); }
    """
    app = "{kind: executable, sources: '*.cu', uses: thrust, rdc: true}"
    files = {
        "cubuild.yaml": f"name: p\nartifacts: {{app: {app}}}",
        "all.cuh": header,
        "device.cu": '#include "all.cuh"' + device,
        "main.cu": '#include "all.cuh"\nint main() { std::printf("%d", twice(total())); }',
    }
    write(tmp_path, files)
    results = []
    for options in ([], ["--no-batch"]):
        said = cubuild("build", "-v", *options, cwd=tmp_path).stderr
        assert (" -c main.cu " in said) == bool(options)
        program = tmp_path / "build/host/bin/app"
        results.append((run(program).stdout, machine_code(program)))
    assert results[0] == results[1]
    assert results[0][0] == "12"


def test_new_banners_leave_the_batches_as_they_are(tmp_path):
    tables = {n: ", ".join(map(str, range(3000))) for n in "abcd"}
    code = {f"{n}.cpp": f"int {n}[] = {{{table}}};\n" for n, table in tables.items()}
    code["main.cpp"] = "int main() {}"
    batches = []
    for banners in ({}, {"a.cpp": "// Generated\n// today\n"}):
        write(tmp_path, {**APP, **{name: banners.get(name, "") + code[name] for name in code}})
        cubuild("build", "-j1", cwd=tmp_path)
        batches.append(sorted((tmp_path / "build/host/obj/.batches").glob("*.cpp")))
    assert batches[0] == batches[1] != []


def machine_code(program):
    """Each kernel's instructions. A private kernel's name starts with its module's."""
    code = {}
    with open_region(program, "app") as file:
        for fatbin in read_binary(program).fatbins:
            for cubin in (image for image in fatbin.images if image.kind == "cubin"):
                for name in kernel_symbols(fatbin, file):
                    (text,) = Elf(image_content(cubin, file)).named(f".text.{name}")
                    code[name[name.rindex("_Z") :]] = text.read()
    return code


@pytest.mark.parametrize("keys", [{}, {"batch": True}])
def test_overriding_a_delivered_member_works_or_fails_aloud(tmp_path, keys):
    library = {"kind": "static", "sources": "l/*.cpp", **keys}
    files = {
        "cubuild.yaml": json.dumps({"name": "p", "artifacts": {"l": library}}),
        **LINK_HAZARDS["member that is overridden"],
        "main.cpp": MAIN + "\ndouble a() { return 0; }",
    }
    cubuild("build", "-j1", cwd=write(tmp_path, files))
    link = ("g++", "main.cpp", "b.cpp", "build/host/lib/libl.a")
    if keys:
        assert "multiple definition" in run(*link, cwd=tmp_path, status=1).stderr
    else:
        run(*link, cwd=tmp_path)
        assert run(tmp_path / "a.out").stdout == "42"


APP = project(app={"kind": "executable", "sources": "*.cpp", "flags": {"cxx": ["-Wall"]}})


def test_a_failed_batch_shows_only_the_files_own_errors(tmp_path):
    write(tmp_path, {**APP, "a.cpp": "int a;", "b.cpp": "\nint main() { return nope; }"})
    said = cubuild("build", "-j1", cwd=tmp_path, status=1).stderr
    assert said.count("was not declared") == 1
    assert "b.cpp:2" in said
    assert "batch" not in said


def test_a_warning_about_a_renamed_helper_names_its_own_file(tmp_path):
    files = {"a.cpp": "static void step() {}", "b.cpp": "static void step() {}\nint main() {}"}
    said = cubuild("build", "-j1", cwd=write(tmp_path, {**APP, **files})).stderr
    assert re.search(r"^a\.cpp:1:\d+: warning: .*step\(\).* not used", said, re.MULTILINE)
    assert "batch_" not in said


def test_sources_that_only_fail_together_still_build(tmp_path):
    b = 'int u_int = 3;\nint main() { __builtin_printf("%d", u_int); }'  # a type in stdlib.h
    write(tmp_path, {**APP, "a.cpp": "#include <stdlib.h>\nint a;", "b.cpp": b})
    assert "it failed in a batch" in cubuild("build", "-v", "-j1", cwd=tmp_path).stderr
    assert printed(tmp_path) == "3"


def test_a_fresh_checkout_runs_no_compiler_and_shows_the_warnings(tmp_path):
    files = {**APP, "a.cpp": "int a() { int unused; return 0; }", "b.cpp": "int main() {}"}
    said = [cubuild("build", "-j1", cwd=write(tmp_path / n, files)).stderr for n in ("x", "y")]
    for each in said:
        assert re.search(r"^a\.cpp:1:\d+: warning: unused", each, re.MULTILINE)
        assert "batch_" not in each
    assert "compile a.cpp and 1 more (cached)" in said[1]


def test_a_damaged_cache_is_a_miss_and_a_full_one_is_trimmed(tmp_path):
    files = {**APP, "a.cpp": '#include <cstdio>\nint main() { std::puts("right"); }'}
    env = {"CUBUILD_CACHE_DIR": tmp_path / "cache"}
    cubuild("build", cwd=write(tmp_path / "first", files), env=env)
    entries = sorted(path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    assert len(entries) == 3
    for index, entry in enumerate(entries):
        entry.write_bytes(entry.read_bytes()[:-9] + b"wrong...\0")
        root = write(tmp_path / str(index), files)
        assert "cached" not in cubuild("build", cwd=root, env=env).stderr
        assert run(root / "build/host/bin/app").stdout == "right\n"
    write(root, {"a.cpp": "int main() {}"})
    cubuild("build", cwd=root, env={**env, "CUBUILD_CACHE_SIZE": "2K"})
    assert sum(p.stat().st_size for p in (tmp_path / "cache").rglob("*") if p.is_file()) <= 2048


def test_a_file_edited_during_its_compile_is_compiled_again(tmp_path):
    """The compiler's wrapper changes the header just after the compiler has read it."""
    script = '#!/bin/sh\ng++ "$@" || exit\ncase "$*" in *-MD*) [ ! -f new ] || mv new v.h;; esac'
    main = '#include <cstdio>\n#include "v.h"\nint main() { std::printf("%d", V); }'
    write(
        tmp_path, {**APP, "cxx": script, "a.cpp": main, "v.h": "#define V 1", "new": "#define V 2"}
    )
    (tmp_path / "cxx").chmod(0o755)
    for value in "12":
        cubuild("build", cwd=tmp_path, env={"CXX": tmp_path / "cxx"})
        assert run(tmp_path / "build/host/bin/app").stdout == value


def test_the_tables_cover_what_the_installed_compilers_declare(tmp_path, host_toolchain):
    write(
        tmp_path,
        {"e.cu": "", "all.cpp": "".join(f"#include <{h}>\n" for h in system_headers.STANDARD)},
    )
    macros = re.findall(
        r"^#define ([A-Z]\w*)", run("g++", "-E", "-dM", tmp_path / "all.cpp").stdout, re.M
    )
    missing = {name for name in macros if not name.startswith("M_")} - system_headers.MACROS
    assert len(missing) < len(macros) / 20  # releases differ a little

    text = run(*host_toolchain.nvcc, "--cuda", "e.cu", "-o", "/dev/stdout", cwd=tmp_path).stdout
    parts = re.findall(
        r'^# \d+ "[^"]*crt/math_functions\.hpp".*\n((?:(?!# \d+ ").*\n)*)', text, re.M
    )
    added = set(re.findall(r"inline [\w ]+? (\w+)\(", "".join(parts)))
    assert "rsqrt" in added
    assert not {name for name in added if not name.startswith("_")} - system_headers.CUDA_MATHS
