"""What packages.yaml says to fetch for a toolkit or a compiler, and how to lay it out."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec

from cubuild.deps.sources.conda import SUBDIRS
from cubuild.deps.sources.model import Request, SourceKind
from cubuild.targets.model import Target
from cubuild.targets.tables import Row, cuda_releases, numbers, read_table

_TARGET_DIRS = {
    "linux-x86_64": "x86_64-linux",
    "linux-aarch64": "aarch64-linux",
    "linux-sbsa": "sbsa-linux",
}


class Group(Row, frozen=True):
    source: SourceKind
    specs: tuple[str, ...]
    cpu: str | None = None
    glibc: str = "2.17"
    omit: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    move: dict[str, str] = msgspec.field(default_factory=dict)

    def request(self, build_cpu: str) -> Request:
        return Request(self.source, self.specs, self.cpu or build_cpu, self.glibc, self.omit)


class Recipe(Row, frozen=True):
    name: str
    packages: tuple[Group, ...]
    write: dict[str, str] = msgspec.field(default_factory=dict)
    append: dict[str, str] = msgspec.field(default_factory=dict)
    strip: tuple[str, ...] = ()
    cxx: str = ""
    note: str = ""


def host_toolkits() -> Mapping[str, str]:
    """The toolkit for each CUDA release that can be fetched for this machine, best first."""
    return msgspec.convert(_table()["host"], dict[str, str])


def toolkit_recipe(name: str, target: Target, build_cpu: str) -> Recipe:
    return _recipe(name, _table()["toolkits"][name], target, build_cpu)


def compiler_recipe(name: str, target: Target, build_cpu: str) -> Recipe:
    return _recipe(name, _table()["compilers"][name][build_cpu], target, build_cpu)


def target_dir(target: Target) -> str:
    return _TARGET_DIRS[target.platform]


def conda_triple(target: Target) -> str:
    return f"{target.cpu}-conda-linux-gnu"


@cache
def _table() -> Any:
    return read_table("packages")


def _recipe(name: str, row: Any, target: Target, build_cpu: str) -> Recipe:
    assert target.cuda
    # A release that the table lacks accepts at least what the one before it did.
    earlier = [r for r in cuda_releases() if numbers(r) <= numbers(target.cuda)]
    values = {
        "build_conda": SUBDIRS[build_cpu],
        "cpu": target.cpu,
        "conda": SUBDIRS[target.cpu],
        "triple": conda_triple(target),
        "target_dir": target_dir(target),
        "cuda": target.cuda,
        "gcc": cuda_releases()[(earlier or list(cuda_releases())[:1])[-1]].gcc,
        "glibc": target.abi.glibc or "2.17",
    }
    return msgspec.convert({"name": name, **_filled(row, values)}, Recipe)


def _filled(node: Any, values: Mapping[str, str]) -> Any:
    if isinstance(node, dict):
        return {_filled(key, values): _filled(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [_filled(item, values) for item in node]
    return re.sub(r"\{([a-z_]+)\}", lambda match: values[match[1]], node)
