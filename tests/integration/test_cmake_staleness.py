"""Changes that a CMake project's own build misses. Each must reach the program."""

import json
import os
import re

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.cmake import make_bundle, project

COMMIT = "git -c user.name=a -c user.email=a@b commit --allow-empty -m next"
EMBED = '__asm__(".data\\nw: .incbin \\"%s\\"\\n.text"); extern char w[];\n#define N w[2] - 48'
ASK = """
    execute_process(COMMAND sh ask.sh WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE N)
    string(STRIP ${N} N)
    set(DEFAULT ${N} CACHE STRING n)
    add_compile_definitions(N=${DEFAULT})
"""
SDK = "include_directories(own $ENV{SDK}/early $ENV{SDK}/late)"
LIBRARY = "echo 'int N = $N;' >../n.c; gcc -c ../n.c -o ../n.o; ar rc ../sdk/libn.a ../n.o"
PROBE = '#if __has_include("%s")\n#define N 1\n#else\n#define N 2\n#endif'
SHADOW = "[ $N = 1 ] && file=../sdk/late/n.h || file=%s; echo '#define N $N' >$file"
MAKE_HEADER = """
    add_custom_command(OUTPUT made.h DEPENDS make.sh
        COMMAND sh ${PROJECT_SOURCE_DIR}/make.sh ${PROJECT_SOURCE_DIR})
    add_library(made OBJECT made.h empty.c)
    link_libraries(made)
    include_directories(${PROJECT_BINARY_DIR})
"""
OPTIONAL = "include(local.cmake OPTIONAL)\nset(N 1 CACHE STRING n)\nadd_compile_definitions(N=${N})"
FETCH = """
    include(FetchContent)
    FetchContent_Declare(own URL ${PROJECT_SOURCE_DIR}/own)
    FetchContent_MakeAvailable(own)
    link_libraries(n)
"""
FOUND = "\nif(%s)\nadd_compile_definitions(N=2)\nelse()\nadd_compile_definitions(N=1)\nendif()"
EXTERNAL = """
    include(ExternalProject)
    ExternalProject_Add(own SOURCE_DIR ${PROJECT_SOURCE_DIR}/own BINARY_DIR own
        INSTALL_COMMAND "" BUILD_BYPRODUCTS own/libn.a %s)
    link_libraries(${PROJECT_BINARY_DIR}/own/libn.a)
"""
MAKE_WITH_N = """CONFIGURE_COMMAND ""
    BUILD_COMMAND make -f <SOURCE_DIR>/Makefile VPATH=<SOURCE_DIR> CFLAGS=-DV=$ENV{VALUE_N}"""
