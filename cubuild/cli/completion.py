"""What the shell offers after --target."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cubuild.base.errors import CubuildError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class _TargetName(click.types.StringParamType):
    name = "target"

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        from cubuild.api.targets import list_targets
        from cubuild.targets.resolve import builtin_targets

        folder = ctx.params.get("folder")
        try:
            listed = list_targets(folder if isinstance(folder, Path) else Path.cwd())
        except (CubuildError, OSError):  # Tab is no time to complain of the project file
            listed = list(builtin_targets())
        matching = (each for each in listed if each.name.startswith(incomplete))
        return [CompletionItem(each.name, help=each.label) for each in matching]


def complete_targets(command: click.Command) -> None:
    """For every --target of a command and its subcommands, however it was declared."""
    for parameter in command.params:
        if "--target" in parameter.opts:
            parameter.type = _TargetName()
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        complete_targets(each)
