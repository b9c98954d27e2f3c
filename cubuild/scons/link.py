"""The action behind Program, StaticLibrary and SharedLibrary."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from cubuild.audit.binary import read_binary
from cubuild.audit.checks import check_link
from cubuild.audit.findings import enforce_findings
from cubuild.backends.local import depfiles
from cubuild.backends.local.flag_inputs import FlagInputs
from cubuild.plan.link_steps import NO_AS_NEEDED_BEGIN, NO_AS_NEEDED_END, WHOLE_BEGIN, WHOLE_END
from cubuild.plan.model import File, Step
from cubuild.plan.nvcc_quoting import check_nvcc_paths
from cubuild.plan.symbol_checks import CHECK_SCRIPT
from cubuild.project.kinds import KINDS, ArtifactKind
from cubuild.project.model import Flags, Source
from cubuild.scons.actions import ActionCommands, PlanAction, TracedCommand, render
from cubuild.scons.hidden_inputs import HiddenInputs
from cubuild.scons.session import ARTIFACT, HELD_TAG, SESSION_KEY, WHOLE_TAG
from cubuild.scons.variables import Variables, path_of, read_artifact, uses_of
from cubuild.toolchain.model import Toolchain
from cubuild.util.errors import InputError
from cubuild.util.files import remove

_ANY_CUDA = Source("any.cu", "cuda")  # its object stands for whatever SCons links
# By target, since several environments may build parts of one program.
_LINKS: defaultdict[str, set[Any]] = defaultdict(set)
_LINKERS: dict[str, str] = {}


class LinkAction(PlanAction):
    """An archive or a link, after a device link if one is due."""

    def __init__(self, variable: str, kind: ArtifactKind, flags: str) -> None:
        super().__init__(variable, flags)
        self._kind, self._is_archive = kind, KINDS[kind].is_archive

    def work(self, given: Variables, *, for_signature: bool = False) -> ActionCommands:
        env, session, output = given.env, given.session, str(given.targets[0])
        inputs, libraries = list(map(path_of, given.sources)), _libraries(given)
        # Only the files show what is relocatable, and their content is in the signature anyway.
        relocatable = [] if for_signature else self._relocatable(given, libraries)
        parts = [node.env for node in _built_by_cubuild(given, libraries)]
        used = dict.fromkeys(name for each in (env, *parts) for name in uses_of(each))
        lto = any(each.get("CUBUILD_LTO") for each in parts)
        keys = {"kind": self._kind, "uses": list(used), "lto": lto}
        keys |= {"device_link": env.get("CUBUILD_DEVICE_LINK", False)} if self._is_archive else {}
        artifact = read_artifact({**keys, "rdc": for_signature or bool(relocatable)})
        own = [node for node in _shared(given, libraries) if _is_ours(node)]
        links = _LINKS[session.target.name]
        has_shared = KINDS[self._kind].is_shared_library or bool(own) or any(map(_is_shared, links))
        needed = session.plan(artifact, _ANY_CUDA).libraries
        toolchain = session.toolchain(needed, shared_runtime=has_shared)
        flags = (
            *given.flags(self._flags),
            *((NO_AS_NEEDED_BEGIN, *map(path_of, own), NO_AS_NEEDED_END) if own else ()),
            *self._run_paths(given, libraries, toolchain),
        )
        plan = session.plan(msgspec.structs.replace(artifact, flags=Flags(link=flags)), _ANY_CUDA)
        compile_, *device_links, last = (
            step for step in plan.steps if step.action not in ("check", "symlink")
        )
        # Another link may define what this one lacks, and SCons may not have made it yet.
        is_alone = self.variable == "SHLINKCOM" and links <= {given.targets[0], *own}
        checks = [step for step in plan.steps if step.action == "check" and is_alone]
        script, stamp = f"{output}.check.sh", f"{output}.checked"
        temporary = {script: CHECK_SCRIPT.content, stamp: ""} if checks else {}
        linked = f"{output}.dlink.o"
        whole = [] if self._is_archive else _whole_archives(given, libraries)
        inputs += [path for path in whole if path not in inputs]

        def command(step: Step, objects: list[str]) -> list[str]:
            places: dict[File, list[str]] = {each.output: [] for each in device_links}
            places |= {
                compile_.output: objects,
                CHECK_SCRIPT.output: [script],
                last.output: [output],
            }
            if step is not last:
                places[step.output] = [stamp if step in checks else linked]
            argv = render(step.argv, places, toolchain, given)
            for path in whole if step not in device_links else ():
                at = argv.index(path)
                argv[at : at + 1] = [WHOLE_BEGIN, path, WHOLE_END]
            real = os.path.basename(output)
            return [word.replace(f",lib{ARTIFACT}.so", f",{real}") for word in argv]  # the soname

        # With `lto` the plan has a device link, although there may be no device code.
        if not (device_links and (for_signature or relocatable)):
            commands = tuple(command(step, inputs) for step in (last, *checks))
            return ActionCommands(toolchain, commands, temporary)
        named = {_name_for_nvcc(path, f"{output}.{n}"): path for n, path in enumerate(relocatable)}
        if named:
            check_nvcc_paths(linked, *named)
        # The device link comes first, since it refers to members of any archive among the sources.
        commands = (
            *(command(step, list(named)) for step in device_links),
            *(command(step, [linked, *inputs]) for step in (last, *checks)),
        )
        aliases = {name: path for name, path in named.items() if name != path}
        return ActionCommands(toolchain, commands, {linked: "", **temporary}, aliases)

    def traced(
        self, given: Variables, work: ActionCommands, hidden: HiddenInputs, options: FlagInputs
    ) -> TracedCommand | None:
        if self._is_archive:
            return None
        output, depfile = str(given.targets[0]), hidden.depfile("ld")
        plain = next(argv for argv in work.commands if output in argv)
        linker = given.words("$CXX")
        tracing = depfiles.linker_options(linker, options, depfile, given.environ, _LINKERS)
        trace = partial(depfiles.link_deps, hidden.snapshot, depfile=depfile)
        argv = [*depfiles.LINK_LAUNCHER, *plain, *tracing]
        search, scanned = options.library_folders, given.folders("LIBPATH")
        return TracedCommand(plain, argv, search, scanned, trace, shows_stdout=False)

    def finish(self, given: Variables, work: ActionCommands) -> None:
        session, name, toolchain = given.session, str(given.targets[0]), work.toolchain
        if not self._is_archive:
            folder = session.top / _libraries_folder(name)
            remove(folder)
            for library in toolchain.local_libraries:
                given.env.NoCache(given.targets[0])  # a CacheDir would bring it back without these
                folder.mkdir(exist_ok=True)
                (folder / library.name).symlink_to(library)
        shared = [session.top / path_of(node) for node in _shared(given, _libraries(given))]
        beside = [*shared, *(path.resolve() for path in shared)]
        environ = session.settings.environ
        findings = check_link(session.top / name, name, toolchain, beside, environ=environ)
        enforce_findings(findings, session.settings.reporter)

    def _relocatable(self, given: Variables, libraries: Sequence[Any]) -> list[str]:
        paths = dict.fromkeys(map(path_of, (*given.sources, *libraries)))
        return [path for path in paths if _needs_device_link(path)]

    def _run_paths(
        self, given: Variables, libraries: Sequence[Any], toolchain: Toolchain
    ) -> list[str]:
        """Return -rpath options. The plan expects ../lib, but an SConstruct may use any folder."""
        output = given.targets[0]
        folders = [node.dir.abspath for node in _shared(given, libraries) if node.is_derived()]
        folders += [_libraries_folder(output.abspath)] if toolchain.local_libraries else []
        relative = dict.fromkeys(os.path.relpath(each, output.dir.abspath) for each in folders)
        return [word for each in relative for word in ("-Xlinker", f"-rpath=$ORIGIN/{each}")]


def with_libraries_folder(target: list[Any], source: list[Any], env: Any) -> tuple[Any, Any]:
    """An emitter that makes `scons -c` remove the links to fetched libraries too."""
    env.Clean(target[0], target[0].Entry(_libraries_folder(target[0].abspath)))
    return target, source


def record_link(target: list[Any], source: list[Any], env: Any) -> tuple[Any, Any]:
    """An emitter that notes each program and shared library, except Configure's trials."""
    if not target[0].name.startswith("conftest_"):
        _LINKS[env[SESSION_KEY].target.name].add(target[0])
    return target, source


