"""The parameter types of an extern "C" kernel, which only its source knows.

The compiler is asked, so that typedefs, macros and #if mean what they meant in the build.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from cubuild.base import process
from cubuild.base.settings import Settings
from cubuild.plan.kinds import DEVICE_KINDS
from cubuild.plan.model import Step
from cubuild.plan.render import Renderer
from cubuild.profiling.signature import parameter_types
from cubuild.verify.binary import read_binary
from cubuild.verify.kernels import symbols_in

# A kernel with the same parameters, whose mangled name tells their types.
_TWIN = """
#include "{source}"
template <class... Types> __global__ void cubuild_twin(Types...) {{}}
template <class... Types> void *cubuild_twin_of(void (*)(Types...)) {{
    return (void *)cubuild_twin<Types...>;
}}
void *cubuild_twin_address = cubuild_twin_of({kernel});
"""


def declared_types(
    kernel: str, compiles: Sequence[Step], renderer: Renderer, root: Path, settings: Settings
) -> list[str] | None:
    """None if no source declares it in the global namespace, under a name of its own."""
    sources = {root / step.source.path: step for step in compiles if step.source}
    for source in sorted(sources, key=lambda path: kernel.encode() not in path.read_bytes()):
        options = sources[source].options
        for_ptx = [DEVICE_KINDS["ptx"] if a in DEVICE_KINDS.values() else a for a in options]
        with TemporaryDirectory() as folder:
            twin, ptx = Path(folder, "twin.cu"), Path(folder, "twin.ptx")
            twin.write_bytes(os.fsencode(_TWIN.format(source=source, kernel=kernel)))
            command: list[str | Path] = [*renderer.argv(for_ptx), "-ptx", twin, "-o", ptx]
            if process.run(command, cwd=root, env=settings.environ).status == 0:
                binary = read_binary(ptx)
                for symbol in symbols_in(binary, binary.fatbins):
                    if "cubuild_twin" in symbol:
                        return parameter_types(symbol)
    return None
