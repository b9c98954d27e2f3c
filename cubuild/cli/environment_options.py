"""The options with which `doctor` and `env` choose what they look at."""

import functools
from collections.abc import Callable
from typing import Any

import click

from cubuild.api.doctor import Choice
from cubuild.cli.board_options import board_options
from cubuild.cli.options import target_option

_VARIABLES = {
    "cuda": "CUDA_PATH",
    "cudnn": "NVIDIA_CUDNN",
    "tensorrt": "NVIDIA_TENSORRT",
    "nvtx": "NVIDIA_NVTX",
    "cxx": "CXX",
}


def environment_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands them over as `choice`. Put it above `common_options`."""

    @functools.wraps(command)
    def wrapper(*, target: str | None, gpu: int | None, **options: Any) -> None:
        given = {variable: options.pop(name) for name, variable in _VARIABLES.items()}
        overrides = {variable: value for variable, value in given.items() if value}
        command(choice=Choice(target, options.pop("access"), gpu, overrides), **options)

    for name, variable in reversed(_VARIABLES.items()):
        metavar = "PROGRAM" if name == "cxx" else "DIR"
        click.option(f"--{name}", metavar=metavar, help=f"In place of {variable}.")(wrapper)
    click.option("--gpu", type=click.IntRange(min=0), metavar="ID", help="The GPU to use.")(wrapper)
    return target_option(default=None)(board_options(wrapper))
