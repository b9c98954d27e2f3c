"""Sets up a construction environment for a target, with its CubuildProject method."""

import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import SCons.Environment
from SCons.Action import Action
from SCons.Defaults import SharedObjectEmitter, StaticObjectEmitter
from SCons.Node.FS import default_max_drift
from SCons.Script import GetOption, SetOption
from SCons.Tool import CScanner, SourceFileScanner, createObjBuilders
from SCons.Util import CLVar

from cubuild.pipeline.prepare import prepare
from cubuild.plan.model import TOOLS
from cubuild.project.model import PROJECT_FILE
from cubuild.scons.cache_dir import CheckedCacheDir
from cubuild.scons.compile import CompileAction
from cubuild.scons.link import LinkAction, record_link, with_libraries_folder
from cubuild.scons.session import (
    HELD_TAG,
    SESSION_KEY,
    WHOLE_TAG,
    SconsReporter,
    SconsSession,
    as_scons_error,
)
from cubuild.targets.libraries import library_catalogue
from cubuild.toolchain.model import bind_variables
from cubuild.util.errors import InputError, Problem
from cubuild.util.graph import reachable
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings

# SCons leaves a tool out if its program is not installed, but the toolchain may be a fetched one.
_BASE_TOOLS = {"CCCOM": "cc", "CXXCOM": "cxx", "ASCOM": "as", "ARCOM": "ar", "LINKCOM": "gnulink"}
_LIBRARIES = "$__RPATH $_LIBDIRFLAGS $_LIBFLAGS"
# The variable that holds each of SCons's commands, and the flags that SCons would give it.
_ACTIONS = (
    CompileAction("NVCCCOM", "cuda", "$NVCCFLAGS"),
    CompileAction("CXXCOM", "cxx", "$CXXFLAGS $CCFLAGS"),
    CompileAction("SHCXXCOM", "cxx", "$SHCXXFLAGS $SHCCFLAGS"),
    CompileAction("CCCOM", "c", "$CFLAGS $CCFLAGS"),
    CompileAction("SHCCCOM", "c", "$SHCFLAGS $SHCCFLAGS"),
    CompileAction("ASCOM", "assembler", "${_concat('-Wa,', ASFLAGS, '', __env__)}"),
    CompileAction("ASPPCOM", "assembler-with-cpp", "$ASPPFLAGS"),
    LinkAction("ARCOM", "static", ""),
    LinkAction("LINKCOM", "executable", f"$LINKFLAGS {_LIBRARIES}"),
    LinkAction("SHLINKCOM", "shared", f"$SHLINKFLAGS $__SHLIBVERSIONFLAGS {_LIBRARIES}"),
    LinkAction("LDMODULECOM", "shared", f"$LDMODULEFLAGS $__LDMODULEVERSIONFLAGS {_LIBRARIES}"),
)


def Environment(
    target: str = "host", *, debug: bool = False, settings: Settings | None = None, **variables: Any
) -> Any:
    """Return a new SCons environment that builds for `target`."""
    env = SCons.Environment.Environment(**variables)
    generate(env, target, debug=debug, settings=settings)
    return env


def generate(
    env: Any, target: str = "host", *, debug: bool = False, settings: Settings | None = None
) -> None:
    """Make an existing environment build for `target`. Its compilers are replaced."""
    settings = settings or Settings()
    if type(settings.reporter) is Reporter:
        settings = replace(settings, reporter=SconsReporter())
    settings = replace(settings, debug=debug or settings.debug)
    for command, name in _BASE_TOOLS.items():
        if command not in env:
            env.Tool(name)
    with as_scons_error():
        env[SESSION_KEY] = session = SconsSession(Path(env.Dir("#").abspath), target, settings)
        if not (GetOption("clean") or GetOption("help")):  # neither is worth a download
            bound = bind_variables(session.toolchain(()))
            for tool in TOOLS:
                env[tool.name] = [word.replace("$", "$$") for word in bound[tool]]
    # SCons does not read an old file whose date is unchanged, and releases often share one date.
    if GetOption("max_drift") == default_max_drift:
        SetOption("max_drift", -1)
    env["CUBUILD_TARGET"] = session.target.name
    env["CUBUILD_VARIANT"] = settings.variant(session.target.name)
    for action in _ACTIONS:
        action.install(env)
    # The archive command writes the index, and all code is position-independent.
    env.Replace(RANLIBCOM="", STATIC_AND_SHARED_OBJECTS_ARE_THE_SAME=1)
    for emitters in ("PROGEMITTER", "SHLIBEMITTER", "LDMODULEEMITTER"):
        env.AppendUnique(**{emitters: [with_libraries_folder, record_link]})
    env["NVCCFLAGS"] = CLVar(env.get("NVCCFLAGS", ""))
    env.SetDefault(CACHEDIR_CLASS=CheckedCacheDir)
    _add_cuda_sources(env)
    env.AddMethod(cubuild_project, "CubuildProject")


def _add_cuda_sources(env: Any) -> None:
    emitters = StaticObjectEmitter, SharedObjectEmitter
    for builder, emitter in zip(createObjBuilders(env), emitters, strict=True):
        builder.add_action(".cu", Action("$NVCCCOM"))
        builder.add_emitter(".cu", emitter)
    for suffix in (".cu", ".cuh"):
        SourceFileScanner.add_scanner(suffix, CScanner)


def cubuild_project(env: Any, folder: Any, target: str | None = None) -> Any:
    """Return the project's artifacts as nodes, in file order. cubuild decides what is dirty."""
    session: SconsSession = env[SESSION_KEY]
    settings, name = session.settings, target or session.target.name
    root = Path(env.Dir(folder).srcnode().abspath)
    with as_scons_error(), prepare(root, name, settings, outline=True, read_only=True) as prepared:
        project, found, plan = prepared.project, prepared.target, prepared.plan
        if plan.cmake:
            message = "SCons must know a project's products, which CMake tells only after a build"
            raise InputError(Problem(message, "run `cubuild build` for that project"))
    build_dir = f"build/{settings.variant(found.name)}"
    built = project.root / build_dir
    paths = {each.artifact: built / each.output.path for each in plan.products}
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

    def node(path: Path) -> Any:
        return env.Dir("#").File(str(path))

    # LIBS finds a library that has a `soversion` by its link.
    links = {each.artifact: built / each.symlink.path for each in plan.products if each.symlink}
    files = [node(path) for path in (project.root / PROJECT_FILE, *outputs, *links.values())]
    # For whatever links with the project.
    uses = [name for name in plan.libraries if name in library_catalogue()]
    nodes = env.Command(files[1:], files[0], Action(run, describe), CUBUILD_USES=uses)
    for flag in (env.AlwaysBuild, env.Precious, env.NoCache):
        flag(nodes)
    artifacts = project.file.artifacts
    for artifact, path in (*paths.items(), *links.items()):
        used = reachable([artifact], lambda user: filter(paths.__contains__, artifacts[user].uses))
        node(path).Tag(WHOLE_TAG, artifacts[artifact].whole_archive)
        node(path).Tag(HELD_TAG, [node(paths[each]) for each in used])
    env.SideEffect("#.cubuild-project", nodes)  # each takes all the jobs, so they take turns
    if GetOption("clean"):
        made = prepared.ledger.under(build_dir)
        env.Clean(nodes, [env.Dir("#").Entry(str(project.root / path)) for path in made])
    return nodes[: len(outputs)]
