"""Explains why build.cmake failed, with the `uses` or `requires` line that is missing."""

import re

from cubuild.plan.model import CMakeBuild
from cubuild.project.model import Project
from cubuild.targets.cmake_names import common_library_for, known_library_for
from cubuild.targets.common_libraries import requires_line
from cubuild.targets.libraries import missing_uses_hint
from cubuild.targets.model import Target
from cubuild.util.errors import FailedError, Problem, did_you_mean
from cubuild.util.known_errors import diagnose

# Each pattern's group names what is missing. They apply to errors, with line breaks removed.
_PACKAGE_ERRORS = (
    r"Could NOT find (\w[\w.+-]*)",
    r'package configuration file provided by "([^"]+)"',
    r'configuration file for package "([^"]+)"',
    r"required packages were not found: - (\w[\w.+-]*)",
    r"(?:No package|Package) '([^']+)'(?: found|, required by)",
)
_FILE_ERRORS = (
    r'links to(?: target "|: )(\w[\w.+-]*::[\w.+-]+)',
    r"using the following (?:names|files): ([\w./+-]+)",
    r"they are set to NOTFOUND\..*? files: (\w+)",
)
_ERROR_BLOCK = re.compile(r"^CMake Error.*(?:\n(?!CMake |-- |\[\d).*)*", re.MULTILINE)
_OLD_PKG_CONFIG = "A required package was not found"  # the line before it has the name
_REMEDIES = {
    "has no target": "a project may skip a target whose packages it lacks",
    "makes two files": "choose one of the two targets with `cmake_targets`",
}


def cmake_failure(
    project: Project, build: CMakeBuild, target: Target, problem: str, output: str
) -> FailedError:
    """`problem` is build.cmake's text, and `output` is all that it printed."""
    problem, *targets = problem.splitlines() or ["could not be built"]
    remedy = next((text for start, text in _REMEDIES.items() if problem.startswith(start)), None)
    if targets:
        unknown = next(name for name in build.targets if name not in targets)
        remedy = f"{did_you_mean(unknown, targets)} ({remedy})"
    remedy = remedy or cmake_library_hint(output, build, target)
    where = project.locate("artifacts", build.artifact)
    message = f"the CMake project '{build.artifact}' {problem}"
    return FailedError(Problem(message, remedy or "", where), *diagnose(output))


def cmake_library_hint(output: str, build: CMakeBuild, target: Target) -> str | None:
    hint = _missing_package_hint(output, build, target)
    return hint or missing_uses_hint(output, build.artifact, build.libraries, target.requires)


def _missing_package_hint(output: str, build: CMakeBuild, target: Target) -> str | None:
    blocks = [output] if _OLD_PKG_CONFIG in output else _ERROR_BLOCK.findall(output)
    errors = " ".join(" ".join(blocks).split())
    packages = [name for pattern in _PACKAGE_ERRORS for name in re.findall(pattern, errors)]
    files = [name for pattern in _FILE_ERRORS for name in re.findall(pattern, errors)]
    required = {each.name for each in target.requires}
    for missing in (*packages, *files):
        name = missing.lower()
        if name not in required:
            name = known_library_for(missing) or common_library_for(missing) or name
        uses = f"`uses: [{name}]` to '{build.artifact}'"
        if name in build.libraries:
            continue
        if name in required or known_library_for(missing):
            return f"{missing} was not found: add {uses}"
        if common_library_for(missing):
            return f"{missing} was not found: add `requires: {{{requires_line(name)}}}`, and {uses}"
        if missing in packages:
            entry = f"requires: {{{name}: {{apt: PACKAGE}}}}"
            return f"{missing} was not found: add {entry} with its -dev package, and {uses}"
    return None
