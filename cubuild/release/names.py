"""The project's name and version, as Debian and Conan allow them."""

import re

from cubuild.base.errors import InputError, Problem
from cubuild.project.model import Project
from cubuild.release.model import NO_VERSION


def package_name(project: Project) -> str:
    name = project.file.name.lower().replace("_", "-")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]+", name):
        message = f"neither Debian nor Conan allows a package named '{project.file.name}'"
        remedy = "use two or more ASCII letters, digits or .+-_, with a letter or digit first"
        raise InputError(Problem(message, remedy, project.locate("name")))
    return name


def debian_version(project: Project) -> str:
    """1.0-rc1 becomes 1.0~rc1, which dpkg puts before 1.0."""
    version = re.sub(r"^v(?=[0-9])", "", (project.file.version or NO_VERSION).lower()).replace(
        "_", "."
    )
    version = re.sub(r"(?<=[0-9])[-.]?(?=alpha|beta|dev|pre|rc)", "~", version, count=1)
    if not re.fullmatch(r"[0-9][a-z0-9.+~-]*", version):
        raise _bad_version(project, "Debian")
    return version


def conan_version(project: Project) -> str:
    version = (project.file.version or NO_VERSION).lower()
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.+-]*", version):
        raise _bad_version(project, "Conan")
    return version


def _bad_version(project: Project, system: str) -> InputError:
    message = f"{system} does not allow the version '{project.file.version}'"
    return InputError(Problem(message, "write it like 1.2.0", project.locate("version")))
