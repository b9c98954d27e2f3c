"""`kind: cmake`: here, cross-compiled, in a bundle, in a package and on the emulated board."""

import json
import os
import re
import shutil
import tarfile

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.board import board  # noqa: F401
from tests.rigs.build_tools import pip_folder
from tests.smoke_projects import results, verdicts

ORIN = "orin-jp6.2"
# It names other GPUs, and the CPU that it is built on.
CUDA = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        set(CMAKE_CUDA_ARCHITECTURES 30 120)
        project(scale CUDA)
        add_executable(app main.cu)
        target_compile_options(app PRIVATE -Xcompiler=-march=native)
        enable_testing()
        add_test(NAME kernel COMMAND app)
    """,
    "main.cu": "__global__ void scale(int *x) { *x *= 2; }\nint main() {}",
}
PLAIN = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(words C)
        set(WORD plain CACHE STRING "")
        configure_file(word.h.in word.h)
        add_library(word SHARED word.c)
        target_include_directories(word PRIVATE ${PROJECT_BINARY_DIR})
        set_target_properties(word PROPERTIES VERSION 1.2.3 SOVERSION 1)
        add_executable(say say.c)
        add_executable(other say.c)
        target_link_libraries(say word)
        target_link_libraries(other word)
        if(INSTALLS)
          install(TARGETS say word)
          install(FILES note.txt DESTINATION share/words)
          install(FILES note.txt DESTINATION ${PROJECT_SOURCE_DIR}/absolute)
        endif()

        enable_testing()
        add_test(NAME reads COMMAND say ${PROJECT_SOURCE_DIR}/note.txt)
        add_test(NAME relative COMMAND say note.txt WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
        add_test(NAME copied COMMAND say copy.txt)
        add_test(NAME setup COMMAND cp ${PROJECT_SOURCE_DIR}/note.txt copy.txt)
        add_test(NAME inverted COMMAND say absent)
        add_test(NAME skipped COMMAND say absent)
        add_test(NAME broken COMMAND say absent)
        add_test(NAME off COMMAND say absent)
        set_tests_properties(reads relative PROPERTIES PASS_REGULAR_EXPRESSION "a {note}")
        set_tests_properties(copied PROPERTIES FIXTURES_REQUIRED copy)
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP copy)
        set_tests_properties(inverted PROPERTIES WILL_FAIL ON)
        set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 4)
        set_tests_properties(off PROPERTIES DISABLED ON)
    """,
    "word.h.in": '#define WORD "@WORD@"',
    "word.c": '#include "word.h"\nconst char *word(void) { return WORD; }',
    "say.c": """
        #include <stdio.h>
        const char *word(void);
        int main(int count, char **words) {
            char line[99];
            FILE *file = count > 1 ? fopen(words[1], "r") : NULL;
            puts(file ? fgets(line, sizeof line, file) : word());
            return count > 1 && !file ? 4 : 0;
        }
    """,
    "note.txt": "a {note}",
    ".env": "API_TOKEN=0123456789abcdef0123456789abcdef",
}
VERDICTS = {
    **dict.fromkeys(("reads", "relative", "setup", "copied", "inverted"), "pass"),
    "skipped": "not run",
    "broken": "fail",
}


def plain(root, keys="", rest=""):
    project = f"name: words\nartifacts:\n  words: {{kind: cmake, path: ., {keys}}}\n{rest}"
    return write(root, {"cubuild.yaml": project} | ({} if root.exists() else PLAIN))


def build(root, *arguments, **options):
    return json.loads(cubuild(*(arguments or ["build"]), "--json", cwd=root, **options).stdout)


def unpacked(archive, folder):
    with tarfile.open(archive) as members:
        members.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top


def test_an_untouched_project_is_imported_and_cross_compiled(tmp_path):
    root = write(tmp_path / "a project", CUDA)
    cubuild("import", ".", cwd=root)
    env = {"CUBUILD_CACHE_DIR": tmp_path / "cache"}
    assert list(build(root, "cross", "-t", ORIN, env=env)["artifacts"]) == ["app"]
    program = root / f"build/{ORIN}/bin/app"
    assert "sm_87\n" in cubuild("inspect", program, "-t", ORIN).stdout
    assert any((tmp_path / "cache").iterdir()), "nvcc ran behind the launcher"

    before = program.stat().st_mtime_ns
    (found,) = results("-t", ORIN, cwd=root, env=env, status=3)
    assert verdicts(found) == {"bin/app": "loads", "kernel": "not run"}
    assert program.stat().st_mtime_ns == before


