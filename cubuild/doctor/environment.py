"""The shell settings that select a checked environment."""

import shlex
from collections.abc import Mapping

from cubuild.doctor.tools import FoundCompiler, FoundToolkit, Tools
from cubuild.smoke.gpus import gpu_environment
from cubuild.targets.libraries import catalogue

# These add to what the shell has. The others replace it.
_LISTS = ("PATH", "LD_LIBRARY_PATH")


def selecting(tools: Tools, gpu: int | None) -> dict[str, str]:
    settings: dict[str, str] = {}
    if isinstance(tools.toolkit, FoundToolkit):
        settings |= {"CUDA_PATH": tools.toolkit.root, "PATH": f"{tools.toolkit.root}/bin"}
    if isinstance(tools.compiler, FoundCompiler):
        settings |= {"CXX": tools.compiler.path, "NVCC_CCBIN": tools.compiler.path}
    for name, found in tools.installed.items():
        root = found.header.rpartition("/include/")[0]
        # What is inside the toolkit is found through CUDA_PATH.
        if root and not f"{root}/".startswith(f"{settings['CUDA_PATH']}/"):
            settings.setdefault(catalogue()[name].root, root)
    if folders := [folder for each in tools.installed.values() for folder in each.library_path]:
        settings["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys(folders))
    return settings | gpu_environment(gpu)


def as_shell(settings: Mapping[str, str]) -> str:
    """For `eval` in any POSIX shell. A list gets no empty entry, which would mean "here"."""
    return "\n".join(
        f"export {name}={shlex.quote(value)}" + (f'"${{{name}:+:${name}}}"' * (name in _LISTS))
        for name, value in settings.items()
    )
