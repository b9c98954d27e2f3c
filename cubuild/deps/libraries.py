"""Finding a library's headers and files among folders that are on disk."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.base.errors import Problem, UnavailableError
from cubuild.deps.machine import system_include_dirs, system_library_dirs
from cubuild.deps.model import FoundLibrary
from cubuild.deps.toolkit import Toolkit, existing
from cubuild.targets.model import Library

RUNTIME = "cudart"
_SYSTEM_LIBRARIES = ("-lrt", "-lpthread", "-ldl")


@dataclass(frozen=True)
class Place:
    """Folders that belong together: headers from one place never meet libraries from another."""

    include_dirs: tuple[Path, ...]
    library_dirs: tuple[Path, ...]


def toolkit_place(toolkit: Toolkit) -> Place:
    cupti = toolkit.root / "extras/CUPTI"
    return Place(
        (*toolkit.include_dirs, cupti / "include"), (cupti / "lib64", *toolkit.library_dirs)
    )


def installed_places(library: Library, toolkit: Toolkit, environ: Mapping[str, str]) -> list[Place]:
    """Where `library` may be. The folder that the user names for it is the only one, if any."""
    if library.root != "CUDA_PATH" and (named := environ.get(library.root)):
        root = Path(named).expanduser().absolute()
        # The system's own folders, moved below the root, cover NVIDIA_CUDNN=/usr.
        includes = [root / folder.relative_to("/usr") for folder in system_include_dirs()]
        libraries = [root / folder.relative_to("/usr") for folder in system_library_dirs()]
        return [Place(tuple(includes), tuple(libraries))]
    own = toolkit_place(toolkit)
    system = Place(system_include_dirs(), (*system_library_dirs(), Path("/usr/local/lib")))
    # The driver's header comes with the toolkit, and its library may come with the system.
    mixed = Place(own.include_dirs, (*own.library_dirs, *system.library_dirs))
    return [mixed if library.name == "cuda" else own, system]


def find(library: Library, places: Sequence[Place], cuda: str, *, static: bool) -> FoundLibrary:
    """`static` asks for the static CUDA runtime, where there is one."""
    if library.name == RUNTIME:
        return _find_runtime(library, places, cuda, static)
    for place in places:
        include = _holder(library.header, place.include_dirs)
        linked = _link(library.link, place.library_dirs)
        if include and linked:
            version = _version(library, place) or cuda
            return FoundLibrary(library.name, version, _own([include]), *linked)
    raise _missing(library, places)


def _find_runtime(
    library: Library, places: Sequence[Place], cuda: str, static: bool
) -> FoundLibrary:
    for place in places:
        if not _holder(library.header, place.include_dirs):
            continue
        archives = ["cudadevrt", *(["cudart_static"] if static else [])]
        names = [name for name in archives if _holder(f"lib{name}.a", place.library_dirs)]
        names += [] if "cudart_static" in names else library.link
        if linked := _link(names, place.library_dirs):
            link = (*linked[1], *_SYSTEM_LIBRARIES)
            includes = [folder for folder in place.include_dirs if "CUPTI" not in folder.parts]
            return FoundLibrary(RUNTIME, cuda, _own(includes), linked[0], link)
    raise _missing(library, places)


def _holder(name: str, folders: Sequence[Path]) -> Path | None:
    return next((folder for folder in folders if (folder / name).is_file()), None)


def _own(include_dirs: Sequence[Path]) -> tuple[Path, ...]:
    """Without the folders that the compiler searches anyway, and in an order of its own."""
    return tuple(f for f in existing(include_dirs) if f not in system_include_dirs())


def _link(
    names: Sequence[str], folders: Sequence[Path]
) -> tuple[tuple[Path, ...], tuple[str, ...]] | None:
    """The -L folders and the -l options, or None if a file is missing."""
    holders, options = [], []
    for name in names:
        patterns = (f"lib{name}.so", f"lib{name}.so.*", f"lib{name}.a")
        files = (f for folder in folders for each in patterns for f in sorted(folder.glob(each)))
        file = next(filter(Path.is_file, files), None)
        if not file:
            return None
        holders.append(file.parent)
        # Wheels and driver packages have no libX.so link.
        options.append(f"-l:{file.name}" if ".so." in file.name else f"-l{name}")
    # A system folder given with -L would come before the compiler's own libstdc++.
    system = existing(system_library_dirs())
    return tuple(f for f in existing(holders) if f not in system), tuple(options)


def _version(library: Library, place: Place) -> str | None:
    folder = _holder(library.version[0], place.include_dirs) if library.version else None
    if not folder:
        return None
    text = (folder / library.version[0]).read_bytes().decode(errors="replace")
    macros = dict(re.findall(r"^\s*#\s*define\s+(\w+)[ \t]+(\w+)", text, re.MULTILINE))
    # From TensorRT 10.11 the macros name other macros.
    parts = [macros.get(value, value) for value in (macros.get(m, "") for m in library.version[1:])]
    return ".".join(parts) if all(part.isdigit() for part in parts) else None


def _missing(library: Library, places: Sequence[Place]) -> UnavailableError:
    for place in places:
        if folder := _holder(library.header, place.include_dirs):
            absent = [name for name in library.link if not _link([name], place.library_dirs)]
            cause = f"{folder} has its header, but no lib{absent[0]}.so goes with it"
            break
    else:
        folders = [folder for place in places for folder in place.include_dirs]
        cause = f"no {library.header} in {', '.join(map(str, existing(folders) or folders[-1:]))}"
    remedy = f"install it, or point {library.root} to the folder that holds its include and lib"
    return UnavailableError(Problem(f"{library.title} was not found: {cause}", remedy))
