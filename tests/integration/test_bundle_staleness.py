"""A bundle's make rebuilds after any change to what its tools read, and only then."""

import os
import shutil
import sys

import pytest

from cubuild.util.errors import InputError
from tests.helpers import run, write
from tests.integration.test_bundle_make import APP, MAIN, SMALL, compiled, make, script, unpacked
from tests.rigs.toolkit import toolkit_for_make

pytestmark = pytest.mark.usefixtures(toolkit_for_make.__name__)

CALLS_V = '#include <stdio.h>\nint v(void);\nint main(void) { printf("%d\\n", v()); }\n'
PLAIN = {"kind": "executable", "sources": ["main.*"]}
LINKERS = ["bfd", "gold", "lld", "mold"]


def result(folder, *settings):
    """Return what the program prints after make, which must then have nothing left to do."""
    make(folder, *settings)
    make(folder, "-q", *settings)
    return run(folder / "bin/app").stdout.strip()


def library(path, value, options="rcs"):
    write(path.parent, {"v.c": f"int v(void) {{ return {value}; }}"})
    run("gcc", "-fPIC", "-c", "v.c", cwd=path.parent)
    run("ar", options, path.name, "v.o", cwd=path.parent)


@pytest.mark.parametrize("linker", LINKERS)
def test_outside_libraries_and_those_that_shadow_them(tmp_path, linker):
    app = {**PLAIN, "flags": {"link": ["-lv"]}}
    folder = unpacked(tmp_path, {"main.c": CALLS_V}, {"app": app})
    flags = f"LDFLAGS=-fuse-ld={linker} -L {tmp_path}/early '-L{tmp_path}/la te'"
    for place, value in (("la te", 1), ("la te", 2), ("early", 3)):
        library(tmp_path / place / "libv.a", value)
        assert result(folder, flags) == str(value)


def test_python_reads_new_data_of_the_same_size_and_date(tmp_path):
    for value in "12":
        files = {"main.c": "int main(void) {}", "helper.py": f"print({value})"}
        folder = unpacked(tmp_path, files, {"app": {**PLAIN, "data": ["helper.py"]}})
        make(folder)
        command, env = (sys.executable, "-c", "import helper"), {"PYTHONDONTWRITEBYTECODE": ""}
        assert run(*command, cwd=folder / "bin", env=env).stdout == f"{value}\n"


def test_linker_scripts_and_response_files(tmp_path):
    folder = unpacked(tmp_path, {"main.c": CALLS_V}, {"app": PLAIN})
    for value in (1, 2):
        library(tmp_path / f"{value}/libv.a", value)
    write(tmp_path, {"outer.ld": f"INCLUDE {tmp_path}/inner.ld", "options": f"{tmp_path}/outer.ld"})
    flags = f"LDLIBS=@{tmp_path}/options"
    for value in (1, 2):
        write(tmp_path, {"inner.ld": f"INPUT({tmp_path}/{value}/libv.a)"})
        assert result(folder, flags) == str(value)
    write(tmp_path, {"options": f"{tmp_path}/1/libv.a"})
    assert result(folder, flags) == "1"


@pytest.mark.parametrize("linker", LINKERS)
def test_a_thin_archives_member_with_the_projects_own_linker(tmp_path, linker):
    app = {**PLAIN, "flags": {"link": [f"-fuse-ld={linker}"]}}
    folder = unpacked(tmp_path, {"main.c": CALLS_V}, {"app": app})
    library(tmp_path / "sdk/libv.a", 1, "rcsT")
    for value in "12":
        library(tmp_path / "sdk/other.a", value)
        assert result(folder, f"LDLIBS={tmp_path}/sdk/libv.a") == value


