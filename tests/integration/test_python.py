"""Python modules of entry points, and their wheels, on components that compute with no GPU."""

import re
import shutil
import sys
import zipfile

import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.entry_points import filter_class, forms, functions, project
from tests.rigs.native_board import running_native_board
from tests.rigs.packages import packaged
from tests.rigs.pythons import HERE, arm_python, installed, module_project, old_python, output_of

# These have no example, so their outputs may be inputs too.
TOOLS = [
    ("double address(const double x[4])", "return (unsigned long)x;", None),
    ("void add(double lambda, double sum[2])", "sum[0] += lambda; sum[1] += lambda;", None),
    (
        "double weight(void)",
        """FILE *file = fopen("codegen/lib/tools/cnn_net_w.bin", "rb");
           double w = fgetc(file); fclose(file); return w;""",
        None,
    ),
    ("void fail(int status)", "if (status) exit(status); abort();", None),
    (
        "int relay(int reader, int writer)",
        "char c = 0; return write(writer, &c, 1) + read(reader, &c, 1) + c;",
        None,
    ),
    (
        "double count(void)",
        "double n = tools_total; sched_yield(); tools_total = n + 1; return n;",
        None,
    ),
]
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("sched", "stdio", "stdlib", "unistd"))
EVERY_FORM = """
    import numpy as np, both
    from numpy.testing import assert_equal as same
    A = np.array([[1, 2, 3], [4, 5, 6]])
    same(both.affine(A, [1, 10, 100], 0.5), [160.5, 327])
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    same(both.flip(in_=image), image[::-1])
    same(both.positive([3, -1, 4]), ([[3, 4]], 2))
    assert both.positive([])[0].shape == (1, 0)
    same(both.gram(A), A @ A.T)
    same(
        both.mixed([1 + 2j, 3], [True, False], "abc", "Mode_Twice", 5 - 6j, 2**60),
        ([2 - 4j, 0], [False, True], "ABC", 7, -6 + 5j, 2**60 + 1),
    )
    t = both.tune({"gain": 2, "inner": {"weights": A, "taps": [7, 8]}, "history": [1, 2]})
    inner = {"weights": 2 * A.ravel("F"), "taps": [[7, 8]]}
    same(t, {"gain": 3, "inner": inner, "history": [[1, 2, 4]]})
    same(both.weigh(A).toarray(), A * [[1], [2]])
    y, report = both.rows([[1, 2], [3, 4]], A)
    same((y, report["label"]), ([[1, 2], [3, 4]] @ A, "ok"))
    print(both.weight())
"""


