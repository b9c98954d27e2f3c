"""A library's users read its headers with the defines that it was compiled with."""

import platform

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


LANES = "#ifndef LANES\n#define LANES 1\n#endif\nstruct S { char a[LANES]; };\n"
MEMBER = "struct alignas(4) S {\n#if %s\n  double more;\n#endif\n  int id;\n};\n"
IN_DEBUG = "#ifdef NDEBUG\n#define IN_DEBUG(x)\n#else\n#define IN_DEBUG(x) x\n#endif\n"
SETTINGS = """
    #ifndef CFG_H
    #define CFG_H
    #include <limits.h>
    #include "wide.h"
    #define hidden 1
    #if INT_MAX > 9 && defined WIDE
    #define LANES 8
    #endif
    typedef int from_cfg;
    #endif
"""


def sizes_and_options(tmp_path, header, keys, *, source="core.cpp", more="", files=None, env=None):
    """Return sizeof(S) in a packaged library and in its user, and the user's options."""
    project = {
        "cubuild.yaml": f"name: p\n{more}\nartifacts:\n"
        f"  core: {{kind: shared, sources: {source}, include: include, {keys}}}\n",
        "include/core.h": f"{header}\nint size();\n",
        source: '#include "core.h"\nint size() { return sizeof(S); }\n',
        "use.cpp": '#include <stdio.h>\n#include "core.h"\n'
        'int main() { int hidden = size(); printf("%d %zu", hidden, sizeof(S)); }\n',
    }
    root = write(tmp_path / "p", {**project, **(files or {})})
    top = unpacked(tmp_path / "top", packaged(root, env=env)["tar"])
    search = {"PKG_CONFIG_PATH": f"{top}/lib/pkgconfig:{tmp_path}"}
    options = run("pkg-config", "--cflags", "--libs", "core", env=search).stdout.split()
    run("g++", "use.cpp", *options, cwd=root)
    return run(root / "a.out").stdout, options


@pytest.mark.parametrize(
    ("header", "define", "size"),
    [
        (MEMBER % "JETSON_BUILD", "JETSON_BUILD", 16),
        (MEMBER % "BUILDING_FOR_ORIN", "BUILDING_FOR_ORIN", 16),
        (MEMBER % "defined FAST_IMPL", "FAST_IMPL", 16),
        (MEMBER % "!defined NDEBUG", "NDEBUG", 4),
        ("#ifndef NDEBUG\n#define CHECKS 1\n#endif\n" + MEMBER % "CHECKS", "NDEBUG", 4),
        (IN_DEBUG + "struct S { public: IN_DEBUG(int owner;) int id; };", "NDEBUG", 4),
        ("#ifdef NDEBUG\ntypedef int S;\n#else\nstruct S { long at; };\n#endif", "NDEBUG", 4),
        ("#if FFT_IMPL == 2\ntypedef double S;\n#else\ntypedef float S;\n#endif", "FFT_IMPL=2", 8),
        ("#include <string>\nstruct S { std::string name; };", "_GLIBCXX_USE_CXX11_ABI=0", 8),
        ("#include <vector>\nstruct S { std::vector<int> v; };", "_GLIBCXX_DEBUG", 56),
    ],
)
def test_a_define_that_changes_a_type(tmp_path, header, define, size):
    assert sizes_and_options(tmp_path, header, f"defines: [{define}]")[0] == f"{size} {size}"


@pytest.mark.parametrize("name", ["BUILDING_CORE", "core_EXPORTS"])
def test_a_define_that_brings_in_the_librarys_internals_stays_private(tmp_path, name):
    header = f'#ifdef {name}\n#include "inner.h"\n#endif\nstruct S {{ char a; }};'
    files = {"include/inner.h": ""}
    sizes, options = sizes_and_options(tmp_path, header, f"defines: [{name}]", files=files)
    assert sizes == "1 1"
    assert f"-D{name}" not in options


