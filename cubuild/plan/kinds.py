"""What sets the kinds of artifact apart: their files, their architectures and their limits."""

import re
from collections.abc import Iterator, Mapping

from cubuild.base.errors import InputError, Problem
from cubuild.plan.model import Var
from cubuild.project.model import Artifact, ArtifactFiles, Project

# The kinds that hold device code alone, each with the architectures that its format has room for.
DEVICE_KINDS: Mapping[str, Var] = {
    "ptx": Var("LOWEST_GENCODE"),
    "cubin": Var("ONLY_GENCODE"),
    "fatbin": Var("GENCODE"),
}

_FUNCTION_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")


def architectures(artifact: Artifact) -> Var:
    return DEVICE_KINDS.get(artifact.kind, Var("GENCODE"))


def check_kinds(project: Project, files: Mapping[str, ArtifactFiles]) -> None:
    problems: list[Problem] = []
    for name, artifact in project.file.artifacts.items():
        if artifact.kind in DEVICE_KINDS:
            problems += _device_problems(project, name, files[name])
        if artifact.kind == "mex" and not _FUNCTION_NAME.fullmatch(name):
            message = f"a MEX file is called by its name, and '{name}' is no function name"
            remedy = "start with a letter, and use up to 63 letters, digits and underscores"
            problems.append(Problem(message, remedy, project.locate("artifacts", name)))
        if artifact.kind != "mex" and artifact.mex_for:
            where = project.locate("artifacts", name, "mex_for")
            problems.append(Problem("mex_for is only for `kind: mex`", "remove it", where))
    if problems:
        raise InputError(*problems)


def _device_problems(project: Project, name: str, files: ArtifactFiles) -> Iterator[Problem]:
    artifact = project.file.artifacts[name]
    where = project.locate("artifacts", name, "sources")
    if other := next((each.path for each in files.sources if each.language != "cuda"), None):
        yield Problem(
            f"'{name}' is a {artifact.kind} file, which holds only device code, "
            f"but {other} is no CUDA source",
            "leave it out with `exclude`, or name it under `as_cuda`",
            where,
        )
    elif artifact.kind == "ptx" and len(files.sources) > 1:
        yield Problem(
            f"PTX cannot be linked, so '{name}' takes one source, not {len(files.sources)}",
            "give each source an artifact, #include them all in one, or use `kind: fatbin`",
            where,
        )
    if artifact.flags.link:
        yield Problem(
            f"'{name}' is a {artifact.kind} file, which the host linker never sees",
            "remove `flags.link`",
            project.locate("artifacts", name, "flags", "link"),
        )
