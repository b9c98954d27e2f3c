import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubuild.codegen import banner, patching, unified_diff
from cubuild.codegen.line_scopes import scopes_of

LINES = st.lists(st.sampled_from(["a", "b", "}", "", "-- x", "@@ -1 +1 @@", "\\"]), max_size=20)
TEXTS = st.builds(lambda lines, end: ("\n".join(lines) + end).encode(), LINES, st.just("\n"))


def numbered(*parts):
    return "".join(f"{part}\n" for part in parts).encode()


def crlf(text):
    return text.replace(b"\n", b"\r\n")


@given(TEXTS, TEXTS, st.booleans(), st.booleans())
def test_a_patch_turns_old_into_new_and_is_idempotent(old, new, file_has_crlf, patch_has_crlf):
    if not (hunks := patching.compare(old, new)):
        assert old == new
        return
    patch = unified_diff.render(hunks)
    assert unified_diff.parse(crlf(patch) if patch_has_crlf else patch) == hunks
    saved = crlf if file_has_crlf else bytes
    assert patching.apply(hunks, saved(old)) == patching.ApplyResult(saved(new), (), ())
    assert patching.apply(hunks, saved(new)) == patching.ApplyResult(saved(new), hunks, ())
    assert patching.revert(hunks, new) == old


@given(st.lists(st.sampled_from(["@@ -1,2 +1 @@", "@@ -0,0 +1 @@", " a", "-a", "+a", "\\", ""])))
def test_any_patch_is_read_or_refused(lines):
    with suppress(unified_diff.MalformedDiffError):
        hunks = unified_diff.parse("\n".join(lines).encode())
        assert set(patching.apply(hunks, b"a\na\n").content) <= set(b"a\n")


def test_a_hunk_follows_its_code_and_survives_a_change_nearby():
    hunks = patching.compare(numbered(*"abcdefgh"), numbered(*"abcd", "sync", *"efgh"))
    moved = patching.apply(hunks, numbered(*"xyzaBcdefGh"))
    assert moved.content == numbered(*"xyzaBcd", "sync", *"efGh")


@pytest.mark.parametrize("regenerated", ["abcDefgh", "xbcdefgybcdefg", ""])
def test_a_hunk_with_no_match_or_two_matches_fails(regenerated):
    hunks = patching.compare(numbered(*"abcdefgh"), numbered(*"abcd", "sync", *"efgh"))
    text = numbered(*regenerated)
    assert patching.apply(hunks, text) == patching.ApplyResult(text, (), hunks)


def test_repeated_code_gets_enough_context_to_be_unique():
    body = list("abcdefgh")
    edited = [*body[:4], "sync", *body[4:]]
    hunks = patching.compare(
        numbered("one", *body, "two", *body), numbered("one", *body, "two", *edited)
    )
    result = patching.apply(hunks, numbered("new", "one", *body, "two", *body))
    assert result.content == numbered("new", "one", *body, "two", *edited)


def test_the_date_a_byte_order_mark_and_a_missing_last_newline_do_no_harm():
    old = b"// source code generated on : Monday\nint a;"
    hunks = unified_diff.parse(
        unified_diff.render(patching.compare(old, old.replace(b"int a;", b"int b;")))
    )
    later = b"\xef\xbb\xbf" + old.replace(b"Monday", b"Friday")
    assert patching.apply(hunks, later).content == later.replace(b"int a;", b"int b;")


def functions(*heads_and_bodies):
    return "".join(
        f"{head}\n{{\n  a;\n  {body};\n  b;\n}}\n\n" for head, body in heads_and_bodies
    ).encode()