@pytest.mark.parametrize(
    ("header", "keys", "forced"),
    [
        (LANES, "cxx: [-include, f.h]", "#define TWICE(x) (2 * (x))\n#define LANES TWICE(4)"),
        (LANES, "cxx: [-include, f.h]", "#pragma once\n#ifndef LANES\n#define LANES 8\n\n#endif"),
        (f'#ifdef D\n#include "d/d.h"\n#endif\n{LANES}', "cxx: [-DD, -Iinclude]", ""),
        (f'#ifdef D\n#include "f.h"\n#endif\n{LANES}', "cxx: [-DD, -I.]", "#define LANES 8"),
        (f"#include <f.h>\n{LANES}", "cxx: [-isystem, .]", "#define LANES 8"),
        (
            f'#ifdef A_IMPL\n#include "d/d.h"\n#else\n#include "f.h"\n#endif\n{LANES}',
            "cxx: [-DA_IMPL, -I.]",
            "",
        ),
        (f'#ifdef USE_A_IMPL\n#include "d/d.h"\n#endif\n{LANES}', "cxx: [-DUSE_A_IMPL]", ""),
        ('#ifndef D\n#include "f.h"\n#endif\ntypedef double S;', "cxx: [-DD, -I.]", ""),
        (
            "#ifdef D\ntypedef double S;\n#ifdef __CUDACC__\n__device__ S f();\n#endif\n"
            "#else\ntypedef float S;\n#endif",
            "cuda: [-DD]",
            "",
        ),
    ],
)
def test_a_macro_that_only_looks_private_is_exported(tmp_path, header, keys, forced):
    files = {"f.h": forced, "include/d/d.h": "#define LANES 8"}
    source, keys = "core.cu" if keys.startswith("cuda") else "core.cpp", f"flags: {{{keys}}}"
    assert sizes_and_options(tmp_path, header, keys, source=source, files=files)[0] == "8 8"


def test_a_c_interface_passes_on_only_the_c_librarys_abi(tmp_path):
    header = """
        #include <sys/types.h>
        struct S {
          off_t at;
        #ifndef NDEBUG
          void check();
        #endif
          INLINE int get() { CHECK(at); return at; }
        };
    """
    header = f"""
        #ifdef NDEBUG
        #define CHECK(x)
        #define INLINE inline
        #else
        #define CHECK(x) do {{ const bool is_fine = x; }} while (0)
        #define INLINE
        #endif
        {header}
    """
    names = "_FILE_OFFSET_BITS=64, _TIME_BITS=64, _GLIBCXX_USE_CXX11_ABI=0, _GNU_SOURCE, NDEBUG"
    _, options = sizes_and_options(tmp_path, header, f"defines: [{names}, EIGEN_DONT_ALIGN]")
    assert [o for o in options if o[:2] == "-D"] == ["-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"]


def test_a_define_that_a_prebuilt_librarys_header_reads(tmp_path):
    sdk = write(tmp_path / "p/sdk", {"include/cam.h": '#include "memory.h"', "lib/c.c": "int c;"})
    write(sdk, {"include/memory.h": LANES})
    run("gcc", "-shared", "c.c", "-o", "libcam.so", cwd=sdk / "lib")
    keys, more = "uses: cam, defines: [LANES=4, hidden]", "requires: {cam: {path: sdk}}"
    assert sizes_and_options(tmp_path, "#include <cam.h>", keys, more=more)[0] == "4 4"
    cubuild("build", cwd=tmp_path / "p")
    assert "LANES=4" in (tmp_path / "p/build/host/pConfig.cmake").read_text()


def test_the_users_define_overrides_that_of_a_library(tmp_path):
    write(tmp_path, {"m.pc": "Name: m\nDescription: m\nVersion: 1\nCflags: -DLANES=4\n"})
    project = "name: p\nrequires: {m: {pkg_config: m}}\nartifacts:\n  app: "
    project += "{kind: executable, sources: a.c, uses: m, flags: {c: [-ULANES, -DLANES=8]}}"
    root = write(tmp_path, {"cubuild.yaml": project, "a.c": "int main(void) { return LANES; }"})
    assert "warning" not in cubuild("build", cwd=root, env={"PKG_CONFIG_PATH": root}).stderr
    run(root / "build/host/bin/app", status=8)


