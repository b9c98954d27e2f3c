"""The `tests` section of the project file."""

from typing import Annotated

from msgspec import Meta, Struct

from cubuild.project.fields import Command, about


class Expect(Struct, frozen=True, kw_only=True):
    status: Annotated[int, Meta(ge=0, le=255), about("The exit status.")] = 0
    stdout: Annotated[str | None, about("Text that the standard output must hold.")] = None


class Test(Struct, frozen=True, kw_only=True):
    run: Annotated[Command, about("An executable artifact, then its arguments. Runs in `bin/`.")]
    gpu: Annotated[
        bool | None,
        about(
            "Whether the test needs a GPU. Default: true if the program holds kernels or links "
            "a GPU library."
        ),
    ] = None
    expect: Annotated[Expect, about("What counts as a pass.")] = Expect()
