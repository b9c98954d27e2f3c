import csv
import io
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from cubuild.project.test_spec import Comparison
from cubuild.testing import csv_cells
from cubuild.testing.compare import Reference
from cubuild.testing.compare_text import check_is_matrix
from cubuild.testing.csv_table import read_csv_table
from cubuild.util.errors import InputError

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
def test_nan_matches_only_nan_and_infinity_only_infinity(compare, actual, expected):
    said = compare("npy", np.array([actual]), "npy", np.array([expected]), rtol=1e9, atol=1e9)
    assert (said == "") == (str(actual) == str(expected))


def test_integers_neither_wrap_nor_round(compare):
    assert compare("npy", np.uint8([3]), "npy", np.uint8([4]), atol=1) == ""
    assert "off by 255" in compare("npy", np.uint8([0]), "npy", np.uint8([255]), atol=1)
    assert "off by 1" in compare("npy", np.int64([2**60 + 1]), "csv", b"%d" % 2**60)
    assert compare("bin", np.uint8([3]), "csv", b"3.4", dtype="uint8")


def test_text_values_are_rounded_to_the_other_files_type(compare):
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
        ("mat", V73, {}, "not a whole MAT-file"),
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
def test_an_unusable_reference_is_rejected(compare, reference, content, keys, words):
    with pytest.raises(InputError, match=f"(?s){words}"):
        compare("bin", MATRIX, reference, content, **keys)


