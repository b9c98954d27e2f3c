"""The store as one tar file, for a machine with no network. Each member is named by its SHA-256."""

import re
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from cubuild.base.errors import InputError, Problem
from cubuild.base.files import sha256_of, staged
from cubuild.base.settings import Settings
from cubuild.deps.conan.transfer import restore
from cubuild.deps.sources.model import Pin
from cubuild.deps.store import Locate, Store, holding

_MEMBER = re.compile(r"cubuild-store-1/([0-9a-f]{64})/([^/]+)")
_AGAIN = "make it anew with `cubuild cache export`, and copy it again"


def export_files(pins: Sequence[Pin], locate: Locate, output: Path, settings: Settings) -> None:
    if output.exists() and output.stat().st_size and not _is_export(output):
        message = f"{output} exists, and is not an exported store"
        raise InputError(Problem(message, "name another file, or remove that one"))
    store = Store(settings)
    store.fetch(pins, locate, "Fetching what the store lacks", unpacked=False)
    with staged(output) as temporary, tarfile.open(temporary, "w") as tar:
        for pin in sorted(pins, key=lambda pin: pin.sha256):
            store.check(pin)
            member = tarfile.TarInfo(f"cubuild-store-1/{pin.sha256}/{pin.name}")
            member.size = store.archive(pin.sha256).stat().st_size
            with store.archive(pin.sha256).open("rb") as content:
                tar.addfile(member, content)


def _is_export(file: Path) -> bool:
    try:
        with tarfile.open(file) as tar:
            return bool((first := tar.next()) and _MEMBER.fullmatch(first.name))
    except (tarfile.TarError, EOFError):
        return False


def import_files(file: Path, settings: Settings) -> list[int]:
    """The size of each file. They are unpacked when a lock first asks for their hash."""
    sizes = []
    try:
        with tarfile.open(file) as tar:
            for member in tar:
                name = _MEMBER.fullmatch(member.name)
                if not name or not member.isfile() or not (content := tar.extractfile(member)):
                    raise InputError(Problem(f"{file} is not an exported store", _AGAIN))
                _add(content, name[1], f"{name[2]} in {file}", settings)
                restore(name[2], name[1], settings)
                sizes.append(member.size)
            # tarfile takes a cut between two members for the end, which is blocks of zeros.
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError
    except (tarfile.TarError, EOFError) as error:
        raise InputError(Problem(f"{file} is cut short, or no tar file", _AGAIN)) from error
    return sizes


def _add(content: IO[bytes], sha256: str, what: str, settings: Settings) -> None:
    archive = Store(settings).archive(sha256)
    part = archive.with_suffix(".part")
    with holding(archive, settings.reporter, what):
        try:
            with part.open("wb") as stream:
                shutil.copyfileobj(content, stream, 1 << 20)
            if sha256_of(part) != sha256:
                raise InputError(Problem(f"{what} has the wrong SHA-256", _AGAIN))
            part.replace(archive)
        finally:
            part.unlink(missing_ok=True)
