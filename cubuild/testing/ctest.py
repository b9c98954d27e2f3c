"""CTest's tests, as `ctest --show-only=json-v1` lists them, and its rules for a pass."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import msgspec

from cubuild.testing.model import Verdict
from cubuild.util.capture import CAPTURE_LIMIT, OutputCapture
from cubuild.util.errors import Problem

_WITH_PATTERNS = ("_REGULAR_EXPRESSION", "_AFTER_MATCH")
_TOKEN = re.compile(r"\\(.)|\[(\^?)(\]?[^\]]*)\]|([{}$])", re.DOTALL)
# CMake refuses these, while Python reads some of them as its own extensions.
_REPEATS_NOTHING = re.compile(r"[(*+?][*+?]")
_CRASHES = (126, 127, *range(129, 160))  # as a shell reports a failure to start, and a signal


@dataclass(frozen=True)
class CTest:
    name: str
    argv: tuple[str, ...]  # empty if its program is missing
    properties: Mapping[str, Any]

    def listed(self, name: str) -> list[str]:
        return list(self.properties.get(name, ()))

    @property
    def reads_output(self) -> bool:
        """If so, it needs stdout and stderr as one text."""
        return any(name.endswith(_WITH_PATTERNS) for name in self.properties)

    def judge(
        self, status: int, output: OutputCapture, seconds: float
    ) -> tuple[Verdict, list[Problem]]:
        if invalid := list(self._invalid_patterns()):
            return "fail", invalid
        text = output.text.replace("\r\n", "\n")

        def is_found(pattern: str) -> bool:
            return bool(re.search(python_regex(pattern), text, re.DOTALL))

        def matching(name: str) -> list[str]:
            return list(filter(is_found, self.listed(f"{name}_REGULAR_EXPRESSION")))

        if status == self.properties.get("SKIP_RETURN_CODE") or matching("SKIP"):
            return "not run", [Problem("it asked to be skipped")]
        if status in _CRASHES:
            return "fail", [Problem(f"exit status {status}, not 0")]
        problems = [Problem(f"its output matches {each}") for each in matching("FAIL")]
        if required := self.listed("PASS_REGULAR_EXPRESSION"):
            if not matching("PASS"):
                problems.append(Problem(f"nothing in its output matches {' or '.join(required)}"))
        elif status:
            problems.append(Problem(f"exit status {status}, not 0"))
        if self.properties.get("WILL_FAIL"):
            problems = [] if problems else [Problem("it succeeded, but WILL_FAIL is set")]
        forbidden = "PASS" if self.properties.get("WILL_FAIL") else "FAIL"
        is_cut = not output.is_whole
        if is_cut and not problems and self.listed(key := f"{forbidden}_REGULAR_EXPRESSION"):
            message = f"its output is too long to be searched for {key}"
            problems = [Problem(message, f"make it print less than {CAPTURE_LIMIT >> 19} MiB")]
        limit = self.properties.get("TIMEOUT_AFTER_MATCH")
        if (
            limit
            and not problems
            and seconds > limit["timeout"]
            and any(map(is_found, limit["regex"]))
        ):
            message = "it may have passed its TIMEOUT_AFTER_MATCH, which cubuild cannot time"
            return "not run", [Problem(message, "use TIMEOUT")]
        return "fail" if problems else "pass", problems

    def _invalid_patterns(self) -> Iterator[Problem]:
        for key, value in self.properties.items():
            if key.endswith(_WITH_PATTERNS):
                for pattern in value["regex"] if isinstance(value, Mapping) else value:
                    if not _is_regex(pattern):
                        message = f"its {key} {pattern!r} is not a regular expression"
                        yield Problem(message, "write a sign that is meant as text like [*] or [(]")


def _is_regex(pattern: str) -> bool:
    try:
        re.compile(python_regex(pattern))
    except re.error:
        return False
    return not _REPEATS_NOTHING.search(_TOKEN.sub("x", pattern))


def python_regex(pattern: str) -> str:
    """Translate CMake's syntax, in which a backslash only quotes and braces are text."""

    def translate(token: re.Match[str]) -> str:
        quoted, negation, members, special = token.groups()
        if members is not None:
            return f"[{negation}{'-'.join(map(re.escape, members.split('-')))}]"
        return r"\Z" if special == "$" else re.escape(quoted or special)

    return _TOKEN.sub(translate, pattern)


def read_tests(listing: str) -> Iterator[CTest]:
    """Yield the tests that are not disabled. Raise DecodeError if there is no list."""
    # CTest's complaints and the messages of the project's scripts come first.
    document = listing[listing.rfind("\n{") + 1 :]
    for test in msgspec.json.decode(document)["tests"]:
        properties = {each["name"]: each["value"] for each in test.get("properties", ())}
        if not properties.get("DISABLED"):
            yield CTest(test["name"], tuple(test.get("command", ())), properties)


def in_order(tests: Sequence[CTest], chosen: Collection[str]) -> list[CTest]:
    """Return the chosen tests and those of their fixtures, each after those that it depends on."""
    names: set[str] = set()
    added = [each for each in tests if each.name in chosen]
    while added:
        names.update(each.name for each in added)
        fixtures = {fixture for each in added for fixture in each.listed("FIXTURES_REQUIRED")}
        added = [
            each
            for each in tests
            if each.name not in names
            if fixtures & {*each.listed("FIXTURES_SETUP"), *each.listed("FIXTURES_CLEANUP")}
        ]
    kept = [each for each in tests if each.name in names]
    graph: TopologicalSorter[str] = TopologicalSorter({each.name: () for each in kept})
    for each in kept:  # CTest has turned fixtures into DEPENDS
        graph.add(each.name, *names.intersection(each.listed("DEPENDS")))
    position = {name: index for index, name in enumerate(graph.static_order())}
    return sorted(kept, key=lambda each: position[each.name])