def table(tmp_path, text):
    content = text if isinstance(text, bytes) else text.encode()
    read = read_csv_table(save(tmp_path / "t.csv", content), "t.csv")
    if problem := check_is_matrix(read):
        raise InputError(problem)
    return read.values.tolist()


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
        ("0,5\n0,05", "t.csv:2: '0,05' could be one number or two"),
        ("-0,5", "one number or two"),
        ("1,2\n3", "row 2 has 1 values, but row 1 has 2"),
        ("1,,2\n3,4,5", "an empty cell in row 1, column 2"),
        ("1,x\n3,4", "'x' in row 1, column 2"),
        ("#N/A,2\n3,4", "'#N/A' in row 1, column 1"),
        ("NA\n3", "'NA' in row 1"),
        ("(2.5),2", r"'\(' in row 1"),
        ("about 1,2\n3,4", "'about' in row 1"),
        ("x,y\n1,2\nTotal,2", "'Total' in row 2 below the heading"),
        ("1 234;2", "'1 234' in row 1"),
        ("1,2".encode("utf-16"), "UTF-16"),
        ("x,y\n", "holds no numbers"),
    ],
)
def test_an_ambiguous_table_is_rejected(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        table(tmp_path, text)


@given(
    st.lists(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from(",;\t "),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_numbers_round_trip_through_a_table(tmp_path, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["x", "y"], *rows])
    assert table(tmp_path, text.getvalue()) == rows


@pytest.mark.parametrize("ending", ["txt", "csv"])
@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        ("class dog\n1 2", "class cat\n1 2", "'class dog' where ref.* has 'class cat'"),
        ("FAIL\n1\n2", "PASS\n1\n2", "'FAIL' where"),
        ("FAIL", "PASS", "'FAIL' where"),
        ("FAIL\n1,2,3", "1,2,3", "'FAIL' where ref.* has nothing"),
        ("ERROR,diverged\n1,2", "1,2", "'ERROR diverged' where ref.* has nothing"),
        ("status,FAILED\n1,2", "1,2", "'status FAILED' where ref.* has nothing"),
        ("error: no memory,retrying\n1,2", "1,2", "'error: no memory retrying'"),
        ("1,2,3", "PASS\n1,2,3", "nothing where ref.* has 'PASS'"),
        ("FAIL\nx,y\n1,2", "x,y\n1,2", "'FAIL' where"),
        ("y,x\n1,2", "x,y\n1,2", "'y x' where"),
        ("x,y", "x,y\n1,2", "nothing in row 1 below the heading, column 1"),
        ("score 0.02\n1 2 3", "score 0.98\n1 2 3", "row 1, column 2: 0.02, not 0.98"),
        ("1 2 3", "score 0.98\n1 2 3", "1 in row 1, column 1, where ref.* has 'score'"),
        ("error=0.5\n1\n2", "1\n2", "'error=0.5'"),
        ("a,1\nb,2", "a,1\nbb,2", "'b' in row 2, column 1, where ref.* has 'bb'"),
        ("1,2\nFAIL", "1,2", "'FAIL' in row 2"),
        ("a,1\nb,2", "a,1,b,2", "nothing in row 1, column 3"),
        ("1,,3\n4,5,6", "1,3,\n4,5,6", "an empty cell"),
        ("1,,2", "1,2,", "column 2 is empty in out"),
        ("1\t2\t", "\t1\t2", "column 1 is empty in ref"),
        ("x,1,,2\ny,3,,4", "x,,1,2\ny,,3,4", "column 2 is empty in ref"),
        ("a,,b", "a,b,", "'a', '', 'b'"),
        ("a b,c", "a,b c", "'a b', 'c'"),
        ("5\n#1 cat 0.9", "5\n#1 cat 0.9\n#2 dog 0.1", "nothing in row 3"),
        ("#ffffff\n1", "1", "'#ffffff'"),
        ("1,2", "1,2\n3,4", "has 1 x 2 values"),
        ("", "1", "has nothing in row 1"),
        ("1", "", "where ref.* has nothing"),
        ("FAIL", "", "'FAIL' where"),
        ("", "x,y", "nothing where ref.* has 'x y'"),
        ("# stopped", "", "comment 'stopped'"),
        ("", "# no detections", "lacks the comment"),
        ("10,2 3,4", "10,20 3,4", "has 10,2 where ref.* has 10,20"),
        ("a;1,5;10,2", "a;1,5;10,20", "has 10,2 where"),
        ("10,2\t7", "10,20\t7", "has 10,2 where"),
        ("00101", "101", "has 00101 in row 1, column 1, where ref.* has 101"),
        ("7,101,1", "7,0101,1", "where ref.* has 0101"),
        ("a 1\nbits 01010101", "a 1\nbits 1010101", "has 01010101 in row 2, column 2"),
        ("1\n2", "Found 2 cars\n1\n2", "'Found"),
        ("1,2", "frames 1,cars 2\n1,2", "has 'frames 1 cars 2'"),
        ("1,2", "valid,true\n1,2", "has 'valid true'"),
        ("1,2", "Cat\nx,y\n1,2", "has 'Cat'"),
        ("x,y\n1,2", "Cat\nx,y\n1,2", "has 'Cat'"),
        ("1 2", "class cat\n1 2", "has 'class cat'"),
        ("1,2", "status,PASS\n1,2", "has 'status PASS'"),
        ("status,PASS\n1,2", "1,2", "has 'status PASS'"),
        ("1,2", "class,cat\n1,2", "has 'class cat'"),
        ("1,2", "frames 10,cars 3\n1,2", "has 'frames 10 cars 3'"),
        ("b,1,2", "a,lost,lost\nb,1,2", "has 'a lost lost'"),
        ("# FAIL\n1", "# PASS\n1", "comment 'FAIL'"),
        ("1\n% errors: 3", "1", "comment 'errors: 3'"),
        (f"{2**60 + 1},0.5", f"{2**60},0.5", "off by 1;"),
        (f"{2**64 - 1},-1", f"{2**64 - 2},-1", "off by 1;"),
        (f"{10**30 + 1}", f"{10**30 + 2}", "0001' in row 1"),
        ("12e999", "34e999", "'12e999'"),
        ("3f80 0e47", "3f80 0e12", "'0e47' in row 1, column 2"),
        ("1 1e02", "1 0100", "'1e02'"),
        ("10e9", "1e10", "'10e9'"),
        ("1700000000.123456701,1", "1700000000.123456789,1", r"6701, not .*6789 .off by 8.8e-08"),
        ("a 1700000000.123456701", "a 1700000000.1234567", "6701, not"),
        ("1.00000000000000000011e+00", "1", "off by 1.1e-19"),
        ("1 2\n3 4", "1 2\n3 4\n# crc32: 0x1A2B3C4D", "lacks the comment 'crc32"),
        ("1 2", "1 2\n# took 12ms", "lacks the comment"),
        ("1 2", "1 2\n# seen: red car", "lacks the comment"),
        ("1 2", "# valid: true\n1 2", "lacks the comment"),
        ("1 2", "# sum deadbeef12\n1 2", "lacks the comment"),
        ("y x\n1 2", "# x y\n1 2", "has 'y x'"),
        ("1\n2", "<NA>\n1\n2", "has '<NA>'"),
        ("ovf,ovf\n1,2", "1,2", "has 'ovf ovf'"),
        ("class[281] 0.9", "class[283] 0.9", r"'class\[281\]'"),
        ("argmax (1024) 0.9", "argmax (1023) 0.9", r"'\(1024\)'"),
        ("[0.5, 1)", "[0.5, 1]", r"'\)' in row 1"),
        ("[1, 2], [3]", "[1], [2, 3]", "row 1, column 1"),
        ("(1,5);2", "(1,05);2", "row 1"),
        ("a\t120,450\t0.5", "a\t120,45\t0.5", "'120,450' in row 1"),
        ("1,5\n2,5", "1,05\n2,5", "could be one number or two"),
        ("x,y\n1.5,nan\n2,3", "x,y\n1.5,\n2,3", "na_rep"),
        ("1_0", "10", "'1_0'"),
        ("nan\n1", "1", "has 2 x 1 values"),
        ("caf\udce9 1", "caf\udce8 1", "xe9"),
    ],
)
def test_text_that_differs_never_passes(compare, ending, actual, expected, words):
    actual, expected = (each.encode(errors="surrogateescape") for each in (actual, expected))
    assert re.search(words, compare(ending, actual, ending, expected))
    assert compare(ending, expected + b"\n", ending, expected) == ""


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("1.5,2", "Results\n\nChannel 1;Channel 2\n1,5;2"),
        ("x y\n1.5 2", 'Results\n"x","y"\n1.5,2'),
        ("x,y\n1.5,2", "1.5,2"),
        ("x,y\n1.5,2", "X,Y\nmm,mm\n1.5,2"),
        ("1\n2", "Time (s)\n1\n2"),
        ("# x y\n1 2", "1,2"),
        ("1,2", ",x,,y\n,1,,2"),
        ("1,,2,", "1;;2"),
        ("1,2,", "1,2"),
        ("1\n2", "value\n1\n2"),
        ("car,1,2,3,4", "label,x,y,w,h\ncar,1,2,3,4"),
        ("class,left,top\n1,2,3", "1,2,3"),
        ("1\n2\n3\n4", "1,2\n3,4"),
        ("1,2,3", "1\n2\n3"),
        ("1,2,3,4,", "1,2\n3,4"),
        ("1 2\n3 4", "1\n2\n3\n4"),
        ("0001,0.5\n0002,0.7", "1,0.5\n2,0.7"),
        ("frame 01\nframe 02", "frame 1\nframe 2"),
        ("1 2", "x y\n1 2"),
        ("1 2", "range speed\n1 2"),
        ("1,2,3,4", "x,y,x,y\n1,2,3,4"),
        ("1 2", "# Source: MATLAB\n# units=mm\n1 2"),
        ("1 2", "# range speed\n1 2"),
        ("1 2", "# by ref.py at commit a1b2c3d\n# padding: none\n1 2"),
        ("x y\n1.5 2", "# x y\n1.500000000000000000e+00 2.000000000000000000e+00"),
        ("Run A\nrange speed\n1 2", "# by NumPy\n# Run A\n# range,speed\n1,2"),
        ("# range speed\n1 2", "range speed\n1 2"),
        ("1,2", "% 31-Jan-2024 12:30:05\n% f (1/s), a (m/s^2)\n1,2\n% the end"),
        ("[0.501, 0.25, 0.126]", "[0.5, 0.25, 0.125]"),
        ("[[0.501 -1]\n [2 3.001]]", "[[ 0.5 -1. ]\n [ 2.   3. ]]"),
        ("(1.501,2)\n(3,4.001)", "(1.5,2)\n(3,4)"),
        ("(1.501,2.5) (3,4.001)", "(1.5,2.5) (3,4)"),
        ("tensor([0.501, 1])", "tensor([0.5, 1.])"),
        ("car\t120,45\t0.981", "car\t120,45\t0.98"),
        ("10,0A\r\n11,05\r\n", "10,0A\n11,05"),
        ("1000,10000,0", "1e3,10e3,0e0"),
        ("car,1,2", "name,range,speed\ncar,1,2"),
        ("1,2", "Kalman filter\nx,y\n1,2"),
        ("007,0.501\n100,0001.5", "frame,range\n007,0.5\n100,1.5"),
        ("1e-05,-0,0.05", "0,0,0.05"),
        ("1,5001;2,0501", "1,5;2,05"),
        ("", ""),
        ("\n", ""),
        ("# no detections", "# no detections"),
        ("1,2", "% saved in R2024b\n1,2"),
        (
            "class cat, score 0.501\nsizes 1 2\nPASS",
            "class cat, score 0.5\r\nsizes 1 2.0\r\nPASS\r\n",
        ),
    ],
)
def test_text_that_agrees_passes(compare, actual, expected):
    assert compare("csv", actual.encode(), "csv", expected.encode(), atol=0.01) == ""