def test_a_define_that_a_system_librarys_header_reads(tmp_path):
    pc = f"Name: m\nDescription: m\nVersion: 1\nCflags: -I{tmp_path}/system\n"
    write(tmp_path, {"m.pc": pc, "system/M/Core": '#include "src/S.h"', "system/M/src/S.h": LANES})
    keys, more = "uses: m, defines: [LANES=4, hidden]", "requires: {m: {pkg_config: m}}"
    env = {"PKG_CONFIG_PATH": tmp_path}
    assert sizes_and_options(tmp_path, "#include <M/Core>", keys, more=more, env=env)[0] == "4 4"


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ("cuda: [-Xcompiler, -DLANES=8]", 8),
        ("cuda: ['--compiler-options=-Wall,-D,LANES=8']", 8),
        ("cuda: ['--define-macro=hidden,LANES=8']", 8),
        ("cuda: [--pre-include, private/cfg.h]", 8),
        ("cxx: ['-Wp,-DLANES=8']", 8),
        ("cxx: ['@options.txt']", 8),
        ("cxx: [-Iprivate, -include, cfg.h]", 8),
        ("cxx: [-DLANES=8, -ULANES]", 1),
        ("cxx: ['-DLANES=(8)', -U, LANES]", 1),
        ("cxx: [-ULANES, -DLANES=8]", 8),
        ("cuda: [-U, LANES, -DLANES=8]", 8),
        ("cxx: [-O2], c: [-DLANES=8]", 1),
    ],
)
def test_a_define_in_any_kind_of_flag(tmp_path, flags, size):
    files = {
        "options.txt": "-D LANES=8",
        "private/cfg.h": SETTINGS,
        "private/wide.h": "#define WIDE",
    }
    source = "core.cu" if flags.startswith("cuda") else "core.cpp"
    sizes, _ = sizes_and_options(tmp_path, LANES, f"flags: {{{flags}}}", source=source, files=files)
    assert sizes == f"{size} {size}"


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ('#ifdef CONFIGURED\n#include "inner.h"\n#endif', "cxx: [-Iprivate, -DCONFIGURED]"),
        (
            "#ifdef GPU\n#define HD __host__\n#else\n#define HD\n#endif\nHD int f();",
            "cuda: [-DGPU]",
        ),
        (
            "#ifndef LOG\n#define LOG(x)\n#endif\ninline void f() { LOG(1); }",
            "cxx: [-include, private/inner.h]",
        ),
    ],
)
def test_no_macro_is_exported_with_which_users_cannot_compile(tmp_path, header, keys):
    files = {"private/inner.h": "void log_it(int);\n#define LOG(x) log_it(x)"}
    source = "core.cu" if keys.startswith("cuda") else "core.cpp"
    header, keys = f"{header}\n{LANES}", f"flags: {{{keys}}}"
    assert sizes_and_options(tmp_path, header, keys, source=source, files=files)[0] == "1 1"


@pytest.mark.parametrize(
    ("start", "value"), [("", ""), ("#pragma once", ""), ("#include <stdint.h>", " 1")]
)
def test_a_forced_header_can_still_be_included(tmp_path, start, value):
    text = SETTINGS.replace("hidden", "OTHER").replace("define CFG_H", f"define CFG_H{value}")
    files = {"include/cfg.h": start + text, "include/wide.h": "#define WIDE"}
    header = f'#include "cfg.h"\n{LANES}from_cfg f();'
    keys = "flags: {cxx: [-include, include/cfg.h]}"
    assert sizes_and_options(tmp_path, header, keys, files=files)[0] == "8 8"


