"""The unity build on this machine: keeps batches stable between runs, and splits failed ones."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import structs

from cubuild.backends.local.reproducible import (
    make_reproducible,
    reproducible_context,
)
from cubuild.backends.local.state import BatchRecord
from cubuild.backends.local.workspace import Workspace
from cubuild.plan.model import File, Plan, Step
from cubuild.targets.libraries import RUNTIME_FLAGS
from cubuild.targets.versions import version_tuple
from cubuild.unity.model import (
    FAILED_IN_BATCH,
    FIXED_JOBS,
    HAS_STARTUP_CODE,
    UNBATCHED,
    UNITY_FOLDER,
    PreviousBatch,
    SourceReader,
    UnityBatch,
    UnityLimits,
    UnityPlan,
    is_object_compile,
)
from cubuild.unity.parser.facts import FileFacts, FileOutline, MacroContext
from cubuild.unity.planner import plan_unity_build
from cubuild.unity.rewrite import UnityPaths, with_unity_batches
from cubuild.util.hashing import digest_of

# Options and include folders from these variables are invisible to the unity planner.
_HIDDEN_INPUTS = (
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH"),
    *("INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS"),
)
_PROFILE_OPTION = re.compile(rb'(?m)^(\w*INCLUDES|CUDAFE_FLAGS)\b.*[\s"=]-(?!I|isystem)')
_PLAIN_PATH = re.compile(r"[\w./+-]+")

_T = TypeVar("_T")


class UnityBuild:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        folder = f"{workspace.renderer.build_dir}/{UNITY_FOLDER}"
        back = os.path.relpath(workspace.root, os.path.realpath(workspace.root / folder))
        # Toolkits before CUDA 11 come with gcc 7, which lacks -fmacro-prefix-map.
        has_prefix_map = version_tuple(workspace.toolchain.nvcc_version) >= (11,)
        self.unity_paths = UnityPaths(
            folder,
            f"{back}/",
            lambda p: workspace.renderer.path(File("project", p)),
            has_prefix_map,
        )
        self._jobs = workspace.settings.jobs
        if workspace.settings.reproducible:
            self._jobs, workspace.state.placements = FIXED_JOBS, {}
        self._signatures: dict[File, str] = {}
        self._unbatchable: dict[File, str] = {}
        self._by_output: dict[str, UnityBatch] = {}
        self.unity_plan = UnityPlan()

    def plan(self) -> Plan:
        """Return the plan with unity batches in place. Call it again after `dissolve`."""
        self.unity_plan = self._plan_batches()
        self._save_batches()
        self._by_output = {batch.output.path: batch for batch in self.unity_plan.batches}
        plan = with_unity_batches(self._workspace.plan, self.unity_plan.batches, self.unity_paths)
        return self._reproducible(plan) if self._workspace.settings.reproducible else plan

    def unbatched_reason(self, step: Step) -> str | None:
        own = self._by_output.get(step.output.path)
        return self.unity_plan.reasons.get(own.anchor if own else step.output)

    def stays_whole_on_edit(self, step: Step) -> bool:
        batch = self._by_output.get(step.output.path)
        return batch is None or batch.keeps_edits

    def dissolve(self, failed: Step, output: str) -> bool:
        """Take the sources that may be to blame out of their batches. False if none is in one."""
        evidence = failed.output.path if failed.unity_sources else output
        steps = [
            s for batch in self.unity_plan.batches if batch.name in evidence for s in batch.steps
        ]
        errors = "\n".join(
            line for line in output.splitlines() if "error" in line or "from" in line
        )
        named = [
            s for s in steps if failed.unity_sources and s.source and f"/{s.source.path}" in errors
        ]
        reason = HAS_STARTUP_CODE if HAS_STARTUP_CODE in output else FAILED_IN_BATCH
        for step in named or steps:
            signature = self._signatures[step.output]
            self._workspace.state.placements[step.output.path] = BatchRecord(signature, reason)
        return bool(steps)

    def _reproducible(self, plan: Plan) -> Plan:
        toolchain, settings = self._workspace.toolchain, self._workspace.settings
        context = reproducible_context(toolchain, settings, self.unity_paths.include_prefix)
        return make_reproducible(plan, context)

    def _plan_batches(self) -> UnityPlan:
        workspace = self._workspace
        reason = next(
            (f"{v} is set" for v in _HIDDEN_INPUTS if workspace.settings.environ.get(v)), ""
        )
        for library in workspace.toolchain.libraries.values():
            if flags := sorted({*library.code_flags} - {*RUNTIME_FLAGS}):
                reason = f"{library.name} asks for {flags[0]}"
        profile = workspace.toolchain.cuda_root / "bin/nvcc.profile"
        if profile.is_file() and _PROFILE_OPTION.search(profile.read_bytes()):
            reason = f"{profile} adds options"
        if workspace.drivers["c++"].adds_options:
            reason = "a script in front of nvcc or the host compiler adds options"
        if not _PLAIN_PATH.fullmatch(self.unity_paths.include_prefix):
            reason = "the way from the build folder back to the project is not a plain path"
        if not workspace.settings.batch:
            reason = "batching is off"
        if reason:
            return UnityPlan(
                reasons={s.output: reason for s in workspace.plan.steps if is_object_compile(s)}
            )
        source_reader = _CachingSourceReader(workspace)
        limits = UnityLimits(
            fuses=workspace.toolchain.target.cpu != "x86_64",  # which has no fused instruction
            adds_debug_info=workspace.settings.reproducible,
            keeps_file_names=self.unity_paths.has_prefix_map,
            expects_edits=not workspace.settings.reproducible,
        )
        found = plan_unity_build(
            workspace.plan, source_reader, self._jobs, self._load_batches, limits
        )
        workspace.state.facts = source_reader.encoded
        return structs.replace(
            found,
            batches=tuple(each for each in found.batches if each.anchor not in self._unbatchable),
            reasons={**found.reasons, **self._unbatchable},
        )

    def _load_batches(self, reads: Mapping[File, Sequence[str]]) -> dict[File, PreviousBatch]:
        """Return each source's previous batch. If many sources were edited, those are left out."""
        workspace = self._workspace
        commands: dict[object, str] = {}
        for step in filter(is_object_compile, workspace.plan.steps):
            if (options := step.options) not in commands:
                commands[options] = digest_of(workspace.renderer.argv(options), workspace.tools)
            self._signatures[step.output] = digest_of(commands[options], *reads[step.output])
        kept, edited = {}, {}
        for file, signature in self._signatures.items():
            before = workspace.state.placements.get(file.path, BatchRecord("", UNBATCHED))
            if before.signature != signature:
                edited[file] = PreviousBatch(before.batch, is_edited=True)
            else:
                kept[file] = PreviousBatch(before.batch)
                if before.batch in (FAILED_IN_BATCH, HAS_STARTUP_CODE):
                    self._unbatchable[file] = before.batch
        return kept | edited if kept and len(edited) <= max(self._jobs, 2) else kept

    def _save_batches(self) -> None:
        batch_names = dict(self._unbatchable)
        for batch in self.unity_plan.batches:
            if len(batch.steps) > 1:
                batch_names |= {step.output: batch.name for step in batch.steps}
        self._workspace.state.placements = {
            file.path: BatchRecord(signature, batch_names.get(file, UNBATCHED))
            for file, signature in self._signatures.items()
        }


class _CachingSourceReader(SourceReader):
    """Reads through the snapshot, and caches each file's facts until its code changes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.root, workspace.plan)
        self._snapshot, self._known = workspace.snapshot, workspace.state.facts
        self.encoded: dict[str, bytes] = {}

    def identify(self, path: str) -> str | None:
        return super().identify(path) if self._snapshot.watch(path) else None

    def _read_outline(self, file: File) -> FileOutline:
        if file.root == "build":
            return super()._read_outline(file)
        key = self._snapshot.digest(file.path)
        return self._cached(file, key, FileOutline, partial(super()._read_outline, file))

    def _read_facts(self, file: File, context: MacroContext) -> FileFacts:
        key = digest_of(self.outline(file).digest, context)
        return self._cached(file, key, FileFacts, partial(super()._read_facts, file, context))

    def _cached(self, file: File, key: str, kind: type[_T], read: Callable[[], _T]) -> _T:
        if known := self._known.get(key):
            self.encoded[key] = known
            return msgspec.msgpack.decode(known, type=kind)
        found = read()
        if file.root == "build" or self._snapshot.is_as_seen(file.path):
            self.encoded[key] = msgspec.msgpack.encode(found)
        return found
