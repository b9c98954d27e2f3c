"""Link-time optimisation (LTO), from `lto` or from the user's own -flto and -dlto.

Objects keep their machine code beside the intermediate code wherever another link may take them,
or clashes.sh may compare them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from cubuild.plan.artifact import ArtifactPlan
from cubuild.plan.model import Arg, Var
from cubuild.project.model import Artifact, ArtifactFiles, Language, Project
from cubuild.project.sources import is_assembly

# nvcc refuses these beside a -gencode for machine code, so cubuild spells them its own way.
_DEVICE_FLAGS = ("-dlto", "--dlink-time-opt", "-lto", "--lto")
_DEVICE_DEBUG = ("-G", "--device-debug")  # nvcc refuses LTO with these

LTO_GENCODE = Var("LTO_GENCODE")


def with_rdc_for_lto(project: Project, files: Mapping[str, ArtifactFiles]) -> Project:
    """Device LTO needs relocatable code. Debug builds get it too, so the same sources link."""
    artifacts = dict(project.file.artifacts)
    for name, artifact in artifacts.items():
        has_cuda = any(source.language == "cuda" for source in files[name].sources)
        if has_cuda and _asks_for_device_lto(artifact) and artifact.traits.linker != "none":
            artifacts[name] = structs.replace(artifact, rdc=True)
    return replace(project, file=structs.replace(project.file, artifacts=artifacts))


def without_device_lto_flags(flags: Sequence[str]) -> tuple[str, ...]:
    return tuple(flag for flag in flags if flag not in _DEVICE_FLAGS)


def compile_flags(language: Language, part: ArtifactPlan, given: Sequence[str]) -> list[Arg]:
    """Return the options that follow the user's own, which are `given`."""
    has_own = any("-flto" in flag for flag in given)
    if language == "cuda":
        # nvcc embeds device code under one assembler label in every file, and LTO would merge them.
        host = ["-Xcompiler=-fno-lto"] if has_own else []
        return [LTO_GENCODE, *host] if _has_device_lto(part) else [*host]
    if part.interface:
        return ["-fno-lto"] if has_own else []  # objcopy cannot hide a name in bytecode
    flags: list[Arg] = []
    if not has_own:
        if not _has_host_lto(part) or is_assembly(language):
            return []
        flags.append("-flto")
    # With machine code beside the bytecode, ar, nm, objcopy and the audit need no plugin.
    return [*flags, "-ffat-lto-objects"] if part.traits.is_archive or part.is_compared else flags


def link_flags(part: ArtifactPlan) -> list[Arg]:
    return [Var("LTO_LINK_FLAGS")] if any(map(_has_host_lto, (part, *part.absorbed))) else []


def device_link_flags(part: ArtifactPlan) -> list[Arg]:
    linked = (part, *(used for used in part.absorbed if not used.is_sealed))
    return [Var("DEVICE_LTO_FLAGS")] if any(map(_has_device_lto, linked)) else []


def _has_host_lto(part: ArtifactPlan) -> bool:
    return part.artifact.lto and not part.debug


def _has_device_lto(part: ArtifactPlan) -> bool:
    is_debug = part.debug or any(flag in _DEVICE_DEBUG for flag in part.artifact.flags.cuda)
    is_linked = part.has_relocatable_code and not part.is_compiled_whole
    return _asks_for_device_lto(part.artifact) and is_linked and not is_debug


def _asks_for_device_lto(artifact: Artifact) -> bool:
    return artifact.lto or any(flag in _DEVICE_FLAGS for flag in artifact.flags.cuda)
