"""Finds the local files that a plan needs: sources, headers, data, and paths in its flags."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cubuild.audit.engines import warn_about_engines
from cubuild.backends.assembler_inputs import find_assembler_inputs
from cubuild.backends.cmake.outside_files import outside_files
from cubuild.backends.cmake.sources import source_files
from cubuild.backends.make.outside_reach import OutsideReach
from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.backends.own_products import ProductReadCheck
from cubuild.cpp.include_graph import IncludeClosure, IncludeScanner, LinkedPath, SearchPath
from cubuild.plan.flag_parser import HEADER_ROLES, FlagPath, PathRole, find_flag_paths
from cubuild.plan.macro_definitions import macro_definitions
from cubuild.plan.model import Arg, CMakeBuild, Copy, File, Plan, Step
from cubuild.project.model import Project
from cubuild.project.sources import is_header
from cubuild.targets.libraries import catalogue_with, library_catalogue
from cubuild.targets.model import Library, Target
from cubuild.util.errors import InputError, Position, Problem
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings

_SYSTEM_FOLDER = re.compile(r"/(usr|lib|lib64|opt/nvidia)(/|$)")
_LINKER_SCRIPT = re.compile(r"\.(lds?|x|lnk|script)$")
_SCRIPT_INCLUDE = re.compile(r'\bINCLUDE\s+"?([^\s";]+)')
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")


@dataclass
class BundleInputs:
    """The files to bundle. Paths are absolute and lexically normalised, unless "as written"."""

    routes: dict[tuple[str, str], None] = field(default_factory=dict)  # see BundleLayout
    files: dict[str, Path] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)  # as written -> absolute
    headers: dict[str, dict[str, None]] = field(default_factory=dict)  # by artifact
    embedded: dict[str, dict[str, str]] = field(default_factory=dict)  # by artifact, then by name
    in_flags: dict[tuple[str, PathRole], str] = field(default_factory=dict)  # like `paths`
    link_inputs: dict[File, list[str]] = field(default_factory=dict)  # by the step's output
    binary_inputs: dict[File, list[str]] = field(default_factory=dict)  # likewise, as written
    searches_project: set[File] = field(default_factory=set)  # links, for a script's INCLUDE
    copies: dict[str, str] = field(default_factory=dict)  # path under bin/ or lib/ -> file


def used_libraries(project: Project, plan: Plan, target: Target) -> list[Library]:
    known = {**library_catalogue(project), **catalogue_with(target.requires)}  # the target's win
    return [known[name] for name in plan.libraries]


def find_bundle_inputs(
    project: Project, plan: Plan, target: Target, settings: Settings
) -> BundleInputs:
    reporter, libraries = settings.reporter, used_libraries(project, plan, target)
    outside = OutsideReach(project.root, libraries, settings.environ)
    finder = _InputFinder(project, plan, outside, reporter)
    for product in plan.products:
        finder.add_data(product.artifact, product.data)
    for build in plan.cmake:
        finder.add_cmake_project(build)
    warn_about_engines(project, [copy for each in plan.products for copy in each.data], reporter)
    for options, steps in compile_groups(plan).items():
        finder.add_compiles(options[1], steps)
    for step in plan.steps:
        if step.action != "compile":
            finder.add_link(step)
    if finder.problems:
        raise InputError(*finder.problems)
    return finder.needs


def compile_groups(plan: Plan) -> Mapping[tuple[str, tuple[Arg, ...]], Sequence[Step]]:
    """Group the compile steps by artifact and by their options."""
    groups: dict[tuple[str, tuple[Arg, ...]], list[Step]] = {}
    for step in plan.steps:
        if step.action == "compile":
            groups.setdefault((step.artifact, step.options), []).append(step)
    return groups


class _InputFinder:
    def __init__(
        self, project: Project, plan: Plan, outside: OutsideReach, reporter: Reporter
    ) -> None:
        self.needs = BundleInputs()
        self.problems: dict[Problem, None] = {}
        self._project, self._secrets = project, SecretFilter(project, reporter)
        self._root, self._reporter = LinkedPath.at(project.root), reporter
        self._plan, self._outside = plan, outside
        self._products = {product.output for product in plan.products}
        prebuilt = (each for product in plan.products for each in product.prebuilt)
        self._prebuilt_include = {folder for each in prebuilt for folder in each.include}
        self._product_reads = ProductReadCheck(project.root, plan)
        self._scanner = IncludeScanner()
        self._listed_headers: dict[str, list[LinkedPath]] = {}

    def add_data(self, artifact: str, data: Iterable[Copy]) -> None:
        for copy in filter(self._secrets.allows_release, data):
            file = self._bundle(self._add_path(copy.source.path))
            other = self.needs.copies.setdefault(copy.output.path, file.path)
            if other != file.path or copy.output in self._products:
                message = f"two files would become {copy.output.path}"
                self._reject(message, f"rename {copy.source.path}", artifact, "data")
            if is_header(file.path):
                self._listed_headers.setdefault(artifact, []).append(file)

    def add_cmake_project(self, build: CMakeBuild) -> None:
        self.add_data(build.artifact, build.data)
        headers = self.needs.headers.setdefault(build.artifact, {})
        for folder in (build.path, *(folder for each in build.prebuilt for folder in each.include)):
            self._add_path(folder)
            for name in source_files(self._project.root, folder):
                if self._secrets.allows_in_bundle(posixpath.normpath(path := f"{folder}/{name}")):
                    file = self._bundle(self._add_path(path))
                    headers.update({file.path: None} if is_header(name) else {})
        beside = outside_files(self._project.root, build.path)
        for path in filter(self._secrets.allows_in_bundle, beside):
            self._bundle(self._add_path(path))
        for library in (file for each in build.prebuilt for file in each.files):
            self._bundle(self._add_path(library.path))

    def add_compiles(self, options: Sequence[Arg], steps: Sequence[Step]) -> None:
        artifact = steps[0].artifact
        sources = [self._bundle(self._add_path(step.source.path)) for step in steps if step.source]
        flags = list(find_flag_paths(options))
        search = self._search_path(options, flags, artifact)
        forced = [entry for each in flags if (entry := self._add_forced(each, search, artifact))]
        for flag in flags:
            if flag.role in ("file", "text", "options", "library-folder"):
                self._add_named(flag, artifact)
        listed = self._listed_headers.get(artifact, [])
        macros = macro_definitions(self._plan, steps)
        closure = self._scanner.closure([*sources, *forced, *listed], search, macros)
        headers = self.needs.headers.setdefault(artifact, {})
        for folder, name in closure.found:
            self.needs.routes[folder.path, name] = None
            headers[self._bundle(folder.join(name)).path] = None
        headers.update(dict.fromkeys(file.path for file in listed))
        self._check_includes(closure, artifact)
        reached = self._outside.headers(steps[0], [*sources, *forced], search, macros, closure)
        for folder, name in reached:
            if self._secrets.allows_in_bundle(self._relative(file := folder.join(name))):
                self.needs.routes[folder.path, name] = None
                self._bundle(file)
        code = [*sources, *forced, *(folder.join(name) for folder, name in closure.found)]
        code += self._embedded(code, macros, search, steps[0])
        self._product_reads.check(steps[0], (file.real for file in code))
        problems = (self._secrets.code_problem(file.real) for file in code)
        self.problems.update(dict.fromkeys(filter(None, problems)))

    def add_link(self, step: Step) -> None:
        for prebuilt in (file for file in step.inputs if file.root == "project"):
            self._bundle(self._add_path(prebuilt.path))
        flags = list(find_flag_paths(step.argv))
        named = [entry for each in flags if (entry := self._add_named(each, step.artifact))]
        files = [entry for entry in named if os.path.isfile(entry.real)]
        folders = [entry for entry in named if os.path.isdir(entry.real)]
        files += self._script_includes(step, files, folders)
        binary = (text for text in _binary_inputs(flags) if (text, "file") in self.needs.in_flags)
        self.needs.binary_inputs[step.output] = list(binary)
        for folder in folders:
            names = sorted(os.listdir(folder.real))
            libraries = [each.text for each in flags if each.role == "library"]
            implied = self._outside.link_names(step)
            libraries += (n for n in implied if f"lib{n}.a" in names or f"lib{n}.so" in names)
            for name in names:
                wanted = any(_provides(name, library) for library in libraries)
                if wanted and os.path.isfile(folder.join(name).real):
                    self.needs.routes[folder.path, name] = None
                    files.append(self._bundle(folder.join(name)))
        self._product_reads.check(step, (file.real for file in files))
        self.needs.link_inputs[step.output] = [file.path for file in files]
        for file in files:
            if _SHARED_LIBRARY.search(file.path):  # programs look for it in lib/ when they start
                self.needs.copies[f"lib/{os.path.basename(file.path)}"] = file.path

    def _script_includes(
        self, step: Step, files: Sequence[LinkedPath], folders: Sequence[LinkedPath]
    ) -> list[LinkedPath]:
        """Bundle what linker scripts INCLUDE. The linker searches the project, then `folders`."""
        scripts = [file for file in files if _LINKER_SCRIPT.search(file.path)]
        for script in scripts:
            for name in _SCRIPT_INCLUDE.findall(os.fsdecode(Path(script.real).read_bytes())):
                holders = (f for f in (self._root, *folders) if os.path.isfile(f.join(name).real))
                if os.path.isabs(name) or not (folder := next(holders, None)):
                    continue
                self.needs.routes[folder.path, name] = None
                self.needs.searches_project.update([step.output] if folder is self._root else [])
                if (file := folder.join(name)).real not in (each.real for each in scripts):
                    scripts.append(file)
                self._bundle(file)
                if problem := self._secrets.code_problem(file.real):
                    self.problems[problem] = None
        return [script for script in scripts if script not in files]

    def _embedded(
        self, code: Sequence[LinkedPath], macros: Sequence[str], search: SearchPath, step: Step
    ) -> list[LinkedPath]:
        """Bundle the files that only the assembler reads. It searches the project first."""
        folders, artifact = (self._root, *search.folders), step.artifact
        inputs = find_assembler_inputs(code, folders, macros, step.kernel_names)
        for file, name in inputs.absolute:
            if not self._is_system(name):
                message = f"{self._relative(file)} embeds {name}, which the receiver will not have"
                self.problems[Problem(message, "name it relative to the project")] = None
        if inputs.found or inputs.unknown:
            names = self.needs.embedded.setdefault(artifact, {})
            names |= {name: folder.join(name).path for folder, name in inputs.found}
        for file in () if self._project.file.artifacts[artifact].data else inputs.unknown:
            message = f"cannot work out which file the assembler reads for {self._relative(file)}"
            self._reporter.warning(
                f"{message}: list it under `data` of '{artifact}', or it stays behind"
            )
        self.needs.routes |= {(folder.path, name): None for folder, name in inputs.found}
        return [self._bundle(folder.join(name)) for folder, name in inputs.found]

    def _search_path(
        self, options: Sequence[Arg], flags: Sequence[FlagPath], artifact: str
    ) -> SearchPath:
        folders: dict[PathRole, list[LinkedPath]] = {role: [] for role in HEADER_ROLES}
        for arg in options:
            if isinstance(arg, File) and arg.root == "project" and not self._is_system(arg.path):
                folders["include"].append(self._add_path(arg.path))
        for flag in flags:
            if flag.role in folders and (entry := self._add_named(flag, artifact)):
                folders[flag.role].append(entry)
        later = (*folders["include"], *folders["system"], *folders["after"])
        return SearchPath(tuple(folders["quote"]), later)

    def _add_forced(self, flag: FlagPath, search: SearchPath, artifact: str) -> LinkedPath | None:
        if flag.role != "forced":
            return None
        if entry := self._add_named(flag, artifact):
            return entry
        for folder in () if os.path.isabs(flag.text) else (*search.quoted, *search.folders):
            if os.path.isfile(folder.join(flag.text).real):
                self.needs.routes[folder.path, flag.text] = None
                return self._bundle(folder.join(flag.text))
        return None

    def _add_named(self, flag: FlagPath, artifact: str) -> LinkedPath | None:
        """Return the file or folder that a flag names, if it is bundled."""
        text, role = flag.text, flag.role
        if role in ("library", "format") or self._is_system(text):
            return None
        if role == "options":
            message = f"a bundle cannot follow the options in the file '{text}'"
            self._reject(message, "write them under `flags`", artifact, "flags")
            return None
        real = self._root.join(text).real
        is_folder = role in (*HEADER_ROLES, "library-folder")
        # A bare word, as in `-u main`, is no path even if a file has that name.
        is_file = os.path.isfile(real) and (role != "file" or bool(re.search(r"[./]", text)))
        is_bundled = role != "text" and (os.path.isdir(real) if is_folder else is_file)
        if text.startswith("/") or os.path.isabs(text):
            if not (is_bundled and self._is_inside(text)):
                message = f"the flags of '{artifact}' name {text}, which the receiver will not have"
                remedy = "use a path relative to the project, or let the receiver give it to make"
                self._reject(message, f"{remedy} in NVCCFLAGS or LDFLAGS", artifact, "flags")
                return None
        elif not is_bundled:
            return None
        entry = self._add_path(text)
        self.needs.in_flags[text, role] = entry.path
        return entry if is_folder else self._bundle(entry)

    def _check_includes(self, closure: IncludeClosure, artifact: str) -> None:
        for file, include in closure.absolute:
            if not self._is_system(include.name):
                message = f"the receiver will not have the absolute path {include.name}"
                remedy = "include it by a relative path, and name its folder under `include`"
                self._reject_line(message, remedy, file, include.line)
        for file, each in () if artifact in self._listed_headers else closure.unknown:
            message = f"cannot work out which file `#include {each.expression}` names"
            remedy = (
                f"write the name out; or, for '{artifact}', set the macro under `defines` "
                "or list the headers that it can name under `data`"
            )
            self._reject_line(message, remedy, file, each.line)

    def _add_path(self, path: str) -> LinkedPath:
        """Resolve and record a path as the project file writes it."""
        entry = self._root.join(path)
        if not os.path.isabs(path):
            route = (self._root.path, path.replace(os.sep, "/"))
        elif self._is_inside(path):
            route = (self._root.path, self._relative(entry))
        else:
            route = (entry.path, "") if os.path.isdir(entry.real) else os.path.split(entry.path)
        self.needs.routes[route] = None
        self.needs.paths[path] = entry.path
        return entry

    def _bundle(self, file: LinkedPath) -> LinkedPath:
        known = self.needs.files.setdefault(file.path, Path(file.real))
        if str(known) != file.real and not known.samefile(file.real):
            message = f"through a symbolic link, '{self._relative(file)}' means two different files"
            self.problems[Problem(message, "name the linked folder by its real path")] = None
        return file

    def _is_inside(self, path: str) -> bool:
        return Path(os.path.normpath(path)).is_relative_to(self._root.path)

    def _is_system(self, path: str) -> bool:
        if path in self._prebuilt_include:
            return False
        return bool(_SYSTEM_FOLDER.match(posixpath.normpath(path))) and not self._is_inside(path)

    def _relative(self, file: LinkedPath) -> str:
        if os.path.splitdrive(file.path)[0] != os.path.splitdrive(self._root.path)[0]:
            return file.path
        return os.path.relpath(file.path, self._root.path).replace(os.sep, "/")

    def _reject_line(self, message: str, remedy: str, file: LinkedPath, line: int) -> None:
        self.problems[Problem(message, remedy, Position(self._relative(file), line))] = None

    def _reject(self, message: str, remedy: str, *key: str) -> None:
        self.problems[Problem(message, remedy, self._project.locate("artifacts", *key))] = None


def _binary_inputs(flags: Iterable[FlagPath]) -> Iterator[str]:
    is_binary = False
    for flag in flags:
        if flag.role == "format":
            is_binary = flag.text == "binary"
        elif is_binary and flag.role == "file":
            yield flag.text


def _provides(file: str, library: str) -> bool:
    """Return whether this file can satisfy -l`library`, at link time or at run time."""
    if library.startswith(":"):
        return file == library[1:] or file.startswith(f"{library[1:]}.")
    return f"lib{library}" in (file.removesuffix(".a"), _SHARED_LIBRARY.sub("", file))
