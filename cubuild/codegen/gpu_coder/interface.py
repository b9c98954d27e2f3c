"""Finds which of a component's names are its interface, and whether others use its device code."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from cubuild.codegen.gpu_coder.component import Component
from cubuild.codegen.gpu_coder.declarations import (
    ON_DEVICE,
    by_plain_name,
    reachable,
    split_declarations,
)
from cubuild.codegen.gpu_coder.fingerprints import Fingerprinter
from cubuild.codegen.gpu_coder.includes import follow_includes, scan_file
from cubuild.codegen.gpu_coder.paths import CachedFileSystem, stem_of
from cubuild.codegen.gpu_coder.recognition import is_generated, is_matlab_support_file
from cubuild.codegen.gpu_coder.stand_ins import stand_in_texts
from cubuild.project.sources import language_of

_ARRAY_API = ("emxCreate", "emxDestroy", "emxInitArray")
# Any copy of the same code will do, unless it reads a variable of its component.
_MERGEABLE = ("emx", "rtIs", "rtGet")
_LOCAL_DECLARATION = re.compile(r"\b(?!return\b|else\b)[A-Za-z_]\w*[\s*]+(?=(\w+)\s*\()")


class InterfaceReader:
    def __init__(self, component: Component, fs: CachedFileSystem) -> None:
        self._component, self._fs = component, fs
        self._files = {path: split_declarations(fs.read(path)) for path in component.graph.files}
        self._sources = [path for path in component.sources if path not in component.mains]
        self._defined = [
            (path, each)
            for path in self._sources
            for each in self._files[path]
            if each.is_definition and "static" not in each.head
        ]

    def names(self) -> tuple[list[str], list[str]]:
        """Return the qualified names of the interface's functions, and of its classes."""
        name, shown, called = self._component.name, self._shown_to_callers(), self._called()
        functions = {name, f"{name}_initialize", f"{name}_terminate"}
        classes: set[str] = set()
        stems = {name}
        generated = [
            (stem_of(path), each)
            for path, each in self._defined
            if each.is_function
            and not is_matlab_support_file(path)
            and "coder" not in each.name.split("::")
        ]
        # Generated code may call its own NAME_initialize, but leaves NAME_terminate to its user.
        ends = {e.plain for _, e in generated if e.plain.endswith("_terminate")} - called
        ends.add(f"{name}_terminate")
        lifecycle = ends | {each.removesuffix("terminate") + "initialize" for each in ends}
        for stem, each in generated:
            owner = each.name.rpartition("::")[0]
            is_entry = each.plain == name or each.plain in shown or each.plain not in called
            if stem.endswith("_emxAPI") or each.plain.startswith(_ARRAY_API):
                functions.add(each.name)
            elif owner.rpartition("::")[2] == stem and each.plain.lstrip("~") != stem:
                classes.update([owner] * is_entry)
            elif each.plain == stem and (is_entry or stem in lifecycle):
                functions.add(each.name)
                stems.add(stem)
            elif each.plain == name:
                functions.add(each.name)
        for path in self._files.keys() - self._component.sources:
            for each in () if is_matlab_support_file(path) else self._files[path]:
                is_marked = any(word.endswith("_EXPORT") for word in each.head)
                is_offered = "extern" in each.head or each.plain in shown
                is_offered = is_offered or each.plain not in called
                if each.is_function and (is_marked or (stem_of(path) in stems and is_offered)):
                    functions.add(each.name)
                elif "class" in each.head and (is_marked or each.plain in shown):
                    classes.add(each.name)
                elif self._component.is_simulink and stem_of(path) == name:
                    # A model's inputs and outputs are variables, or members of its class.
                    functions.update([each.name] * ("extern" in each.head))
                    classes.update([each.name] * ("class" in each.head))
        return sorted(functions), sorted(classes)

    def direct_names(self, functions: Sequence[str]) -> list[str]:
        """Return the functions that it is named for, and kernels, which are known by address."""
        name = self._component.name
        direct = {name, f"{name}_initialize", f"{name}_terminate"}
        direct |= {each.plain for _, each in self._defined if "__global__" in each.head}
        return [each for each in functions if each.rpartition("::")[2] in direct]

    def functions_in(self, sources: Collection[str]) -> list[str]:
        """Return the host functions of these sources, and of generated ones in other folders."""
        paths = {path for path in self._sources if path in sources or is_generated(self._fs, path)}
        functions = (each for path, each in self._defined if each.is_function and path in paths)
        return sorted({each.name for each in functions if "__global__" not in each.head})

    def fingerprints(
        self, defines: Mapping[str, str | None], include: Sequence[str]
    ) -> tuple[dict[str, str], list[str]]:
        """Return each mergeable function's hash, and the names of the files that went into them.

        `include` has the folders of the libraries that the component uses.
        """
        mergeable = [
            d for _, d in self._defined if d.is_function and d.plain.startswith(_MERGEABLE)
        ]
        if not mergeable:
            return {}, []
        fs, own = self._fs, list(self._files)
        others = follow_includes(fs, own, include, {}).files if include else ()
        files = {path: fs.read(path) for path in (*others, *own)}
        files |= {n: text.encode() for n, text in stand_in_texts(self._component.graph).items()}
        hasher = Fingerprinter(files, defines, self._component.name)
        hashes = {each.name: hasher.fingerprint(each) for each in mergeable}
        return hashes, sorted(set(map(posixpath.basename, hasher.hashed_files())))

    def shares_device_code(
        self, own_sources: Sequence[str], sources: Sequence[str], include: Sequence[str]
    ) -> bool:
        """Return whether these CUDA sources use a device function or variable of the component."""
        added = (d for path in own_sources for d in split_declarations(self._fs.read(path)))
        defined = (*(each for _, each in self._defined), *(d for d in added if d.is_definition))
        offered = {d.plain for d in defined if d.head & ON_DEVICE and "static" not in d.head}
        if not offered or not sources:
            return False
        files = follow_includes(self._fs, sources, include, {}).files
        seen = {path: split_declarations(self._fs.read(path)) for path in files}
        everything = [each for found in seen.values() for each in found]
        wanted = offered & {each.plain for each in everything if each.head & ON_DEVICE}
        wanted -= {each.plain for each in everything if each.is_definition}
        own = (each for path in seen.keys() - self._files.keys() for each in seen[path])
        used = reachable((word for each in own for word in each.words), by_plain_name(everything))
        return not wanted.isdisjoint(used)

    def undeclared(self, others: Sequence[tuple[Sequence[str], Sequence[str]]]) -> list[str]:
        """Return its C functions that no file of these sources and include folders declares.

        A C name has no parameters, so a call to one of these means a system library's function. So
        does a call to what is a variable here.
        """
        names = {d.name for path, d in self._defined if d.is_function and path.endswith(".c")}
        if variables := sorted({d.name for _, d in self._defined if d.is_variable}):
            call = re.compile(rf"\b({'|'.join(variables)})\s*\(".encode())
            texts = (self._fs.read(path) for sources, _ in others for path in sources)
            names.update(name.decode() for text in texts for name in call.findall(text))
        graphs = (follow_includes(self._fs, *each, {}) for each in others) if names else ()
        for path in {path for graph in graphs for path in graph.files}:
            for each in split_declarations(self._fs.read(path)):
                is_call = each.is_function and each.is_definition
                local = _LOCAL_DECLARATION.findall(each.text) if is_call else each.words
                names.difference_update(local)
        return sorted(names)

    def _called(self) -> set[str]:
        bodies = (d for path in self._sources for d in self._files[path] if d.is_function)
        return {word for each in bodies for word in each.words if word != each.plain}

    def _shown_to_callers(self) -> set[str]:
        """Return the words of the generated example and of the glue for MATLAB."""
        folders = (f"{self._component.folder}/{name}" for name in ("examples", "interface"))
        paths = (path for folder in folders for path in self._fs.files(folder))
        callers: Iterable[str] = (*filter(language_of, paths), *self._component.mains)
        scanned = (scan_file(self._fs.read(path)).pieces for path in callers)
        return {w for pieces in scanned for p in pieces if isinstance(p, frozenset) for w in p}
