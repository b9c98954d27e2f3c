"""Decides the flags of every compile."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cubuild.plan import lto, mex
from cubuild.plan.artifact import ArtifactPlan
from cubuild.plan.flag_parser import TO_HOST_COMPILER, with_values
from cubuild.plan.model import (
    CC,
    CXX,
    NVCC,
    Arg,
    File,
    GeneratedFile,
    Step,
    Var,
    cflags_of,
    code_flags_of,
)
from cubuild.plan.nvcc_quoting import extract_defines, place_defines
from cubuild.project.model import Language
from cubuild.project.sources import is_assembly
from cubuild.targets.tables import known_libraries

_DEPFILE_FLAG = re.compile(r"-MMD|-MP|-Wp,-M?MD,[^,]*")


def compile_steps(part: ArtifactPlan) -> tuple[tuple[Step, ...], list[GeneratedFile]]:
    """Return a step for each source, and the headers for defines that cannot be options."""
    artifact = part.artifact
    mode, extension = (artifact.kind, artifact.kind) if part.is_compiled_whole else ("c", "o")
    languages = dict.fromkeys(source.language for source in part.sources)
    by_language = {language: _compile_flags(language, part) for language in languages}
    steps = []
    for source in part.sources:
        flags, headers = by_language[source.language]
        file, stem = File("project", source.path), _object_stem(part.name, source.path)
        output = File("build", f"{stem}.{extension}")
        inputs = (file, *(header.output for header in headers))
        # The clash check tells a program's generated code from the rest by its objects.
        may_batch = not part.exposed or part.is_exposed(source)
        batch = source.batch if artifact.batch is None else artifact.batch and may_batch
        step = Step(
            "compile",
            part.name,
            tool={"cuda": NVCC, "cxx": CXX}.get(source.language, CC),
            flags=flags,
            operands=(f"-{mode}", file, "-o", output),
            output=output,
            inputs=inputs,
            # The assembler tells which sources embed a kernel, so an edit repeats only those.
            order_only=(*inputs, *part.kernels) if part.kernels else (),
            source=replace(source, batch=batch),
            depfile=File("build", f"{stem}.d"),
        )
        steps.append(step)
    return tuple(steps), [header for _, headers in by_language.values() for header in headers]


def _compile_flags(
    language: Language, part: ArtifactPlan
) -> tuple[tuple[Arg, ...], list[GeneratedFile]]:
    artifact = part.artifact
    given = {"cuda": artifact.flags.cuda, "cxx": artifact.flags.cxx}.get(language, artifact.flags.c)
    usable = lto.without_device_lto_flags(_without_depfiles(given))
    if language == "assembler":
        user_flags, text = [*extract_defines(usable)[0]], ""
    else:
        user_flags, text = place_defines(artifact.defines, usable, nvcc=language == "cuda")
    header = part.scratch(f"defines_{language}.h")
    flags: tuple[Arg, ...] = (
        *_default_flags(language, part, given),
        *(("-include", header) if text else ()),
        *part.kernel_folders("-I"),  # which the assembler gets too
        *(File("project", folder, "-I") for folder in part.usage.include),
        *(File("project", f, "-I") for each in part.usage.prebuilt for f in each.include),
        *(mex.compile_options(part.mex_host, language) if part.mex_host else ()),
        *map(cflags_of, part.usage.libraries),
        *_host_variables(language, part),
        *user_flags,  # after the libraries' own defines, which they override
        *lto.compile_flags(language, part, user_flags),
    )
    return flags, [GeneratedFile(header, text)] if text else []


def _without_depfiles(flags: Sequence[str]) -> list[str]:
    """Drop the flags from a Makefile that would cut short, pad or divert the list of headers."""
    pairs = with_values(flags, TO_HOST_COMPILER.__contains__)
    kept = (pair for pair in pairs if not _DEPFILE_FLAG.fullmatch(pair[1] or pair[0]))
    return [word for pair in kept for word in pair if word]


def _default_flags(language: Language, part: ArtifactPlan, given: Sequence[str]) -> list[Arg]:
    flags: list[Arg] = ["-g"] if part.debug else []
    if is_assembly(language):
        # .include and .incbin start from the project folder, which a bundle moves.
        top = File("project", ".", "-Wa,-I")
        return ["-x", language, *flags, "-fPIC", "-Wa,--noexecstack", top]
    # nvcc refuses or warns about a second value, so the user's own replaces ours.
    if not any(flag.startswith(("-O", "--optimize")) for flag in given):
        flags.append("-O0" if part.debug else "-O3")
    std = part.artifact.std
    if std and language != "c" and not any(flag.startswith(("-std", "--std")) for flag in given):
        flags.append(f"-std={std}")
    if language != "cuda":
        return ["-x", "c++" if language == "cxx" else "c", *flags, "-fPIC"]
    flags += ["-G"] * part.debug + ["-rdc=true"] * part.rdc
    return ["-x", "cu", Var(part.traits.gencode), *flags, "-Xcompiler=-fPIC"]


def _host_variables(language: Language, part: ArtifactPlan) -> list[Var]:
    """Return the variables whose options are for the host compiler, also behind nvcc."""
    known, libraries = known_libraries(), part.usage.libraries
    variables = [code_flags_of(n) for n in libraries if n not in known or known[n].is_from_system]
    if part.interface:
        # Outside its COMDAT group, a unique symbol clashes with its other copies.
        variables.append(Var("WEAK_STATICS"))
    return [] if is_assembly(language) else [Var(v.name, language == "cuda") for v in variables]


def _object_stem(artifact: str, source: str) -> str:
    # Underscores are doubled only in names that could be mistaken for "..", "/" or a drive.
    names = {"..": "_up", "": "_root"}
    parts = [
        names.get(part, "_" + part if part.startswith("_") else part.removesuffix(":"))
        for part in source.split("/")
    ]
    return f"obj/{artifact}/{'/'.join(parts)}"
