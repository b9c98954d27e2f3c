"""Turns the CTest tests of a build into cases, which run wherever the build is deployed."""

import os
import posixpath
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError
from pathlib import Path

import msgspec

from cubuild.audit.binary import read_binary
from cubuild.audit.kernels import gpu_use
from cubuild.backends.cmake.sources import source_files
from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.backends.results import Deployment
from cubuild.machines.sync import project_folder, read_remote_folder, sync
from cubuild.plan.model import CMakeBuild
from cubuild.project.test_spec import Test
from cubuild.testing.cases import Case, choose_tests
from cubuild.testing.ctest import CTest, in_order, read_tests
from cubuild.util.archive import FileSet, check_member_names
from cubuild.util.errors import FailedError, InputError, Problem
from cubuild.util.reporter import Reporter
from cubuild.util.snapshot import persistent_snapshot

_TIMEOUT = 1500  # CTest's own
_OUTDATED = 1971  # build.cmake's date for a product outside its folder that it has not made
_EMULATOR = re.compile(r".*/environment-[0-9a-f]+/emulator")
_FOR_BUILDING = re.compile(
    r"(^|/)(CMakeFiles|CMakeCache\.txt|compile_commands\.json|Testing|\.cmake|\.ninja_\w+)(/|$)"
    r"|\.(a|o|ninja)$|^_deps/[^/]*-subbuild/"
)
_NO_PROGRAM = Problem(
    "CTest cannot find its program", "install or build it, or correct the command of its add_test"
)
_SHARED = re.compile(r"\.so(\.\d+)*$")


def with_ctest_cases(
    own: Sequence[Case], site: Deployment, patterns: Sequence[str], reporter: Reporter
) -> tuple[Case, ...]:
    """Add the cases that the patterns choose, and check the names that only a build can tell."""
    built = site.built
    for case in own:
        site.program(case.program)
    is_only_own = bool(patterns) and {case.name for case in own}.issuperset(patterns)
    listed = {build: _listed(site, build) for build in built.plan.cmake if not is_only_own}
    names = [test.name for tests in listed.values() for test in tests]
    chosen = set(choose_tests(built.project.as_written, patterns, names))
    cases = list(own)
    for build, every in listed.items():
        try:
            tests = in_order(every, chosen)
        except CycleError as error:
            message = f"CTest tests depend on each other in a circle: {' -> '.join(error.args[1])}"
            raise InputError(Problem(message, "correct their DEPENDS")) from error
        on_gpu = [_uses_gpu(site, test) for test in tests]
        libraries: list[str] = []
        if tests and _is_built_here(site) and site.folder != str(built.folder):
            translate, libraries = _send(site, build, reporter)
            tests = [_moved(test, translate) for test in tests]
        cases += [_case(test, gpu, libraries) for test, gpu in zip(tests, on_gpu, strict=True)]
    return tuple(cases)


def _is_built_here(site: Deployment) -> bool:
    return bool(site.built.toolchain) and not site.container_cpu


def _listed(site: Deployment, build: CMakeBuild) -> list[CTest]:
    file = f"{build.work}/tests.json"
    if _is_built_here(site):
        listing = (site.built.folder / file).read_text("utf-8", "replace")
    else:
        listing = site.machine.script('cat -- "$1"', f"{site.folder}/{file}", doing="list tests")
    try:
        return list(read_tests(listing))
    except msgspec.DecodeError as error:
        folder = f"{site.built.folder if _is_built_here(site) else site.folder}/{build.work}/build"
        message = f"CTest could not list the tests of '{build.artifact}'"
        raise FailedError(Problem(message, f"run `ctest -N` in {folder} to see why")) from error


def _own_argv(test: CTest) -> tuple[str, ...]:
    return test.argv[1:] if test.argv and _EMULATOR.fullmatch(test.argv[0]) else test.argv


def _program(test: CTest) -> str | None:
    argv = _own_argv(test)
    if any(map(_is_of_another_build, argv)):
        return None
    # Behind an emulator, CTest lists a program that was not built.
    return argv[0] if argv and (argv == test.argv or os.path.exists(argv[0])) else None