def test_the_build_folder_gives_users_the_flags_folders_that_a_header_needs(tmp_path):
    text = PROJECT["cubuild.yaml"].replace("[-DPADDED]", "[-Iconfig, -Iprivate]")
    header = '#include "padding.h"\n' + PROJECT["include/grid.h"]
    files = {"config/padding.h": "#define PADDED", "private/stdio.h": "#error"}
    root = write(
        tmp_path / "p", {**PROJECT, **files, "cubuild.yaml": text, "include/grid.h": header}
    )
    cubuild("build", cwd=root)
    assert output_with_cmake(tmp_path / "user", root / "build/host") == "120 120"


@pytest.mark.parametrize(
    ("header", "flag", "is_passed"),
    [
        (MEMBER % "defined _OPENMP", "-fopenmp", True),
        (f"#ifdef _OPENMP\n#define LANES 16\n#endif\n{LANES}", "-fopenmp", True),
        (
            "struct S { char a[16]; void f() {\n#ifdef _OPENMP\nint n;\n#endif\n} };",
            "-fopenmp",
            False,
        ),
    ],
)
def test_an_option_that_decides_a_type_is_passed_on(tmp_path, header, flag, is_passed):
    sizes, options = sizes_and_options(tmp_path, header, f"flags: {{cxx: [{flag}]}}")
    assert (sizes, flag in options) == ("16 16", is_passed)


def test_cmake_passes_on_an_option_from_the_build_folder(tmp_path):
    files = {name: text.replace("-DPADDED", "-fopenmp") for name, text in PROJECT.items()}
    files["include/grid.h"] = files["include/grid.h"].replace("PADDED", "_OPENMP")
    cubuild("build", cwd=write(tmp_path / "p", files))
    assert output_with_cmake(tmp_path / "user", tmp_path / "p/build/host") == "120 120"


@pytest.mark.parametrize(
    ("header", "flag"),
    [
        ("enum S { one };", "-fshort-enums"),
        ("struct S { char a; int b; };", "-fpack-struct=2"),
        (MEMBER % "__cpp_exceptions", "-fno-exceptions"),
    ],
)
def test_an_option_that_changes_all_code_is_demanded(tmp_path, host_toolchain, header, flag):
    with pytest.raises(AssertionError, match=f"library core need the option {flag}"):
        sizes_and_options(tmp_path, header, f"flags: {{cxx: [{flag}]}}")
    search = {"PKG_CONFIG_PATH": next(tmp_path.glob("top/**/pkgconfig"))}
    options = run("pkg-config", "--cflags", "--libs", "core", env=search).stdout.split()
    run("g++", "use.cpp", flag, *options, cwd=tmp_path / "p")
    assert len(set(run(tmp_path / "p/a.out").stdout.split())) == 1
    cflags = run("pkg-config", "--cflags", "core", env=search).stdout.split()
    nvcc = (*host_toolchain.nvcc, "-x", "cu", "-c", "use.cpp", *cflags)
    run(*nvcc, f"-Xcompiler={flag}", cwd=tmp_path / "p")
    assert f"need the option {flag}" in run(*nvcc, cwd=tmp_path / "p", status=1).stderr


@pytest.mark.parametrize(
    ("header", "flag"),
    [
        ("#ifdef _OPENMP\nstruct Lock { int id; };\n#endif", "-fopenmp"),
        (
            "#if __SSE2__ || __ARM_NEON\nusing V = long;\n#else\nusing V = int;\n#endif",
            "-march=native",
        ),
        ("// Takes an Eigen::Matrix too.", "-march=native"),
        (
            "struct T {\n#ifdef __FAST_MATH__\nstatic const int is_fast = 1;\n#endif\n};",
            "-ffast-math",
        ),
        ("enum class E { a }; enum F : int { b };", "-fshort-enums"),
    ],
)
def test_an_option_that_changes_no_type_stays_private(tmp_path, header, flag):
    header += "\nstruct S { int id; };"
    sizes, options = sizes_and_options(tmp_path, header, f"flags: {{cxx: [{flag}]}}")
    assert sizes == "4 4"
    assert [each for each in options if each.startswith(("-m", "-f", "-D", "-include"))] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs AVX")
