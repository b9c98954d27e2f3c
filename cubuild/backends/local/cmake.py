"""Builds a plan's CMake projects with the target's toolchain, and delivers their products."""

import os
import re
from collections import deque
from dataclasses import replace
from pathlib import Path

from cubuild.audit.checks import check_link
from cubuild.audit.findings import Finding, enforce_findings
from cubuild.backends.cmake.errors import cmake_failure
from cubuild.backends.cmake.products import read_manifest, with_cmake_products
from cubuild.backends.cmake.sources import source_files
from cubuild.backends.local.build import claim_paths, run_plan
from cubuild.backends.local.cmake_inputs import NinjaInputs
from cubuild.backends.local.cmake_launcher import launcher_variables
from cubuild.backends.local.cmake_reads import UndeclaredReads
from cubuild.backends.local.cmake_reproducible import filtered_tools
from cubuild.backends.local.cmake_rules import NinjaRules
from cubuild.backends.local.tool_filter import RPATH_FILLER
from cubuild.backends.local.workspace import Workspace
from cubuild.backends.results import Built
from cubuild.machines.local import LocalMachine
from cubuild.plan.model import CMakeBuild
from cubuild.project.model import Project
from cubuild.toolchain.build_environment import BuildEnvironment, build_environment
from cubuild.toolchain.cmake_tools import CMakeTools, cmake_tools
from cubuild.util.capture import LineSink
from cubuild.util.files import write_if_changed
from cubuild.util.hashing import digest_of
from cubuild.util.ledger import Ledger
from cubuild.util.reporter import Reporter

_SCRIPT = Path(__file__).parent.parent / "cmake/build.cmake"
_STEP = re.compile(r"\[\d+/\d+\] (.*)")
_CHATTER = (
    *("-- ", "ninja: no work", "ninja: Entering", "loading initial cache", "Not searching"),
    *("Put cmake in trace mode", "Running with", "Trace will be written"),
)


def run_plan_with_cmake(project: Project, workspace: Workspace, ledger: Ledger) -> Built:
    settings, plan, toolchain = workspace.settings, workspace.plan, workspace.toolchain
    tools = cmake_tools(project.root, [e.path for e in plan.cmake], toolchain.target, settings)
    environment = build_environment(toolchain, settings, pinned=True)
    build_dir = workspace.renderer.build_dir
    claim_paths(project.root, ledger, [f"{build_dir}/obj"])
    log = _Log(settings.reporter)
    for build in plan.wanted_cmake:
        with filtered_tools(build, workspace, environment) as filtered:
            _build(project, build, workspace, tools, filtered, log)
    files = {e.artifact: project.root / workspace.renderer.path(e.manifest) for e in plan.cmake}
    manifests = {
        artifact: read_manifest(os.fsdecode(file.read_bytes()))
        for artifact, file in files.items()
        if file.exists()
    }
    expanded, workspace.plan = with_cmake_products(project, plan, manifests, build_dir)
    built = run_plan(expanded, workspace, ledger)
    _deliver(workspace)
    sources = _source_digests(workspace) if settings.reproducible else {}
    return replace(
        built,
        ran=(*log.ran, *built.ran),
        # Only CMake's own build knows what the projects read, so there is no stamp.
        fingerprints=built.fingerprints and {},
        input_digests={**built.input_digests, **sources},
    )


class _Log:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.ran: list[str] = []
        self.lines: deque[str] = deque(maxlen=2000)

    def add(self, line: str) -> None:
        self.lines.append(line)
        if step := _STEP.match(line):
            self.ran.append(step[1])
            self._reporter.status(step[0])
        elif line.startswith(_CHATTER):
            self._reporter.detail(line.rstrip("\n"))
        else:
            self._reporter.output(line)


def _build(
    project: Project,
    build: CMakeBuild,
    workspace: Workspace,
    tools: CMakeTools,
    environment: BuildEnvironment,
    log: _Log,
) -> None:
    settings, root = workspace.settings, project.root
    work = root / workspace.renderer.build_dir / build.work
    # With the toolchain's digest here, CMake looks at a changed compiler again.
    write_if_changed(work / "settings.cmake", f"# {workspace.tools}\n{build.settings}".encode())
    source = os.path.realpath(root / build.path)
    sources = [f"{source}/{name}" for name in source_files(root, build.path)]
    rules = NinjaRules(tools.ninja, work / "build")
    inputs = NinjaInputs(rules, work / "build", settings.home, workspace.tools, sources)
    environ = environment.environ(settings.environ, root) | launcher_variables(settings)
    environ["NINJA_STATUS"] = "[%f/%t] "
    reads = UndeclaredReads(rules, root, work, source, sources, replace(settings, environ=environ))
    reads.remove_outdated()
    inputs.remove_outdated(reads.appeared, reads.changed_building)
    if inputs.is_upgraded:  # a check of its headers may now have another result
        reads.configure_again()
    argv = [
        str(tools.cmake),
        f"-DSOURCE={source}",
        f"-DWORK={work}",
        f"-DSETTINGS={work / 'settings.cmake'}",
        f"-DTARGETS={';'.join(build.targets)}",
        f"-DLISTING={digest_of(sources)}",
        f"-DSEARCH_PATH={environ['PATH']}",
        f"-DJOBS={settings.jobs}",
        f"-DLOCAL={settings.home};{root};{RPATH_FILLER}",
        *("-P", str(_SCRIPT), "--", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={tools.ninja}"),
        f"-DCMAKE_TOOLCHAIN_FILE={environment.cmake_toolchain}",
    ]
    if not (work / "configured").exists():
        settings.reporter.status(f"configuring {build.artifact}")
    streams = LineSink(log.add), LineSink(log.add)
    try:
        with (
            reads.observe() as traced,
            LocalMachine(replace(settings, environ=traced)) as machine,
        ):
            status = machine.run(argv, cwd=str(root), stdout=streams[0], stderr=streams[1]).status
    finally:
        inputs.record(reads.written(), has_run=bool(log.ran))
        reads.record(inputs.declared, has_run=bool(log.ran))
    for stream in streams:
        stream.flush()
    if status or not (work / "manifest").exists():
        problem = "" if status else (work / "problem").read_text("utf-8")
        raise cmake_failure(project, build, environment.target, problem, "".join(log.lines))


def _deliver(workspace: Workspace) -> None:
    """Audit the products that changed, and copy them into place if all of them pass."""
    plan, path, snapshot = workspace.plan, workspace.renderer.path, workspace.snapshot
    builds = {each.artifact: each for each in plan.cmake}
    products = (each for each in plan.wanted_products if each.cmake)
    staged = {each: path(builds[each.cmake].staged(each.output.path)) for each in products}
    beside = [workspace.root / file for p, file in staged.items() if p.traits.is_shared_library]
    findings: list[Finding] = []
    for product, file in staged.items():
        output = path(product.output)
        if snapshot.digest(file) != snapshot.digest(output):
            findings += check_link(
                *(workspace.root / file, product.output.path, workspace.toolchain, beside),
                origin=(workspace.root / output).parent,
                environ=workspace.settings.environ,
            )
    enforce_findings(findings, workspace.reporter)
    for product, file in staged.items():
        snapshot.copy_if_changed(file, path(product.output))


def _source_digests(workspace: Workspace) -> dict[str, str]:
    paths = (
        f"{build.path}/{name}"
        for build in workspace.plan.cmake
        for name in source_files(workspace.root, build.path)
    )
    return {path: workspace.snapshot.digest(path) for path in paths}
