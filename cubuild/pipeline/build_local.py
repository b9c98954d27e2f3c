"""Builds a project for a target on this machine. `build` and `cross` both use it."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cubuild.backends.local.stamp import encode_stamp, stamp_path
from cubuild.backends.results import Built
from cubuild.pipeline.prepare import prepare, prepare_toolchain
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.targets.model import Target
from cubuild.toolchain.environment import compiler_environment
from cubuild.toolchain.mex_hosts import with_mex_hosts
from cubuild.util.errors import Problem, UnavailableError
from cubuild.util.files import data_folder, write_if_changed
from cubuild.util.ledger import STATE_FOLDER
from cubuild.util.settings import Settings
from cubuild.util.snapshot import FileSnapshot


def build_locally(
    source: Project | Path, target: str | Target, settings: Settings, artifacts: Sequence[str] = ()
) -> Built:
    """A stamp of the build holds only if `source` is a folder, whose project file is read here."""
    built = _build_once(source, target, settings, artifacts)
    if built.ran and built.project.file.generate and _generators_use_products(built):
        again = _build_once(source, target, settings, artifacts)
        return replace(again, ran=(*built.ran, *again.ran))
    return built


def _generators_use_products(built: Built) -> bool:
    """Generators run first, so one that starts a program of this build has used the old one."""
    from cubuild.codegen.state import CodegenState

    root, products = built.project.root, built.plan.products
    reads = {root / path for run in CodegenState(root).state.runs.values() for path in run.reads}
    return any(built.folder / each.output.path in reads for each in products)


def _build_once(
    source: Project | Path, target: str | Target, settings: Settings, artifacts: Sequence[str]
) -> Built:
    snapshot = FileSnapshot(source.resolve() if isinstance(source, Path) else source.root)
    snapshot.watch(PROJECT_FILE)
    if sys.platform != "linux":
        remedy = "use `cubuild bundle` and run make on the target, or build under WSL"
        raise UnavailableError(Problem("cubuild compiles only on Linux", remedy))
    # These do not load on other systems.
    from cubuild.backends.local.build import run_plan
    from cubuild.backends.local.workspace import Workspace

    with prepare(
        source, target, settings, artifacts=artifacts, watch=snapshot.depend_on
    ) as prepared:
        project, plan, given = prepared.project, prepared.plan, settings.environ
        environ = compiler_environment(given, prepared.target, project.root, settings.home)
        settings = replace(settings, environ=environ)
        toolchain = with_mex_hosts(prepare_toolchain(prepared, settings), plan, settings)
        snapshot.watch("cubuild.lock")
        top = f"{STATE_FOLDER}/packages" if settings.reproducible else "build"
        build_dir = f"{top}/{settings.variant(prepared.target.name)}"
        workspace = Workspace(plan, toolchain, build_dir, snapshot, settings)

        def write_config(built: Built) -> None:
            if built.plan.config_files and not settings.reproducible:
                from cubuild.packaging.build_tree import write_build_config

                write_build_config(built, settings.environ)
                for file in built.plan.config_files:
                    snapshot.record_output(f"{build_dir}/{file.path}")

        if plan.cmake:
            from cubuild.backends.local.cmake import run_plan_with_cmake

            write_config(built := run_plan_with_cmake(project, workspace, prepared.ledger))
        else:
            built = run_plan(project, workspace, prepared.ledger, write_config)
    _watch_cubuild_itself(snapshot)
    # A speculative compile would get the caller's environment, not the compiler's.
    return built if environ == given else replace(built, compiles=[])


def save_stamp(built: Built, arguments: list[str], stderr: str, stdout: str) -> None:
    """Record what the command line `arguments` prints for as long as nothing changes."""
    if built.fingerprints:
        path = Path(stamp_path(str(built.project.root), arguments))
        write_if_changed(path, encode_stamp(built.fingerprints, built.compiles, stderr, stdout))


def _watch_cubuild_itself(snapshot: FileSnapshot) -> None:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("cubuild")]
    for path in (*(module.__file__ for module in modules), *data_folder("toolchains").iterdir()):
        snapshot.watch(str(path))
