"""Finds the variables of a component's public headers that its users would not share with it.

Sharing them all is no remedy: two components with copies of one header must each keep their own.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cubuild.backends.results import Built
from cubuild.codegen.gpu_coder.declarations import ON_DEVICE, split_declarations
from cubuild.codegen.gpu_coder.recognition import is_generated_text
from cubuild.packaging.headers import PublicHeaders
from cubuild.plan.model import Product, Var
from cubuild.toolchain.model import bind_variables
from cubuild.util import process
from cubuild.util.settings import Settings

# A row of `nm --format=sysv` for a variable of inline code that is no constant.
_STATE = re.compile(r"(?m)^(.*?) *\|\w+\| *[uVW] *\|.*\|\.t?(?:bss|data(?!\.rel\.ro))")
_AFTER_NAME = re.compile(r"[(<\[].*")


def warn_of_private_state(
    build: Built, libraries: Sequence[Product], headers: PublicHeaders, settings: Settings
) -> None:
    artifacts = build.project.file.artifacts
    for library in (each for each in libraries if artifacts[each.artifact].gpu_coder):
        name = library.artifact
        declared = {
            each.name
            for path in headers.of[name]
            if not is_generated_text(path, headers.files[path])
            for each in split_declarations(headers.files[path])
            if each.is_function or ON_DEVICE.isdisjoint(each.head)
        }
        hidden = _hidden_state(build, library, settings) if declared else ()
        if found := sorted({each for each in hidden if not declared.isdisjoint(_scopes(each))}):
            settings.reporter.warning(
                f"users of '{name}' get their own copies of the variables of {', '.join(found)}; "
                f"to share them, add the names to artifacts.{name}.exports, or else leave their "
                "header out of package.headers"
            )


def _hidden_state(build: Built, library: Product, settings: Settings) -> set[str]:
    nm = bind_variables(build.require_toolchain())[Var("NM")]

    def state_of(*files: Path) -> set[str]:
        command = [*nm, "-gC", "--defined-only", "--format=sysv", *map(str, files)]
        found = _STATE.findall(process.run(command, env=settings.environ).stdout)
        return {_AFTER_NAME.sub("", each) for each in found}

    steps = (step for step in build.plan.steps if step.artifact == library.artifact)
    objects = (build.folder / step.output.path for step in steps if step.depfile)
    return state_of(*objects) - state_of(build.folder / library.output.path)


def _scopes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition("::")[0]