def test_a_linker_without_a_depfile_runs_each_time(tmp_path):
    folder = unpacked(tmp_path, {"main.c": CALLS_V}, {"app": PLAIN})
    old = script(tmp_path / "tools/g++", 'case $* in *-Wl,--help*) exit ;; esac\nexec g++ "$@"')
    for value in (1, 2):
        library(tmp_path / "libv.a", value)
        assert not make(folder, f"CXX={old}", f"LDFLAGS=-fuse-ld=gold {tmp_path}/libv.a").stderr
        assert run(folder / "bin/app").stdout == f"{value}\n"


def test_outside_headers_through_links_and_response_files(tmp_path):
    folder = unpacked(tmp_path, {"main.c": MAIN.replace("v.h", "sub/v.h")}, {"app": PLAIN})
    write(tmp_path, {f"{n}/sub/v.h": f"#define V {n}" for n in (1, 2)} | {"early/sub/other": ""})
    write(tmp_path, {"a": f"@{tmp_path}/b", "b": f"-I {tmp_path}/early -isystem {tmp_path}/link"})
    flags = f"CPPFLAGS=@{tmp_path}/a"
    for value in "12":
        (tmp_path / "link").unlink(missing_ok=True)
        (tmp_path / "link").symlink_to(value)
        assert result(folder, flags) == value
    for name, text, value in (
        ("2/sub/v.h", "#define V 3", "3"),
        ("early/sub/v.h", "#define V 4", "4"),
        ("b", f"-I{tmp_path}/1", "1"),
    ):
        write(tmp_path, {name: text})
        assert result(folder, flags) == value


@pytest.mark.parametrize("option", ["", "-MMD"])
def test_a_header_deep_in_a_system_folder_and_one_that_shadows_it(tmp_path, option):
    folder = unpacked(tmp_path, {"main.c": MAIN.replace("v.h", "a/b/c/d/v.h")}, {"app": PLAIN})
    flags = f"CPPFLAGS={option} -I{tmp_path}/early -isystem {tmp_path}/late"
    write(tmp_path, {"early/a/b/c/d/other": ""})
    for top, value in (("late", "1"), ("late", "2"), ("early", "3")):
        write(tmp_path, {f"{top}/a/b/c/d/v.h": f"#define V {value}"})
        make(folder, flags)
        assert run(folder / "bin/app").stdout == f"{value}\n"


def test_a_header_that_is_saved_during_its_compile_counts(tmp_path):
    folder = unpacked(tmp_path, {"main.c": MAIN}, {"app": PLAIN})
    write(tmp_path, {"inc/v.h": "#define V 1"})
    edit = f'case $* in *main.c*) echo "#define V 2" >{tmp_path}/inc/v.h ;; esac'
    compiler = script(tmp_path / "tools/cc", f'gcc "$@" || exit\n{edit}')
    for value in "12":
        make(folder, f"CC={compiler}", f"CPPFLAGS=-I{tmp_path}/inc")
        assert run(folder / "bin/app").stdout == f"{value}\n"


def test_a_header_tested_with_has_include_is_a_dependency(tmp_path):
    text = '#if __has_include("extra.h")\n#define V 2\n#else\n#define V 1\n#endif\n'
    folder = unpacked(tmp_path, {**SMALL, "inc/v.h": text}, {"app": APP})
    assert result(folder) == "1"
    write(folder, {"src/inc/extra.h": ""})
    assert compiled(make(folder)) == ["src/main.c"]
    assert result(folder) == "2"


EMBEDS = """#include <stdio.h>
#define EMBED(file) __asm__(".data\\n.globl w\\nw: .incbin \\"" file "\\"\\n.text");
%s
extern char w[];
int main(void) { putchar(w[0]); }
"""
LITERAL = r'__asm__(".data\n.globl w\nw: .incbin \"d/w.bin\"\n.text");'


@pytest.mark.parametrize(
    ("source", "line"),
    [("main.c", LITERAL), ("main.cpp", 'EMBED("d/w.bin")'), ("main.cu", LITERAL)],
)
def test_assembler_inputs_are_bundled_and_tracked(tmp_path, source, line):
    folder = unpacked(tmp_path, {source: EMBEDS % line, "d/w.bin": "1"}, {"app": PLAIN})
    assert result(folder) == "1"
    write(folder, {"src/d/w.bin": "2"})
    assert result(folder) == "2"


