"""The record of what a CMake project's last build used, and what has changed of it since."""

import marshal
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache

from msgspec import Struct, field
from msgspec.structs import astuple

from cubuild.backends.local.cmake_git import GitUse
from cubuild.backends.local.cmake_programs import Programs
from cubuild.backends.local.cmake_variables import Variables
from cubuild.util.fingerprint import Fingerprint, fingerprint_of
from cubuild.util.hashing import digest_of
from cubuild.util.settings import OUTPUT_FOLDERS

States = dict[str, Fingerprint]
Listings = dict[str, tuple[Fingerprint, str]]  # with a digest of the folder's names
Places = dict[str, tuple[Fingerprint, str]]  # with the real path, and a slash for a folder


class Phase(Struct):
    """What configuring, or building, has used."""

    read: States = field(default_factory=dict)
    listed: Listings = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)  # looked for in vain
    written: set[str] = field(default_factory=set)  # outside the build folder
    programs: Programs = field(default_factory=dict)
    found: Places = field(default_factory=dict)  # looked for, but not opened


class Record(Struct):
    configuring: Phase = field(default_factory=Phase)
    building: Phase = field(default_factory=Phase)
    variables: Variables = field(default_factory=lambda: (set(), ""))  # of configuring
    # Configuring used these, but the detected compilers do not depend on them.
    git_references: States = field(default_factory=dict)
    scanned: States = field(default_factory=dict)  # sources, and files that a script measured
    # Each custom command's variables, the files that it measured, and those that it read which
    # Ninja knows only for other steps. A step of an ExternalProject has all its files.
    commands: dict[str, tuple[States, Variables]] = field(default_factory=dict)
    git_uses: dict[str, GitUse] = field(default_factory=dict)  # of the commands that ran Git


_LAYOUT = Record.__struct_fields__, Phase.__struct_fields__


def encoded(record: Record) -> bytes:
    configuring, building, *rest = astuple(record)
    return marshal.dumps((_LAYOUT, astuple(configuring), astuple(building), *rest))


def decoded(data: bytes) -> Record | None:
    """Return none for a record of another layout."""
    layout, configuring, building, *rest = marshal.loads(data)
    return Record(Phase(*configuring), Phase(*building), *rest) if layout == _LAYOUT else None


def changed_files(states: Mapping[str, Fingerprint]) -> set[str]:
    return {path for path, state in states.items() if not state or fingerprint_of(path) != state}


def existing(paths: Collection[str]) -> set[str]:
    is_folder = cache(os.path.isdir)  # most of the paths lie in a few folders that do not exist
    return {path for path in paths if is_folder(os.path.dirname(path)) and os.path.exists(path)}


def listings_of(folders: Collection[str]) -> Listings:
    return {folder: (fingerprint_of(folder), _names(folder)) for folder in folders}


def relisted(listings: Listings) -> set[str]:
    touched = (folder for folder, (state, _) in listings.items() if fingerprint_of(folder) != state)
    return {folder for folder in touched if _names(folder) != listings[folder][1]}


def places_of(paths: Collection[str]) -> Places:
    real = cache(os.path.realpath)
    return {path: (fingerprint_of(path), _place(path, real)) for path in paths}


def moved_paths(places: Places) -> set[str]:
    """Return the paths that are gone, or that lead elsewhere."""
    touched = (path for path, (state, _) in places.items() if fingerprint_of(path) != state)
    real = cache(os.path.realpath)
    return {p for p in touched if not os.path.exists(p) or _place(p, real) != places[p][1]}


def behind_links(paths: Collection[str], targets: Collection[str]) -> set[str]:
    """Return the paths that are another name of one of `targets`."""
    real = cache(os.path.realpath)
    return {path for path in paths if _place(path, real) in targets}


def _place(path: str, real: Callable[[str], str]) -> str:
    folder, name = os.path.split(path)
    place = real(path) if os.path.islink(path) else os.path.join(real(folder), name)
    return f"{place}/" if os.path.isdir(place) else place


def _names(folder: str) -> str:
    with suppress(OSError):
        names = set(os.listdir(folder)) - {"__pycache__", *OUTPUT_FOLDERS}
        return digest_of(sorted(name for name in names if name[0] != "."))
    return ""
