"""What the analysis joins, keeps apart and gives to the host compiler."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubuild.cpp.conditions import Macros, evaluate_condition
from cubuild.cpp.directives import Directive
from cubuild.project.load import load_project
from cubuild.unity.model import SourceReader, UnityLimits
from cubuild.unity.parser.facts import MacroContext, Statement
from cubuild.unity.parser.outline import read_pieces
from cubuild.unity.parser.reader import read_facts
from cubuild.unity.planner import plan_unity_build
from cubuild.util.settings import Settings
from tests.hazards import HAZARDS
from tests.helpers import write
from tests.rigs.planning import plan_for_host


def arranged(root, files, kind="executable", others=(), limits=None, jobs=1, **keys):
    artifact = {"kind": kind, "sources": "*.c*", "batch": True, **keys}
    artifact = {key: value for key, value in artifact.items() if value is not None}
    write(
        root,
        {
            **files,
            "cubuild.yaml": json.dumps({"name": "p", "artifacts": {"x": artifact, **dict(others)}}),
        },
    )
    plan = plan_for_host(load_project(root), Settings())
    return plan_unity_build(plan, SourceReader(root, plan), jobs, limits=limits or UnityLimits())


def names(unity_plan):
    return [[step.source.path for step in batch.steps] for batch in unity_plan.batches]


SAFE_TO_JOIN = {"__FILE__"}  # its value is kept instead


@pytest.mark.parametrize("hazard", sorted(HAZARDS.keys() - SAFE_TO_JOIN))
def test_conflicting_sources_are_not_batched(tmp_path, hazard):
    a, b, others = HAZARDS[hazard]
    batches = arranged(tmp_path, {"a.cu": a, "b.cu": b, **others}).batches
    for batch in batches:
        assert len(batch.steps) == 1 or any((*batch.renames, *batch.own_macros))


HIDDEN = {"flags": {"cuda": ["-Xcompiler=-fvisibility=hidden"]}}


def kernel(name, body="*x = 1;", before=""):
    return f"{before}\nstatic __global__ void {name}(float* x) {{ {body} }}"


def test_generated_code_becomes_one_batch_for_each_compiler(tmp_path):
    header = """
        #ifndef API_H
        #define API_H
        #ifdef _WIN32
        #include "windows.h"
        #define API __declspec(dllexport)
        #else
        #define API __attribute__((visibility("default")))
        #endif
        #ifdef __cplusplus
        extern "C" {
        #endif
        API extern double one(const double u[2], int n);
        API double two(double);
        #ifdef __cplusplus
        }
        #endif
        #endif
    """
    top = '#include "api.h"\n#include <cmath>\n'
    helper = "static double rt_round(double u) { return std::floor(u + 0.5); }\n"
    files = {
        "api.h": header,
        "h1.cu": top + helper + "double one(const double x[2], int) { return rt_round(x[0]); }",
        "h2.cu": top + "#include <cstring>\n" + helper + "double two(double x) { return x; }",
        "k1.cu": kernel("first", before=top),
        "k2.cu": kernel("second", before=top),
    }
    host, device = arranged(tmp_path, files).batches
    assert (len(host.steps), len(device.steps)) == (2, 2)
    assert host.host_options is not None
    assert device.host_options is None
    assert host.renames == (("rt_round",), ("rt_round",))
    assert host.assumes == ("_WIN32",)


def test_a_light_file_stays_out_of_a_batch_with_heavy_headers(tmp_path):
    heavy = {f"h{n}.cu": f"#include <vector>\nint heavy{n}() {{ return 0; }}" for n in (1, 2)}
    light = {f"l{n}.cu": f"int light{n}() {{ return 0; }}" for n in (1, 2)}
    batches = arranged(tmp_path, heavy | light).batches
    assert [[step.source.path for step in each.steps] for each in batches] == [[*heavy], [*light]]


@pytest.mark.parametrize(
    "definition", ["__device__ float f() { return 2; }", "__constant__ float f = 2;"]
)
def test_device_code_stays_apart_from_its_users(tmp_path, definition):
    promise = "extern " + definition.partition(" =")[0].partition(" {")[0] + ";"
    files = {
        "a.cu": definition,
        "b.cu": kernel("b", "*x = sizeof(&f);", promise),
        "c.cu": kernel("c", "*x = sizeof(&f);", promise),
    }
    assert names(arranged(tmp_path, files, rdc=True)) == [["b.cu", "c.cu"]]


@pytest.mark.parametrize(
    ("header", "a", "b", "keys"),
    [
        (
            "struct B {}; struct V : B { float x; __device__ float sq() const; };",
            "float V::sq() const { return x * x; }" + kernel("a"),
            "__global__ void k(V* v) { v->x += v->sq(); }",
            {"rdc": True},
        ),
        ("inline __device__ __noinline__ int f(int x) { return x; }", kernel("a"), kernel("b"), {}),
        (
            "template <class T> T mul(T, T);",
            "template <class T> T mul(T x, T y) { return x * y; }\ntemplate int mul(int, int);",
            "float g(float x) { return mul(x, x) + x; }",
            {},
        ),
        (
            "typedef double Real;\nReal mul(Real, Real);",
            "Real mul(Real x, Real y) { return x * y; }",
            "Real g(Real x) { return mul(x, x) + x; }",
            HIDDEN,
        ),
        *(
            ("float f(float);", a, "float g(float x) { return f(x * x) + x; }", HIDDEN)
            for a in (
                "#define SQUARE(x) ((x) * (x))\nfloat f(float x) { return SQUARE(x); }",
                "static float sq(float x) { return x * x; }\nfloat f(float x) { return sq(x); }",
                "struct V { float v; float sq() { return v * v; } };\n"
                "float f(float x) { return V{x}.sq(); }",
                "float f(float x) { return x; }",
            )
        ),
        (
            "float f(float);",
            "float f(float x) { return x * x; }",
            "float g(float x) { return f(x) + x; }",
            {"flags": {"cuda": ["-Xcompiler=-Ofast"]}},
        ),
        (
            "struct V { float v; void square(); };",
            "void V::square() { v *= v; }",
            "void g(V* p) { p->square(); }",
            HIDDEN,
        ),
        (
            "float f(float);",
            "float f(float x) { return sinhf(x); }",
            "float g() { return f(1); }",
            HIDDEN,
        ),
        (
            "",
            '__attribute__((visibility("hidden"))) int f();\nint g() { return f(); }',
            "int f() { return 1; }",
            {},
        ),
        (
            "int f();",
            "int f() { return 1; }",
            "int g() { return f(); }",
            {"flags": {"link": ["-Wl,--wrap=_Z1fv"]}},
        ),
    ],
)
def test_a_definition_that_would_change_its_callers_stays_apart(tmp_path, header, a, b, keys):
    top = '#include "h.h"\n'
    files = {"h.h": f"#pragma once\n{header}", "a.cu": top + a, "b.cu": top + b}
    assert all(len(batch) == 1 for batch in names(arranged(tmp_path, files, **keys)))


def test_kernels_are_registered_before_start_up_code_that_followed_them(tmp_path):
    starts = "int note();\nint {} = note();\n"
    files = {
        "a.cu": kernel("a"),
        "m.cpp": starts.format("m"),
        "z.cu": kernel("k", "", starts.format("z")),
    }
    assert names(arranged(tmp_path, files)) == []


PLAIN = {"l/a.cpp": "int a() { return 1; }", "l/b.cpp": "int b() { return 2; }"}
LIBRARY = {"kind": "static", "sources": "l/*.cpp", "batch": True}


@pytest.mark.parametrize(
    "code",
    [
        "#include <vector>\nstd::vector<const char*> names{0, 0};",
        "struct R { R(); };\nR::R() {}\nR* r{new R};",
        "struct R { R(void (*)()) {} };\nvoid plugin() {}\nstatic R reg(plugin);",
        "#include <zlib.h>",
        "struct R { R() {} static R one; };\nR R::one;",
        'extern "C" int rand() { return 4; }',
        "int also_in_the_program() { return 3; }",
        "struct R { R(int) {} };\nconst int n = 2;\nstatic R reg(n * n);",
        "struct R { R(int) {} };\nenum { in, out };\nstatic R reg(in | out);",
        "struct R { R() {} };\nusing Alias = R;\nstatic Alias reg;",
        "struct R { R() noexcept; };\nstatic R reg;",
        "struct R { R() {} }; struct E {}; struct D : R, E {};\nstatic D reg;",
        "int enrol() { return 1; }\nclass P { static inline int id = enrol(); };",
        "int enrol() { return 1; }\n#define ENROL static inline int id = enrol()\n"
        "class P { ENROL; };",
        "#include <cstdlib>\nvoid* operator new(size_t n) { return malloc(n); }",
    ],
)
def test_an_archive_member_with_side_effects_disables_batching(tmp_path, code):
    files = {**PLAIN, "l/c.cpp": code, "main.cpp": "int also_in_the_program() { return 4; }"}
    others = {"l": LIBRARY}
    assert names(arranged(tmp_path, files, uses="l", others=others)) == []


@pytest.mark.parametrize(
    "files",
    [
        {"l/c.cpp": "__attribute__((weak)) int hook() { return 0; }"},
        {"l/c.cpp": "int hook() { return 0; }"},
        {
            "h.h": "int hook() __attribute__((weak));",
            "main.cpp": '#include "h.h"\nint main() { return hook ? hook() : 0; }',
        },
    ],
)
def test_an_overridable_definition_keeps_its_own_archive_member(tmp_path, files):
    files = {**PLAIN, "l/d.cpp": "int hook() { return 1; }", "main.cpp": "", **files}
    assert names(arranged(tmp_path, files, uses="l", others={"l": LIBRARY})) == []


def test_c_code_does_not_keep_its_callers_apart(tmp_path):
    c = "#include <unistd.h>\nstatic int (*table[])(void) = {getpid};\nint c(void) { return 1; }"
    files = {f"{n}.cpp": f'extern "C" int c();\nint {n}() {{ return c(); }}' for n in "ab"}
    assert names(arranged(tmp_path, {**files, "c.c": c}, "static")) == [["a.cpp", "b.cpp"]]


def test_integer_code_is_batched_under_hidden_visibility(tmp_path):
    header = "struct T { float* data; int w, h; int size(); int twice(); };"
    files = {
        "h.h": f"#pragma once\n{header}",
        "a.cu": '#include "h.h"\nint T::size() { return w * h; }',
        "b.cu": '#include "h.h"\nint T::twice() { return size() + size(); }',
    }
    assert names(arranged(tmp_path, files, **HIDDEN)) == [["a.cu", "b.cu"]]


def test_an_overload_of_a_cuda_function_is_not_renamed(tmp_path):
    helper = "static double rsqrt(int) { return 0; }\n"
    files = {f"{n}.cu": f"{helper}double {n}() {{ return rsqrt(2.5); }}" for n in "ab"}
    assert names(arranged(tmp_path, files)) == []


def test_a_symlinked_header_resolves_includes_beside_each_link(tmp_path):
    files = {
        "x/all.h": '#pragma once\n#include "own.h"',
        "x/own.h": "",
        "y/own.h": "#ifdef __CUDACC__\n#define N 1\n#endif",
        "a.cu": '#include "x/all.h"',
        "b.cu": '#include "y/all.h"',
    }
    (write(tmp_path, files) / "y/all.h").symlink_to("../x/all.h")
    assert names(arranged(tmp_path, {})) == []


def test_the_host_compiler_gets_the_level_that_nvcc_would_give_it(tmp_path):
    (batch,) = arranged(tmp_path, {"a.cu": ""}, flags={"cuda": ["-Xcompiler=-Ofast"]}).batches
    assert [o for o in batch.host_options if str(o).startswith("-O")] == ["-Ofast", "-O3"]


def test_a_template_that_a_third_file_specialises_stays_apart_from_its_users(tmp_path):
    top = "template <class T> int f();\n"
    files = {
        "a.cpp": top + "template <class T> int f() { return 1; }\ntemplate int f<char>();",
        "b.cpp": top + "int b() { return f<int>(); }",
        "c.cpp": top + "template <> int f<int>() { return 2; }",
    }
    assert names(arranged(tmp_path, files)) == []


def test_a_library_inside_a_shared_one_is_not_batched(tmp_path):
    files = {**PLAIN, "s.cpp": "int a();\nint s() { return a(); }"}
    assert names(arranged(tmp_path, files, "shared", uses="l", others={"l": LIBRARY})) == []


def test_long_chains_and_large_tables_are_parsed(tmp_path):
    chain = "".join(f"#define M{n + 1} (M{n} + 4)\n" for n in range(2000))
    files = {
        "a.cpp": f"#define M0 0\n{chain}float pool[M2000];",
        "b.cpp": 'const float table[][2] = {\n#include "rows.inc"\n};',
        "rows.inc": "{1.5f, 2},\n" * 50_000,
    }
    assert len(arranged(tmp_path, files).reasons) == 2


def test_start_up_code_keeps_its_order(tmp_path):
    starts = "int note();\nint {} = note();\n"
    files = {
        "a.cu": starts.format("a"),
        "b.cu": kernel("k", before=starts.format("b")),
        "c.cu": starts.format("c"),
    }
    assert names(arranged(tmp_path, files)) == [["a.cu"], ["c.cu"]]


def test_hand_written_code_is_batched_only_on_request(tmp_path):
    files = {"a.cu": "int a;", "b.cu": "int b;"}
    assert names(arranged(tmp_path, files, batch=None)) == [["a.cu"], ["b.cu"]]
    assert names(arranged(tmp_path, files)) == [["a.cu", "b.cu"]]


@pytest.mark.parametrize(
    ("batch", "joined"),
    [
        (None, [["g/a.cu", "g/b.cu"]]),
        (False, []),
        (True, [["g/a.cu", "g/b.cu", "g/own.cu", "x.cu"]]),
    ],
)
def test_generated_sources_are_batched_by_default(tmp_path, batch, joined):
    banner = "// GPU Coder version : 24.2\n"
    files = {"g/a.cu": f"{banner}int a;", "g/b.cu": f"{banner}int b;", "g/own.cu": "int own;"}
    found = arranged(
        tmp_path, {**files, "x.cu": f"{banner}int x;"}, "shared", gpu_coder="g", batch=batch
    )
    assert [each for each in names(found) if len(each) > 1] == joined


@pytest.mark.parametrize(
    ("banner", "joined"),
    [
        ("// Code generation for function 'a'\n", ["g/a.cu", "g/b.cu"]),
        ("", ["g/a.cu", "g/b.cu", "g/own.cu"]),
    ],
)
def test_generated_sources_need_no_version_in_a_banner_to_be_batched(tmp_path, banner, joined):
    files = {"g/a.cu": f"{banner}int a;", "g/b.cu": f"{banner}int b;", "g/own.cu": "int own;"}
    found = arranged(tmp_path, {**files, "x.cu": ""}, "shared", gpu_coder="g", batch=None)
    assert joined in names(found)


def test_a_batch_does_not_supply_a_missing_declaration(tmp_path):
    files = {"a.cpp": "int a() { return 1; }", "b.cpp": "int b() { return a(); }"}
    assert names(arranged(tmp_path, files)) == []


def test_helpers_are_not_renamed_where_debug_information_is_added(tmp_path):
    files = {
        f"{n}.cpp": f"static int f() {{ return 1; }}\nint {n}() {{ return f(); }}" for n in "ab"
    }
    assert names(arranged(tmp_path, files)) == [["a.cpp", "b.cpp"]]
    assert names(arranged(tmp_path, files, limits=UnityLimits(adds_debug_info=True))) == []


def test_without_prefix_maps_sources_using_file_names_are_not_batched(tmp_path):
    files = {"a.cpp": "int a;", "b.cpp": "int b;", "c.cpp": "int c() { return sizeof __FILE__; }"}
    found = arranged(tmp_path, files, limits=UnityLimits(keeps_file_names=False))
    assert names(found) == [["a.cpp", "b.cpp"]]


def test_an_option_that_is_not_understood_stops_batching(tmp_path):
    files = {"a.cpp": "int a;", "b.cpp": "int b;"}
    unity_plan = arranged(tmp_path, files, flags={"cxx": ["--coverage"]})
    assert not unity_plan.batches
    assert all("--coverage" in reason for reason in unity_plan.reasons.values())


@pytest.mark.parametrize(
    ("code", "declared"),
    [
        ("static const float *p = 0, table[3] = {1, 2, 3};", ["p", "table"]),
        ("typedef struct tag { int x; } name, *pointer;", ["tag", "name", "pointer"]),
        ("enum Mode : int { fast, exact = 2 };", ["Mode", "fast", "exact"]),
        ("template <class T, int N = 2> std::array<T, N> make(T x) { return {x}; }", ["make"]),
        ("void (*handler)(int) = nullptr;", ["handler"]),
        ("S::S(int n) : a{n}, b(n) { } int after;", ["after"]),
        ("auto twice = [](int x) { return 2 * x; }; int after;", ["twice", "after"]),
        ("namespace a::b { using count = int; class C; }", ["count", "C"]),
        ("__global__ __launch_bounds__(32, 1) void k(float x[4]);", ["k"]),
    ],
)
def test_declared_names(code, declared):
    statements = [
        i
        for i in read_facts(read_pieces(code.encode()), MacroContext()).items
        if isinstance(i, Statement)
    ]
    assert [each.name for statement in statements for each in statement.declares] == declared


PIECES = (
    *"{ } ( ) [ ] < > ; , :: = * & ~ : x y int struct enum template operator namespace".split(),
    *("using", "typedef", 'extern "C"', "__attribute__", '"', "/*", "\n#if X\n", "\n#else\n"),
    *("\n#endif\n", "\n#define X\n", "\n#ifndef X\n", "\n#undef\n", "\n#include\n", "\n#elif\n"),
)


@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_gives_facts_or_a_blocker(pieces):
    facts = read_facts(read_pieces(" ".join(pieces).encode()), MacroContext())
    assert not (facts.blocker and facts.items)


EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "1", "defined(ON)", "defined OFF", "OFF", "MAYBE"]),
    lambda inner: st.one_of(
        inner.map("!({})".format),
        st.tuples(inner, st.sampled_from(["||", "&&"]), inner).map(" ".join),
    ),
)


@given(EXPRESSIONS)
def test_a_decided_condition_holds_whatever_the_unknown_is(expression):
    macros = Macros()
    macros.is_defined = {"ON": True, "OFF": False}.get
    value = evaluate_condition(Directive("if", expression, 1), macros)
    python = expression.replace("defined(ON)", "1").replace("defined OFF", "0")
    python = python.replace("||", "or").replace("&&", "and").replace("!", "not ")
    outcomes = {bool(eval(python, {"OFF": 0, "MAYBE": maybe})) for maybe in (0, 1)}
    assert value is None or outcomes == {value}
    assert value is not None or "MAYBE" in expression


@pytest.mark.parametrize(("word", "is_joined"), [("", True), ("__noinline__", False)])
def test_device_helpers_are_renamed_if_they_may_be_inlined(tmp_path, word, is_joined):
    helper = f"static __device__ {word} float half_of(float x) {{ return x / 2; }}"
    files = {f"{n}.cu": kernel(n, "*x = half_of(*x);", helper) for n in "ab"}
    assert names(arranged(tmp_path, files)) == [["a.cu", "b.cu"]] * is_joined


@pytest.mark.parametrize(
    ("value", "stays_with_nvcc"),
    [
        *((tie, True) for tie in ("16777217.0f", "8388608.5F", "2.88230376151711776E+17")),
        *((other, True) for other in ("0x1.8p-140f", "__builtin_LINE()", "*__PRETTY_FUNCTION__")),
        *((plain, False) for plain in ("16777216.0F", "16777217.0", "16777217", "1.0E+6F")),
        *((limit, False) for limit in ("4.94065645841247E-324", "1.7976931348623157E+308")),
    ],
)
def test_only_a_value_that_depends_on_the_compiler_needs_nvcc(tmp_path, value, stays_with_nvcc):
    plan = arranged(tmp_path, {"a.cu": f"double a() {{ return {value}; }}"})
    assert names(plan) == ([] if stays_with_nvcc else [["a.cu"]])


def test_a_disputed_literal_in_a_flag_needs_nvcc(tmp_path):
    flags = {"cuda": ["-DBIG=16777217.0f"]}
    assert not arranged(tmp_path, {"a.cu": "double a() { return BIG; }"}, flags=flags).batches
