"""Lists and backs up a generator's outputs, and restores them after a failed run."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cubuild.codegen.state import CodegenState, OutputBackup
from cubuild.util.files import remove


class OutputListing(Struct, frozen=True):
    files: tuple[str, ...]
    links: tuple[str, ...]
    folders: tuple[str, ...]


def is_under(path: str, folder: str) -> bool:
    return folder in (path, ".") or path.startswith(f"{folder}/")


def list_outputs(root: Path, outputs: Sequence[str], spared: Collection[str] = ()) -> OutputListing:
    found = dict.fromkeys(path for top in outputs for path in _walk(root, top))
    paths = [path for path in found if path not in spared]
    links = {path for path in paths if path not in outputs and (root / path).is_symlink()}
    return OutputListing(
        tuple(path for path in paths if path not in links and (root / path).is_file()),
        tuple(sorted(links)),
        tuple(path for path in paths if path not in links and (root / path).is_dir()),
    )


def _walk(root: Path, top: str) -> Iterator[str]:
    yield top
    for folder, folders, files in os.walk(root / top):
        folders[:] = sorted(name for name in folders if name not in (".git", "__pycache__"))
        here = Path(folder).relative_to(root).as_posix()
        yield from (f"{here}/{name}" for name in (*folders, *sorted(files)))


def back_up_outputs(
    store: CodegenState, outputs: Sequence[str], inputs: Collection[str]
) -> OutputBackup:
    spared = tuple(path for path in inputs if any(is_under(path, top) for top in outputs))
    listing = list_outputs(store.root, outputs, frozenset(spared))
    return OutputBackup(
        tuple(outputs),
        spared,
        kept_with_modes(store, listing.files),
        {path: os.readlink(store.root / path) for path in listing.links},
        listing.folders,
    )


def as_outputs(before: OutputBackup, scripts: Mapping[str, tuple[str, int]]) -> OutputBackup:
    """Count as outputs some scripts that looked like inputs, until a run wrote them."""
    spared = tuple(path for path in before.spared if path not in scripts)
    return replace(before, files={**before.files, **scripts}, spared=spared)


def kept_with_modes(store: CodegenState, paths: Iterable[str]) -> dict[str, tuple[str, int]]:
    return {path: (store.keep_file(path), (store.root / path).stat().st_mode) for path in paths}


def remove_empty(root: Path, folders: Collection[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()


def restore_outputs(store: CodegenState, before: OutputBackup) -> list[str]:
    """Restore the earlier outputs. Back up the files that they replace, and return those paths."""
    root, backups = store.root, []
    now = list_outputs(root, before.outputs, frozenset(before.spared))
    for path in now.files:
        if path not in before.files or before.files[path][0] != store.digest(path):
            backups.append(store.back_up(path, store.read(path)))
            remove(root / path)
    for path in now.links:
        remove(root / path)
    remove_empty(root, set(now.folders).difference(before.folders))
    for folder in before.folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path in before.files:
        restore_file(store, before, path)
    for path, target in before.links.items():
        (root / path).symlink_to(target)
    return backups


def is_taken(root: Path, before: OutputBackup, path: str) -> bool:
    """Return whether a run has put something else in the place of a file or its folders."""
    inner = (root / each for each in _below_outputs(before, path))
    return os.path.lexists(root / path) or any(p.is_symlink() or p.is_file() for p in inner)


def _below_outputs(before: OutputBackup, path: str) -> Iterator[str]:
    while path and path not in before.outputs:
        yield path
        path = posixpath.dirname(path)


def restore_file(store: CodegenState, before: OutputBackup, path: str) -> None:
    digest, mode = before.files[path]
    for each in reversed([store.root / p for p in _below_outputs(before, path)]):
        if each.is_symlink():  # a run made it, and it leads to another's file
            each.unlink()
    store.write(path, store.kept(digest))
    (store.root / path).chmod(mode)
