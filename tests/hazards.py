"""Pairs of sources that compile when joined, and then mean something else.

Each is (a.cu, b.cu, other files). b.cu defines `double b()`; `a()` is there to be called first.
"""

A = "double a() { return 0; }\n"

HAZARDS = {
    "external overload": (
        "double f(double x) { return x; }\ndouble f(int x) { return x; }\n" + A,
        "double f(int);\ndouble b() { return f(1.5); }",
        {},
    ),
    "overload from a header": (
        '#include "h.h"\n' + A,
        "inline double f(int x) { return x; }\ndouble b() { return f(1.5); }",
        {"h.h": "#pragma once\ninline double f(double x) { return x; }"},
    ),
    "later overload, in the same header": (
        '#include "h.h"\n' + A,
        'inline double f(int x) { return x; }\ndouble b() { return f(1.5); }\n#include "h.h"',
        {"h.h": "#pragma once\ninline double f(double x) { return x; }"},
    ),
    "overload of a library function": (
        "inline double ldexp(int, int) { return 7; }\n" + A,
        "double b() { return ldexp(1, 1); }",
        {},
    ),
    "macro from a header": (
        '#include "h.h"\n' + A,
        "double b() {\n#ifdef FAST\nreturn 1;\n#endif\nreturn 2; }",
        {"h.h": "#pragma once\n#define FAST"},
    ),
    "macro that steers a shared header": (
        '#include "h.h"\n' + A,
        '#define WIDE\n#include "h.h"\ndouble b() { return sizeof(N); }',
        {"h.h": "#pragma once\n#ifdef WIDE\nusing N = long;\n#else\nusing N = char;\n#endif"},
    ),
    "headers in another order": (
        '#include "x.h"\n#include "y.h"\n' + A,
        '#include "y.h"\n#include "x.h"\ndouble b() { return N; }',
        {f"{n}.h": f"#pragma once\n#ifndef N\n#define N {ord(n)}\n#endif" for n in "xy"},
    ),
    "two headers with one guard": (
        '#include "x.h"\n' + A,
        '#include "y.h"\ndouble b() { return N; }',
        {f"{n}.h": f"#ifndef G\n#define G\nconst int N = {ord(n)};\n#endif" for n in "xy"},
    ),
    "#undef of a shared macro": (
        '#include "h.h"\n#undef N\n#define N 2\n' + A,
        '#include "h.h"\ndouble b() { return N; }',
        {"h.h": "#pragma once\n#define N 1"},
    ),
    "macro from a system header": (
        "#include <float.h>\n" + A,
        "double b() {\n#ifdef FLT_MAX\nreturn 1;\n#endif\nreturn 2; }",
        {},
    ),
    "NDEBUG": (
        "#define NDEBUG\n#include <assert.h>\n" + A,
        "#include <assert.h>\ndouble b() { int n = 0; assert(++n); return n; }",
        {},
    ),
    "static variable in a header": (
        '#include "h.h"\ndouble a() { return ++count; }',
        '#include "h.h"\ndouble b() { return ++count; }',
        {"h.h": "#pragma once\nstatic int count;"},
    ),
    "static local in a header's static function": (
        '#include "h.h"\ndouble a() { return next(); }',
        '#include "h.h"\ndouble b() { return next(); }',
        {"h.h": "#pragma once\nstatic inline int next() { static int n; return ++n; }"},
    ),
    "static inline variable in a header": (
        '#include "h.h"\ndouble a() { return ++count; }',
        '#include "h.h"\ndouble b() { return ++count; }',
        {"h.h": "#pragma once\nstatic inline int count = 0;"},
    ),
    "static local made by a macro": (
        '#include "h.h"\ndouble a() { return next(); }',
        '#include "h.h"\ndouble b() { return next(); }',
        {"h.h": "#pragma once\n#define N static int n;\nstatic int next() { N return ++n; }"},
    ),
    "static object that reads like a function": (
        '#include "h.h"\ndouble a() { return ++c.n; }',
        '#include "h.h"\ndouble b() { return ++c.n; }',
        {
            "h.h": "#pragma once\nenum class Mode { fast };\n"
            "struct C { int n = 0; C(Mode) {} };\nstatic C c(Mode::fast);"
        },
    ),
    "class that only one file completes": (
        '#include "h.h"\nstruct Base {};\nstruct Impl : Base {};\n' + A,
        '#include "h.h"\ndouble b() { Impl* p = 0; return f(p); }',
        {
            "h.h": "#pragma once\nstruct Base; struct Impl;\n"
            "inline double f(void*) { return 1; }\ninline double f(Base*) { return 2; }"
        },
    ),
    "class that only one file completes, given to a method": (
        '#include "h.h"\nstruct Base {};\nstruct Middle : Base {};\nstruct Impl : Middle {};\n' + A,
        '#include "h.h"\ndouble b() { Impl* p = 0; return S().f(p); }',
        {
            "h.h": "#pragma once\nstruct Base; struct Impl;\n"
            "struct S { double f(void*) { return 1; } double f(Base*) { return 2; } };"
        },
    ),
    "specialised method": (
        '#include "h.h"\ntemplate <> inline int S::f<int>() { return 1; }\n' + A,
        '#include "h.h"\ndouble b() { return S().f<int>(); }',
        {"h.h": "#pragma once\nstruct S { template <class> int f() { return 2; } };"},
    ),
    "constructor function": (
        "int n;\nint bump() { return ++n; }\nint x = bump();\n" + A,
        "extern int n;\nstatic int seen;\n[[gnu::constructor]] static void look() { seen = n; }\n"
        "double b() { return seen; }",
        {},
    ),
    "header that only nvcc's device pass reads": (
        "#include <stdio.h>\n" + A,
        "double b() {\n#ifdef BUFSIZ\nreturn 1;\n#endif\nreturn 2; }",
        {},
    ),
    "static made by a macro": (
        '#include "h.h"\ndouble a() { return ++count; }',
        '#include "h.h"\ndouble b() { return ++count; }',
        {"h.h": "#pragma once\n#define LOCAL static\nLOCAL int count;"},
    ),
    "declaration made by a macro": (
        "#define MAKE(t) inline double f(t x) { return x; }\nMAKE(double)\n" + A,
        "inline double f(int x) { return x; }\ndouble b() { return f(1.5); }",
        {},
    ),
    "name made by pasting": (
        "inline double get_x(double x) { return x; }\n" + A,
        "#define GET(n) get_##n\nstatic double GET(x)(int x) { return x; }\n"
        "double b() { return GET(x)(1.5); }",
        {},
    ),
    "private variable and an extern one": (
        "static int value = 1;\ndouble a() { return value; }",
        "double b() { extern int value; return value; }",
        {"c.cpp": "int value = 2;"},
    ),
    "private table and an extern one": (
        "const int table[] = {1};\ndouble a() { return table[0]; }",
        "extern const int table[];\ndouble b() { return table[0]; }",
        {"c.cpp": "extern const int table[] = {2};"},
    ),
    "name in an inner namespace": (
        "namespace n { const int k = 1; }\n" + A,
        "const int k = 2;\nnamespace n { int get_k() { return k; } }\n"
        "double b() { return n::get_k(); }",
        {},
    ),
    "using-directive": (
        '#include "h.h"\nusing namespace n;\n' + A,
        '#include "h.h"\ndouble b() { return f(1.5); }',
        {
            "h.h": "#pragma once\ninline double f(int x) { return x; }\n"
            "namespace n { inline double f(double x) { return x; } }"
        },
    ),
    "operator": (
        '#include "h.h"\ninline int operator+(S, S) { return 9; }\n' + A,
        '#include "h.h"\ndouble b() { return S() + S(); }',
        {"h.h": "#pragma once\nstruct S { operator int() const { return 1; } };"},
    ),
    "specialisation": (
        '#include "h.h"\ntemplate <> struct T<int> { enum { value = 1 }; };\n' + A,
        '#include "h.h"\ndouble b() { return T<int>::value; }',
        {"h.h": "#pragma once\ntemplate <class> struct T { enum { value = 2 }; };"},
    ),
    "#pragma pack": (
        "#pragma pack(1)\n" + A,
        "struct S { char c; int i; };\ndouble b() { return sizeof(S); }",
        {},
    ),
    "__COUNTER__": (
        "double a() { return __COUNTER__; }",
        "double b() { return __COUNTER__; }",
        {},
    ),
    "renamed helper that knows its name": (
        "static int helper() { return 0; }\ndouble a() { return helper(); }",
        "static int helper(int = 0) { return sizeof __func__; }\ndouble b() { return helper(1); }",
        {},
    ),
    "nvcc's name for an unnamed namespace": (
        A,
        "#include <typeinfo>\nnamespace { struct T {}; }\n"
        "double b() { return strlen(typeid(T).name()); }",
        {},
    ),
    "line that nvcc gives a call": (
        A,
        "int at(int, int line = __builtin_LINE()) { return line; }\n"
        "double b() { return 0 +\nat\n(\n1\n); }",
        {},
    ),
    "literal that nvcc rounds up": (
        A,
        '#include "h.h"\ndouble b() { return BIG; }',
        {"h.h": "#define BIG 16777217.0f"},
    ),
    "code that asks for nvcc": (
        A,
        "double b() {\n#ifdef __CUDACC__\nreturn 1;\n#endif\nreturn 2; }",
        {},
    ),
    "overload that only nvcc declares": (
        A,
        "template <class T> double min(T, T) { return 9; }\ndouble b() { return min(1, 2); }",
        {},
    ),
    "overload that only nvcc declares, as a macro's argument": (
        A,
        "template <class T> double min(T, T) { return 9; }\n#define APPLY(f) f(1, 2)\n"
        "double b() { return APPLY(min); }",
        {},
    ),
    "static object whose argument reads like a parameter": (
        '#include "h.h"\ndouble a() { return ++c.n; }',
        '#include "h.h"\ndouble b() { return ++c.n; }',
        {
            "h.h": "#pragma once\n#define W 4\nconst int H = 2;\n"
            "struct C { int n; C(int n) : n(n) {} };\nstatic C c(W * H);"
        },
    ),
    "static variable in a namespace with an attribute": (
        '#include "h.h"\ndouble a() { return ++n::count; }',
        '#include "h.h"\ndouble b() { return ++n::count; }',
        {"h.h": "#pragma once\nnamespace [[]] n { static int count; }\nextern int other;"},
    ),
    "thread_local objects": (
        "int made;\nthread_local int x = ++made;\ndouble a() { return x; }",
        "extern int made;\nthread_local int y = ++made;\ndouble b() { return made; }",
        {},
    ),
    "guard of a system header": (
        "#include <stdio.h>\n" + A,
        "double b() {\n#ifdef _STDIO_H\nreturn 1;\n#endif\nreturn 2; }",
        {},
    ),
    "constant that the compiler would give to a maths function": (
        "extern const float angles[] = {0.6f};\n" + A,
        "#include <math.h>\nextern const float angles[];\ndouble b() { return sinhf(angles[0]); }",
        {},
    ),
    "overload that only nvcc declares, called in brackets": (
        A,
        "#include <algorithm>\nusing namespace std;\nvolatile double x = NAN;\n"
        "double b() { return (max)(x + 0, 1.0); }",
        {},
    ),
    "macro that a source leaves defined": (
        "#define N 1\n" + A,
        "double b() {\n#ifdef N\nreturn N;\n#endif\nreturn 2; }",
        {},
    ),
    "typedef before a guard, and a header outside it": (
        '#include "h.h"\ndouble a() { return ++count; }',
        '#include "h.h"\ndouble b() { return ++count; }',
        {
            "h.h": '#include "n.h"\ntypedef int T;\n#ifndef H\n#define H\n#endif',
            "n.h": "static int count;",
        },
    ),
    "static object that is given an address": (
        '#include "h.h"\ndouble a() { return ++c.n; }',
        '#include "h.h"\ndouble b() { return ++c.n; }',
        {"h.h": "#pragma once\nstruct C { int n = 0; C(void*) {} };\nstatic C c(&c);"},
    ),
    "renamed helper that a second macro turns into text": (
        "static int step() { return 0; }\ndouble a() { return step(); }",
        "#define TEXT(x) #x\n#define SIZE(x) sizeof TEXT(x)\n"
        "static int step() { return 1; }\ndouble b() { return step() * SIZE(step); }",
        {},
    ),
    "value that nvcc's own #ifdef sets": (
        A,
        '#include "h.h"\ndouble b() { return f(1.5); }',
        {
            "h.h": "#pragma once\ninline double f(int x) { return x; }\n#ifdef __CUDACC__\n"
            "inline __host__ __device__ double f(double x) { return x; }\n#endif"
        },
    ),
    "__FILE__": (
        '#include "h.h"\n' + A,
        '#include "h.h"\ndouble b() { return sizeof __FILE__ * 100 + sizeof where; }',
        {"h.h": "#pragma once\nconst char where[] = __FILE__;"},
    ),
    "__BASE_FILE__ and __INCLUDE_LEVEL__": (
        A,
        "double b() { return sizeof __BASE_FILE__ * 10 + __INCLUDE_LEVEL__; }",
        {},
    ),
    "unnamed namespaces": (
        "namespace { double f(double x) { return x; } }\n" + A,
        "namespace { double f(int x) { return x; } }\ndouble b() { return f(1.5); }",
        {},
    ),
    "renamed helper that a default argument names": (
        '#include "h.h"\nstatic int step() { return size(); }\ndouble a() { return step(); }',
        '#include "h.h"\nstatic int step() { return size(); }\ndouble b() { return step(); }',
        {
            "h.h": "#pragma once\ninline int size(const char* f = __builtin_FUNCTION())"
            " { return __builtin_strlen(f); }"
        },
    ),
    "renamed helper that a template names": (
        "static int step() { return 0; }\ndouble a() { return step(); }",
        "template <class T> int size(T) { return sizeof __PRETTY_FUNCTION__; }\n"
        "static int step() { return size([] {}); }\ndouble b() { return step(); }",
        {},
    ),
}

