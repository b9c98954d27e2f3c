"""The headers and sources that cubuild adds to a component, in place of edits to it."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from msgspec import Struct

from cubuild.codegen.gpu_coder.component import Component
from cubuild.codegen.gpu_coder.library_versions import LibraryVersions, api_changes
from cubuild.codegen.gpu_coder.paths import relative_to
from cubuild.codegen.gpu_coder.stand_ins import TEMPLATE_FOLDER, stand_in_texts
from cubuild.codegen.gpu_coder.weights import Weights
from cubuild.project.globs import Watch
from cubuild.util.files import remove, write_if_changed
from cubuild.util.ledger import SUPPORT_FOLDER

THREADS_HEADER = "omp.h"

_VERSION_CHECK = '#include <{}>\n#if {} > {}\n#error "this generated code needs {}"\n#endif\n'
_DROPPED_FROM_CUFFT = {
    "CUFFT_INCOMPLETE_PARAMETER_LIST": "0xA",
    "CUFFT_PARSE_ERROR": "0xC",
    "CUFFT_LICENSE_ERROR": "0xF",
}


class SourceFixups(Struct, frozen=True):
    """Paths are relative to the project."""

    include: tuple[str, ...]
    forced: tuple[str, ...]  # for the component's own C++ and CUDA sources
    forced_on_users: tuple[str, ...]
    sources: tuple[str, ...]  # all are C


def weights_folder(artifact: str) -> str:
    return f"{artifact}.weights"


def dropped_cufft_names(component: Component) -> dict[str, str]:
    used = component.graph.words - component.graph.macros
    return {name: value for name, value in _DROPPED_FROM_CUFFT.items() if name in used}


def write_fixups(
    root: Path, artifact: str, component: Component, weights: Weights, watch: Watch
) -> SourceFixups:
    folder = f"{SUPPORT_FOLDER}/{artifact}"
    headers = _headers(root, f"{folder}/include", component)
    rendered = _rendered(artifact, component, weights)
    texts = {**{f"include/{name}": text for name, text in headers.items()}, **rendered}
    _replace_folder(root / folder, texts)
    for name in texts:
        watch(str(root / folder / name))
    forced = tuple(f"{folder}/{name}" for name in rendered if name.endswith(".h"))
    in_headers = any(
        not each.words.isdisjoint(_DROPPED_FROM_CUFFT) and path not in component.sources
        for path, each in component.graph.files.items()
    )
    return SourceFixups(
        include=(f"{folder}/include",) if headers else (),
        forced=forced,
        forced_on_users=tuple(path for path in forced if in_headers and "cufft_names" in path),
        sources=tuple(f"{folder}/{name}" for name in rendered if name.endswith(".c")),
    )


def forwarded_includes(component: Component) -> dict[str, str]:
    """Return the includes that need a forwarding header: those that only Windows would find."""
    return {
        name: path
        for name, path in component.graph.respelled.items()
        if ".." not in Path(name).parts and not Path(name).anchor and ":" not in name
    }


def _headers(root: Path, folder: str, component: Component) -> dict[str, str]:
    headers = stand_in_texts(component.graph)
    for name, path in forwarded_includes(component).items():
        here = (root / folder / name).parent
        headers[name] = f'#include "{relative_to(here, path)}"\n'
    return headers


def _rendered(artifact: str, component: Component, weights: Weights) -> dict[str, str]:
    versions = LibraryVersions(component)
    checks = "".join(
        _VERSION_CHECK.format(table.header, table.macros[0], versions.majors(name)[-1], need)
        for name, table in api_changes().items()
        if name in versions.libraries and (need := versions.need(name))
    )
    cufft = dropped_cufft_names(component)
    fields: dict[str, Mapping[str, str]] = {}
    if checks:
        fields["versions.c"] = {"checks": checks}
    if cufft:
        lines = (f"#define {name} ((cufftResult){value})" for name, value in cufft.items())
        fields["cufft_names.h"] = {"definitions": "\n".join(lines)}
    if weights.named:
        folder = weights_folder(artifact)
        fields["weights.h"] = {}
        fields["weights.c"] = {
            "folder": folder,
            "folder_string": c_string(folder),
            "folder_hex": folder.encode().hex(),
            "files": "\n".join(f"    {c_string(each)}," for each in sorted(weights.named.values())),
        }
    # Every build comes here, and Jinja takes long to load.
    templates = {n: Template((TEMPLATE_FOLDER / f"{n}.in").read_text("utf-8")) for n in fields}
    symbol = _symbol(artifact)
    return {name: each.substitute(fields[name], symbol=symbol) for name, each in templates.items()}


def c_string(text: str) -> str:
    escaped = re.sub(rb"[^\w .+-]", lambda match: b"\\%03o" % ord(match[0]), os.fsencode(text))
    return f'"{escaped.decode()}"'


def _symbol(artifact: str) -> str:
    """Return a C identifier that is unique to an artifact, as a program may link several."""
    if re.fullmatch(r"\w+", artifact, re.ASCII):
        return artifact
    return hashlib.sha256(artifact.encode()).hexdigest()[:12]


def _replace_folder(folder: Path, texts: Mapping[str, str]) -> None:
    wanted = {folder / name for name in texts}
    for path in [each for each in folder.rglob("*") if each.is_file() and each not in wanted]:
        remove(path)
    for name, text in texts.items():
        write_if_changed(folder / name, os.fsencode(text))
