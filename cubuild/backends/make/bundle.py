"""Collects and generates the files of a source bundle, for an archive or for a board."""

import hashlib
import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cubuild.backends.make.cmake import cmake_rules, cmake_texts
from cubuild.backends.make.conan import bundle_conan_packages
from cubuild.backends.make.inputs import find_bundle_inputs, used_libraries
from cubuild.backends.make.layout import BundleLayout, Relocation, relocate
from cubuild.backends.make.make_check import make_checks
from cubuild.backends.make.makefile import make_rules, make_word
from cubuild.backends.make.twin_headers import marked_twins
from cubuild.backends.make.unity import UnityRules, unity_rules
from cubuild.plan.mex import mex_hosts_of
from cubuild.plan.model import KERNEL_OPTIONS, File, Plan, Var, cflags_of, libs_of
from cubuild.project.model import Project
from cubuild.project.sources import language_of
from cubuild.targets.apt import (
    apt_install_line,
    apt_packages,
    is_read_from_packages,
    packages_to_install,
)
from cubuild.targets.model import Target
from cubuild.targets.resolve import tegra_sms
from cubuild.targets.selectors import board_script
from cubuild.targets.toolkit_search import toolkit_search_script
from cubuild.toolchain.cmake_tools import OLDEST_CMAKE
from cubuild.toolchain.model import Toolchain, bind_variables
from cubuild.util.archive import CHECKSUMS, FileSet, check_member_names, checksum_list, file_digests
from cubuild.util.errors import InputError, Problem
from cubuild.util.settings import Settings
from cubuild.util.templates import jinja_environment

_TEMPLATES = Path(__file__).parent / "templates"
_JINJA = jinja_environment(_TEMPLATES, sh=shlex.quote)
_JINJA.globals["toolkit_search_script"] = toolkit_search_script
_USUAL_PLACES = ("Makefile", "scripts")  # of the rules, and of the scripts that follow from them
_SCRIPTS = (
    "files.sh",
    "leftovers.sh",
    "outdated.awk",
    "probes.awk",
    "reads.awk",
    "reads.sh",
    "stale.sh",
)


@dataclass(frozen=True)
class BundleVariant:
    """A bundle's build for the machines on which the same selectors match."""

    project: Project
    plan: Plan
    target: Target
    machines: tuple[str, ...] = ()  # as scripts/machine.sh names them; none for every machine

    @property
    def folder(self) -> str:
        return f"generated/for-{self.machines[0]}" if self.machines else "generated"


def bundle_files(project: Project, plan: Plan, target: Target, settings: Settings) -> FileSet:
    """Return the bundle without checksums. This builds any Conan packages for the target."""
    return variant_bundle_files([BundleVariant(project, plan, target)], {}, settings)


