"""What the packaged binaries ask of the machine that they run on."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from cubuild.base.errors import FailedError
from cubuild.deps.model import Toolchain
from cubuild.release.model import Export, Need
from cubuild.targets.model import Target
from cubuild.targets.tables import known_libraries, numbers
from cubuild.verify.audit_libraries import check_search_path
from cubuild.verify.binary import Binary
from cubuild.verify.elf import DT_SONAME, Elf
from cubuild.verify.region import opened

_VERSIONED = ("GLIBC", "GLIBCXX", "CXXABI")


def needed_libraries(
    binaries: Sequence[Binary],
    exports: Sequence[Export],
    paths: Iterable[str],
    toolchain: Toolchain,
) -> tuple[Need, ...]:
    """`paths` are the package's own files."""
    own = set(map(posixpath.basename, paths))
    sonames = {posixpath.basename(name) for each in binaries for name in each.needed}
    sonames.update(_of_static_libraries(exports, toolchain))
    needs = []
    for soname in sorted(sonames - own):
        library = _library_of(soname)
        found = toolchain.libraries.get(library or "")
        needs.append(Need(soname, library, found.version if found else None))
    return tuple(needs)


def needed_versions(binaries: Sequence[Binary]) -> dict[str, str]:
    newest: dict[str, str] = {}
    for need in (need for each in binaries for need in each.versions):
        family, _, version = need.version.partition("_")
        if family in _VERSIONED and version[:1].isdigit():
            newest[family] = max(version, newest.get(family, ""), key=numbers)
    return dict(sorted(newest.items()))


def check_movable(binaries: Sequence[Binary], target: Target) -> None:
    """A build for this machine may point into it, but its package may not."""
    elsewhere = replace(target, native=False)
    findings = (f for each in binaries for f in check_search_path(each, elsewhere, ()))
    if problems := [finding.problem for finding in findings]:
        raise FailedError(*problems)


def _of_static_libraries(exports: Sequence[Export], toolchain: Toolchain) -> Iterator[str]:
    """What the programs that are linked with them will load."""
    for outside in {each for e in exports if e.kind == "static" for each in e.outside}:
        for word in outside.link:
            name = word[3:] if word.startswith("-l:") else f"lib{word[2:]}.so"
            folders = toolchain.libraries[outside.name].library_dirs
            for path in (folder / name for folder in folders if (folder / name).is_file()):
                with opened(path, name) as file:
                    yield from Elf(file).dynamic_strings(DT_SONAME)


def _library_of(soname: str) -> str | None:
    for name, library in known_libraries().items():
        if any(fnmatchcase(soname, f"{pattern}.so*") for pattern in library.files):
            return name
    return None
