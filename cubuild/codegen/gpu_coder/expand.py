"""Turns each artifact with `gpu_coder` into an ordinary one, anew for every build."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import Struct, structs

from cubuild.codegen.gpu_coder.component import Component
from cubuild.codegen.gpu_coder.interface import InterfaceReader
from cubuild.codegen.gpu_coder.library_versions import LibraryVersions
from cubuild.codegen.gpu_coder.makefile_options import option_name
from cubuild.codegen.gpu_coder.paths import CachedFileSystem, relative_to
from cubuild.codegen.gpu_coder.project import absolute_path, project_components
from cubuild.codegen.gpu_coder.recognition import has_main, is_generated, is_matlab_support_file
from cubuild.codegen.gpu_coder.source_fixups import (
    THREADS_HEADER,
    SourceFixups,
    weights_folder,
    write_fixups,
)
from cubuild.codegen.gpu_coder.weak_symbols import WeakSymbolReader
from cubuild.codegen.gpu_coder.weights import Weights, find_weights
from cubuild.plan.flag_parser import find_flag_paths
from cubuild.plan.isolation import ComponentInterface
from cubuild.plan.model import NVCC, Copy, File, Plan
from cubuild.plan.nvcc_quoting import extract_defines
from cubuild.project.globs import FileTree, Watch
from cubuild.project.model import Artifact, ArtifactFiles, Flags, Project, Source
from cubuild.project.sources import language_of
from cubuild.targets.model import OtherCpuError, Target
from cubuild.targets.requirements import jetpack_library_version
from cubuild.targets.versions import version_tuple
from cubuild.util.errors import InputError, Position, Problem, reject
from cubuild.util.graph import reachable
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings

_NOT_FOR_C = ("-fpermissive", "-fno-rtti", "-fvisibility-inlines-hidden")
# C++ files compile quickly, so a batch of a few saves less than it adds to each of their edits.
_FEW_CXX_FILES = 16
_DEFAULT_STANDARD = 14  # no supported compiler defaults to less


class ExpandedProject(Struct, frozen=True):
    """The expanded project, with the fixup sources and weights that no pattern can name."""

    project: Project
    fixups: Mapping[str, SourceFixups]
    components: Mapping[str, Component]
    fs: CachedFileSystem
    generated: Mapping[str, frozenset[str]]
    checked: Mapping[str, frozenset[str]]  # those, and what else only `gpu_coder` brings in
    weights: Mapping[str, tuple[Copy, ...]]
    target: Target

    def complete_files(self, files: Mapping[str, ArtifactFiles]) -> dict[str, ArtifactFiles]:
        result = dict(files)
        for name, fixups in self.fixups.items():
            generated = {relative_to(self.project.root, path) for path in self.generated[name]}
            sources = files[name].sources
            cxx = {each.path for each in sources if each.language == "cxx"}
            batched = generated - cxx if len(cxx) <= _FEW_CXX_FILES else generated
            own = (replace(each, batch=each.path in batched) for each in sources)
            added = (Source(path, "c") for path in fixups.sources)
            result[name] = replace(files[name], sources=(*added, *own))
        return result

    def interfaces(self, files: Mapping[str, ArtifactFiles]) -> dict[str, ComponentInterface]:
        """Return the interface of each component that is a library, or is linked with one."""
        return {
            name: _interface(self, name, files)
            for name in self.components
            if self._meets_other_code(self.project.file.artifacts[name])
        }

    def _meets_other_code(self, artifact: Artifact) -> bool:
        artifacts = self.project.file.artifacts
        linked = (artifact, *(artifacts[used] for used in artifact.uses if used in artifacts))
        has_library = any(each.traits.is_library for each in linked)
        has_library = has_library or bool(self.target.from_paths(artifact.uses))
        return has_library and artifact.traits.linker in ("host", "archiver")

    def complete_plan(self, plan: Plan) -> Plan:
        products = (
            structs.replace(each, data=(*each.data, *self.weights.get(each.artifact, ())))
            for each in plan.products
        )
        return structs.replace(plan, products=tuple(products))


def expand_gpu_coder(
    project: Project, target: Target, settings: Settings, watch: Watch
) -> ExpandedProject:
    fs, reporter = CachedFileSystem(watch), settings.reporter
    found = project_components(project, fs)
    problems: dict[str, Problem] = {}  # two artifacts may share a component
    for problem in _problems(project, found, target, reporter):
        problems.setdefault(problem.message, problem)
    misfits = {p: None for each in found.values() for p in _cpu_problems(project, each, target)}
    if misfits and not problems:
        raise OtherCpuError(*misfits)
    reject((*problems.values(), *misfits))
    artifacts = dict(project.file.artifacts)
    fixups, generated, checked, copies = {}, {}, {}, {}
    for name, component in found.items():
        weights = _weights(project, name, component, fs, reporter)
        fixups[name] = write_fixups(project.root, name, component, weights, watch)
        listed = _listed_sources(project, artifacts[name], watch)
        sources = _sources(artifacts[name], listed, component, fs)
        expander = _ArtifactExpander(project, artifacts[name], component, fixups[name], target)
        artifacts[name] = expander.artifact(sources, bool(weights.named))
        inside = _sources_in_folders(component)
        generated[name] = _generated_among(inside, fs)
        # A file may have lost its banner, so only the project file says that one is the user's.
        checked[name] = generated[name] | (inside - listed)
        copies[name] = tuple(
            Copy(
                File("project", relative_to(project.root, path)),
                File("build", f"bin/{weights_folder(name)}/{file}"),
            )
            for file, path in sorted(weights.found.items())
        )
    for user, artifact in artifacts.items():
        for name in (used for used in artifact.uses if used in found):
            artifacts[user] = _with_usage_requirements(
                artifacts[user], artifacts[name], found[name], fixups[name]
            )
    file = structs.replace(project.file, artifacts=artifacts)
    expanded = replace(project, file=file, original=project.as_written)
    return ExpandedProject(expanded, fixups, found, fs, generated, checked, copies, target)


def _problems(
    project: Project, found: Mapping[str, Component], target: Target, reporter: Reporter
) -> Iterator[Problem]:
    for name, component in found.items():
        versions, has = LibraryVersions(component), {}
        for library in versions.libraries:
            wanted = target.requirement(library)
            if target.jetpack and not (wanted.archive or wanted.pkg_config or wanted.apt):
                has[library] = jetpack_library_version(library, target.jetpack) or ""
            elif need := versions.need(library):
                reporter.note(f"'{name}' needs {need}")
        where = project.locate("artifacts", name, "gpu_coder")
        yield from versions.problems(has, target.label, where)
        yield from component.missing
        if component.needs_matlab and not project.file.artifacts[name].traits.is_mex:
            yield component.needs_matlab
        if not component.sources and not component.missing:
            message = f"artifacts.{name}.gpu_coder: there are no generated sources in it"
            yield Problem(message, "name the folder that holds the .cu files", where)


def _cpu_problems(project: Project, component: Component, target: Target) -> Iterator[Problem]:
    for header, wanted in component.graph.outside.items():
        if wanted.certain and target.cpu != "x86_64" and re.fullmatch(r"\w+intrin\.h", header):
            yield Problem(
                f"'{component.name}' includes {header}, which is for x86 and not {target.label}",
                "it works on an x86-64 `host`; for Arm, generate it with the board as its hardware",
                Position(relative_to(project.root, wanted.file), wanted.line),
            )


def _weights(
    project: Project, name: str, component: Component, fs: CachedFileSystem, reporter: Reporter
) -> Weights:
    folders = [absolute_path(project, each) for each in project.file.artifacts[name].weights]
    for index, folder in enumerate(folders):
        if not fs.entries(folder):
            message = f"artifacts.{name}.weights: there is no folder with files at {folder}"
            where = project.locate("artifacts", name, "weights", index)
            raise InputError(Problem(message, "name the folder that holds the weights", where))
    weights = find_weights(component, folders, fs)
    if weights.missing:
        reporter.note(
            f"{weights.missing_message(name)}. It cannot run without them: name their folder under "
            "`weights`, or in USER_DL_DATA_PATH where it runs"
        )
    return weights


def _listed_sources(project: Project, artifact: Artifact, watch: Watch) -> set[str]:
    tree = FileTree(project.root, watch)
    own = (path for pattern in artifact.sources for path in tree.find(pattern))
    return {tree.absolute(path) for path in own if language_of(path) and tree.is_file(path)}


def _sources(
    artifact: Artifact, listed: set[str], component: Component, fs: CachedFileSystem
) -> list[str]:
    """Return the component's sources, with its main() only for a program that has none."""
    if artifact.traits.is_program and not any(has_main(fs, path) for path in sorted(listed)):
        return list(component.sources)
    mains = component.mains
    return [path for path in component.sources if path not in mains]


