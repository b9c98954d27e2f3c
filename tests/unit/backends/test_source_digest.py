"""The digests by which nvcc's steps are cached."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubuild.backends.local.nvcc.source_digest import source_digests

CODE = st.lists(st.from_regex(r"int [a-z]{1,3} = [0-9];", fullmatch=True), min_size=1, max_size=6)


def digests(own, installed="int library;", file="a.cu"):
    text = f'# 1 "/usr/include/x.h" 1 3\n{installed}\n# 2 "{file}" 2\n{own}\n'
    return source_digests(text.encode(), "/home/project")


@given(CODE, st.lists(st.integers(0, 3), min_size=6, max_size=6))
def test_moved_lines_change_only_the_exact_digest(lines, gaps):
    moved = "\n".join("\n" * gap + line for gap, line in zip(gaps, lines, strict=False))
    (exact, loose), (moved_exact, moved_loose) = digests("\n".join(lines)), digests(moved)
    assert loose == moved_loose
    assert (exact == moved_exact) == (not any(gaps[: len(lines)]))


@given(CODE, CODE)
def test_other_code_has_other_digests(first, second):
    pairs = zip(digests("\n".join(first)), digests("\n".join(second)), strict=True)
    assert [one == other for one, other in pairs] == [first == second] * 2


def test_an_installed_header_counts():
    assert not set(digests("int a;", "int one;")) & set(digests("int a;", "int other;"))


def test_a_file_named_by_its_full_path_is_the_projects():
    file = "/home/project/a.cu"
    assert digests("int a;", file=file)[1] == digests("\n\nint a;", file=file)[1]


def test_a_kernel_body_that_the_host_compiler_skips_does_not_count():
    kernel = "void k() ;\n#if 0\n{{ {} }}\n#endif\nint after;"
    assert digests(kernel.format("x = 1;")) == digests(kernel.format("x = 2;"))


@pytest.mark.parametrize(
    "text",
    [
        "int a;\n#if 0\n#else\nint b = {};\n#endif\nint c;",
        "int a;\n#if 0\n#elif 1\nint b = {};\n#endif\nint c;",
        'auto text = R"(\n#if 0\n{}\n#endif\n)";',
    ],
)
def test_text_that_only_looks_skipped_counts(text):
    assert digests(text.format(1))[0] != digests(text.format(2))[0]


@pytest.mark.parametrize("code", ["int f(int line = __builtin_LINE());", 'auto s = R"x(a)x";'])
def test_code_that_can_read_its_lines_has_no_loose_digest(code):
    assert digests(code)[1] is None
    assert digests("int a;", installed=code)[1] is None
