"""A build as commands. The backends, the SCons tool and compile_commands.json render it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cubuild.project.kinds import KINDS, ArtifactKind, KindTraits
from cubuild.project.model import Source

# nvcc does not apply these host options to kernels, which would then read their arguments wrongly.
KERNEL_OPTIONS = {
    "-fshort-enums": "-Xcudafe=--short_enums",
    "-fpack-struct": "-Xcudafe=--pack_alignment=1",
    **{f"-fpack-struct={size}": f"-Xcudafe=--pack_alignment={size}" for size in (1, 2, 4, 8)},
    "-fsigned-char": "-Xcudafe=--signed_chars",
    "-funsigned-char": "-Xcudafe=--unsigned_chars",
}


class Var(Struct, frozen=True):
    """Any number of arguments that depend on the toolchain, and that each renderer binds.

    NVCC, CXX, CC, AR   the tools; NVCC includes its choice of host compiler
    GENCODE             nvcc's options for the compute capabilities (SMs)
    LOWEST_GENCODE, ONLY_GENCODE   the same for PTX and for a cubin, which have one SM
    LTO_GENCODE         further options that add intermediate code for each SM
    DEVICE_LTO_FLAGS, LTO_LINK_FLAGS   what turns LTO on in a device link, and in a link
    NM, OBJCOPY         for isolating components; NM also for the checks of symbols
    DEVICE_LINK_FLAGS   what the toolkit needs for a device link
    LINK_FLAGS          what the toolchain needs for a link
    WEAK_STATICS        makes the variables of inline functions weak symbols, not unique ones
    <LIBRARY>_CFLAGS    -I options for a library, such as CUDART_CFLAGS
    <LIBRARY>_CODE_FLAGS   host compiler options that it asks for, such as -fshort-enums
    <LIBRARY>_LIBS      -L and -l options for it
    """

    name: str
    through_nvcc: bool = False  # host compiler options, to be spelled for nvcc

    def expand(self, values: "Mapping[Var, Sequence[str]]") -> list[str]:
        words = values[Var(self.name)]
        if not self.through_nvcc:
            return list(words)
        for_kernels = (KERNEL_OPTIONS[word] for word in words if word in KERNEL_OPTIONS)
        return [*(f"-Xcompiler={word}" for word in words), *for_kernels]


class File(Struct, frozen=True):
    """A path in the project (as in the project file) or in the build folder."""

    root: Literal["project", "build"]
    path: str
    prefix: str = ""  # joined to it as an argument: "-I"


Arg = str | Var | File

NVCC, CXX, CC, AR = TOOLS = Var("NVCC"), Var("CXX"), Var("CC"), Var("AR")

Action = Literal[
    "compile",
    "device-link",
    "assemble",
    "copy",
    "symlink",
    "archive",
    "link",
    "check",
    "list-symbols",
    "isolate",
    "forward",
    "compare",
]


class Step(Struct, frozen=True):
    """One command. Its output is deleted before it runs."""

    action: Action
    artifact: str
    tool: Var | str
    flags: tuple[Arg, ...]
    output: File
    inputs: tuple[File, ...]
    operands: tuple[Arg, ...] = ()  # what ends the command: `-c SOURCE -o OBJECT`, or `-o OUTPUT`
    source: Source | None = None  # of a compile
    depfile: File | None = None  # of a compile; argv leaves out the options that write it
    unity_sources: tuple[Source, ...] = ()  # of a batch, in place of `source`
    order_only: tuple[File, ...] = ()  # if any: all that it waits for, more than `inputs`
    post_argv: tuple[Arg, ...] = ()  # a second command, which alters the output
    invocation: tuple[Arg, ...] = ()  # replaces `tool` in the command: `env NAME=VALUE TOOL`

    @property
    def options(self) -> tuple[Arg, ...]:
        """The command without its operands. An artifact's compiles of one language share it."""
        return (*(self.invocation or (self.tool,)), *self.flags)

    @property
    def argv(self) -> tuple[Arg, ...]:
        return self.options + self.operands

    @property
    def translation_unit(self) -> File:
        """The file that a compile is given: its source, or a unity batch's generated file."""
        return next(arg for arg in self.operands if isinstance(arg, File) and arg != self.output)

    @property
    def kernel_names(self) -> list[str]:
        """The names by which a compile can embed the device code that its artifact uses."""
        return [Path(file.path).name for file in self.order_only if ".aux/embed/" in file.path]

    @property
    def makes_object(self) -> bool:
        """Whether this compiles to an object, and not to PTX, a cubin or a fatbin."""
        return "-c" in self.operands


class GeneratedFile(Struct, frozen=True):
    """A file whose content the plan decides."""

    output: File
    content: str


class Copy(Struct, frozen=True):
    source: File
    output: File


class PrebuiltFile(Struct, frozen=True):
    path: str  # as in the project file
    name: str  # under lib/; a shared library is loaded by it
    is_shared: bool
    has_soname: bool
    needs_device_link: bool

    @property
    def file(self) -> File:
        return File("project", self.path)


