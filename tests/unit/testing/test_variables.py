"""MAT-files and .npz files of named values, and their use as a test's inputs and reference."""

from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io

from cubuild.codegen.entry.project import project_interfaces
from cubuild.codegen.entry.values import Sparse, as_sparse
from cubuild.project.load import load_project
from cubuild.testing.arrays import read_array
from cubuild.testing.call_case import load_call_cases
from cubuild.testing.variables import read_variables, write_variables
from cubuild.util.errors import InputError
from cubuild.util.settings import Settings
from tests.rigs.entry_points import forms, functions, project

MATRIX = np.arange(6.0).reshape(2, 3)


def plain(value):
    """A value as lists and dicts, which compare whatever file they came from."""
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    array = as_sparse(value).toarray() if hasattr(value, "toarray") else np.asarray(value)
    if array.dtype == object:
        return [plain(each) for each in array.flat]
    return "".join(array.flat) if array.dtype.kind == "U" else array.squeeze().tolist()


@pytest.mark.parametrize("name", ["out.mat", "out.npz", "OUT.NPZ"])
def test_what_is_written_is_read_again(tmp_path, name):
    variables = {
        "file": MATRIX,
        "s": {"text": "größe", "inner": {"z": np.complex64(1j)}},
        "many": np.array([[{"a": 1}, {"a": 2}], [{"a": 3}, {"a": MATRIX}]]),
        "K": as_sparse(MATRIX),
        "none": np.empty((0, 3)),
    }
    write_variables(tmp_path / name, variables)
    assert plain(read_variables(tmp_path / name, name)) == plain(variables)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_version_7_3_as_matlab_wrote_it():
    path = Path(scipy.io.matlab.__file__).parent / "tests/data/testhdf5_7.4_GLNX86.mat"
    found = read_variables(path, path.name)["testdouble"]
    assert found.shape == (1, 9)
    assert np.allclose(found, np.linspace(0, 2 * np.pi, 9))
    assert (read_array(path, path.name, None) == found).all(), "as a file's reference too"


