import sys
from pathlib import Path

import click

from cubuild.api.build import Built, build
from cubuild.base.files import write_if_changed
from cubuild.cli.console import PlainReporter
from cubuild.cli.options import Call, common_options, target_option
from cubuild.engine import stamp

_UP_TO_DATE = "nothing to do"


@click.command("build")
@target_option(default="host")
@common_options
def command(call: Call, target: str) -> None:
    """Build the project on this machine."""
    build_and_report(call, target)


def build_and_report(call: Call, target: str) -> None:
    reporter = call.settings.reporter
    built = build(call.folder, target, call.settings)
    if not built.ran:
        reporter.status(_UP_TO_DATE)
    call.result(_data(built, built.ran), _text(built))
    if built.depends_on and isinstance(reporter, PlainReporter):
        stderr = "".join(f"{line}\n" for line in (*reporter.notes, _UP_TO_DATE))
        stdout = call.format(_data(built, ()), _text(built)) + "\n"
        path, content = stamp.encode(
            str(call.folder), sys.argv[1:], built.depends_on, stderr, stdout
        )
        write_if_changed(Path(path), content)


def _data(built: Built, ran: tuple[str, ...]) -> dict[str, object]:
    target = built.toolchain.target
    return {
        "target": target.name,
        "cuda": built.toolchain.nvcc_version,
        "sms": target.sms,
        "artifacts": built.artifacts,
        "ran": ran,
    }


def _text(built: Built) -> str:
    here = Path.cwd()
    paths = built.artifacts.values()
    return "\n".join(str(p.relative_to(here) if p.is_relative_to(here) else p) for p in paths)
