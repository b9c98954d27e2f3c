"""`cubuild call`, and tests with `call`, on components that compute with no GPU."""

import json
import shutil

import numpy as np
import pytest
from scipy import sparse

import cubuild as api
from tests.helpers import cubuild, run, write
from tests.rigs.board import board, free_port, fresh  # noqa: F401
from tests.rigs.entry_points import filter_class, forms, functions, project
from tests.rigs.gpu_coder import component
from tests.smoke_projects import results, verdicts

# Octave computes each expected output by itself.
CASES = """
A = [1 2 3; 4 5 6]; x = [1; 10; 100]; gain = single(0.5); y = double(gain) * A * x;
save -v7 affine.mat A x gain y
y(2) = 330; save -v7 wrong.mat y
in = uint8(reshape(1:24, 2, 4, 3)); out = flipud(in); save -v6 flip.mat in out
x = [3 -1 4]; y = x(x > 0); count = numel(y); save -v7 positive.mat x y count
x = []; y = []; count = 0; save -v7 empty.mat x y count
points = magic(4)(:, 1:3); G = points * points'; save -v7 gram.mat points G
z = single([1+2i, 3-4i]); keep = [true false]; word = 'abc'; mode = 'Mode_Twice'; q = 5-6i;
big = int64(2)^60; w = 2 * conj(double(z)) .* keep; dropped = !keep; upper = 'ABC'; next = 7;
swapped = -6+5i; bigger = big + 1;
save -v7 mixed.mat z keep word mode q big w dropped upper next swapped bigger
s = struct('gain', single(2), 'inner', struct('weights', A, 'taps', [7 8]), 'history', [1 2]);
t = s; t.gain += 1; t.inner.weights *= 2; t.history(3) = A(2, 1); save -v7 tune.mat s t
t.inner.weights(1, 3) = 0; save -v7 wrong_field.mat t
tracks = struct('id', {1, 2}, 'samples', {[1; 2; 3], [4; 5]});
sums = struct('id', {-1, -2}, 'samples', {6, 9}); save -v7 totals.mat tracks sums
S = sparse([1 3 2], [1 1 4], [1.5 2 3], 3, 4); K = diag(1:3) * S; save -v7 weigh.mat S K
K(3, 4) = 1; save -v7 wrong_sparse.mat K
x = A; log = [9; 8]; save -v7 bump.mat x log
x += reshape(0:5, 2, 3); log(3) = x(6); save -v7 bumped.mat x log
status = 0; save -v7 quit.mat status
"""
RIGHT = ("affine", "flip", "positive", "gram", "mixed", "tune", "totals", "weigh")
TESTS = {
    **{n: {"call": n, "inputs": f"{n}.mat", "expect": {"outputs": f"{n}.mat"}} for n in RIGHT},
    "empty": {"call": "positive", "inputs": "empty.mat", "expect": {"outputs": "empty.mat"}},
    "bump": {"call": "bump", "inputs": "bump.mat", "expect": {"outputs": "bumped.mat"}},
    "near": {
        "call": "affine",
        "inputs": "affine.mat",
        "expect": {"outputs": {"reference": "wrong.mat", "rtol": 0.01}},
    },
}
FAILING = {
    "far": {"call": "affine", "inputs": "affine.mat", "expect": {"outputs": "wrong.mat"}},
    "field": {"call": "tune", "inputs": "tune.mat", "expect": {"outputs": "wrong_field.mat"}},
    "sparse": {"call": "weigh", "inputs": "weigh.mat", "expect": {"outputs": "wrong_sparse.mat"}},
    "exits": {"call": "quit", "inputs": "quit.mat"},
}
DOUBLE = functions(
    "small",
    [
        (
            "void twice(const double x[3], double y[3])",
            "for (int i = 0; i < 3; i++) y[i] = 2 * x[i];",
            None,
        )
    ],
    ending="c",
)


def octave(root, script):
    return run("octave-cli", "--norc", "--no-history", "--eval", script, cwd=root).stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    octave(folder, CASES)
    components = {"forms": forms(), "filter": (filter_class(), {"kind": "shared"})}
    return project(folder, components, {**TESTS, **FAILING})


@pytest.fixture(scope="module")
def outcomes(root):
    (found,) = results(cwd=root, status=1)
    return found


