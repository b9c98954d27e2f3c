from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubuild.project.load import load_project
from cubuild.testing.cases import load_cases
from cubuild.testing.ctest import CTest, read_tests
from cubuild.testing.junit import junit_xml
from cubuild.testing.model import Outcome, Suite, exit_status
from cubuild.testing.sanitizer import sanitizer_problems
from cubuild.util.capture import CAPTURE_LIMIT, OutputCapture
from cubuild.util.errors import InputError, Problem, UnavailableError
from tests.helpers import cubuild, write

PROJECT = "name: p\nartifacts: {a: {kind: executable, sources: a.c}}\ntests:\n  t: {run: a, %s}"


def cases(folder, keys):
    return load_cases(load_project(write(folder, {"cubuild.yaml": PROJECT % keys})), ["t"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("expect: {pattern: '(a'}", "not a regular expression"),
        ("expect: {pattern: '[[:digit:]]'}", "POSIX"),
        ("expect: {files: {../x: r.bin}}", "outside bin/"),
        ("expect: {files: {/x: r.bin}}", "outside bin/"),
        ("expect: {files: {x: r.bin}}", "no reference file r.bin"),
        ("expect: {files: {x: {reference: r, dtype: flaot32}}}", "did you mean 'float32'"),
        ("expect: {files: {x: {reference: r, atol: nan}}}", "at least 0"),
        ("expect: {baseline: b.json}", "cannot read the baseline"),
        ("expect: {kernels: true}, gpu: false", "needs no GPU"),
        ("expect: {outputs: r.npz, status: 3}", "has no outputs"),
        ("env: {a b: c}", "not a variable's name"),
        ("timeout: 0", "above 0"),
    ],
)
def test_a_wrong_test_is_refused_with_its_line(tmp_path, keys, words):
    with pytest.raises(InputError, match=rf"(?s)cubuild\.yaml:4: .*{words}"):
        cases(tmp_path, keys)


@pytest.mark.parametrize(
    ("written", "names"), [("true", ()), ("no", None), ("blur", ("blur",)), ("[a, b]", ("a", "b"))]
)
def test_kernels_takes_a_boolean_or_names(tmp_path, written, names):
    (case,) = cases(tmp_path, f"expect: {{kernels: {written}}}")
    assert case.spec.expect.kernel_names == names


def test_only_what_ran_and_passed_is_a_success():
    def status(*verdicts, allow=False, error=None):
        outcomes = tuple(Outcome("t", verdict) for verdict in verdicts)
        return exit_status((Suite("host", outcomes=outcomes, error=error),), allow)

    assert status("pass") == status("not run", allow=True) == 0
    assert status("loads", "not run") == 3
    assert status("fail", "not run", allow=True) == 1
    assert status("pass", allow=True, error=UnavailableError(Problem("lost"))) == 3


@given(st.text(st.characters(exclude_categories=())))
def test_any_output_makes_well_formed_xml(text):
    outcome = Outcome("t", "fail", problems=(Problem(text),), stdout=text)
    root = ElementTree.fromstring(junit_xml([Suite("host", outcomes=(outcome,))]))
    assert root.get("failures") == "1"
    if text.isprintable():
        assert root.find(".//failure").get("message") == text


def test_long_output_keeps_its_head_and_tail():
    capture = OutputCapture()
    for block in (b"first", *[b"x" * CAPTURE_LIMIT] * 3, b"last"):
        capture.add(block)
    assert (capture.text[:5], capture.text[-4:]) == ("first", "last")
    assert len(capture.text) < 2 * CAPTURE_LIMIT + 10
    assert not capture.is_whole


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("========= ERROR SUMMARY: 0 errors", None),
        ("========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", None),
        ("========= Invalid __global__ write\n========= ERROR SUMMARY: 1 error", "Invalid"),
        ("========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)", "errors: 1"),
        ("", "did not check it"),
    ],
)
def test_only_a_clean_summary_satisfies_the_sanitizer(log, words):
    problems = sanitizer_problems(log, "memcheck")
    assert words in problems[0].message if words else not problems


@pytest.mark.parametrize(
    ("properties", "status", "text", "verdict"),
    [
        ({"FAIL_REGULAR_EXPRESSION": ["bad"]}, 0, b"good", "pass"),
        ({"FAIL_REGULAR_EXPRESSION": ["bad\n"]}, 0, b"bad\r\n", "fail"),
        ({"FAIL_REGULAR_EXPRESSION": ["bad"]}, 0, None, "fail"),
        ({"TIMEOUT_AFTER_MATCH": {"timeout": 1, "regex": ["up"]}}, 0, b"up", "not run"),
        ({"TIMEOUT_AFTER_MATCH": {"timeout": 9, "regex": ["up"]}}, 0, b"up", "pass"),
        ({}, 0, None, "pass"),
        ({"WILL_FAIL": True}, 1, b"", "pass"),
        ({"WILL_FAIL": True}, 126, b"Permission denied", "fail"),
        ({"WILL_FAIL": True}, 127, b"error while loading shared libraries", "fail"),
    ],
)
def test_ctests_rules_pass_nothing_that_ctest_fails(properties, status, text, verdict):
    output = OutputCapture()
    output.add(b"bad".center(3 * CAPTURE_LIMIT) if text is None else text)
    assert CTest("t", ("t",), properties).judge(status, output, 5)[0] == verdict


@pytest.mark.parametrize("pattern", ["*** PASSED ***", "(a", "[a", "[z-a]", "a\\", "a*?", "(?i)a"])
@pytest.mark.parametrize("kind", ["PASS", "FAIL", "SKIP", "TIMEOUT"])
def test_an_invalid_regular_expression_of_ctest_is_named(kind, pattern):
    key, value = f"{kind}_REGULAR_EXPRESSION", [r"[*][*]*\(?a?", pattern]
    if kind == "TIMEOUT":
        key, value = "TIMEOUT_AFTER_MATCH", {"timeout": 1, "regex": value}
    test = CTest("t", ("t",), {key: value, "WILL_FAIL": True})
    verdict, (problem,) = test.judge(1, OutputCapture(), 5)
    assert verdict == "fail"
    assert f"{key} {pattern!r} is not a regular expression" in problem.message


def test_what_ctest_prints_before_its_list_is_passed_over():
    said = "RegularExpression::compile(): Error in compile.\n{a script's message}\n"
    listing = '{\n  "tests" :\n  [\n    {"name" : "t"}\n  ]\n}\n'
    assert [each.name for each in read_tests(said + listing)] == ["t"]
    with pytest.raises(msgspec.DecodeError):
        list(read_tests(said))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("stdout: #mismatches: 0", "'stdout' has no value"),
        ("pattern: null", "'pattern' has no value"),
        ("files: {o.csv: a.csv, ./o.csv: b.csv}", "repeated key 'o.csv'"),
    ],
)
def test_no_expectation_is_dropped_silently(tmp_path, line, words):
    text = PROJECT.replace("{run: a, %s}", f"\n    run: a\n    expect:\n      {line}\n")
    with pytest.raises(InputError, match=words):
        load_project(write(tmp_path, {"cubuild.yaml": text}))


def test_junit_replaces_no_other_xml_file(tmp_path):
    write(tmp_path, {"face.xml": "<opencv_storage/>"})
    assert "no test report" in cubuild("test", "--junit", "face.xml", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "face.xml").read_text() == "<opencv_storage/>"
