"""The `targets` section of the project file."""

from typing import Annotated

from msgspec import Struct

from cubuild.project.fields import Architectures, about


class TargetSpec(Struct, frozen=True, kw_only=True):
    board: Annotated[str | None, about("The board, such as `orin`.")] = None
    jetpack: Annotated[str | None, about("The board's JetPack release, such as `6.2`.")] = None
    cuda: Annotated[str | None, about("The CUDA release, such as `12.6`.")] = None
    sm: Annotated[Architectures, about("The GPU architectures to build for.")] = ()
    ssh: Annotated[str | None, about("`[user@]host[:port]`, or a name from `~/.ssh/config`.")] = (
        None
    )