@pytest.mark.parametrize("directive", [".incbin", ".IncBin"])
def test_embedded_files_count_under_link_time_optimization(tmp_path, directive):
    text = (EMBEDS % LITERAL).replace(".incbin", directive)
    folder = unpacked(tmp_path, {"main.c": text, "d/w.bin": "1"}, {"app": PLAIN})
    for value in "12":
        write(folder, {"src/d/w.bin": value})
        make(folder, "CFLAGS=-flto", "LDFLAGS=-flto")
        assert run(folder / "bin/app").stdout == value


@pytest.mark.parametrize("earlier", ["built", "unpacked", "without a list"])
def test_a_header_of_an_earlier_bundle_is_set_aside(tmp_path, earlier):
    folder = unpacked(tmp_path, {**SMALL, "v.h": "#define V 7\n"}, {"app": APP})
    if earlier == "built":
        assert result(folder) == "7"
    elif earlier == "without a list":
        shutil.rmtree(folder / "generated/contents")
        write(folder, {"scripts/stale.awk": ""})
    write(folder, {"src/notes.txt": "mine"})
    (tmp_path / "project/v.h").unlink()
    unpacked(tmp_path, SMALL, {"app": APP})
    assert "src/v.h" in make(folder).stderr
    assert result(folder) == "1"
    assert (folder / "set-aside/1/src/v.h").read_text() == "#define V 7\n"
    assert (folder / "src/notes.txt").exists() == (earlier != "without a list")
    assert [file.read_text() for file in folder.rglob("notes.txt")] == ["mine"]
    run("sha256sum", "-c", "SHA256SUMS", cwd=folder)


@pytest.mark.parametrize("goals", [["all"], ["clean", "all"]])
def test_products_and_data_of_an_earlier_bundle_go(tmp_path, goals):
    make(unpacked(tmp_path, {**SMALL, "d/w": ""}, {"old": {**APP, "data": ["d"]}}))
    folder = unpacked(tmp_path, SMALL, {"app": APP})
    make(folder, *goals)
    assert [file.name for file in (folder / "bin").rglob("*") if file.is_file()] == ["app"]


def test_data_follows_its_mode_and_a_changed_copy_is_kept(tmp_path):
    folder = unpacked(tmp_path, {**SMALL, "tool": "shipped"}, {"app": {**APP, "data": ["tool"]}})
    make(folder)
    (folder / "src/tool").chmod(0o700)
    make(folder)
    assert (folder / "bin/tool").stat().st_mode & 0o777 == 0o700
    assert not (folder / "set-aside").exists()
    write(folder, {"bin/tool": "mine"})
    make(folder)
    assert (folder / "bin/tool").read_text() == "shipped"
    assert (folder / "set-aside/1/bin/tool").read_text() == "mine"
    make(write(folder, {"bin/tool": "tuned"}), "clean")
    assert (folder / "set-aside/2/bin/tool").read_text() == "tuned"
    make(folder)
    make(write(folder, {"src/tool": "newer"}), "clean")
    assert not (folder / "bin").exists() and not (folder / "set-aside/3").exists()


def test_a_header_that_pragma_once_took_for_another_counts(tmp_path):
    main = '#include "a.h"\n#include "b.h"\n' + MAIN
    files = {"main.c": main, "v.h": "#ifndef V\n#define V 1\n#endif", "a.h": "#pragma once\n"}
    for text, value in (("", "1"), ("#define V 2", "2")):
        folder = unpacked(tmp_path, {**files, "b.h": f"#pragma once\n{text}"}, {"app": PLAIN})
        assert result(folder) == value