def tools():
    files = functions("tools", TOOLS, types=HEADERS, one_file=True)
    return {**files, "cnn_net_w.bin": b"\x07"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    shared = {"kind": "shared"}
    components = {"forms": forms(), "filter": filter_class(), "tools": (tools(), shared)}
    return module_project(
        tmp_path_factory.mktemp("with space"), components, "both", version="1.2-rc1"
    )


@pytest.fixture(scope="module")
def wheel(root):
    return packaged(root, "-f", "wheel")["wheel"]


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    """Where the oldest Python's own pip has put the wheel."""
    return installed(wheel, tmp_path_factory.mktemp("site"), python=old_python())


@pytest.fixture
def python(site):
    return lambda script, **options: output_of(script, site, **options)


def test_one_build_computes_every_form_in_an_old_and_a_new_python(wheel, python):
    assert wheel.name == "both-1.2rc1-py3-none-linux_x86_64.whl"
    assert [python(EVERY_FORM, python=each) for each in (old_python(), HERE)] == ["7.0", "7.0"]


def test_only_arrays_of_another_type_or_order_are_copied(python):
    script = """
        import numpy as np, both
        x = np.zeros(8)
        x.flags.writeable = False
        given = x[:4], x[::2], x[:4].astype("float32")
        print([bool(both.address(each) == each.ctypes.data) for each in given])
        sums = np.ones(2)
        print(both.add(2), both.add(lambda_=2, sum=sums), sums)
    """
    assert python(script).splitlines() == ["[True, False, False]", "[2. 2.] [3. 3.] [1. 1.]"]


def test_errors_are_raised_and_the_next_call_works(python):
    script = """
        import both
        for call in ("affine([[1, 2]] * 3, [1] * 3, 1)", "affine([[1] * 3] * 2, [1] * 3, 0.1)",
                     "quit(-1)", "quit(3)", "fail(9)", "fail(0)", "first_cell(1)"):
            try:
                eval("both." + call)
            except (both.ArgumentError, both.CallError, NotImplementedError) as error:
                print(error)
        print(both.accumulate(1), both.count())
    """
    transposed, lossy, *native, unsupported, after = python(script).splitlines()
    assert transposed == "'A' takes 2 x 3 float64, not 3 x 2; it is transposed"
    assert lossy.startswith("'gain' takes one float32, not float64 that it cannot hold")
    assert native == [
        "quit failed: no such layer",
        "quit failed: the code called exit(3)",
        "fail failed: the code called exit(9)",
        "fail failed: the code called abort()",
    ]
    assert unsupported.startswith("'first_cell' cannot be called")
    assert after == "101.0 100.0"


def test_state_lasts_until_terminate_and_outputs_last_beyond(python):
    script = """
        import both, gc
        both.initialize()
        row = both.gram([[1, 2, 3], [0, 0, 1]])[0]
        large = both.gram([[1, 2, 3]] * 40)[1:]  # which shares the code's memory
        print(both.accumulate(1), both.accumulate(1), both.calls(1), both.terminate())
        gc.collect()
        both.gram([[9] * 3] * 2), both.gram([[9] * 3] * 40)
        print(both.accumulate(1), both.calls(1), row, large.min(), large.max())
    """
    assert python(script).splitlines() == ["101.0 102.0 11 None", "101.0 11 [14.  3.] 14.0 14.0"]


def test_a_call_releases_the_gil_and_threads_take_turns(python):
    script = """
        import os, both
        from concurrent.futures import ThreadPoolExecutor
        (started, start), (answered, answer) = os.pipe(), os.pipe()
        with ThreadPoolExecutor(4) as pool:
            waiting = pool.submit(both.relay, answered, start)
            os.read(started, 1)
            os.write(answer, b"\\x05")
            counts = list(pool.map(lambda _: both.count(), range(200)))
        print(waiting.result(), sorted(counts) == list(range(100, 300)))
    """
    assert python(script, timeout=300) == "7 True"


def test_ten_thousand_calls_leak_nothing(python):
    script = """
        import ctypes, gc, sys, numpy as np, both

        class Heap(ctypes.Structure):
            _fields_ = [("fields", ctypes.c_size_t * 10)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap
        s = {"gain": 2, "inner": {"weights": np.ones((2, 3)), "taps": [7]}, "history": [1.0]}

        def used_after(calls):
            for n in range(calls):
                both.gram(np.ones((n % 5 * 8, 3), order="F")), both.add(n), both.tune(s)
                try:
                    both.quit(n % 2 - 1)
                except both.CallError:
                    pass
            gc.collect()
            fields = mallinfo().fields
            heap = fields[4] + fields[7]  # hblkhd and uordblks
            return np.array([heap, sys.getallocatedblocks(), sys.getrefcount(None)])

        before = used_after(500)
        print(*used_after(10000) - before)
    """
    heap_bytes, objects, references = map(int, python(script).split())
    assert heap_bytes < 10_000
    assert max(objects, abs(references)) < 100


def test_functions_have_docstrings_and_types(python, site, tmp_path):
    text = python("import both; help(both.affine)")
    assert "affine(A, x, gain)" in text and "A : 2 x 3 float64" in text
    script = "import both\ny: str = both.positive([1])[1]\nboth.add(1, summ=[1])\nboth.add(1)\n"
    write(tmp_path, {"use.py": script})
    done = run(
        sys.executable, "-m", "mypy", "use.py", cwd=tmp_path, env={"PYTHONPATH": site}, status=1
    )
    assignment, keyword = (line for line in done.stdout.splitlines() if ": error: " in line)
    assert re.search("_32Bit|int32", assignment)
    assert 'Unexpected keyword argument "summ"' in keyword


@pytest.fixture
def small(tmp_path):
    return module_project(tmp_path / "project", {"tools": tools()}, "small")


SMALL = "import small; print(small.add(2, sum=[1, 2]), small.weight())"


def test_a_build_folder_serves_and_follows_the_header(small):
    assert re.search(r"loads +lib/small\.so", cubuild("test", "--load-only", cwd=small).stdout)
    assert output_of(SMALL, small / "build/host/lib") == "[3. 4.] 7.0"
    for file in (small / "code/tools").glob("tools.*"):
        file.write_text(file.read_text().replace("lambda", "step"))
    cubuild("build", cwd=small)
    script = "import small; print(small.add(step=1))"
    assert output_of(script, small / "build/host/lib") == "[1. 1.]"


def test_what_python_has_cached_outlives_no_module(small, tmp_path):
    def output(script, folder):
        env = {"PYTHONPATH": folder, "PYTHONDONTWRITEBYTECODE": ""}
        return run(sys.executable, "-c", f"import small; print({script})", env=env).stdout

    for size in "23":  # the files keep their sizes, and an archive gives them one date
        entry = (f"void add(double x, double y[{size}])", "y[0] = x;", None)
        module_project(small, {"tools": functions("tools", [entry], one_file=True)}, "small")
        run("tar", "xf", packaged(small)["tar"], "--strip-components=1", cwd=tmp_path)
        assert output("len(small.add(1))", tmp_path / "lib") == f"{size}\n"
    cubuild("build", cwd=small)
    assert output("len(small.add(1))", small / "build/host/lib") == "3\n"
    cubuild("clean", cwd=small)
    assert not (small / "build").exists()


def test_a_cross_built_wheel_is_reproducible_and_computes_on_arm(small, tmp_path):
    copy = shutil.copytree(small, tmp_path / "another place")
    options = ("-f", "wheel", "-t", "thor-jp7.0")
    first = packaged(small, *options)["wheel"]
    second = packaged(copy, *options, env={"CUBUILD_CACHE_DIR": tmp_path / "cache"})["wheel"]
    assert first.name == "small-0.0.0+thor.jp7.0-py3-none-linux_aarch64.whl"
    assert first.read_bytes() == second.read_bytes()
    with zipfile.ZipFile(first) as archive:
        assert b"Requires-Dist: numpy\n" in archive.read(
            "small-0.0.0+thor.jp7.0.dist-info/METADATA"
        )
    site = installed(first, tmp_path / "site", "--platform=linux_aarch64")
    shutil.rmtree(small)
    script = f"{SMALL}\ntry: small.fail(2)\nexcept small.CallError as error: print(error)"
    assert output_of(script, site, arm_python(tmp_path / "arm")).splitlines() == [
        "[3. 4.] 7.0",
        "fail failed: the code called exit(2)",
    ]


def test_a_board_builds_the_module_from_a_bundle(small, tmp_path, host_toolchain):
    with running_native_board(tmp_path / "board", host_toolchain.cuda_root) as board:
        targets = {"b": {"ssh": board.ssh, "sm": 90}}
        module_project(small, {"tools": tools()}, "small", targets=targets)
        cubuild("build", "--on-board", "-t", "b", cwd=small, env=board.env)
    (fetched,), (remote,) = small.glob("build/*/lib"), board.home.rglob("lib/small.so")
    assert output_of(SMALL, fetched) == output_of(SMALL, remote.parent) == "[3. 4.] 7.0"


@pytest.mark.parametrize(
    ("artifacts", "message"),
    [
        ("m: {kind: python}", "'m' has no sources, so it calls the GPU Coder libraries"),
        ("m: {kind: python, gpu_coder: code/tools}", "'m' has no sources"),
        ("my-m: {kind: python, uses: a}", "Python cannot import 'my-m'"),
        ("class: {kind: python, uses: a}", "Python cannot import 'class'"),
        ("signal: {kind: python, uses: a}", "Python has a module 'signal' already"),
        ("liba: {kind: python, uses: a}", "would both be lib/liba.so"),
        ("m: {kind: python, uses: [a, b]}", "'a' and 'b' both have an entry point 'add'"),
        ("m: {kind: python, uses: a}, n: {kind: python, uses: a}", "make 'a' static"),
    ],
)
def test_a_module_that_cannot_work_is_refused(small, artifacts, message):
    used = "a: {kind: shared, gpu_coder: code/tools}, b: {kind: static, gpu_coder: code/tools}"
    write(small, {"cubuild.yaml": f"name: p\nartifacts: {{{used}, {artifacts}}}\n"})
    assert message in cubuild("build", cwd=small, status=2).stderr


def test_a_wheel_needs_a_module_and_a_valid_version(small):
    done = cubuild("package", "-f", "wheel", "--version", "nightly", cwd=small, status=2)
    assert "a wheel cannot have the version 'nightly'" in done.stderr
    project(small, {"tools": tools()})
    assert (
        "a wheel holds a Python module"
        in cubuild("package", "-f", "wheel", cwd=small, status=2).stderr
    )
    assert not (small / "build").exists()
