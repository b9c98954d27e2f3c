"""Refuses, by name, the text that the tools would misread or run."""

import re
from collections.abc import Iterator, Mapping, Sequence

from cubuild.base.errors import InputError, Problem
from cubuild.plan.defines import lift_defines
from cubuild.plan.model import Product
from cubuild.project.model import ArtifactFiles, Project

# nvcc puts paths between double quotes in a shell command, and splits its own arguments at commas.
LIVE_IN_QUOTES = '$`"\\\n\r'
_NOT_IN_CUDA_SOURCE = LIVE_IN_QUOTES + ","
_NOT_IN_CUDA_INCLUDE = _NOT_IN_CUDA_SOURCE + "'"
# Other flags reach that shell with no quotes at all.
_NOT_IN_CUDA_FLAG = re.compile(r"""[$`"'\\\n\r;&|<>(){}#]""")


def check_safety(project: Project, files: Mapping[str, ArtifactFiles]) -> None:
    artifacts = project.file.artifacts
    if not any(source.language == "cuda" for each in files.values() for source in each.sources):
        return
    problems = []
    for name, artifact in artifacts.items():
        # In a project with CUDA any object may meet the device link, and any folder be inherited.
        for source in files[name].sources:
            if bad := first_of(_NOT_IN_CUDA_SOURCE, source.path):
                where = project.locate("artifacts", name, "sources")
                problems.append(Problem(cannot_take(source.path, bad), "rename it", where))
        for index, folder in enumerate(artifact.include):
            if bad := first_of(_NOT_IN_CUDA_INCLUDE, folder):
                where = project.locate("artifacts", name, "include", index)
                problems.append(Problem(cannot_take(folder, bad), "rename it", where))
        problems += _flag_problems(project, name)
    if problems:
        raise InputError(*problems)


def check_data(project: Project, products: Sequence[Product]) -> None:
    """Data lies beside the programs, so no two things may want the same place there."""
    places = {product.output.path: f"the program '{product.artifact}'" for product in products}
    problems = []
    for product in products:
        for copy in product.data:
            top = "/".join(copy.output.path.split("/")[:2])
            first = places.get(top) or places.setdefault(copy.output.path, copy.source.path)
            if first != copy.source.path:
                message = f"{copy.source.path} and {first} would both need {top}"
                where = project.locate("artifacts", product.artifact, "data")
                problems.append(Problem(message, "rename one of them", where))
    if problems:
        raise InputError(*problems)


def first_of(characters: str, text: str) -> str | None:
    return next((character for character in characters if character in text), None)


def cannot_take(path: str, character: str) -> str:
    return f"nvcc cannot take the {character!r} in the path {path!r}"


def _flag_problems(project: Project, name: str) -> Iterator[Problem]:
    flags, _ = lift_defines(project.file.artifacts[name].flags.cuda)
    for flag in flags:
        if bad := _NOT_IN_CUDA_FLAG.search(flag):
            yield Problem(
                f"nvcc would hand the {bad[0]!r} in the flag {flag!r} to a shell",
                "write it without that character; put macros under `defines`, which takes any text",
                project.locate("artifacts", name, "flags", "cuda"),
            )
