import click

from cubuild.api.images import ImageChoice
from cubuild.cli.commands.build import artifact_paths, build_and_report
from cubuild.cli.container_options import container_options
from cubuild.cli.options import Call, common_options, target_option


@click.command("cross")
@target_option(default=None, required=True)
@container_options
@common_options
def command(call: Call, target: str, container: ImageChoice | None) -> None:
    """Cross-compile for a target, here or in a container, fetching the toolchain that it needs."""
    if not container:
        build_and_report(call, target)
        return
    from cubuild.api.containers import built_in_container

    with built_in_container(call.folder, target, container, call.settings) as built:
        data = {
            "target": built.target.name,
            "cuda": built.toolchain.nvcc_version if built.toolchain else built.target.cuda,
            "sms": built.target.sms,
            "artifacts": built.artifacts,
            "ran": built.ran,
            "image": {"kind": built.kind, "name": built.image.name, "id": built.image.id},
        }
    if not built.ran:
        call.settings.reporter.status("nothing to do")
    call.result(data, artifact_paths(built.artifacts))
