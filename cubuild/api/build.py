"""Builds a project for a target on this machine. `build` and `cross` are both this."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from cubuild.api.planning import check_generated_code, plan_project
from cubuild.api.targeting import find_target
from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.files import shipped
from cubuild.base.ledger import STATE_FOLDER, writing_outputs
from cubuild.base.settings import Settings
from cubuild.deps.model import Toolchain
from cubuild.deps.toolchain import resolve_toolchain
from cubuild.engine.build import run_plan
from cubuild.engine.snapshot import Snapshot
from cubuild.engine.stamp import Basis
from cubuild.engine.workspace import Workspace
from cubuild.plan.fit import check_cubins, fit_plan
from cubuild.plan.mex_hosts import with_mex_hosts
from cubuild.plan.model import Plan
from cubuild.project.load import load_project
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.targets.model import Target
from cubuild.targets.rules import check_standards


@dataclass(frozen=True)
class Built:
    project: Project
    plan: Plan
    toolchain: Toolchain
    folder: Path  # holds bin/ and lib/
    ran: tuple[str, ...]  # the steps that were stale
    # Until a file in this changes, building again does nothing. None if that cannot be promised.
    depends_on: Basis | None = field(repr=False)

    @property
    def artifacts(self) -> dict[str, Path]:
        return {each.artifact: self.folder / each.output.path for each in self.plan.products}


def build(folder: Path, target: str | Target, settings: Settings) -> Built:
    snapshot = Snapshot(folder.resolve())
    snapshot.watch(PROJECT_FILE)
    project = load_project(folder)
    if isinstance(target, str):
        target = find_target(target, project, settings, snapshot.depend_on)
    check_standards(project, target)
    if sys.platform != "linux":
        remedy = "use `cubuild bundle` and run make on the target, or build under WSL"
        raise UnavailableError(Problem("cubuild compiles only on Linux", remedy))
    with writing_outputs(project.root, settings.reporter) as ledger:
        plan = plan_project(project, settings, snapshot.depend_on, target=target)
        plan = fit_plan(project, plan, target, settings.reporter, cross=not target.native)
        toolchain = with_mex_hosts(
            resolve_toolchain(target, plan.libraries, settings, project.root), plan, settings
        )
        snapshot.watch("cubuild.lock")
        check_generated_code(project, toolchain)
        check_cubins(project, plan, toolchain.target)
        check_standards(project, toolchain.target)
        top = f"{STATE_FOLDER}/packages" if settings.reproducible else "build"
        build_dir = f"{top}/{settings.variant(target.name)}"
        outcome = run_plan(Workspace(plan, toolchain, build_dir, snapshot, settings), ledger)
    _watch_cubuild_itself(snapshot)
    return Built(project, plan, toolchain, project.root / build_dir, outcome.ran, outcome.basis)


def _watch_cubuild_itself(snapshot: Snapshot) -> None:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("cubuild")]
    for path in (*(module.__file__ for module in modules), *shipped("toolchains").iterdir()):
        snapshot.watch(str(path))
