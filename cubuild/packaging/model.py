"""One target's build, ready to be written in any format, and its name and version in each."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cubuild.audit.binary import Binary
from cubuild.plan.model import Product
from cubuild.project.model import Project
from cubuild.store.conan.model import ConanPackage
from cubuild.toolchain.model import Toolchain
from cubuild.util.errors import InputError, Problem
from cubuild.util.settings import DEBUG_SUFFIX

Files = Mapping[str, Path | bytes]  # by path below the package's top folder

NO_VERSION = "0.0.0"  # for formats that must have one


@dataclass(frozen=True)
class PackagedArtifact:
    product: Product
    binary: Binary

    @property
    def path(self) -> str:
        return self.product.output.path


@dataclass(frozen=True)
class ExternalLibrary:
    """A library that a packaged library's users must find on their own machine."""

    name: str
    title: str
    header: str
    root: str  # the variable with which users point to it
    link: tuple[str, ...]  # "-lcublas", "-l:libcudart.so.12"
    pkg_config: str


@dataclass(frozen=True)
class ExportedLibrary:
    """How to compile and link against a packaged library."""

    name: str
    kind: str
    path: str
    include: tuple[str, ...]  # folders of the package
    defines: tuple[str, ...]
    std: str | None  # "17"
    uses: tuple[str, ...]  # other exports
    outside: tuple[ExternalLibrary, ...]
    link: tuple[str, ...]  # further libraries, and options
    whole_archive: bool = False
    forced_headers: tuple[str, ...] = ()  # for -include: the defines that are unsafe as options
    options: tuple[str, ...] = ()  # for the host compiler, as the headers' types depend on them
    data: tuple[str, ...] = ()  # its files and folders in bin/
    source: str = ""  # for its users to compile, without the extension .c or .cpp


@dataclass(frozen=True)
class NeededLibrary:
    """A shared library that the target must have."""

    soname: str
    library: str | None  # its name under `uses`
    version: str | None  # of the headers that the code was compiled with


@dataclass(frozen=True)
class Release:
    project: Project
    toolchain: Toolchain
    debug: bool
    epoch: int
    shipped: tuple[PackagedArtifact, ...]
    exports: tuple[ExportedLibrary, ...]
    needs: tuple[NeededLibrary, ...]
    versions: Mapping[str, str]  # the newest symbol versions in use: {"GLIBC": "2.34"}
    files: Files
    symbols: Files
    products: tuple[Product, ...] = ()  # all that were built, shipped or not
    executables: frozenset[Path] = frozenset()  # the data files that have the execute bit

    @property
    def name(self) -> str:
        return self.project.file.name

    @property
    def version(self) -> str:
        return self.project.version or NO_VERSION

    @property
    def top(self) -> str:
        return "-".join(filter(None, (self.name, self.project.version)))

    @property
    def variant(self) -> str:
        return self.toolchain.target.name + DEBUG_SUFFIX * self.debug

    @property
    def description(self) -> str:
        return self.project.file.package.description or f"{self.name} for {self.label}"

    @property
    def label(self) -> str:
        """Describe the target. Its own label may be "this machine", which would mislead here."""
        target = self.toolchain.target
        return f"{target.cpu} Linux with CUDA {target.cuda}" if target.native else target.label

    @property
    def links(self) -> dict[str, str]:
        """The text of each symbolic link, by its path in the package."""
        linked = (each for each in self.shipped if each.product.symlink)
        return {e.product.files[-1].path: posixpath.basename(e.path) for e in linked}

    @property
    def conan_packages(self) -> tuple[ConanPackage, ...]:
        return self.toolchain.conan.contents.packages if self.toolchain.conan else ()

    @property
    def manifest_path(self) -> str:
        return f"share/{self.name}/manifest.json"

    @property
    def sbom_path(self) -> str:
        return f"share/{self.name}/sbom.cdx.json"


def package_name(project: Project) -> str:
    name = project.file.name.lower().replace("_", "-")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]+", name):
        message = f"neither Debian nor Conan allows a package named '{project.file.name}'"
        remedy = "use two or more ASCII letters, digits or .+-_, with a letter or digit first"
        raise InputError(Problem(message, remedy, project.locate("name")))
    return name


def debian_version(project: Project) -> str:
    """Return the version for dpkg: 1.0-rc1 becomes 1.0~rc1, which sorts before 1.0."""
    version = (project.version or NO_VERSION).lower().replace("_", ".")
    version = re.sub(r"^v(?=[0-9])", "", version)
    version = re.sub(r"(?<=[0-9])[-.]?(?=alpha|beta|dev|pre|rc)", "~", version, count=1)
    if not re.fullmatch(r"[0-9][a-z0-9.+~-]*", version):
        raise _bad_version(project, "Debian")
    return version


def conan_version(project: Project) -> str:
    version = (project.version or NO_VERSION).lower()
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.+-]*", version):
        raise _bad_version(project, "Conan")
    return version


def _bad_version(project: Project, system: str) -> InputError:
    message = f"{system} does not allow the version '{project.version}'"
    return InputError(Problem(message, "write it like 1.2.0", project.locate("version")))
