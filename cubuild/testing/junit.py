"""Results as JUnit XML, which CI systems read."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cubuild.testing.model import Outcome, Suite
from cubuild.util.errors import Problem

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"fail": "failure", "not run": "skipped"}


def junit_xml(suites: Sequence[Suite]) -> bytes:
    """Return the XML. Load checks get their own suite, so they do not count as passed tests."""
    root = Element("testsuites", name="cubuild")
    for suite in suites:
        tests = [each for each in suite.outcomes if each.kind == "test"]
        if tests or suite.error:
            element = _add_suite(root, suite.target, suite, tests)
            if suite.error:
                case = SubElement(element, "testcase", name="(setup)", classname=suite.target)
                _add_problems(case, "error", suite.error.problems)
        if loads := [each for each in suite.outcomes if each.kind == "load"]:
            _add_suite(root, f"{suite.target} (loading only, no GPU)", suite, loads)
    for element in (root, *root):
        _add_counts(element)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    escaped = _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{escaped}\n'.encode()


def _add_suite(root: Element, name: str, suite: Suite, outcomes: Sequence[Outcome]) -> Element:
    element = SubElement(root, "testsuite", name=name, hostname=suite.machine)
    for each in outcomes:
        seconds = f"{each.seconds:.3f}"
        case = SubElement(element, "testcase", name=each.name, classname=name, time=seconds)
        if tag := _TAGS.get(each.verdict):
            _add_problems(case, tag, each.problems)
        for tag, text in (("system-out", each.stdout), ("system-err", each.stderr)):
            if text:
                SubElement(case, tag).text = text
    return element


def _add_problems(case: Element, tag: str, problems: Sequence[Problem]) -> None:
    SubElement(case, tag, message=problems[0].message).text = "\n".join(map(str, problems))


def _add_counts(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    seconds = sum(float(case.get("time", 0)) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")


def is_junit_report(file: Path) -> bool:
    """An empty file counts, such as one from mktemp."""
    with file.open("rb") as stream:
        head = stream.read(4096)
    return b"<testsuite" in head or not head.strip()
