"""A whole cubuild.yaml project as one step of an SConstruct."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from SCons.Action import Action
from SCons.Script import GetOption

from cubuild.api.targeting import find_target
from cubuild.base.ledger import Ledger
from cubuild.plan.commands import make_plan
from cubuild.plan.fit import fit_plan
from cubuild.plan.mex_hosts import default_host
from cubuild.plan.model import Plan
from cubuild.project.load import load_project
from cubuild.project.model import PROJECT_FILE, ArtifactFiles, Project, Source
from cubuild.project.patterns import ignore
from cubuild.scons.session import KEY, Session, as_scons_error
from cubuild.targets.libraries import catalogue
from cubuild.targets.model import Target


def cubuild_project(env: Any, folder: Any, target: str | None = None) -> Any:
    """The project's artifacts as nodes, in the order of its file. cubuild decides what is stale."""
    session: Session = env[KEY]
    settings, name = session.settings, target or session.target.name
    with as_scons_error():
        project = load_project(Path(env.Dir(folder).srcnode().abspath))
        found = find_target(name, project, settings)
        build_dir = f"build/{settings.variant(found.name)}"
        plan = _outline(project, found, session)
    paths = {each.artifact: project.root / build_dir / each.output.path for each in plan.products}
    outputs = [paths[artifact] for artifact in project.file.artifacts if artifact in paths]
    switches = {"--debug": settings.debug, "--offline": settings.offline}
    switches |= {"--locked": settings.locked, "--no-batch": not settings.batch}
    arguments = ["build", "-C", str(project.root), "--target", found.name]
    arguments += [switch for switch, wanted in switches.items() if wanted]

    def run(target: Any, source: Any, env: Any) -> int:
        # A process of its own: its no-change check comes first, and SCons has global state.
        argv = [sys.executable, "-m", "cubuild", *arguments, f"-j{GetOption('num_jobs')}"]
        return subprocess.run(argv, env=settings.environ, stdout=subprocess.DEVNULL).returncode

    def describe(target: Any, source: Any, env: Any) -> str:
        return shlex.join(["cubuild", *arguments])

    files = [env.fs.File(str(path)) for path in (project.root / PROJECT_FILE, *outputs)]
    uses = [each for each in plan.libraries if each in catalogue()]  # for whoever links with it
    nodes = env.Command(files[1:], files[0], Action(run, describe), CUBUILD_USES=uses)
    for mark in (env.AlwaysBuild, env.Precious, env.NoCache):
        mark(nodes)
    env.SideEffect("#.cubuild-project", nodes)  # each takes all the jobs, so they take turns
    if GetOption("clean"):
        made = Ledger(project.root).under(build_dir)
        env.Clean(nodes, [env.fs.Entry(str(project.root / path)) for path in made])
    return nodes


def _outline(project: Project, target: Target, session: Session) -> Plan:
    """Products do not depend on the sources, which a generator may not have written yet."""
    names, settings = project.file.artifacts, session.settings
    files = dict.fromkeys(names, ArtifactFiles((Source("any.cu", "cuda"),), ()))
    host = default_host(project, settings, ignore)
    plan = make_plan(project, files, catalogue(project), mex_host=host)
    return fit_plan(project, plan, target, settings.reporter, cross=not target.native)