def _sources_in_folders(component: Component) -> frozenset[str]:
    """Return the sources in the component's own folders. Its main() is a template for the user."""
    folders = tuple(f"{folder}/" for folder in (component.folder, *component.packed))
    inside = frozenset(path for path in component.sources if path.startswith(folders))
    return inside.difference(component.mains)


def _generated_among(sources: frozenset[str], fs: CachedFileSystem) -> frozenset[str]:
    """Return those that GPU Coder wrote or copied: all, if it was told to write no comments."""
    marked = frozenset(path for path in sources if is_generated(fs, path))
    return sources if all(map(is_matlab_support_file, marked)) else marked


def _interface(
    expanded: ExpandedProject, name: str, files: Mapping[str, ArtifactFiles]
) -> ComponentInterface:
    project, component, fs = expanded.project, expanded.components[name], expanded.fs
    reader, artifacts = InterfaceReader(component, fs), project.file.artifacts

    def inputs_of(user: str, *, only_cuda: bool) -> tuple[list[str], list[str]]:
        sources = (s.path for s in files[user].sources if s.language == "cuda" or not only_cuda)
        include = (path for each in _used_by(user, artifacts) for path in artifacts[each].include)
        return (
            [absolute_path(project, path) for path in sources],
            [absolute_path(project, path) for path in include],
        )

    others = [user for user in artifacts if user != name]
    users = (user for user in others if name in _used_by(user, artifacts))
    functions, classes = reader.names()
    own = [path for path in inputs_of(name, only_cuda=True)[0] if path not in component.sources]
    beside = [inputs_of(user, only_cuda=False) for user in others]
    generated = {path for paths in expanded.generated.values() for path in paths}
    weak = WeakSymbolReader(component, inputs_of(name, only_cuda=False), beside, generated, fs)
    flags = artifacts[name].flags
    defines = {**artifacts[name].defines, **extract_defines((*flags.cuda, *flags.cxx))[1]}
    outside = [path for each in _used_by(name, artifacts)[1:] for path in artifacts[each].include]
    outside += (f.text for f in find_flag_paths((NVCC, *flags.cuda)) if f.role == "include")
    hashes, hashed = reader.fingerprints(defines, [absolute_path(project, p) for p in outside])
    return ComponentInterface(
        functions,
        classes,
        hashes,
        any(reader.shares_device_code(own, *inputs_of(user, only_cuda=True)) for user in users),
        weak.shared_state(),
        reader.direct_names(functions),
        weak.own_types(),
        weak.own_words(),
        weak.overridable(),
        reader.undeclared(beside),
        reader.functions_in(expanded.generated[name]),
        any("-fvisibility=hidden" in flag for flag in (*flags.cuda, *flags.cxx, *flags.c)),
        hashed,
        weak.own_pieces(),
        frozenset(relative_to(project.root, path) for path in expanded.checked[name]),
        reader.functions_in(expanded.checked[name]),
    )


