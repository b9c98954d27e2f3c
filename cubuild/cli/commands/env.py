import click

from cubuild.api.doctor import Choice, env
from cubuild.cli.environment_options import environment_options
from cubuild.cli.options import Call, common_options
from cubuild.doctor.environment import as_shell


@click.command("env")
@environment_options
@common_options
def command(call: Call, choice: Choice) -> None:
    """Print the shell settings that select the environment that `doctor` checks."""
    settings = env(call.folder, choice, call.settings)
    call.result({"environment": settings}, as_shell(settings))