PAGE = "int one();\nint page = one();\nint one() { return 1; }"
POOL = "extern int page;\nstruct Pool { Pool(); int size; static Pool instance; };\n"
POOL += "Pool::Pool() : size(page) {}\ndouble b() { return Pool::instance.size; }\n"
NOINLINE = "__attribute__((noinline)) inline int f() { return %s; }\n"
# This reads like a function's declaration, so only the object shows that it runs code.
HIDDEN_START = """
#include <stdio.h>
#include <time.h>
struct Says { Says(const char*) { puts("linked"); } };
static Says says(tzname[0]);
"""

# Programs that depend on the order of the link, or on which archive members it takes. Each is its
# files besides an a.cpp that defines a(). Those in l/ and m/ make two static libraries.
LINK_HAZARDS = {
    "static member that reads an earlier global": {
        "b.cpp": PAGE,
        "c.cpp": POOL + "Pool Pool::instance;",
    },
    "static member of a template": {
        "b.cpp": PAGE,
        "c.cpp": "extern int page;\ntemplate <class> struct T { static int n; };\n"
        "template <class X> int T<X>::n = page;\ndouble b() { return T<int>::n; }",
    },
    "static member that only an instantiation makes": {
        "b.cpp": PAGE,
        "c.cpp": "extern int page;\nstruct V { int n = page; };\n"
        "template <class X> struct T { static X x; };\ntemplate <class X> X T<X>::x;\n"
        "double b() { return T<V>::x.n; }",
    },
    "global that a later one reads too early": {
        "b.cpp": "extern int page;\nint early = page;\ndouble b() { return early; }",
        "c.cpp": PAGE,
    },
    "destructors": {
        "b.cpp": '#include <stdio.h>\nstruct B { ~B() { puts("b"); } } x;',
        "d.cpp": "double b() { return 0; }",
        "c.cpp": '#include <stdio.h>\nstruct C { ~C() { puts("c"); } } y;',
    },
    "streams that another file sets up": {
        "b.cpp": '#include <iostream>\nint say() { std::cout << "x" << std::flush; return 1; }',
        "c.cpp": "#include <cuchar>\nint say();\nint said = say();",
        "d.cpp": "#include <string>\nstd::string s(2, 'x');\ndouble b() { return s.size(); }",
    },
    "two versions of an inline function": {
        "b.cpp": "#include <cuchar>\n" + NOINLINE % 1 + "int (*first())() { return f; }",
        "c.cpp": NOINLINE % 2 + "double b() { int (*volatile p)() = f; return p(); }",
    },
    "inline function that a source configures": {
        "h.h": "#pragma once\n#ifndef N\n#define N 2\n#endif\n" + NOINLINE % "N",
        "b.cpp": '#define N 1\n#include <cuchar>\n#include "h.h"\nint (*first())() { return f; }',
        "c.cpp": '#include "h.h"\ndouble b() { int (*volatile p)() = f; return p(); }',
    },
    "member that is overridden": {
        "b.cpp": "int step();\nint hook() { return 41; }\ndouble b() { return step(); }",
        "l/hook.cpp": "int hook() { return 0; }",
        "l/step.cpp": "int hook();\nint step() { return hook() + 1; }",
    },
    "member that would beat a weak default": {
        "b.cpp": "__attribute__((weak)) int hook() { return 1; }\nint step();\n"
        "double b() { return step() + hook(); }",
        "l/hook.cpp": "int hook() { return 2; }",
        "l/step.cpp": "int step() { return 0; }",
    },
    "member that a later library would supply": {
        "b.cpp": "int step(), other();\ndouble b() { return step() + other(); }",
        "l/hook.cpp": "int hook() { return 1; }",
        "l/step.cpp": "int step() { return 0; }",
        "m/hook.cpp": "int hook() { return 2; }",
        "m/other.cpp": "int hook();\nint other() { return hook(); }",
    },
    "unused member with its own version of an inline function": {
        "b.cpp": "int step(), other();\ndouble b() { return step() + other(); }",
        "l/step.cpp": "int step() { return 0; }",
        "l/unused.cpp": NOINLINE % 1 + "int (*unused())() { return f; }",
        "m/other.cpp": NOINLINE % 2 + "int other() { int (*volatile p)() = f; return p(); }",
    },
    "unused member that leads to start-up code": {
        "b.cpp": "int step();\ndouble b() { return step(); }",
        "l/step.cpp": "int step() { return 0; }",
        "l/unused.cpp": "int noisy();\nint unused() { return noisy(); }",
        "l/noisy.cpp": "#include <cuchar>\n" + HIDDEN_START + "int noisy() { return 1; }",
    },
    "unused member that needs a missing symbol": {
        "b.cpp": "int step();\ndouble b() { return step(); }",
        "l/step.cpp": "int step() { return 3; }",
        "l/unused.cpp": "int missing();\nint unused() { return missing(); }",
    },
}