def test_exec_gives_the_launcher_and_a_library_that_is_absent_is_sought_once(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p CXX)
        find_package(CUDAToolkit REQUIRED)
        find_package(CUDAToolkit REQUIRED)
        if(TARGET CUDA::cufft OR NOT TARGET CUDA::cublas_static)
          message(FATAL_ERROR "wrong targets")
        endif()
        message(STATUS "[${CUDA_cufft_LIBRARY}] $ENV{CMAKE_CUDA_COMPILER_LAUNCHER}")
    """
    command = ("exec", "-t", ORIN, "--uses", "cublas", "--", "cmake", "-B", "b")
    done = cubuild(*command, cwd=write(tmp_path, {"CMakeLists.txt": lists}))
    assert re.search(r"\[\] .*launcher\.py", done.stdout)


def test_products_follow_the_options_and_the_sources(tmp_path):
    root, folder = plain(tmp_path / "p"), tmp_path / "p/build/host"
    assert [*build(root)["artifacts"]] == ["other", "say", "libword.so.1"]
    assert build(root)["ran"] == []

    text = "a;b ${c} d'e"
    plain(root, f'cmake_targets: say, options: {{INSTALLS: on, WORD: "{text}"}}')
    assert cubuild("run", cwd=root).stdout == f"{text}\n"
    assert not (folder / "bin/other").exists()
    assert "[$ORIGIN/../lib]" in run("readelf", "-d", folder / "bin/say").stdout

    plain(root, "options: {INSTALLS: on}")
    (archive, *_) = cubuild("package", cwd=root).stdout.split()
    top = unpacked(root / archive, tmp_path / "package")
    cubuild("clean", cwd=root)
    assert sorted(os.listdir(root)) == sorted([*PLAIN, "cubuild.yaml"])
    assert os.listdir(top / "bin") == ["say"]
    assert run(top / "bin/say").stdout == "plain\n"
    assert (top / "share/words/note.txt").is_file()


CHANGING = {
    "cubuild.yaml": "name: p\nartifacts:\n  p: {kind: cmake, path: p}",
    "p/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        set(LEVEL 1 CACHE STRING "")
        file(GLOB sources *.c)
        add_executable(app ${sources})
        file(STRINGS "${PROJECT_SOURCE_DIR}/OFFSET" OFFSET)
        target_compile_definitions(app PRIVATE LEVEL=${LEVEL}+${OFFSET})
        target_include_directories(app PRIVATE first second)
    """,
    "p/main.c": """
        #include <stdio.h>
        #include <size.h>
        #if __has_include("local.h")
        #include "local.h"
        #endif
        int main() { printf("%d %d a", LEVEL, SIZE); }
    """,
    "p/second/size.h": "#define SIZE 1",
    "p/OFFSET": "0",
}


@pytest.mark.parametrize("in_bundle", [False, True])
def test_changes_that_cmake_misses_are_built(tmp_path, host_toolchain, in_bundle):
    root = write(tmp_path / "project", CHANGING)

    def after(files):
        for name in write(root, files) and files:
            os.utime(root / name, (1e9, 1e9))  # as `mv`, `cp -p` and `tar` leave it
        if not in_bundle:
            build(root)
            return run(root / "build/host/bin/app").stdout
        cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
        top = unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
        run("make", "SM=90", cwd=top, env={"NVCC": host_toolchain.nvcc[0]})
        return run(top / "bin/app").stdout

    assert after({}) == "1 1 a"
    assert after({"p/main.c": CHANGING["p/main.c"].replace("%d a", "%d b")}) == "1 1 b"
    assert after({"p/second/size.h": "#define SIZE 2"}) == "1 2 b"
    plugin = '#include <stdio.h>\n__attribute__((constructor)) void f() { printf("+"); }'
    assert after({"p/first/size.h": "#define SIZE 3", "p/plugin.c": plugin}) == "+1 3 b"
    lists = CHANGING["p/CMakeLists.txt"].replace("LEVEL 1", "LEVEL 2")
    assert after({"p/CMakeLists.txt": lists}) == "+2 3 b"
    assert after({"p/OFFSET": "5"}) == "+7 3 b"
    assert after({"p/local.h": "#undef SIZE\n#define SIZE 4"}) == "+7 4 b"


