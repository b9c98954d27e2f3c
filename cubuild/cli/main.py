"""The command group. Each command is the `command` of the module with its name."""

from importlib import import_module

import click

from cubuild import __version__

COMMANDS = ("init", "build", "cross", "bundle", "inspect", "targets", "clean")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"cubuild.cli.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cubuild")
def cli() -> None:
    """Build CUDA code that must run somewhere else. Options come after the command."""
