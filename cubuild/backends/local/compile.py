"""Produces an object from the cache, from a speculative compile, or with the compiler."""

import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec.structs import replace

from cubuild.backends.local import depfiles
from cubuild.backends.local.blob_store import BlobStore
from cubuild.backends.local.command import BoundStep, StepFailedError
from cubuild.backends.local.compile_cache import ObjectCache, start_sccache
from cubuild.backends.local.deps_log import Deps, parse_depfile
from cubuild.backends.local.nvcc.launcher import launcher_argv
from cubuild.backends.local.precompiled_header import PrecompiledHeaders
from cubuild.backends.local.speculative import SpeculativeCompile, depfile_options
from cubuild.backends.local.workspace import Workspace
from cubuild.plan.model import NVCC, Step
from cubuild.project.sources import is_assembly
from cubuild.unity.rewrite import UnityPaths
from cubuild.unity.static_renaming import RENAME_SUFFIX
from cubuild.util.hashing import digest_of

Execute = Callable[[BoundStep, list[str]], str]


class ObjectCompiler:
    def __init__(
        self,
        workspace: Workspace,
        unity_paths: UnityPaths,
        execute: Execute,
        precompiled: PrecompiledHeaders,
    ) -> None:
        self._workspace, self._unity_paths, self._execute = workspace, unity_paths, execute
        self._cache_place = os.fspath(workspace.settings.cache_dir), workspace.settings.cache_limit
        self.cache = ObjectCache(BlobStore(*self._cache_place))
        self._sccache = start_sccache(workspace.settings.environ)
        self._precompiled = precompiled
        # By a command's arguments, with the precompiled headers that its depfile will not list.
        self._speculations: dict[tuple[str, ...], tuple[SpeculativeCompile, list[str]]] = {}
        self.cores_each = 1  # how many cores one run of nvcc may use
        self.has_untracked = False  # a compile may have read files that no tool listed

    def restore(self, command: BoundStep) -> Deps | None:
        workspace = self._workspace
        key = self._key(command)
        for entry in self.cache.entries(key, workspace.state.system_sets) if key else ():
            is_current = not workspace.tracker.dirty_reason(entry.deps, command.search)
            if is_current and (content := self.cache.store.get(entry.output)):
                workspace.product_reads.check(command.step, entry.deps.own)
                (workspace.root / command.output).write_bytes(content)
                workspace.reporter.output(entry.messages)
                return entry.deps
        return None

    def may_restore(self, command: BoundStep) -> bool:
        key = self._key(command)
        return bool(key and any(self.cache.entries(key, self._workspace.state.system_sets)))

    def compile(self, command: BoundStep) -> Deps | None:
        """Return None if a file changed meanwhile, or if not all of its files are known."""
        workspace = self._workspace
        deps, output = self._adopt_speculation(command) or self._run(command)
        if command.post_argv:
            output += self._execute(command, command.post_argv)
        messages = self._without_batch_names(output)
        # A message that points into the batch's generated file is about a renamed helper.
        if re.search(rf"^{re.escape(self._unity_paths.folder)}/batch_", messages, re.MULTILINE):
            raise StepFailedError(command, messages, 1, workspace)
        workspace.reporter.output(messages)
        self.keep(command, deps, messages)
        return deps

    def keep(self, command: BoundStep, deps: Deps | None, messages: str) -> None:
        workspace = self._workspace
        system = workspace.state.system_sets[deps.system] if deps else {}
        read = map(workspace.snapshot.contents.get, (*(deps.own if deps else ()), *system))
        reads_clock = any(each.reads_clock for each in read if each)  # libraries are not read
        # In a reproducible build the date is an argument.
        timeless = workspace.settings.reproducible or not reads_clock
        if deps and timeless and (key := self._key(command)):
            if messages:  # they quote the source with its comments
                deps = replace(deps, own={p: workspace.snapshot.input_digest(p) for p in deps.own})
            self.cache.add(
                key, deps, system, (workspace.root / command.output).read_bytes(), messages
            )

    def can_speculate(self, command: BoundStep) -> bool:
        """Return whether the command can run speculatively, with another output path."""
        return command.flag_inputs.is_cacheable and not self._sccache

    def speculative_argv(self, command: BoundStep) -> list[str]:
        """Return the fastest form of the command for an otherwise idle machine."""
        cores = self._workspace.settings.jobs
        return [
            *self._launcher(command.step, cores),
            *self._traced(command, self._precompiled.using(command)),
        ]

    def claim(self, speculation: SpeculativeCompile, command: BoundStep) -> bool:
        """Keep a speculative compile if it runs this very command, and return whether it does."""
        if is_same := speculation.argv == self.speculative_argv(command):
            self._speculations[tuple(command.argv)] = (
                speculation,
                self._precompiled.headers_in(command),
            )
        return is_same

    def cancel_speculations(self) -> None:
        while self._speculations:
            self._speculations.popitem()[1][0].drop()

    def _adopt_speculation(self, command: BoundStep) -> tuple[Deps, str] | None:
        if tuple(command.argv) not in self._speculations:
            return None
        speculation, unlisted = self._speculations.pop(tuple(command.argv))
        with closing(speculation.group):
            status, stdout, stderr = speculation.child.wait()
        started = speculation.child.started
        if status == 0 and (deps := self._record(command, speculation.depfile, started, unlisted)):
            shutil.move(
                self._workspace.root / speculation.output, self._workspace.root / command.output
            )
            return deps, stdout + stderr
        return None

    def _run(self, command: BoundStep) -> tuple[Deps | None, str]:
        assert command.step.depfile
        depfile = self._workspace.renderer.path(command.step.depfile)
        started = time.time_ns()
        (self._workspace.root / self._assembler_depfile(command)).unlink(missing_ok=True)
        if not (argv := self._through_sccache(command, depfile)):
            traced = self._traced(command, command.options)
            launcher = self._launcher(command.step, self.cores_each)
            argv = [*launcher, *traced, *depfile_options(depfile)]
        output = self._execute(command, argv)
        return self._record(command, depfile, started), output

    def _launcher(self, step: Step, cores: int) -> list[str]:
        is_split = has_nvcc_passes(step) and self._workspace.settings.batch
        unit = digest_of(step.output.path)[:16]
        return launcher_argv(cores, *self._cache_place, unit) if is_split else []

    def _through_sccache(self, command: BoundStep, depfile: str) -> list[str] | None:
        """Return None for a compile whose inputs cannot all be known beforehand."""
        if not (self._sccache and _is_preprocessed(command.step) and self._key(command)):
            return None
        snapshot = self._workspace.snapshot
        options = [*command.options, *self._header_options(command)]
        source = self._workspace.renderer.path(command.step.translation_unit)
        self._execute(command, [*options, source, *depfile_options(depfile, "-M")])
        read = [*command.inputs, *self._listed(depfile)]
        if depfiles.may_embed(snapshot, read):
            return None
        return self._sccache.launch(
            command.argv, [*map(snapshot.digest, read), command.environment]
        )

    def _traced(self, command: BoundStep, options: list[str]) -> list[str]:
        step, depfile = command.step, self._assembler_depfile(command)
        assembler = depfiles.assembler_options(
            self._workspace.driver(step), command.flag_inputs, depfile, nvcc=step.tool == NVCC
        )
        return [*options, *self._header_options(command), *assembler, *command.operands]

    def _header_options(self, command: BoundStep) -> list[str]:
        driver = self._workspace.driver(command.step)
        return depfiles.header_options(driver, command.flag_inputs, nvcc=command.step.tool == NVCC)

    def _assembler_depfile(self, command: BoundStep) -> str:
        """Return a name that nvcc can put in a shell command, whatever the source is called."""
        return f"{self._workspace.renderer.build_dir}/obj/.{digest_of(command.output)[:16]}.d"

    def _record(
        self, command: BoundStep, depfile: str, started: int, unlisted: Sequence[str] = ()
    ) -> Deps | None:
        workspace = self._workspace
        listed = self._listed(depfile) if _is_preprocessed(command.step) else []
        read = [*command.inputs, *listed, *unlisted]
        assembled = self._assembler_depfile(command)
        reported = depfiles.compile_deps(workspace.snapshot, read, assembled, command.flag_inputs)
        self.has_untracked |= not reported.is_complete
        guessed = () if reported.is_complete else self._probably_embedded(command, read)
        workspace.product_reads.check(command.step, (*reported.read, *guessed))
        if len(reported.read) == len(read) and self._ignores_comments(command, read):
            reported = replace(reported, ignores_comments=True)
        return workspace.tracker.record(reported, command.search, started)

    def _probably_embedded(self, command: BoundStep, read: Sequence[str]) -> list[str]:
        """Return the files that the sources name for an assembler which lists none."""
        from cubuild.backends.assembler_inputs import find_assembler_inputs
        from cubuild.cpp.include_graph import LinkedPath

        root, snapshot = LinkedPath.at(self._workspace.root), self._workspace.snapshot
        code = [root.join(p) for p in read if not os.path.isabs(p) and snapshot.is_file(p)]
        folders = [root, *map(root.join, command.flag_inputs.header_folders)]
        inputs = find_assembler_inputs(code, folders, ())
        found = (
            os.path.relpath(folder.join(name).path, root.path) for folder, name in inputs.found
        )
        return [*found, *(name for _, name in inputs.absolute)]

    def _ignores_comments(self, command: BoundStep, read: Sequence[str]) -> bool:
        """clang's debug information and a package's manifest hold the digests of whole files."""
        workspace, source = self._workspace, command.step.source
        return depfiles.uses_gcc(workspace.driver(command.step), command.flag_inputs) and not (
            workspace.settings.reproducible
            or command.flag_inputs.reads_comments
            or (source and is_assembly(source.language))
            or depfiles.may_embed(workspace.snapshot, read)
        )

    def _listed(self, depfile: str) -> list[str]:
        found = parse_depfile((self._workspace.root / depfile).read_bytes())
        return [
            path.removeprefix("./").removeprefix(self._unity_paths.include_prefix) for path in found
        ]

    def _key(self, command: BoundStep) -> str | None:
        workspace = self._workspace
        if not command.flag_inputs.is_cacheable or command.flag_inputs.reads_clock:
            return None
        contents = [workspace.snapshot.code_digest(path) for path in command.inputs]
        return digest_of(command.signature, contents, workspace.tools_of(command.step))

    def _without_batch_names(self, messages: str) -> str:
        """Remove the unity batch's generated file and renamed helpers from compiler messages."""
        own = re.escape(self._unity_paths.folder)
        chain = rf"^In file included from {own}/batch_.*\n|,\n +from {own}/batch_\S+(?=:$)"
        return re.sub(
            rf"{chain}|{RENAME_SUFFIX}\d+",
            "",
            messages.replace(self._unity_paths.include_prefix, ""),
            flags=re.MULTILINE,
        )


def has_nvcc_passes(step: Step) -> bool:
    return step.makes_object and step.tool == NVCC and not step.invocation


def _is_preprocessed(step: Step) -> bool:
    return not (step.source and step.source.language == "assembler")