def test_what_a_configuration_wrote_or_read_is_as_in_a_clean_build(tmp_path):
    root = write(tmp_path, {**CHANGING, "p/size.in": "#define SIZE 2"})
    lists = CHANGING["p/CMakeLists.txt"].replace("first", "${PROJECT_BINARY_DIR}")

    def size(lines, files=()):
        write(root, {"p/CMakeLists.txt": lists + lines, **dict(files)})
        assert "CMake Warning" not in cubuild("build", cwd=root).stderr
        return run(root / "build/host/bin/app").stdout.split()[1]

    assert size("") == "1"
    assert size("configure_file(size.in size.h)") == "2"
    assert size('file(WRITE ${PROJECT_BINARY_DIR}/note "[;]]")') == "1"
    rule = "add_custom_command(OUTPUT size.h COMMAND cp ${PROJECT_SOURCE_DIR}/size.in size.h)"
    assert size(f"{rule}\ntarget_sources(app PRIVATE size.h)") == "2"
    assert size("") == "1"
    copy = "file(COPY third/ DESTINATION .)"
    assert size(copy, {"p/third/size.h": "#define SIZE 3"}) == "3"
    assert size(copy, {"p/third/size.h": "#define SIZE 4"}) == "4"

    script = "execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/size.sh OUTPUT_FILE ${out})"
    script = f"set(out ${{PROJECT_BINARY_DIR}}/size.h)\n{script}"
    assert size(script, {"p/size.sh": "echo '#define SIZE 5'"}) == "5"
    assert size(script, {"p/size.sh": "echo '#define SIZE 6'"}) == "6"

    count = """
        execute_process(COMMAND git rev-list --count HEAD OUTPUT_VARIABLE count)
        file(WRITE ${PROJECT_BINARY_DIR}/size.h "#define SIZE ${count}")
    """
    run("git", "init", cwd=root)
    for commits in "12":
        identity = ("-c", "user.name=a", "-c", "user.email=a@example.org")
        run("git", *identity, "commit", "--allow-empty", "-m", commits, cwd=root)
        assert size(count) == commits

    assert size("configure_file(size.in size.h)") == "2"
    write(root, {"p/CMakeLists.txt": f"{lists}\n\nconfigure_file(size.in size.h)", "p/new.txt": ""})
    assert build(root)["ran"] == ["Linking C executable app"]