def _is_of_another_build(path: str) -> bool:
    is_file = os.path.isabs(path) and os.path.isfile(path)
    return is_file and time.gmtime(os.path.getmtime(path)).tm_year == _OUTDATED


def _uses_gpu(site: Deployment, test: CTest) -> bool:
    """Judge by the program and the libraries that are delivered with it. A script says nothing."""
    program, products = _program(test) or "", site.built.artifacts
    file = Path(program) if _is_built_here(site) else products.get(posixpath.basename(program))
    if not file or not file.is_relative_to(site.built.project.root):
        return False
    try:
        binary = read_binary(file)
    except InputError:
        return False
    needed = (products[name] for name in binary.needed if name in products)
    return any(gpu_use(each).how != "none" for each in (binary, *map(read_binary, needed)))


def _case(test: CTest, on_gpu: bool, libraries: Sequence[str]) -> Case:
    pairs = (each.partition("=") for each in test.listed("ENVIRONMENT"))
    env = {name: value for name, _, value in pairs}
    problem = None if _program(test) else _NO_PROGRAM
    for change in test.listed("ENVIRONMENT_MODIFICATION"):
        name, _, rest = change.partition("=")
        operation, _, value = rest.partition(":")
        if operation == "set":
            env[name] = value
        elif operation.startswith("path_list_") and name != "PATH":
            parts = (value, env.get(name)) if "prepend" in operation else (env.get(name), value)
            env[name] = ":".join(filter(None, parts))
        else:
            problem = Problem(f"cubuild cannot apply {change}", "set the variable in ENVIRONMENT")
    if libraries:
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, (env.get("LD_LIBRARY_PATH"), *libraries)))
    timeout = test.properties.get("TIMEOUT") or _TIMEOUT
    spec = Test(run=test.argv, env=env, timeout=timeout, gpu=on_gpu)
    return Case(test.name, spec, {}, ctest=test, cannot_run=problem)


def _send(
    site: Deployment, build: CMakeBuild, reporter: Reporter
) -> tuple[Callable[[str], str], list[str]]:
    """Copy the source and build folders. Return what rewrites paths, and the library folders."""
    project, variant = site.built.project, site.built.folder.name
    tops = {
        "build": site.built.folder / build.work / "build",
        "source": Path(os.path.realpath(project.root / build.path)),
    }
    made = (name for name in source_files(tops["build"], ".") if not _FOR_BUILDING.search(name))
    files = {f"build/{name}": tops["build"] / name for name in made}
    own = source_files(project.root, build.path)
    files |= {f"source/{name}": tops["source"] / name for name in own}
    secrets = SecretFilter(project.as_written, reporter)
    files = {name: file for name, file in files.items() if secrets.allows_file(str(file))}
    check_member_names(files)
    purpose = f"ctest-{variant}-{build.artifact}"
    found = read_remote_folder(site.machine, project_folder(site.machine, project, purpose))
    with persistent_snapshot(project.root, purpose) as local:
        sync(site.machine, found, FileSet(files), local, reporter)
    places = {str(top): f"{found.folder}/{name}" for name, top in tops.items()}
    pattern = re.compile(f"({'|'.join(map(re.escape, places))})(?![\\w.-])")
    libraries = (f"{found.folder}/{posixpath.dirname(n)}" for n in files if _SHARED.search(n))
    search = [*dict.fromkeys(libraries), f"{site.folder}/lib"]
    return lambda text: pattern.sub(lambda match: places[match[0]], text), search


def _moved(test: CTest, translate: Callable[[str], str]) -> CTest:
    if not (program := _program(test)):
        return replace(test, argv=())
    # Another program, such as a script's interpreter, is looked for on the machine's PATH.
    moved = translate(program) if translate(program) != program else posixpath.basename(program)
    lists = ("ENVIRONMENT", "ENVIRONMENT_MODIFICATION", "REQUIRED_FILES")
    changes: Mapping[str, object] = {
        "WORKING_DIRECTORY": translate(test.properties["WORKING_DIRECTORY"]),
        **{name: list(map(translate, test.listed(name))) for name in lists},
    }
    argv = (moved, *map(translate, _own_argv(test)[1:]))
    return replace(test, argv=argv, properties={**test.properties, **changes})
