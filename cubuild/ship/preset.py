"""A bundle whose tools are already decided, so that its Makefile looks for none."""

import shlex

from cubuild.deps.model import Toolchain
from cubuild.plan.render import bind
from cubuild.ship.model import FileSet
from cubuild.ship.quoting import make_word


def with_toolchain(content: FileSet, toolchain: Toolchain, tools_id: str) -> FileSet:
    """The variables get the very values of a build here. A new `tools_id` rebuilds everything."""
    values = {variable.name: words for variable, words in bind(toolchain).items()}
    values |= {"TOOLS_ID": (tools_id,), "NVCC_LISTS_HEADERS": ("yes",)}
    lines = (f"override {name} := {' '.join(map(make_word, v))}" for name, v in values.items())
    script = f"mkdir -p obj && printf '%s\\n' {shlex.join(lines)} >obj/settings.mk\n"
    return FileSet({**content.files, "scripts/configure.sh": script.encode()}, content.folders)
