"""The action behind Object and SharedObject."""

import os

import msgspec

from cubuild.backends.local import depfiles
from cubuild.backends.local.deps_log import ReportedDeps, parse_depfile
from cubuild.backends.local.flag_inputs import FlagInputs
from cubuild.backends.local.speculative import depfile_options
from cubuild.plan.nvcc_quoting import check_nvcc_paths
from cubuild.project.model import Flags, Language, Source
from cubuild.scons.actions import ActionCommands, PlanAction, TracedCommand, render
from cubuild.scons.hidden_inputs import HiddenInputs, driver_of
from cubuild.scons.variables import Variables, path_of, read_artifact, uses_of
from cubuild.toolchain.cross_inputs import cross_input_check


class CompileAction(PlanAction):
    def __init__(self, variable: str, language: Language, flags: str) -> None:
        super().__init__(variable, f"{flags} $CPPFLAGS")
        self._language: Language = language

    def work(self, given: Variables, *, for_signature: bool = False) -> ActionCommands:
        env, output, source = given.env, str(given.targets[0]), path_of(given.sources[0])
        keys = {"std": env.get("CUBUILD_STD"), "rdc": env.get("CUBUILD_RDC"), "uses": uses_of(env)}
        keys["lto"] = env.get("CUBUILD_LTO")
        artifact = msgspec.structs.replace(
            read_artifact({"kind": "static", "defines": given.defines() or None, **keys}),
            include=given.folders("CPPPATH"),
            flags=self._all_flags(given),
        )
        if self._language == "cuda":
            check_nvcc_paths(os.path.realpath(source), output)
        plan = given.session.plan(artifact, Source(source, self._language))
        step, header = plan.steps[0], f"{output}.defines.h"
        places = {step.output: [output], **{file.output: [header] for file in plan.generated}}
        toolchain = given.session.toolchain(plan.libraries)
        generated = {header: plan.generated[0].content} if plan.generated else {}
        argv = render(step.argv, places, toolchain, given)
        return ActionCommands(toolchain, (argv,), generated)

    def traced(
        self, given: Variables, work: ActionCommands, hidden: HiddenInputs, options: FlagInputs
    ) -> TracedCommand:
        session = given.session
        nvcc, is_c = self._language == "cuda", self._language not in ("cuda", "cxx")
        compiler = work.toolchain.cxx if nvcc else given.words("$CC" if is_c else "$CXX")
        driver = driver_of(compiler, "c" if is_c else "c++", given)
        headers, assembled = hidden.depfile("cc"), hidden.depfile("as")
        plain = work.commands[0]
        argv = [
            *plain,
            *depfiles.header_options(driver, options, nvcc=nvcc),
            *depfiles.assembler_options(driver, options, assembled, nvcc=nvcc),
            *depfile_options(headers),
        ]

        def trace(_: str) -> ReportedDeps:
            read = [path_of(given.sources[0])]
            if self._language != "assembler":
                read += parse_depfile((session.top / headers).read_bytes())
                (session.top / headers).unlink()
            if check := cross_input_check(work.toolchain, session.top, session.settings.home):
                check.check(f"compile {given.sources[0]}", plain, read)
            return depfiles.compile_deps(hidden.snapshot, read, assembled, options)

        search = (*options.header_folders, *driver.search)
        return TracedCommand(plain, argv, search, given.folders("CPPPATH"), trace)

    def _all_flags(self, given: Variables) -> Flags:
        """C++ and CUDA each get the other's flags too, which may choose the sign of char."""
        own = given.flags(self._flags)
        if self._language == "cuda":
            return Flags(cuda=own, cxx=given.flags("$CXXFLAGS $CCFLAGS"))
        if self._language == "cxx":
            return Flags(cxx=own, cuda=given.flags("$NVCCFLAGS"))
        return Flags(c=own)
