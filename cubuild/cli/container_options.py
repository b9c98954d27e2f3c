"""The options of the commands that can work in a container."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import click

from cubuild.api.images import ImageChoice, ImageKind

_OPTIONS = (
    click.option("--container", is_flag=True, help="Work in a Docker or Podman container."),
    click.option(
        "--image-kind",
        type=click.Choice(get_args(ImageKind)),
        help="cross: this machine's CPU, with a cross toolchain. native: the target's CPU.",
    ),
    click.option("--image", metavar="NAME", help="Your own image, used as it is."),
    click.option("--base-image", metavar="NAME", help="The base for cubuild's own definition."),
)


def container_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes `container: ImageChoice | None`. Any of the options asks for a container."""

    @functools.wraps(command)
    def wrapper(*, container: bool, **options: Any) -> None:
        given = [options.pop(name) for name in ("image_kind", "image", "base_image")]
        command(container=ImageChoice(*given) if container or any(given) else None, **options)

    for option in reversed(_OPTIONS):
        option(wrapper)
    return wrapper
