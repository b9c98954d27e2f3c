"""Builds a project reproducibly, and writes packages of the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cubuild.backends.local.compile_cache import SCCACHE_VARIABLE
from cubuild.backends.results import Built
from cubuild.packaging.assemble import assemble_release, check_artifacts
from cubuild.packaging.formats import (
    PackageFormat,
    Writer,
    check_formats,
    file_stem,
    package_writers,
)
from cubuild.packaging.model import Release
from cubuild.pipeline.build_local import build_locally
from cubuild.pipeline.target_lookup import find_target
from cubuild.project.load import load_project
from cubuild.project.own_inputs import keeping_input
from cubuild.project.version import with_version
from cubuild.targets.resolve import HOST
from cubuild.util.archive import checksum_list
from cubuild.util.errors import FailedError, InputError, Problem, unavailable_on_os_error
from cubuild.util.files import AnyPath, remove, write_if_changed
from cubuild.util.hashing import sha256_of
from cubuild.util.ledger import STATE_FOLDER, Ledger, lock_outputs
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings, source_date_epoch

_ATTEMPTS = 3


@dataclass(frozen=True)
class PackageFile:
    role: str  # tar, deb, conan, wheel, symbols, deb-symbols, manifest, sbom or checksums
    path: Path
    size: int
    sha256: str


@dataclass(frozen=True)
class Package:
    target: str
    files: tuple[PackageFile, ...]
    contents: tuple[str, ...]  # below the top folder
    needs: tuple[str, ...]  # shared libraries that the target must have


@unavailable_on_os_error()
def package(
    folder: AnyPath = ".",
    target: str | Sequence[str] = HOST,
    *,
    formats: PackageFormat | Sequence[PackageFormat] = "tar",
    output: AnyPath | None = None,
    version: str | None = None,
    settings: Settings | None = None,
) -> tuple[Package, ...]:
    """Write deployable binaries for each target; an empty list means all of the project's."""
    folder, settings = Path(folder), settings or Settings()
    output = None if output is None else Path(output)
    targets = (target,) if isinstance(target, str) else target
    formats = (formats,) if isinstance(formats, str) else formats
    source_date_epoch(settings.environ)
    # Before the build, which may change the lock and so make the checkout dirty.
    project = with_version(load_project(folder), version, settings.environ)
    check_artifacts(project)
    check_formats(project, formats)
    if output and output.exists() and not output.is_dir():
        raise InputError(Problem(f"{output} is not a folder", "name a folder for the packages"))
    quiet = replace(settings, reporter=Reporter())
    requested = targets or [*project.file.targets] or [HOST]
    names = dict.fromkeys(find_target(name, project, quiet).name for name in requested)
    # sccache runs nvcc's steps itself, under temporary names of its own.
    environ = {name: value for name, value in settings.environ.items() if name != SCCACHE_VARIABLE}
    settings = replace(settings, environ=environ, reproducible=True)
    packages = []
    for name in names:
        built = _stable_build(folder, name, settings)
        versioned = with_version(built.project, project.version, settings.environ)
        packages.append(_pack(replace(built, project=versioned), formats, output, settings))
    return tuple(packages)


def _stable_build(folder: Path, target: str, settings: Settings) -> Built:
    """Build until no file changes during the build, so the manifest's hashes match the binaries."""
    for _ in range(_ATTEMPTS):
        if (built := build_locally(folder, target, settings)).fingerprints is not None:
            return built
    message = "files keep changing while they are compiled"
    raise FailedError(Problem(message, "stop whatever writes them"))


def _pack(
    built: Built, formats: Sequence[PackageFormat], output: Path | None, settings: Settings
) -> Package:
    root = built.project.root
    scratch = root / STATE_FOLDER / "packing"
    with lock_outputs(root, settings.reporter) as ledger:
        try:
            release = assemble_release(built, scratch, settings)
            files = _write(
                release, formats, output and output.absolute(), ledger, settings.reporter
            )
        finally:
            remove(scratch)
    needs = tuple(need.soname for need in release.needs)
    return Package(built.target.name, files, tuple(sorted({*release.files, *release.links})), needs)


def _write(
    release: Release,
    formats: Sequence[PackageFormat],
    output: Path | None,
    ledger: Ledger,
    reporter: Reporter,
) -> tuple[PackageFile, ...]:
    def publish(role: str, name: str, write: Writer) -> PackageFile:
        path = (output or release.project.root / "dist") / name
        if path.parent.resolve() != (release.project.root / "dist").resolve():
            with keeping_input(release.project, path, reporter):
                write(path)
        else:
            ledger.publish(f"dist/{name}", write)
        return PackageFile(role, path, path.stat().st_size, sha256_of(path))

    files = [publish(*each) for each in package_writers(release, formats, reporter)]
    sums = checksum_list({file.path.name: file.sha256 for file in files})
    name = f"{file_stem(release)}.sha256"
    return (*files, publish("checksums", name, partial(write_if_changed, content=sums)))