@pytest.mark.parametrize("text", [b"car\t120,45\t0.98", b"11,05", "1 2".encode("utf-16")])
def test_equal_files_agree(compare, text):
    assert compare("txt", text, "txt", text) == ""


def test_digits_beyond_a_doubles_count_only_if_they_are_meant(compare):
    values = np.random.default_rng(1).normal(size=50) * np.logspace(-30, 15, 50)
    forms = ("{!r}", "{:.17g}", "{:.18e}", "{:.30g}")
    first, *others = (" ".join(map(form.format, values.tolist())).encode() for form in forms)
    assert [compare("txt", each, "txt", first) for each in others] == [""] * 3
    assert compare("txt", b"5.684341886080802e-14", "txt", b"5.6843418860808015e-14") == ""
    stamps = b"1700000000.123456835", "txt", b"1700000000.123456837"  # nearest to different doubles
    assert compare("txt", *stamps, atol=3e-9) == ""
    assert "off by 2e-09" in compare("txt", *stamps, atol=1e-9)


def test_comments_take_little_memory(compare, monkeypatch):
    monkeypatch.setattr(csv_cells, "BLOCK_SIZE", 1 << 14)
    count = 20_000
    text = b"".join(b"# the values of frame %d\n0.5\n" % row for row in range(count))
    tracemalloc.start()
    try:
        said = compare("txt", text + b"\n", "txt", text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert said == ""
    assert peak < 150 * count
    wrong = text.replace(b"frame 15000", b"frame 7")
    assert "frame 7' after row 15000" in compare("txt", wrong, "txt", text)


def test_beside_an_array_an_output_may_have_only_column_titles(compare):
    assert compare("csv", b"x,y\n1,2", "npy", np.array([1, 2])) == ""
    assert "'FAIL'" in compare("csv", b"FAIL\n1,2", "npy", np.array([1, 2]))
    assert "'FAIL'" in compare("txt", b"FAIL\n1\n2", "npy", np.array([1, 2]))
    assert compare("npy", np.array([1, 2]), "csv", b"Results\n1,2") == ""


def test_a_flat_text_fits_a_matrix_given_its_order(compare):
    assert compare("csv", b"1,2\n3,4", "csv", b"1,3,2,4", order="column") == ""


def test_beside_an_array_padded_digits_are_a_number(compare):
    assert compare("csv", b"007 010", "npy", np.array([7, 10])) == ""


@pytest.mark.parametrize("ending", ["npy", "mat", "csv", "bin"])
def test_an_empty_file_agrees_only_with_an_empty_one(compare, ending):
    for empty in (np.zeros(0), np.zeros((0, 0)), np.zeros((0, 4))):
        assert compare("txt", b"", ending, empty, dtype="float64") == ""
        assert compare(ending, empty, "txt", b"", dtype="float64") == ""
    assert compare("txt", b"", ending, MATRIX, dtype="float64")
    assert compare(ending, MATRIX, "txt", b"", dtype="float64")


def test_no_part_of_an_array_goes_unchecked(compare, tmp_path):
    assert "off by 1" in compare("npy", np.int64([2**53 + 1]), "npy", np.float64([2**53]))
    assert compare("npy", np.int64([-(2**60) - 1]), "csv", b"%d" % (-(2**60) - 1)) == ""
    assert compare("npy", np.array([complex(np.nan, 1)]), "npy", np.array([complex(np.nan, 2)]))
    assert compare("npy", np.array([0j]), "npy", np.array([1.5e308 + 1.5e308j]))
    assert "set `variable`" in compare("mat", {"y": MATRIX, "verdict": "FAIL"}, "mat", MATRIX)
    twice = save(tmp_path / "one.npy", MATRIX).read_bytes() * 2
    assert "bytes more than the array" in compare("npy", twice, "npy", MATRIX)


@given(
    st.lists(st.lists(st.integers(-(2**63), 2**63), min_size=1, max_size=30), min_size=1),
    st.sampled_from([",", " ", ";"]),
    st.sampled_from(["{}", '"{}"']),
    st.integers(50, 200),
)
def test_the_block_size_changes_nothing(tmp_path, rows, separator, form, size):
    rows = [[1, 2, 3], *rows]
    text = "\n".join(separator.join(map(form.format, row)) for row in rows)
    path = save(tmp_path / "t.csv", text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_cells, "BLOCK_SIZE", size)
        read = read_csv_table(path, "t.csv")
    lows = np.zeros_like(read.values) if read.low is None else read.low
    numbers = zip(read.values.flat, lows.flat, strict=True)
    assert [int(value) + int(low) for value, low in numbers] == [n for row in rows for n in row]
    assert list(read.kinds.ravel() > 0) == [not at for row in rows for at in range(len(row))]


@pytest.mark.parametrize("columns", [1, 500, 250_000])
def test_memory_is_in_proportion_to_the_numbers(compare, monkeypatch, columns):
    monkeypatch.setattr(csv_cells, "BLOCK_SIZE", 1 << 14)
    count = 250_000
    text = (b",".join([b"1234.567890"] * columns) + b"\n") * (count // columns)
    wrong = text[:-2] + b"1\n"
    tracemalloc.start()
    try:
        said = compare("csv", wrong, "csv", text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert f"in 1 of {count} values" in said
    assert peak < 45 * count


@pytest.mark.parametrize(
    ("ending", "actual", "expected"),
    [
        ("csv", "FAIL\n1\n2", "1\n2"),
        ("csv", "Out of memory\n1\n2", "1\n2"),
        ("txt", "test FAILED\n1 2", "1 2"),
        ("csv", "1\n2", "PASS\n1\n2"),
        ("txt", "0.9", "cat\n0.9"),
        ("csv", "x,y\n1,2", "all tests passed\nx,y\n1,2"),
        ("csv", "1\n2\n# stopped early", "1\n2"),
        ("csv", "# FAIL\n1", "1"),
        ("csv", "1", "1\n# PASS"),
        ("txt", "# dog\n1\n# cat\n2", "# cat\n1\n# dog\n2"),
        ("csv", "x,y,z\n1,,3", "x,y,z\n1,3,"),
        ("tsv", "left\tright\n\t1\n2\t", "left\tright\n1\t\n\t2"),
        ("tsv", "\t1\n\t2", "1\t\n2\t"),
        ("csv", "CUDA error, out of memory\n1,2", "1,2"),
        ("csv", "no GPU found, using the CPU\n1,2", "1,2"),
        ("csv", "CUDA error, invalid argument\n1,2", "1,2"),
        ("csv", "None,None\n1,2", "1,2"),
        ("csv", "1,2", "checksum,a3f9c2\n1,2"),
        ("csv", "1,2", "true,false\n1,2"),
        ("txt", "1 2", "label: cat\n1 2"),
    ],
)
def test_a_result_is_never_taken_for_a_title_or_a_remark(compare, ending, actual, expected):
    assert compare(ending, actual.encode(), ending, expected.encode())
    assert compare(ending, f"{expected}\n".encode(), ending, expected.encode()) == ""


@pytest.mark.parametrize("title", ["Var1", "signal", "Voltage"])
def test_a_reference_may_name_its_one_column(compare, title):
    assert compare("csv", b"1\n2", "csv", f"{title}\n1\n2".encode()) == ""


@pytest.mark.parametrize(
    "titles",
    [
        *("real part,imag part", "Time (s),max error", "adc001,adc002", "Band 10,Band 20"),
        *("sample index, filtered value", "iter,converged", "true,predicted", "No,Value"),
    ],
)
def test_ordinary_titles_are_left_out_beside_a_text_that_has_none(compare, titles):
    assert compare("csv", f"{titles}\n1,2".encode(), "csv", b"1,2") == ""


@pytest.mark.parametrize("text", [b"value\n1\n2", b"Time (s)\n1\n2", b"passed,failed\n1,2"])
def test_ordinary_titles_are_left_out_beside_an_array(compare, text):
    assert compare("csv", text, "npy", np.array([1, 2])) == ""


@pytest.mark.parametrize("word", ["FAILED", "error", "crashed", "dog", "false"])
@pytest.mark.parametrize("above", ["", "0\n", "cat\n", "ERROR\n", "cat\ndog\n"])
def test_a_word_above_one_column_is_compared(compare, word, above):
    said = compare("csv", f"{word}\n1\n2".encode(), "csv", f"{above}1\n2".encode())
    assert repr(word) in said or "has nothing where ref.csv has 'cat'" in said


def test_words_that_only_blanks_split_are_compared(compare):
    assert "'class dog'" in compare("csv", b"class dog\n1 2", "csv", b"1 2")
    assert "'error'" in compare("csv", b"error\n1\n2", "npy", np.array([1, 2]))


PI = "3.14159265358979323846264338327950288419716939937510"


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        ("# A\n1\n# B\n2\n3", "# A\n1\n2\n# B\n3", "comment 'B' after row 1"),
        ("# A\n1\n2", "# A\n1\n# B\n2", "lacks the comment 'B' after row 1"),
        ("1,2", "1,2\n# residual 1e-9", "lacks the comment 'residual 1e-9'"),
        ("1,2", "# iterations=17\n1,2", "lacks the comment"),
        ("....\n.##.", "....\n#..#\n.##.", "draws '.##.' where ref.txt has '#..#'"),
        ("#..#\n#..#\n.##.", "#..#\n.##.\n#..#", "draws"),
        ("..::\n#%##", "..::\n%%##", "draws"),
        ("  *\n***", " *\n***", "draws"),
        ("# S  #\ndone", "#  S #\ndone", "draws"),
        ("1,Mary,Ann Lee", "1,Mary Ann,Lee", "'Ann' in row 1, column 3 in another cell"),
        (PI[:-1] + "1", PI, "3.14159"),
    ],
)
def test_places_and_digits_that_differ_never_pass(compare, actual, expected, words):
    assert words in compare("txt", actual.encode(), "txt", expected.encode())
    assert compare("txt", f"{expected}\n".encode(), "txt", expected.encode()) == ""


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("1\n2", "######\n# saved 2024-01-31 12:30 by numpy 1.26.4\n1\n# the last\n2"),
        ("class cat 1", "class cat,1"),
        (f"{0.1:.50f} {0.5:.50f}", "0.1 0.5"),
    ],
)
def test_remarks_and_layout_may_differ(compare, actual, expected):
    assert compare("txt", actual.encode(), "txt", expected.encode()) == ""


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("image,left,right\na.png,car,\ntotal,1,1", "image,left,right\na.png,,car\ntotal,1,1"),
        ("a.png;car;\ntotal;1;1", "a.png,,car\ntotal,1,1"),
        ("a.png;car;", "a.png,,car"),
        ("a.png,car,\ntotal,,1", "a.png,,car\ntotal,,1"),
        ("a,b\nred car,bus\n1,1", "a,b\nred,car bus\n1,1"),
    ],
)
def test_words_above_the_first_number_keep_their_columns(compare, actual, expected):
    assert "has the cells" in compare("csv", actual.encode(), "csv", expected.encode())