def test_every_form_agrees_with_octave(outcomes):
    assert {name: outcomes[name]["problems"] for name in TESTS} == {name: [] for name in TESTS}
    assert verdicts(outcomes) == dict.fromkeys(TESTS, "pass") | dict.fromkeys(FAILING, "fail")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("far", "y differs from wrong.mat in 1 of 2 values. "
                "The worst is at [1, 0] (in MATLAB: 2, 1): 327.0, not 330.0"),
        ("field", "t.inner.weights differs from wrong_field.mat in 1 of 6 values. "
                  "The worst is at [0, 2]"),
        ("sparse", "The worst is at [2, 3] (in MATLAB: 3, 4): 0.0, not 1.0"),
        ("exits", "quit ended the process before it returned"),
    ],
)  # fmt: skip
def test_a_failure_shows_the_worst_element(outcomes, name, message):
    (problem,) = outcomes[name]["problems"]
    assert message in problem["message"]


def test_octave_reads_the_outputs_of_call(root, outcomes):
    for name in ("flip", "mixed", "totals", "weigh"):
        api.call(root, name, root / f"{name}.mat", output=root / f"{name}_out.mat")
    check = """
        for name = {'flip', 'mixed', 'totals', 'weigh'}
          ours = load([name{1} '_out.mat']); theirs = load([name{1} '.mat']);
          for field = fieldnames(ours)'
            a = ours.(field{1}); b = theirs.(field{1});
            if isvector(b) && !isstruct(b) && !ischar(b), b = b(:); end
            printf('%s %s %d\\n', field{1}, class(a), isequal(a, b));
          end
        end
    """
    assert octave(root, check).split("\n")[:-1] == [
        *("out uint8 1", "w double 1", "dropped logical 1", "upper char 1", "next int32 1"),
        *("swapped double 1", "bigger int64 1", "sums struct 1", "K double 1"),
    ]


def test_repeated_calls_are_timed_and_the_first_gives_the_outputs(root, outcomes):
    np.savez(root / "step.npz", step=5)
    arguments = ("accumulate", "--inputs", "step.npz", "-o", "total.npz", "--repeat", 50)
    report = json.loads(cubuild("call", *arguments, "--json", cwd=root).stdout)
    assert dict(np.load(root / "total.npz")) == {"total": 105}, "initialize sets it to 100"
    assert report["outputs"] == {"total": {"shape": [], "type": "float64"}}
    assert report["steady"]["count"] == 49
    assert 0 <= report["steady"]["min_ms"] <= report["steady"]["median_ms"]
    assert report["first_ms"] > 0


def test_an_argument_that_is_both_is_changed_in_a_copy(root, outcomes):
    x = np.ones((2, 3), order="F")
    outputs = api.call(root, "bump", {"x": x, "log": []}, repeat=3).outputs
    assert outputs["x"].tolist() == [[1, 3, 5], [2, 4, 6]]
    assert outputs["log"].tolist() == [[6]]
    assert (x == 1).all()


def test_a_sparse_matrix_with_no_values(root, outcomes):
    found = api.call(root, "weigh", {"S": sparse.csr_matrix((2, 3))}).outputs["K"]
    assert (found.shape, found.data.size, found.tocsc().nnz) == ((2, 3), 0, 0)


def test_an_exception_is_an_error_and_nothing_is_written(root, outcomes):
    with pytest.raises(api.FailedError, match="quit failed: no such layer"):
        api.call(root, "quit", {"status": -1}, output=root / "none.mat")
    assert not (root / "none.mat").exists()


def test_no_form_leaks_or_overruns_memory(root, tmp_path):
    for path in root.glob("*.mat"):
        shutil.copy(path, tmp_path)
    flags = {key: ["-O0", "-fsanitize=address"] for key in ("cxx", "link")}
    project(tmp_path, {"forms": (forms(), {"flags": flags})}, TESTS)
    (found,) = results(cwd=tmp_path)
    assert verdicts(found) == dict.fromkeys(TESTS, "pass")


def test_a_row_major_class_in_a_shared_library(root):
    x, w = np.arange(8).reshape(4, 2), np.arange(6).reshape(2, 3)
    outputs = api.call(root, "rows", {"x": np.asfortranarray(x), "w": w}).outputs
    assert outputs["y"].tolist() == (x @ w).tolist()
    assert outputs["report"]["sums"].tolist() == (x @ w).sum(axis=1).tolist()
    assert outputs["report"]["label"] == "ok"
    assert api.call(root, "filter.calls", {"step": 2}).outputs == {"n": 12}


