"""What the planner knows about one artifact, and the names of its files."""

import posixpath

from msgspec import Struct
from msgspec.structs import replace

from cubuild.plan import mex
from cubuild.plan.char_sign import with_one_char_sign
from cubuild.plan.dependencies import UsageRequirements
from cubuild.plan.isolation import ComponentInterface
from cubuild.plan.model import File, Step
from cubuild.plan.soname import library_file_name
from cubuild.project.kinds import KindTraits
from cubuild.project.model import Artifact, Source


class ArtifactPlan(Struct, frozen=True):
    name: str
    artifact: Artifact
    sources: tuple[Source, ...]
    usage: UsageRequirements
    dependencies: "tuple[ArtifactPlan, ...]"  # those that `usage.used` names
    is_used: bool
    debug: bool
    rdc: bool = False  # relocatable device code
    mex_host: mex.MexHost | None = None
    interface: ComponentInterface | None = None  # of a GPU Coder library
    # Of GPU Coder's code in a program or module that uses libraries. Its names are not hidden.
    exposed: ComponentInterface | None = None
    is_sealed: bool = False  # a component whose device code is in no other device link
    compiles: tuple[Step, ...] = ()
    kernels: tuple[File, ...] = ()  # the `embeddable` of each that `usage.kernels` names

    @property
    def traits(self) -> KindTraits:
        return self.artifact.traits

    @property
    def product(self) -> File:
        if self.traits.is_shared_library:
            return File("build", f"lib/{library_file_name(self.name, self.artifact)}")
        return self._usual_file

    @property
    def symlink(self) -> File | None:
        """The name by which -lNAME finds a shared library whose file has a version."""
        return None if self.product == self._usual_file else self._usual_file

    @property
    def _usual_file(self) -> File:
        extension = mex.EXTENSIONS[self.mex_host] if self.mex_host else ""
        return File("build", self.traits.output.format(name=self.name, mex_extension=extension))

    @property
    def is_compiled_whole(self) -> bool:
        """Whether its one source compiles straight to device code, with no object between."""
        return self.traits.linker == "none" or (self.traits.is_device_code and not self.rdc)

    @property
    def is_compared(self) -> bool:
        """Whether a link may compare its definitions with those of another artifact."""
        has_neighbours = self.is_used or bool(self.dependencies)
        return bool(self.exposed) or (self.traits.is_library and has_neighbours)

    def is_exposed(self, source: Source) -> bool:
        return self.exposed is not None and source.path in self.exposed.checked_sources

    @property
    def exposed_objects(self) -> tuple[File, ...]:
        return tuple(s.output for s in self.compiles if s.source and self.is_exposed(s.source))

    @property
    def mex_version_source(self) -> File:
        return self.scratch("mex_api_version.c")

    @property
    def objects(self) -> tuple[File, ...]:
        return tuple(step.output for step in self.compiles)

    @property
    def members(self) -> tuple[File, ...]:
        """The objects as the artifact's users link them."""
        return (self.isolated,) if self.interface else self.objects

    @property
    def isolated(self) -> File:
        return self.scratch(f"{self.name}_isolated.o")

    @property
    def forwarders(self) -> File | None:
        """The archive of a component's forwarders, unless they are in its one object."""
        is_apart = self.interface and self.traits.is_archive and not self.artifact.whole_archive
        return self.scratch("forwarders.a") if is_apart else None

    @property
    def dynamic_list(self) -> File | None:
        """The list of a shared component's weak functions, if it has any."""
        has_any = self.interface and self.interface.overridable and self.traits.is_shared_library
        return self.scratch("overridable.txt") if has_any else None

    @property
    def absorbed(self) -> "list[ArtifactPlan]":
        by_name = {part.name: part for part in self.dependencies}
        return [by_name[name] for name in self.usage.absorbed if name in by_name]

    @property
    def embedded(self) -> "list[ArtifactPlan]":
        """The libraries whose objects a prelinked archive holds, as its device link needs them.

        One that is linked whole brings its own, and a second copy would clash.
        """
        return [u for u in self.absorbed if self.is_prelinked and not u.artifact.whole_archive]

    @property
    def whole_archives(self) -> list[File]:
        """The libraries to link whole. One that a shared library holds must not start twice."""
        shared = (used for used in self.dependencies if used.traits.is_shared_library)
        held = {name for library in shared for name in library.usage.absorbed}
        whole = (used for used in self.absorbed if used.artifact.whole_archive)
        return [used.for_users for used in whole if used.name not in held]

    @property
    def has_relocatable_code(self) -> bool:
        return self.rdc and any(source.language == "cuda" for source in self.sources)

    @property
    def absorbs_relocatable_code(self) -> bool:
        own = (part.has_relocatable_code and not part.is_sealed for part in self.absorbed)
        return any(own) or bool(self.relocatable_prebuilt)

    @property
    def relocatable_prebuilt(self) -> list[File]:
        return [file for each in self.usage.absorbed_prebuilt for file in each.relocatable]

    @property
    def is_prelinked(self) -> bool:
        """Whether this is a static library that is delivered with its device link done."""
        wanted = self.artifact.device_link
        wanted = not self.is_used if wanted is None else wanted
        return self.traits.is_archive and self.rdc and wanted

    @property
    def for_users(self) -> File:
        """The file that users link. They run their own device link, so it must not hold one."""
        has_own_archive = self.is_prelinked and not self.is_sealed
        return self.scratch(f"lib{self.name}.a") if has_own_archive else self.product

    @property
    def embeddable(self) -> File:
        """A copy of device code in a folder of its own, so that users find no other product."""
        return self.scratch(f"embed/{posixpath.basename(self.product.path)}")

    def kernel_folders(self, option: str) -> list[File]:
        return [File("build", posixpath.dirname(file.path), option) for file in self.kernels]

    def scratch(self, name: str) -> File:
        """Return an intermediate file, under a name that no object of a source can take."""
        return File("build", f"obj/{self.name}.aux/{name}")


def plan_artifact(
    part: ArtifactPlan, default_mex_host: mex.MexHost, interface: ComponentInterface | None
) -> ArtifactPlan:
    """Return `part` with the choices made that its steps depend on."""
    artifact, traits = part.artifact, part.traits
    # Only a device link makes one file of device code from several, and PTX never has one.
    needs_rdc = part.usage.rdc or (traits.is_device_code and len(part.sources) > 1)
    interface, exposed = (interface, None) if traits.is_library else (None, interface)
    can_seal = interface and not interface.shares_device_code and artifact.device_link is not False
    return replace(
        part,
        artifact=replace(artifact, flags=with_one_char_sign(artifact.flags)),
        rdc=artifact.rdc if traits.linker == "none" else needs_rdc,
        mex_host=(artifact.mex_for or default_mex_host) if traits.is_mex else None,
        interface=interface,
        exposed=exposed,
        is_sealed=bool(can_seal) and not part.absorbs_relocatable_code,
    )
