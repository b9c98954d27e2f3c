"""The planner on the shapes of generated and Thrust code, and on common core counts."""

import pytest

from cubuild.unity.model import UnityLimits
from cubuild.unity.parser.outline import read_outline, read_pieces
from tests.unit.unity.test_planner import arranged, kernel, names

# In the manner of a portable header of fixed-width types.
TYPES = """
#if defined(__GNUC__) && __GNUC__ > 3
#pragma once
#endif
#ifndef types_h
#define types_h
#ifndef __TMWTYPES__
#define __TMWTYPES__
#include <limits.h>
#ifdef __STDC__
#include <float.h>
#else
#define FLT_MANT_DIG 24
#endif
#if !defined(SINGLE_T) && FLT_MANT_DIG >= 23
#define SINGLE_T float
#endif
typedef SINGLE_T single_T;
#ifndef NUMBER_T
#define NUMBER_T single_T
#endif
typedef NUMBER_T number_T;
#if defined(__GNUC__) && __GNUC__ > 2
__extension__
#endif
typedef long long wide_T;
#if !defined(__cplusplus) && !defined(__bool_true_false_are_defined)
#define true 1
#endif
#endif
#endif
"""
DEVICE_HELPER = "static __device__ __forceinline__ int lane() { return threadIdx.x; }\n"
SHARED_HELPER = "template <class T> __host__ __device__ T same(T x) { return x; }\n"


def two_users(header, **others):
    top = '#include "h.h"\n'
    return {"h.h": header, **{f"{n}.cu": f"{top}{top}int {n};" for n in "ab"}, **others}


@pytest.mark.parametrize(
    "header",
    [
        TYPES,
        "#pragma once\n#include <random>\n#include <complex>\n#include <unistd.h>",
        '#include <ctime>\ntypedef double T;\n#ifndef _H\n#define _H\n#include "bare.h"\n#endif',
        '#pragma once\nextern "C" {\n#include <signal.h>\n}',
        "#pragma once\n#ifdef LOG\n#define ON\n#endif\n#ifdef ON\n#include <log.h>\n#endif",
        f"#pragma once\n#ifdef __CUDACC__\n{DEVICE_HELPER}#endif",
        f"#pragma once\n#ifdef __CUDA_ARCH__\n{SHARED_HELPER}#endif",
        "#pragma once\n#include <thrust/reduce.h>\ndouble get_time();",
        "#pragma once\n__global__ void k(int*);\n__device__ int f(), g();",
    ],
    ids=range(9),
)
def test_these_headers_allow_one_host_compile(tmp_path, header):
    (batch,) = arranged(tmp_path, two_users(header, **{"bare.h": "struct S {};"})).batches
    assert len(batch.steps) == 2
    assert batch.host_options is not None


@pytest.mark.parametrize(
    "code",
    [
        DEVICE_HELPER,
        SHARED_HELPER + "template int same(int);",
        "__host__ __device__ int f() { return 1; }",
        "__host__ __device__ int f();\nint f() { return 1; }",
        "struct S { __host__ __device__ int f(); };\nint S::f() { return 1; }",
        "struct S { friend __host__ __device__ int f(S); };\nint f(S) { return 1; }",
        "struct S { friend __host__ __device__ S operator-(S); };\nS operator-(S s) { return s; }",
        "struct O { struct S { __host__ __device__ int f(); }; };\nint O::S::f() { return 1; }",
        "struct S { __host__ __device__ int f(); };\ntypedef S T;\nint T::f() { return 1; }",
        "#ifdef __CUDACC__\n__device__ int f() { return 1; }\n#endif",
        f"#ifdef __CUDACC__\n{DEVICE_HELPER}#else\nint other;\n#endif",
        f"#ifdef __CUDACC__\n{DEVICE_HELPER}#define N 1\n#endif",
        "#include <thrust/pair.h>\nthrust::pair<int, int>* p;",
        "#include <thrust/pair.h>\n#ifdef CUB_NS_QUALIFIER\nint a;\n#endif",
        "#include <cub/cub.cuh>",
        "__global__ void k();\nvoid* address() { return (void*)k; }",
        "__device__ int f();\nint f() { return 1; }",
        "__device__ int f();\n#define CALL f()\nint g() { return CALL; }",
        "__device__ float2 operator-(float2);\nfloat2 g(float2 x) { return -x; }",
        "template <class T> __global__ void k();\ntemplate __global__ void k<int>();",
        "extern __device__ int v;",
        "__global__ void k() {}",
        "void* malloc(int, int);",
    ],
)
def test_code_that_only_nvcc_compiles_right_stays_with_it(tmp_path, code):
    assert not arranged(tmp_path, {"a.cu": code}).batches


