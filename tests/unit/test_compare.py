import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from cubuild.base.errors import InputError
from cubuild.project.test_spec import Comparison
from cubuild.smoke.compare import Reference
from cubuild.smoke.table import read_table

MATRIX = np.array([[1.5, -2.0, 3.0], [4.0, 1234.5, 0.1]])


def save(path, content):
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".mat":
        savemat(path, content if isinstance(content, dict) else {"y": content})
    elif path.suffix == ".csv":
        np.savetxt(path, content, delimiter=",")
    else:
        content.tofile(path)
    return path


@pytest.fixture
def compare(tmp_path):
    def run(output, actual, reference, expected, **keys):
        save(tmp_path / f"ref.{reference}", expected)
        spec = Comparison(reference=f"ref.{reference}", **keys)
        path = save(tmp_path / f"out.{output}", actual)
        return str(Reference(tmp_path, path.name, spec).compare(path) or "")

    return run


@pytest.mark.parametrize("reference", ["npy", "mat", "csv", "bin"])
@pytest.mark.parametrize("output", ["npy", "mat", "csv", "bin"])
def test_any_format_compares_with_any_other(compare, output, reference):
    keys = {"dtype": "float64", "order": "row", "atol": 0.1}
    assert compare(output, MATRIX + 0.05, reference, MATRIX, **keys) == ""
    said = compare(output, MATRIX + np.array([[0.2, 0, 0], [0, 1, 0]]), reference, MATRIX, **keys)
    assert "in 2 of 6 values" in said
    assert "1235.5, not 1234.5 (off by 1; 0.1 is allowed)" in said
    assert ("[4]" if output == reference == "bin" else "[1, 1]") in said


def test_the_worst_element_is_the_furthest_outside_its_own_tolerance(compare):
    said = compare("npy", np.array([1009.0, 1.5]), "npy", np.array([1000.0, 1.0]), rtol=0.01)
    assert "in 1 of 2 values. The worst is at [1]" in said


@pytest.mark.parametrize("actual", [np.nan, np.inf, -np.inf, 1.0])
@pytest.mark.parametrize("expected", [np.nan, np.inf, 1.0])
def test_nan_and_infinity_match_only_their_like(compare, actual, expected):
    said = compare("npy", np.array([actual]), "npy", np.array([expected]), rtol=1e9, atol=1e9)
    assert (said == "") == (str(actual) == str(expected))


def test_integers_neither_wrap_nor_round(compare):
    assert compare("npy", np.uint8([3]), "npy", np.uint8([4]), atol=1) == ""
    assert "off by 255" in compare("npy", np.uint8([0]), "npy", np.uint8([255]), atol=1)
    assert "off by 1" in compare("npy", np.int64([2**60 + 1]), "csv", b"%d" % 2**60)
    assert compare("bin", np.uint8([3]), "csv", b"3.4", dtype="uint8")


def test_text_means_the_nearest_value_of_the_other_type(compare):
    assert compare("bin", np.float32([0.1]), "csv", b"0.1", dtype="float32") == ""
    assert compare("bin", np.float32([np.inf]), "csv", b"1e300", dtype="float32")


def test_complex_values(compare):
    assert compare("csv", b"1+2i,3-1i", "mat", np.array([1 + 2j, 3 - 1j])) == ""
    assert compare("csv", b"1+2i,3+1i", "mat", np.array([1 + 2j, 3 - 1j]))


def test_a_flat_file_is_column_major_beside_matlab_and_a_wrong_order_is_named(compare):
    assert compare("bin", MATRIX.T.copy(), "mat", MATRIX) == ""
    said = compare("bin", MATRIX, "mat", MATRIX)
    assert "in MATLAB: 1, 3" in said
    assert "they agree with `order: row`" in said


def test_sizes_that_differ_are_explained(compare):
    assert "transpose" in compare("npy", MATRIX.T, "npy", MATRIX)
    assert "read as float64" in compare("bin", MATRIX.astype("float32"), "npy", MATRIX)
    assert "has 0 values" in compare("bin", b"", "npy", MATRIX)
    assert "no whole number" in compare("bin", b"abc", "npy", MATRIX)
    assert "not a whole .npy" in compare("npy", b"\x93NUMPY\x01", "npy", MATRIX)


def test_values_past_the_first_block_are_compared(compare):
    actual = np.zeros(2**20 + 9, "uint8")
    actual[-1] = 7
    assert f"[{2**20 + 8}]: 7, not 0" in compare("bin", actual, "bin", np.zeros_like(actual))


V73 = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(512)


@pytest.mark.parametrize(
    ("reference", "content", "keys", "words"),
    [
        ("mat", V73, {}, "v7.3.*'-v7'"),
        ("mat", b"MATLAB 5", {}, "not a whole MAT-file"),
        ("mat", {"a": MATRIX, "b": MATRIX, "note": "x"}, {}, "one of: a, b$"),
        ("mat", {"out": MATRIX}, {"variable": "ouT"}, "did you mean 'out'"),
        ("mat", {"s": {"field": 1}}, {}, r"s \(struct\)"),
        ("npy", np.array([{}]), {}, "not a whole .npy"),
        ("npy", np.array(["a"]), {}, "not numbers"),
        ("csv", MATRIX, {}, "add `dtype`"),
        ("bin", MATRIX, {"atol": 1}, "add `dtype`"),
        ("xlsx", b"PK", {}, "save them as"),
    ],
)
def test_a_reference_that_cannot_serve_is_refused(compare, reference, content, keys, words):
    with pytest.raises(InputError, match=f"(?s){words}"):
        compare("bin", MATRIX, reference, content, **keys)


def table(tmp_path, text):
    content = text if isinstance(text, bytes) else text.encode()
    return read_table(save(tmp_path / "t.csv", content), "t.csv").tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,1234.5",
        "\ufeffx,y\r\n1.5,-2\r\n3,1234.5\r\n",
        "Run 7, final\n\nx,y\n1.5, -2,\n,,\n3, 1.2345E+03,\n",
        "sep=;\nx;y\n1,5;-2\n3;1234,5\n",
        '"1,5","\N{MINUS SIGN}2"\r"3","1234,5"\r',
        "# x y\n  1.5   -2\n% note\n  3 1234.5\n",
        "\t1.5\t-2\n\t3\t1234.5\n",
        "1,5 -2,0\n3,0 1234,5",
        "Größe,y\n1.5,-2\n3,1234.5".encode("cp1252"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text):
    assert table(tmp_path, text) == [[1.5, -2], [3, 1234.5]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('1.5,"1,234"', "t.csv:1: the comma in '1,234'"),
        ("1,234;5,678", "thousands or decimals"),
        ("1,2\n3", "t.csv:2: column 2 is empty"),
        ("1,x\n3,4", "t.csv:1: 'x' in column 2"),
        ("#N/A,2\n3,4", "'#N/A' in column 1"),
        ("NA,2\n3,4", "'NA' in column 1"),
        ("(2.5),2", r"'\(2.5\)' in column 1"),
        ("about 1,2\n3,4", "t.csv:1: 'about 1'"),
        ("1,2\nTotal,2", "t.csv:2: 'Total'"),
        ("a,1\nb,2", "column of labels"),
        ("1,2".encode("utf-16"), "UTF-16"),
        ("x,y\n", "holds no numbers"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        table(tmp_path, text)


@given(
    st.lists(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from(",;\t "),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_any_numbers_come_back_from_a_table(tmp_path, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["x", "y"], *rows])
    assert table(tmp_path, text.getvalue()) == rows