SUB_LISTS = (
    "cd own; printf 'cmake_minimum_required(VERSION 3.18)\\nproject(n C)\\n%s\\n' >new\n"
    "echo 'add_library(n n.c)' >>new; cmp new CMakeLists.txt || cp new CMakeLists.txt\n"
)
PATCH = FETCH.replace("/own)", "/own PATCH_COMMAND sed -i -f ${PROJECT_SOURCE_DIR}/fix n.c)")
BLOB = '.data\\n.globl w\\nw: .incbin "%s"\\n.section .note.GNU-stack,""\\n'
# Lines of CMakeLists.txt, the top of main.c, and a script that gives N the value in place of $N.
CASES = {
    "assembler include": (
        "include_directories(.)",
        '__asm__(".include \\"n.inc\\"\\n.data\\nN: .long V\\n.text"); extern int N;',
        "echo .set V, $N >n.inc",
    ),
    "embedded source": ("include_directories(.)", EMBED % "k.cu", "echo //$N >k.cu"),
    "embedded from outside": ("include_directories(../sdk)", EMBED % "w", "echo //$N >../sdk/w"),
    "included linker script": (
        "link_libraries(-L${PROJECT_SOURCE_DIR} -no-pie ${PROJECT_SOURCE_DIR}/a.ld)",
        "extern char n[];\n#define N (long)n",
        "[ -f a.ld ] || echo INCLUDE b.ld >a.ld; echo 'n = $N;' >b.ld",
    ),
    "library behind a lone -L": (
        "add_link_options(LINKER:-L,$ENV{SDK}/late)\nlink_libraries(-Wl,-l,n)",
        "extern int N;",
        LIBRARY.replace("sdk/", "sdk/late/"),
    ),
    "library without -L": ("link_libraries(n)", "extern int N;", LIBRARY),
    "inner response file": (
        "add_compile_options(@${PROJECT_SOURCE_DIR}/outer)",
        "",
        '[ -f outer ] || echo "@$PWD/inner" >outer; echo -DN=$N >inner',
    ),
    "git in a script": (
        ASK,
        "",
        f"[ -d .git ] || {{ git init; echo git rev-list --count HEAD >ask.sh; }}; {COMMIT}",
    ),
    "header in a script": (ASK, "", "[ -f ask.sh ] || echo cat n.h >ask.sh; echo $N >n.h"),
    "probed header leaves": ("", PROBE % "n.h", "touch n.h; [ $N = 1 ] || rm n.h"),
    "probed outside header leaves": (
        SDK,
        PROBE % "n.h",
        "touch ../sdk/late/n.h; [ $N = 1 ] || rm ../sdk/late/n.h",
    ),
    "same date": (
        SDK,
        "#include <n.h>",
        "cd ../sdk/late; echo '#define N $N' >new; touch -t 198001020000 new; mv new n.h",
    ),
    "optional data appears": (
        MAKE_HEADER,
        '#include "made.h"',
        "[ $N = 1 ] || { echo 2 >own/n; exit; }; touch empty.c\n"
        """echo 'echo "#define N $(cat $1/own/n || echo 1)" >made.h' >make.sh""",
    ),
    "header that a command compiles too": (
        MAKE_HEADER,
        '#include "made.h"\n#include "own/m.h"',
        "echo '#define M $N' >own/m.h; [ $N = 2 ] || { touch empty.c; echo M >own/k.in\n"
        """echo 'echo "#define N $(cpp -P -include $1/own/m.h $1/own/k.in)" >made.h' >make.sh; }""",
    ),
    "source that a command reads too": (
        MAKE_HEADER,
        '#include "made.h"',
        "echo '//$N' >empty.c; [ $N = 2 ] ||\n"
        """echo 'echo "#define N $(cut -c3 $1/e*.c)" >made.h' >make.sh""",
    ),
    "optional defaults appear": (
        OPTIONAL,
        "",
        "[ $N = 1 ] || echo 'set(N 2 CACHE STRING n)' >local.cmake",
    ),
    "optional defaults beside it": (
        OPTIONAL.replace("local", "../local"),
        "",
        "[ $N = 1 ] || echo 'set(N 2 CACHE STRING n)' >../local.cmake",
    ),
    "fetched folder": (
        FETCH,
        "extern int N;",
        "cd own; echo 'int N = $N;' >n.c; [ $N = 2 ] || echo 'add_library(n n.c)' >CMakeLists.txt",
    ),
    "CPATH": ("", "#include <n.h>", "mkdir ../$N; echo '#define N $N' >../$N/n.h"),
    "library is installed": (
        "find_library(FAST fast HINTS $ENV{SDK}/late)" + FOUND % "FAST",
        "",
        "[ $N = 1 ] || ar rc ../sdk/late/libfast.a",
    ),
    "package is installed": (
        "list(APPEND CMAKE_PREFIX_PATH $ENV{SDK})\nfind_package(Fast QUIET)" + FOUND % "Fast_FOUND",
        "",
        "cd ../sdk; mkdir -p lib/cmake/Other; [ $N = 1 ] && exit\n"
        "mkdir lib/cmake/Fast; touch lib/cmake/Fast/FastConfig.cmake",
    ),
    "folder in a script": (
        ASK,
        "",
        "[ -f ask.sh ] || echo 'ls ../ops | wc -l' >ask.sh; mkdir -p ../ops; touch ../ops/$N",
    ),
    "source in a script": (
        f"{ASK}\nadd_library(k k.c)",
        "",
        "[ -f ask.sh ] || echo 'cut -c3 *k.c' >ask.sh; echo //$N >k.c",
    ),
    "changes in a script": (
        ASK,
        "",
        "[ $N = 2 ] && echo >>main.c && exit\n"
        "echo 'git describe --always --dirty | tr - \"\\n\" | wc -l' >ask.sh\n"
        f"git init; git add .; {COMMIT}",
    ),
    "variable in a script": (ASK, "", "[ -f ask.sh ] || echo 'echo $VALUE_N' >ask.sh"),
    "variable in a line of shell": (
        ASK.replace("ask.sh", '-c "echo $VALUE_N"'),
        "",
        "",
    ),
    "variable in a command": (
        MAKE_HEADER,
        '#include "made.h"',
        """[ $N = 2 ] || { touch empty.c; echo 'echo "#define N $VALUE_N" >made.h' >make.sh; }""",
    ),
    "computed variable": (
        "set(end N)\nset(N $ENV{VALUE_${end}} CACHE STRING n)\nadd_compile_definitions(N=${N})",
        "",
        "",
    ),
    "embedded by a configured source": (
        "enable_language(ASM)\nconfigure_file(w.in w.S)\nadd_library(w w.S)\nlink_libraries(w)",
        "extern char w[];\n#define N w[0] - 48",
        f"[ -f w.in ] || printf '{BLOB % '@PROJECT_SOURCE_DIR@/w.bin'}' >w.in; echo $N >w.bin",
    ),
    "embedded by an outside source": (
        "enable_language(ASM)\nadd_library(w ../sdk/w.S)\nlink_libraries(w)\n"
        "include_directories(../sdk)",
        "extern char w[];\n#define N w[0] - 48",
        f"cd ../sdk; [ -f w.S ] || printf '{BLOB % 'w.bin'}' >w.S; echo $N >w.bin",
    ),
    "patch": (
        PATCH,
        "extern int N;",
        "echo s/0/$N/ >fix; [ $N = 2 ] && exit\n"
        "cd own; echo 'int N = 0;' >n.c; echo 'add_library(n n.c)' >CMakeLists.txt",
    ),
    "default of an external project": (
        EXTERNAL % "",
        "extern int N;",
        SUB_LISTS % "set(V $N CACHE STRING v)\\nadd_compile_definitions(V=${V})"
        + "[ $N = 2 ] || echo 'int N = V;' >n.c",
    ),
    "older file of an external project": (
        EXTERNAL % "",
        "extern int N;",
        SUB_LISTS % "" + "echo 'int N = $N;' >n.c; touch -t 200001010000 n.c",
    ),
    "option of an external project": (
        EXTERNAL % MAKE_WITH_N,
        "extern int N;",
        "[ $N = 2 ] && exit; cd own; echo 'int N = V;' >n.c\n"
        "echo 'libn.a: n.o; ar rc $@ $^' >Makefile",
    ),
    "link in a system folder": (
        "include_directories(SYSTEM ../sdk/late)",
        "#include <part/n.h>",
        "mkdir ../$N; echo '#define N $N' >../$N/n.h; ln -sfn ../../$N ../sdk/late/part",
    ),
    "module path": (
        ASK,
        "",
        "[ -f ask.sh ] || echo 'python3 -Sm n' >ask.sh; mkdir ../$N; echo 'print($N)' >../$N/n.py",
    ),
    "shadow outside": (SDK, "#include <n.h>", SHADOW % "../sdk/early/n.h"),
    "shadow inside": (SDK, "#include <n.h>", SHADOW % "own/n.h"),
}
LOCAL = [
    name
    for name in CASES
    if not name.startswith(("shadow", "same", "header in", "link in", "module", "library behind"))
]
BUNDLED = [
    *("assembler include", "library without -L", "header in a script"),
    *("same date", "shadow outside", "shadow inside"),
    *("optional defaults appear", "optional defaults beside it", "fetched folder", "CPATH"),
    *("header that a command compiles too", "source that a command reads too"),
    *("library is installed", "package is installed", "computed variable"),
    *("embedded by a configured source", "patch", "default of an external project"),
    *("link in a system folder", "module path", "library behind a lone -L"),
]