def variant_bundle_files(
    variants: Sequence[BundleVariant], unsupported: Mapping[str, str], settings: Settings
) -> FileSet:
    """Return a bundle whose variants share src/. `unsupported` says why a machine has none."""
    root = variants[0].project.root
    inputs = [
        find_bundle_inputs(each.project, each.plan, each.target, settings) for each in variants
    ]
    layout = BundleLayout(str(root), (route for needs in inputs for route in needs.routes))
    local = {layout.place(path): file for needs in inputs for path, file in needs.files.items()}
    common = {"debug": settings.debug, "source_count": len(local)}
    groups = (map(layout.place, group) for needs in inputs for group in needs.headers.values())
    files: dict[str, Path | bytes] = {**local, **marked_twins(local, groups)}
    contexts = []
    for variant, needs in zip(variants, inputs, strict=True):
        moved = relocate(variant.plan, needs, layout, variant.folder)
        own, context = _variant_files(variant, moved, files, common, settings)
        files |= own
        contexts.append(context)
        _check_embedded(moved, {*files, "Makefile", "README.md", CHECKSUMS}, variant.plan)
    check_member_names(files)
    folders = {machine: each.folder for each in variants for machine in each.machines}
    texts = {f"scripts/{name}": (_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS}
    texts["README.md"] = _render("README.md", {**_union(contexts), "machines": folders})
    if folders:
        context = {**contexts[0], "folders": folders, "unsupported": unsupported}
        texts |= {"Makefile": _render("variants.mk", context), "scripts/machine.sh": board_script()}
    files |= {name: text.encode() for name, text in texts.items()}
    return FileSet(files, tuple(place for place in layout.places if place not in local))


def _variant_files(
    variant: BundleVariant,
    moved: Relocation,
    shipped: Mapping[str, Path | bytes],
    common: Mapping[str, Any],
    settings: Settings,
) -> tuple[dict[str, Path | bytes], dict[str, Any]]:
    """Return the files that follow from a variant's plan, and what their templates were given."""
    project, plan, target, folder = variant.project, variant.plan, variant.target, variant.folder
    makefile, scripts = (f"{folder}/rules.mk", folder) if variant.machines else _USUAL_PLACES
    conan = bundle_conan_packages(project, plan, target, settings)
    rules = make_rules(plan, moved, folder)
    batch_folder = f"{folder}/batches"
    batches = unity_rules(plan, moved, project.root, batch_folder) if settings.batch else None
    context = {**common, **_context(project, plan, target, moved), "target": target}
    context |= {"batches": batches, "third_party": conan, "sections": rules.sections}
    context |= {"generated": folder, "scripts": scripts}
    context |= {"cmake": cmake_rules(plan, moved, folder), "oldest_cmake": OLDEST_CMAKE}
    rows = (*_file_rows(plan, moved), *conan.rows)
    texts = {
        makefile: _render("Makefile", context),
        **{f"{scripts}/{name}": _render(name, context) for name in ("configure.sh", "check.sh")},
        **rules.lists,
        **cmake_texts(plan, folder),
        **{moved.path(text.output): text.content for text in plan.generated},
        f"{folder}/files.txt": "".join("\t".join(row) + "\n" for row in rows),
    }
    if len(project.root.parts) > 2 and any(project.root.as_posix() in t for t in texts.values()):
        settings.reporter.warning(f"a define or a test names {project.root}, which travels as text")
    generated = {name: text.encode() for name, text in texts.items()}
    if batches:
        analysed = {makefile: generated[makefile], **{n: shipped[n] for n in _code_files(moved)}}
        generated |= _batch_files(batches, analysed, batch_folder)
    return {**conan.files, **generated}, context


def _render(name: str, context: Mapping[str, object]) -> str:
    return _JINJA.get_template(f"{name}.j2").render(context)


def _union(contexts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the first variant's context, with what the README lists from all of them."""
    merged = dict(contexts[0])
    for key in ("products", "libraries", "mex_hosts"):
        merged[key] = list(dict.fromkeys(item for each in contexts for item in each[key]))
    merged["roots"] = {root: title for each in contexts for root, title in each["roots"].items()}
    return merged


def with_checksums(content: FileSet) -> FileSet:
    """Add a list that `sha256sum -c` accepts, and the list that scripts/leftovers.sh reads."""
    names = "".join(f"{name}\n" for name in sorted(content.files)).encode()
    files = {**content.files, f"generated/contents/{hashlib.sha256(names).hexdigest()[:16]}": names}
    return FileSet({**files, CHECKSUMS: checksum_list(file_digests(files))}, content.folders)


def _check_embedded(moved: Relocation, shipped: set[str], plan: Plan) -> None:
    """Reject a shadowed .incbin file: make's folder and the include folders are searched first."""
    for product in plan.products:
        folders = ("", *(moved.path(File("project", each)) for each in product.include))
        for name, path in moved.needs.embedded.get(product.artifact, {}).items():
            candidates = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
            first = next((candidate for candidate in candidates if candidate in shipped), None)
            if first not in (None, moved.layout.place(path)):
                message = f"in a bundle, the assembler would read {first} in place of '{name}'"
                raise InputError(Problem(message, "give the embedded file another name"))


def _code_files(moved: Relocation) -> list[str]:
    """Return the user's sources and headers, without data files."""
    needs = moved.needs
    data = set(needs.copies.values()).difference(*needs.headers.values())
    data = {path for path in data if not language_of(path)}
    return [moved.layout.place(path) for path in needs.files if path not in data]


def _batch_files(
    batches: UnityRules, analysed: Mapping[str, Path | bytes], folder: str
) -> dict[str, bytes]:
    context = {"sections": batches.rules.sections, "compiles": batches.compiles}
    texts = {
        **batches.texts,
        f"{folder}/steps.mk": _render("batches.mk", context),
        "scripts/batches.sh": (_TEMPLATES / "batches.sh").read_text("utf-8"),
    }
    files = {name: text.encode() for name, text in texts.items()}
    return {**files, f"{folder}/analysed": checksum_list(file_digests(analysed))}


def _context(project: Project, plan: Plan, target: Target, moved: Relocation) -> dict[str, object]:
    libraries = used_libraries(project, plan, target)
    packages = packages_to_install(libraries, target)
    return {
        "project": project.file,
        "products": [file.path for product in plan.products for file in product.files],
        "kernel_options": KERNEL_OPTIONS,
        "libraries": [(each, cflags_of(each.name), libs_of(each.name)) for each in libraries],
        "apt_line": apt_install_line(packages) if packages else "",
        "apt_libraries": {
            each.name: apt_packages(each, target)
            for each in libraries
            if is_read_from_packages(each, target)
        },
        "roots": {each.root: each.title for each in libraries if each.root != "CUDA_PATH"},
        "languages": {step.source.language for step in plan.steps if step.source}
        | {"cuda" for _ in plan.cmake},
        "checks": make_checks(project, plan, moved.needs),
        "gencodes": {product.traits.gencode for product in plan.products},
        "mex_hosts": mex_hosts_of(plan),
        "symbol_checks": [step.output.path for step in plan.steps if step.action == "check"],
        "variables": {
            arg.name for step in plan.steps for arg in step.flags if isinstance(arg, Var)
        },
        "actions": {step.action for step in plan.steps},
        "tegra_sms": tegra_sms(),
    }


def _file_rows(plan: Plan, moved: Relocation) -> Iterator[tuple[str, str, str]]:
    """Yield (kind, destination, origin) for what scripts/files.sh copies, installs and removes."""
    for destination, path in moved.needs.copies.items():
        yield "data", destination, moved.layout.place(path)
    for product in plan.products:
        yield "product", product.output.path, product.output.path
        if product.symlink:
            yield "link", product.symlink.path, posixpath.basename(product.output.path)
    for name, header in sorted(_installed_headers(plan, moved).items()):
        yield "header", f"include/{name}", header


def _installed_headers(plan: Plan, moved: Relocation) -> dict[str, str]:
    """Merge the libraries' headers, unless a name means one file here and another there."""
    apart: dict[tuple[str, str], str] = {}
    for product in plan.products:
        if product.traits.is_library:
            for header, name in moved.public_headers(product, plan.steps):
                apart.setdefault((product.artifact, name), header)
    merged = {name: header for (_, name), header in apart.items()}
    if all(merged[name] == header for (_, name), header in apart.items()):
        return merged
    return {f"{library}/{name}": header for (library, name), header in apart.items()}


def with_toolchain(content: FileSet, toolchain: Toolchain, tools_id: str) -> FileSet:
    """Replace configure.sh with a local toolchain's values. A new `tools_id` rebuilds all."""
    values = {variable.name: words for variable, words in bind_variables(toolchain).items()}
    values |= {"TOOLS_ID": (tools_id,), "NVCC_LISTS_HEADERS": ("yes",)}
    lines = (f"override {name} := {' '.join(map(make_word, v))}" for name, v in values.items())
    script = f"mkdir -p obj && printf '%s\\n' {shlex.join(lines)} >obj/settings.mk\n"
    return FileSet({**content.files, "scripts/configure.sh": script.encode()}, content.folders)
