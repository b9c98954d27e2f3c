"""Works out a packaged library's usage requirements, third parties' files included."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.backends.results import Built
from cubuild.cpp.include_graph import IncludeScanner, LinkedPath, SearchPath
from cubuild.cpp.includes import find_includes
from cubuild.packaging.export_defines import exported_defines
from cubuild.packaging.export_flags import all_options
from cubuild.packaging.export_options import (
    eigen_defines,
    link_options,
    option_checks,
    passed_options,
    spelled_out,
)
from cubuild.packaging.export_uses import used_exports
from cubuild.packaging.headers import PublicHeaders
from cubuild.packaging.model import ExportedLibrary, ExternalLibrary, Files, PackagedArtifact
from cubuild.plan.model import Prebuilt, cflags_of
from cubuild.store.conan.model import ConanFolder
from cubuild.targets.libraries import catalogue_with
from cubuild.targets.model import CUDA_RUNTIME, CUDART_SYSTEM_LIBRARIES, Library
from cubuild.toolchain.model import FoundLibrary, Toolchain
from cubuild.util.errors import InputError, Problem

_RUNTIME_SYMBOL = re.compile(r"_*cuda[A-Z]")
_RUNTIME_HEADER = re.compile(r"cuda[_/].*|(vector|driver)_\w+\.h|cuComplex\.h")
_CXX_SYMBOL = re.compile(r"_Z|__cxa_|__gxx_")
_OPENMP_SYMBOL = re.compile(r"GOMP_|__kmpc_|omp_")
_PORTABLE_FLAG = re.compile(r"-(l|f|pthread|Wl,)[\w:.,=+-]*")  # names no path of this machine
_NOT_IN_FOLDER = re.compile(r"""[$;"'#]""")  # special characters in pkg-config or CMake


@dataclass(frozen=True)
class _ThirdPartyExport:
    """The usage requirements that a packaged library takes from a Conan or prebuilt one."""

    files: Mapping[str, Path]  # by path in the package
    include: tuple[str, ...]
    defines: tuple[str, ...]
    link: tuple[str, ...]  # its own files are in lib/, and named as -l:FILE


def _conan_export(
    library: FoundLibrary,
    conan: ConanFolder,
    included: Collection[str],
    is_static: bool,
    secrets: SecretFilter,
) -> _ThirdPartyExport:
    """Return a Conan package's part. `included` has the names that the public headers include."""
    folders = [each for each in library.include_dirs if each.is_relative_to(conan.folder)]
    is_exposed = any((folder / name).is_file() for folder in folders for name in included)
    files: dict[str, Path] = {}
    include = []
    for folder in folders if is_exposed else ():
        include.append(f"include/{folder.relative_to(conan.folder).as_posix()}")
        headers = filter(Path.is_file, folder.rglob("*"))
        files |= {f"{include[-1]}/{each.relative_to(folder).as_posix()}": each for each in headers}
    defines = tuple(word[2:] for word in library.defines if is_exposed and word.startswith("-D"))
    link = []
    for word, file in _link_files(library.link if is_static or is_exposed else (), conan):
        link.append(f"-l:{file.name}" if file else word)
        files |= {f"lib/{file.name}": file} if file else {}
    return _ThirdPartyExport(secrets.from_conan(files), tuple(include), defines, tuple(link))


def _prebuilt_export(
    library: Prebuilt, root: Path, included: Collection[str], is_static: bool, secrets: SecretFilter
) -> _ThirdPartyExport:
    """Return a prebuilt library's part. Its shared files are shipped in any case, as data."""
    search, top = (
        [LinkedPath.at(root / each) for each in library.include],
        f"include/{library.name}",
    )
    files: dict[str, Path] = {}
    for folder in search:
        names = [name for name in included if os.path.isfile(folder.join(name).real)]
        starts = list(map(folder.join, names))
        found = IncludeScanner().closure(starts, SearchPath((), (folder,)), ()).found
        for header in (*starts, *(each.join(name) for each, name in found)):
            inside = os.path.relpath(header.path, folder.path)
            if secrets.allows_header(header.real):
                files[posixpath.normpath(f"{top}/{inside}")] = Path(header.real)
    include = (top,) if files else ()
    # A shared library already holds the archives.
    linked = [each for each in library.files if is_static or (include and each.is_shared)]
    files |= {f"lib/{each.name}": root / each.path for each in linked if not each.is_shared}
    return _ThirdPartyExport(files, include, (), tuple(f"-l:{each.name}" for each in linked))


