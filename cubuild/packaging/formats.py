"""Writes a release as a tar archive, Debian packages, a Conan recipe with binaries, or wheels.

Conan's own cache archives hold times and random folder names, and it forbids rewriting them.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from cubuild.packaging.cmake_pkgconfig import render_template
from cubuild.packaging.debian import check_debian, make_debs, write_deb
from cubuild.packaging.model import Files, Release, conan_version, package_name
from cubuild.packaging.wheel import check_wheels, wheels
from cubuild.project.model import Project
from cubuild.toolchain.conan_profile import CONAN_ARCHITECTURES
from cubuild.util.archive import FileSet, write_archive, write_zip
from cubuild.util.errors import InputError, Problem, did_you_mean
from cubuild.util.files import write_if_changed
from cubuild.util.reporter import Reporter

PackageFormat = Literal["tar", "deb", "conan", "wheel"]
Writer = Callable[[Path], None]


def check_formats(project: Project, formats: Collection[PackageFormat]) -> None:
    for each in formats:
        if each not in (known := get_args(PackageFormat)):
            raise InputError(Problem(f"'{each}' is no format", did_you_mean(each, known)))
    if "deb" in formats:
        check_debian(project)
    if "conan" in formats:
        package_name(project)
        conan_version(project)
    if "wheel" in formats:
        check_wheels(project)


def file_stem(release: Release) -> str:
    """Return the start of the file names. The CPU in it tells them from a source bundle's."""
    return f"{release.top}-{release.variant}-{release.toolchain.target.cpu}"


def package_writers(
    release: Release, formats: Collection[PackageFormat], reporter: Reporter
) -> list[tuple[str, str, Writer]]:
    """Return each file's role, name and writer. All validation precedes any writing."""
    stem = file_stem(release)

    def archive(
        suffix: str, files: Files, links: Mapping[str, str], top: str = release.top
    ) -> tuple[str, Writer]:
        content = FileSet(files, executables=release.executables, links=links)
        return f"{stem}{suffix}.tar.gz", partial(write_archive, content, top, mtime=release.epoch)

    def metadata(suffix: str, path: str) -> tuple[str, Writer]:
        content = release.files[path]
        assert isinstance(content, bytes)
        return f"{stem}{suffix}", partial(write_if_changed, content=content)

    found = {}
    if "tar" in formats:
        found["tar"] = archive("", release.files, release.links)
    if "conan" in formats:
        links = {f"files/{path}": text for path, text in release.links.items()}
        found["conan"] = archive("-conan", conan_files(release), links, f"{stem}-conan")
    if release.symbols and {"tar", "conan"} & {*formats}:
        found["symbols"] = archive("-symbols", release.symbols, {})
    if "deb" in formats:
        for role, deb in zip(("deb", "deb-symbols"), make_debs(release), strict=True):
            if deb.files:
                found[role] = deb.file_name, partial(write_deb, deb, mtime=release.epoch)
    found["manifest"] = metadata(".manifest.json", release.manifest_path)
    found["sbom"] = metadata(".cdx.json", release.sbom_path)
    of_wheels = [
        ("wheel", name, partial(write_zip, files, mtime=release.epoch))
        for name, files in (wheels(release, reporter) if "wheel" in formats else ())
    ]
    return [*of_wheels, *((role, *file) for role, file in found.items())]


def conan_files(release: Release) -> Files:
    name, kinds = package_name(release.project), {export.kind for export in release.exports}
    package_type = next((f"{k}-library" for k in ("shared", "static") if k in kinds), "application")
    context = {
        "release": release,
        "spec": release.project.file.package,
        "name": name,
        "version": conan_version(release.project),
        "package_type": package_type,
    }
    return {
        "conanfile.py": render_template("conanfile.py", context),
        "conan.profile": _profile(release, name).encode(),
        **{f"files/{path}": file for path, file in release.files.items()},
    }


def _profile(release: Release, name: str) -> str:
    target = release.toolchain.target
    system = f"jetpack{target.jetpack}" if target.jetpack else f"glibc{target.abi.glibc}"
    lines = (
        "[settings]",
        "os=Linux",
        f"arch={CONAN_ARCHITECTURES[target.cpu]}",
        f"{name}/*:build_type={'Debug' if release.debug else 'Release'}",
        "[options]",
        f"{name}/*:cuda={target.cuda}",
        f"{name}/*:sm={'-'.join((*target.sms, *['ptx'] * release.toolchain.ptx))}",
        f"{name}/*:system={target.platform}-{system}",
    )
    return "".join(f"{line}\n" for line in lines)
