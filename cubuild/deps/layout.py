"""Building a recipe's folder out of hard links into the store."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.process import run
from cubuild.deps.recipes import Group, Recipe
from cubuild.deps.unpack import link_or_copy


def lay_out(recipe: Recipe, contents: Sequence[Sequence[Path]], root: Path) -> None:
    """`contents` holds, for each of the recipe's groups, its packages' folders in the store."""
    sources = _sources(recipe.packages, contents)
    # Every folder is real before any link is made, so that nothing is written through a link.
    for parent in {os.path.dirname(place) for place in (*sources, *recipe.write)}:
        (root / parent).mkdir(parents=True, exist_ok=True)
    for place, source in sources.items():
        if not os.path.islink(source):
            link_or_copy(Path(source), root / place)
        elif not (root / place).is_dir():
            (root / place).symlink_to(os.readlink(source))
    for place, text in recipe.write.items():
        _replace(root / place, text.encode())
    for place, text in recipe.append.items():
        _replace(root / place, (root / place).read_bytes() + text.encode())
    for pattern in recipe.strip:
        for file in root.glob(pattern):
            _strip(file, next(root.glob("bin/*-objcopy")))


def _sources(groups: Sequence[Group], contents: Sequence[Sequence[Path]]) -> dict[str, str]:
    """For each place in the new folder, the file in the store."""
    sources: dict[str, str] = {}
    for group, folders in zip(groups, contents, strict=True):
        for folder in folders:
            for name in _files(folder):
                if place := place_of(name, group):
                    sources.setdefault(place, f"{folder}/{name}")
    return sources


def place_of(name: str, group: Group) -> str | None:
    if any(fnmatchcase(name, pattern) for pattern in group.drop):
        return None
    parts = name.split("/")
    for folder, destination in group.move.items():
        patterns = folder.split("/")
        if len(parts) > len(patterns) and all(map(fnmatchcase, parts, patterns)):
            return os.path.normpath("/".join([destination, *parts[len(patterns) :]]))
    return name


def _files(folder: Path, prefix: str = "") -> Iterator[str]:
    for entry in list(os.scandir(folder / prefix)):
        if entry.is_dir(follow_symlinks=False):
            yield from _files(folder, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def _replace(file: Path, content: bytes) -> None:
    # Writing in place would change the store's copy too.
    file.unlink(missing_ok=True)
    file.write_bytes(content)
    file.chmod(0o755 if content.startswith(b"#!") else 0o644)


def _strip(file: Path, objcopy: Path) -> None:
    """Debug information in a static library would swell every program that links it."""
    stripped = file.with_name(f"{file.name}.stripped")
    answer = run([objcopy, "--strip-debug", file, stripped])
    if answer.status:
        message = f"the fetched {objcopy.name} fails: {answer.stderr.strip()}"
        raise UnavailableError(Problem(message, "check that the disk has room"))
    stripped.replace(file)
