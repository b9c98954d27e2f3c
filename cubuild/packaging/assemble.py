"""Collects all that a build's packages hold, with debug symbols split from the binaries."""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cubuild.audit.binary import Binary, read_binary
from cubuild.audit.check_abi import newest_versions
from cubuild.audit.engines import warn_about_engines
from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.backends.results import Built
from cubuild.codegen.gpu_coder.example import example_programs
from cubuild.packaging.cmake_pkgconfig import cmake_and_pkgconfig_files
from cubuild.packaging.exports import make_exports
from cubuild.packaging.headers import public_headers
from cubuild.packaging.manifest import Provenance, manifest_json
from cubuild.packaging.model import Files, PackagedArtifact, Release
from cubuild.packaging.private_state import warn_of_private_state
from cubuild.packaging.runtime_deps import (
    check_relocatable,
    needed_libraries,
    shipped_conan_libraries,
    shipped_cuda_runtime,
)
from cubuild.plan.model import Plan, Product
from cubuild.project.model import PROJECT_FILE, Project
from cubuild.util import process
from cubuild.util.archive import CHECKSUMS, check_member_names, checksum_list, file_digests
from cubuild.util.errors import FailedError, InputError, Problem, did_you_mean
from cubuild.util.hashing import sha256_of
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings, source_date_epoch

# Only the very same compiler can read LTO bytecode. The machine code beside it serves any.
_WITHOUT_LTO = ("--remove-section=.gnu.lto_*", "--remove-section=.gnu.debuglto_*")


def check_artifacts(project: Project) -> None:
    artifacts = project.file.artifacts
    for index, name in enumerate(project.file.package.artifacts):
        if name not in artifacts:
            where = project.locate("package", "artifacts", index)
            message = f"package.artifacts: there is no artifact '{name}'"
            raise InputError(Problem(message, did_you_mean(name, artifacts), where))


def assemble_release(build: Built, scratch: Path, settings: Settings) -> Release:
    """Collect a package. Of the toolchain's libraries, only cudart and Conan's are shipped."""
    project, plan, toolchain = build.project, build.plan, build.require_toolchain()
    products = _shipped_products(project, plan)
    shipped = tuple(
        PackagedArtifact(each, read_binary(build.folder / each.output.path, each.output.path))
        for each in products
    )
    check_relocatable([each.binary for each in shipped], toolchain.target)
    libraries = [each for each in products if each.traits.is_library and not each.cmake]
    leaving = (each.artifact for each in _with_dependencies(project, plan))
    secrets = SecretFilter(project, settings.reporter, leaving)
    headers = public_headers(project, plan, libraries, secrets)
    warn_of_private_state(build, libraries, headers, settings)
    binaries, symbols = split_symbols(shipped, toolchain.objcopy, scratch, settings.environ)
    data = _data(build, secrets, settings.reporter)
    own = [each.binary for each in shipped]
    runtime = shipped_cuda_runtime(project, toolchain.target, own)
    exports, others, forced = make_exports(
        build, shipped, headers, runtime, secrets, settings.environ
    )
    others |= {f"lib/{soname}": file for soname, file in runtime.items()}
    others |= shipped_conan_libraries([*own, *_libraries_among(others)], toolchain.conan)
    others |= secrets.from_conan(toolchain.conan.licenses) if toolchain.conan else {}
    files = _merge_files(binaries, data, headers.files, forced, others)
    loaded = [*own, *_libraries_among({**data, **others})]
    release = Release(
        project=project,
        toolchain=toolchain,
        debug=settings.debug,
        epoch=source_date_epoch(settings.environ),
        shipped=shipped,
        exports=exports,
        needs=needed_libraries(loaded, exports, files, toolchain),
        versions={k: v for k, v in sorted(newest_versions(*loaded).items()) if k != "GCC"},
        files=files,
        symbols=symbols,
        products=plan.products,
        executables=_executables(project, data.values()),
    )
    release = replace(release, files={**files, **cmake_and_pkgconfig_files(release)})
    return _with_metadata(release, build, settings)


def _executables(project: Project, files: Iterable[Path]) -> frozenset[Path]:
    def has_bit(path: Path) -> bool:
        return bool(path.stat().st_mode & stat.S_IXUSR)

    # On a Windows drive every file has the bit, so there it says nothing.
    return frozenset(() if has_bit(project.root / PROJECT_FILE) else filter(has_bit, files))