def test_a_forwarding_header_with_a_backslash_is_bundled(tmp_path):
    files = {"main.c": MAIN.replace("v.h", r"Sub\v.h"), "sub/v.h": "#define V 1"}
    files |= {r"inc/Sub\v.h": '#include "../sub/v.h"', "first/none": ""}
    folder = unpacked(tmp_path, files, {"app": APP})
    run("sha256sum", "-c", "SHA256SUMS", cwd=folder)
    assert result(folder) == "1"
    write(folder, {r"src/inc/Sub\v.h": "#define V 2"})
    assert result(folder) == "2"


def test_a_timeout_is_not_taken_for_the_expected_status(tmp_path):
    files = {"main.c": "#include <unistd.h>\nint main(void) { pause(); }"}
    tests = {"hang": {"run": ["app"], "timeout": 0.1, "expect": {"status": 124}}}
    folder = unpacked(tmp_path, files, {"app": PLAIN}, tests=tests)
    assert "open  hang" in make(folder, "check", status=2).stdout


@pytest.mark.parametrize(
    ("name", "cause"), [("README.md", "in place of"), ("{root}/README.md", "will not have")]
)
def test_a_shadowed_embedded_file_is_rejected(tmp_path, name, cause):
    line = LITERAL.replace("d/w.bin", name.format(root=tmp_path / "project"))
    with pytest.raises(InputError, match=cause):
        unpacked(tmp_path, {"main.c": EMBEDS % line, "README.md": "1"}, {"app": PLAIN})


@pytest.mark.parametrize("flags", [["outer.ld"], ["-Lmore", "outer.ld"]])
def test_a_linker_scripts_includes_are_bundled(tmp_path, flags):
    files = {"main.c": MAIN, "v.h": "extern char n[];\n#define V (int)(long)n"}
    last = "more/last.ld" if "-Lmore" in flags else "last.ld"
    files |= {"outer.ld": "INCLUDE ld/inner", "ld/inner": 'INCLUDE "last.ld"'}
    app = {**PLAIN, "flags": {"link": ["-no-pie", *flags]}}
    for value in "12":
        assert result(unpacked(tmp_path, {**files, last: f"n = {value};"}, {"app": app})) == value


@pytest.mark.parametrize(
    "flags",
    [["-Wl,-b,binary,d/v.txt,-b,default"], ["-Wl,--format=binary", "d/v.txt", "-Wl,-b,default"]],
)
def test_a_file_that_is_linked_as_binary_keeps_its_symbols(tmp_path, flags):
    header = "extern char _binary_d_v_txt_start[], _binary_d_v_txt_end[];\n"
    header += "#define V (int)(_binary_d_v_txt_end - _binary_d_v_txt_start)"
    for text, value in (("a", "1"), ("ab", "2")):
        files = {"main.c": MAIN, "v.h": header, "d/v.txt": text}
        folder = unpacked(tmp_path, files, {"app": {**PLAIN, "flags": {"link": flags}}})
        assert result(folder) == value


@pytest.mark.parametrize("dates", [(10, 10), (10, 20)])
@pytest.mark.parametrize(("text", "value"), [("", "2"), ("struct s { int x; };", "1")])
def test_equal_headers_are_kept_apart_by_what_they_include(tmp_path, text, value, dates):
    for name, date in zip(("a/twin.h", "b/twin.h"), dates, strict=True):
        root = write(tmp_path / "project", {name: f'#pragma once\n{text}\n#include "next.h"'})
        os.utime(root / name, (date, date))
    files = {"main.c": '#include "a/twin.h"\n#include "b/twin.h"\n' + MAIN, "v.h": ""}
    for place, own in (("a", "1"), ("b", value)):
        files[f"{place}/next.h"] = '#include "own.h"'
        files[f"{place}/own.h"] = f"#undef V\n#define V {own}"
    folder = unpacked(tmp_path, files, {"app": PLAIN})
    run("sha256sum", "-c", "SHA256SUMS", cwd=folder)
    assert result(folder) == value


