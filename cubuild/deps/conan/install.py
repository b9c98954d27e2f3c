"""Adds a project's Conan packages to a toolchain. Conan runs only if their folder is missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cubuild.base.settings import Settings
from cubuild.deps import lock
from cubuild.deps.conan.client import conan
from cubuild.deps.conan.deploy import deploy
from cubuild.deps.conan.graph import read_graph
from cubuild.deps.conan.model import DESCRIPTION, SHARED, Deployed, Usage, placed, read_contents
from cubuild.deps.conan.pins import SECTION, Pins, as_lockfile, asked_of, from_lockfile, locked_pins
from cubuild.deps.conan.profile import BUILD_PROFILE, ID_CONFS, host_profile
from cubuild.deps.fetch import check_folder
from cubuild.deps.model import FoundLibrary, Toolchain
from cubuild.deps.packages import digest
from cubuild.deps.store import making
from cubuild.targets.model import Requirement

_LAYOUT = 1  # of the folder; part of its name


class Installer:
    """All of a target's packages form one graph, so that they agree on what they share."""

    def __init__(
        self,
        toolchain: Toolchain,
        wanted: Sequence[Requirement],
        settings: Settings,
        root: Path | None,
    ) -> None:
        self._toolchain, self._wanted = toolchain, wanted
        self._settings, self._root = settings, root
        self._name, self._asked = toolchain.target.name, asked_of(wanted)
        self._locked = locked_pins(root).get(self._name, Pins()) if root else Pins()
        self._profile = host_profile(toolchain, settings)

    def pin(self, update: bool) -> None:
        """Fetches recipes, and builds nothing."""
        if update:
            self._save(self._ask(["lock", "create", "--update"], Pins())[1])
        elif not self._is_pinned():
            self._save(self._ask(["lock", "create"], self._locked)[1])

    def install(self, write_lock: bool) -> Toolchain:
        folder = self._folder(self._locked)
        if not self._is_pinned() or not folder.is_dir():
            folder = self._install(write_lock)
        return _with_packages(self._toolchain, Deployed(folder, read_contents(folder)))

    def _is_pinned(self) -> bool:
        if self._locked.asked != self._asked and self._root and self._settings.locked:
            how = "pins other" if self._locked.asked else "does not pin the"
            command = f"cubuild lock --target {self._name}"
            raise lock.drift(self._root, f"{how} Conan packages for {self._name}", command)
        return self._locked.asked == self._asked

    def _install(self, write_lock: bool) -> Path:
        settings, target = self._settings, self._toolchain.target
        check_folder(settings.home, "set CUBUILD_HOME to a folder without it")
        listed = ", ".join(each.conan or "" for each in self._wanted)
        settings.reporter.status(f"Conan is installing {listed} for {target.label}")
        answer, pins = self._ask(["install", *self._builds()], self._locked)
        with making(self._folder(pins), settings.reporter, "the Conan packages") as temporary:
            if temporary:
                deploy(read_graph(answer), self._wanted, target, temporary)
        if write_lock:
            self._save(pins)
        return self._folder(pins)

    def _builds(self) -> Iterator[str]:
        if self._settings.offline:
            yield "--build=never"  # a recipe downloads its sources when it builds
            return
        prebuilt = [f"--build=missing:!{e.conan_name}/*" for e in self._wanted if e.prebuilt]
        yield from prebuilt or ["--build=missing"]
        yield f"--conf:all=tools.build:jobs={self._settings.jobs}"

    def _ask(self, command: Sequence[str], known: Pins) -> tuple[bytes, Pins]:
        settings = self._settings
        with TemporaryDirectory(prefix="cubuild-conan-") as name:
            host, build, before, after = (Path(name, n) for n in ("host", "build", "in", "out"))
            answer = Path(name, "graph")  # a recipe may print to stdout
            outputs = [f"--output-folder={name}", "--format=json", f"--out-file={answer}"]
            host.write_text(self._profile.text, "utf-8")
            build.write_text(BUILD_PROFILE, "utf-8")
            before.write_bytes(as_lockfile(known))
            arguments = [
                *command,
                *(word for each in self._wanted for word in _arguments(each)),
                *(f"--profile:host={host}", f"--profile:build={build}"),
                *(f"--lockfile={before}", f"--lockfile-out={after}"),
                *([] if settings.locked and known.asked else ["--lockfile-partial"]),
                # Another build machine may need tools that this one does not.
                *([] if known.asked == self._asked else ["--lockfile-clean"]),
                *(["--no-remote"] if settings.offline else []),
                *(outputs if command[0] == "install" else []),
            ]
            conan(arguments, settings, self._root)
            graph = answer.read_bytes() if answer.exists() else b""
            return graph, from_lockfile(after.read_bytes(), self._asked)

    def _folder(self, pins: Pins) -> Path:
        """Its name is the same on every machine with these tools, so it can be exported."""
        facts = (_LAYOUT, self._profile.facts, pins)
        return self._settings.home / "toolchains" / f"conan-{digest(facts)}"

    def _save(self, pins: Pins) -> None:
        if self._root:
            lock.write_record(self._root, SECTION, self._name, pins, self._settings)


def _arguments(wanted: Requirement) -> Iterator[str]:
    yield f"--requires={wanted.conan}"
    own = f"{wanted.conan_name}/*:"
    for name, value in wanted.options:
        yield f"--options:host={'' if ':' in name else own}{name}={value}"
    if wanted.prebuilt:
        yield f"--conf:host={own}{ID_CONFS}=[]"


def _with_packages(toolchain: Toolchain, deployed: Deployed) -> Toolchain:
    folder, shared = deployed.folder, deployed.shared_libraries
    searched = (folder / SHARED,) if shared else ()

    def found(name: str, usage: Usage) -> FoundLibrary:
        includes = tuple(map(Path, placed(usage.include_dirs, folder)))
        link, defines = placed(usage.link, folder), placed(usage.defines, folder)
        return FoundLibrary(name, usage.version, includes, searched, link, defines)

    libraries = {name: found(name, usage) for name, usage in deployed.contents.usages.items()}
    return replace(
        toolchain,
        libraries={**toolchain.libraries, **libraries},
        local_libraries=(*toolchain.local_libraries, *shared),
        runtime_dirs=(*searched, *toolchain.runtime_dirs),
        watched=(*toolchain.watched, folder / DESCRIPTION),
        conan=deployed,
    )
