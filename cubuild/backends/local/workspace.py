"""One build folder during one run: its toolchain, saved state and file snapshot."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from cubuild.backends.local import depfiles
from cubuild.backends.local.deps_log import DepsTracker
from cubuild.backends.local.flag_inputs import FlagInputs, read_flag_inputs, wrapper_flags
from cubuild.backends.local.state import load_state, save_state
from cubuild.backends.local.tool_identity import locate, toolchain_identity, toolchain_programs
from cubuild.backends.own_products import ProductReadCheck
from cubuild.plan.model import CC, NVCC, TOOLS, Arg, File, Plan, Step, Var
from cubuild.plan.render import Renderer
from cubuild.toolchain.model import Toolchain, bind_variables
from cubuild.unity.model import UNITY_FOLDER
from cubuild.util.files import remove
from cubuild.util.hashing import digest_of
from cubuild.util.settings import Settings
from cubuild.util.snapshot import FileSnapshot


class Workspace:
    def __init__(
        self,
        plan: Plan,
        toolchain: Toolchain,
        build_dir: str,
        snapshot: FileSnapshot,
        settings: Settings,
    ) -> None:
        self.root = Path(snapshot.root)
        self.plan, self.toolchain, self.snapshot = plan, toolchain, snapshot
        self.settings, self.reporter = settings, settings.reporter
        self.renderer = Renderer(bind_variables(toolchain), build_dir)
        self.scratch = f"{build_dir}/obj/.tmp"
        self._state_file = self.root / build_dir / "obj/.state"
        self.state = load_state(self._state_file)
        snapshot.load_digests(self.state.contents)
        self.tracker = DepsTracker(snapshot, self.state.system_sets, build_dir)
        self.product_reads = ProductReadCheck(self.root, plan, build_dir)
        self._options = cache(self._read_options)
        programs = toolchain_programs(toolchain, settings.environ)
        programs += (str(p) for p in toolchain.watched if snapshot.watch(str(p)) and p.is_file())
        digests = self._program_digests(programs)
        self.tools = toolchain_identity(toolchain, settings.environ, digests)
        self.drivers = {"c++": self._query_driver(toolchain.cxx, "c++")}
        if any(step.tool == CC for step in plan.steps):
            self.drivers["c"] = self._query_driver(toolchain.cc, "c")
        # The C compiler is left out, so that adding a first C file does not rebuild the rest.
        self.tools = self.state.drivers["c++"][0]
        self.state.linkers = {self.tools: self.state.linkers.get(self.tools, {})}

    def save(self, plan: Plan, also: Iterable[str]) -> None:
        """Save the state, and delete the intermediate files that `plan` no longer makes."""
        outputs = {self.renderer.path(step.output) for step in plan.steps}.union(also)
        generated = {self.renderer.path(file.output) for file in plan.generated}
        build_dir = self.renderer.build_dir
        of_batches = (self.root / build_dir / UNITY_FOLDER).glob("*")
        made = {*self.state.records, *(str(file.relative_to(self.root)) for file in of_batches)}
        for path in made - outputs - generated:
            if path.startswith(f"{build_dir}/obj/"):
                remove(self.root / path)
                self.snapshot.forget(path)
        self.state.records = {path: r for path, r in self.state.records.items() if path in outputs}
        self.state.contents = self.snapshot.contents
        save_state(self._state_file, self.state)

    def draft_of(self, output: str) -> str:
        """Return the temporary path at which a step writes its output."""
        folder = f"{self.scratch}/{digest_of(output)[:12]}"
        (self.root / folder).mkdir(exist_ok=True)
        return f"{folder}/{os.path.basename(output)}"

    def flag_inputs(self, step: Step) -> FlagInputs:
        return self._options(step.options, step.tool == NVCC)

    def driver(self, step: Step) -> depfiles.CompilerDriver:
        return self.drivers["c" if step.tool == CC else "c++"]

    def search_path(self, step: Step) -> Sequence[str]:
        """Return where a command looks for headers, or for libraries."""
        options = self.flag_inputs(step)
        if step.depfile:
            return (*options.header_folders, *self.driver(step).search)
        return options.library_folders if step.action == "link" else ()

    def unlisted_inputs(self, step: Step) -> list[str]:
        """Return the inputs that follow from a step's flags, and that its tools do not list."""
        options, maybe = self.flag_inputs(step), []
        if options.uses_profile:
            maybe.append(f"{os.path.splitext(self.renderer.path(step.output))[0]}.gcda")
        if step.action == "device-link":
            folders, names = options.library_folders, options.libraries
            maybe += (f"{folder}/lib{name}.a" for folder in folders for name in names)
        return [*options.files, *filter(self.snapshot.is_file, maybe)]

    def tools_of(self, step: Step) -> str:
        """Return the digest of the programs that a step runs."""
        if step.action == "link":
            environ, known = self.settings.environ, self.state.linkers[self.tools]
            words = self.flag_inputs(step).words
            if linkers := [*depfiles.chosen_linkers(self.toolchain.cxx, words, environ, known)]:
                return digest_of(self.tools, self._program_digests(locate(linkers, environ)))
        return self.state.drivers["c"][0] if step.tool == CC else self.tools

    def _read_options(self, args: tuple[Arg, ...], nvcc: bool) -> FlagInputs:
        # An empty word stands for a file of the plan, and uses up the option before it.
        flags = [arg if isinstance(arg, str) else "" for arg in args]
        if nvcc:
            flags += ["", *wrapper_flags(self.toolchain.nvcc[0])]
        generated = self.renderer.argv(
            arg
            for arg in args
            if (arg.prefix if isinstance(arg, File) else isinstance(arg, Var) and arg not in TOOLS)
        )
        environ = self.settings.environ
        return read_flag_inputs(flags, generated, self.snapshot, environ, nvcc=nvcc)

    def audit(self, step: Step, draft: Path) -> None:
        if not any(product.output == step.output for product in self.plan.products):
            return
        from cubuild.audit.checks import check_link
        from cubuild.audit.findings import enforce_findings

        beside = [self.root / path for path in self.own_shared_libraries(step)]
        origin = (self.root / self.renderer.path(step.output)).parent
        name, environ = step.output.path, self.settings.environ
        findings = check_link(draft, name, self.toolchain, beside, origin=origin, environ=environ)
        enforce_findings(findings, self.reporter)

    def own_shared_libraries(self, step: Step) -> list[str]:
        shared = [p.output for p in self.plan.products if p.traits.is_shared_library]
        return [self.renderer.path(file) for file in shared if file in step.inputs]

    def added_libraries(self, step: Step) -> list[str]:
        """Return the libraries that the user put beside a product. The audit depends on them."""
        if step.action != "link":
            return []
        from cubuild.audit.checks import libraries_beside

        own = {os.path.basename(each.output.path) for each in self.plan.products}
        own.update(path.name for path in self.toolchain.local_libraries)
        found = libraries_beside(self.root / self.renderer.path(step.output), own)
        return [os.path.relpath(path, self.root) for path in found]

    def _program_digests(self, files: Iterable[str]) -> list[object]:
        # A fetched toolchain's folder is named after its packages, and a CI cache that restores
        # it keeps neither dates nor inodes.
        fetched = f"{self.settings.home}/toolchains/"
        return [
            (path, (self.snapshot.watch(path) or ())[2:3])
            if path.startswith(fetched)
            else self.snapshot.tool_digest(path)
            for path in files
        ]

    def _query_driver(self, compiler: Sequence[str], language: str) -> depfiles.CompilerDriver:
        """Query a host compiler, unless it and any compiler behind a wrapper are unchanged."""
        environ = self.settings.environ

        def identity(driver: depfiles.CompilerDriver) -> str:
            programs = locate(driver.programs, environ)
            # Where a wrapper searched in vain depends on PATH, which must not split the cache.
            found = filter(self.snapshot.is_file, driver.wrapper_inputs)
            return digest_of(self.tools, self._program_digests([*programs, *found]))

        known = self.state.drivers.get(language)
        if not known or known[0] != identity(known[1]):
            nvcc, root = self.toolchain.nvcc, self.snapshot.root
            driver = depfiles.query_compiler_driver(compiler, nvcc, language, root, self.settings)
            known = self.state.drivers[language] = identity(driver), driver
        return known[1]
