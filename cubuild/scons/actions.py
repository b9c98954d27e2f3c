"""The base of the SCons actions: renders a plan's steps for SCons's nodes, and runs them."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import msgspec
from SCons.Action import Action

from cubuild.backends.local.deps_log import ReportedDeps
from cubuild.backends.local.flag_inputs import FlagInputs, machine_of, read_flag_inputs
from cubuild.backends.local.tool_identity import locate, toolchain_identity, toolchain_programs
from cubuild.plan.model import TOOLS, Arg, File
from cubuild.plan.render import Renderer
from cubuild.scons.cache_dir import CheckedCacheDir
from cubuild.scons.hidden_inputs import HiddenInputs, driver_of
from cubuild.scons.session import SESSION_KEY, SconsSession, as_scons_error
from cubuild.scons.variables import Variables
from cubuild.toolchain.model import Toolchain, bind_variables
from cubuild.util import process
from cubuild.util.files import remove
from cubuild.util.fingerprint import portable_fingerprint
from cubuild.util.hashing import digest_of
from cubuild.util.known_errors import diagnose
from cubuild.util.snapshot import FileSnapshot


@dataclass(frozen=True)
class ActionCommands:
    toolchain: Toolchain
    commands: tuple[list[str], ...]
    # Files that exist only while the commands run; those with a text are written first.
    temporary: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)  # temporary links, to these files


@dataclass(frozen=True)
class TracedCommand:
    """An action's main command, with the options that make its tools list what they read."""

    plain: list[str]
    argv: list[str]
    search: Sequence[str]
    scanned: Sequence[str]  # the folders that SCons searches too
    trace: Callable[[str], ReportedDeps]  # from its stdout
    shows_stdout: bool = True


class PlanAction:
    def __init__(self, variable: str, flags: str) -> None:
        self.variable, self._flags = variable, flags

    def install(self, env: Any) -> None:
        """Put the action into its construction variable, such as CXXCOM."""
        signature = f"_CUBUILD_{self.variable}_SIGNATURE"
        env[signature] = self._signature
        env[self.variable] = Action(self._execute, self._describe, varlist=[signature])

    def work(self, given: Variables, *, for_signature: bool = False) -> ActionCommands:
        raise NotImplementedError

    def traced(
        self, given: Variables, work: ActionCommands, hidden: HiddenInputs, options: FlagInputs
    ) -> TracedCommand | None:
        raise NotImplementedError

    def finish(self, given: Variables, work: ActionCommands) -> None:
        """Run after the commands have succeeded."""

    def _signature(self, target: Any, source: Any, env: Any, for_signature: bool) -> str:
        if target and source and all(hasattr(node, "abspath") for node in (*target, *source)):
            # Substitution passes proxies, and the nodes themselves are needed.
            entry = env.Dir("#").Entry
            target, source = ([entry(n.abspath) for n in nodes] for nodes in (target, source))
        else:  # Configure passes placeholders, to name its test files
            target, source = [env.File("conftest")], [env.File("conftest.c")]
        with as_scons_error():
            given, top = Variables(env, target, source), env[SESSION_KEY].top
            work = self.work(given, for_signature=True)
            toolchain, environ = work.toolchain, given.environ
        hidden = HiddenInputs(top, target[0])
        options = self._options(given, work, hidden.snapshot)
        driver = driver_of(toolchain.cxx, "c++", given)
        programs = (*toolchain_programs(toolchain, environ), *locate(driver.programs, environ))
        programs += driver.wrapper_inputs
        dates = list(map(portable_fingerprint, filter(os.path.isfile, programs)))
        environment = str(top) if options.records_folder or driver.records_folder else ""
        environment += machine_of(options.words, is_tuned=driver.is_tuned)
        inputs = hidden.token, options.files, environment
        versions = [(name, each.version) for name, each in sorted(toolchain.libraries.items())]
        tools = toolchain_identity(toolchain, environ, (toolchain.nvcc_version, dates, versions))
        return digest_of(tools, ascii((inputs, work.commands, work.temporary)))

    def _options(
        self, given: Variables, work: ActionCommands, snapshot: FileSnapshot
    ) -> FlagInputs:
        # A debug build's -g is in no construction variable.
        flags = (*given.flags(self._flags), *["-g"] * given.session.settings.debug)
        environ, nvcc = given.environ, self.variable == "NVCCCOM"
        return read_flag_inputs(flags, work.commands[0], snapshot, environ, nvcc=nvcc)

    def _describe(self, target: Any, source: Any, env: Any) -> str:
        if short := env.subst(f"${self.variable}STR", target=target, source=source):
            return str(short)
        with as_scons_error():
            return "\n".join(map(shlex.join, self.work(Variables(env, target, source)).commands))

    def _execute(self, target: Any, source: Any, env: Any) -> int:
        given, session = Variables(env, target, source), env[SESSION_KEY]
        output = session.top / str(target[0])
        with as_scons_error(), ExitStack() as undo:
            work = self.work(given)
            remove(output)
            with ExitStack() as on_failure:
                on_failure.callback(remove, output)
                for name, text in work.temporary.items():
                    undo.callback(remove, session.top / name)
                    (session.top / name).write_text(text, "utf-8")
                for name, file in work.aliases.items():
                    remove(session.top / name)
                    undo.callback(remove, session.top / name)
                    (session.top / name).symlink_to(session.top / file)
                if status := self._run_all(given, work):
                    return status
                self.finish(given, work)
                on_failure.pop_all()
        return 0

    def _run_all(self, given: Variables, work: ActionCommands) -> int:
        session, environ = given.session, given.environ
        hidden = HiddenInputs(session.top, given.targets[0])
        options = self._options(given, work, hidden.snapshot)
        traced = self.traced(given, work, hidden, options)
        for argv in work.commands:
            main = traced if traced and argv is traced.plain else None
            done = process.run(main.argv if main else argv, env=environ, cwd=session.top)
            shown = done.stdout if not main or main.shows_stdout else ""
            _report(shown + done.stderr, done.status, session)
            if done.status:
                return done.status
            if main:
                trace = main.trace(done.stdout)
                trace = msgspec.structs.replace(trace, read=[*trace.read, *options.files])
                hidden.save(trace, main.search, main.scanned, [*work.temporary, *work.aliases])
                if not isinstance(given.env.get_CacheDir(), CheckedCacheDir):
                    given.targets[0].set_nocache()  # it would go to builds with other files
        return 0


def render(
    argv: Sequence[Arg], places: Mapping[File, list[str]], toolchain: Toolchain, given: Variables
) -> list[str]:
    tools = {tool: given.words(f"${tool.name}") for tool in TOOLS}
    placed: list[Arg] = []
    for arg in argv:
        paths = places.get(arg) if isinstance(arg, File) else None
        placed += [arg] if paths is None else [File("project", path) for path in paths]
    return Renderer(bind_variables(toolchain) | tools, "").argv(placed)


def _report(output: str, status: int, session: SconsSession) -> None:
    reporter = session.settings.reporter
    reporter.output(output)
    for cause in diagnose(output, status) if status else ():
        reporter.status(f"note: {cause}")
