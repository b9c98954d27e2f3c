"""Narrows a build to named artifacts.

The plan stays whole, so each output is the same as in a full build, and the others are kept.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from cubuild.plan.model import File, Plan, Step
from cubuild.project.conditions import not_built_problem
from cubuild.project.model import Project
from cubuild.util.errors import InputError, Problem, did_you_mean
from cubuild.util.graph import reachable


def check_goals(project: Project, names: Sequence[str]) -> None:
    artifacts = project.as_written.file.artifacts
    if unknown := [name for name in names if name not in artifacts]:
        raise InputError(*(_unknown_problem(project, name) for name in unknown))


def with_goals(project: Project, plan: Plan, names: Sequence[str], label: str) -> Plan:
    """Return the plan that builds these artifacts and those that they use; with none, all."""
    planned = {product.artifact for product in plan.products}
    planned.update(build.artifact for build in plan.cmake)
    if absent := [name for name in names if name not in planned]:
        raise InputError(*(not_built_problem(project, name, label) for name in absent))
    artifacts = project.file.artifacts
    goals = reachable(names, lambda name: filter(planned.__contains__, artifacts[name].uses))
    last = set(goals).difference(*(artifacts[name].uses for name in goals))
    checks = (step for each in plan.products if each.artifact in last for step in each.own_checks)
    return replace(plan, steps=(*plan.steps, *checks), goals=frozenset(goals))


def goal_outputs(plan: Plan) -> list[File]:
    """Return the goals' own files, and their checks, unless those need another artifact."""
    files = [file for product in plan.wanted_products for file in product.files]
    others = {product.output for product in plan.products}.difference(files)
    checks = (step for step in plan.steps if step.action == "check")
    files += (s.output for s in plan.steps if s.action == "compare" and s.artifact in plan.goals)
    files += (build.manifest for build in plan.wanted_cmake)
    return [*files, *(step.output for step in checks if others.isdisjoint(step.inputs))]


def needed_steps(plan: Plan) -> Sequence[Step]:
    if not plan.goals:
        return plan.steps
    inputs = {step.output: (*step.inputs, *step.order_only) for step in plan.steps}
    needed = set(reachable(goal_outputs(plan), lambda file: inputs.get(file, ())))
    return [step for step in plan.steps if step.output in needed]


def _unknown_problem(project: Project, name: str) -> Problem:
    remedy = did_you_mean(name, project.as_written.file.artifacts)
    if name in project.file.targets:
        remedy = f"name a target with --target {name}"
    return Problem(f"there is no artifact '{name}'", remedy)