def _link_files(words: Iterable[str], conan: ConanFolder) -> Iterator[tuple[str, Path | None]]:
    shared = {f"-l:{path.name}": path for path in conan.shared_libraries}
    for word in words:
        if os.path.isabs(word):
            yield word, Path(word)
        elif word.startswith(("-l", "-f", "-pthread")):
            yield word, shared.get(word)


def make_exports(
    build: Built,
    shipped: Sequence[PackagedArtifact],
    headers: PublicHeaders,
    runtime: Collection[str],
    secrets: SecretFilter,
    environ: Mapping[str, str],
) -> tuple[tuple[ExportedLibrary, ...], dict[str, Path], Files]:
    """Return the exports, the third-party files they need, and their forced headers.

    `runtime` has the shipped sonames.
    """
    # A CMake project installs its own headers and config files.
    libraries = [e for e in shipped if e.product.traits.is_library and not e.product.cmake]
    exports = [_export(each, build, headers, runtime, secrets, environ) for each in libraries]
    files = {path: file for _, needed, _ in exports for path, file in needed.items()}
    forced = {path: text for _, _, written in exports for path, text in written.items()}
    return tuple(export for export, _, _ in exports), files, forced


def _export(
    library: PackagedArtifact,
    build: Built,
    headers: PublicHeaders,
    runtime: Collection[str],
    secrets: SecretFilter,
    environ: Mapping[str, str],
) -> tuple[ExportedLibrary, dict[str, Path], Files]:
    project, plan, toolchain = build.project, build.plan, build.require_toolchain()
    name, artifacts = library.product.artifact, project.file.artifacts
    steps = (step for step in plan.steps if step.source and step.artifact == name)
    options = list(dict.fromkeys(arg for step in steps for arg in step.options))
    texts = [headers.files[path] for path in headers.of[name]]
    included = {include.name for text in texts for include in find_includes(text)}
    known = catalogue_with(toolchain.target.requires)
    used = [known[each] for each in plan.libraries if cflags_of(each) in options]
    used.sort(key=lambda each: options.index(cflags_of(each.name)))
    public = _public_dependencies([each for each in used if not each.conan], library, included)
    # An apt package with no pkg-config module is linked by name, from the system's folders.
    by_name = [
        each for each in public if each.apt and not toolchain.libraries[each.name].pkg_config
    ]
    outside = [_external_library(each, toolchain) for each in public if each not in by_name]
    named = [word for each in by_name for word in _external_library(each, toolchain).link]
    is_static = library.product.traits.is_archive
    third_parties = [
        _prebuilt_export(each, project.root, included, is_static, secrets)
        for each in library.product.prebuilt
    ]
    third_parties += [
        _conan_export(toolchain.libraries[each.name], toolchain.conan, included, is_static, secrets)
        for each in used
        if each.conan and toolchain.conan
    ]
    folders = _outside_folders(library, [e for e in used if e.is_from_system or e.conan], toolchain)
    defines, unsafe = exported_defines(build, library.product, texts, folders, secrets.check_macro)
    given = all_options(project, plan, name)
    defines += eigen_defines(given, texts, (*defines, unsafe), toolchain.cxx, environ)
    unsafe += option_checks(name, given, texts)
    passed = tuple(_portable(passed_options(given, texts), build, name, environ))
    forced = {f"share/{project.file.name}/{name}_defines.h": unsafe.encode()} if unsafe else {}
    link = [*_link(library, artifacts[name].flags.link, bool(outside), bool(third_parties))]
    for folder in headers.folders[name]:
        if bad := _NOT_IN_FOLDER.search(folder):
            message = f"pkg-config and CMake cannot take the {bad[0]!r} in the folder {folder!r}"
            raise InputError(Problem(message, "rename it", project.locate("artifacts", name)))
    standards = [o for o in options if isinstance(o, str) and re.fullmatch(r"-std=c\+\+\d\d", o)]
    # It comes before the static runtime that nvcc and CMake add, so the user shares the library's.
    same_runtime = [f"-l:{soname}" for soname in library.binary.needed if soname in runtime]
    export = ExportedLibrary(
        name=name,
        kind=library.product.kind,
        path=library.path,
        include=(*headers.folders[name], *(folder for c in third_parties for folder in c.include)),
        defines=(*defines, *(define for each in third_parties for define in each.defines)),
        std=standards[-1][-2:] if standards else None,
        uses=used_exports(name, artifacts),
        outside=tuple(outside),
        link=(
            *(word for each in third_parties for word in each.link),
            *same_runtime,
            *named,
            *link,
            *(each for each in link_options(passed) if each not in link),
        ),
        whole_archive=artifacts[name].whole_archive,
        forced_headers=tuple(forced),
        options=passed,
    )
    files = {path: file for each in third_parties for path, file in each.files.items()}
    return export, files, forced