@pytest.mark.parametrize("others", ["y = 2", "y = 9"])
@pytest.mark.parametrize(
    ("mine", "other"),
    [
        ("void f()", "void g()"),
        ("void f(int x)", "void f(float x)"),
        ("void A::f()", "void B::f()"),
        (
            "__global__ __launch_bounds__(32, 1) void f(\n  int x)",
            "__launch_bounds__(32, 1) void g()",
        ),
        ("static const int f[2] =", "static const int g[2] ="),
        ("struct f", "struct g"),
    ],
)
def test_a_hunk_never_matches_in_another_function(mine, other, others):
    old, new = (functions((mine, body), (other, "y = 2")) for body in ("y = 2", "y = 9"))
    hunks = unified_diff.parse(unified_diff.render(patching.compare(old, new)))
    retuned = functions((mine, "y = 3"), (other, others))
    assert patching.apply(hunks, retuned) == patching.ApplyResult(retuned, (), hunks)
    swapped = patching.apply(hunks, functions((other, others), (mine, "y = 2")))
    assert swapped.content == functions((other, others), (mine, "y = 9"))


def test_a_hunk_that_names_no_function_stays_out_of_others():
    old, new = (functions(("void f()", body), ("void g()", "y = 2")) for body in ("y = 2", "y = 9"))
    hunks = unified_diff.parse(
        unified_diff.render(patching.compare(old, new)).replace(b" in f", b"")
    )
    assert patching.apply(hunks, b"\n\n" + old).content == b"\n\n" + new
    assert patching.apply(hunks, old.replace(b"y = 2", b"y = 3", 1)).failed == hunks


def test_a_hunk_does_not_move_to_similar_code_in_its_function():
    old = numbered("void f() {", "one", "a", "y = 2", "b", "two", "a", "y = 2", "b", "end", "}")
    hunks = unified_diff.parse(
        unified_diff.render(patching.compare(old, old.replace(b"y = 2", b"y = 9", 1)))
    )
    assert patching.apply(hunks, old.replace(b"y = 2", b"y = 3", 1)).failed == hunks


def test_a_hunk_does_not_move_under_another_label():
    def switch(*steps):
        cases = ((f"case {n}:", step, "tile = 16", "break") for n, step in enumerate(steps))
        return numbered("void f() {", *(line for case in cases for line in case), "}")

    hunks = patching.compare(switch("a", "b"), switch("a", "b").replace(b"16", b"32", 1))
    assert patching.apply(hunks, switch("c", "a")).failed == hunks
    assert not patching.apply(hunks, switch("a", "c")).failed


def test_a_hunk_stays_out_of_its_functions_twin_in_another_branch():
    twin = functions(("void f()", "y = 2"))
    old = b"#ifdef JETSON\n" + twin + b"#else\n" + twin + b"#endif\n"
    new = old.replace(b"y = 2", b"y = 9", 1)
    hunks = unified_diff.parse(unified_diff.render(patching.compare(old, new)))
    assert patching.apply(hunks, b"int x;\n" + old).content == b"int x;\n" + new
    assert patching.apply(hunks, old.replace(b"ifdef", b"ifndef")).failed == hunks


@pytest.mark.parametrize("line", [b"/* generated on the host */", b'#define A "generated on host"'])
def test_a_line_with_no_date_is_no_banner(line):
    assert not banner.same_but_for_date(line, line.replace(b"host", b"board"))


def test_braces_in_comments_literals_and_branches_end_no_function():
    lines = ["namespace n {", "#if A", "int f(int a) {", "#else", "int f() {", "#endif"]
    lines += ["g('}', \"}\"); // }", "}", "int h() { /* { */", "}", "}", "int x;"]
    labels = scopes_of(numbered(*lines))
    assert labels[6].startswith("n::f") and labels[8:12] == ["n::h", "n::h", "n", "file scope"]


@given(st.lists(st.sampled_from([*"{};()\"'\n", "#if\n", "#else\n", "f", "/*", "struct ", "é"])))
def test_any_text_can_be_patched(parts):
    old = ("".join(parts) + "\n").encode()
    new = b"int first() {\n" + old
    assert (
        patching.apply(
            unified_diff.parse(unified_diff.render(patching.compare(old, new))), old
        ).content
        == new
    )


