"""Writes a source archive that builds with make alone."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cubuild.backends.make.bundle import variant_bundle_files, with_checksums
from cubuild.pipeline.bundle_variants import prepare_variants
from cubuild.pipeline.prepare import has_generated_code
from cubuild.pipeline.target_lookup import find_target
from cubuild.project.load import load_project
from cubuild.project.own_inputs import keeping_input
from cubuild.project.version import with_version
from cubuild.targets.resolve import HOST
from cubuild.util.archive import check_archive_name, write_archive
from cubuild.util.errors import unavailable_on_os_error
from cubuild.util.files import AnyPath
from cubuild.util.hashing import sha256_of
from cubuild.util.ledger import lock_outputs
from cubuild.util.settings import Settings, source_date_epoch


@dataclass(frozen=True)
class Bundle:
    path: Path
    target: str
    folder: str  # the archive's top folder
    files: tuple[str, ...]
    size: int
    sha256: str


@unavailable_on_os_error()
def bundle(
    folder: AnyPath = ".",
    target: str = HOST,
    *,
    output: AnyPath | None = None,
    version: str | None = None,
    settings: Settings | None = None,
) -> Bundle:
    """Write a source archive, by default into dist/. It needs no toolkit, GPU or network."""
    settings, chosen = settings or Settings(), None if output is None else Path(output).absolute()
    mtime = source_date_epoch(settings.environ)
    if output is not None:
        check_archive_name(Path(output))
    project = with_version(load_project(Path(folder)), version, settings.environ)
    resolved = find_target(target, project, settings)
    top = "-".join(filter(None, (project.file.name, project.version)))
    suffixes = [resolved.name] * (resolved.name != HOST) + ["debug"] * settings.debug
    name = f"dist/{'-'.join([top, *suffixes])}.tar.gz"
    path = chosen or project.root / name
    # With -o the project is only read, and may be read-only, unless it generates code.
    writes = not chosen or has_generated_code(project)
    with lock_outputs(project.root, settings.reporter) if writes else nullcontext() as ledger:
        variants, unsupported = prepare_variants(project, resolved, settings, ledger)
        content = with_checksums(variant_bundle_files(variants, unsupported, settings))
        write = partial(write_archive, content, top, mtime=mtime)
        if ledger and not chosen:
            ledger.publish(name, write)
        else:
            with keeping_input(project, path, settings.reporter):
                write(path)
    files = tuple(sorted(content.files))
    return Bundle(path, resolved.name, top, files, path.stat().st_size, sha256_of(path))