def test_bad_inputs_are_refused_before_anything_is_built(tmp_path):
    project(tmp_path, {"forms": forms()}, {"t": {"call": "affine", "inputs": "case.npz"}})
    np.savez(tmp_path / "case.npz", A=np.ones((3, 2)), x=np.ones(3), gain=1)
    for command in (("test",), ("call", "affine"), ("profile", "affine")):
        inputs = ("--inputs", "case.npz") * (len(command) > 1)
        done = cubuild(*command, *inputs, cwd=tmp_path, status=2)
        assert "'A' takes 2 x 3 float64, not 3 x 2 in case.npz" in done.stderr
        assert "it is transposed" in done.stderr
    assert not (tmp_path / "build/host").exists()
    with pytest.raises(api.InputError, match="would replace the inputs"):
        api.call(tmp_path, "affine", tmp_path / "case.npz", output=tmp_path / "./case.npz")


def test_a_cuda_error_is_never_an_array_of_zeros(tmp_path):
    """Like much generated code, this ignores CUDA's errors. Here there is no GPU to be seen."""
    np.savez(tmp_path / "case.npz", input=20, ans=41)
    tests = {"needs": {"call": "scale", "inputs": "case.npz"}}
    tests["forced"] = {**tests["needs"], "gpu": False}
    project(tmp_path, {"scale": component("scale")}, tests)
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    (found,) = results(cwd=tmp_path, env=hidden, status=1)
    assert verdicts(found) == {"needs": "not run", "forced": "fail"}
    assert "scale failed: CUDA error cudaError" in found["forced"]["problems"][0]["message"]
    done = cubuild("call", "scale", "--inputs", "case.npz", cwd=tmp_path, env=hidden, status=3)
    assert "scale cannot run: it needs a GPU" in done.stderr


def small(folder, **keys):
    np.savez(folder / "case.npz", x=[1, 2, 3], y=[2, 4, 6])
    tests = {"t": {"call": "twice", "inputs": "case.npz", "expect": {"outputs": "case.npz"}}}
    return project(folder, {"small": DOUBLE}, tests, **keys)


def test_c_code_is_called_under_emulation(tmp_path):
    done = api.call(small(tmp_path), "twice", {"x": [1, 2, 3]}, target="thor-jp7.0")
    assert done.emulated
    assert done.outputs["y"].tolist() == [2, 4, 6]


def test_a_board_runs_a_cross_build_and_its_own(board, tmp_path):  # noqa: F811
    small(tmp_path, targets={"b": {"board": "thor", "jetpack": "7.0", "ssh": board.ssh}})
    (found,) = results("-t", "b", cwd=tmp_path, env=board.env)
    assert verdicts(found) == {"t": "pass"}
    assert not list(board.files.rglob("case.npz")), "references are compared here"
    board.cubuild(
        "call", "twice", "--inputs", "case.npz", "-o", "y.npz", "--on-board", cwd=tmp_path
    )
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [2, 4, 6]


def test_a_build_and_a_bundle_hold_no_caller(tmp_path):
    small(tmp_path)
    assert api.test(tmp_path)
    assert list(api.build(tmp_path).artifacts) == ["small"]
    bundle = api.bundle(tmp_path)
    write(tmp_path, {"unpacked/.keep": ""})
    run("tar", "-xf", bundle.path, "--strip-components=1", cwd=tmp_path / "unpacked")
    done = run("make", "check", cwd=tmp_path / "unpacked", status=2)
    assert "open  t: not run: make cannot call an entry point" in done.stdout


def test_the_target_chooses_between_components_and_a_crash_has_its_place(tmp_path):
    reading = "void peek(double x, double *y)", "*y = *(volatile double *)(long)x;", None
    code = {**DOUBLE, **functions("small", [reading], ending="c")}
    cpus = {"pc": "x86_64", "arm": "aarch64"}
    small(tmp_path)
    tests = {"t": {"call": "twice", "inputs": "case.npz", "expect": {"outputs": "case.npz"}}}
    project(tmp_path, {name: (code, {"targets": cpu}) for name, cpu in cpus.items()}, tests)
    (found,) = results(cwd=tmp_path)
    assert verdicts(found) == {"t": "pass"}
    with pytest.raises(api.InputError, match="'arm' is not built for host"):
        api.call(tmp_path, "arm.twice", {"x": [1, 2, 3]})
    with pytest.raises(api.FailedError) as crash:
        api.call(tmp_path, "peek", {"x": 8})
    (problem,) = crash.value.problems
    assert problem.message == "the program crashed with SIGSEGV\n  in peek (cubuild-call-pc)"
