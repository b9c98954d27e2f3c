"""Bundles Conan packages. They are built locally for the target, as the receiver has no Conan."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.plan.model import Copy, File, Plan
from cubuild.project.model import Project
from cubuild.store.conan.model import (
    CONTENTS_FILE,
    SHARED_LIBRARY_DIR,
    ConanFolder,
    ConanPackage,
    expand_placeholder,
)
from cubuild.targets.model import Target
from cubuild.targets.tables import jetpacks
from cubuild.toolchain.resolve import resolve_toolchain
from cubuild.util.archive import FileSet
from cubuild.util.errors import Problem, UnavailableError
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings

_FOLDER = "generated/conan"


@dataclass(frozen=True)
class BundledConan:
    files: Mapping[str, Path] = field(default_factory=dict)
    rows: tuple[tuple[str, str, str], ...] = ()  # for generated/files.txt
    cflags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by name under `uses`
    libs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    packages: tuple[ConanPackage, ...] = ()
    code_flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def bundle_conan_packages(
    project: Project, plan: Plan, target: Target, settings: Settings
) -> BundledConan:
    if not (wanted := target.from_conan(plan.libraries)):
        return BundledConan()
    if sys.platform != "linux":
        message = f"{wanted[0].conan} must be compiled for the target, which takes Linux"
        raise UnavailableError(Problem(message, "run cubuild under WSL", wanted[0].position))
    if target.jetpack:  # a board's CUDA may have been upgraded, but the lock is for its JetPack's
        target = replace(target, cuda=jetpacks()[target.jetpack].cuda)
    # Toolchain notes describe local builds, and the receiver has its own toolchain.
    quiet = replace(settings, reporter=_WithoutNotes(settings.reporter))
    deployed = resolve_toolchain(target, [e.name for e in wanted], quiet, project.root).conan
    assert deployed
    files = (each for each in sorted(deployed.folder.rglob("*")) if each.is_file())
    names = {file.relative_to(deployed.folder).as_posix(): file for file in files}
    names = SecretFilter(project, settings.reporter).from_conan(names)
    usages, cflags, libs = deployed.contents.usages, {}, {}
    search = (f"-L{_FOLDER}/{SHARED_LIBRARY_DIR}",) if deployed.contents.shared else ()
    for name, usage in usages.items():
        includes = (f"-I{folder}" for folder in usage.include_dirs)
        cflags[name] = expand_placeholder((*includes, *usage.defines), _FOLDER)
        libs[name] = expand_placeholder((*search, *usage.link), _FOLDER)
    return BundledConan(
        files={f"{_FOLDER}/{name}": file for name, file in names.items() if name != CONTENTS_FILE},
        rows=tuple(_rows(deployed)),
        cflags=cflags,
        libs=libs,
        packages=deployed.contents.packages,
        code_flags={name: usage.code_flags for name, usage in usages.items()},
    )


def bundled_shared_libraries(content: FileSet) -> list[Path]:
    """Return the bundled Conan libraries that make copies into lib/."""
    folder = f"{_FOLDER}/{SHARED_LIBRARY_DIR}/"
    return [f for n, f in content.files.items() if n.startswith(folder) and isinstance(f, Path)]


def with_shared_libraries(plan: Plan, libraries: Iterable[Path]) -> Plan:
    """Return the plan with these libraries added as data files under lib/."""
    copies = [Copy(File("project", str(e)), File("build", f"lib/{e.name}")) for e in libraries]
    if not copies:
        return plan
    first = plan.wanted_products[0]
    carrier = structs.replace(first, data=(*first.data, *copies))
    products = (carrier if each is first else each for each in plan.products)
    return structs.replace(plan, products=tuple(products))


def _rows(deployed: ConanFolder) -> Iterator[tuple[str, str, str]]:
    for name in deployed.contents.shared:
        yield "data", f"lib/{name}", f"{_FOLDER}/{SHARED_LIBRARY_DIR}/{name}"
    for destination, file in deployed.licenses.items():
        yield "license", destination, f"{_FOLDER}/{file.relative_to(deployed.folder).as_posix()}"


class _WithoutNotes(Reporter):
    def __init__(self, reporter: Reporter) -> None:
        for name in ("status", "warning", "detail", "output", "progress"):
            setattr(self, name, getattr(reporter, name))
