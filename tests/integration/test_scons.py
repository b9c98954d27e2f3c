"""The SCons tool, through the real scons."""

import json
import shutil
import sys

import pytest

from tests.helpers import ROOT, copy_example, cubuild, run, write

START = "import cubuild.scons\nenv = cubuild.scons.Environment()\n"
MAIN = "int main() { return 0; }\n"


def scons(folder, *arguments, **options):
    done = run(sys.executable, "-m", "SCons", "-Q", "-j2", *arguments, cwd=folder, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def inspect(file, *arguments):
    return json.loads(cubuild("inspect", file, "--json", *arguments).stdout)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    names = {str(path.relative_to(folder)) for path in paths}
    # SCons's and cubuild's own records, and the lock, outlast `scons -c`.
    return {n for n in names if not any(w in n for w in (".sconsign", ".cubuild/", "cubuild.lock"))}


@pytest.fixture
def top(tmp_path):
    shutil.copy(ROOT / "SConstruct", tmp_path)
    for example in (ROOT / "examples").iterdir():
        copy_example(example.name, tmp_path / "examples")
    return tmp_path


def test_the_top_level_sconstruct_builds_every_example_and_cleans_up(top):
    before = files_in(top)
    scons(top, "target=jetson")
    built = [*top.glob("build/jetson/bin/*"), *top.glob("examples/*/build/jetson/bin/*")]
    programs = {path.name: path for path in built if path.is_file()}
    assert programs.keys() == {each.name for each in (ROOT / "examples").iterdir()} - {
        "camera-tilt"
    }
    found = {name: inspect(path, "--target", "jetson") for name, path in programs.items()}
    assert {(each["cpu"], each["passed"]) for each in found.values()} == {("aarch64", True)}
    assert found["particles"]["sms"]["cubin"] == ["87"]
    assert "libscene.so" in found["particles"]["needed"]
    assert "libcublas.so.12" in found["matmul"]["needed"]
    again = scons(top, "target=jetson")
    assert " -o " not in again.stdout
    assert again.stderr.count("nothing to do") == 2
    scons(top, "target=jetson", "-c")
    assert files_in(top) - before <= {
        f"examples/{name}/build/compile_commands.json" for name in programs
    }


def test_the_top_level_sconstruct_builds_for_this_machine(top):
    scons(top, "particles")
    assert "not found" not in run("ldd", top / "build/host/bin/particles").stdout
    found = inspect(top / "build/host/bin/particles")
    assert found["kernels"]
    assert not found["needs_device_link"]


def test_a_shared_library_gets_its_device_link_with_an_archive_among_its_sources(tmp_path):
    library = 'env["CUBUILD_RDC"] = True\nenv.SharedLibrary("k", ["a.cu", env.Library("b.cu")])\n'
    files = {
        "SConstruct": START + library,
        "a.cu": "__device__ int one(); __global__ void fill(int *p) { *p = one(); }",
        "b.cu": "__device__ int one() { return 1; }",
    }
    scons(write(tmp_path, files))
    found = inspect(tmp_path / "libk.so")
    assert found["kernels"]
    assert not found["needs_device_link"]
    assert files_in(tmp_path) - files.keys() == {"a.os", "b.o", "libb.a", "libk.so"}


def test_an_existing_sconstruct_works_unchanged(tmp_path):
    files = {
        "SConstruct": r"""
            import cubuild.scons
            env = Environment(CPPPATH=["#inc dir"], CXXFLAGS="-Wall -std=c++17", WHO="you")
            cubuild.scons.generate(env)
            checks = Configure(env)
            assert checks.CheckCHeader("stdio.h") and not checks.CheckCHeader("absent.h")
            env = checks.Finish()
            env.Append(CPPDEFINES={
                "TEXT": '"a,  b; `touch ran` $$(touch ran) $WHO"',
                "OLD": '\\"old\\"',
                "BARE": None,
            })
            SConscript("src/SConscript", variant_dir="out", duplicate=False, exports="env")
        """,
        "src/SConscript": """
            Import("env")
            env.SharedLibrary("deep/er/seven", "seven.cpp", SHLIBVERSION="1.2.3")
            env.Program("app", "main.cu", LIBS=["seven"], LIBPATH=["deep/er"])
        """,
        "src/seven.cpp": "const char *seven() { return TEXT OLD; }\n",
        "src/main.cu": """
            #include <cstdio>
            #include "outer.cuh"
            const char *seven();
            int main() { printf("%s|%s|%d|%d", TEXT OLD, seven(), BARE, NUMBER); }
        """,
        "inc dir/outer.cuh": '#include "inner.h"\n',
        "inc dir/inner.h": "#define NUMBER 1\n",
    }
    scons(write(tmp_path, files))
    text = "a,  b; `touch ran` $(touch ran) youold"
    assert run(tmp_path / "out/app").stdout == f"{text}|{text}|1|1"
    assert not list(tmp_path.rglob("ran"))
    assert inspect(tmp_path / "out/deep/er/libseven.so")["soname"] == "libseven.so.1"
    assert " -o " not in scons(tmp_path).stdout
    rebuilt = scons(write(tmp_path, {"inc dir/inner.h": "#define NUMBER 22\n"})).stdout
    assert "seven.cpp" not in rebuilt
    assert run(tmp_path / "out/app").stdout.endswith("|22")
    scons(tmp_path, "-c")
    assert not files_in(tmp_path / "out")


def test_a_changed_define_and_a_librarys_uses_reach_the_program(tmp_path):
    cudnn = {
        "include/cudnn.h": '#include "cudnn_version.h"\nint cudnnGetVersion(void);\n',
        "include/cudnn_version.h": "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1\n"
        "#define CUDNN_PATCHLEVEL 0\n",
        "lib/stand_in.c": "int cudnnGetVersion(void) { return 9; }\n",
    }
    lib = write(tmp_path / "cudnn", cudnn) / "lib"
    soname = "libcudnn.so.9"
    run("gcc", "-shared", f"-Wl,-soname,{soname}", "stand_in.c", "-o", soname, cwd=lib)
    files = {
        "SConstruct": START
        + """env.Append(CPPDEFINES={"WORD": '"%s, then"' % ARGUMENTS["word"]})\n"""
        + 'CacheDir("../cache")\n'
        + 'version = env.StaticLibrary("version", "version.c", CUBUILD_USES="cuDNN")\n'
        + 'env.Program("app", ["main.c", version])\n',
        "version.c": "#include <cudnn.h>\nint version(void) { return cudnnGetVersion(); }\n",
        "main.c": """
            #include <stdio.h>
            int version(void);
            int main(void) { printf("%s %d", WORD, version()); }
        """,
    }
    project, env = write(tmp_path / "project", files), {"NVIDIA_CUDNN": lib.parent}
    for word in ("one", "two"):
        scons(project, f"word={word}", env=env)
        assert run(project / "app").stdout == f"{word}, then 9"
    scons(project, "word=two", "-c", env=env)
    assert files_in(project) == files.keys()
    assert "from cache" in scons(project, "word=two", env=env).stdout
    assert run(project / "app").stdout == "two, then 9"
    scons(project, "word=two", "-c", env=env)
    version = "include/cudnn_version.h"
    write(lib.parent, {version: cudnn[version].replace("MINOR 1", "MINOR 2")})
    assert "version.o' from cache" not in scons(project, "word=two", env=env).stdout


def test_an_archive_with_its_device_link_done_needs_no_other(tmp_path):
    files = {
        "SConstruct": START
        + 'env.StaticLibrary("k", "k.cu", CUBUILD_RDC=True, CUBUILD_DEVICE_LINK=True)\n'
        + 'env.Program("app", "main.cpp", LIBS="k", LIBPATH=".", LINKCOMSTR="linking $TARGET")\n',
        "k.cu": "__global__ void k() {}\nvoid go() { k<<<1, 1>>>(); }\n",
        "main.cpp": "void go();\nint main() { go(); }\n",
    }
    said = scons(write(tmp_path, files)).stdout
    assert said.count("-dlink") == 1
    assert "linking app" in said
    assert not inspect(tmp_path / "libk.a")["needs_device_link"]
    assert inspect(tmp_path / "app")["kernels"] == ["k()"]


def test_a_projects_library_can_be_linked_and_its_failure_fails_scons(tmp_path):
    files = {
        "SConstruct": START + 'env.Program("app", ["main.c", env.CubuildProject("part")])\n',
        "main.c": "int part(void);\nint main(void) { return part(); }\n",
        "part/cubuild.yaml": "name: part\nartifacts: {part: {kind: shared, sources: part.c}}\n",
    }
    write(tmp_path, files)
    for status in (7, 8):
        scons(write(tmp_path, {"part/part.c": f"int part(void) {{ return {status}; }}\n"}))
        run(tmp_path / "app", status=status)
    assert "part.c:1" in scons(write(tmp_path, {"part/part.c": "not C\n"}), status=2).stderr


def test_the_audit_refuses_a_program_and_leaves_none(tmp_path):
    script = START.replace("()", '("jetson")') + 'env.Program("app", "main.c", RPATH="/home/me")\n'
    failed = scons(write(tmp_path, {"SConstruct": script, "main.c": MAIN}), status=2)
    assert "/home/me" in failed.stderr
    assert not (tmp_path / "app").exists()


def test_the_project_file_beside_it_gives_targets(tmp_path):
    files = {
        "SConstruct": START.replace("()", '("server", debug=True)') + 'env.Object("k.cu")\n',
        "cubuild.yaml": "name: p\nartifacts: {k: {kind: static, sources: k.cu}}\n"
        "targets: {server: {sm: [80, 90]}}\n",
        "k.cu": "",
    }
    said = scons(write(tmp_path, files), "-n").stdout
    assert all(word in said for word in ("code=sm_80", "code=sm_90", " -G "))
    assert not (tmp_path / "k.o").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('cubuild.scons.Environment("jetsen")', "did you mean 'jetson'"),
        ('env.Object("k.cu", CUBUILD_USES="cublass")', "did you mean 'cublas'"),
        ('env.Object("k.cu", NVCCFLAGS="-Xcompiler=`touch`")', "to a shell"),
        ('env.Object("a`touch`.o", "k.cu")', "nvcc cannot take"),
        ('env.Object("k.cu", CUBUILD_STD="c++18")', "c++18"),
        ('env.Object("k.cu", CPPDEFINES={"A": "1\\n#error"})', "defines"),
        ('env.Object("bad.c")', "bad.c:1"),
        ('env.CubuildProject(".")', "there is no cubuild.yaml"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, line, message):
    write(tmp_path, {"SConstruct": f"{START}{line}\n", "k.cu": "", "bad.c": "not C\n"})
    assert message in scons(tmp_path, status=2).stderr
    assert not list(tmp_path.glob("*.o"))


def test_cleaning_fetches_nothing(tmp_path):
    script = START.replace("()", '("nano-jp4.6")') + 'env.Program("app", "main.c")\n'
    write(tmp_path, {"SConstruct": script, "main.c": MAIN, "app": "", "main.o": ""})
    scons(tmp_path, "-c", env={"CUBUILD_HOME": tmp_path / "home"})
    assert files_in(tmp_path) == {"SConstruct", "main.c"}


def test_a_cachedir_holds_no_object_of_a_header_outside_the_project(tmp_path):
    files = {
        "SConstruct": START
        + f'CacheDir("../cache")\nenv.Append(CCFLAGS=["-isystem", "{tmp_path}/sdk"])\n'
        + 'env.Program("app", ["main.c", "plain.c"])\n',
        "main.c": '#include <stdio.h>\n#include <sdk.h>\nint main(void) { printf("%d", SIZE); }\n',
        "plain.c": "#include <stdio.h>\nint plain;\n",
    }
    for size in ("1", "2"):
        write(tmp_path, {"sdk/sdk.h": f"#define SIZE {size}\n"})
        checkout = write(tmp_path / size, files)
        said = scons(checkout).stdout
        assert run(checkout / "app").stdout == size
    assert "plain.o' from cache" in said


def test_a_target_from_a_cachedir_follows_the_headers_that_scons_does_not_scan(tmp_path):
    files = {
        "SConstruct": START
        + f'CacheDir("../cache")\nenv["ENV"]["C_INCLUDE_PATH"] = "{tmp_path}/system"\n'
        + 'env.Program("app", "main.c")\n',
        "main.c": '#include <stdio.h>\n#include <sdk.h>\nint main(void) { printf("%d", SIZE); }\n',
    }

    def built(checkout, size, *options):
        write(tmp_path, {"system/sdk.h": f"#define SIZE {size}\n"})
        said = scons(write(tmp_path / checkout, files), *options).stdout
        return run(tmp_path / checkout / "app").stdout, "main.o' from cache" in said

    assert built("a", 1) == ("1", False)
    assert built("a", 1, "--cache-force") == ("1", False)
    assert built("b", 2) == ("2", False)
    assert built("c", 1) == ("1", True)
    assert "up to date" in scons(tmp_path / "c").stdout
    assert built("d", 2) == ("2", True)
    assert built("c", 3) == ("3", False)


def test_a_new_file_shadows_one_that_scons_found(tmp_path):
    files = {
        "SConstruct": START
        + 'env.Append(CCFLAGS=["-iquote", "first"], CPPPATH="last", LINKFLAGS=["-Lfirst"])\n'
        + 'env.Program("app", "src/main.c", LIBS="n", LIBPATH="last")\n',
        "src/main.c": '#include "a.h"\n#define NAME "b.h"\n#include NAME\n'
        + "extern char n[], m[];\nint main(void) { return A + B + (n - m); }\n",
        "last/a.h": "#define A 1\n",
        "last/b.h": "#define B 1\n",
        "last/libn.a": "m = main; n = m + 1;\n",
    }
    shadows = {"first/a.h": "#define A 2\n", "src/b.h": "#define B 2\n"}
    shadows["first/libn.so"] = "m = main; n = m + 2;\n"
    for status, change in enumerate((files, *({n: text} for n, text in shadows.items())), 3):
        scons(write(tmp_path, change))
        run(tmp_path / "app", status=status)
    assert "up to date" in scons(tmp_path).stdout
