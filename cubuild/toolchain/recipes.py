"""Recipes from the tables: what to fetch for a toolkit, compiler or library, and its layout."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from cubuild.store.download import url_file_name
from cubuild.store.model import PackageRequest, SourceKind
from cubuild.store.sources.conda import CONDA_SUBDIRS
from cubuild.targets.model import SEPARATELY_VERSIONED, Requirement, Target
from cubuild.targets.requirements import jetpack_library_version
from cubuild.targets.tables import (
    PackageRoute,
    TableRow,
    cuda_releases,
    jetpacks,
    oldest_gcc_with,
    package_route_of,
    read_table,
)
from cubuild.targets.versions import major_minor, satisfies, version_tuple
from cubuild.util.cpus import CPUS
from cubuild.util.errors import InputError, Problem

_TARGET_DIRS = {
    "linux-x86_64": "x86_64-linux",
    "linux-aarch64": "aarch64-linux",
    "linux-sbsa": "sbsa-linux",
    "linux-armhf": "armv7-linux-gnueabihf",
}
_CODE_NAMES = {"ubuntu18.04": "bionic", "ubuntu20.04": "focal"}
_UBUNTU_GLIBC = {"2404": (2, 39), "2204": (2, 35), "2004": (0,)}
_SERVER_BUILD = re.compile(r"(?i)sbsa|manylinux.*\.whl$")
_OLDEST_GCC = 7  # that conda-forge has


class PackageGroup(TableRow, frozen=True):
    source: SourceKind
    specs: tuple[str, ...]
    cpu: str | None = None
    glibc: str = "2.17"
    omit: tuple[str, ...] = ()
    repository: str = ""
    versions: str = ""
    variant: str = ""
    drop: tuple[str, ...] = ()
    move: dict[str, str] = msgspec.field(default_factory=dict)

    def request(self, build_cpu: str) -> PackageRequest:
        constraints = (self.glibc, self.omit, self.repository, self.versions, self.variant)
        return PackageRequest(self.source, self.specs, self.cpu or build_cpu, *constraints)


class Recipe(TableRow, frozen=True):
    name: str
    packages: tuple[PackageGroup, ...]
    write: dict[str, str] = msgspec.field(default_factory=dict)
    link: dict[str, str] = msgspec.field(default_factory=dict)
    launch: tuple[str, ...] = ()
    cxx: str = ""
    sysroot: str = ""
    runtime_dirs: tuple[str, ...] = ()
    aliases: bool = False  # make the links that install scripts would
    stand_in: bool = False


def toolkit_recipe(
    target: Target, build_cpu: str, *, runtime: bool = True, static: bool = False
) -> Recipe | None:
    """Return the recipe for nvcc and, if `runtime`, cudart. `static` adds its archives."""
    route = package_route_of(target)
    family = _family("cudart", target, static) if runtime else None
    if not route or (runtime and not family):
        return None
    values = _placeholders(target, build_cpu)
    row = _substitute(read_table("packages")["nvcc"][route.nvcc], values)
    if family:
        values["into"] = values["target"]
        has_extras = "extras" in read_table("families")[family]["libraries"]
        extras = family if has_extras else _family("extras", target)
        assert extras
        row["packages"] += [_group(family, "cudart", values), _group(extras, "extras", values)]
    fields = {"name": f"cuda-{target.cuda}", "stand_in": _stands_in(family, route)}
    return msgspec.convert({**row, **fields}, Recipe)


def compiler_recipe(target: Target, build_cpu: str) -> Recipe:
    values = _placeholders(target, build_cpu)
    fields = {**values, "native": str(target.native).lower()}
    row = next(
        {"name": name, **row}
        for name, row in read_table("packages")["compilers"].items()
        if all(fields[key] in allowed for key, allowed in row["for"].items())
    )
    values |= row.pop("values", {})
    del row["for"]
    return msgspec.convert(_substitute(row, values), Recipe)


def pkg_config_recipe() -> Recipe:
    return msgspec.convert({"name": "pkg-config", **read_table("packages")["pkg-config"]}, Recipe)


def library_recipe(name: str, target: Target, build_cpu: str) -> Recipe | None:
    """Return None if the tables have no package of the library for this target."""
    wanted = target.requirement(name)
    if wanted.archive:
        return Recipe(name=name, packages=(_archive_group(wanted, target),), aliases=True)
    route, family = package_route_of(target), _family(name, target)
    if not route or not family:
        return None
    values, versions = _placeholders(target, build_cpu), _versions(name, target)
    own = {"into": ".", "version": versions, "major": versions.partition(".")[0]}
    group = _group(family, name, {**values, **own})
    if group["source"] != "redist":
        group["versions"] = versions
    elif name in SEPARATELY_VERSIONED and not re.fullmatch(r"[0-9]+(\.[0-9]+){2}", versions):
        message = f"NVIDIA's manifests cannot be searched for {name} {versions}"
        raise InputError(Problem(message, "name one release, such as 9.3.0", wanted.position))
    fields = {"aliases": group["source"].endswith("-apt"), "stand_in": _stands_in(family, route)}
    links = read_table("families")[family].get("links", {}).get(name, {})
    return msgspec.convert({"name": name, "packages": [group], "link": links, **fields}, Recipe)


def wheel_of(name: str, cuda: str) -> str | None:
    """Return the PyPI package that holds a library for a CUDA release."""
    family = read_table("families").get(f"wheels-{version_tuple(cuda)[0]}", {"libraries": {}})
    specs: list[str] = family["libraries"].get(name, [])
    return specs[0] if len(specs) == 1 else None


def target_dir(target: Target) -> str:
    return _TARGET_DIRS[target.platform]


def _family(name: str, target: Target, static: bool = False) -> str | None:
    if not (route := package_route_of(target)) or target.packages == "installed":
        return None
    names = (*(() if target.packages == "nvidia" else route.registries), *route.nvidia)
    for family in names:
        row = read_table("families")[family]
        if name in row["libraries"] and not (static and row.get("static") == "false"):
            return family
    return None


def _stands_in(family: str | None, route: PackageRoute) -> bool:
    return route.stand_in and family in route.registries


def _group(family: str, name: str, values: Mapping[str, str]) -> dict[str, Any]:
    row = read_table("families")[family]
    variant = row.get("variants", {}).get(name, "")
    group: dict[str, Any] = _substitute(
        {**row["group"], "specs": row["libraries"][name], "variant": variant}, values
    )
    return group


def _archive_group(wanted: Requirement, target: Target) -> PackageGroup:
    assert wanted.archive and wanted.sha256
    name = url_file_name(wanted.archive)
    if target.platform == "linux-aarch64" and _SERVER_BUILD.search(name):
        message = f"{name} is the server (SBSA) build, which has no code for {target.label}"
        raise InputError(Problem(message, "name the Tegra archive", wanted.position))
    return PackageGroup(
        source="url", specs=(name,), repository=wanted.archive, variant=wanted.sha256
    )


def _components(target: Target) -> Mapping[str, str]:
    update = jetpacks()[target.jetpack].update if target.jetpack else None
    row: Mapping[str, str] = read_table("components").get(update or target.cuda, {})
    return row


def _versions(name: str, target: Target) -> str:
    """Return the target's default version, or the `requires` range if that excludes it."""
    usual: str = _components(target).get(name, "")
    if name not in SEPARATELY_VERSIONED:
        return usual
    if target.jetpack:
        return jetpack_library_version(name, target.jetpack) or ""
    wanted = target.requirement(name).versions
    return usual if usual and satisfies(usual, wanted) else wanted