UNDECLARED = {
    "cubuild.yaml": "name: p\nartifacts:\n  p: {kind: cmake, path: p}",
    "p/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        set(here ${PROJECT_SOURCE_DIR})
        include(ExternalProject)
        ExternalProject_Add(part SOURCE_DIR ${here}/part BINARY_DIR part INSTALL_COMMAND ""
          BUILD_BYPRODUCTS part/libpart.a)
        add_custom_command(OUTPUT made.h COMMAND sh ${here}/make.sh > made.h)
        file(WRITE ${PROJECT_BINARY_DIR}/other/made.h "")
        find_path(FOUND found.h PATHS ${here}/new ${here}/old)
        file(GLOB common ../common/*.c)
        link_directories(vendor)
        add_executable(app main.c made.h ${common})
        add_dependencies(app part)
        target_include_directories(app PRIVATE ${PROJECT_BINARY_DIR} ${FOUND})
        target_compile_options(app PRIVATE -Wa,-I${here} -DNUMBER=0$ENV{BUILD_NUMBER})
        target_link_libraries(app vendor ${PROJECT_BINARY_DIR}/part/libpart.a)
        add_custom_command(TARGET app POST_BUILD
          COMMAND ${CMAKE_COMMAND} -E copy_directory ${here}/data data)
    """,
    "p/main.c": r"""
        #include <stdio.h>
        #include <found.h>
        #include <made.h>
        #include <other/made.h>
        asm(".data; table: .incbin \"table\"; .text");
        extern char table[];
        extern int part, vendor;
        int main() { printf("%d%c%d%d%d%d", MADE, *table, part, vendor, FOUND, NUMBER); }
    """,
    "p/part/CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(part C)\n"
    "add_library(part part.c)",
    "p/old/found.h": "#define FOUND 1",
    "p/old/COLCON_IGNORE": "",
}


@pytest.mark.parametrize("in_bundle", [False, True])
def test_inputs_that_a_project_does_not_declare_are_followed(tmp_path, host_toolchain, in_bundle):
    root = write(tmp_path / "project", UNDECLARED)
    top = tmp_path / "there/p" if in_bundle else root / "build/host"
    data = top / "obj/p.aux/build/data"

    def set_inputs(value):
        files = {"make.sh": f"echo '#define MADE {value}'", "table": value, "data/a": value}
        write(root / "p", {**files, "part/part.c": f"int part = {value};", "vendor/note": ""})
        write(tmp_path, {"v.c": f"int vendor = {value};"})
        run("sh", "-c", "cc -c v.c && ar rcs project/p/vendor/libvendor.a v.o", cwd=tmp_path)

    def output(**env):
        if in_bundle:
            cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
            unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
            run("make", "SM=90", cwd=top, env={"NVCC": host_toolchain.nvcc[0], **env})
        else:
            cubuild("build", cwd=root, env=env)
        return run(top / "bin/app").stdout

    set_inputs("1")
    assert output() == "111110"
    set_inputs("2")
    assert (output(), (data / "a").read_text()) == ("222210", "2")
    if not in_bundle:
        assert build(root)["ran"] == []
        write(root, {"p/new/found.h": "#define FOUND 2"})
        assert output() == "222220"
        extra = "extern int part; __attribute__((constructor)) void f() { part = 3; }"
        write(root, {"common/extra.c": extra})
        assert output() == "223220"
        (root / "p/data/a").rename(root / "p/data/b")
        assert (output(), os.listdir(data)) == ("223220", ["b"])
    assert output(BUILD_NUMBER="4")[-1] == "4"


def test_an_empty_variable_differs_from_an_unset_one(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        add_executable(app main.c)
        if(DEFINED ENV{FAST})
          target_compile_options(app PRIVATE -DFAST)
        endif()
    """
    main = "int main() {\n#ifdef FAST\nreturn 3;\n#endif\n}"
    project = "name: p\nartifacts: {p: {kind: cmake, path: .}}"
    write(tmp_path, {"cubuild.yaml": project, "CMakeLists.txt": lists, "main.c": main})
    for env, status in (({}, 0), ({"FAST": ""}, 3)):
        cubuild("build", cwd=tmp_path, env=env)
        run(tmp_path / "build/host/bin/app", status=status)


UNSEEN_LISTS = """
    cmake_minimum_required(VERSION 3.18)
    project(p C)
    add_custom_command(OUTPUT made.h COMMAND sh make.sh >${PROJECT_BINARY_DIR}/made.h
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools)
    execute_process(COMMAND sh ask.sh WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE ASKED)
    include(CheckSymbolExists)
    set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR})
    check_symbol_exists(API2 sdk.h IS_NEW)
    include(FetchContent)
    FetchContent_Declare(packed URL ${PROJECT_SOURCE_DIR}/packed.tar)
    FetchContent_MakeAvailable(packed)
    find_package(PkgConfig)
    pkg_check_modules(MODULE REQUIRED module)
    find_package(found REQUIRED)
    add_executable(app main.c made.h)
    target_include_directories(app PRIVATE ${PROJECT_BINARY_DIR} ${packed_SOURCE_DIR})
    target_include_directories(app SYSTEM PRIVATE $ENV{LINKED})
    target_compile_definitions(app PRIVATE ASKED=${ASKED} CHECKED=1+0${IS_NEW} FOUND=${VALUE})
    target_compile_options(app PRIVATE ${MODULE_CFLAGS} @${PROJECT_SOURCE_DIR}/flags.rsp)
"""
UNSEEN_MAIN = """
    #include <stdio.h>
    #include <linked.h>
    #include "made.h"
    #include "packed.h"
    #include "sdk.h"
    int values[] = {MADE, ASKED, CHECKED, PACKED, FLAG, MODULE, FOUND, LINKED};
    int main() { for (int i = 0; i < 8; ++i) printf("%d", values[i]); }
"""


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
@pytest.mark.parametrize("in_bundle", [False, True])
def test_what_scripts_checks_and_searches_read_is_followed(tmp_path, host_toolchain, in_bundle):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: .}}",
        "CMakeLists.txt": UNSEEN_LISTS,
        "main.c": UNSEEN_MAIN,
        "tools/make.sh": "echo run >>log; echo \\#define MADE $(cat size.h)$(cat more/*)",
        "tools/more/a": "",
        "ask.sh": "cat answer",
    }
    root, outside = write(tmp_path / "project", files), tmp_path / "outside"
    top = tmp_path / "there/p" if in_bundle else root / "build/host"
    env = {"PKG_CONFIG_PATH": str(outside), "LINKED": str(outside / "link")}

    def pack(n):
        write(outside, {"packed.h": f"#define PACKED {n}"})
        run("tar", "cf", root / "packed.tar", "packed.h", cwd=outside)

    def choose_package(n):
        write(outside, {f"{n}/foundConfig.cmake": f"set(VALUE {n})"})
        env["found_ROOT"] = str(outside / str(n))

    def point_link(n):
        write(outside, {f"{n}/linked.h": f"#define LINKED {n}"})
        run("ln", "-sfn", str(n), "link", cwd=outside)

    module = "Name: m\nDescription: m\nVersion: 1\nCflags: -DMODULE="
    changes = [
        lambda n: write(root, {"tools/size.h": str(n)}),
        lambda n: write(root, {"answer": str(n)}),
        lambda n: write(root, {"sdk.h": f"#define API{n} 1"}),
        pack,
        lambda n: write(root, {"flags.rsp": f"-DFLAG={n}"}),
        lambda n: write(outside, {"module.pc": f"{module}{n}\n"}),
        choose_package,
        point_link,
    ]

    def output():
        if in_bundle:
            cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
            unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
            run("make", "SM=90", cwd=top, env={"NVCC": host_toolchain.nvcc[0], **env})
        else:
            cubuild("build", cwd=root, env=env)
        return run(top / "bin/app").stdout

    for change in changes:
        change(1)
    assert output() == "1" * len(changes)
    for count, change in enumerate(changes, 1):
        change(2)
        assert output() == ("2" * count).ljust(len(changes), "1")
    write(root, {"tools/more/b": "3"})
    assert output().startswith("23")
    log = (top / "src" if in_bundle else root) / "tools/log"
    runs = log.read_text()
    assert output() and log.read_text() == runs
    if not in_bundle:
        write(root, {"main.c": UNSEEN_MAIN + "int unused;"})
        said = cubuild("build", cwd=root, env=env).stderr
        assert "[2/2]" in said and "configuring" not in said


def test_a_prebuilt_library_is_found_and_followed(tmp_path, host_toolchain):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        find_library(CAM cam REQUIRED)
        find_path(CAM_INCLUDE cam.h REQUIRED)
        add_executable(app main.c)
        target_include_directories(app PRIVATE ${CAM_INCLUDE} SYSTEM_FOLDER)
        target_link_libraries(app ${CAM})
    """
    files = {
        "cubuild.yaml": "name: p\nartifacts:\n  p: {kind: cmake, path: p, uses: cam}\n"
        "requires: {cam: {path: sdk}}",
        "p/CMakeLists.txt": lists.replace("SYSTEM_FOLDER", str(tmp_path / "system")),
        "p/main.c": "#include <cam.h>\n#include <base.h>\nint main() { return cam() + BASE; }",
        "sdk/include/cam.h": "int cam(void);",
    }
    root = write(tmp_path / "project", files)
    for cam, base in ((1, 10), (2, 10), (2, 20)):
        write(tmp_path, {"cam.c": f"int cam(void) {{ return {cam}; }}"})
        write(tmp_path, {"system/base.h": f"#define BASE {base}"})
        run("gcc", "-c", "cam.c", cwd=tmp_path)
        run("ar", "rcs", root / "sdk/libcam.a", "cam.o", cwd=tmp_path)
        for file in (root / "sdk/libcam.a", tmp_path / "system/base.h"):
            os.utime(file, (1e9, 1e9 + base))
        cubuild("run", cwd=root, status=cam + base)
        cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
        top = unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
        run("make", "SM=90", cwd=top, env={"NVCC": host_toolchain.nvcc[0]})
        run(top / "bin/app", status=cam + base)


def test_a_prebuilt_library_loads_another_beside_it(tmp_path):
    lists = "find_library(CAM cam)\nadd_executable(app main.c)\ntarget_link_libraries(app ${CAM})"
    files = {
        "cubuild.yaml": "name: p\nartifacts:\n  p: {kind: cmake, path: p, uses: cam}\n"
        "requires: {cam: {path: sdk}}",
        "p/CMakeLists.txt": f"cmake_minimum_required(VERSION 3.18)\nproject(p C)\n{lists}",
        "p/main.c": "int cam(void);\nint main() { return cam(); }",
        "sdk/cam.c": "int base(void);\nint cam(void) { return base(); }",
        "sdk/base.c": "int base(void) { return 3; }",
    }
    sdk = write(tmp_path, files) / "sdk"
    for name, needs in (("base", ()), ("cam", ("libbase.so",))):
        library = f"lib{name}.so"
        run("gcc", "-shared", f"{name}.c", *needs, f"-Wl,-soname,{library}", "-o", library, cwd=sdk)
    build(tmp_path)
    run(tmp_path / "build/host/bin/app", status=3)


def test_the_compilers_variables_and_no_batch_count(tmp_path):
    files = {**CHANGING, "a/size.h": "#define SIZE 4", "b/size.h": "#define SIZE 5"}
    del files["p/second/size.h"]
    root = write(tmp_path, files)
    for folder, expected in (("a", "1 4 a"), ("b", "1 5 a")):
        build(root, "build", "--no-batch", env={"CPATH": root / folder})
        assert run(root / "build/host/bin/app").stdout == expected
    assert "launcher.py" not in (root / "build/host/obj/p.aux/configured").read_text()


def test_ctest_runs_here_with_fetched_tools(tmp_path):
    root = plain(tmp_path / "p", rest="tests: {own: {run: [say], expect: {stdout: plain}}}")
    too_old = write(tmp_path / "old", dict.fromkeys(("cmake", "ninja"), "#!/bin/sh\necho 1.2"))
    for tool in too_old.iterdir():
        tool.chmod(0o755)
    env = {"PATH": f"{too_old}:{os.environ['PATH']}"}
    (found,) = results(cwd=root, env=env, status=1)
    assert verdicts(found) == {"own": "pass", **VERDICTS}
    assert all(f"package: {n}" in (root / "cubuild.lock").read_text() for n in ("cmake", "ninja"))

    (found,) = results("copied", "--locked", cwd=root, env=env)
    assert list(verdicts(found)) == ["setup", "copied"]


def test_ctest_runs_the_tests_of_this_build_type_and_of_these_targets(tmp_path, host_toolchain):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        add_executable(app main.c)
        add_executable(unit main.c)
        enable_testing()
        add_test(NAME smoke COMMAND app CONFIGURATIONS Release)
        add_test(NAME unit COMMAND unit)
        add_test(by_name unit)
        include(GoogleTest)
        add_executable(found EXCLUDE_FROM_ALL main.c)
        gtest_discover_tests(found)
        add_test(NAME tool COMMAND ${PROJECT_SOURCE_DIR}/tool $<TARGET_FILE:app>)
    """
    root = write(tmp_path / "p", {"CMakeLists.txt": lists, "main.c": "int main() {}"})
    of_others = {"unit": "pass", "by_name": "pass", "found_NOT_BUILT": "not run"}
    for keys, more in (("", of_others), ("cmake_targets: app", {})):
        (found,) = results(cwd=plain(root, keys), status=3)
        assert verdicts(found) == {"smoke": "pass", "tool": "not run", **more}

    cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
    top = unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
    done = run("make", "check", "SM=90", cwd=top, env={"NVCC": host_toolchain.nvcc[0]}, status=2)
    assert "1 tests failed out of 2" in done.stdout
    assert "tool (Not Run)" in done.stdout


def test_files_outside_the_build_folder_stay_and_no_test_passes_unchecked(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        set(EXECUTABLE_OUTPUT_PATH ${PROJECT_SOURCE_DIR}/bin)
        add_executable(app main.c)
        add_executable(tool EXCLUDE_FROM_ALL main.c)
        enable_testing()
        set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${PROJECT_SOURCE_DIR}/found.cmake)
        add_test(setup false)
        add_test(after true)
        add_test(needs true)
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP data)
        set_tests_properties(after PROPERTIES FIXTURES_REQUIRED data)
        set_tests_properties(needs PROPERTIES REQUIRED_FILES absent FIXTURES_SETUP made)
        add_test(NAME old COMMAND tool)
        add_test(later true)
        set_tests_properties(later PROPERTIES FIXTURES_REQUIRED made)
        add_test(NAME mixed COMMAND sh -c "printf a && printf b >&2 && printf c")
        set_tests_properties(mixed PROPERTIES FAIL_REGULAR_EXPRESSION abc)
    """
    files = {"CMakeLists.txt": lists, "main.c": "int main() {}", "found.cmake": ""}
    root = write(tmp_path, {**files, "bin/tool": "mine", "bin/app": "another board's"})
    (root / "bin/tool").chmod(0o755)
    plain(root, rest="tests: {own: {run: app}}")
    (found,) = results(cwd=root, status=1)
    not_run = dict.fromkeys(("after", "needs", "later", "old"), "not run")
    assert verdicts(found) == {"own": "pass", "setup": "fail", "mixed": "fail", **not_run}
    assert (root / "bin/tool").read_text() == "mine"
    assert os.listdir(root / "build/host/bin") == ["app"]

    write(root, {"found.cmake": "message(FATAL_ERROR discovery)"})
    assert "could not list the tests" in cubuild("test", cwd=root, status=1).stderr


def test_ctest_runs_on_a_board_without_cmake(board, tmp_path):  # noqa: F811
    root = plain(tmp_path / "p")
    (found,) = results("-t", "thor-jp7.0", "--ssh", board.ssh, cwd=root, env=board.env, status=1)
    assert verdicts(found) == VERDICTS
    assert not list(board.files.rglob(".env"))

    refused = board.cubuild("build", "--on-board", "--ssh", board.ssh, cwd=root, status=3)
    assert "CMake 3.20 or newer was not found" in refused.stderr


def test_a_board_builds_it(board, tmp_path):  # noqa: F811
    for_board = ("--platform=manylinux2014_aarch64", "--only-binary=:all:")
    wheel = pip_folder("cmake-3.20-aarch64", *for_board, "cmake==3.20.*")
    shutil.copytree(wheel / "cmake/data", board.root / "opt/cmake")
    board.add_tool("cmake", 'exec /opt/cmake/bin/cmake "$@"')
    root = plain(tmp_path / "p", "cmake_targets: say")
    (found,) = results("reads", "--on-board", "--ssh", board.ssh, cwd=root, env=board.env)
    assert verdicts(found) == {"reads": "pass"}
    assert len(list(root.glob("build/*/bin/say"))) == 1


def test_a_bundle_builds_for_the_receivers_gpu_and_sees_a_newer_bundle(tmp_path, host_toolchain):
    toolkit = {"NVCC": host_toolchain.nvcc[0]}
    root = write(tmp_path / "p", {**CUDA, ".env": PLAIN[".env"]})
    cubuild("import", "CMakeLists.txt", cwd=root)
    cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
    top = unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
    assert not list(top.rglob(".env"))
    assert "100% tests passed" in run("make", "check", "SM=90", cwd=top, env=toolkit).stdout
    assert "sm_90\n" in cubuild("inspect", top / "bin/app").stdout

    write(root, {"main.cu": "int main() { return 7; }"})
    cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
    unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
    run("make", "-j2", "install", "SM=90", f"PREFIX={tmp_path}/prefix", cwd=top, env=toolkit)
    run(tmp_path / "prefix/bin/app", status=7)
    with (top / "src/CMakeLists.txt").open("a") as lists:
        lists.write("\nset_tests_properties(kernel PROPERTIES SKIP_RETURN_CODE 7)")
    check = ("make", "check", "SM=90")
    assert "did not run" in run(*check, cwd=top, env=toolkit, status=2).stderr
    run(*check, "ALLOW_UNCHECKED=1", cwd=top, env=toolkit)
    run("make", "clean", cwd=top)
    assert not (top / "bin/app").exists()


@pytest.mark.parametrize(
    ("line", "keys", "expected"),
    [
        ("find_package(yaml-cpp-x REQUIRED)", "", "requires: {yaml-cpp-x: {apt: PACKAGE}}"),
        ("find_library(DNN cudnn REQUIRED NO_DEFAULT_PATH)", "", "add `uses: [cudnn]` to 'words'"),
        ("find_package(Eigen3 99 REQUIRED)", "", "`requires: {eigen: {apt: libeigen3-dev}}`"),
        ("", "cmake_targets: absent", "has no target 'absent'"),
        ("add_custom_target(Viewer)", "cmake_targets: viewr", "did you mean 'Viewer'?"),
        ("", "", "builds no program or library"),
    ],
)
def test_a_failure_is_explained(tmp_path, line, keys, expected):
    lists = f"cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\n{line}"
    root = plain(write(tmp_path, {"CMakeLists.txt": lists}), keys)
    done = cubuild("build", cwd=root, status=None)
    assert done.returncode
    assert expected in done.stderr
    assert ("CMake Error at CMakeLists.txt:3" in done.stderr) == line.startswith("find_")


def test_a_plug_in_is_a_library_whatever_its_suffix(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(words C)
        add_executable(app main.c)
        add_library(filter MODULE main.c)
        set_target_properties(filter PROPERTIES PREFIX "" SUFFIX .plugin)
    """
    root = plain(write(tmp_path, {"CMakeLists.txt": lists, "main.c": "int main() {}"}))
    cubuild("run", cwd=root)
    (package,) = build(root, "package")["packages"]
    assert {"bin/app", "lib/filter.plugin"} <= set(package["contents"])


def test_what_a_project_reads_outside_its_folder_is_followed(tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        add_custom_command(OUTPUT made.h COMMAND sh make.sh >${PROJECT_BINARY_DIR}/made.h
          WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
        execute_process(COMMAND sh ask.sh WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE A)
        set(SITE 1)
        include(${PROJECT_SOURCE_DIR}/../site.cmake OPTIONAL)
        add_executable(app main.c made.h)
        target_include_directories(app PRIVATE ${PROJECT_BINARY_DIR} ..)
        target_compile_definitions(app PRIVATE ASKED=${A} SITE=${SITE})
    """
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: lib}}",
        "lib/CMakeLists.txt": lists,
        "lib/main.c": '#include <stdio.h>\n#include "made.h"\n'
        "#if __has_include(<sdk/new.h>)\n#define MADE 9\n#endif\n"
        'int main() { printf("%d %d %d", MADE, ASKED, SITE); }',
        "lib/make.sh": "echo run >>../log; echo \\#define MADE $(cat ../../parts/*)",
        "lib/ask.sh": "cat ../answer",
        "../parts/a": "1",
        "answer": "1",
    }
    root = tmp_path / "p"
    root.mkdir()
    for change, expected in (
        (files, "1 1 1"),
        ({"../parts/a": "2"}, "2 1 1"),
        ({"../parts/b": "3"}, "23 1 1"),
        ({"answer": "2"}, "23 2 1"),
        ({"site.cmake": "set(SITE 2)"}, "23 2 2"),
        ({"sdk/new.h": ""}, "9 2 2"),
    ):
        build(write(root, change))
        assert run(root / "build/host/bin/app").stdout == expected
        assert build(root)["ran"] == []


