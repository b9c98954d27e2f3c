"""A libcuda.so to link against where no package has one. The driver's own is loaded at run time."""

import re
from pathlib import Path

from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.process import run
from cubuild.base.settings import Settings
from cubuild.deps.compiler import Compiler
from cubuild.deps.packages import digest
from cubuild.deps.store import making

_DECLARED = re.compile(r"CUDAAPI\s+(cu\w+)\s*\(")
_RENAMED = re.compile(r"#\s*define\s+cu\w+\s+(?:__CUDA_API_(PTDS|PTSZ)\()?(cu[A-Z]\w+)")
_HEADERS = ("cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cudaProfiler.h")


def driver_functions(text: str) -> list[str]:
    """Every name under which the driver exports what `text` declares."""
    names = set(_DECLARED.findall(text))
    for per_thread, name in _RENAMED.findall(text):
        names |= {name, f"{name}_{per_thread.lower()}".rstrip("_")}
    return sorted(names)


def make_stub(include: Path, compiler: Compiler, settings: Settings) -> Path:
    """The folder that holds a stub for the cuda.h in `include`."""
    headers = (include / name for name in _HEADERS if (include / name).is_file())
    names = driver_functions(
        "".join(each.read_bytes().decode(errors="replace") for each in headers)
    )
    # Each answers as NVIDIA's stub does, with CUDA_ERROR_STUB_LIBRARY.
    source = "".join(f"int {name}(void) {{ return 34; }}\n" for name in names)
    folder = settings.home / "toolchains" / f"driver-{digest((source, compiler.triple))}"
    with making(folder, settings.reporter, "the driver's stub") as root:
        if root:
            (root / "stubs").mkdir(parents=True)
            options = ("-x", "c", "-", "-shared", "-fPIC", "-nostdlib", "-Wl,-soname,libcuda.so.1")
            argv = (compiler.cc, *options, "-o", root / "stubs/libcuda.so")
            if (answer := run(argv, env=settings.environ, stdin=source)).status:
                message = f"{compiler.cc} cannot make the driver's stub: {answer.stderr.strip()}"
                raise UnavailableError(Problem(message, "check the compiler and the disk"))
    return folder / "stubs"
