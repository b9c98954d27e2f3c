"""Refuses a step that reads one of the project's own products which may not be up to date."""

import os
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from cubuild.plan.model import File, Plan, Step
from cubuild.util.errors import InputError, Problem
from cubuild.util.graph import reachable


class ProductReadCheck:
    def __init__(self, root: Path, plan: Plan, build_dir: str = "") -> None:
        """`build_dir` is the folder that is being built. A bundle has none."""
        self._root, self._plan, self._build_dir = str(root), plan, build_dir
        self._real = cache(os.path.realpath)

    def check(self, step: Step, read: Iterable[str]) -> None:
        """`read` are absolute, or relative to the project."""
        kernels = step.kernel_names
        for path in read:
            if kernels and os.path.normpath(path) in kernels:
                message = f"'{step.artifact}' embeds {path}, which hides the artifact that it uses"
                raise InputError(Problem(message, "rename or delete that file"))
            if (made := self._made_by_a_build(path)) and not self._is_ready(step, *made):
                message = f"'{step.artifact}' reads {'/'.join(made)}, which may be out of date"
                raise InputError(Problem(message, self._remedy(step, made[1])))

    def _made_by_a_build(self, path: str) -> tuple[str, str] | None:
        """Return a file's build folder, and its path in there."""
        if os.path.isabs(path) and "/build/" not in path and not path.startswith(self._root):
            return None  # most are the toolchain's, and following their links would slow an edit
        top, real = self._real(f"{self._root}/build"), self._real(os.path.join(self._root, path))
        name, _, inside = real.removeprefix(f"{top}/").partition("/")
        if not (name and inside.startswith(("bin/", "lib/", "obj/"))):
            return None
        is_ours = f"build/{name}" == self._build_dir or os.path.isfile(f"{top}/{name}/obj/.state")
        return (f"build/{name}", inside) if is_ours else None

    def _is_ready(self, step: Step, folder: str, path: str) -> bool:
        file, needs = File("build", path), (*step.inputs, *step.order_only)
        if folder != self._build_dir:
            return False
        if file not in self._needs or file in needs:
            return True
        return file in reachable(needs, lambda each: self._needs.get(each, ()))

    @cached_property
    def _needs(self) -> dict[File, tuple[File, ...]]:
        return {step.output: (*step.inputs, *step.order_only) for step in self._plan.steps}

    def _remedy(self, step: Step, path: str) -> str:
        product = next((each for each in self._plan.products if each.output.path == path), None)
        if product and (product.traits.is_device_code or product.traits.is_library):
            uses = f"list '{product.artifact}' under `uses` of '{step.artifact}'"
            if step.action == "link" and product.traits.is_library:
                return f"{uses}, in place of its path"
            if product.traits.is_device_code:
                return f'{uses}, and embed it with .incbin "{os.path.basename(path)}"'
        return "read a copy outside build/, or make the file with a generator"
