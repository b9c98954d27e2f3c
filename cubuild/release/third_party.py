"""What travels of the Conan packages that a project uses. No target has them installed."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.deps.conan.model import Deployed
from cubuild.deps.model import FoundLibrary
from cubuild.verify.binary import Binary, read_binary


@dataclass(frozen=True)
class Carried:
    """What users of a packaged library need of one such package."""

    files: Mapping[str, Path]  # by path in the package
    include: tuple[str, ...]
    defines: tuple[str, ...]
    link: tuple[str, ...]  # its own files are in lib/, and named as -l:FILE


def loaded_libraries(binaries: Sequence[Binary], conan: Deployed | None) -> dict[str, Path]:
    """The shared libraries that these binaries load, directly or not."""
    offered = {path.name: path for path in conan.shared_libraries} if conan else {}
    found, pending = {}, list(binaries)
    for binary in pending:
        for name in binary.needed:
            if path := offered.pop(name, None):
                found[f"lib/{name}"] = path
                pending.append(read_binary(path, name))
    return found


def carry(
    library: FoundLibrary, conan: Deployed, included: Collection[str], is_static: bool
) -> Carried:
    """`included` holds the names that the public headers include."""
    folders = [each for each in library.include_dirs if each.is_relative_to(conan.folder)]
    is_exposed = any((folder / name).is_file() for folder in folders for name in included)
    files: dict[str, Path] = {}
    include = []
    for folder in folders if is_exposed else ():
        include.append(f"include/{folder.relative_to(conan.folder).as_posix()}")
        headers = filter(Path.is_file, folder.rglob("*"))
        files |= {f"{include[-1]}/{each.relative_to(folder).as_posix()}": each for each in headers}
    defines = tuple(word[2:] for word in library.defines if is_exposed and word.startswith("-D"))
    link = []
    for word, file in _link_files(library.link if is_static or is_exposed else (), conan):
        link.append(f"-l:{file.name}" if file else word)
        files |= {f"lib/{file.name}": file} if file else {}
    return Carried(files, tuple(include), defines, tuple(link))


def _link_files(words: Iterable[str], conan: Deployed) -> Iterator[tuple[str, Path | None]]:
    shared = {f"-l:{path.name}": path for path in conan.shared_libraries}
    for word in words:
        if os.path.isabs(word):
            yield word, Path(word)
        elif word.startswith(("-l", "-f", "-pthread")):
            yield word, shared.get(word)
