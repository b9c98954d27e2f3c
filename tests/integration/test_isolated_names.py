"""Names that a program shares with a component by chance, or that only another program uses."""

import re
import shutil

import pytest

from tests.helpers import cubuild, run, write
from tests.integration.test_isolation import KINDS, built, link_outside, made_from_bundle
from tests.rigs.gpu_coder import banner
from tests.rigs.isolation import project


def two(kind, a, b, main, **programs):
    """`a` and `b` are the text of each component, and the others that of programs."""
    programs = {"app": (main, "[a, b]"), **programs}
    lines = [f"  {name}: {{kind: {kind}, gpu_coder: {name}}}" for name in "ab"]
    files = {"a/a.cpp": banner() + a, "b/b.cpp": banner() + b}
    for name, (text, uses) in programs.items():
        lines.append(f"  {name}: {{kind: executable, sources: {name}.cpp, uses: {uses}}}")
        files[f"{name}.cpp"] = f"#include <cstdio>\n{text}"
    return {**files, "cubuild.yaml": "\n".join(["name: p\nartifacts:", *lines])}


OLDER = """
double rtInf;
bool rtIsInf(double x) { return x == rtInf; }
double NAME() { rtInf = __builtin_inf(); return rtInf; }
"""


@pytest.mark.parametrize("kind", KINDS)
def test_each_has_its_own_infinity_and_the_programs_is_always_set(tmp_path, kind):
    newer = "double rtInf = __builtin_inf();\ndouble b() { return rtInf; }"
    main = 'extern double rtInf; double a(), b();\nint main() { printf("%g %g ", b(), rtInf);'
    files = two(kind, OLDER.replace("NAME", "a"), newer, main + 'printf("%g", a()); }')
    assert built(tmp_path, files) == "inf inf inf"


def test_equal_functions_that_read_their_components_variable_do_not_merge(tmp_path):
    main = "double a(), b(); bool rtIsInf(double);\nint main() { return rtIsInf(a() + b()); }"
    write(tmp_path, two("static", *(OLDER.replace("NAME", name) for name in "ab"), main))
    assert "rtIsInf(double) is ambiguous" in cubuild("build", cwd=tmp_path, status=1).stderr


def test_a_helper_that_one_program_calls_stays_out_of_the_others(tmp_path):
    a, b = (f"int sum() {{ return {n}; }}\nint {c}() {{ return sum(); }}" for c, n in ("a1", "b2"))
    main = "int a(), b();\ninline int sum() { return 3; }\n"
    main += 'int main() { printf("%d %d %d", a(), b(), sum()); }'
    test = 'int sum();\nint main() { printf("%d", sum()); }'
    files = two("static", a, b, main, test_a=(test, "a"), test_b=(test, "b"))
    assert built(tmp_path, files, "--debug") == "1 2 3"
    assert [run(tmp_path / f"build/host-debug/bin/test_{c}").stdout for c in "ab"] == ["1", "2"]


def test_a_variable_does_not_replace_a_function_of_the_c_library(tmp_path):
    a, b = "int poll = 2;\nint a() { return poll; }", "int b() { return 0; }"
    main = '#include <poll.h>\nint a();\nint main() { printf("%d %d", poll(0, 0, 0), a()); }'
    assert built(tmp_path, two("static", a, b, main)) == "0 2"


def test_a_copy_of_the_users_header_shares_its_state(tmp_path):
    header = "inline int &gain() { static int value = 1; return value; }\n"
    a, b = '#include "tuning.h"\nint a() { return gain(); }', "int b() { return 0; }"
    main = '#include "tuning.h"\nint a();\nint main() { gain() = 5; printf("%d", a()); }'
    files = {**two("static", a, b, main), "tuning.h": header, "a/tuning.h": header}
    assert built(tmp_path, files) == "5"