@pytest.mark.parametrize(
    ("keys", "size"), [("", 32), (", defines: {EIGEN_MAX_STATIC_ALIGN_BYTES: 16}", 16)]
)
def test_eigen_is_aligned_by_defines_which_nvcc_takes(tmp_path, keys, size):
    eigen = """// This file is part of Eigen
        #if !defined EIGEN_MAX_STATIC_ALIGN_BYTES && defined __AVX__
        #define EIGEN_MAX_STATIC_ALIGN_BYTES 32
        #elif !defined EIGEN_MAX_STATIC_ALIGN_BYTES
        #define EIGEN_MAX_STATIC_ALIGN_BYTES 16
        #endif
        namespace Eigen { struct Matrix { alignas(EIGEN_MAX_STATIC_ALIGN_BYTES) char a; }; }
    """
    header = "#include <Eigen/Core>\nstruct S { Eigen::Matrix pose; };"
    keys, files = f"flags: {{cxx: [-mavx]}}{keys}", {"include/Eigen/Core": eigen}
    sizes, options = sizes_and_options(tmp_path, header, keys, files=files)
    assert (sizes, "-mavx" in options) == (f"{size} {size}", False)


def test_users_get_what_native_meant_in_the_build(tmp_path):
    header = MEMBER % "__SSE4_2__ || __ARM_FEATURE_CRC32"
    sizes, options = sizes_and_options(tmp_path, header, "flags: {cxx: [-march=native]}")
    assert sizes == "16 16"
    assert "-march=native" not in options


@pytest.mark.parametrize(
    "setting",
    ["""defines: {CONFIG: '"wide.h"', WIDE: 1}""", """flags: {c: ['-DCONFIG="wide.h"', -DWIDE]}"""],
)
def test_a_header_that_only_a_define_names_reaches_the_users(tmp_path, setting):
    files = {
        "cubuild.yaml": f"""
            name: grid
            artifacts:
              core: {{kind: static, sources: src/core.c, {setting}}}
        """,
        "src/core.c": '#include "grid.h"\nint grid_size(void) { return sizeof(struct grid); }',
        "src/grid.h": "#include CONFIG\nstruct grid { char cells[CELLS]; }; int grid_size(void);",
        "src/wide.h": "#ifdef WIDE\n#define CELLS 9\n#else\n#define CELLS 7\n#endif",
        "src/unused.h": "",
    }
    root = write(tmp_path / "grid", files)
    package = unpacked(tmp_path / "top", packaged(root)["tar"])
    assert {each.name for each in package.rglob("include/**/*.h")} >= {"grid.h", "wide.h"}
    assert not list(package.rglob("unused.h"))
    assert output_with_cmake(tmp_path / "packaged", package) == "9 9"
    cubuild("build", cwd=root)
    assert output_with_cmake(tmp_path / "built", root / "build/host") == "9 9"


def test_a_forced_header_with_a_secret_gives_macros_only_if_named(tmp_path):
    project = """
        name: p
        artifacts: {l: {kind: static, sources: l.c, include: api, flags: {c: [-include, all.h]}}}
    """
    token = f"hf_{'aB' * 17}"
    files = {"all.h": '#include "login.h"\n#define N 3', "login.h": f'#define T "{token}"'}
    write(tmp_path, {**files, "cubuild.yaml": project, "l.c": "int l;", "api/l.h": "int n[N];"})

    def exported():
        return run("tar", "-xOf", packaged(tmp_path)["tar"], "--wildcards", "*_defines.h").stdout

    assert exported() == "#define N 3\n"
    write(tmp_path, {"api/l.h": "char t[] = T;"})
    assert "need T from login.h, which holds" in cubuild("package", cwd=tmp_path, status=2).stderr
    write(tmp_path, {"cubuild.yaml": project + "    package: {headers: [api, login.h]}"})
    assert token in exported()