def check(tmp_path, case, build):
    """`build` returns the program, and whether it compiled or linked."""
    lines, top, change = CASES[case]
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: .}}",
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.18)\nproject(p C)\n{lines}\n"
        "add_executable(app main.c)",
        "main.c": f"{top}\nint main() {{ return N; }}",
        "own/other.h": "",
    }
    root = write(tmp_path / "p", files)
    sdk = write(tmp_path / "sdk", {"early/other.h": "", "late/other.h": ""})
    env = {"SDK": os.fspath(sdk), "LIBRARY_PATH": os.fspath(sdk)}
    for value in (1, 2):
        env |= {"CPATH": f"{tmp_path}/{value}"} if case == "CPATH" else {}
        env |= {"PYTHONPATH": f"{tmp_path}/{value}"} if case == "module path" else {}
        env["VALUE_N"] = str(value)  # only what names it depends on it
        run("sh", "-ec", change.replace("$N", str(value)), cwd=root)
        run(build(root, env)[0], status=value)
    assert not build(root, env)[1]


@pytest.mark.parametrize("case", LOCAL)
def test_a_local_build_follows(tmp_path, case):
    def build(root, env):
        return root / "build/host/bin/app", "] " in cubuild("build", cwd=root, env=env).stderr

    check(tmp_path, case, build)