def _placeholders(target: Target, build_cpu: str) -> dict[str, str]:
    assert target.cuda
    # A release that the table lacks accepts at least what the one before it did.
    earlier = [r for r in cuda_releases() if version_tuple(r) <= version_tuple(target.cuda)]
    gcc = cuda_releases()[(earlier or list(cuda_releases())[:1])[-1]].gcc
    glibc = target.abi.glibc or "2.17"
    l4t = jetpacks()[target.jetpack].releases[target.jetpack] if target.jetpack else ""
    ubuntu = next(name for name, first in _UBUNTU_GLIBC.items() if version_tuple(glibc) >= first)
    tools = f"x86_64/{_CODE_NAMES.get(target.os or '')}" if build_cpu == "x86_64" else "common"
    return {
        **_components(target),
        "build_conda": CONDA_SUBDIRS[build_cpu],
        "build_arch": CPUS[build_cpu].debian,
        "cross": "" if build_cpu == target.cpu else f"-{target.cpu}-linux-gnu",
        "cpu": target.cpu,
        "conda": CONDA_SUBDIRS[target.cpu],
        "triple": f"{target.cpu}-conda-linux-gnu",
        "target_dir": target_dir(target),
        "target": f"targets/{target_dir(target)}",
        "cuda": target.cuda,
        "cuda_major": target.cuda.partition(".")[0],
        "dashed": target.cuda.replace(".", "-"),
        "gcc": gcc,
        "own_gcc": str(max(min(_own_gcc(target) or int(gcc), int(gcc)), _OLDEST_GCC)),
        "glibc": glibc,
        "suite": f"r{major_minor(l4t)}",
        "tools": tools,
        "distribution": f"ubuntu{ubuntu}",
        "server": target.platform.removeprefix("linux-"),
    }


def _own_gcc(target: Target) -> int | None:
    """Return the major version of the target's g++ or, failing that, of its libstdc++."""
    if target.gcc:
        return version_tuple(target.gcc)[0]
    return oldest_gcc_with(target.abi.glibcxx)


def _substitute(node: Any, values: Mapping[str, str]) -> Any:
    if isinstance(node, dict):
        return {_substitute(key, values): _substitute(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [filled for item in node if (filled := _substitute(item, values))]
    return re.sub(r"\{([a-z_]+)\}", lambda match: values[match[1]], node)
