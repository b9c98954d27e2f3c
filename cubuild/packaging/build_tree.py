"""Writes the CMake config file through which a project uses a build's libraries where they lie."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cubuild.backends.results import Built
from cubuild.packaging.export_defines import exported_defines
from cubuild.packaging.export_flags import all_options, follow_public_headers, header_folders
from cubuild.packaging.export_options import (
    eigen_defines,
    link_options,
    option_checks,
    passed_options,
)
from cubuild.packaging.export_uses import used_exports
from cubuild.packaging.model import ExportedLibrary
from cubuild.plan.model import Arg, Product, Step, cflags_of
from cubuild.util.files import write_if_changed
from cubuild.util.fingerprint import fingerprint_of
from cubuild.util.hashing import digest_of

_STANDARD = re.compile(r"-std=c\+\+(\d\d)")
_FOR_USERS = re.compile(r"-(l|f|pthread|Wl,)[\w:.,=+-]*")
# Compiled into each user of a static library, which then finds its weights in the build folder.
_WEIGHTS_PLACE = (
    '__attribute__((weak, visibility("hidden"))) char cubuild_place_{symbol}[] = {place};\n'
)
_TEMPLATE = os.path.join(os.path.dirname(__file__), "templates/Config.cmake.j2")


def write_build_config(built: Built, environ: Mapping[str, str]) -> None:
    """Write `Plan.config_files`. Templates are slow to load, so only a change renders them."""
    libraries = [e for e in built.plan.products if e.traits.is_library and not e.cmake]
    exports = [_export(built, each, environ) for each in libraries]
    config, version = (built.folder / each.path for each in built.plan.config_files)
    key = digest_of(exports, built.project.version, built.target.label, fingerprint_of(_TEMPLATE))
    heading = f"# {key[:16]}\n".encode()
    sources = [Path(f"{each.source}.c") for each in exports if each.source]
    is_whole = all(each.is_file() for each in (config, version, *sources))
    if is_whole and config.read_bytes().startswith(heading):
        return
    from cubuild.codegen.gpu_coder.source_fixups import c_string, weights_folder
    from cubuild.packaging.cmake_pkgconfig import cmake_config, cmake_version

    for export in (each for each in exports if each.source):
        symbol = weights_folder(export.name).encode().hex()
        text = _WEIGHTS_PLACE.format(symbol=symbol, place=c_string(f"{built.folder}/bin/")).encode()
        for extension in ("c", "cpp"):
            write_if_changed(Path(f"{export.source}.{extension}"), text)
    write_if_changed(version, cmake_version(built.project.version or "0"))
    name = built.project.file.name
    title = f"{name} as built for {built.target.name}"
    write_if_changed(config, heading + cmake_config(name, title, built.target, exports, top="."))


def _export(built: Built, product: Product, environ: Mapping[str, str]) -> ExportedLibrary:
    name, root, toolchain = product.artifact, built.project.root, built.require_toolchain()
    artifact = built.project.file.artifacts[name]
    steps = [step for step in built.plan.steps if step.source and step.artifact == name]
    options = list(dict.fromkeys(arg for step in steps for arg in step.options))
    names = [each for each in built.plan.libraries if cflags_of(each) in options]
    names.sort(key=lambda each: options.index(cflags_of(each)))
    used = [toolchain.libraries[each] for each in names]

    beside = (posixpath.dirname(step.source.path) for step in steps if step.source)
    own = dict.fromkeys([*product.include, *(() if product.has_include else beside)])
    folders = (*own, *(folder for each in product.prebuilt for folder in each.include))
    include = [root / each for each in folders] + [f for each in used for f in each.include_dirs]
    defines = [word[2:] for each in used for word in each.defines if word.startswith("-D")]
    forced = f"obj/{name}.aux/exported_defines.h"
    if artifact.gpu_coder:  # reading its headers would slow down every edit
        defines += _generated_defines(options)
        unsafe, passed = "", tuple[str, ...]()
    else:
        given = all_options(built.project, built.plan, name)
        headers, needed = _public_headers(built, steps, own, header_folders(given))
        include += needed
        safe, unsafe = exported_defines(built, product, headers)
        defines += (*safe, *eigen_defines(given, headers, (*safe, unsafe), toolchain.cxx, environ))
        unsafe += option_checks(name, given, headers)
        passed = passed_options(given, headers)
    if unsafe:
        write_if_changed(built.folder / forced, unsafe.encode())

    link = [str(root / file.path) for each in product.prebuilt for file in each.files]
    for library in used:
        link += (*(f"-L{folder}" for folder in library.library_dirs), *library.link)
    link += (flag for flag in toolchain.link_flags if flag.startswith("-Wl,-rpath-link,"))
    if toolchain.local_libraries or product.prebuilt:
        link.append(f"-Wl,-rpath,{built.folder}/lib")
    if product.traits.is_archive:
        link += (*filter(_FOR_USERS.fullmatch, artifact.flags.link), "-lstdc++", "-lm")
        link += ["-fopenmp"] * any(str(each).endswith("-fopenmp") for each in options)

    standards = [found[1] for each in options if (found := _STANDARD.fullmatch(str(each)))]
    has_weights = any(copy.output.path.startswith(f"bin/{name}.weights/") for copy in product.data)
    needs_source = has_weights and product.traits.is_archive  # a shared one looks beside itself
    tops = ("/".join(copy.output.path.split("/")[:2]) for copy in product.data)
    return ExportedLibrary(
        name=name,
        kind=product.kind,
        path=product.output.path,
        include=tuple(dict.fromkeys(map(os.path.normpath, include))),
        defines=tuple(defines),
        std=standards[-1] if standards else None,
        uses=used_exports(name, built.project.file.artifacts),
        outside=(),
        link=tuple(map(_link_item, (*link, *link_options(passed)))),
        options=passed,
        whole_archive=artifact.whole_archive,
        forced_headers=(forced,) if unsafe else (),
        data=tuple(dict.fromkeys(top for top in tops if top.startswith("bin/"))),
        source=f"{built.folder}/obj/{name}.aux/weights_place" if needs_source else "",
    )


def _public_headers(
    built: Built, steps: Sequence[Step], folders: Iterable[str], further: Iterable[str]
) -> tuple[list[bytes], list[Path]]:
    """Return the sources' headers in `folders`, and those of `further` that they reach."""
    from cubuild.cpp.include_graph import IncludeScanner, LinkedPath, SearchPath
    from cubuild.plan.macro_definitions import macro_definitions

    top, scanner = LinkedPath.at(built.project.root), IncludeScanner()
    macros = macro_definitions(built.plan, steps)
    own, others = tuple(map(top.join, folders)), tuple(map(top.join, further))
    public = tuple(os.path.join(folder.path, "") for folder in own)
    sources = (top.join(step.source.path) for step in steps if step.source)
    found = scanner.closure(sources, SearchPath((), own), macros).found
    headers = {
        h for h in (folder.join(name) for folder, name in found) if h.path.startswith(public)
    }
    reached = follow_public_headers(scanner, headers, own, others, macros)[1] if others else set()
    texts = [Path(header.real).read_bytes() for header in headers]
    return texts, [Path(each.path) for each in others if each.path in reached]


def _generated_defines(options: list[Arg]) -> Iterator[str]:
    """Yield the defines with which generated headers must be read."""
    words = (each for each in options if isinstance(each, str))
    return (w[2:] for w in words if w.startswith("-D") and not w.startswith("-DBUILDING_"))


def _link_item(word: str) -> str:
    """CMake quotes a path, but hands an option to the shell as it is."""
    is_plain = not word.startswith("-") or shlex.quote(word) == word
    return word if is_plain else word[:2] + shlex.quote(word[2:])