@pytest.mark.parametrize("case", BUNDLED)
def test_a_bundle_follows(tmp_path, host_toolchain, case):
    def build(root, env):
        said = make_bundle(root, host_toolchain, env)
        return tmp_path / "there/bin/app", "Building C" in said or "Linking" in said

    check(tmp_path, case, build)


def test_what_a_removed_rule_made_is_not_delivered(tmp_path):
    lines = """
        file(GLOB names RELATIVE ${PROJECT_SOURCE_DIR}/parts parts/*)
        foreach(name ${names})
          add_library(${name} MODULE main.c)
          set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY parts)
          add_custom_command(OUTPUT parts/${name}.bin COMMAND touch parts/${name}.bin)
          target_sources(${name} PRIVATE ${PROJECT_BINARY_DIR}/parts/${name}.bin)
          add_custom_command(TARGET ${name} POST_BUILD COMMAND touch parts/${name}.side)
        endforeach()
        add_executable(app main.c)
        install(TARGETS app)
        install(DIRECTORY ${PROJECT_BINARY_DIR}/parts DESTINATION lib)
    """
    root = project(tmp_path, lines, {"main.c": "int main() {}", "parts/a": "", "parts/b": ""})
    for command in ("build", "package"):
        cubuild(command, cwd=root)
    (root / "parts/b").unlink()
    assert "Building" not in cubuild("build", cwd=root).stderr
    built = {name for name in os.listdir(root / "build/host/lib/parts") if ".side" not in name}
    assert built == {"a.bin", "liba.so"}
    (package,) = json.loads(cubuild("package", "--json", cwd=root).stdout)["packages"]
    shipped = {os.path.basename(path) for path in package["contents"] if "/parts/" in path}
    assert shipped == {"a.bin", "a.side", "liba.so"}


@pytest.mark.parametrize(
    "lines",
    [
        "add_custom_command(OUTPUT ${made} COMMAND sh -c ${script} VERBATIM)",
        "execute_process(COMMAND sh -c ${script})",
    ],
)
def test_a_generated_file_among_the_sources_is_each_builds_own(tmp_path, lines):
    top = """
        set(made ${PROJECT_SOURCE_DIR}/made.h)
        set(script "echo '#define T \\"${CMAKE_BUILD_TYPE}\\"' >${made}")
        add_executable(app main.c ${made})
    """
    main = '#include <stdio.h>\n#include "made.h"\nint main() { printf(T); }'
    root = project(tmp_path, f"{top}\n{lines}", {"main.c": main})
    for options, expected in (((), "Release"), (["--debug"], "Debug"), ((), "Release")):
        assert cubuild("run", *options, cwd=root).stdout == expected
    assert "] " not in cubuild("build", cwd=root).stderr
    if "custom" in lines:
        assert cubuild("run", cwd=write(root, {"made.h": '#define T "mine"'})).stdout == "mine"


def test_an_edit_in_an_external_project_keeps_the_other_objects(tmp_path):
    files = {"main.c": "extern int N;\nint main() { return N; }", "own/n.c": "int N = 1;"}
    root = project(tmp_path, EXTERNAL % "" + "add_executable(app main.c)", files)
    run("sh", "-ec", SUB_LISTS % "", cwd=root)
    cubuild("run", cwd=root, status=1)
    for change in ({"own/n.c": "int N = 2;"}, {"new.txt": ""}):
        assert "main.c" not in cubuild("run", cwd=write(root, change), status=2).stderr


def test_a_bundle_takes_the_receivers_cppflags_and_ldlibs(tmp_path, host_toolchain):
    main = "#include <math.h>\nint main(int count) { return N + log(count); }"
    root = project(tmp_path / "p", "add_executable(app main.c)", {"main.c": main})
    cubuild("bundle", "-o", tmp_path / "b.tar.gz", cwd=root)
    top = write(tmp_path / "there", {"empty": ""})
    run("tar", "xf", "../b.tar.gz", "--strip-components=1", cwd=top)
    for value in (1, 2):
        settings = ("SM=90", f"NVCC={host_toolchain.nvcc[0]}", f"CPPFLAGS=-DN={value}")
        run("make", *settings, "LDLIBS=-lm", cwd=top)
        run(top / "bin/app", status=value)


