import click
from click.shell_completion import get_completion_class

from cubuild.cli.options import Call, common_options


@click.command("completion")
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish"), case_sensitive=False))
@common_options
def command(call: Call, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and targets."""
    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "cubuild", "_CUBUILD_COMPLETE").source()
    call.result({"shell": shell, "script": script}, script)