def _used_by(user: str, artifacts: Mapping[str, Artifact]) -> list[str]:
    """Return `user` and the artifacts that it uses at any depth."""
    return reachable([user], lambda name: (u for u in artifacts[name].uses if u in artifacts))


class _ArtifactExpander(Struct, frozen=True):
    project: Project
    spec: Artifact
    component: Component
    fixups: SourceFixups
    target: Target

    def artifact(self, sources: list[str], has_weights: bool) -> Artifact:
        spec, component = self.spec, self.component
        files = component.graph.files
        as_cuda = [
            path
            for path in sources
            if language_of(path) == "cxx" and (component.options.all_cuda or files[path].needs_nvcc)
        ]
        is_cuda = bool(as_cuda) or any(language_of(path) == "cuda" for path in sources)
        # A plain g++ link of the delivered library must work, although the example uses it too.
        stands_alone = spec.traits.is_archive and spec.device_link is None
        include = (*self._relative(component.include), *spec.include, *self.fixups.include)
        return structs.replace(
            spec,
            gpu_coder=None,
            sources=(*self._relative(sources), *spec.sources),
            as_cuda=(*self._relative(as_cuda), *spec.as_cuda),
            include=tuple(dict.fromkeys(include)),
            defines={**self._defines(has_weights), **spec.defines},
            std=spec.std or self._standard(),
            rdc=spec.rdc or is_cuda,
            device_link=True if stands_alone else spec.device_link,
            flags=self._flags(),
            uses=tuple(dict.fromkeys((*spec.uses, *component.libraries))),
        )

    def _relative(self, paths: Sequence[str]) -> list[str]:
        return [relative_to(self.project.root, path) for path in paths]

    def _defines(self, has_weights: bool) -> dict[str, str | None]:
        defines, words = dict(self.component.options.defines), self.component.graph.words
        recorded = defines.pop("MW_CUDA_ARCH", None)
        if "MW_CUDA_ARCH" in words:
            lowest = min((version_tuple(sm)[0] for sm in self.target.sms), default=None)
            defines["MW_CUDA_ARCH"] = f"{lowest}0" if lowest else recorded or "0"
        if has_weights and "MW_DL_DATA_PATH" in words:
            defines["MW_DL_DATA_PATH"] = "."  # without it, some releases ask for no folder
        if self.spec.traits.is_shared_library and not self.component.makefile:
            defines.update(dict.fromkeys(word for word in words if word.startswith("BUILDING_")))
        if any(flag.endswith("default-stream=per-thread") for flag in self.component.options.cuda):
            defines["CUDA_API_PER_THREAD_DEFAULT_STREAM"] = "1"  # as nvcc does for a .cpp
        return dict(sorted(defines.items()))

    def _standard(self) -> str | None:
        """Return the C++ standard to pass, taking the makefile's as a minimum."""
        minimum = self.component.options.std
        cuda = version_tuple(self.target.cuda or "11")
        if "thrust" in self.component.libraries and cuda >= (11,):
            minimum = max(minimum, 17)
        return f"c++{minimum}" if minimum > _DEFAULT_STANDARD else None

    def _flags(self) -> Flags:
        options, own = self.component.options, self.spec.flags
        host = [flag for flag in options.host if flag != "-fopenmp"]
        if self.spec.exports:  # a hidden name could not leave a shared library
            host = [flag for flag in host if flag != "-fvisibility=hidden"]
        host += ["-fopenmp"] * (THREADS_HEADER in self.component.graph.outside)
        overridden = {option_name(flag) for flag in own.cuda}
        cuda = [flag for flag in options.cuda if option_name(flag) not in overridden]
        theirs = _include_flags(self._relative(self.component.forced))
        forced = (*_include_flags(self.fixups.forced), *theirs)
        return Flags(
            cuda=(*cuda, *(f"-Xcompiler={flag}" for flag in host), *forced, *own.cuda),
            cxx=(*host, *forced, *own.cxx),
            c=(*(flag for flag in host if flag not in _NOT_FOR_C), *theirs, *own.c),
            link=(*(flag for flag in host if flag in ("-fopenmp", "-pthread")), *own.link),
        )


def _include_flags(headers: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for header in headers for word in ("-include", header))


def _with_usage_requirements(
    user: Artifact, used: Artifact, component: Component, fixups: SourceFixups
) -> Artifact:
    """Give a library's user the defines, forced includes and standard that its headers need."""
    headers = [
        each for path, each in component.graph.files.items() if path not in component.sources
    ]
    shared = {
        name: value
        for name, value in used.defines.items()
        if not name.startswith("BUILDING_") and any(name in each.words for each in headers)
    }
    forced = _include_flags(fixups.forced_on_users)
    flags = structs.replace(
        user.flags, cuda=(*forced, *user.flags.cuda), cxx=(*forced, *user.flags.cxx)
    )
    std = user.std or used.std
    return structs.replace(user, defines={**shared, **user.defines}, flags=flags, std=std)