def test_a_bundle_delivers_a_new_mode(tmp_path, host_toolchain):
    for kind in ("FILES", "PROGRAMS"):
        lines = f"add_executable(app main.c)\ninstall(TARGETS app)\ninstall({kind} go TYPE BIN)"
        root = project(tmp_path / "p", lines, {"main.c": "int main() {}", "go": ""})
        make_bundle(root, host_toolchain)
        assert os.access(tmp_path / "there/bin/go", os.X_OK) == (kind == "PROGRAMS")


def test_a_bundle_builds_what_a_failed_build_left_undone(tmp_path, host_toolchain):
    lines = """
        add_library(first first.c)
        add_executable(app main.c other.c)
        target_link_libraries(app first)
        add_custom_target(ordered DEPENDS first)
        add_dependencies(app ordered)
    """
    files = {"first.c": "int a;", "main.c": "int main() { return 1; }", "other.c": "int b;"}
    root = project(tmp_path / "p", lines, files)
    make_bundle(root, host_toolchain)
    write(root, {"first.c": "int a = ;", "main.c": "int main() { return 2; }"})
    assert "main.c" not in make_bundle(root, host_toolchain, status=2)
    assert "other.c" not in make_bundle(write(root, {"first.c": "int a = 1;"}), host_toolchain)
    run(tmp_path / "there/bin/app", status=2)


@pytest.mark.parametrize("in_bundle", [False, True])
def test_what_path_leads_to_is_followed(tmp_path, host_toolchain, in_bundle):
    lines = """
        find_program(FOUND sought)
        find_package(Part REQUIRED)
        add_custom_command(OUTPUT a.h COMMAND ${FOUND} >a.h)
        add_custom_command(OUTPUT b.h COMMAND env bare >b.h)
        add_executable(app main.c other.c a.h b.h)
        include_directories(${PROJECT_BINARY_DIR})
    """
    main = 'int main() { return\n#include "a.h"\n#include "b.h"\n#include "c.h"\n; }'
    root = project(tmp_path / "p", lines, {"main.c": main, "other.c": "int other;"})
    app = tmp_path / "there/bin/app" if in_bundle else root / "build/host/bin/app"
    env = {"PATH": os.environ["PATH"]}

    def build_with(prefix, programs, part=None):
        files = {f"bin/{name}": f"#!/bin/sh\necho +{value}" for name, value in programs.items()}
        if part:
            config = f"file(WRITE ${{PROJECT_BINARY_DIR}}/c.h +{part})"
            files["lib/cmake/Part/PartConfig.cmake"] = config
        run("chmod", "-R", "+x", write(tmp_path / prefix, files))
        env["PATH"] = f"{tmp_path / prefix}/bin:{env['PATH']}"
        if in_bundle:
            return make_bundle(root, host_toolchain, env)
        return cubuild("build", cwd=root, env=env).stderr

    build_with("first", {"sought": 1, "bare": 1}, part=1)
    assert not re.search("Generating|Building|Linking", build_with("idle", {"unused": 0}))
    assert "other.c" not in build_with("bare", {"bare": 3})
    run(app, status=5)
    if not in_bundle:  # a bundle treats both programs alike, and shares the code for packages
        assert "other.c" not in build_with("sought", {"sought": 2})
        run(app, status=6)
        build_with("package", {"unused": 0}, part=5)
        run(app, status=10)


def test_a_command_that_asks_git_runs_again_for_another_answer(tmp_path):
    lines = """
        set(git git -C ${PROJECT_SOURCE_DIR})
        add_custom_command(OUTPUT count.h COMMAND ${git} rev-list --count HEAD >count.h)
        add_custom_command(OUTPUT name COMMAND ${git} describe --always --dirty >name)
        add_custom_command(OUTPUT other.c COMMAND touch other.c)
        add_executable(app main.c other.c count.h name)
        include_directories(${PROJECT_BINARY_DIR})
    """
    root = project(tmp_path, lines, {"main.c": 'int main() { return\n#include "count.h"\n; }'})

    def generated_after(change, status):
        run("sh", "-ec", change, cwd=root)
        return set(re.findall(r"Generating (\w+)", cubuild("run", cwd=root, status=status).stderr))

    generated_after(f"git init; git add .; {COMMIT}; git pack-refs --all", 1)
    assert generated_after(COMMIT, 2) == {"count", "name"}
    assert generated_after("echo >>main.c", 2) == {"name"}
    assert generated_after("git status", 2) == set()