def _whole_archives(given: Variables, libraries: Sequence[Any]) -> list[str]:
    """Return the libraries to link whole. One that a shared library holds must not start twice."""
    # With SHLIBVERSION, LIBS finds a link whose name starts that of the real library.
    names = tuple(node.abspath for node in _shared(given, libraries))
    shared = (n for n in _LINKS[given.session.target.name] if n.abspath.startswith(names))
    held = {each for node in shared for each in (*node.sources, *(node.implicit or ()))}
    held |= {each for node in _shared(given, libraries) for each in node.GetTag(HELD_TAG) or ()}
    return [
        path_of(node)
        for node in dict.fromkeys((*given.sources, *libraries))
        if node.name.endswith(".a") and node not in held
        if node.GetTag(WHOLE_TAG) or (_is_ours(node) and node.env.get(WHOLE_TAG))
    ]


def _is_ours(node: Any) -> bool:
    return node.env is not None and SESSION_KEY in node.env


def _libraries_folder(output: str) -> str:
    return f"{output}.cubuild-libs"


def _name_for_nvcc(path: str, stem: str) -> str:
    """Return a name that ends in .o or .a. nvcc does not know SCons's suffix .os."""
    return path if path.endswith((".o", ".a")) else f"{stem}.dlink.o"


def _libraries(given: Variables) -> list[Any]:
    """Return what SCons found for LIBS, without archives that a shared library hides."""
    found = given.targets[0].implicit or ()
    paths = {node.abspath for node in found}
    return [
        node
        for node in found
        if _is_shared(node)
        or (node.name.endswith(".a") and f"{node.abspath.removesuffix('.a')}.so" not in paths)
    ]


def _is_shared(node: Any) -> bool:
    return bool(node.name.endswith(".so") or ".so." in node.name)


def _shared(given: Variables, libraries: Sequence[Any]) -> list[Any]:
    return list(filter(_is_shared, (*given.sources, *libraries)))


def _built_by_cubuild(given: Variables, libraries: Sequence[Any]) -> Iterator[Any]:
    """Yield the objects and libraries of a link, at any depth, that cubuild's builders make."""
    pending, seen = [*given.sources, *libraries], set()
    for node in pending:
        if node not in seen and _is_ours(node):
            seen.add(node)
            pending += node.sources
            yield node


def _needs_device_link(path: str) -> bool:
    try:
        binary = read_binary(Path(path), path)
    except InputError:  # a linker script or LTO bitcode, say, which is left to the linker
        return False
    return binary.kind in ("object", "static") and binary.needs_device_link
