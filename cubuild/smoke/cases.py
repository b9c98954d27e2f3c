"""Chooses tests, and checks all that they need from the project before any of them runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from cubuild.base.errors import InputError, Position, Problem, nearest
from cubuild.plan.model import Plan
from cubuild.project.model import Project
from cubuild.project.test_spec import Test
from cubuild.ship.checks import is_built

if TYPE_CHECKING:
    from cubuild.smoke.compare import Reference


@dataclass(frozen=True)
class Case:
    name: str
    spec: Test
    references: Mapping[str, "Reference"]  # by output


def choose_cases(project: Project, patterns: Sequence[str]) -> tuple[Case, ...]:
    """A pattern is a test's name, perhaps with wildcards. With none, every test is chosen."""
    tests = project.file.tests
    if not tests:
        remedy = "add some under `tests:`; --load-only checks a build without any"
        raise InputError(Problem("the project has no tests", remedy, project.locate("tests")))
    problems = [
        Problem(f"no test is named {pattern!r}", nearest(pattern, tests))
        for pattern in patterns
        if not any(fnmatchcase(name, pattern) for name in tests)
    ]
    names = [name for name in tests if any(fnmatchcase(name, p) for p in patterns or "*")]
    cases = tuple(_case(project, name, problems) for name in names)
    if problems:
        raise InputError(*problems)
    return cases


def check_outputs(project: Project, plan: Plan, cases: Sequence[Case]) -> None:
    """Outputs are deleted before each run, so none may be something that the build made."""
    problems = [
        Problem(
            f"tests.{case.name}: the output {output} is also a program or a data file",
            "have the test write a file of another name",
            project.locate("tests", case.name, "expect", "files", output),
        )
        for case in cases
        for output in case.references
        if is_built(plan, output)
    ]
    if problems:
        raise InputError(*problems)


def _case(project: Project, name: str, problems: list[Problem]) -> Case:
    spec, key = project.file.tests[name], ("tests", name, "expect")
    references = {}
    for output, comparison in spec.expect.comparisons.items():
        from cubuild.smoke.compare import Reference  # brings numpy

        with _noting(problems, project.locate(*key, "files", output)):
            references[output] = Reference(project.root, output, comparison)
    if spec.expect.baseline:
        from cubuild.profiling.demands import load_baseline

        with _noting(problems, project.locate(*key, "baseline")):
            load_baseline(project.root / spec.expect.baseline)
    if spec.gpu is False and spec.expect.is_traced:
        message = f"tests.{name} expects kernels, but says that it needs no GPU"
        problems.append(Problem(message, "remove `gpu`", project.locate("tests", name, "gpu")))
    return Case(name, spec, references)


@contextmanager
def _noting(problems: list[Problem], where: Position) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += (replace(each, position=each.position or where) for each in error.problems)