def test_a_bundle_isolates_under_the_receivers_lto(tmp_path, host_toolchain, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-flto")
    assert made_from_bundle(write(tmp_path, project()), host_toolchain) == "5 50 500 0"


@pytest.mark.parametrize("name", ["state", "code", "type"])
def test_a_program_uses_a_variable_of_any_name(tmp_path, name):
    a, b = f"int {name} = 7;\nint a() {{ return 0; }}", "int b() { return 0; }"
    main = f'extern int {name};\nint main() {{ printf("%d", {name}); }}'
    assert built(tmp_path, two("static", a, b, main)) == "7"


def test_a_helper_that_only_a_test_calls_stays_out_of_an_outside_link(tmp_path):
    a, b = (f"int sum() {{ return {n}; }}\nint {c}() {{ return sum(); }}" for c, n in ("a1", "b2"))
    test = "int sum();\nint main() { return sum(); }"
    write(tmp_path, two("static", a, b, "", app=(test, "a"), test_b=(test, "b")))
    cubuild("build", cwd=tmp_path)
    write(tmp_path, {"app.cpp": "int a(), b();\nint main() { return 10 * a() + b(); }"})
    assert link_outside(tmp_path).stderr == ""
    run(tmp_path / "outside", status=12)


def test_an_outside_program_stops_where_two_libraries_would_share_a_variable(tmp_path):
    a, b = (f"int seed = 1;\nint {name}() {{ return seed++; }}" for name in "ab")
    test = 'extern int seed;\nint main() { printf("%d", seed); }'
    assert built(tmp_path, two("shared", a, b, "", app=(test, "a"), test_b=(test, "b"))) == "1"
    write(tmp_path, {"app.cpp": "int a(), b();\nint main() { return a() + b(); }"})
    assert link_outside(tmp_path).stderr == ""
    assert "seed is ambiguous" in run(tmp_path / "outside", status=-6).stderr


def test_a_program_gets_the_true_address_of_a_kernel(tmp_path):
    declared = 'extern "C" __global__ void c(); namespace n { __global__ void plain(int); }\n'
    declared += "template <class T> __global__ void typed();\n"
    declared += "template <> __global__ void typed<int>();\n"
    kernels = ("c", "n::plain", "typed<int>")
    table = "void *all[] = {" + ", ".join(f"(void *){each}" for each in kernels) + "};"
    files = {
        "cubuild.yaml": "name: p\ntargets: {host: {sm: 90}}\nartifacts:\n"
        "  a: {kind: static, gpu_coder: a}\n  app: {kind: executable, sources: app.cu, uses: a}",
        "a/a.cu": f"{banner()}{declared}void *a(int at) {{ {table} return all[at]; }}",
        "a/kernels.cu": banner() + declared + 'extern "C" __global__ void c() {}\n'
        "__global__ void n::plain(int) {}\ntemplate <> __global__ void typed<int>() {}",
        "app.cu": f"#include <cstdio>\n{declared}void *a(int);\nint main() {{ {table}"
        'for (int at = 0; at < 3; at++) printf("%d", all[at] == a(at)); }',
    }
    assert built(tmp_path, files) == "111"


def with_added_source(name, text, program, main):
    files = {
        "cubuild.yaml": "name: p\ntargets: {host: {sm: 90}}\nartifacts:\n"
        f"  a: {{kind: static, gpu_coder: a, sources: {name}, rdc: true}}\n"
        f"  app: {{kind: executable, sources: {program}, uses: a}}",
        "a/a.cpp": banner() + "int a() { return 0; }",
    }
    return {**files, name: text, program: f"#include <cstdio>\n{main}"}


def test_an_added_source_keeps_its_addresses_and_thread_local_values(tmp_path):
    text = "int two() { return 2; }\nvoid *address() { return (void *)two; }\n"
    text += "int (*volatile get)() = two;\nthread_local int gain = get();"
    main = "int two(); void *address(); extern thread_local int gain;\n"
    main += 'int main() { printf("%d %d", address() == (void *)two, gain); }'
    assert built(tmp_path, with_added_source("own.cpp", text, "app.cpp", main)) == "1 2"


def test_a_kernel_calls_a_device_function_of_an_added_source(tmp_path):
    text = "__device__ int two() { return 2; }"
    main = "__device__ int two();\n__global__ void k(int *n) { *n = two(); }\n"
    main += 'int main() { printf("linked"); }'
    assert built(tmp_path, with_added_source("own.cu", text, "app.cu", main)) == "linked"


@pytest.mark.parametrize("kind", KINDS)
def test_components_of_two_projects_keep_the_state_of_one_hand_written_header(tmp_path, kind):
    header = "int load();\ninline int weights() { static int kept = load(); return kept; }"
    for name, value in ("a1", "b2"):
        code = f'#include "own.h"\nint load() {{ return {value}; }}\n'
        code += f"int {name}() {{ return weights(); }}"
        artifacts = f"name: {name}\nartifacts: {{{name}: {{kind: {kind}, gpu_coder: code}}}}"
        files = {
            f"code/{name}.cpp": banner() + code,
            "code/own.h": header,
            "cubuild.yaml": artifacts,
        }
        root = write(tmp_path / name, files)
        cubuild("build", cwd=root)
        shutil.copytree(root / "build/host/lib", tmp_path / "build/host/lib", dirs_exist_ok=True)
    write(tmp_path, {"app.cpp": "int a(), b();\nint main() { return 10 * a() + b(); }"})
    assert link_outside(tmp_path).stderr == ""
    run(tmp_path / "outside", status=12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_package_names_the_state_that_its_users_would_not_share(tmp_path, kind):
    header = """
        struct Tuning { int gain = 1; static Tuning &get() { static Tuning t; return t; } };
        inline thread_local int level;
        inline constexpr int table[] = {1, 2};
        int calls();
    """
    code = '#include "own.h"\nint a() { return table[level] * Tuning::get().gain; }'
    code += "\nint calls() { static int n; return n++; }"
    main = '#include "a/own.h"\nint a();\n'
    main += "int main() { Tuning::get().gain = 5, level = 1; return a(); }"
    artifacts = f"name: p\nartifacts: {{a: {{kind: {kind}, gpu_coder: a%s}}}}"
    files = {"a/own.h": header, "a/a.cpp": banner() + code, "app.cpp": main}
    files["a/b.cpp"] = banner() + "int b() { return 0; }"  # so that there is a batch
    write(tmp_path, {**files, "cubuild.yaml": artifacts % ""})
    assert "variables of Tuning::get, level;" in cubuild("package", cwd=tmp_path).stderr
    write(tmp_path, {"cubuild.yaml": artifacts % ', exports: ["Tuning::get", level]'})
    assert "own copies" not in cubuild("package", cwd=tmp_path).stderr
    cubuild("build", cwd=tmp_path)
    folder = tmp_path / "build/host/lib"
    run("g++", "app.cpp", f"-L{folder}", "-la", cwd=tmp_path)
    run(tmp_path / "a.out", env={"LD_LIBRARY_PATH": folder}, status=10)


def test_an_added_source_replaces_a_function_of_a_library_in_the_flags(tmp_path):
    main = 'extern "C" int rand_r(unsigned *);\nint main() { printf("%d", rand_r(0)); }'
    files = with_added_source("own.c", "int rand_r(unsigned *p) { return 4; }", "app.cpp", main)
    files["cubuild.yaml"] = files["cubuild.yaml"].replace("uses", "flags: {link: [-lc]}, uses")
    assert built(tmp_path, files) == "4"


@pytest.mark.parametrize(
    ("link", "head"), [("-Lvendor, -lv", banner()), ("vendor/libv.so", "")], ids=["banner", "none"]
)
def test_a_helper_does_not_replace_a_function_of_a_library_in_the_flags(tmp_path, link, head):
    a, b = '#include "sum.h"\nint a() { return sum(); }', "int b() { return 0; }"
    files = two("static", a, b, 'int sum();\nint main() { printf("%d", sum()); }')
    files |= {"a/sum.h": "int sum();", "a/sum.cpp": head + "int sum() { return 9; }"}
    files["cubuild.yaml"] = files["cubuild.yaml"].replace(
        "uses", f"flags: {{link: [{link}]}}, uses"
    )
    vendor = write(tmp_path / "vendor", {"v.cpp": "int sum() { return 8; }\n"})
    run("g++", "-fPIC", "-c", "v.cpp", cwd=vendor)
    is_shared = link.endswith(".so")
    make = ("g++", "-shared", "-o", "libv.so") if is_shared else ("ar", "rcs", "libv.a")
    run(*make, "v.o", cwd=vendor)
    done = cubuild("build", cwd=write(tmp_path, files), status=1)
    assert f"error: sum() is ambiguous: 'a' and {make[-1]} each" in done.stderr
    files["cubuild.yaml"] = files["cubuild.yaml"].replace("coder: a", "coder: a, exports: [sum]")
    if not is_shared:
        assert built(tmp_path, files) == "9"


def beside_a_library(component, library, inline=""):
    """`own` defines and calls a function that `a` has in its array API."""
    create = "int emxCreate_real_T()"
    main = 'int a(), own();\nint main() { printf("%d %d", a(), own()); }'
    a = f"{create} {{ return 1; }}\nint a() {{ return emxCreate_real_T(); }}"
    files = {"a/a.cpp": banner() + a, "app.cpp": f"#include <cstdio>\n{main}"}
    files["own/create.cpp"] = f"{inline} {create} {{ return 2; }}\n"
    declared = files["own/create.cpp"] if inline else f"{create};"
    files["own/own.cpp"] = declared + "int own() { return emxCreate_real_T(); }"
    files["cubuild.yaml"] = (
        f"name: p\nartifacts:\n  a: {{kind: {component}, gpu_coder: a}}\n"
        f"  app: {{kind: executable, sources: app.cpp, uses: [a, own]}}\n{library}"
    )
    return files


OWN = "  own: {kind: %s, sources: own/*.cpp}"
REPLACED = "error: emxCreate_real_T() is ambiguous: 'a' and 'own'"


@pytest.mark.parametrize(
    ("component", "library", "inline"),
    [
        ("shared", OWN % "static", ""),
        ("static, whole_archive: true", OWN % "shared", ""),
        ("shared", OWN % "shared", "[[gnu::noipa]] inline"),
        ("shared", "requires: {own: {path: libown.so}}", ""),
        ("shared", "requires: {own: {path: libown.a}}", ""),
    ],
    ids=["static", "whole", "inline", "prebuilt-shared", "prebuilt-static"],
)
def test_a_component_does_not_replace_what_a_library_calls(tmp_path, component, library, inline):
    write(tmp_path, beside_a_library(component, library, inline))
    if "requires" in library:
        run("g++", "-fPIC", "-c", "own/create.cpp", "own/own.cpp", cwd=tmp_path)
        make = ("ar", "rcs", "libown.a") if ".a" in library else ("g++", "-shared", "-olibown.so")
        run(*make, "create.o", "own.o", cwd=tmp_path)
    assert REPLACED in cubuild("build", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("component", "library"),
    [("static", "shared"), ("shared", "shared, flags: {link: ['-Wl,-Bsymbolic']}")],
)
def test_a_library_that_gets_its_own_function_links_with_a_component(tmp_path, component, library):
    assert built(tmp_path, beside_a_library(component, OWN % library)) == "1 2"


def test_a_type_that_is_edited_in_a_bundle_keeps_array_apis_apart(tmp_path, host_toolchain):
    write(tmp_path, project(calls="emxCreate_real_T(7)->size"))
    assert made_from_bundle(tmp_path, host_toolchain) == "5 50 500 7"
    folder = next((tmp_path / "received").iterdir())

    def make_after(name, old, new, status):
        file = next(folder.rglob(name))
        file.write_text(file.read_text().replace(old, new))
        return run("make", "-C", folder, f"NVCC={host_toolchain.nvcc[0]}", status=status)

    make_after("b.cpp", "return", "return 1 +", 0)
    assert run(folder / "bin/app").stdout == "5 51 500 7"
    done = make_after("b.h", "int size;", "int size, rows;", 2)
    assert "emxCreate_real_T(int) is ambiguous" in done.stderr


def test_a_projects_own_checksums_do_not_keep_array_apis_apart(tmp_path):
    files = {**project(calls="emxCreate_real_T(7)->size"), "SHA256SUMS": f"{'0' * 64}  old/b.h\n"}
    assert built(tmp_path, files) == "5 50 500 7"


def test_a_named_library_is_checked_without_its_program(tmp_path):
    files = {f"{name}.c": f"int gain(void) {{ return {n}; }}" for name, n in ("a1", "b2")}
    files |= {"both.c": "int gain(void);\nint f(void) { return gain(); }", "app.c": "int main() {}"}
    files["cubuild.yaml"] = """
        name: p
        artifacts:
          a: {kind: static, sources: a.c}
          b: {kind: static, sources: b.c}
          both: {kind: shared, sources: both.c, uses: [a, b]}
          app: {kind: executable, sources: app.c, uses: [both]}
    """
    write(tmp_path, files)
    for names in (["both"], []):
        assert cubuild("build", *names, cwd=tmp_path).stderr.count("define gain differently") == 1


def test_a_program_replaces_only_a_weak_variable_of_a_shared_component(tmp_path):
    def files(attribute):
        a = f"{attribute} int gain = 5;\nint a() {{ return gain; }}"
        main = 'int a(), gain = 9;\nint main() { printf("%d", a()); }'
        tune = "extern int gain;\nint main() { gain = 2; }"
        return two("shared", a, "int b() { return 0; }", "", app=(main, "a"), tune=(tune, "a"))

    done = cubuild("build", "app", cwd=write(tmp_path, files("")), status=1)
    assert "error: gain is ambiguous: 'a' and 'app' each have their own" in done.stderr
    assert built(tmp_path, files("[[gnu::weak]]"), "app") == "9"


def generated_program(library, more=""):
    """Component `a` is the program itself. It prints the results of `a`, `b` and an array call."""
    files = project()
    files["app.cpp"] = (
        '#include <cstdio>\n#include "a.h"\nint b();\n'
        'int main() { printf("%d %d %d", a(), b(), emxCreate_real_T(7)->size); }\n'
    )
    program = f"kind: executable, gpu_coder: a, sources: app.cpp, uses: b{more}"
    return {**files, "cubuild.yaml": f"name: p\nartifacts:\n  app: {{{program}}}\n{library}\n"}


def test_a_generated_program_shares_only_an_equal_array_api(tmp_path, host_toolchain):
    files = generated_program("  b: {kind: static, gpu_coder: b}", ", batch: true, lto: true")
    assert built(tmp_path, files) == "5 50 7"
    assert made_from_bundle(tmp_path, host_toolchain) == "5 50 7"
    files["b/b_emxutil.cpp"] = banner() + "int padded(int size) { return size + 3; }\n"
    done = cubuild("build", cwd=write(tmp_path, files), status=1)
    assert "emxCreate_real_T(int) is ambiguous: 'app' and 'b'" in done.stderr


@pytest.mark.parametrize("is_listed", [False, True])
def test_only_a_listed_source_of_a_generated_program_replaces_a_function(tmp_path, is_listed):
    files = generated_program("  b: {kind: static, sources: own/*}")
    files["a/a.cpp"] += '#include "gain.h"\n'
    files |= {"a/gain.h": "int gain();", "a/gain.cpp": "int gain() { return 1; }"}
    files["own/gain.cpp"] = "int gain() { return 2; }"
    files["own/b.cpp"] = "int gain();\nint b() { return gain(); }"
    if is_listed:
        files["cubuild.yaml"] = files["cubuild.yaml"].replace("app.cpp", "[app.cpp, a/gain.cpp]")
        assert built(tmp_path, files) == "5 1 7"
    else:
        errors = cubuild("build", cwd=write(tmp_path, files), status=1).stderr
        assert "gain() is ambiguous: 'app' and 'b'" in errors


def test_components_without_comments_keep_the_state_of_equal_headers_apart(tmp_path):
    files = two("static", "", "", 'int a(), b();\nint main() { a(); printf("%d", b()); }')
    for name in "ab":
        files[f"{name}/count.h"] = "inline int &count() { static int n; return n; }\n"
        files[f"{name}/{name}.cpp"] = f'#include "count.h"\nint {name}() {{ return ++count(); }}'
        files[f"{name}/{name}_rtw.mk"] = f'PRODUCT_TYPE = "static-library"\nSRCS = {name}.cpp\n'
    assert built(tmp_path, files) == "1"


@pytest.mark.parametrize("is_prebuilt", [False, True])
def test_a_generated_program_does_not_replace_the_names_of_a_library(tmp_path, is_prebuilt):
    library = "  b: {kind: static, sources: own.cpp}"
    files = generated_program("requires: {b: {path: libb.so}}" if is_prebuilt else library)
    files["own.cpp"] = (
        "namespace coder { int sum() { return 2; } }\nint state = 1;\n"
        "int b() { return 0; }\nint padded(int size) { return size; }\n"
    )
    write(tmp_path, files)
    if is_prebuilt:
        run("g++", "-shared", "-fPIC", "own.cpp", "-o", "libb.so", cwd=tmp_path)
    errors = cubuild("build", cwd=tmp_path, status=1).stderr
    named = set(re.findall(r"error: (.*) is ambiguous: 'app' and 'b'", errors))
    assert named == {"coder::sum()", "state", *["padded(int)"] * is_prebuilt}
    assert "move the `gpu_coder` of 'app' to a static artifact" in errors
