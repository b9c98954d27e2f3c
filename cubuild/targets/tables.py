"""The tables under toolchains/, as frozen values."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
import yaml

from cubuild.base.files import shipped
from cubuild.targets.model import Abi, Platform


class Row(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An entry of a table, in which a misspelt key is an error."""


class Board(Row, frozen=True):
    title: str
    chip: str
    sm: str
    jetpack: str
    aliases: tuple[str, ...] = ()


class Cross(Row, frozen=True):
    toolkit: str
    compiler: str


class JetPack(Row, frozen=True):
    releases: dict[str, str]
    boards: tuple[str, ...]
    platform: Platform
    cuda: str
    gcc: str
    abi: Abi
    cudnn: str | None = None
    tensorrt: str | None = None
    cross: Cross | None = None


class Cuda(Row, frozen=True):
    releases: tuple[str, ...]
    sms: tuple[str, ...]
    gcc: str
    std: str
    sonames: tuple[str, ...]


class System(Row, frozen=True):
    sonames: tuple[str, ...]
    cudnn: tuple[str, ...]
    tensorrt: tuple[str, ...]
    standards: dict[str, str]


def read_table(name: str) -> Any:
    """Every scalar is text, so that 12.10 is not 12.1."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    return yaml.load((shipped("toolchains") / f"{name}.yaml").read_bytes(), loader)


@cache
def boards() -> Mapping[str, Board]:
    return msgspec.convert(read_table("boards"), dict[str, Board])


@cache
def jetpacks() -> Mapping[str, JetPack]:
    """By version, oldest first."""
    rows = msgspec.convert(read_table("jetpacks"), list[JetPack])
    return {release: row for row in rows for release in row.releases}


@cache
def cuda_releases() -> Mapping[str, Cuda]:
    """By major.minor, oldest first."""
    rows = msgspec.convert(read_table("cuda"), list[Cuda])
    return {release: row for row in rows for release in row.releases}


@cache
def system() -> System:
    return msgspec.convert(read_table("system"), System)


def numbers(version: str) -> tuple[int, ...]:
    """A key that orders versions and SMs."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", version))


def release_of(version: str) -> str:
    """12.6 for 12.6.85."""
    return ".".join(version.split(".")[:2])
