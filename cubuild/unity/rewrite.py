"""Puts unity batches into a plan, in place of their sources' own compiles."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cubuild.plan.model import CC, CXX, NVCC, Arg, File, GeneratedFile, Plan, Step, Var
from cubuild.unity.model import UNITY_FOLDER, UnityBatch
from cubuild.unity.static_renaming import RENAME_SUFFIX
from cubuild.unity.system_headers import PRELUDE

# Replaces nvcc's implicit includes for the host compiler, and may become a precompiled header.
PRELUDE_FILE = File("build", f"{UNITY_FOLDER}/prelude.h")

CHECK_FILE = File("build", f"{UNITY_FOLDER}/check_object.sh")

# Before gcc 13, <iostream> gives each file an object that sets the streams up. With a priority it
# runs ahead of all other start-up code, and check_object.sh can tell it from theirs.
_STREAMS_FIRST = "#define __ioinit __ioinit __attribute__((init_priority(137)))"

_A = TypeVar("_A", bound=Arg)


class UnityPaths(Struct, frozen=True):
    """Where the generated unity sources are, relative to the folder in which commands run."""

    folder: str
    back: str  # from there to that folder: "../../"
    source: Callable[[str], str]  # a source's path in its own compile
    has_prefix_map: bool = True  # gcc 8 and later

    @property
    def include_prefix(self) -> str:
        """What a compiler puts before the name of a file that a batch includes."""
        return f"{self.folder}/{self.back}" if self.folder else ""


def with_unity_batches(plan: Plan, batches: Sequence[UnityBatch], paths: UnityPaths) -> Plan:
    made = [_compile(batch, paths) for batch in batches]
    replacements: dict[Arg, Step | None] = {
        s.output: None for batch in batches for s in batch.steps
    }
    replacements |= {batch.anchor: step for batch, (step, _) in zip(batches, made, strict=True)}
    steps = []
    for step in plan.steps:
        if step.output not in replacements:
            steps.append(step if step.source else _with_batch_inputs(step, replacements))
        elif batch_step := replacements[step.output]:
            steps.append(batch_step)
    files = [unity_file for _, unity_file in made]
    if any(batch.host_options is not None for batch in batches):
        prelude = "".join(f"#include <{name}>\n" for name in PRELUDE)
        files.append(GeneratedFile(PRELUDE_FILE, prelude))
    if any(batch.is_checked for batch in batches):
        script = Path(__file__).with_name("check_object.sh").read_text("ascii")
        files.append(GeneratedFile(CHECK_FILE, script))
    return replace(
        plan, steps=tuple(_without_host_code(steps)), generated=(*plan.generated, *files)
    )


def _with_batch_inputs(step: Step, replacements: Mapping[Arg, Step | None]) -> Step:
    def swapped(args: Sequence[_A]) -> Iterator[_A | File]:
        for arg in args:
            if arg not in replacements:
                yield arg
            elif batch := replacements[arg]:
                yield batch.output

    return replace(step, flags=tuple(swapped(step.flags)), inputs=tuple(swapped(step.inputs)))


def _without_host_code(steps: Sequence[Step]) -> Iterator[Step]:
    """Make host objects order-only inputs of a device link, so that edits do not repeat it."""
    members = {step.output: step.inputs for step in steps if step.action == "archive"}
    on_host = {step.output for step in steps if step.tool in (CXX, CC)}
    for step in steps:
        if step.action == "device-link":
            objects = (member for file in step.inputs for member in members.get(file, (file,)))
            device = tuple(file for file in objects if file not in on_host)
            step = replace(step, inputs=device, order_only=step.inputs)
        yield step


def _compile(batch: UnityBatch, paths: UnityPaths) -> tuple[Step, GeneratedFile]:
    first = batch.steps[0]
    sources = tuple(step.source for step in batch.steps if step.source)
    suffix = "cu" if sources[0].language == "cuda" else "cpp"
    unity_file = File("build", f"{UNITY_FOLDER}/{batch.name}.{suffix}")
    output = batch.output
    generated = tuple(file for file in first.inputs if file != first.translation_unit)
    tool, options = first.tool, first.flags
    if batch.host_options is not None:
        tool, options = CXX, ("-x", "c++", "-include", PRELUDE_FILE, *batch.host_options)
        generated = (PRELUDE_FILE, *generated)
    if paths.include_prefix and paths.has_prefix_map:  # __FILE__ keeps its value
        keep_names = f"-fmacro-prefix-map={paths.include_prefix}="
        options += (f"-Xcompiler={keep_names}" if tool == NVCC else keep_names,)
    if tool == NVCC and any(batch.renames):  # so that the check sees the names in device code
        options += ("-Xfatbin=-compress=false",)
    check: tuple[Arg, ...] = ()
    if batch.is_checked:
        registration = "8" if tool == NVCC else "0"
        allowed = "any" if batch.runs_at_start else registration
        check = ("sh", CHECK_FILE, Var("NM"), Var("OBJCOPY"), output, allowed)
        generated = (*generated, CHECK_FILE)
    inputs = (*(step.translation_unit for step in batch.steps), unity_file, *generated)
    step = Step(
        "compile",
        first.artifact,
        tool,
        options,
        output,
        inputs,
        operands=("-c", unity_file, "-o", output),
        depfile=File("build", f"{UNITY_FOLDER}/{batch.name}.d"),
        unity_sources=sources,
        order_only=first.order_only and tuple(dict.fromkeys((*inputs, *first.order_only))),
        post_argv=check,
    )
    lines = [_STREAMS_FIRST] if batch.is_checked else []
    members = zip(sources, batch.renames, batch.own_macros, strict=True)
    for index, (source, names, macros) in enumerate(members):
        lines += [f"#define {name} {name}{RENAME_SUFFIX}{index:03}" for name in names]
        lines.append(f'#include "{posixpath.join(paths.back, paths.source(source.path))}"')
        lines += [f"#undef {name}" for name in (*names, *macros)]
    for macro in batch.assumes:
        lines += (f"#ifdef {macro}", f"#error this batch needs {macro} to be undefined", "#endif")
    return step, GeneratedFile(unity_file, "".join(f"{line}\n" for line in lines))
