"""Inputs that the compiler's list of headers leaves out. Each must reach the program."""

import json
import os
import shutil
import sys
import tarfile

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.packages import packaged, unpacked

SHOW = '\n#include <stdio.h>\nint main() { printf("%c", (int)(N)); }\n'
EMBED = """
#define DIR "my data"
__asm__(".data\\n.globl w\\nw: .incbin \\"" DIR "/w.bin\\"\\n.text");
extern "C" char w[];
#define N w[0]
"""
FROM_LINK = "extern char n[];\n#define N (long)n\n"
ONE, TWO = "#define N 49\n", "#define N 50\n"


def project(root, text, source="m.cpp", data=(), **flags):
    artifact = {"kind": "executable", "sources": source, "flags": flags}
    artifact |= {"data": data} if data else {}
    document = json.dumps({"name": "p", "artifacts": {"app": artifact}})
    return write(root, {"cubuild.yaml": document, source: text + SHOW})


def build(root, *arguments, **options):
    return json.loads(cubuild("build", "--json", *arguments, cwd=root, **options).stdout)["ran"]


def result(root, **options):
    build(root, **options)
    return run(root / "build/host/bin/app").stdout


def point(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def script(path, text):
    write(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("source", ["m.cpp", "m.cu"])
def test_an_embedded_file_is_tracked_and_cached(tmp_path, source):
    project(tmp_path, EMBED, source)
    assert result(write(tmp_path, {"my data/w.bin": "1"})) == "1"
    assert result(write(tmp_path, {"my data/w.bin": "2"})) == "2"
    cubuild("clean", cwd=tmp_path)
    assert f"compile {source} (cached)" in build(write(tmp_path, {"my data/w.bin": "1"}))
    assert result(tmp_path) == "1"


@pytest.mark.parametrize("directive", [".incbin", ".IncBin"])
def test_a_file_that_the_link_embeds_is_never_stale(tmp_path, directive):
    text = EMBED.replace(".incbin", directive)
    project(tmp_path, text, cxx=["-flto", "-frandom-seed=1"], link=["-flto"])
    for value in "12":
        assert result(write(tmp_path, {"my data/w.bin": value})) == value


@pytest.mark.parametrize(
    ("text", "flags", "first", "second"),
    [
        (
            '#include "n.h"',
            {"cxx": ["@outer"]},
            {"outer": "@inner", "inner": "-Ia -I 'b c'", "b c/n.h": ONE},
            {"a/n.h": TWO},
        ),
        ("", {"cxx": ["@outer"]}, {"outer": "@inner", "inner": "-DN=49"}, {"inner": "-DN=50"}),
        ('#include "n.h"', {"cxx": ["-Wp,-MMD,x.d"]}, {"n.h": ONE}, {"n.h": TWO}),
        ("#include <n.h>", {"cxx": ["-MMD", "-isystem", "a"]}, {"a/n.h": ONE}, {"a/n.h": TWO}),
        (
            '#include "a/c.h"\n#include "b/c.h"\n#ifndef N\n#define N 49\n#endif',
            {},
            {"a/c.h": "#pragma once\n", "b/c.h": "#pragma once\n"},
            {"b/c.h": "#pragma once\n" + TWO},
        ),
        (
            "",
            {"cxx": ["-specs=./a.specs"]},
            {"a.specs": "%include <./b.specs>\n", "b.specs": "*cpp:\n+ -DN=49\n\n"},
            {"b.specs": "*cpp:\n+ -DN=50\n\n"},
        ),
        (
            "#define S(x) #x\n#if __has_include(S(sub/n.h))\n#define N 50\n#else\n"
            + ONE
            + "#endif",
            {},
            {"sub/other.h": ""},
            {"sub/n.h": ""},
        ),
        (
            EMBED,
            {"cxx": ["-Wa,-Ia"]},
            {"a/my data/w.bin": "1"},
            {"my data/w.bin": "2"},
        ),
        *(
            (
                FROM_LINK,
                {"link": ["-no-pie", f"-fuse-ld={linker}", "-Wl,@options"]},
                {"options": "a.ld", "a.ld": "INPUT(b.ld)", "b.ld": "n = 49;"},
                {"b.ld": "n = 50;"},
            )
            for linker in ("bfd", "gold")
        ),
        (
            FROM_LINK,
            {"link": ["-no-pie", "-Wl,a.ld"]},
            {"a.ld": "INCLUDE b.ld", "b.ld": "n = 49;"},
            {"b.ld": "n = 50;"},
        ),
    ],
)
def test_indirect_inputs_are_tracked(tmp_path, text, flags, first, second):
    project(tmp_path, text, **flags)
    assert result(write(tmp_path, first)) == "1"
    assert build(tmp_path, "-j1") == []
    assert result(write(tmp_path, second)) == "2"


@pytest.mark.parametrize("names", [("left.h", "right.h"), ("../a/c.h", "../b/c.h")])
def test_a_header_that_pragma_once_took_for_another_counts(tmp_path, names):
    lines = [f'#include "{name.removeprefix("../")}"' for name in names]
    text = "\n".join([*lines, "#ifndef N", ONE, "#endif"])
    root = project(tmp_path / "p", text, cxx=[f"-I{tmp_path}"])
    for name in names:
        os.utime(write(root, {name: "#pragma once\n"}) / name, (1, 1))
    assert result(root) == "1"
    assert result(write(root, {names[1]: f"#pragma once\n{TWO}"})) == "2"


def test_a_flag_that_hides_headers_leaves_no_stale_object(tmp_path):
    write(project(tmp_path, "#include <n.h>", cxx=["@flags"]), {"flags": "-isystem a -MMD"})
    for text, value in ((ONE, "1"), (TWO, "2")):
        assert result(write(tmp_path, {"a/n.h": text})) == value


def test_a_link_below_a_system_folder_is_followed(tmp_path):
    write(tmp_path, {"1/n.h": ONE, "2/n.h": TWO, "include/other.h": ""})
    flags = ["-isystem", str(tmp_path / "include")]
    root = project(tmp_path / "p", "#include <current/n.h>", cxx=flags)
    for value in "12":
        point(tmp_path / "include/current", f"../{value}")
        assert result(root) == value


def test_a_precompiled_header_beside_a_header_is_tracked(tmp_path):
    write(project(tmp_path, '#include "sub/n.h"'), {"sub/n.h": ONE})
    assert result(tmp_path) == "1"
    for value in "23":
        write(tmp_path, {"other.txt": f"#define N '{value}'\n"})
        options = ("-O3", "-fPIC", "-x", "c++-header")
        run("g++", *options, "other.txt", "-o", "sub/n.h.gch", cwd=tmp_path)
        assert result(tmp_path) == value


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_thin_archives_and_library_path_are_tracked(tmp_path, linker):
    def library(folder, value):
        write(tmp_path, {f"{folder}/n.c": f"int n = '{value}';"})
        commands = "gcc -c -fPIC n.c && { [ -e libn.a ] || ar qcsT libn.a n.o; }"
        run("sh", "-c", commands, cwd=tmp_path / folder)

    project(tmp_path, "extern int n;\n#define N n", link=[f"-fuse-ld={linker}", "-ln"])
    (tmp_path / "a").mkdir()
    env = {"LIBRARY_PATH": f"{tmp_path}/a:{tmp_path}/b"}
    for folder, value in ("b1", "b2", "a3"):
        library(folder, value)
        assert result(tmp_path, env=env) == value


def test_the_compiler_behind_a_wrapper_is_tracked(tmp_path):
    root = project(tmp_path / "p", "")
    for value in "12":
        # A driver that reports the name by which it was called, as gcc does.
        script(tmp_path / value / "g++", f'echo "COLLECT_GCC=$0" >&2; exec g++ -DN=48+{value} "$@"')
    wrapper = script(tmp_path / "cxx", f'exec "{tmp_path}/current/g++" "$@"')
    for value in "12":
        point(tmp_path / "current", value)
        assert result(root, env={"CXX": wrapper}) == value


def test_new_profile_data_rebuilds(tmp_path):
    project(tmp_path, ONE, cxx=["-fprofile-use=profiles", "-w"])
    build(tmp_path)
    assert "compile m.cpp" in build(write(tmp_path, {"profiles/sub/other.gcda": ""}))


def test_file_modes_count(tmp_path):
    build(write(project(tmp_path, ONE, data=["tool.sh"]), {"tool.sh": "echo"}))
    (tmp_path / "tool.sh").chmod(0o750)
    (tmp_path / "build/host/bin/app").chmod(0o644)
    assert result(tmp_path) == "1"
    assert (tmp_path / "build/host/bin/tool.sh").stat().st_mode & 0o777 == 0o750


def test_a_package_keeps_the_execute_bit_of_data(tmp_path):
    write(project(tmp_path, ONE, data=["*.sh"]), {"tool.sh": "echo", "sourced.sh": "echo"})
    (tmp_path / "tool.sh").chmod(0o750)
    cubuild("package", cwd=tmp_path)
    (file,) = (path for path in tmp_path.glob("dist/*.tar.gz") if "symbols" not in path.name)
    with tarfile.open(file) as tar:
        modes = {os.path.basename(each.name): each.mode for each in tar}
    assert (modes["tool.sh"], modes["sourced.sh"]) == (0o755, 0o644)


@pytest.mark.parametrize("flag", ["-g", "--coverage", "@options"])
def test_a_copied_project_does_not_keep_the_old_folder(tmp_path, flag):
    old = project(tmp_path / "old", ONE, cxx=[flag], link=["--coverage"])
    build(write(old, {"options": "-g"}))
    new = shutil.copytree(old, tmp_path / "new")
    build(new)
    program = (new / "build/host/bin/app").read_bytes()
    assert os.fsencode(new) in program
    assert os.fsencode(old) not in program


def test_pruning_and_trimming_leave_other_files_that_are_named_by_hashes(tmp_path):
    objects, home = tmp_path / "objects", tmp_path / "home"
    theirs = [
        *(objects / name for name in (f"blobs/{'9' * 32}.onnx", f"ab/{'4' * 62}", "5" * 64)),
        *(home / f"store/{'3' * 64}", home / f"toolchains/mine-{'1' * 16}/x"),
        home / f"resolved/{'2' * 32}.msgpack",
    ]
    write(tmp_path, dict.fromkeys(theirs, "mine"))
    root = project(tmp_path / "p", ONE)
    build(root, env={"CUBUILD_CACHE_DIR": objects, "CUBUILD_CACHE_SIZE": "1"})
    build(project(root, TWO), env={"CUBUILD_CACHE_DIR": objects})
    assert list(objects.rglob("*.cubuild"))
    env = {"CUBUILD_CACHE_DIR": objects, "CUBUILD_HOME": home}
    cubuild("cache", "prune", "--all", cwd=root, env=env)
    assert {p for top in (objects, home) for p in top.rglob("*") if p.is_file()} == set(theirs)


def test_a_link_map_is_no_input(tmp_path):
    build(project(tmp_path, ONE, link=["-Wl,-Map=app.map"]))
    assert build(tmp_path, "-j1") == []


def test_scons_tracks_what_its_scanners_miss(tmp_path):
    def scons(files):
        write(tmp_path, files)
        said = run(sys.executable, "-m", "SCons", "-Q", cwd=tmp_path).stdout
        return run(tmp_path / "app").stdout, said.count(" -o ")

    files = {
        "SConstruct": """
            import cubuild.scons
            env = cubuild.scons.Environment(CXXFLAGS=["@options"], LINKFLAGS=["-no-pie", "a.ld"])
            env.Program("app", "m.cpp")
        """,
        "m.cpp": f"""{EMBED}
#define HEADER "h.h"
#include HEADER
#include <stdio.h>
extern char n[];
int main() {{ printf("%c%d%d%ld", N, H, O, (long)n); }}""",
        "a.ld": "INCLUDE b.ld",
    }
    hidden = {"my data/w.bin": "{}", "h.h": "#define H {}", "options": "-DO={}", "b.ld": "n = {};"}
    assert scons(files | {name: text.format(1) for name, text in hidden.items()}) == ("1111", 2)
    assert scons({}) == ("1111", 0)
    for count, (name, text) in enumerate(hidden.items(), 1):
        assert scons({name: text.format(2)})[0] == ("2" * count).ljust(4, "1")
    assert scons({}) == ("2222", 0)


def test_a_header_that_appears_beside_an_outside_header_is_noticed(tmp_path):
    sdk = write(tmp_path / "sdk", {"sub/api.h": '#include "config.h"\n', "config.h": ONE})
    root = project(tmp_path / "p", "#include <sub/api.h>\n", cxx=[f"-I{sdk}"])
    before = result(root)
    write(sdk, {"sub/config.h": TWO})
    assert result(root) != before


def test_code_for_the_native_cpu_is_rebuilt_on_another(tmp_path):
    project(tmp_path, ONE, cxx=["-march=native"])
    build(tmp_path)
    assert build(tmp_path) == []
    write(tmp_path, {"cpuinfo": "processor : 0\nmodel name : another\n"})
    elsewhere = 'mount --bind cpuinfo /proc/cpuinfo && exec "$0" -m cubuild build --json'
    done = run("unshare", "-m", "sh", "-c", elsewhere, sys.executable, cwd=tmp_path)
    assert "compile m.cpp" in json.loads(done.stdout)["ran"]


def test_an_include_folder_that_an_nvcc_wrapper_adds_is_tracked(tmp_path, host_toolchain):
    write(tmp_path, {"first/other.h": "", "second/n.h": ONE})
    options = f"-I{tmp_path}/first -I{tmp_path}/second"
    script(tmp_path / "cuda/bin/nvcc", f'exec {host_toolchain.nvcc[0]} {options} "$@"')
    root = project(tmp_path / "p", "#include <n.h>\n", source="m.cu")
    env = {"CUDA_PATH": str(tmp_path / "cuda")}
    before = result(root, env=env)
    write(tmp_path, {"first/n.h": TWO})
    assert result(root, env=env) != before


def test_a_source_whose_inputs_no_tool_lists_is_packaged(tmp_path):
    project(tmp_path, EMBED, cxx="-flto", link="-flto")
    for value in "12":
        write(tmp_path, {"my data/w.bin": value})
        files = packaged(tmp_path)
        assert run(unpacked(tmp_path / value, files["tar"]) / "bin/app").stdout == value
    assert "m.cpp" in json.loads(files["manifest"].read_text())["sources"]


@pytest.mark.parametrize(
    ("source", "flags", "options"),
    [
        ("m.cpp", ["@options", "-DN=50"], "-DN=49"),
        ("m.cpp", ["@options", "-UN", "-D", "N=50"], "-DN=49"),
        ("m.cpp", ["@options", "-DN='2'"], "-UN"),
        ("m.cpp", ["-DN='1'", "@options"], "-UN -DN=50"),
        ("m.cpp", ["-Wp,-DN=49", "-Wp,-UN", "-Wp,-DN=50"], ""),
        ("m.cu", ["-optf", "options", "-UN", "-DN=50"], "-DN=49"),
    ],
)
def test_the_last_option_for_a_macro_wins(tmp_path, source, flags, options):
    project(tmp_path, "", source, **{"cuda" if source == "m.cu" else "cxx": flags})
    assert result(write(tmp_path, {"options": options})) == "2"


def test_equal_headers_that_get_other_dates_are_both_read(tmp_path):
    root = project(tmp_path, '#include "a/twin.h"\n#include "b/twin.h"')
    write(root, {"a/own.h": ONE, "b/own.h": f"#undef N\n{TWO}"})
    for name in ("a/twin.h", "b/twin.h"):
        os.utime(write(root, {name: '#pragma once\n#include "own.h"'}) / name, (1, 1))
    assert result(root) == "1"
    os.utime(root / "b/twin.h", (9, 9))
    assert result(root) == "2"


def test_a_computed_probe_in_an_outside_header_is_followed(tmp_path):
    text = f"#define NAME <deep/new.h>\n#if __has_include(NAME)\n{TWO}#else\n{ONE}#endif\n"
    sdk = write(tmp_path / "sdk", {"api.h": text, "deep/other.h": ""})
    root = project(tmp_path / "p", "#include <api.h>", cxx=[f"-I{sdk}"])
    assert result(root) == "1"
    assert build(root, "-j1") == []
    write(sdk, {"deep/new.h": ""})
    assert result(root) == "2"


def test_a_macro_that_only_wraps_has_include_rebuilds_nothing(tmp_path):
    sdk = write(tmp_path / "sdk", {"api.h": "#define SDK_HAS_INCLUDE(x) __has_include(x)\n" + ONE})
    root = project(tmp_path / "p", "#include <api.h>", cxx=[f"-I{sdk}"])
    build(root)
    write(sdk, {"new.h": ""})
    assert build(root) == []


@pytest.mark.parametrize("source", ["m.cpp", "m.cu"])
def test_the_files_that_a_wrapper_opens_are_tracked(tmp_path, host_toolchain, source):
    real = host_toolchain.nvcc[0] if source == "m.cu" else "g++"
    text = f'N=49\n[ ! -f {tmp_path}/site ] || . {tmp_path}/site\nexec {real} -DN=$N "$@"'
    wrapper = script(tmp_path / "tools/bin" / os.path.basename(real), text)
    env = {"CUDA_PATH": str(tmp_path / "tools")} if source == "m.cu" else {"CXX": str(wrapper)}
    root = project(tmp_path / "p", "__global__ void k() {}" * (source == "m.cu"), source)
    assert result(root, env=env) == "1"
    assert build(root, "-j1", env=env) == []
    for value in "23":
        write(tmp_path, {"site": f"N=48+{value}"})
        assert result(root, env=env) == value


def test_what_runs_inside_the_compiler_is_never_taken_for_current(tmp_path):
    text = 'case $1 in *cc1plus) set -- "$@" -DN=$(cat value) ;; esac\nexec "$@"'
    project(tmp_path, "", cxx=["-wrapper", str(script(tmp_path / "inner", text))])
    for value in "12":
        assert result(write(tmp_path, {"value": f"48+{value}"})) == value


def test_a_script_that_only_forwards_is_followed_without_the_tracer(tmp_path):
    inner = script(tmp_path / "inner/g++", 'exec /usr/bin/g++ "$@"')
    outer = script(tmp_path / "outer/g++", f'# The usual kind.\nexec "{inner}" "$@"')
    env = {"CXX": str(outer), "CUBUILD_HOME": str(tmp_path / "home")}
    root = project(tmp_path / "p", f"#ifndef N\n{ONE}#endif")
    assert result(root, env=env) == "1"
    assert not list(tmp_path.glob("home/helpers/file-tracer*"))
    script(inner, f'exec /usr/bin/g++ $(cat {tmp_path}/options) "$@"')
    for value in "23":
        write(tmp_path, {"options": f"-DN=48+{value}"})
        assert result(root, env=env) == value


def test_an_embedded_file_may_have_the_name_of_a_header(tmp_path):
    text = '#include "w.bin"' + EMBED.replace('" DIR "/', "")
    write(project(tmp_path, text, "src/m.cpp"), {"src/w.bin": ""})
    for value in "12":
        assert result(write(tmp_path, {"w.bin": value})) == value


def test_scons_sees_old_files_of_one_date_and_a_shadowed_linker_script(tmp_path):
    files = {
        "SConstruct": """
            import cubuild.scons
            env = cubuild.scons.Environment(LINKFLAGS=["-no-pie", "-La", "-Lb", "a.ld"])
            env.Program("app", "m.c")
        """,
        "m.c": '#include "n.h"\nextern char n[];\nint main() { return N + (long)n; }',
        "a.ld": "INCLUDE n.ld",
        "b/n.ld": "n = 1;",
        "n.h": ONE,
    }
    for change, status in ((files, 50), ({"n.h": TWO}, 51), ({"a/n.ld": "n = 2;"}, 52)):
        os.utime(write(tmp_path, change) / "n.h", (1e9, 1e9))
        run(sys.executable, "-m", "SCons", "-Q", cwd=tmp_path)
        run(tmp_path / "app", status=status)


def test_a_generator_gets_the_program_that_this_build_makes(tmp_path):
    tool = '#include <stdio.h>\nint main() {{ puts("#define N {}"); }}'
    document = """
        name: p
        artifacts:
          tool: {kind: executable, sources: tool.c}
          app: {kind: executable, sources: m.c}
    """
    write(tmp_path, {"cubuild.yaml": document, "m.c": '#include "n.h"' + SHOW})
    build(write(tmp_path, {"tool.c": tool.format(49)}), "tool")
    with (tmp_path / "cubuild.yaml").open("a") as file:
        file.write('\ngenerate: {g: {run: [sh, -c, "build/host/bin/tool >n.h"], outputs: n.h}}')
    assert result(tmp_path) == "1"
    assert result(write(tmp_path, {"tool.c": tool.format(50)})) == "2"
    assert not build(tmp_path)


@pytest.mark.parametrize(
    ("tool", "line", "value", "is_batched"),
    [
        ("nvcc", 'exec {nvcc} -Xcompiler -funsigned-char "$@"', "2", False),
        ("nvcc", 'NVCC_APPEND_FLAGS=-Xcompiler=-funsigned-char exec {nvcc} "$@"', "2", False),
        ("nvcc", 'true\nexec {nvcc} "$@"', "1", True),
        ("g++", 'exec /usr/bin/g++ -funsigned-char "$@"', "2", False),
        ("g++", 'true\nexec /usr/bin/g++ "$@"', "1", True),
    ],
)
def test_only_a_wrapper_that_adds_options_ends_the_host_route(
    tmp_path, host_toolchain, tool, line, value, is_batched
):
    nvcc = script(tmp_path / "bin/nvcc", f'exec {host_toolchain.nvcc[0]} "$@"')
    wrapper = script(nvcc.with_name(tool), line.format(nvcc=host_toolchain.nvcc[0]))
    env = {"CUDA_PATH": str(tmp_path)} | ({"CXX": str(wrapper)} if tool == "g++" else {})
    root = project(tmp_path / "p", "#define N ((char)-1 < 0 ? 49 : 50)", "m.cu")
    assert result(root, env=env) == value
    assert any(root.glob("build/host/obj/.batches/*.o")) == is_batched


def test_a_search_folder_that_appears_is_noticed(tmp_path):
    root = project(write(tmp_path, {"late/n.h": ONE}) / "p", "#include <n.h>")
    env = {"CPATH": f"{tmp_path}/early/include:{tmp_path}/late"}
    assert result(root, env=env) == "1"
    assert build(root, "-j1", env=env) == []
    write(tmp_path, {"early/include/n.h": TWO})
    assert result(root, env=env) == "2"


@pytest.mark.parametrize("flag", ["-include{}/n.h", "@{}/options"])
def test_a_date_from_outside_the_project_is_not_cached(tmp_path, flag):
    write(tmp_path, {"n.h": "#define N __TIME__[7]", "options": "-DN=__TIME__[7]"})
    root = project(tmp_path / "p", "", cxx=[flag.format(tmp_path)])
    build(root)
    cubuild("clean", cwd=root)
    assert "compile m.cpp" in build(root)


@pytest.mark.parametrize("cxx", ["g++", "g++ -fuse-ld=gold"])
def test_the_chosen_linker_is_tracked(tmp_path, cxx):
    flags = ["-no-pie", *["-fuse-ld=gold"] * (cxx == "g++")]
    root = project(tmp_path / "p", FROM_LINK, link=flags)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CXX": cxx}
    for value in "12":
        script(tmp_path / "bin/ld.gold", f'exec /usr/bin/ld.gold --defsym n={ord(value)} "$@"')
        assert result(root, env=env) == value
        assert build(root, "-j1", env=env) == []