class Prebuilt(Struct, frozen=True):
    """A `path` entry of `requires`."""

    name: str
    include: tuple[str, ...]
    files: tuple[PrebuiltFile, ...]  # those to link, then those beside them that they load
    needs: tuple[str, ...]  # NVIDIA's libraries that its files need

    @property
    def copies(self) -> list[Copy]:
        """The shared libraries, which go where programs look for them."""
        return [Copy(e.file, File("build", f"lib/{e.name}")) for e in self.files if e.is_shared]

    @property
    def relocatable(self) -> list[File]:
        return [each.file for each in self.files if each.needs_device_link]


class Product(Struct, frozen=True):
    artifact: str
    kind: ArtifactKind
    output: File
    include: tuple[str, ...]  # the search path of its sources, inherited folders included
    data: tuple[Copy, ...]  # into bin/, and its prebuilt shared libraries into lib/
    prebuilt: tuple[Prebuilt, ...] = ()
    # For a static library that nothing in the project uses. Load checks run it; builds do not.
    trial_link: tuple[Step, ...] = ()
    symlink: File | None = None  # beside `output`, and leading to it
    cmake: str = ""  # the `kind: cmake` artifact that made it, if no step of the plan does
    own_checks: tuple[Step, ...] = ()  # for a build without its users, whose checks cover it
    has_include: bool = False  # its own; if not, its headers are found from its sources

    @property
    def files(self) -> tuple[File, ...]:
        return (self.output, self.symlink) if self.symlink else (self.output,)

    @property
    def traits(self) -> KindTraits:
        return KINDS[self.kind]


class CMakeBuild(Struct, frozen=True):
    """A `kind: cmake` artifact. Its products join the plan once it is built."""

    artifact: str
    path: str  # as in the project file
    settings: str  # an initial cache
    targets: tuple[str, ...]  # none for all
    libraries: tuple[str, ...]
    data: tuple[Copy, ...]
    prebuilt: tuple[Prebuilt, ...]

    @property
    def work(self) -> str:
        return f"obj/{self.artifact}.aux"

    @property
    def manifest(self) -> File:
        return File("build", f"{self.work}/manifest")

    def staged(self, path: str) -> File:
        return File("build", f"{self.work}/stage/{path}")


class Plan(Struct, frozen=True):
    steps: tuple[Step, ...]  # each after the steps that make its inputs
    generated: tuple[GeneratedFile, ...]
    products: tuple[Product, ...]
    libraries: tuple[str, ...]  # outside libraries, "cudart" among them
    project: str = ""  # its name
    goals: frozenset[str] = frozenset()  # the artifacts to build, if not all
    cmake: tuple[CMakeBuild, ...] = ()

    @property
    def toolchain_libraries(self) -> tuple[str, ...]:
        """`libraries`, and for CMake its prebuilt ones and the driver's stub, to find there."""
        prebuilt = (each.name for build in self.cmake for each in build.prebuilt)
        return tuple(dict.fromkeys((*self.libraries, *prebuilt, *["cuda"] * bool(self.cmake))))

    @property
    def config_files(self) -> list[File]:
        """The files through which CMake finds the libraries in the build folder."""
        has_library = any(each.traits.is_library and not each.cmake for each in self.products)
        names = (f"{self.project}Config.cmake", f"{self.project}ConfigVersion.cmake")
        return [File("build", name) for name in names if has_library]

    @property
    def wanted_cmake(self) -> list[CMakeBuild]:
        return [each for each in self.cmake if not self.goals or each.artifact in self.goals]

    @property
    def wanted_products(self) -> list[Product]:
        return [each for each in self.products if not self.goals or each.artifact in self.goals]

    @property
    def symlinks(self) -> dict[str, str]:
        """The text of each wanted product's symbolic link, by its path."""
        products = self.wanted_products
        return {p.symlink.path: Path(p.output.path).name for p in products if p.symlink}

    @property
    def delivered(self) -> list[File]:
        """The products and their data files."""
        return [f for p in self.products for f in (*p.files, *(copy.output for copy in p.data))]


def shipped_script(output: File) -> GeneratedFile:
    """Return the script in this package that has the same name as `output`."""
    source = Path(__file__).with_name(Path(output.path).name)
    return GeneratedFile(output, source.read_text("utf-8"))


def cflags_of(library: str) -> Var:
    return Var(f"{_identifier(library)}_CFLAGS")


def code_flags_of(library: str) -> Var:
    return Var(f"{_identifier(library)}_CODE_FLAGS")


def libs_of(library: str) -> Var:
    return Var(f"{_identifier(library)}_LIBS")


def _identifier(library: str) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in library.upper())


def is_build_output(plan: Plan, output: str) -> bool:
    """Whether a path under bin/ is, or holds, something that the build made."""
    return any(f"{file.path}/".startswith(f"bin/{output}/") for file in plan.delivered)
