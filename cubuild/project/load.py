"""From a folder to a checked Project."""

import os
from pathlib import Path

from msgspec import inspect

from cubuild.base.errors import InputError, Position, Problem
from cubuild.project.document import MAX_BYTES, parse_document
from cubuild.project.model import PROJECT_FILE, Project, ProjectFile
from cubuild.project.reader import Reader
from cubuild.project.rules import check_rules, with_canonical_uses

_NEAR_NAMES = ("cubuild.yml", "cubuild.YAML", "cubuild.yaml.txt", "Cubuild.yaml", "CUBUILD.yaml")


def load_project(folder: Path) -> Project:
    root = Path(os.path.realpath(folder))
    node = parse_document(_read(root), PROJECT_FILE)
    if node is None:
        remedy = "delete it and run `cubuild init`"
        raise InputError(Problem("the file is empty", remedy, Position(PROJECT_FILE)))
    reader = Reader(PROJECT_FILE)
    file = reader.read(node, inspect.type_info(ProjectFile))
    project = Project(root, with_canonical_uses(file), reader.lines)
    if problems := dict.fromkeys([*reader.problems, *check_rules(project)]):
        raise InputError(*sorted(problems, key=lambda p: (p.position and p.position.line) or 0))
    return project


def _read(root: Path) -> bytes:
    path = root / PROJECT_FILE
    try:
        if not path.is_file():
            raise InputError(_missing(root))
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        problem = Problem(f"cannot read {path}: {error.strerror}", "check its permissions")
        raise InputError(problem) from error


def _missing(root: Path) -> Problem:
    if not root.is_dir():
        return Problem(f"{root} is not a folder", f"name the folder that holds {PROJECT_FILE}")
    message = f"there is no {PROJECT_FILE} in {root}"
    if near := next((name for name in _NEAR_NAMES if (root / name).is_file()), None):
        return Problem(message, f"rename {near} to {PROJECT_FILE}")
    remedy = "run `cubuild init` to write one for the sources here"
    if above := next((each for each in root.parents if os.path.isfile(each / PROJECT_FILE)), None):
        remedy = f"add -C {above} for the project there, or {remedy}"
    return Problem(message, remedy)
