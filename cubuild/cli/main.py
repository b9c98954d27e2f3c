"""The command group. Each command is the `command` of the module with its name."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

import click

from cubuild import __version__
from cubuild.base.errors import InputError, Problem, nearest
from cubuild.cli import commands
from cubuild.cli.completion import complete_targets
from cubuild.cli.options import INTERRUPTED, fail

_WHOLE_PROJECT = ("build", "cross", "bundle", "package")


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
        complete_targets(command)
        return command

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> NoReturn:
        """Reports bad usage like any other bad input, in JSON too."""
        words = sys.argv[1:] if args is None else args
        as_json = "--json" in takewhile(lambda word: word != "--", words)
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(args, *more, **options))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            fail(InputError(Problem(error.format_message(), _remedy(error, words))), as_json)
        except click.Abort:
            sys.exit(INTERRUPTED)


def _remedy(error: click.UsageError, words: Sequence[str]) -> str:
    if error.ctx and not error.ctx.parent and words and words[0] not in _modules():
        if words[0].startswith("-"):
            return "options come after the command, as in `cubuild build -C DIR`"
        if words[0] == "help":
            topic = [word for word in words[1:2] if word in _modules()]
            return f"run `{' '.join(['cubuild', *topic, '--help'])}`"
        return nearest(words[0], _modules())
    command = error.ctx.command_path if error.ctx else f"cubuild {words[0]}"
    manual = f"see `{command} --help`"
    if words[0] in _WHOLE_PROJECT and _is_about_a_bare_word(error):
        example = f"`{command} --target jetson`"
        return f"it works on the whole project, and a target is named as in {example}; {manual}"
    return manual


def _is_about_a_bare_word(error: click.UsageError) -> bool:
    if isinstance(error, click.MissingParameter):
        return bool(error.param and error.param.name == "target")
    return "unexpected extra argument" in error.message


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cubuild")
def cli() -> None:
    """Build CUDA code that must run somewhere else. Options come after the command."""