@pytest.mark.parametrize("titles", ["", "x,y\n"])
@pytest.mark.parametrize(
    "heading",
    [
        "label: person\nvalid: true\nx,y",
        *(f"{line}\nx,y" for line in ("Label: cat", "Label:cat", "Label,cat", "label cat", "cat")),
        *(f"{line}\nx,y" for line in ("Found 3 cars", "Valid true", "Tracking FAILED")),
        "x,y\ncar,bus",
        "x,y\ncar,bus\nmm,mm",
    ],
)
def test_a_heading_that_holds_a_value_is_not_optional(compare, titles, heading):
    expected = f"{heading}\n1,2".encode()
    assert "the heading of" in compare("csv", f"{titles}1,2".encode(), "csv", expected)
    assert compare("csv", expected + b"\n", "csv", expected) == ""


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        ("x,y\n1,2\n,\n3,4", "x,y\n1,2\n3,4\n,", "row 3 is empty in out"),
        ("1,2\n3,4", "1,2\n,\n3,4", "row 2 is empty in ref"),
        (",\n1,2", "Results,\n,\nx,y\n1,2\n,", "row 1 is empty in out"),
        ("1,2\n,\n3,4", "Results,\n,\nx,y\n1,2\n,\n,\n3,4", "row 6 is empty in ref"),
        ("1\t2\n\t\n3\t4\n5\t6", "1\t2\n3\t4\n\t\n5\t6", "row 2 is empty in out"),
        ('1\n""\n2', '1\n2\n""', "row 2 is empty in out"),
        ("a,b\n,\ncar,bus", "a,b\ncar,bus\n,", "row 2 is empty in out"),
        ("a,b\ncar,bus\n,\n1,1", "a,b\n,\ncar,bus\n1,1", "row 2 is empty in ref"),
    ],
)
def test_a_row_of_empty_cells_keeps_its_place(compare, actual, expected, words):
    assert words in compare("csv", actual.encode(), "csv", expected.encode())


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("1,2\n3,4", "1,2\n3,4\n,\n,\n"),
        ("\n1,2\n\n  \n3,4\n\n", "1,2\n3,4"),
        ("1 2\n\t\n3 4", "1,2\n3,4"),
        ("1,2\n,\n3,4", "x;y\n1;2\n\n;\n3;4\n;"),
        ("1\t2\n\t\n3\t4", "1,2\n,\n3,4"),
        (",\nx,y\n1,2", "1,2"),
        ("Results\n\nx,y\n1,2", ",\nResults,\n,\nx,y\n1,2"),
        ("1,2", "x(1),y(1)\n1,2"),
        ("t,v,a\n1,2,3", "Filter results:\nSaved 2024-01-31\nt,v,a\n[s],km/h,m/s^2\n1,2,3"),
        ("1 2 3", "Filter results\nx y z\n- - -\n1 2 3"),
        ("a,car\nb,bus\nall,1", ",a,car\n,b,bus\n,all,1"),
    ],
)
def test_gaps_captions_and_units_are_layout(compare, actual, expected):
    assert compare("csv", actual.encode(), "csv", expected.encode()) == ""