def test_a_bundle_sees_an_outside_header_that_has_include_now_finds(tmp_path, host_toolchain):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: .}}",
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n"
        "add_executable(app main.c)\ninclude_directories($ENV{SDK})",
        "main.c": "int main() {\n#if __has_include(<deep/new.h>)\nreturn 3;\n#endif\n}",
    }
    cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=write(tmp_path / "project", files))
    top = unpacked(tmp_path / "b.tar.gz", tmp_path / "there")
    env = {"NVCC": host_toolchain.nvcc[0], "SDK": str(tmp_path / "sdk")}
    for name, status, compiles in (("old", 0, True), ("other", 0, False), ("new", 3, True)):
        write(tmp_path, {f"sdk/deep/{name}.h": ""})
        assert ("Building C" in run("make", "SM=90", cwd=top, env=env).stderr) == compiles
        run(top / "bin/app", status=status)


def test_a_file_that_only_git_compared_is_no_input(tmp_path):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: lib}}",
        "lib/CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n"
        "execute_process(COMMAND git rev-parse HEAD OUTPUT_QUIET)\n"
        "add_custom_command(OUTPUT main.c COMMAND cp ${PROJECT_SOURCE_DIR}/main.in main.c)\n"
        "add_executable(app main.c)",
        "lib/main.in": "int main() {}",
        "notes": "1",
    }
    root = write(tmp_path, files)
    commit = "git init && git add . && git -c user.name=a -c user.email=a@b commit -m first"
    run("sh", "-c", commit, cwd=root)
    build(write(root, {"notes": "2"}))
    assert build(write(root, {"notes": "3"}))["ran"] == []


def test_a_new_outside_header_rebuilds_only_what_may_find_it(tmp_path):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: lib}}",
        "lib/CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n"
        "add_executable(app main.c other.c)\ninclude_directories(../early ../late)",
        "lib/main.c": "#include <sdk/Core>\nint main() { return N; }",
        "lib/other.c": "int other;",
        "late/sdk/Core": "#define N 1",
        "early/first.h": "",
    }
    probe = "#define NAME <new.h>\n#if __has_include(NAME)\n#define N 3\n#else\n#define N 2\n#endif"
    build(write(tmp_path, files))
    assert build(write(tmp_path, {"early/sdk/unused.h": ""}))["ran"] == []
    for change, status in (({"early/sdk/Core": probe}, 2), ({"late/new.h": ""}, 3)):
        assert "other.c" not in str(build(write(tmp_path, change))["ran"])
        run(tmp_path / "build/host/bin/app", status=status)
