"""Components keep their internal names private, and clashes between libraries are reported."""

import re
import subprocess
import tarfile

import pytest

from cubuild.plan.model import shipped_script
from cubuild.plan.symbol_checks import CLASH_SCRIPT
from tests.helpers import cubuild, run, write
from tests.rigs.gpu_coder import banner
from tests.rigs.isolation import project

KINDS = ["static", "shared"]
CREATE = "emxCreate_real_T(7)->size"


def built(root, files, *options):
    write(root, files)
    cubuild("build", *options, cwd=root)
    return run(next(root.glob("build/*/bin/app"))).stdout


def link_outside(root):
    lib = root / "build/host/lib"
    argv = ["g++", "app.cpp", f"-L{lib}", f"-Wl,-rpath,{lib}", "-la", "-lb", "-o", "outside"]
    return subprocess.run(argv, cwd=root, capture_output=True, text=True, check=False)


def made_from_bundle(root, toolchain):
    with tarfile.open(cubuild("bundle", cwd=root).stdout.strip()) as archive:
        archive.extractall(root / "received", filter="data")
    folder = next((root / "received").iterdir())
    run("make", "-C", folder, f"NVCC={toolchain.nvcc[0]}")
    return run(folder / "bin/app").stdout


def visible(library):
    return run("nm", "-gC", "--defined-only", library).stdout


@pytest.mark.parametrize(
    ("kind", "more", "options"),
    [
        ("static", ", flags: {cxx: [-flto], link: [-flto]}", ()),
        ("static", "", ("--debug", "--no-batch")),
        ("shared", "", ()),
    ],
)
def test_each_calls_its_own_helpers_and_equal_array_apis_merge(tmp_path, kind, more, options):
    assert built(tmp_path, project(kind, calls=CREATE, more=more), *options) == "5 50 500 7"


@pytest.mark.parametrize("kind", KINDS)
def test_different_array_apis_stay_apart_and_cannot_be_called(tmp_path, kind):
    assert built(tmp_path, project(kind, padding=3)) == "5 53 500 0"
    assert link_outside(tmp_path).returncode == 0
    assert run(tmp_path / "outside").stdout == "5 53 500 0"
    write(tmp_path, project(kind, padding=3, calls=CREATE))
    done = cubuild("build", cwd=tmp_path, status=1)
    assert "emxCreate_real_T(int) is ambiguous: 'a' and 'b'" in done.stderr
    if kind == "static":
        assert "differs_between_components" in link_outside(tmp_path).stderr
    else:
        assert link_outside(tmp_path).returncode == 0
        done = subprocess.run(tmp_path / "outside", capture_output=True, text=True, check=False)
        assert done.returncode
        assert "emxCreate_real_T is ambiguous" in done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_an_equal_array_function_may_be_called_beside_one_that_differs(tmp_path, kind):
    files = project(kind, calls=CREATE)
    for name in "ab":
        files[f"{name}/{name}_emxAPI.cpp"] += f"int emxCreate_struct0_T() {{ return '{name}'; }}\n"
    assert built(tmp_path, files) == "5 50 500 7"


def with_spare_names(files):
    """Give both a function that nothing calls, and a class with such a method."""
    for name, value in (("a", 1000), ("b", 2000)):
        files[f"{name}/spare.cpp"] = banner() + f"int spare() {{ return {value}; }}\n"
        files[f"{name}/{name}_second.cpp"] = banner() + f"int {name}_second() {{ return 2; }}\n"
        files[f"{name}/Filter.cpp"] = banner() + (
            "struct Filter { virtual int step(); void reset(); "
            f"__attribute__((noinline)) int gain() {{ return {value}; }} }};\n"
            f"int Filter::step() {{ return {value}; }}\nvoid Filter::reset() {{}}\n"
            "Filter *filter = new Filter;\n"
            "int filtered() { return filter->step() + filter->gain(); }\n"
        )
        entry = files[f"{name}/{name}.cpp"].replace("return", "return filtered() +")
        files[f"{name}/{name}.cpp"] = "int filtered();\n" + entry
    files["app.cpp"] = "int spare(), a_second(), b_second();\n" + files["app.cpp"]
    return files