def series(names, *bodies):
    """Return functions that differ only beyond any hunk's context."""
    heads = (f"void {name}()" for name in names.split())
    pairs = zip(heads, bodies, strict=False)
    return functions(*((head, f"c;\nd;\ne;\nf;\ng;\nh;\n{body}") for head, body in pairs))


@pytest.mark.parametrize("names", ["f_kernel1 f_kernel2 f_kernel3", "sum b_sum c_sum"])
@pytest.mark.parametrize(
    ("before", "after", "fits"),
    [
        ("x y", "new x y", False),
        ("x y", "new x2 y2", False),
        ("x y", "y x", False),
        ("x y", "y", False),
        ("x x", "x x x", False),
        ("x", "new x", False),
        ("x y", "x y new", True),
        ("x y", "x2 y2", True),
        ("x x", "x x", True),
    ],
)
def test_a_hunk_stays_out_of_a_function_that_took_over_the_name(names, before, after, fits):
    old, regenerated = (series(names, *each.split()) for each in (before, after))
    made = patching.compare(old, old.replace(b"d;", b"mine;", 1))
    hunks = unified_diff.parse(unified_diff.render(made))
    result = patching.apply(hunks, regenerated)
    assert result.content == regenerated.replace(b"d;", b"mine;", fits)
    assert result.failed == (() if fits else hunks)
    assert patching.revert(hunks, result.content) == regenerated


def test_a_hunk_with_no_id_needs_its_whole_context():
    old = series("f1 f2", "x", "y")
    patch = unified_diff.render(patching.compare(old, old.replace(b"d;", b"mine;", 1)))
    head, _, rest = patch.partition(b", id ")
    hunks = unified_diff.parse(head + rest[rest.index(b"\n") :])
    assert patching.apply(hunks, old).content == old.replace(b"d;", b"mine;", 1)
    assert patching.apply(hunks, old.replace(b"g;", b"other;")).failed == hunks


@pytest.mark.parametrize(
    ("first", "line"),
    [
        ("def NAME(x):\n", "    LINE\n"),
        ("class NAME:\n  def run(self):\n", "    LINE\n"),
        ("function y = NAME(x)\n", "    LINE;\n"),
        (".globl NAME\nNAME:\n", "    LINE\n"),
        ("#define NAME(x) \\\n", "    LINE; \\\n"),
        ("KERNEL(NAME) {\n", "    LINE;\n"),
    ],
)
def test_a_hunk_stays_in_a_definition_that_is_no_plain_function(first, line):
    def code(**sizes):
        parts = []
        for name, size in sizes.items():
            steps = ("a()", "b()", "c()", f"n = {size}", "d()", "e()", "f()")
            body = "".join(line.replace("LINE", each) for each in steps)
            parts += [first.replace("NAME", name), body, "}\n" if "{" in first else "\n"]
        return "".join(parts).encode()

    hunks = unified_diff.parse(unified_diff.render(patching.compare(code(blur=32), code(blur=16))))
    assert patching.apply(hunks, code(sharpen=32)).failed
    assert patching.apply(hunks, code(blur=8, sharpen=32)).failed
    assert patching.apply(hunks, code(sharpen=16, blur=8)).failed
    assert patching.apply(hunks, code(sharpen=32, blur=32)).content == code(sharpen=32, blur=16)


def function(name, *body):
    return numbered(f"void {name}()", "{", *body, "}")


def test_a_deleted_line_that_has_only_moved_is_a_conflict():
    start, end = ("reset();", "a();", "b();", "c();"), ("e();", "f();", "g();")
    old, new = function("f", *start, "reset();", "d();", *end), function("f", *start, "d();", *end)
    hunks = unified_diff.parse(unified_diff.render(patching.compare(old, new)))
    assert patching.apply(hunks, new).present == hunks
    assert patching.apply(hunks, function("f", *start, "d();", "reset();", *end)).failed == hunks


