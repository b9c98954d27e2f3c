import pytest

from cubuild.packaging.private_macros import MacroPrivacy

CHECK = "#ifdef NDEBUG\n#define CHECK(x)\n#else\n#define CHECK(x) check(x)\n#endif\n"


def in_debug(code):
    return f"\n#ifndef NDEBUG\n{code}\n#endif\n"


def is_private(name, header):
    return MacroPrivacy([header.encode()], ()).is_private(name)


@pytest.mark.parametrize(
    "member",
    [
        "std::function<void(const char *)> trace;",
        "[[maybe_unused]] int owner;",
        "alignas(16) char guard[16];",
        "char guard[sizeof(void *)];",
    ],
)
def test_ndebug_is_passed_on_for_any_member(member):
    assert not is_private("NDEBUG", f"struct S {{{in_debug(member)}int id; }};")


def test_ndebug_is_passed_on_for_a_base_class():
    assert not is_private("NDEBUG", f"struct S{in_debug(': public Counted')}{{ int id; }};")


@pytest.mark.parametrize(
    "header",
    [
        CHECK + "template <class T> auto at(T *p) -> T { CHECK(p); return *p; }",
        in_debug("template <class T> void dump(const T &);"),
        f"struct S {{{in_debug('std::vector<int> dump() const;')}}};",
    ],
)
def test_ndebug_is_withheld_where_it_decides_only_functions(header):
    assert is_private("NDEBUG", header)


def test_a_macro_that_chooses_between_implementations_is_passed_on():
    one = "#if GRID_IMPL == 2\ninline int at() { return 1; }\n"
    assert not is_private("GRID_IMPL", one + "#else\ninline int at() { return 2; }\n#endif")
    assert is_private("GRID_IMPL", one + "#else\nint at();\n#endif")


@pytest.mark.parametrize(
    "header",
    [
        "#ifndef X_IMPLEMENTATION\nint f();\n#else\nint f() { return 1; }\n#endif",
        "#ifdef X_IMPLEMENTATION\nint f() { return 1; }\n#else\n#define X_PREBUILT 1\n#endif",
    ],
)
def test_a_macro_that_adds_the_definitions_is_withheld(header):
    assert is_private("X_IMPLEMENTATION", header)