@pytest.mark.parametrize("kind", KINDS)
def test_both_may_define_a_function_or_class_that_nothing_calls(tmp_path, kind):
    files = with_spare_names(project(kind, calls="a_second() + b_second()"))
    assert built(tmp_path, files) == "2005 4050 500 4"
    assert link_outside(tmp_path).returncode == 0
    assert run(tmp_path / "outside").stdout == "2005 4050 500 4"
    write(tmp_path, with_spare_names(project(kind, calls="spare()")))
    assert "spare() is ambiguous" in cubuild("build", cwd=tmp_path, status=1).stderr
    if kind == "static":
        assert "differs_between_components" in link_outside(tmp_path).stderr


def test_components_with_different_array_apis_link_whole(tmp_path, host_toolchain):
    def files(**options):
        made = with_spare_names(project(**options))
        whole = made["cubuild.yaml"].replace("kind: static", "kind: static, whole_archive: true")
        return {**made, "cubuild.yaml": whole}

    assert built(tmp_path, files(padding=3, calls="b_second()")) == "2005 4053 500 2"
    assert made_from_bundle(tmp_path, host_toolchain) == "2005 4053 500 2"
    write(tmp_path, files(padding=3, calls=CREATE))
    assert "emxCreate_real_T(int) is ambiguous" in cubuild("build", cwd=tmp_path, status=1).stderr
    assert link_outside(tmp_path).returncode == 0
    done = subprocess.run(tmp_path / "outside", capture_output=True, text=True, check=False)
    assert done.returncode
    assert "emxCreate_real_T is ambiguous" in done.stderr
    assert built(tmp_path, files(calls=CREATE)) == "2005 4050 500 7"