def test_a_hunk_does_not_follow_a_name_whose_function_got_a_number():
    body = ("a();", "b();", "c();", "d();")
    old = function("op", *body, "divide();")
    hunks = patching.compare(old, old.replace(b"a();", b"a(); guard();"))
    shifted = function("op", *body, "add();") + function("op_1", *body, "divide();")
    assert patching.apply(hunks, shifted).failed == hunks


@pytest.mark.parametrize("names", ["ab_sum bb_sum cb_sum", "add_1_gpu add_2_gpu add_3_gpu"])
def test_a_hunk_does_not_follow_a_name_that_passed_to_other_code(names):
    def kernels(*colors):
        body = ("a();", "b();", "c();", "d();", "e();", "f();", "g();", "h();")
        pairs = zip(names.split(), colors, strict=False)
        return b"".join(function(name, *body, color) for name, color in pairs)

    old = kernels("red();", "green();")
    hunks = patching.compare(old, old.replace(b"d();", b"guard(); d();", 1))
    assert not patching.apply(hunks, kernels("red();", "green();", "alpha();")).failed
    assert patching.apply(hunks, kernels("alpha();", "red();", "green();")).failed == hunks


def test_a_hunk_that_fits_two_changed_kernels_of_one_signature_is_a_conflict():
    def kernels(size, first, second):
        body = (f"float x[{size}];", "a();", "b();", "c();", "d();", "e();", "f();", "g();")
        return function("kernel1", *body, first) + function("kernel2", *body, second)

    old = kernels(4, "divide();", "add();")
    hunks = patching.compare(old, old.replace(b"d();", b"guard(); d();", 1))
    assert not patching.apply(hunks, old).failed
    assert patching.apply(hunks, kernels(8, "add();", "divide();")).failed == hunks
    assert not patching.apply(hunks, kernels(4, "subtract();", "add();")).failed


def test_hunks_in_lookalike_kernels_are_taken_out_beside_another_edit():
    body = ("a();", "b();", "c();", "d();", "e();", "f();", "g();", "h();", "i();")
    old = function("kernel1", *body, "red();") + function("kernel2", *body, "green();")
    hunks = patching.compare(old, old.replace(b"d();\ne", b"mine();\ne"))
    further = old.replace(b"i();", b"more();")
    assert patching.revert(hunks, further.replace(b"d();\ne", b"mine();\ne")) == further


def loop(heading="for (i = 0; i < n; i++)", gain=2, padding=0, result="y"):
    before, after = ([f"    {side}({n});" for n in range(padding)] for side in ("load", "store"))
    body = ("    t = x[i];", f"    {result}[i] = t * {gain};", "    sum += t;")
    return [f"  {heading} {{", *before, *body, *after, "  }"]


def loops(*parts):
    return function("f", "  start();", *(line for part in parts for line in part), "  end();")


OTHER = "for (i = n; i < m; i++)"


@pytest.mark.parametrize("padding", [0, 1, 5])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([{}], [{"gain": 3}, {"heading": OTHER}]),
        ([{}], [{"gain": 3}, {}]),
        ([{}], [{}, {"gain": 3}]),
        ([{}], [{"gain": 3}, {"heading": OTHER, "gain": 9}]),
        ([{}, {"heading": OTHER, "gain": 5}], [{"heading": OTHER}]),
        ([{}, {"heading": OTHER, "gain": 5}], [{"gain": 5}, {"heading": OTHER}]),
        ([{}, {"gain": 5}], [{"gain": 3}, {}]),
        ([{"result": "dv0"}], [{"result": "dv0"}, {"result": "dv1"}]),
        ([{"result": "y"}, {"result": "b_y"}], [{"result": "y"}]),
    ],
)
def test_a_hunk_neither_moves_to_a_lookalike_loop_nor_is_dropped_for_one(before, after, padding):
    old, new = (loops(*(loop(padding=padding, **each) for each in f)) for f in (before, after))
    made = patching.compare(old, old.replace(b"t * 2", b"t * 9", 1))
    hunks = unified_diff.parse(unified_diff.render(made))
    assert patching.apply(hunks, new) == patching.ApplyResult(new, (), hunks)


