"""Copies of an array function have one hash if, and only if, they are the same code."""

import pytest

from cubuild.codegen.gpu_coder.declarations import split_declarations
from cubuild.codegen.gpu_coder.fingerprints import Fingerprinter
from cubuild.codegen.gpu_coder.stand_ins import TEMPLATE_FOLDER, TYPES_HEADER

ARRAY = "struct emxArray_T { double *data; int *size; boolean_T canFreeData; };\n"
CREATE = """
void emxCreate(emxArray_T **array, int rows, const int *cols) {
  int count;
  count = rows * cols[0];
  (*array)->size[0] = count; (**array).data = 0; (*array)->canFreeData = true;
  MORE
}
"""
STAND_IN = (TEMPLATE_FOLDER / TYPES_HEADER).read_text("utf-8")
# Made up, with the kinds of indirection that MATLAB's header has.
THROUGH_MACROS = """
#ifndef __TYPES__
#define __TYPES__
#include <limits.h>
#if SCHAR_MAX == 0x7FL
# define CHAR_BITS 8
#endif
#if LONG_MAX == 0x7FFFFFFFL
# define LONG_BITS 32
#else
# define LONG_BITS -1
#endif
#ifndef UINT8_T
# if LONG_BITS == 8
#  define UINT8_T unsigned long
# elif CHAR_BITS == 8
#  define UINT8_T unsigned char
# endif
#endif
#if !defined(NO_FLOATS) && !defined(__MWERKS__) && DBL_MANT_DIG >= 52
typedef double real64_T;
typedef real64_T real_T;
typedef struct { real_T re, im; } creal_T;
#endif
#if defined(__APPLE__)
# define INT64_T long long
#elif (defined(__x86_64__) || defined(__LP64__)) && !defined(__MINGW64__)
# define INT64_T long
#endif
#if __GNUC__ > 2
__extension__
#endif
typedef INT64_T int64_T;
typedef unsigned uint_T;
#ifndef BOOLEAN_T
# define BOOLEAN_T UINT8_T
#endif
typedef BOOLEAN_T boolean_T;
#if !defined(__cplusplus) && !defined(__bool_true_false_are_defined)
# define true (1)
#endif
#endif
"""


def fingerprint(more="", other="", types=STAND_IN, defines=None):
    api = CREATE.replace("MORE", more)
    files = {"api.cpp": api, "array.h": ARRAY, "other.h": other, f"a/{TYPES_HEADER}": types}
    contents = {path: text.encode() for path, text in files.items()}
    hasher = Fingerprinter(contents, defines or {}, "a")
    return hasher.fingerprint(split_declarations(api.encode())[0])


@pytest.mark.parametrize(
    "other",
    [
        "namespace coder { int size(int x) { return x; } int limit() { return 1; } }",
        "int size(int x) { return x; } double data[3];",
        "static const int rows = 3, x = 0; const int cols = 4; int count;",
        "struct Filter { int limit(); };\nint Filter::limit() { return 1; }",
    ],
)
def test_an_unrelated_declaration_may_have_a_name_that_the_function_has(other):
    assert fingerprint("limit();", other) == fingerprint("limit();")


@pytest.mark.parametrize(
    ("more", "other"),
    [
        ("coder::size(1);", "namespace coder { int size(int) { return VALUE; } }"),
        ("size(1);", "namespace coder { int size(int) { return VALUE; } } using namespace coder;"),
        ("size(1);", "namespace coder { int size(int) { return VALUE; } } using coder::size;"),
        ("c::size();", "namespace coder { int size() { return VALUE; } } namespace c = coder;"),
        ("size(1);", "inline namespace v1 { int size(int) { return VALUE; } }"),
        ("size(make());", "namespace n { int size(S) { return VALUE; } } n::S make() {}"),
        ("S().size();", "struct S { int size(); };\nint S::size() { return VALUE; }"),
        ("S::T().f();", "struct S { struct T { int f(); }; }; int S::T::f() { return VALUE; }"),
        ("T().f();", "typedef struct S { int f(); } T; int S::f() { return VALUE; }"),
        ("count = ::rows;", "int rows = VALUE;"),
        ("{ extern int rows; count = rows; }", "int rows = VALUE;"),
        ("{ int pad; } count = pad;", "int pad = VALUE;"),
        ("for (int pad = 0;;) {} count = pad;", "int pad = VALUE;"),
        ("count = pad; int pad;", "int pad = VALUE;"),
        ("\n#if A\nint pad;\n#endif\ncount = pad;", "int pad = VALUE;"),
        ("f(A_T * pad); int x[] = {A_T * pad, 1};", "int pad = VALUE;"),
        ("while (count-->pad) {}", "int pad = VALUE;"),
        ("[]() -> Cell { return {}; }();", "struct Cell { int a[VALUE]; };"),
        ("", "#define size sizeVALUE"),
        ("count = PAD;", "enum { PAD = VALUE };"),
        ("\n#if WIDE == 1\ncount++;\n#endif\n", "#define WIDE VALUE"),
        ("count = 'VALUE';", ""),
        ("f();", 'int f() { return g("VALUE"); }'),
    ],
)
def test_whatever_the_function_may_use_counts(more, other):
    one, two = (fingerprint(more.replace("VALUE", n), other.replace("VALUE", n)) for n in "12")
    assert one != two


def test_a_define_that_picks_a_branch_of_the_function_counts():
    more = "\n#ifdef WIDE\ncount++;\n#endif\n"
    assert fingerprint(more, defines={"WIDE": None}) != fingerprint(more)


def test_types_headers_are_compared_by_the_types_that_they_define():
    more = "creal_T a; real_T b; int64_T c; uint_T d;"
    assert fingerprint(more, types=THROUGH_MACROS) == fingerprint(more)


@pytest.mark.parametrize(
    "change",
    [
        {"types": THROUGH_MACROS.replace("unsigned char", "int")},
        {"types": THROUGH_MACROS.replace("SCHAR_MAX", "ONLY_THE_COMPILER_KNOWS")},
        {"types": "#pragma pack(1)\n" + THROUGH_MACROS},
        {"defines": {"BOOLEAN_T": "int"}},
        {"other": "#define UINT8_T int\n"},
    ],
)
def test_a_types_header_that_may_define_another_type_counts(change):
    assert fingerprint(**{"types": THROUGH_MACROS, **change}) != fingerprint()


@pytest.mark.parametrize(
    "definition",
    [
        "typedef struct { int a[%d]; } Target, *Pointer;",
        "typedef struct { int a[%d]; } Target __attribute__((aligned(16)));",
        "struct ALIGN(16) Target { int a[%d]; };",
        "typedef struct Target { int a[%d]; } Target_t;",
    ],
)
def test_a_struct_counts_under_each_of_its_names(definition):
    for more, count in (("count = sizeof(Target);", 2), ("", 1)):
        assert len({fingerprint(more, definition % size) for size in (1, 2)}) == count
