"""Turns a project into a plan. compile_steps.py and link_steps.py decide every flag."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from cubuild.plan import isolation, mex
from cubuild.plan.artifact import ArtifactPlan, plan_artifact
from cubuild.plan.artifact_checks import check_data_collisions, check_kinds
from cubuild.plan.cmake import plan_cmake
from cubuild.plan.compile_steps import compile_steps
from cubuild.plan.dependencies import usage_requirements
from cubuild.plan.link_steps import link_steps, trial_link
from cubuild.plan.lto import with_rdc_for_lto
from cubuild.plan.model import (
    CMakeBuild,
    Copy,
    File,
    GeneratedFile,
    Plan,
    Prebuilt,
    Product,
    Step,
    shipped_script,
)
from cubuild.plan.nvcc_quoting import check_nvcc_safe
from cubuild.plan.symbol_checks import (
    CHECK_SCRIPT,
    CLASH_SCRIPT,
    clash_checks,
    undefined_symbol_checks,
)
from cubuild.project.model import ArtifactFiles, Project
from cubuild.targets.model import Library


def make_plan(
    project: Project,
    files: Mapping[str, ArtifactFiles],
    catalogue: Mapping[str, Library],
    *,
    debug: bool = False,
    mex_host: mex.MexHost = "matlab",
    interfaces: Mapping[str, isolation.ComponentInterface] | None = None,
    prebuilt: Mapping[str, Prebuilt] | None = None,
) -> Plan:
    """Return the plan. It reads none of the project's files and needs no toolchain."""
    check_nvcc_safe(project, files)
    check_kinds(project, files)
    project = with_rdc_for_lto(project, files)
    usages = usage_requirements(project, catalogue, prebuilt or {})
    used = {name for usage in usages.values() for name in (*usage.used, *usage.kernels)}
    parts: dict[str, ArtifactPlan] = {}
    generated: list[GeneratedFile] = []
    products: list[Product] = []
    cmake: list[CMakeBuild] = []
    for name, usage in usages.items():
        artifact, sources = project.file.artifacts[name], files[name].sources
        data = tuple(map(_data_copy, files[name].data))
        data += tuple(copy for each in usage.prebuilt for copy in each.copies)
        if artifact.traits.is_cmake:
            cmake.append(plan_cmake(name, artifact, usage, data, debug))
            continue
        dependencies = tuple(parts[dependency] for dependency in usage.used)
        part = ArtifactPlan(name, artifact, sources, usage, dependencies, name in used, debug)
        part = replace(part, kernels=tuple(parts[each].embeddable for each in usage.kernels))
        part = plan_artifact(part, mex_host, (interfaces or {}).get(name))
        compiles, headers = compile_steps(part)
        parts[name] = replace(part, compiles=compiles)
        generated += headers
        if part.mex_host:
            source = mex.api_version_source(part.mex_host, part.artifact)
            generated.append(GeneratedFile(part.mex_version_source, source))
        trial = trial_link(parts[name])
        products.append(
            Product(
                name,
                artifact.kind,
                part.product,
                usage.include,
                data,
                usage.prebuilt,
                trial,
                part.symlink,
                own_checks=tuple(clash_checks(parts[name]) if part.is_used else ()),
                has_include=_has_include(project, name),
            )
        )
    check_data_collisions(project, products)
    steps = _ordered_steps([*parts.values()])
    steps += [*undefined_symbol_checks(parts, steps)]
    generated += _scripts(project, parts, [*steps, *(s for p in products for s in p.own_checks)])
    libraries = dict.fromkeys(name for usage in usages.values() for name in usage.libraries)
    plan = Plan((*steps,), (*generated,), (*products,), (*libraries,), project.file.name)
    return replace(plan, cmake=tuple(cmake))


def _has_include(project: Project, name: str) -> bool:
    """Return whether the user gave it a folder of the project, apart from what `gpu_coder` adds."""
    artifact, written = project.file.artifacts[name], project.as_written.file.artifacts.get(name)
    folders = map(PurePath, (written if written and written.gpu_coder else artifact).include)
    return any(not each.is_absolute() or each.is_relative_to(project.root) for each in folders)


def _ordered_steps(parts: Sequence[ArtifactPlan]) -> list[Step]:
    if not any(part.interface for part in parts):
        return [step for part in parts for step in (*part.compiles, *link_steps(part, parts))]
    # A component can be isolated only after its users are compiled.
    compiles = [step for part in parts for step in part.compiles]
    return compiles + [step for part in parts for step in link_steps(part, parts)]


def _scripts(
    project: Project, parts: Mapping[str, ArtifactPlan], steps: Sequence[Step]
) -> Iterator[GeneratedFile]:
    actions = {step.action for step in steps}
    if "compare" in actions:
        yield shipped_script(CLASH_SCRIPT)
    if "list-symbols" in actions:
        yield shipped_script(isolation.SCRIPT)
    for name, part in parts.items():
        if part.interface:
            users = (user for user in parts.values() if user is part or name in user.usage.used)
            linked = [used for user in users for used in user.dependencies if used is not part]
            others = [used.interface for used in linked if used.interface]
            meets_libraries = len(others) < len(linked)
            options = part.artifact.exports, others, part.traits.is_archive, meets_libraries
            rules = isolation.rules(project.file.name, name, part.interface, *options)
            yield GeneratedFile(part.scratch("interface.txt"), rules)
            if part.dynamic_list:
                yield GeneratedFile(part.dynamic_list, isolation.dynamic_list(part.interface))
        elif part.exposed:
            rules = isolation.rules(project.file.name, name, part.exposed, ["*"], [], False, True)
            yield GeneratedFile(part.scratch("interface.txt"), rules)
    if "check" in actions:
        yield CHECK_SCRIPT


def _data_copy(path: str) -> Copy:
    """Return the copy that puts a data file beside the programs."""
    inside = posixpath.basename(path) if posixpath.isabs(path) else path
    while inside.startswith("../"):
        inside = inside.removeprefix("../")
    return Copy(File("project", path), File("build", f"bin/{inside}"))