def test_text_is_never_read_as_raw_floats(compare):
    with pytest.raises(InputError, match="holds text"):
        compare("dat", b"0.125 0.250\n", "dat", b"0.925 0.750\n", atol=1e-3, dtype="float32")
    assert compare("dat", b"0.125 0.250\n", "dat", b"0.125 0.250\n") == ""


@pytest.mark.parametrize("row", ["status,PASS", "valid,true", "label,cat"])
def test_a_verdict_above_names_and_values_is_compared(compare, row):
    assert row.replace(",", " ") in compare(
        "csv", b"frames,10", "csv", f"{row}\nframes,10".encode()
    )


def test_a_blank_line_in_a_list_of_words_keeps_its_place(compare):
    expected = b"car\n\nbus\nvan\n"
    assert "blank lines" in compare("txt", b"car\nbus\n\nvan\n", "txt", expected)
    assert compare("txt", b"car\n\nbus\nvan\n\n", "txt", expected) == ""


def test_a_further_row_above_names_and_values_is_no_title(compare):
    assert "converged no" in compare("csv", b"converged,no\nframes,10", "csv", b"frames,10")


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("\n17\n23", "17\n\n23"),
        ("1 2\n\n3 4\n5 6", "1 2\n3 4\n\n5 6"),
        ("a 1\n\nb 2\nc 3", "a 1\nb 2\n\nc 3"),
    ],
)
def test_blank_lines_that_both_files_have_keep_their_places(compare, actual, expected):
    assert "blank lines" in compare("txt", actual.encode(), "txt", expected.encode())