def _portable(
    options: Iterable[str], build: Built, name: str, environ: Mapping[str, str]
) -> Iterator[str]:
    for option in options:
        if not (words := spelled_out(option, build.require_toolchain().cxx, environ)):
            message = f"the public types of '{name}' depend on {option}, which differs by machine"
            where = build.project.locate("artifacts", name, "flags")
            raise InputError(Problem(message, "name the CPU in its place", where))
        yield from words


def _outside_folders(
    library: PackagedArtifact, used: Sequence[Library], toolchain: Toolchain
) -> list[Path]:
    """Return the folders of the third parties' headers that are not the project's."""
    system = toolchain.sysroot or (Path("/") if toolchain.target.native else None)
    return [
        *(Path(folder) for folder in library.product.include if os.path.isabs(folder)),
        *(folder for each in used for folder in toolchain.libraries[each.name].include_dirs),
        *((system / "usr/local/include", system / "usr/include") if system else ()),
    ]


def _public_dependencies(
    used: Sequence[Library], library: PackagedArtifact, included: set[str]
) -> list[Library]:
    """Return the libraries that users need too: for a shared one, those its headers include."""
    is_static = library.product.traits.is_archive

    def is_included(each: Library) -> bool:
        if each.is_from_system and not each.includes:
            return True  # its headers are unknown
        pattern = _RUNTIME_HEADER.pattern if each.name == CUDA_RUNTIME else each.includes
        return any(name == each.header or re.fullmatch(pattern, name) for name in included)

    others = [
        each for each in used if each.name != CUDA_RUNTIME and (is_static or is_included(each))
    ]
    calls_runtime = is_static and any(map(_RUNTIME_SYMBOL.match, library.binary.undefined))
    wanted = calls_runtime or any(not each.is_from_system for each in others)
    return [*others, *(e for e in used if e.name == CUDA_RUNTIME and (wanted or is_included(e)))]


def _external_library(library: Library, toolchain: Toolchain) -> ExternalLibrary:
    found = toolchain.libraries[library.name]
    words = () if found.pkg_config else found.link
    link = tuple(
        word for word in words if word.startswith("-l") and word not in CUDART_SYSTEM_LIBRARIES
    )
    return ExternalLibrary(
        library.name, library.title, library.header, library.root, link, found.pkg_config
    )


def _link(
    library: PackagedArtifact, flags: Sequence[str], uses_external: bool, uses_others: bool
) -> Iterator[str]:
    if library.product.traits.is_archive:
        undefined = library.binary.undefined
        yield from filter(_PORTABLE_FLAG.fullmatch, flags)
        yield from ["-fopenmp"] * any(map(_OPENMP_SYMBOL.match, undefined))
        if uses_external or uses_others or any(map(_CXX_SYMBOL.match, undefined)):
            yield "-lstdc++"
        yield "-lm"
    if uses_external:
        yield from CUDART_SYSTEM_LIBRARIES