def _with_metadata(release: Release, build: Built, settings: Settings) -> Release:
    from cubuild.packaging.sbom import sbom_json  # its library is slow to load

    environ = {**settings.environ, "LC_ALL": "C"}
    banner = process.run([*release.toolchain.cxx, "--version"], env=environ)
    digests = file_digests(release.files)
    origin = Provenance(banner.stdout.partition("\n")[0], settings.batch, _sources(build), digests)
    text = manifest_json(release, origin)
    metadata = {release.manifest_path: text, release.sbom_path: sbom_json(release, origin, text)}
    metadata[CHECKSUMS] = checksum_list({**digests, **file_digests(metadata)})
    return replace(release, files={**release.files, **metadata})


def _merge_files(*parts: Files) -> Files:
    files: dict[str, Path | bytes] = {}
    for part in parts:
        if both := sorted(files.keys() & part.keys()):
            message = f"a third party's file and one of the project's would both be {both[0]}"
            raise InputError(Problem(message, "rename the project's"))
        files |= part
    check_member_names(files)
    return files


def _shipped_products(project: Project, plan: Plan) -> list[Product]:
    """Return the products to ship. A static library must be listed, or used by a shipped one."""
    artifacts, listed = project.file.artifacts, project.file.package.artifacts
    names = set(listed)
    for product in reversed(_with_dependencies(project, plan)):  # users come first
        if not listed or product.traits.is_shared_library:
            names.add(product.artifact)
        if product.artifact in names and product.traits.is_library:
            names.update(artifacts[product.artifact].uses)
    products = [each for each in plan.products if each.artifact in names]
    if not products:
        message = "none of the artifacts to be packaged is built for this target"
        raise InputError(Problem(message, "choose another target", project.locate("package")))
    return products


def _with_dependencies(project: Project, plan: Plan) -> list[Product]:
    """Return the listed products and all that they use."""
    names = set(project.file.package.artifacts)
    names = names or project.file.artifacts.keys() - example_programs(project)
    for product in reversed(plan.products):
        if product.artifact in names:
            names.update(project.file.artifacts[product.artifact].uses)
    return [each for each in plan.products if each.artifact in names]


def _data(build: Built, secrets: SecretFilter, reporter: Reporter) -> dict[str, Path]:
    products = _with_dependencies(build.project, build.plan)
    wanted = dict.fromkeys(copy for product in products for copy in product.data)
    copies = list(filter(secrets.allows_release, wanted))
    warn_about_engines(build.project, copies, reporter)
    return {copy.output.path: build.folder / copy.output.path for copy in copies}


def _libraries_among(data: Mapping[str, Path]) -> Iterator[Binary]:
    """Yield the shared libraries among the files, which have dependencies of their own."""
    for name, path in data.items():
        if ".so" in path.suffixes:
            with suppress(InputError):  # it is only named like one
                yield read_binary(path, name)


def _sources(build: Built) -> dict[str, str]:
    """Return the digests of the user's files as the compilers and the linker read them."""
    root = build.project.root
    read = {os.path.normpath(path): digest for path, digest in build.input_digests.items()}
    sources = {path: digest for path, digest in read.items() if not path.startswith("build/")}
    listed = (step.source.path for step in build.plan.steps if step.source)
    others = [PROJECT_FILE, *filter(os.path.isabs, listed)]
    return sources | {path: sha256_of(root / path) for path in others}


def split_symbols(
    shipped: Sequence[PackagedArtifact],
    objcopy: Sequence[str],
    scratch: Path,
    environ: Mapping[str, str],
) -> tuple[dict[str, Path], dict[str, Path]]:
    """Return the stripped binaries and their debug symbol files, by path in the package."""

    def copy(source: Path, name: str, *options: str) -> Path:
        output = scratch / name
        output.parent.mkdir(parents=True, exist_ok=True)
        done = process.run([*objcopy, "-D", *options, source, output], env=environ)
        if done.status != 0:
            message = f"objcopy could not make {name}: {done.stderr.strip()}"
            raise FailedError(Problem(message, "check that the disk has room"))
        return output

    files, symbols = {}, {}
    for each in shipped:
        built, (folder, name) = each.binary.path, posixpath.split(each.path)
        if each.binary.kind == "static":
            # An archive cannot refer to symbols elsewhere, so the whole one is kept instead.
            files[each.path] = copy(built, each.path, "--strip-debug", *_WITHOUT_LTO)
            symbols[f"{folder}/.debug/{name}"] = built
        elif each.binary.kind in ("executable", "shared"):
            debug_file = f"{folder}/.debug/{name}.debug"
            symbols[debug_file] = copy(built, debug_file, "--only-keep-debug")
            link = f"--add-gnu-debuglink={symbols[debug_file]}"
            files[each.path] = copy(built, each.path, "--strip-unneeded", link)
        else:
            files[each.path] = built
    return files, symbols