def test_text_with_a_degree_sign_is_no_raw_reference(compare):
    text = "21.5 °C\n22.5 °C\n\n\n".encode()
    with pytest.raises(InputError, match="holds text"):
        compare("dat", text, "dat", text, atol=1e-3, dtype="float32")


def test_titles_above_labels_and_gaps_beside_remarks_are_optional(compare):
    assert compare("csv", b"cat,0.9\ndog,0.1", "csv", b"label,score\ncat,0.9\ndog,0.1") == ""
    assert compare("txt", b"1 2\n3 4\n\n5 6", "txt", b"1 2\n# note\n\n3 4\n\n5 6") == ""


@pytest.mark.parametrize("row", [b"True,True", b"*****,*****", b"<NA>,<NA>", b"-,?"])
def test_a_first_row_of_answers_or_placeholders_is_no_title(compare, row):
    longer = row + b"\n1,2\n"
    assert compare("csv", longer, "csv", b"1,2\n")
    assert compare("csv", b"1,2\n", "csv", longer)
    assert compare("csv", longer + b"\n", "csv", longer) == ""
    assert compare("csv", b"1,2\n", "csv", b"true,predicted\n1,2\n") == ""


def test_a_row_that_starts_like_a_comment_must_be_in_the_output(compare):
    assert "lacks the comment" in compare("csv", b"sent,9\n", "csv", b"%lost,5\nsent,9\n")
    assert compare("csv", b"1,2\n", "csv", b"# x1,x2\n1,2\n") == ""


