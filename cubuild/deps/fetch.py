"""From recipes to folders: solve, download through the store, lay out."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from cubuild.base.errors import InputError, Problem
from cubuild.base.files import write_if_changed
from cubuild.base.settings import Settings
from cubuild.deps.compiler import Compiler, describe_compiler
from cubuild.deps.layout import lay_out
from cubuild.deps.machine import build_cpu
from cubuild.deps.recipes import Recipe, conda_triple
from cubuild.deps.sources.conda import Conda
from cubuild.deps.sources.model import Address, Pin, Request, Source, SourceKind
from cubuild.deps.sources.pypi import PyPI
from cubuild.deps.store import Store, making, offline_error
from cubuild.deps.toolkit import Nvcc, identify
from cubuild.targets.model import Target

# Lists what a folder was made of, and so tells one set of tools from another.
MANIFEST = "packages.json"

# nvcc puts its own folders into shell text, between double quotes, and into lists split at : or ,
_UNUSABLE = re.compile(r'["$`\\:,\x00-\x1f]')


class Packages:
    """Every source, behind a memory of what each has answered."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sources: dict[SourceKind, Source] = {
            "conda": Conda(settings.home / "indexes"),
            "pypi": PyPI(settings.environ),
        }

    def solve(self, request: Request) -> tuple[Pin, ...]:
        file = self._settings.home / "pins" / f"{_digest(request)}.json"
        try:
            return msgspec.json.decode(file.read_bytes(), type=tuple[Pin, ...])
        except (FileNotFoundError, msgspec.DecodeError):
            if self._settings.offline:
                raise offline_error(request.specs, self._settings) from None
        pins = self._sources[request.source].solve(request)
        write_if_changed(file, _as_json(pins))
        return pins

    def locate(self, pin: Pin) -> Address:
        return self._sources[pin.source].locate(pin)


def fetch_folders(recipes: Sequence[Recipe], title: str, settings: Settings) -> list[Path]:
    """The folder of each recipe. Whatever they lack is downloaded in one go."""
    _check_home(settings.home)
    packages, store = Packages(settings), Store(settings)
    solved = [[packages.solve(g.request(build_cpu())) for g in each.packages] for each in recipes]
    wanted = [
        (
            settings.home / "toolchains" / f"{recipe.name}-{_digest((recipe, groups))}",
            recipe,
            groups,
        )
        for recipe, groups in zip(recipes, solved, strict=True)
    ]
    missing = [each for each in wanted if not each[0].is_dir()]
    pins = [pin for _, _, groups in missing for group in groups for pin in group]
    store.fetch(pins, packages.locate, f"Fetching {title}")
    for folder, recipe, groups in missing:
        with making(folder, settings.reporter, title) as root:
            if root:
                lay_out(recipe, [[store.folder(pin) for pin in group] for group in groups], root)
                (root / MANIFEST).write_bytes(_as_json([pin for group in groups for pin in group]))
    return [folder for folder, _, _ in wanted]


def fetched_nvcc(folder: Path, settings: Settings) -> Nvcc:
    return identify(folder / "bin/nvcc", settings.environ)


def fetched_compiler(folder: Path, recipe: Recipe, target: Target, settings: Settings) -> Compiler:
    cxx = folder / recipe.cxx
    compiler = describe_compiler(cxx, cxx, settings.environ)
    compiler = replace(compiler, programs=(*compiler.programs, folder / MANIFEST))
    if target.native:
        return compiler
    return replace(
        compiler,
        triple=f"{target.cpu}-linux-gnu",
        sysroot=folder / conda_triple(target) / "sysroot",
        runtime_dirs=tuple(sorted(folder.glob(f"lib/gcc/{conda_triple(target)}/*"))),
    )


def _check_home(home: Path) -> None:
    if letter := _UNUSABLE.search(str(home.resolve()) + str(home)):
        raise InputError(
            Problem(
                f"nvcc cannot run from {str(home)!r}, which holds {letter[0]!r}",
                "set CUBUILD_HOME to a folder without it; spaces and any letters are fine",
            )
        )


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


def _as_json(pins: Sequence[Pin]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(pins)) + b"\n"
