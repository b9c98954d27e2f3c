import click

from cubuild.api.targets import Unasked, list_targets
from cubuild.cli.options import Call, common_options
from cubuild.cli.table import as_table
from cubuild.targets.model import Target


@click.command("targets")
@common_options
def command(call: Call) -> None:
    """List the project's targets and the built-in ones."""
    targets = list_targets(call.folder)
    rows = list(map(_row, targets))
    fields = ("name", "label", "cpu", "platform", "cuda", "sms", "board", "jetpack")
    data = [{field: getattr(target, field, None) for field in fields} for target in targets]
    call.result({"targets": data}, as_table([("TARGET", "MACHINE", "CPU", "CUDA", "SM"), *rows]))


def _row(each: Target | Unasked) -> tuple[str, ...]:
    if isinstance(each, Unasked):
        return each.name, each.label, "", "", ""
    return (
        each.name,
        each.label,
        each.cpu,
        each.cuda or "installed",
        ",".join(each.sms) or "present",
    )