def test_version_7_3_of_every_form(tmp_path):
    many = np.array([[(1.0,), (MATRIX,)]], [("a", object)])
    variables = {
        "cube": np.arange(24, dtype=np.uint8).reshape(2, 4, 3),
        "z": np.complex64(MATRIX * 1j),
        "keep": MATRIX > 2,
        "s": {"text": "abc", "inner": {"A": MATRIX}},
        "none": np.empty((0, 3)),
    }
    path = tmp_path / "new.mat"
    hdf5storage.savemat(str(path), {**variables, "many": many}, store_python_metadata=False)
    with h5py.File(path, "a") as file:
        group = file.create_group("K")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(3))
        group.update(data=[4.0, 5.0], ir=np.uint64([2, 0]), jc=np.uint64([0, 1, 2]))
    found = read_variables(path, path.name)
    assert plain(found.pop("K")) == [[0, 5], [0, 0], [4, 0]]
    assert plain(found.pop("many")) == [{"a": 1}, {"a": MATRIX.tolist()}]
    assert plain(found) == plain(variables)
    assert (found["none"].shape, found["z"].dtype) == ((0, 3), np.complex64)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mat", b"# Created by Octave 7.3.0\n", "(?s)format of Octave's own.*-v7"),
        ("a.mat", b"", "not a whole MAT-file"),
        ("a.mat", b"version https://git-lfs.github.com/spec/v1\n" * 4, "not a whole MAT-file"),
        ("a.npz", b"PK\x03\x04", "not a whole .npz file"),
        ("a.npy", b"", "name a .mat or .npz file"),
    ],
)
def test_a_file_that_cannot_be_read(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_variables(tmp_path / name, name)


def test_a_pickle_is_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", s={"a": 1})
    with pytest.raises(InputError, match=r"give a struct's fields names such as s\.a"):
        read_variables(tmp_path / "a.npz", "a.npz")


def case(root, entry, files=None, reference="c.npz", **variables):
    np.savez(root / "c.npz", **variables)
    tests = {"t": {"call": entry, "inputs": "c.npz", "expect": {"outputs": reference}}}
    loaded = load_project(project(root, {"forms": files or forms()}, tests))
    return load_call_cases(loaded, ["t"], project_interfaces(loaded), Settings())["t"][0]


@pytest.mark.parametrize(
    ("entry", "variables", "message"),
    [
        ("affine", {"A": MATRIX}, "(?s)'x' is missing.*c.npz holds A.*'gain' is missing"),
        ("positive", {"x": [1]}, "c.npz lacks the output 'y', 'count' of positive"),
        ("positive", {"x": [1], "y": [1], "Count": 1}, "c.npz lacks the output 'count'"),
        ("bump", {"x": MATRIX, "log": [1]}, "needs a second file"),
    ],
)
def test_a_missing_variable_is_refused(tmp_path, entry, variables, message):
    with pytest.raises(InputError, match=message):
        case(tmp_path, entry, **variables)


def test_an_output_never_starts_from_its_expected_value(tmp_path):
    files = functions("c", [("void f(double y[2])", "", None)])
    (tmp_path / "link.npz").symlink_to("c.npz")
    for reference in ("c.npz", "link.npz"):
        blocks = case(tmp_path, "f", files, reference, y=[1, 2]).entry._blocks()
        assert b"".join(blocks).endswith(bytes(16))
    np.savez(tmp_path / "other.npz", y=[[1.0], [2.0]])
    with pytest.raises(InputError, match="code that never writes it would pass"):
        case(tmp_path, "f", files, "other.npz", y=[1, 2])
    assert case(tmp_path, "f", files, "other.npz", y=[1, 3])
    loose = {"reference": "other.npz", "atol": 0.5}
    with pytest.raises(InputError, match="code that never writes it would pass"):
        case(tmp_path, "f", files, loose, y=[1, 2.25])
    assert case(tmp_path, "f", files, loose, y=[1, 2.75])


def test_a_struct_needs_the_fields_and_the_shape_of_the_reference(tmp_path):
    files = functions("c", [("void f(double y[2])", "", None)])
    expected = case(tmp_path, "f", files, **{"y.a": 1, "y.b": 2}).expected
    assert "it lacks the field 'b'" in str(*expected.compare({"y": {"a": 1}}))
    square = {f"y[{row},{column}].a": 1 for row, column in np.ndindex(2, 2)}
    expected = case(tmp_path, "f", files, **square).expected
    assert "it has the size (1, 4)" in str(*expected.compare({"y": np.full((1, 4), {"a": 1})}))


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (MATRIX.ravel("F"), MATRIX, None),
        (MATRIX.ravel("C"), MATRIX, "they agree with `order: row`"),
        (MATRIX.reshape(6, 1, order="F"), MATRIX, "y has 6 x 1 values"),
        (MATRIX, MATRIX.reshape(6, 1, order="F"), "y has 2 x 3 values"),
        (MATRIX[:1], MATRIX[:1].T, None),
        (MATRIX, MATRIX.T, "one is the transpose of the other"),
        (np.float32("nan"), 1, "nan, not 1"),
        (np.empty((1, 0)), [1], "y has 1 x 0 values"),
        ("abc", "abc", None),
        ("abc", "abd", "'abc', not 'abd'"),
        (MATRIX, "abc", "it holds numbers, and the reference does not"),
        ({"a": 1}, 1, "the reference has no field 'a'"),
        (Sparse([2.0], [1], [0, 1], (2, 1)), [[0], [2]], None),
        (Sparse([2.0], [1], [0, 1], (2, 1)), MATRIX, "it has the size (2, 1), not (2, 3)"),
    ],
)
def test_an_output_is_compared(tmp_path, actual, expected, message):
    files = functions("c", [("void f(double y[2])", "", None)])
    problems = list(case(tmp_path, "f", files, y=expected).expected.compare({"y": actual}))
    assert [message in str(each) for each in problems] == [True] * bool(message), problems
