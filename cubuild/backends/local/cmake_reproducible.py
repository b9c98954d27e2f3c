"""Sets up a package's CMake build: an empty folder, and `tool_filter` in front of the compilers."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cubuild.backends.local import reproducible, tool_filter
from cubuild.backends.local.workspace import Workspace
from cubuild.plan.model import CMakeBuild
from cubuild.toolchain.build_environment import BuildEnvironment
from cubuild.util.files import remove, symlink_if_changed, write_if_changed

_LINKS = ".cubuild"  # in CMake's build folder


@contextmanager
def filtered_tools(
    build: CMakeBuild, workspace: Workspace, environment: BuildEnvironment
) -> Iterator[BuildEnvironment]:
    """Yield the environment to build in. The links exist only meanwhile, as they form a loop."""
    if not workspace.settings.reproducible:
        yield environment
        return
    work = workspace.root / workspace.renderer.build_dir / build.work
    context = reproducible.reproducible_context(workspace.toolchain, workspace.settings)
    folder, root = work / "build", workspace.root
    places = {
        root: "project",
        Path(os.path.realpath(root / build.path)): "source",
        **dict.fromkeys(context.homes, "home"),
        environment.toolkit: "toolkit",
        environment.cmake_toolchain.parent: "environment",
    }
    links = {str(path): f"{_LINKS}/{name}" for path, name in places.items()}
    recorded = {path: Path(link).name for path, link in links.items()}
    recorded |= {link: Path(link).name for link in links.values()}
    recorded |= {str(folder): "build", os.path.realpath(folder): "build"}
    header, fix_dates = reproducible.helper_files(context)
    options = tool_filter.FilterOptions(
        name=f"{workspace.plan.project}/{build.artifact}",
        folder=str(folder),
        links=links | {os.path.realpath(folder): "."},
        header=str(folder / "cubuild.h"),
        host=[
            *reproducible.host_options(context),
            *(f"{context.prefix_map}={p}/={recorded[p]}/" for p in sorted(recorded, key=len)),
            *reproducible.keep_link_options(context),
        ],
        nvcc=list(reproducible.nvcc_options(context, "{unit}")),
        ptxas=[f'{reproducible.PTXAS_PREFIX}=/bin/sh "$CUBUILD_FIX_DATES"']
        * (reproducible.PTXAS_PREFIX in context.supported),
        environ={"CUBUILD_FIX_DATES": str(work / "undated.sh")},
    )
    remove(work)  # a project can install what an earlier build left, and can depend on anything
    command = (sys.executable, "-ISXutf8", tool_filter.__file__, str(work / "filter.json"))
    files = {
        work / "filter.json": json.dumps(options),
        work / "filter.sh": f'exec {shlex.join(command)} "$@"\n',
        work / "undated.sh": fix_dates.content,
        folder / "cubuild.h": header.content,
    }
    for path, content in files.items():
        write_if_changed(path, os.fsencode(content))
    (folder / _LINKS).mkdir(exist_ok=True)
    try:
        for target, link in links.items():
            symlink_if_changed(folder / link, target)
        added = {
            "CUBUILD_TOOL_FILTER": f"{work}/filter.sh",
            "SOURCE_DATE_EPOCH": str(context.epoch),
        }
        yield replace(environment, variables={**environment.variables, **added})
    finally:
        remove(folder / _LINKS)
