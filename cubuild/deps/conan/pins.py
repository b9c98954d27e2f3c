"""The lock's `conan` section: for each target, the revision of every recipe."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, field

from cubuild.deps import lock
from cubuild.targets.model import Requirement

SECTION = "conan"
_LOCKFILE_VERSION = "0.5"


class Pins(Struct, frozen=True, omit_defaults=True):
    """Apart from `asked`, these are the keys of Conan's own lockfile."""

    asked: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()
    python_requires: tuple[str, ...] = ()
    overrides: dict[str, tuple[str | None, ...]] = field(default_factory=dict)


def locked_pins(root: Path) -> dict[str, Pins]:
    return lock.read_section(root, SECTION, Pins)


def asked_of(wanted: Sequence[Requirement]) -> tuple[str, ...]:
    """All that decides which recipes are needed."""
    entries = (
        (f"{each.name}: {each.conan}", *map("=".join, each.options), *["prebuilt"] * each.prebuilt)
        for each in wanted
    )
    return tuple(sorted(map("; ".join, entries)))


def as_lockfile(pins: Pins) -> bytes:
    return msgspec.json.encode({**lock.plain(pins), "version": _LOCKFILE_VERSION})


def from_lockfile(content: bytes, asked: tuple[str, ...]) -> Pins:
    """Without the times, which differ between a cache and each remote."""
    read = msgspec.json.decode(content, type=Pins)
    requires, tools, modules = (
        tuple(reference.partition("%")[0] for reference in references)
        for references in (read.requires, read.build_requires, read.python_requires)
    )
    return Pins(asked, requires, tools, modules, read.overrides)
