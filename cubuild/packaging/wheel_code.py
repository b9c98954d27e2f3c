"""Reads the shared objects of a build's wheels, and isolates them from other builds' wheels."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cubuild.audit.elf import DT_NEEDED, Elf
from cubuild.audit.region import Region, UnreadableError, open_region
from cubuild.packaging.model import Files, Release
from cubuild.packaging.wheel_libraries import forwarding_library, private_names, rename_needs
from cubuild.packaging.wheel_statics import bind_variables, variable_owners
from cubuild.util.graph import reachable
from cubuild.util.reporter import Reporter


@dataclass(frozen=True)
class WheelCode:
    """Everything is by path in the release."""

    libraries: Mapping[str, list[str]]  # those that each module loads
    names: Mapping[str, str]  # new file names, by the old ones
    edited: Files
    forwarders: Files  # under the old names of the renamed libraries


def isolate_code(release: Release, data: Mapping[str, list[str]], reporter: Reporter) -> WheelCode:
    """`data` has the data files of each module, among which may be plugins."""
    binaries: dict[str, Elf] = {}
    with ExitStack() as stack:

        def read(path: str) -> Elf:
            file = release.files[path]
            if isinstance(file, bytes):
                return Elf(Region.of(file))
            return Elf(stack.enter_context(open_region(file, path)))

        def needs(path: str) -> list[str]:
            if path not in binaries:
                binaries[path] = read(path)
            needed = (f"lib/{name}" for name in binaries[path].dynamic_strings(DT_NEEDED))
            return [each for each in needed if each in release.files]

        scopes = {module: reachable([module], needs) for module in data}
        for path in (path for paths in data.values() for path in paths):
            if path not in binaries and ".so" in Path(path).suffixes:
                try:
                    is_plugin = bool(read(path).dynamic_strings(DT_NEEDED))
                except UnreadableError:  # it is only named like a library
                    continue
                scopes |= {path: reachable([path], needs)} if is_plugin else {}
        names = private_names(release, binaries, reporter)
        owners = variable_owners(release, binaries, scopes.values(), reporter)
        edited, forwarders = {}, {}
        for path, elf in binaries.items():
            file = release.files[path]
            original = file if isinstance(file, bytes) else file.read_bytes()
            content = bytearray(original)
            rename_needs(content, elf, names)
            bind_variables(content, elf, path, owners)
            if content != original:
                edited[path] = bytes(content)
            if name := names.get(path.removeprefix("lib/")):
                forwarders[path] = forwarding_library(name, elf)
    libraries = {
        module: [path for root in (module, *paths) for path in scopes.get(root, [])[1:]]
        for module, paths in data.items()
    }
    return WheelCode(libraries, names, edited, forwarders)