@pytest.mark.parametrize(
    ("probe", "header"),
    [
        ("<deep/er/new.h>", "sdk/deep/er/new.h"),
        ("NAME", "sdk/deep/er/new.h"),
        ('"../../../new.h"', "new.h"),
        ('"{top}/new.h"', "new.h"),
    ],
)
def test_an_outside_header_that_has_include_now_finds(tmp_path, probe, header):
    text = f"#define NAME <deep/er/new.h>\n#if __has_include({probe.format(top=tmp_path)})\n"
    write(tmp_path, {"sdk/deep/er/other.h": ""})
    folder = unpacked(tmp_path, {"main.c": MAIN, "v.h": ""}, {"app": PLAIN})
    write(folder, {"src/v.h": f"{text}#define V 2\n#else\n#define V 1\n#endif\n"})
    flags = f"CPPFLAGS=-I{tmp_path}/sdk"
    assert result(folder, flags) == "1"
    write(tmp_path, {header: ""})
    assert result(folder, flags) == "2"


def test_the_options_that_a_wrapper_reads_from_a_file(tmp_path):
    folder = unpacked(tmp_path, {"main.c": MAIN, "v.h": ""}, {"app": PLAIN})
    compiler = script(tmp_path / "tools/cc", f'exec gcc $(cat {tmp_path}/options) "$@"')
    for value in "12":
        write(tmp_path, {"options": f"-DV={value}"})
        assert result(folder, f"CC={compiler}") == value


def test_a_shared_librarys_symbol_check_gets_its_binary_input(tmp_path):
    files = {"main.c": CALLS_V, "v.txt": "a"}
    files["v.c"] = (
        "extern char _binary_v_txt_start[];\nint v(void) { return *_binary_v_txt_start; }"
    )
    flags = {"link": ["-Wl,-b,binary,v.txt,-b,default"]}
    shared = {"kind": "shared", "sources": ["v.c"], "flags": flags}
    assert result(unpacked(tmp_path, files, {"v": shared, "app": {**PLAIN, "uses": ["v"]}})) == "97"


def test_the_receivers_lto_links_without_a_warning(tmp_path):
    files = {"main.c": CALLS_V, "v.c": "int v(void) { return 1; }"}
    folder = unpacked(tmp_path, files, {"app": {**PLAIN, "sources": ["*.c"]}})
    assert not make(folder, "CFLAGS=-flto", "LDFLAGS=-flto").stderr
    assert result(folder, "CFLAGS=-flto", "LDFLAGS=-flto") == "1"


@pytest.mark.parametrize(("linker", "flag"), [("ld", ""), ("ld.gold", "-fuse-ld=gold")])
def test_a_replaced_linker_links_again(tmp_path, monkeypatch, linker, flag):
    files = {"main.c": MAIN, "v.h": "extern char n[];\n#define V (int)(long)n"}
    folder = unpacked(tmp_path, files, {"app": PLAIN})
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for value in ("1", "22"):
        script(tmp_path / "bin" / linker, f'exec /usr/bin/{linker} --defsym n={value} "$@"')
        assert result(folder, f"LDFLAGS=-no-pie {flag}") == value


def test_a_replaced_part_of_the_toolkit_makes_the_build_stale(tmp_path, host_toolchain):
    folder = unpacked(tmp_path, {"main.c": MAIN, "v.h": "#define V 1"}, {"app": PLAIN})
    run("cp", "-as", f"{host_toolchain.cuda_root}/", tmp_path / "cuda")
    nvcc, ptxas = tmp_path / "cuda/bin/nvcc", tmp_path / "cuda/bin/ptxas"
    run("cp", "--remove-destination", nvcc.resolve(), nvcc)
    assert result(folder, f"NVCC={nvcc}") == "1"
    ptxas.unlink()
    script(ptxas, "")
    make(folder, "-q", f"NVCC={nvcc}", status=1)