@pytest.mark.parametrize("padding", [0, 1, 5])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([{}], [{"heading": OTHER}]),
        ([{}, {"heading": OTHER, "gain": 5}], [{}, {"heading": OTHER, "gain": 6}]),
        ([{}, {"gain": 5}], [{}, {"heading": OTHER, "gain": 5}]),
    ],
)
def test_a_hunk_stays_in_its_loop_while_the_loops_keep_their_order(before, after, padding):
    old, new = (loops(*(loop(padding=padding, **each) for each in f)) for f in (before, after))
    new = new.replace(b"  start();", b"  start();\n  more();")
    hunks = patching.compare(old, old.replace(b"t * 2", b"t * 9"))
    edited = new.replace(b"t * 2", b"t * 9")
    assert patching.apply(hunks, new) == patching.ApplyResult(edited, (), ())
    assert patching.apply(hunks, edited) == patching.ApplyResult(edited, hunks, ())


def test_a_hunk_applies_beside_a_lookalike_that_has_its_own_edit_already():
    old = loops(loop(padding=5), loop(OTHER, padding=5, result="z"))
    edited = old.replace(b"t * 2", b"t * 9")
    first, _ = hunks = patching.compare(old, edited)
    assert patching.apply(hunks, old.replace(b"t * 2", b"t * 9", 1), {first}).content == edited
    assert patching.apply(hunks, old, {first}).content == edited.replace(b"t * 9", b"t * 2", 1)


def test_a_hunk_without_a_place_needs_its_whole_context_only_beside_a_lookalike():
    old = loops(loop())
    text = unified_diff.render(patching.compare(old, old.replace(b"t * 2", b"t * 9")))
    hunks = unified_diff.parse(re.sub(rb", place .*", b"", text))
    alone, twins = loops(loop(OTHER)), loops(loop(gain=3), loop(OTHER))
    assert patching.apply(hunks, alone).content == alone.replace(b"t * 2", b"t * 9")
    assert patching.apply(hunks, twins) == patching.ApplyResult(twins, (), hunks)


def test_a_hunk_at_the_top_of_a_kernel_does_not_stay_with_its_name_after_a_swap():
    def kernels(first, second):
        body = ("a();", "b();", "c();", "d();", "e();")
        return function("kernel1", *body, first) + function("kernel2", *body, second)

    old = kernels("divide();", "add();")
    hunks = patching.compare(old, old.replace(b"a();", b"guard(); a();", 1))
    assert patching.apply(hunks, kernels("add(x);", "divide(x);")).failed == hunks


def test_an_edited_launch_does_not_pass_to_the_kernel_that_took_its_number():
    def launches(count):
        return function("f", "y = 0;", *(f"f_kernel{n + 1}<<<1, 32>>>(y);" for n in range(count)))

    hunks = patching.compare(launches(4), launches(4).replace(b"2<<<1, 32", b"2<<<1, 64"))
    assert not patching.apply(hunks, launches(4)).failed
    assert patching.apply(hunks, launches(5)).failed == hunks


def test_a_patch_survives_the_loss_of_its_last_blank_lines():
    old = numbered("a", "b", "c", "d", "e", "", "", "f")
    hunks = patching.compare(old, old.replace(b"d", b"D"))
    assert unified_diff.parse(unified_diff.render(hunks).rstrip() + b"\n") == hunks


def test_an_edit_of_a_decorator_stays_with_the_function_below_it():
    def module(*names):
        tuned = "@tune(\n a=1,\n b=2,\n c=3,\n warps=4,\n d=5,\n e=6,\n f=7,\n)\n"
        return "".join(f"{tuned}def {name}(x):\n    return x\n\n\n" for name in names).encode()

    old = module("add", "softmax")
    hunks = patching.compare(old, b"warps=8".join(old.rsplit(b"warps=4", 1)))
    new = module("add", "relu", "softmax")
    assert patching.apply(hunks, new).content == b"warps=8".join(new.rsplit(b"warps=4", 1))
