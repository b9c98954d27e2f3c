"""Runs a project's tests for one target or several."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cubuild.backends.results import Built
from cubuild.pipeline.deploy import deploy_for_tests
from cubuild.pipeline.placement import Placement
from cubuild.pipeline.target_lookup import board_target_name
from cubuild.project.load import load_project
from cubuild.project.model import Project
from cubuild.targets.resolve import HOST
from cubuild.testing.cases import check_outputs, choose_tests, load_cases, matching_tests, tests_for
from cubuild.testing.load_check import check_loading
from cubuild.testing.model import Options, Outcome, Suite, exit_status
from cubuild.testing.runner import run_cases
from cubuild.util.background import in_background
from cubuild.util.errors import CubuildError, InputError, Problem, unavailable_on_os_error
from cubuild.util.files import AnyPath
from cubuild.util.settings import Settings

if TYPE_CHECKING:
    from cubuild.testing.call_case import CallCase


@dataclass(frozen=True)
class Tested:
    suites: tuple[Suite, ...]  # one for each target

    @property
    def passed(self) -> bool:
        """False too if a test, or a whole target, could not be run."""
        return exit_status(self.suites, allow_not_run=False) == 0

    def __bool__(self) -> bool:
        return self.passed


@unavailable_on_os_error()
def test(
    folder: AnyPath = ".",
    target: str | Sequence[str] = (),
    *,
    options: Options | None = None,
    where: Placement | None = None,
    settings: Settings | None = None,
) -> Tested:
    """Build and test the targets concurrently. A failure is in the result, and is not raised."""
    project, options, where = load_project(Path(folder)), options or Options(), where or Placement()
    if options.load_only and (options.patterns or options.sanitizer):
        raise InputError(Problem("--load-only runs no test", "leave out the names and --sanitize"))
    tests = [] if options.load_only else matching_tests(project.file.tests, options.patterns)
    if not (options.load_only or project.has_cmake):  # CTest's are known only after the build
        choose_tests(project, options.patterns)
    names = [target] if isinstance(target, str) else list(dict.fromkeys(target))
    if not names:
        names = [board_target_name(project, None, where.access) if where.names_board else HOST]
    if where.access.ssh and len(names) > 1:
        remedy = "give each target its own `ssh:` in the project file"
        raise InputError(Problem("--ssh names one board, but there are several targets", remedy))
    settings = settings or Settings()
    calls: Mapping[str, Sequence[CallCase]] = {}
    if calling := [name for name in tests if project.file.tests[name].call]:
        # These bring numpy and the header parser.
        from cubuild.codegen.entry.project import with_runners
        from cubuild.pipeline.entry_points import read_interfaces
        from cubuild.testing.call_case import load_call_cases

        calls = load_call_cases(project, calling, read_interfaces(project, settings), settings)
        interfaces = (each.entry.interface for cases in calls.values() for each in cases)
        project = with_runners(project, interfaces)
    run = partial(_test_target, project, tests, calls, where, options, settings)
    if len(names) == 1 or where.container:  # a container keeps the project's lock throughout
        return Tested(tuple(map(run, names)))
    futures = [in_background(partial(run, name)) for name in names]
    return Tested(tuple(future.result() for future in futures))


test.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it wherever it is imported


def _test_target(
    project: Project,
    tests: Sequence[str],
    calls: Mapping[str, Sequence["CallCase"]],
    where: Placement,
    options: Options,
    settings: Settings,
    name: str,
) -> Suite:
    suite = Suite(name)
    outcomes: list[Outcome] = []
    try:
        with deploy_for_tests(project, name, where, settings) as (site, ledger):
            suite = Suite(name, site.machine.name, site.emulated)
            chosen = _built_calls(site.built, calls)
            kept = tests_for(site.built, tests, chosen, settings.reporter)
            cases = load_cases(project, kept, chosen)
            check_outputs(site, cases)
            if project.has_cmake and not options.load_only:
                from cubuild.testing.ctest_cases import with_ctest_cases

                cases = with_ctest_cases(cases, site, options.patterns, settings.reporter)
            if site.emulated or options.load_only:
                outcomes += check_loading(site, settings)
            if options.load_only and not outcomes:
                remedy = (
                    "only programs and libraries are loaded, and static ones only if built here"
                )
                raise InputError(Problem("the project builds nothing that could be loaded", remedy))
            folder = (site.built.folder / "bin").relative_to(project.root).as_posix()
            outputs = [f"{folder}/{each}" for case in cases for each in case.references]
            with ledger.writing(outputs) if ledger else nullcontext():
                for outcome in run_cases(cases, site, options, settings):
                    outcomes.append(outcome)
    except CubuildError as error:
        suite = replace(suite, error=error)
    return replace(suite, outcomes=tuple(outcomes))


def _built_calls(
    built: Built, calls: Mapping[str, Sequence["CallCase"]]
) -> dict[str, "CallCase | None"]:
    if not calls:
        return {}
    from cubuild.testing.call_case import built_case

    return {name: built_case(built, cases) for name, cases in calls.items()}
