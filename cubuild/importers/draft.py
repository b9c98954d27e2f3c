"""The project file for the components under a path. Nothing is written here."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubuild.base.errors import InputError, Problem
from cubuild.importers import account
from cubuild.importers.account import Account
from cubuild.importers.component import Component, makefiles_in
from cubuild.importers.discover import find_components, find_example
from cubuild.importers.places import Disk, relative_to
from cubuild.importers.versions import Versions
from cubuild.importers.weights import find_weights, folder_left_behind, named_weights, own_folders
from cubuild.project.patterns import Tree, ignore
from cubuild.project.writing import entry, quoted, safe_name, unused_name
from cubuild.targets.tables import known_libraries
from cubuild.verify.finding import some_of


@dataclass(frozen=True)
class Draft:
    text: str
    accounts: tuple[Account, ...]
    warnings: tuple[str, ...]


def draft_project(root: Path, top: str, weights: Sequence[str], shown: str) -> Draft:
    """`shown` is what the user calls `top`."""
    disk = Disk(ignore)
    found = find_components(root, top, disk)
    if not found:
        remedy = (
            "name a folder such as codegen/lib/NAME, one above it, or a packNGo zip; "
            "for other CUDA code, run `cubuild init`"
        )
        raise InputError(Problem(f"there is no GPU Coder output in {shown}", remedy))
    usable = [each for each in found if not each.needs_matlab]
    for_matlab = [each.needs_matlab for each in found if each.needs_matlab]
    if not usable:
        raise InputError(*for_matlab)
    if missing := [problem for each in usable for problem in each.missing]:
        raise InputError(*missing, *(limit for each in usable for limit in _limits(each)))
    if misplaced := [each for each in usable if Tree(root).is_output(each.folder)]:
        message = f"{relative_to(root, misplaced[0].folder)} lies where cubuild writes its outputs"
        raise InputError(Problem(message, "move it, or give another project folder with -C"))
    drafter = _Drafter(root, weights, disk)
    drafter.warnings += [f"left out: {problem}" for problem in for_matlab]
    names = list(_names(usable, drafter.taken))
    networks = sum(bool(named_weights(each)) for each in usable)
    for name, component in zip(names, usable, strict=True):
        drafter.add(name, component, is_only_network=networks == 1)
    project = names[0] if len(names) == 1 else safe_name(root.name) or "project"
    tests = ["", "tests:", *drafter.tests] if drafter.tests else []
    lines = [f"name: {quoted(project)}", "", "artifacts:", *drafter.artifacts, *tests]
    text = "".join(f"{line}\n" for line in lines)
    return Draft(text, tuple(drafter.accounts), tuple(drafter.warnings))


def _limits(component: Component) -> Iterator[Problem]:
    versions = Versions(component)
    for library in versions.libraries:
        if versions.need(library):
            newer = f"{int(versions.majors(library)[-1]) + 1}"
            obstacle = versions.obstacle(library, newer) or versions.obstacle(library, "99")
            title = known_libraries()[library].title
            message = f"'{component.name}' cannot be built with a recent {title}: {obstacle}"
            yield Problem(message, versions.remedy(library))


def _names(components: Sequence[Component], taken: set[str]) -> Iterator[str]:
    """The same function may have been generated as lib, dll and exe."""
    counts = Counter(each.name.lower() for each in components)
    for each in components:
        name = safe_name(each.name) or "generated"
        if counts[each.name.lower()] > 1:
            name = safe_name(f"{name}-{posixpath.basename(posixpath.dirname(each.folder))}")
        yield unused_name(name, "code", taken)


class _Drafter:
    def __init__(self, root: Path, weights: Sequence[str], disk: Disk) -> None:
        self._root, self._weights, self._disk = root, weights, disk
        self.taken = set(known_libraries())
        self.artifacts: list[str] = []
        self.tests: list[str] = []
        self.accounts: list[Account] = []
        self.warnings: list[str] = []

    def add(self, name: str, component: Component, is_only_network: bool) -> None:
        disk, folders = self._disk, list(self._weights)
        if folders and not is_only_network and named_weights(component):
            folders = own_folders(component, folders, disk)
            self.warnings += [f"'{name}' takes nothing from --weights"] * (not folders)
        weights = find_weights(component, folders, disk)
        if left_behind := folder_left_behind(component, weights, disk):
            taken = f"they are taken from {self._path(left_behind)}"
            self.warnings.append(f"{weights.lack(name)}; {taken}, which `weights` names")
            folders.append(left_behind)
            weights = find_weights(component, folders, disk)
        if weights.missing:
            remedy = "import with --weights DIR, or name their folder under `weights`"
            self.warnings.append(f"{weights.lack(name)}\n  help: {remedy}")
        if headers := component.absent_headers:
            lack = f"'{name}' includes headers that are not in its folder: {some_of(headers)}"
            remedy = (
                "copy them from the machine that generated it, or add their folder to `include`"
            )
            self.warnings.append(f"{lack}\n  help: {remedy}")
        self.warnings += map(str, _limits(component))
        is_alone = len(makefiles_in(disk, component.folder)) < 2
        place = component.folder if is_alone or not component.makefile else component.makefile
        origin: dict[str, str | Sequence[str]] = {
            "gpu_coder": quoted(self._path(place)),
            "weights": [self._path(each) for each in folders if weights.named],
        }
        self._artifact(name, {"kind": component.kind, **origin})
        if taken_over := [*account.kept_flags(component), *component.libraries]:
            self.artifacts.append(
                f"    # Read anew by each build. At import: {' '.join(taken_over)}"
            )
        example = find_example(component, next(iter(folders), None), disk)
        if example:
            self._add_test(name, component, example, origin)
        self.accounts.append(
            Account(
                artifact=name,
                kind=component.kind,
                folder=self._path(component.folder),
                sources=tuple(map(self._path, component.sources)),
                libraries=component.libraries,
                missing_weights=tuple(weights.missing),
                kept=(
                    *account.kept(component, weights, name),
                    *([f"{self._path(example)}, as the smoke test"] if example else []),
                ),
                changed=tuple(account.changed(component, weights)),
                dropped=tuple(account.dropped(component, example, disk)),
            )
        )

    def _add_test(
        self, name: str, component: Component, example: str, origin: dict[str, str | Sequence[str]]
    ) -> None:
        program = name
        if component.kind != "executable" or example not in component.sources:
            program = unused_name(f"{name}-example", "program", self.taken)
            code = origin if component.kind == "executable" else {"uses": [name]}
            self._artifact(
                program, {"kind": "executable", "sources": [self._path(example)], **code}
            )
        self.tests += [f"  {quoted(name)}:", *entry("run", [program])]

    def _artifact(self, name: str, keys: dict[str, str | Sequence[str]]) -> None:
        self.artifacts.append(f"  {quoted(name)}:")
        self.artifacts += [
            line for key, value in keys.items() if value for line in entry(key, value)
        ]

    def _path(self, path: str) -> str:
        relative = relative_to(self._root, path)
        if "\\" in relative or not relative.isprintable():
            raise InputError(Problem(f"a project file cannot name {relative!r}", "rename it"))
        return relative
