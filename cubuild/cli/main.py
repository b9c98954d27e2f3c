"""The command group. Each command is the `command` of the module with its name."""

import pkgutil
from importlib import import_module

import click

from cubuild import __version__
from cubuild.cli import commands


def _modules() -> dict[str, str]:
    """A module whose command is a Python keyword ends in `_`."""
    return {each.name.rstrip("_"): each.name for each in pkgutil.iter_modules(commands.__path__)}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (module := _modules().get(cmd_name)):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{module}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cubuild")
def cli() -> None:
    """Build CUDA code that must run somewhere else. Options come after the command."""