def test_shared_components_do_not_share_a_visible_variable_unnoticed(tmp_path):
    files = project("shared", more=", exports: [state]")
    files["cubuild.yaml"] = files["cubuild.yaml"].replace("coder: b", "coder: b, exports: [state]")
    files["app.cpp"] = "int a(), b();\nint main() { return a() + b(); }\n"
    write(tmp_path, files)
    assert "state is ambiguous" in cubuild("build", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("kind", KINDS)
def test_state_in_a_header_that_both_include_is_shared(tmp_path, host_toolchain, kind):
    files = project(kind, calls="(gain() = 2, Log::get().lines = 30, level = 400, a_state())")
    files["a/settings.h"] = """
    inline int &gain() { static int value = 1; return value; }
    struct Log { int lines = 0; ~Log() {} static Log &get() { static Log log; return log; } };
    inline thread_local int level;
    int a_state();
    """
    files["a/state.cpp"] = banner() + '#include "settings.h"\n'
    files["a/state.cpp"] += "int a_state() { return gain() + Log::get().lines + level; }\n"
    files["app.cpp"] = '#include "a/settings.h"\n' + files["app.cpp"]
    assert built(tmp_path, files) == "5 50 500 432"
    assert made_from_bundle(tmp_path, host_toolchain) == "5 50 500 432"


STATE_FORMS = """
#include <functional>
#define PERSIST static
#define COUNTER(name) inline int &name() { static int n = VALUE; return n; }
struct Final final { static int &get() { static int n = VALUE; return n; } };
struct alignas(16) Aligned { static int &get() { static int n = VALUE; return n; } };
template <class T = int> T &defaulted() { static T n = VALUE; return n; }
template <class T, int = 2> struct Pool { static T n; };
template <class T, int N> T Pool<T, N>::n = VALUE;
inline std::function<int(int)> &hook() {
  static std::function<int(int)> f = [n = VALUE](int) mutable { return n++; };
  return f;
}
inline int &persistent() { PERSIST int n = VALUE; return n; }
inline int first = 0, second = VALUE;
inline int bracketed(VALUE);
extern "C" { inline int &in_c() { static int local = VALUE; return local; } }
inline auto closure = [] { static int kept = VALUE; return kept++; };
#define PARAMETER(name) inline int &get_##name() { static int n = VALUE; return n; }
namespace space { PARAMETER(gain) }
#define ALL (Final::get()++ + Aligned::get()++ + defaulted()++ + Pool<int>::n++ + hook()(0) + \\
  persistent()++ + second++ + bracketed++ + space::made()++ + \\
  in_c()++ + closure() + space::get_gain()++)
namespace space { COUNTER(made) }
"""


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_common", [False, True])
def test_state_is_shared_or_private_however_it_is_declared(tmp_path, kind, is_common):
    files = project(kind, calls="(n = a_all(), 100 * n + b_all())")
    files["app.cpp"] = "int n, a_all(), b_all();\n" + files["app.cpp"]
    for name, value in (("a", "1"), ("b", "1" if is_common else "3")):
        header = "../forms.h" if is_common else "forms.h"
        files["forms.h" if is_common else f"{name}/forms.h"] = STATE_FORMS.replace("VALUE", value)
        files[f"{name}/helpers.cpp"] += f'#include "{header}"\nint {name}_all() {{ return ALL; }}\n'
    assert built(tmp_path, files) == f"5 50 500 {1224 if is_common else 1236}"


def test_state_in_a_header_that_a_macro_names_is_private(tmp_path):
    files = project("static", calls="a_state() * 10 + b_state()")
    for name, value in zip("ab", "12", strict=True):
        files[f"{name}/own.h"] = f"inline int &kept() {{ static int n = {value}; return n; }}\n"
        files[f"{name}/helpers.cpp"] += (
            f'#define OWN "own.h"\n#include OWN\nint {name}_state() {{ return kept(); }}\n'
        )
    files["app.cpp"] = "int a_state(), b_state();\n" + files["app.cpp"]
    assert built(tmp_path, files) == "5 50 500 12"


@pytest.mark.parametrize("kind", KINDS)
def test_state_in_a_third_party_header_is_shared(tmp_path, kind):
    calls = "(logs::level() = 7, logs::name = 'x', verbosity() = 1, a_level() + b_level())"
    files = project(kind, calls=calls)
    files["system/logs.h"] = """
    #include <string>
    namespace logs { inline int &level() { static int value = 1; return value; }
    inline std::string name(40, 'n'); }
    extern "C" { inline int &verbosity() { static int own; return own; } }
    """
    for name in "ab":
        files[f"{name}/helpers.cpp"] += "#include <logs.h>\n"
        # A function of its own may have the same plain name.
        files[f"{name}/helpers.h"] += "inline int &level() { static int own; return own; }\n"
        files[f"{name}/helpers.cpp"] += (
            f"int {name}_level() {{ return logs::level() * logs::name.size() * verbosity(); }}\n"
        )
    files["app.cpp"] = "#include <logs.h>\nint a_level(), b_level();\n" + files["app.cpp"]
    write(tmp_path, files)
    cubuild("build", cwd=tmp_path, env={"CPLUS_INCLUDE_PATH": tmp_path / "system"})
    assert run(tmp_path / "build/host/bin/app").stdout == "5 50 500 14"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weak", ["[[gnu::weak]]", "#define WEAK __attribute__((weak))\nWEAK"])
def test_a_program_overrides_a_weak_function_of_a_component(tmp_path, host_toolchain, kind, weak):
    files = project(kind, calls="hooked()", more=", sources: [hook.cpp]")
    files["hook.cpp"] = weak + " int hook() { return 1; }\n"
    files["hook.cpp"] += "int hooked() { return hook(); }\n"
    files["app.cpp"] = "int hooked();\nint hook() { return 2; }\n" + files["app.cpp"]
    assert built(tmp_path, files) == "5 50 500 2"
    assert made_from_bundle(tmp_path, host_toolchain) == "5 50 500 2"


@pytest.mark.parametrize("kind", KINDS)
def test_a_component_never_gets_the_weak_default_of_another(tmp_path, kind):
    def files(default_of_b, in_program=""):
        made = project(kind, calls="a_hooked() + b_hooked()")
        for name, default in (("a", 1), ("b", default_of_b)):
            made[f"{name}/hook.cpp"] = banner() + (
                f'extern "C" int hook();\n#pragma weak hook\nint hook() {{ return {default}; }}\n'
                f"int {name}_hooked() {{ return hook(); }}\n"
            )
        made["app.cpp"] = f"int a_hooked(), b_hooked();\n{in_program}\n" + made["app.cpp"]
        return made

    assert built(tmp_path, files(1)) == "5 50 500 2"
    assert built(tmp_path, files(2, 'extern "C" int hook() { return 4; }')) == "5 50 500 8"
    write(tmp_path, files(2))
    assert "hook is ambiguous" in cubuild("build", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("library", ["libv.a", "libv.so"])
def test_a_helper_does_not_replace_a_function_of_a_prebuilt_library(tmp_path, library):
    files = project(calls="only_in_a()")
    files["a/helpers.cpp"] += "int only_in_a() { return 9; }\n"
    files["app.cpp"] = "int only_in_a();\n" + files["app.cpp"]
    files["cubuild.yaml"] = files["cubuild.yaml"].replace("uses: [a, b]", "uses: [a, b, v]")
    files["cubuild.yaml"] += f"requires: {{v: {{path: vendor/{library}}}}}\n"
    vendor = write(tmp_path / "vendor", {"v.cpp": "int only_in_a() { return 8; }\n"})
    run("g++", "-fPIC", "-c", "v.cpp", cwd=vendor)
    make = ("ar", "rcs") if library.endswith(".a") else ("g++", "-shared", "-o")
    run(*make, library, "v.o", cwd=vendor)
    write(tmp_path, files)
    assert (
        "only_in_a() is ambiguous: 'a' and 'v'" in cubuild("build", cwd=tmp_path, status=1).stderr
    )
    files["a/helpers.cpp"] = files["a/helpers.cpp"].replace("int only_in_a", "static int only_in_a")
    assert built(tmp_path, files) == "5 50 500 8"


@pytest.mark.parametrize("kind", KINDS)
def test_a_c_helper_does_not_replace_a_function_of_a_system_library(tmp_path, kind):
    files = project(kind, calls='100 * a64l("1") + 10 * offered() + local()')
    files["a/c_helpers.c"] = banner() + (
        "long a64l(const char *text) { return 7; }\n"
        "int offered(void) { return 1; }\nint inner(void) { return 2; }\n"
    )
    files["a/c_helpers.h"] = 'extern "C" long a64l(const char *);\n'
    files["a/helpers.cpp"] += '#include "c_helpers.h"\nlong encoded() { return a64l(""); }\n'
    files["local.c"] = "int local(void) { extern int inner(void); return inner(); }\n"
    files["cubuild.yaml"] = files["cubuild.yaml"].replace("app.cpp", "[app.cpp, local.c]")
    files["app.cpp"] = (
        '#include <stdlib.h>\nextern "C" int offered(), local();\n' + files["app.cpp"]
    )
    assert built(tmp_path, files) == "5 50 500 312"


def test_an_entry_point_may_have_the_name_of_a_helper_in_another_component(tmp_path):
    files = project()
    files["a/helpers.cpp"] += "int b() { return 0; }\n"
    files["a/a.cpp"] = files["a/a.cpp"].replace(
        "int a() { return", "int b();\nint a() { return b() +"
    )
    assert built(tmp_path, files) == "5 50 500 0"


def test_a_helper_may_be_named_like_an_initialize_function(tmp_path):
    files = project()
    for name, value in (("a", 1000), ("b", 2000)):
        files[f"{name}/filter_initialize.cpp"] = banner()
        files[f"{name}/filter_initialize.cpp"] += f"int filter_initialize() {{ return {value}; }}\n"
        files[f"{name}/{name}.cpp"] = "int filter_initialize();\n" + files[
            f"{name}/{name}.cpp"
        ].replace("return", "return filter_initialize() +")
    assert built(tmp_path, files) == "1005 2050 500 0"


def test_a_name_that_a_user_starts_to_call_shows_without_a_new_compile(tmp_path):
    files = project(calls="0")
    files["a/helpers.cpp"] += "int only_in_a() { return 9; }\n"
    files["app.cpp"] = "int only_in_a();\n" + files["app.cpp"]
    built(tmp_path, files)
    assert "only_in_a" not in visible(tmp_path / "build/host/lib/liba.a")
    write(tmp_path, {"app.cpp": files["app.cpp"].replace("helpers(), 0", "helpers(), only_in_a()")})
    assert "compile a/" not in cubuild("build", "-v", cwd=tmp_path).stderr
    assert run(tmp_path / "build/host/bin/app").stdout == "5 50 500 9"


def test_exports_further_entry_points_and_the_class_interface_are_visible(tmp_path):
    files = project(more=", exports: [pad*, 'coder::inner(*)']")
    files["a/second.cpp"] = banner() + "int second() { return 2; }\n"
    files["a/helpers.cpp"] += "namespace coder { void inner(int) {} }\n"
    files["a/Api.cpp"] = banner() + "struct Api { Api(); void go(); };\nApi::Api() {}\n"
    files["a/Api.cpp"] += "void Api::go() {}\n"
    built(tmp_path, files)
    names = visible(tmp_path / "build/host/lib/liba.a")
    for name in ("padded(", "coder::inner(", "second(", "Api::Api(", "Api::go(", "a_initialize("):
        assert name in names
    assert "coder::sum" not in names
    write(tmp_path, {"cubuild.yaml": files["cubuild.yaml"].replace("pad*", "typo*")})
    assert "typo* matches no name" in cubuild("build", cwd=tmp_path, status=1).stderr


def test_a_bundle_isolates_too(tmp_path, host_toolchain):
    write(tmp_path, project(calls=CREATE))
    assert made_from_bundle(tmp_path, host_toolchain) == "5 50 500 7"


def test_a_bundle_isolates_objects_that_it_lists_in_a_file(tmp_path, host_toolchain):
    files, folder = project(calls=CREATE, more=", sources: ['more/**/*.c']"), f"{'x' * 200}/" * 8
    write(tmp_path, files | {f"more/{folder}{n}.c": f"int more{n};\n" for n in range(21)})
    assert made_from_bundle(tmp_path, host_toolchain) == "5 50 500 7"


def test_equal_device_names_link_for_a_board(tmp_path):
    write(tmp_path, project(cuda=True, calls="a_gpu() + b_gpu() + app_gpu() + " + CREATE))
    cubuild("cross", "--target", "jetson", cwd=tmp_path)
    cubuild("inspect", "build/jetson/bin/app", "--target", "jetson", cwd=tmp_path)


def test_a_kernel_may_call_a_device_function_of_a_component(tmp_path):
    files = project(cuda=True, calls="0 * a_gpu()")
    files["app.cu"] = files["app.cu"].replace("kernel", "own_kernel").replace("offset", "own")
    files["app.cu"] = files["app.cu"].replace("int lane() {", "int unused() {")
    files = {
        path: text.replace("lane", "b_lane") if path.startswith("b/") else text
        for path, text in files.items()
    }
    # nvlink must find the device code of each of the component's files.
    files["a/later.cu"] = "__device__ int later() { return 1; }\n"
    files["app.cu"] += "__device__ int later();\n__global__ void borrow(int *x) { *x = later(); }\n"
    assert built(tmp_path, files) == "5 50 500 0"


@pytest.mark.parametrize("kind", KINDS)
def test_libraries_that_define_a_name_differently_get_a_warning(tmp_path, kind):
    common = """
    double same(double x) { return x * 1.25; }
    inline __attribute__((noinline)) int inlined() { return VALUE; }
    int overridden() { return VALUE; }
    int table[] = {1, VALUE}, equal[] = {1, 2};
    static __attribute__((noinline)) int inner(int x) { return x + VALUE; }
    int through(int x) { return inner(x); }
    """
    files = {}
    for name, value in (("one", "1"), ("two", "2")):
        files[f"{name}/common.cpp"] = common.replace("VALUE", value)
        files[f"{name}/constant.cpp"] = f"double constant() {{ return {value}.5; }}\n"
    files["app.cpp"] = "int overridden() { return 0; }\nint main() {}\n"
    files["cubuild.yaml"] = (
        "name: p\ntargets: {host: {sm: 90}}\nartifacts:\n"
        f"  one: {{kind: {kind}, sources: one/*.cpp, uses: [two]}}\n"
        f"  two: {{kind: {kind}, sources: two/*.cpp}}\n"
        "  app: {kind: executable, sources: app.cpp, uses: [one]}\n"
    )
    write(tmp_path, files)
    lines = cubuild("build", cwd=tmp_path).stderr.splitlines()
    named = {line.split()[5] for line in lines if line.startswith("warning: 'one' and 'two'")}
    assert named == {"constant()", "table", "through(int)"}


def test_kernels_of_one_name_are_compared_by_their_device_code(tmp_path):
    files = {"app.cpp": "int main() {}\n"}
    for name in ("one", "two"):
        files[f"{name}/same.cu"] = "__global__ void same(int *x) { *x = 7; }\n"
        files[f"{name}/fill.cu"] = f"__global__ void fill(int *x) {{ *x = '{name[0]}'; }}\n"
    files["cubuild.yaml"] = (
        "name: p\ntargets: {host: {sm: 90}}\nartifacts:\n"
        "  one: {kind: static, sources: one/*.cu}\n"
        "  two: {kind: static, sources: two/*.cu}\n"
        "  app: {kind: executable, sources: app.cpp, uses: [one, two]}\n"
    )
    write(tmp_path, files)
    lines = cubuild("build", cwd=tmp_path).stderr.splitlines()
    assert [line.split()[5] for line in lines if line.startswith("warning:")] == ["fill(int*)"]


def test_the_tables_that_nvcc_makes_stay_private(tmp_path):
    files = project(cuda=True, more=", rdc: true")
    write(tmp_path, files)
    cubuild("build", "a", cwd=tmp_path)
    assert "hostRef" in run("nm", tmp_path / "build/host/lib/liba.a").stdout
    assert "hostRef" not in visible(tmp_path / "build/host/lib/liba.a")


def test_start_up_values_pointers_and_launched_kernels_count_in_a_definition(tmp_path):
    sources = {
        "path.cpp": '#include <string>\nstd::string NAME_path = "modelVALUE.bin";',
        "taps.cpp": "#include <vector>\nstd::vector<float> NAME_taps = {VALUE.f, 0.5f};",
        "ops.c": "static int run(void) { return VALUE; }\nint (*NAME_ops[])(void) = {0, run};",
        "scale.cu": "static __global__ void k(float *p) { *p *= VALUE.5f; }\n"
        "void NAME_scale(float *p) { k<<<1, 1>>>(p); }",
    }
    files = {
        f"{library}/{name}_{path}": text.replace("NAME", name).replace("VALUE", value)
        for library, own in (("one", "1"), ("two", "2"))
        for name, value in (("same", "3"), ("other", own))
        for path, text in sources.items()
    }
    files["app.cpp"] = "int main() {}"
    files["cubuild.yaml"] = """
        name: p
        targets: {host: {sm: 90}}
        artifacts:
          one: {kind: static, sources: one/*}
          two: {kind: static, sources: two/*}
          app: {kind: executable, sources: app.cpp, uses: [one, two]}
    """
    lines = cubuild("build", cwd=write(tmp_path, files)).stderr.splitlines()
    named = {re.split(r"\W", line.split()[5])[0] for line in lines if line.startswith("warning:")}
    assert named == {"other_path", "other_taps", "other_ops", "other_scale"}


@pytest.mark.parametrize(
    ("header", "more"),
    [
        ("#ifdef WIDE\nstruct Cell { long a; };\n#else\nstruct Cell { int a; };\n#endif\n", "WIDE"),
        ("PACKING\nstruct Cell { char a; long b; };\n", ""),
        ("#include <cell.h>\n", ""),
    ],
    ids=["condition", "packing", "library"],
)
def test_array_apis_whose_types_differ_in_any_way_do_not_merge(tmp_path, header, more):
    files = project(calls=CREATE, more=f", defines: [{more}], uses: a_types")
    files["cubuild.yaml"] = files["cubuild.yaml"].replace("coder: b", "coder: b, uses: b_types")
    for name, packing, cell in (("a", "#pragma pack(1)", "long"), ("b", "", "int")):
        files[f"{name}/cells.h"] = banner() + header.replace("PACKING", packing)
        sized = '#include "cells.h"\nint padded(int size) { return size + sizeof(Cell); }\n'
        files[f"{name}/{name}_emxutil.cpp"] = banner() + sized
        files |= {f"{name}_types/cell.h": f"struct Cell {{ {cell} a; }};", f"{name}_types/x.c": ""}
        files["cubuild.yaml"] += (
            f"  {name}_types: {{kind: static, sources: {name}_types/x.c, include: {name}_types}}\n"
        )
    assert "is ambiguous" in cubuild("build", cwd=write(tmp_path, files), status=1).stderr


def warned_names(root, files, artifacts):
    files = {"app.cpp": "int main() {}\n", **files}
    files["cubuild.yaml"] = f"name: p\ntargets: {{host: {{sm: 90}}}}\nartifacts:\n{artifacts}"
    lines = cubuild("build", cwd=write(root, files)).stderr.splitlines()
    found = (re.match(r"warning: '\w+' and '\w+' define (\w+)", line) for line in lines)
    return sorted(match[1] for match in found if match)


def two_libraries(more=""):
    return (
        f"  one: {{kind: static, sources: one/*{more}}}\n"
        f"  other: {{kind: static, sources: other/*{more}}}\n"
        "  app: {kind: executable, sources: app.cpp, uses: [one, other]}\n"
    )


INDIRECT = {
    "label": 'static const char *const t[] = {"x", "nVALUE"};\nauto NAME(int i) { return t[i]; }',
    "nested": 'static const char *a[] = {"x", "VALUE"}, **t[] = {a, a + 1};\n'
    "auto NAME(int i) { return t[i]; }",
    "wide": 'auto NAME() { return L"x\\u0100VALUE"; }',
    "zero": 'auto NAME() { return "x\\0 VALUE"; }',
    "order": 'int f(...);\nint NAME() { return f("1", "2", "3", "VALUE"); }',
    "dispatch": "static int a() { return 0; }\nstatic int b() { return VALUE; }\n"
    "static int (*const t[])() = {a, b};\nint NAME(int i) { return t[i](); }",
    "cold": "[[gnu::cold, gnu::noinline]] static int f(int x) { return x + VALUE; }\n"
    "int NAME(int x) { return f(x); }",
    "shifted": "static const int t[] = {7, 1, 5, VALUE};\nint NAME(long i) { return t[i - 9]; }",
    "local": 'thread_local const char *NAME = "VALUE";',
    "callee": "int canopyVALUE();\nint NAME() { return canopyVALUE(); }",
    "partly": "int gain(int);\nstruct { int n, g; } static t = {2, gain(VALUE)};\n"
    "int NAME() { return t.g + t.n; }",
    "caught": "struct E1 {}; struct E2 {}; struct E3 {};\n"
    "int NAME(void f()) { try { f(); } catch (EVALUE &) { return 1; } return 0; }",
    "clones": '#if __x86_64__\n[[gnu::target_clones("avx2", "default")]]\n#endif\n'
    "int NAME(int x) { return x * VALUE; }",
    "cases": "int f(), g(), h(), k(), m();\nint NAME(int i) { switch (i) { case 0: return f();\n"
    "case 4: return g(); case 5: return h(); case 6: return k();\n"
    "case 7: case VALUE: return m(); } return 0; }",
}


@pytest.mark.parametrize("flags", ["", "-O0", "-ffunction-sections, -fdata-sections"])
def test_what_a_definition_leads_to_counts(tmp_path, flags):
    files = {
        f"{library}/{name}_{case}.cpp": text.replace("NAME", f"{name}_{case}").replace("VALUE", n)
        for library, own in (("one", "1"), ("other", "2"))
        for name, n in (("same", "3"), ("differs", own))
        for case, text in INDIRECT.items()
    }
    named = warned_names(tmp_path, files, two_libraries(f", flags: {{cxx: [{flags}]}}"))
    assert named == sorted(f"differs_{case}" for case in INDIRECT)


def test_neither_the_path_of_a_copy_nor_the_constants_beside_it_count(tmp_path):
    copy = "#include <assert.h>\ndouble sum(double *x) { assert(x); return x[0] + x[1]; }\n"
    same = 'double scale(double x) { return x * 1.1; }\nauto title() { return "same"; }\n'
    files = {}
    for name, value in (("one", "1.3"), ("other", "2.7")):
        own = (
            f'double gain(double x) {{ return x * {value}; }}\nauto own() {{ return "{name}"; }}\n'
        )
        own += f'auto kernel_file() {{ return "{name}/kernel.cu"; }}\n'
        files |= {f"{name}/sum.cpp": copy, f"{name}/mixed.cpp": own + same}
    assert warned_names(tmp_path, files, two_libraries()) == ["gain", "kernel_file", "own"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("one, other", "one", ["sum"]), ("one", "one, other", ["sum"]), ("one", "other", [])],
)
def test_hidden_names_clash_inside_one_shared_library(tmp_path, first, second, expected):
    files = {f"{name}/sum.c": f"int sum() {{ return {len(name)}; }}\n" for name in ("one", "other")}
    files["sdk.c"] = "int sum();\n__attribute__((used)) static int call() { return sum(); }\n"
    files["app.cpp"] = 'extern "C" int sum() { return 0; }\nint main() {}\n'  # replaces neither
    artifacts = two_libraries(", flags: {c: [-fvisibility=hidden]}").replace("one, other", "a, b")
    artifacts += f"  a: {{kind: shared, sources: sdk.c, uses: [{first}]}}\n"
    artifacts += f"  b: {{kind: shared, sources: sdk.c, uses: [{second}]}}\n"
    assert warned_names(tmp_path, files, artifacts) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_the_libraries_under_a_static_one_are_compared_without_a_program(tmp_path, kind):
    files = {f"{name}/sum.c": f"int sum() {{ return {len(name)}; }}\n" for name in ("one", "other")}
    files |= {f"{n}.c": f"int sum();\nint {n}() {{ return sum(); }}" for n in ("sdk", "top")}
    artifacts = two_libraries().partition("  app:")[0]
    artifacts += f"  sdk: {{kind: {kind}, sources: sdk.c, uses: [one, other]}}\n"
    artifacts += "  top: {kind: static, sources: top.c, uses: sdk}\n"
    assert warned_names(tmp_path, files, artifacts) == ["sum"]


def test_array_apis_merge_beside_an_own_types_header_and_a_helper_named_like_a_member(tmp_path):
    files = project(calls=CREATE)
    for name in "ab":
        header = files[f"{name}/{name}.h"].replace("int size;", "int32_T size;")
        files[f"{name}/{name}.h"] = header.replace("struct", '#include "tmwtypes.h"\nstruct')
    files["a/tmwtypes.h"] = "#define INT32_T int\ntypedef INT32_T int32_T;\n"
    files["b/size.cpp"] = banner() + "namespace coder { int size() { return 1; } }\n"
    assert built(tmp_path, files) == "5 50 500 7"


def test_a_long_chain_of_static_functions_is_compared_to_its_end(tmp_path):
    chain = "".join(f"static int f{n + 1}() {{ return f{n}(); }}\n" for n in range(400))
    chain += "int top() { return f400(); }\n"
    first = "static int f0() {{ return {}; }}\n"
    files = {f"{name}/chain.c": first.format(len(name)) + chain for name in ("one", "other")}
    assert warned_names(tmp_path, files, two_libraries(", flags: {c: [-O0]}")) == ["top"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_hidden_names_that_a_definition_uses_count(tmp_path, kind):
    hidden = '__attribute__((visibility("hidden")))'
    files = {}
    for library, own in (("one", 1), ("other", 2)):
        for name, n in (("same", 3), ("differs", own)):
            files[f"{library}/{name}.c"] = (
                f"{hidden} extern int {name}_table[], {name}_far(void);\n"
                f"{hidden} __attribute__((noipa)) int {name}_near(void) {{ return {n}; }}\n"
                f"int {name}_here(void) {{ return {name}_near(); }}\n"
                f"int {name}_there(void) {{ return {name}_far(); }}\n"
                f"int {name}_data(int i) {{ return {name}_table[i]; }}\n"
            )
            files[f"{library}/{name}_far.c"] = (
                f"{hidden} int {name}_table[] = {{0, {n}}};\n"
                f"{hidden} int {name}_far(void) {{ return {n}; }}\n"
            )
    artifacts = two_libraries().replace("static", "shared", 1).replace("static", kind)
    named = warned_names(tmp_path, files, artifacts)
    assert named == ["differs_data", "differs_here", "differs_there"]


def test_shared_libraries_are_compared_under_lto(tmp_path):
    files = {
        f"{name}/gain.c": f"int gain(void) {{ return {len(name)}; }}\nint same = 1;\n"
        for name in ("one", "other")
    }
    artifacts = two_libraries(", lto: true").replace("static", "shared")
    assert warned_names(tmp_path, files, artifacts) == ["gain"]


def test_definitions_that_cannot_be_read_do_not_count_as_equal(tmp_path):
    write(tmp_path, {f"{name}.c": f"int gain(void) {{ return {n}; }}" for name, n in ("a1", "b2")})
    run("gcc", "-flto", "-c", "a.c", "b.c", cwd=tmp_path)
    script = write(tmp_path, {"clashes.sh": shipped_script(CLASH_SCRIPT).content}) / "clashes.sh"
    done = run("sh", script, "stamp", "nm", "library:a", "a.o", "library:b", "b.o", cwd=tmp_path)
    assert "'a' and 'b' define gain in objects with no machine code" in done.stderr


def test_relocatable_device_code_counts_without_the_id_of_its_source(tmp_path):
    launcher = (
        "__device__ int NAME_value();\nstatic __global__ void k(int *p) { *p = NAME_value(); }\n"
        "void NAME(int *p) { k<<<1, 1>>>(p); }\n"
    )
    files = {}
    for library, n in (("one", 1), ("other", 2)):
        both = launcher.replace("NAME_value(); }", "5; }").replace("NAME", "same")
        files[f"{library}/{library}.cu"] = both
        files[f"{library}/far.cu"] = launcher.replace("NAME", "far")
        files[f"{library}/value.cu"] = f"__device__ int far_value() {{ return {n}; }}\n"
    artifacts = two_libraries(", rdc: true").replace("static", "shared")
    assert warned_names(tmp_path, files, artifacts) == ["far"]