def test_a_new_file_that_nothing_reads_repeats_no_step(tmp_path):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: .}}",
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.18)
            project(p C)
            file(READ main.c text)
            add_custom_command(OUTPUT made.c COMMAND cp ${PROJECT_SOURCE_DIR}/made.in made.c)
            add_executable(app main.c made.c)
            target_link_libraries(app m)
        """,
        "main.c": "int main() {}",
        "made.in": "",
    }

    def repeats_a_step(root):
        cubuild("build", cwd=write(root, files))
        return "] " in cubuild("build", cwd=write(root, {"notes.txt": ""})).stderr

    # Another program that lists the folder during the build also makes it an input.
    assert not all(repeats_a_step(tmp_path / name) for name in "ab")


def test_an_edit_repeats_only_the_commands_that_read_the_file(tmp_path):
    files = {
        "cubuild.yaml": "name: p\nartifacts: {p: {kind: cmake, path: .}}",
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.18)
            project(p C)
            set(run sh ${PROJECT_SOURCE_DIR}/copy.sh ${PROJECT_SOURCE_DIR})
            add_custom_command(OUTPUT declared.c COMMAND ${run} a declared.c DEPENDS a.in)
            add_custom_command(OUTPUT "é d.c" COMMAND ${run} a "é d.c")
            add_custom_command(OUTPUT other.c COMMAND ${run} b other.c DEPENDS b.in)
            add_executable(app main.c declared.c "é d.c" other.c)
        """,
        "copy.sh": 'cat "$1/$2.in" >"$3"',
        "main.c": "int main() {}",
        "a.in": "// a",
        "b.in": "// b",
    }

    def generated_after(edit):
        said = cubuild("build", cwd=write(tmp_path, edit)).stderr
        return set(re.findall(r"Generating (\w+)", said))

    assert generated_after(files) == {"declared", "é", "other"}
    assert generated_after({"a.in": "// edited"}) == {"declared", "é"}
    assert generated_after({"main.c": "int main() { return 0; }"}) == set()


def test_a_build_folder_without_a_record_is_built_again(tmp_path):
    make = """echo "#define N $(cat $1/own/n)" >made.h"""
    files = {"make.sh": make, "empty.c": "", "own/n": "1"}
    files["main.c"] = '#include "made.h"\nint main() { return N; }'
    root = project(tmp_path, MAKE_HEADER + "add_executable(app main.c)", files)
    cubuild("run", cwd=root, status=1)
    (record,) = root.rglob("cubuild-uses")
    record.unlink()
    cubuild("run", cwd=write(root, {"own/n": "2"}), status=2)


def test_a_variable_that_nothing_asks_for_does_not_configure_again(tmp_path):
    lines = """
        file(APPEND ${PROJECT_BINARY_DIR}/runs once)
        set(MODE 1)
        add_executable(app main.c)
        target_compile_definitions(app PRIVATE N=${MODE})
    """
    root = project(tmp_path, lines, {"main.c": "int main() {}"})
    for value in "12":
        env = dict.fromkeys(("MODE", "TZ", "CMAKE_BUILD_PARALLEL_LEVEL"), value)
        cubuild("build", cwd=root, env=env)
    assert [each.read_text() for each in root.rglob("runs")] == ["once"]


def test_an_edit_in_a_bundle_repeats_no_command_for_a_similar_name(tmp_path, host_toolchain):
    files = {"make.sh": "touch made.h", "empty.c": "", "main.cuh": "", ".gitignore": "*.c"}
    files["main.c"] = '#include "main.cuh"\nint main() {}'
    root = project(tmp_path, MAKE_HEADER + "add_executable(app main.c)", files)
    cubuild("bundle", "-o", "p.tar.gz", cwd=root)
    run("tar", "xf", "p.tar.gz", cwd=root)
    make = ("make", "SM=90", f"NVCC={host_toolchain.nvcc[0]}")
    assert "Generating made.h" in run(*make, cwd=root / "p").stderr
    said = run(*make, cwd=write(root / "p", {"src/main.c": files["main.c"] + "\n"})).stderr
    assert "main.c" in said and "Generating" not in said