@pytest.mark.parametrize("text", [b"1 2 3 4\n", b"1e-3\n2e-3\n3e-3\n4e-3\n", b"0.5\n", b"0.912345"])
def test_short_numbers_in_text_are_not_read_as_raw_floats(compare, text):
    with pytest.raises(InputError, match="holds text"):
        compare("dat", text, "dat", text, dtype="float32", atol=1e-3)


def test_a_plain_ppm_is_not_read_as_raw_pixels(compare):
    image = b"P3\n1 1\n255\n%d 120 200\n"
    with pytest.raises(InputError, match="holds text"):
        compare("ppm", image % 211, "ppm", image % 100, dtype="uint8", atol=1)
    assert compare("raw", b"12 gray pixels", "raw", b"13 gray pixels", dtype="uint8", atol=1) == ""


@pytest.mark.parametrize("value", ["[0.5]", "(3)", "<1e-9", "~3", "#3", '"3"', "1.5e-3", "0.5/0.7"])
@pytest.mark.parametrize("above", ["# centroid {}\nx,y", "Cars found {}\nx,y", "cars {0},vans {0}"])
def test_a_number_is_a_value_whatever_precedes_it(compare, above, value):
    assert compare("txt", b"1,2", "txt", f"{above.format(value)}\n1,2".encode())


