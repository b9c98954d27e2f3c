"""Finds the variables of a component's public headers that its users would not share with it.

Sharing them all is no remedy: two components with copies of one header must each keep their own.
"""

import re
from collections.abc import Iterator, Sequence

from cubuild.backends.results import Built
from cubuild.codegen.gpu_coder.declarations import ON_DEVICE, split_declarations
from cubuild.codegen.gpu_coder.recognition import is_generated_text
from cubuild.packaging.headers import PublicHeaders
from cubuild.plan.model import Product, Var
from cubuild.toolchain.model import bind_variables
from cubuild.util import process
from cubuild.util.settings import Settings

# A row of `nm --format=sysv` for a hidden variable of inline code, which has its own section.
_STATE = re.compile(
    r"(?m)^(.*?) *\|\w+\| *[bd] *\|.*\|\.t?(?:bss|data)\.(?!rel\.ro|rel(?:\.local)?$)"
)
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
            if "static" not in each.head and (each.is_function or ON_DEVICE.isdisjoint(each.head))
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
    steps = (step for step in build.plan.steps if step.artifact == library.artifact)
    joined = (str(build.folder / step.output.path) for step in steps if step.action == "isolate")
    listed = process.run([*nm, "-C", "--format=sysv", *joined], env=settings.environ).stdout
    return {_AFTER_NAME.sub("", each) for each in _STATE.findall(listed)}


def _scopes(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition("::")[0]