THRUST = "#include <thrust/device_vector.h>\n"
STARTS = THRUST + "int note();\nint NAME = note();\n"


def test_thrust_sources_make_a_batch_for_each_core(tmp_path):
    helpers = """#define RATE {0}
        namespace {{ __device__ float rate() {{ return RATE; }} }}
        inline __device__ int spare() {{ return {0}; }}
        void run{0}(int* p) {{ thrust::sort(p, p + 1); }}"""
    files = {
        f"s{n:02}.cu": kernel(f"k{n}", "*x = rate();", THRUST + helpers.format(n))
        for n in range(24)
    }
    assert [len(batch) for batch in names(arranged(tmp_path, files, jobs=4))] == [6] * 4


def test_a_thrust_header_stays_away_from_a_call_that_it_could_take_over(tmp_path):
    files = {
        "a.cu": THRUST + "#include <thrust/sort.h>\nthrust::device_vector<int>* a;",
        "b.cu": THRUST + "void b(thrust::device_vector<int>& v) { sort(v.begin(), v.end()); }",
    }
    assert names(arranged(tmp_path, files)) == []


@pytest.mark.parametrize(
    ("between", "joined"),
    [
        ({}, [["a.cu", "c.cu"]]),
        ({"b.cpp": "int b;"}, []),
        ({"d.cu": "thread_local int d;"}, []),
        ({"d.cu": "template <class T> T d = T();"}, []),
    ],
)
def test_start_up_code_is_joined_only_where_its_order_holds(tmp_path, between, joined):
    files = {f"{n}.cu": STARTS.replace("NAME", n) for n in "ac"}
    batches = names(arranged(tmp_path, {**files, **between}))
    assert [each for each in batches if len(each) > 1] == joined


def generated(extra=""):
    large = "".join(kernel(f"k{n}") for n in range(400)) + extra
    small = {f"h{n}.cu": f"int h{n};" for n in range(9)}
    return {"large.cu": large, "k1.cu": kernel("one"), "k2.cu": kernel("two"), **small}


@pytest.mark.parametrize("jobs", [1, 4, 16])
def test_the_large_file_is_alone_and_first(tmp_path, jobs):
    found = arranged(tmp_path, generated(), jobs=jobs)
    assert sorted(map(len, names(found))) == [2, 9]
    ((large, seconds),) = found.seconds.items()
    assert "large" in large.path
    assert seconds > max(batch.seconds for batch in found.batches)


def test_the_large_file_still_counts_for_the_link(tmp_path):
    files = generated("int note();\nint starts = note();")
    assert all(len(batch) == 1 for batch in names(arranged(tmp_path, files, "static")))


def test_no_batch_spans_a_large_file_with_its_own_inline_function(tmp_path):
    inline = "inline int f() { return 1; }\nint uses%s() { return f(); }"
    files = {**generated(inline % 1), "z.cu": "int z;", "zz.cu": inline % 2}
    assert not any({"h0.cu", "z.cu"} <= set(each) for each in names(arranged(tmp_path, files)))


@pytest.mark.parametrize(("jobs", "joined"), [(4, [8]), (16, [])])
def test_cxx_files_are_joined_only_if_cores_are_short(tmp_path, jobs, joined):
    files = {f"{n}.cpp": f"int {n};" for n in "abcdefgh"}
    found = arranged(tmp_path, files, jobs=jobs, limits=UnityLimits(expects_edits=True))
    assert [*map(len, names(found))] == joined


def test_comments_and_line_ends_do_not_change_an_outline():
    code = b'#include "a.h"\nint a = 1;\n'
    other = b'\xef\xbb\xbf// Monday\r\n/* 9:00 */\r\n#include "a.h" // why\r\nint a = /**/ 1;\r\n'
    outline = read_outline(read_pieces(code))
    assert read_outline(read_pieces(other)) == outline
    assert read_outline(read_pieces(code.replace(b"1", b"2"))) != outline
