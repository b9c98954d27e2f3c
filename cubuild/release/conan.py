"""A recipe with its binaries, which `conan export-pkg` takes as they are.

Conan's own cache archives hold times and random folder names, and it forbids rewriting them.
"""

from cubuild.deps.conan.profile import ARCHITECTURES
from cubuild.release.consumers import render
from cubuild.release.model import Files, Release
from cubuild.release.names import conan_version, package_name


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
        "conanfile.py": render("conanfile.py", context),
        "conan.profile": _profile(release, name).encode(),
        **{f"files/{path}": file for path, file in release.files.items()},
    }


def _profile(release: Release, name: str) -> str:
    target = release.toolchain.target
    system = f"jetpack{target.jetpack}" if target.jetpack else f"glibc{target.abi.glibc}"
    lines = (
        "[settings]",
        "os=Linux",
        f"arch={ARCHITECTURES[target.cpu]}",
        f"{name}/*:build_type={'Debug' if release.debug else 'Release'}",
        "[options]",
        f"{name}/*:cuda={target.cuda}",
        f"{name}/*:sm={'-'.join((*target.sms, *['ptx'] * release.toolchain.ptx))}",
        f"{name}/*:system={target.platform}-{system}",
    )
    return "".join(f"{line}\n" for line in lines)
