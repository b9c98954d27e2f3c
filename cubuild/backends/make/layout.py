"""Maps local files into a bundle's src/, keeping their relative positions.

A folder keeps its name only if some relative path spells it. The project's own folder and those
above it normally get a neutral name, and so does a folder that is known by an absolute path.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from cubuild.backends.make.inputs import BundleInputs
from cubuild.plan.flag_parser import find_flag_paths
from cubuild.plan.model import Arg, File, Plan, Product, Step

SOURCE_FOLDER = "src"

# Objects are make's targets, so their names keep clear of all that make or a shell reads.
_SPECIAL = re.compile(r"[^A-Za-z0-9_./+\-\x80-\U0010ffff]")


class BundleLayout:
    def __init__(self, root: str, routes: Iterable[tuple[str, str]]) -> None:
        """Each route is an absolute folder and a relative path that must work from there."""
        self._root = root
        self._named: set[str] = set()
        self._visited = {root: None}
        for start, relative in routes:
            self._walk(start, relative)
        self._top = root
        while self._has_parent(self._top):
            self._top = os.path.dirname(self._top)
        self._bundle_paths = {self._top: SOURCE_FOLDER}
        self._taken = {(os.path.dirname(p), os.path.basename(p).lower()) for p in self._named}
        for path in self._visited:
            self.place(path)

    def place(self, path: str) -> str:
        """Return the bundle path of a local file or folder that lies on a route."""
        if path not in self._bundle_paths:
            parent = os.path.dirname(path) if self._has_parent(path) else self._top
            name = os.path.basename(path) if path in self._named else self._alias(path, parent)
            self._bundle_paths[path] = f"{self.place(parent)}/{name}"
        return self._bundle_paths[path]

    @property
    def project(self) -> str:
        return self.place(self._root)

    @property
    def places(self) -> Iterable[str]:
        return self._bundle_paths.values()

    def _walk(self, current: str, relative: str) -> None:
        self._visited[current] = None
        for name in relative.split("/"):
            if name == "..":
                current = os.path.dirname(current)
            elif name not in ("", "."):
                current = os.path.join(current, name)
                self._named.add(current)
            self._visited[current] = None

    def _has_parent(self, path: str) -> bool:
        parent = os.path.dirname(path)
        return parent != path and parent in self._visited

    def _alias(self, path: str, parent: str) -> str:
        stem = "folder" if self._has_parent(path) else "external"
        stem = "project" if path == self._root else stem
        names = (stem if number == 1 else f"{stem}{number}" for number in count(1))
        name = next(name for name in names if (parent, name) not in self._taken)
        self._taken.add((parent, name))
        return name


@dataclass(frozen=True)
class Relocation:
    needs: BundleInputs
    layout: BundleLayout
    renamed: Mapping[File, str]

    def path(self, file: File) -> str:
        if file.root == "build":
            return self.renamed.get(File(file.root, file.path), file.path)
        local = self.needs.paths.get(file.path)
        return self.layout.place(local) if local else file.path  # a system folder stays

    def arguments(self, argv: Sequence[Arg]) -> list[Arg]:
        """Return `argv` with the paths in its flags rewritten as bundle paths."""
        result = list(argv)
        for flag in reversed(list(find_flag_paths(argv))):
            word = result[flag.index]
            local = self.needs.in_flags.get((flag.text, flag.role))
            if local and isinstance(word, str):
                rest = word[flag.start + len(flag.text) :]
                result[flag.index] = word[: flag.start] + self.layout.place(local) + rest
        return result

    def link_options(self, step: Step) -> Iterator[str]:
        """Yield the options that stand in for running the linker in the project's folder."""
        if step.output in self.needs.searches_project:
            yield f"-L{self.layout.project}"
        for text in self.needs.binary_inputs.get(step.output, ()):
            old, new = map(_symbol_of, (text, self.layout.place(self.needs.in_flags[text, "file"])))
            for end in ("start", "end", "size") if old != new else ():
                yield f"-Wl,--defsym={old}_{end}={new}_{end}"

    def inputs(self, step: Step) -> list[str]:
        named = self.needs.link_inputs.get(step.output, ())
        return [*map(self.path, step.order_only or step.inputs), *map(self.layout.place, named)]

    def public_headers(self, product: Product, steps: Sequence[Step]) -> Iterator[tuple[str, str]]:
        """Yield a library's headers, each with the name by which its users include it."""
        folders = [self.path(File("project", folder)) for folder in product.include]
        own = (s.source.path for s in steps if s.source and s.artifact == product.artifact)
        sources = [posixpath.dirname(self.path(File("project", path))) for path in own]
        sources = [each for each in sources if each not in folders]
        implied = [] if product.has_include or not sources else [posixpath.commonpath(sources)]
        for header in map(self.layout.place, self.needs.headers[product.artifact]):
            given = [folder for folder in folders if header.startswith(f"{folder}/")]
            for folder in given or implied:
                if header.startswith(f"{folder}/"):
                    yield header, header.removeprefix(f"{folder}/")


def _symbol_of(path: str) -> str:
    return "_binary_" + re.sub(rb"[^A-Za-z0-9]", b"_", os.fsencode(path)).decode()


def relocate(plan: Plan, needs: BundleInputs, layout: BundleLayout, folder: str) -> Relocation:
    """`folder` is for the files whose content the plan decides."""
    bare = Relocation(needs, layout, {})
    renamed = {
        text.output: f"{folder}/{text.output.path.removeprefix('obj/')}" for text in plan.generated
    }
    for step in plan.steps:
        if step.source:
            source = bare.path(File("project", step.source.path)).removeprefix(f"{SOURCE_FOLDER}/")
            name = _SPECIAL.sub(lambda match: f"@{ord(match[0]):02x}", source)
            extension = posixpath.splitext(step.output.path)[1]
            renamed[step.output] = f"obj/{step.artifact}/{name}{extension}"
    return replace(bare, renamed=renamed)