@pytest.mark.parametrize(
    "above",
    ["# coding: utf-8", "# 2024-01-31T12:30:05+01:00 (v1.2)", "# 3-D, in m s^-2", "x[0],y[0]"],
)
def test_digits_in_a_name_a_date_or_a_unit_are_no_value(compare, above):
    assert compare("txt", b"1,2", "txt", f"{above}\n1,2".encode()) == ""


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("   /   /   ", "   / # / # "),
        ("Generation 4/    #/#/###", "Generation 4/ #/  #/###"),
        ("  /  /##/##", "##/##/  /  "),
        ("**/**/**", "**/**//**"),
        ("# bars/#/###/1 3", "# bars/###/#/1 3"),
        ("6 3/######/#  # #/######", "6 3/######/# #  #/######"),
        ("5 3", "5 3/#####/#.#.#/#####"),
        ("5 3", "# maze/#####/#.#.#/#####/5 3"),
        ("#/###/1 3", "###/#/1 3"),
        ("O/O/ OOO", " O/  O/OOO"),
    ],
)
def test_a_drawing_is_compared_wherever_it_is(compare, actual, expected):
    actual, expected = (each.replace("/", "\n").encode() for each in (actual, expected))
    assert "draws" in compare("txt", actual, "txt", expected)
    assert compare("txt", expected.replace(b"\n", b" \r\n") + b"\n\n", "txt", expected) == ""


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("cat,0.9", "#\n# by NumPy\n#\n\n# -----\ncat,0.9"),
        ("x y\n--- ---\n1 2", "x    y\n---  ---\n1    2"),
        ("1,2", "# ********\n# by NumPy\n# ──────\n1,2"),
        ("x\n1\n2", "    x\n    1\n    2"),
        ("a 1\n-----\nb 2", "a 1\n\n-----\nb 2"),
    ],
)
def test_decoration_is_no_drawing(compare, actual, expected):
    assert compare("txt", actual.encode(), "txt", expected.encode()) == ""


def lined_up(rows, form):
    return "\n".join(" ".join(map(form.format, row.split(","))) for row in rows.split()).encode()


@pytest.mark.parametrize("above", [b"", b"Tracker results by id\n\n# a   remark\n"])
@pytest.mark.parametrize("form", ["{:<6}", "{:>9}"])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("id,hit,miss 1,,5 2,7,", "id,hit,miss 1,5, 2,,7"),
        ("id,hit,miss 1,,5 2,,7", "id,hit,miss 1,5, 2,7,"),
        ("1,,5 2,7,", "1,5, 2,,7"),
        ("1,2,3 ,4,5", "1,2,3 4,,5"),
        ("id,left,right a,,car", "id,left,right a,car,"),
    ],
)
def test_a_value_keeps_its_column_among_blank_cells(compare, above, form, actual, expected):
    reference = above + lined_up(expected, "{:>7}")
    assert "is blank in out" in compare("txt", above + lined_up(actual, form), "txt", reference)
    assert compare("txt", above + lined_up(expected, form), "txt", reference) == ""


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("Results\n  a 1\n    b 2", "Results\n  a 1.00\n    b 2.00"),
        (
            "a:  1\nbb:  300.5      1\nmean error:  2   3   4",
            "a:   1\nbb:  300.5  1\nmean error:  2  3  4",
        ),
        ("1  5\n2     7", "1 5\n2 7"),
        ("1  2\n100  3", "1.0    2.0\n100.0    3.0"),
        ("mean:  1\nlargest error:  2", "mean:           1.0\nlargest error:  2.0"),
    ],
)
def test_padding_makes_no_blank_cells(compare, actual, expected):
    assert compare("txt", actual.encode(), "txt", expected.encode()) == ""
