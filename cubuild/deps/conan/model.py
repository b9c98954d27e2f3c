"""Conan packages as a build uses them: copied out of Conan's cache, into one folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

FOLDER = "@conan@"  # stands for that folder in an argument, so that it can move
SHARED = "lib"  # its subfolder with every shared library, under the name that loads it
DESCRIPTION = "conan.json"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    revision: str
    license: str
    licenses: tuple[str, ...]  # files below packages/NAME/licenses


@dataclass(frozen=True)
class Usage:
    """How to use one entry of `requires`, with all that it needs in turn."""

    version: str
    include_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    link: tuple[str, ...]


@dataclass(frozen=True)
class Contents:
    packages: tuple[Package, ...]
    usages: Mapping[str, Usage]
    shared: tuple[str, ...]


@dataclass(frozen=True)
class Deployed:
    folder: Path
    contents: Contents

    @property
    def shared_libraries(self) -> tuple[Path, ...]:
        return tuple(self.folder / SHARED / name for name in self.contents.shared)

    @property
    def licenses(self) -> dict[str, Path]:
        """By their place in an installation."""
        return {
            f"share/licenses/{each.name}/{file.split('/', 3)[3]}": self.folder / file
            for each in self.contents.packages
            for file in each.licenses
        }


def read_contents(folder: Path) -> Contents:
    return msgspec.json.decode((folder / DESCRIPTION).read_bytes(), type=Contents)


def placed(words: Iterable[str], folder: Path | str) -> tuple[str, ...]:
    return tuple(word.replace(FOLDER, str(folder)) for word in words)
