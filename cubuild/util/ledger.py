"""The list of what cubuild made in a project, so that `clean` removes nothing else."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from cubuild.util.data_copies import DataCopies
from cubuild.util.files import file_lock, remove
from cubuild.util.fingerprint import fingerprint_of
from cubuild.util.hashing import sha256_of
from cubuild.util.reporter import Reporter
from cubuild.util.settings import OUTPUT_FOLDERS

STATE_FOLDER = "build/.cubuild"
SUPPORT_FOLDER = f"{STATE_FOLDER}/support"  # the sources that cubuild writes itself


class Ledger:
    """Paths are relative to the project, under build/ or dist/."""

    def __init__(self, root: Path, reporter: Reporter | None = None) -> None:
        self._root = root
        self.data = DataCopies(root, root / STATE_FOLDER / "data", reporter or Reporter())
        self._file = root / STATE_FOLDER / "made"
        self._paths = set(self._read())

    def __contains__(self, path: str) -> bool:
        """In bin/, lib/ and dist/ only files are listed, so a folder there is the user's."""
        place = self._root / path
        is_product = PurePosixPath(path).parts[2:3] in (("bin",), ("lib",)) or _is_in_dist(path)
        is_replaced = is_product and place.is_dir() and not place.is_symlink()
        return path in self._paths and not is_replaced

    def add(self, paths: Iterable[str]) -> None:
        """Record paths before they are created, so that a crash leaves nothing unlisted."""
        if new := [path for path in paths if path not in self._paths]:
            self._paths.update(new)
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("a", encoding="ascii") as stream:
                stream.write(f"\n{json.dumps(new)}")

    def publish(self, path: str, write: Callable[[Path], None]) -> None:
        """Write a file of dist/. One that someone else put there is set aside, if it differs."""
        from tempfile import TemporaryDirectory  # every build imports this module

        file = self._root / path
        file.parent.mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".cubuild-", dir=file.parent) as folder:
            write(new := Path(folder, file.name))
            digest = sha256_of(new)
            if file.is_file() and sha256_of(file) != digest:
                self.data.set_aside_if_changed(path)
            self.add([path])
            new.replace(file)
        self.data.record(path, fingerprint_of(file), digest)
        self.data.save()

    @contextmanager
    def writing(self, outputs: Iterable[str]) -> Iterator[None]:
        """Surround a program that writes these files. A run by hand may write them too."""
        paths = sorted(set(outputs))
        for path in paths:
            self.data.set_aside_if_changed(path)
        self.add(paths)
        try:
            yield
        finally:
            for path in paths:
                file = self._root / path
                self.data.record(
                    path, fingerprint_of(file), sha256_of(file) if file.is_file() else ""
                )
            self.data.save()

    def under(self, folder: str) -> list[str]:
        return sorted(path for path in self._paths if path.startswith(f"{folder}/"))

    def remove(self, paths: Iterable[str]) -> list[str]:
        """Delete listed paths and the folders that this empties. Returns those that existed."""
        listed = sorted(self._paths.intersection(paths))
        own = (path for path in listed if path in self and not self._is_behind_link(path))
        existed = [path for path in own if self._exists(path)]
        for path in existed:
            if path in self.data or _is_in_dist(path):
                self.data.set_aside_if_changed(path)
            remove(self._root / path)
            if path.endswith(".py"):
                _remove_bytecode(self._root / path)
            remove_empty_parents(self._root, path)
        if listed:
            self.data.save()
            self._paths.difference_update(listed)
            self._file.write_text(json.dumps(sorted(self._paths)), encoding="ascii")
        return existed

    def _exists(self, path: str) -> bool:
        return (self._root / path).is_symlink() or (self._root / path).exists()

    def _is_behind_link(self, path: str) -> bool:
        """Return whether the user has put a link in place of a folder below build/TARGET/."""
        folders = (each for each in PurePosixPath(path).parents if len(each.parts) > 2)
        return any((self._root / folder).is_symlink() for folder in folders)

    def _read(self) -> Iterator[str]:
        lines = self._file.read_bytes().splitlines() if self._file.is_file() else []
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that a crash cut short
                yield from [path for path in json.loads(line) if _is_output(path)]


def _is_output(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return len(parts) > 1 and parts[0] in OUTPUT_FOLDERS and ".." not in parts


def _is_in_dist(path: str) -> bool:
    return path.startswith("dist/")


def _remove_bytecode(source: Path) -> None:
    """Python's cache would keep a removed package's folder, which imports as an empty one."""
    cache = source.with_name("__pycache__")
    with suppress(OSError):
        for file in cache.iterdir():
            if file.name.startswith(f"{source.stem}.") and file.suffix == ".pyc":
                file.unlink()
        cache.rmdir()


def remove_empty_parents(root: Path, path: str) -> None:
    with suppress(OSError):
        for folder in list(PurePosixPath(path).parents)[:-1]:
            (root / folder).rmdir()


@contextmanager
def lock_outputs(root: Path, reporter: Reporter) -> Iterator[Ledger]:
    """Lock the project against other cubuild processes. Not re-entrant."""
    with file_lock(root / STATE_FOLDER / "lock", reporter, "this project"):
        yield Ledger(root, reporter)
