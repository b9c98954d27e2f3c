"""Binds a plan's variables to a toolchain, and its files to a build folder."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from cubuild.deps.model import Toolchain
from cubuild.plan.model import Arg, File, Var, cflags_of, libs_of


def gencode(sms: Sequence[str], ptx: bool) -> tuple[str, ...]:
    codes = [(sm, f"sm_{sm}") for sm in sms]
    if ptx:
        highest = max(sms, key=lambda sm: int(sm.rstrip("af")))
        codes.append((highest, f"compute_{highest}"))
    return tuple(f"-gencode=arch=compute_{sm},code={code}" for sm, code in codes)


def lowest_gencode(sms: Sequence[str]) -> tuple[str, ...]:
    """For PTX that all of them can run: that of a variant such as 90a runs on no later GPU."""
    lowest = sms if len(sms) == 1 else sorted((sm.rstrip("af") for sm in sms), key=int)
    return gencode(lowest[:1], ptx=False)


def bind(toolchain: Toolchain) -> dict[Var, tuple[str, ...]]:
    values = {
        Var("NVCC"): toolchain.nvcc,
        Var("CXX"): toolchain.cxx,
        Var("CC"): toolchain.cc,
        Var("AR"): toolchain.ar,
        Var("OBJCOPY"): toolchain.objcopy,
        Var("NM"): ("nm".join(toolchain.objcopy[0].rsplit("objcopy", 1)),),
        Var("GENCODE"): gencode(toolchain.target.sms, toolchain.ptx),
        Var("LOWEST_GENCODE"): lowest_gencode(toolchain.target.sms),
        Var("ONLY_GENCODE"): gencode(toolchain.target.sms, ptx=False),
        Var("DEVICE_LINK_FLAGS"): toolchain.device_link_flags,
        Var("LINK_FLAGS"): toolchain.link_flags,
    }
    for name, library in toolchain.libraries.items():
        values[cflags_of(name)] = (
            *(f"-I{folder}" for folder in library.include_dirs),
            *library.defines,
        )
        values[libs_of(name)] = (*(f"-L{folder}" for folder in library.library_dirs), *library.link)
    return values


class Renderer(Struct, frozen=True):
    """Gives arguments for a command that runs in the project folder."""

    values: Mapping[Var, tuple[str, ...]]
    build_dir: str  # relative to the project

    def path(self, file: File) -> str:
        if file.root == "build":
            return f"{self.build_dir}/{file.path}"
        return f"./{file.path}" if file.path.startswith(("-", "@", "=")) else file.path

    def argv(self, args: Iterable[Arg]) -> list[str]:
        words: list[str] = []
        for arg in args:
            if isinstance(arg, str):
                words.append(arg)
            elif isinstance(arg, File):
                words.append(arg.prefix + self.path(arg))
            else:
                words += self.values[arg]
        return words
