"""Writes a source archive that builds with make alone."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cubuild.api.planning import has_generated_code, plan_project
from cubuild.base.epoch import source_date
from cubuild.base.files import sha256_of
from cubuild.base.ledger import writing_outputs
from cubuild.base.settings import Settings
from cubuild.project.load import load_project
from cubuild.ship.archive import check_archive_name, write_archive
from cubuild.ship.bundle import bundle_files, with_checksums
from cubuild.targets.requirements import check_requirements
from cubuild.targets.resolve import HOST, resolve_target


@dataclass(frozen=True)
class Bundle:
    path: Path
    target: str
    folder: str  # the archive's top folder
    files: tuple[str, ...]
    size: int
    sha256: str


def bundle(folder: Path, target_name: str, output: Path | None, settings: Settings) -> Bundle:
    """Needs no toolkit, GPU or network. With no `output`, the archive goes to dist/."""
    mtime = source_date(settings.environ)
    if output:
        check_archive_name(output)
    project = load_project(folder)
    target = resolve_target(target_name, project, settings.reporter)
    top = "-".join(filter(None, (project.file.name, project.file.version)))
    marks = [*([target.name] if target.name != HOST else []), *(["debug"] * settings.debug)]
    name = f"dist/{'-'.join([top, *marks])}.tar.gz"
    path = output.absolute() if output else project.root / name
    with ExitStack() as held:
        # With -o, a project that generates nothing is only read, and may be read-only.
        if not output or has_generated_code(project):
            ledger = held.enter_context(writing_outputs(project.root, settings.reporter))
        plan = plan_project(project, settings, target=target, on_target=True)
        check_requirements(target, plan.libraries)
        content = with_checksums(bundle_files(project, plan, target, settings))
        if not output:
            ledger.add([name])
        write_archive(content, top, path, mtime)
    files = tuple(sorted(content.files))
    return Bundle(path, target.name, top, files, path.stat().st_size, sha256_of(path))
