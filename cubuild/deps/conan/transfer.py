"""A folder of Conan packages as one file of an exported store."""

import re
import tarfile
from pathlib import Path

from cubuild.base.files import sha256_of, staged
from cubuild.base.settings import Settings
from cubuild.deps.sources.model import Pin
from cubuild.deps.store import Store, making
from cubuild.deps.unpack import unpack

_NAME = re.compile(r"(conan-[0-9a-f]{16})\.tar")


def pack(folder: Path, settings: Settings) -> Pin:
    """Puts it in the store."""
    archive = folder.with_name(f"{folder.name}.tar")
    with staged(archive) as temporary, tarfile.open(temporary, "w") as tar:
        tar.add(folder, ".", filter=_anonymous)
    pin = Pin("url", folder.name, "", archive.name, sha256_of(archive), archive.stat().st_size)
    stored = Store(settings).archive(pin.sha256)
    stored.parent.mkdir(exist_ok=True)
    archive.replace(stored)
    return pin


def restore(name: str, sha256: str, settings: Settings) -> None:
    """If this file of the store is such a folder. No lock names it, so nothing else unpacks it."""
    if match := _NAME.fullmatch(name):
        with making(settings.home / "toolchains" / match[1], settings.reporter, name) as folder:
            if folder:
                unpack(Store(settings).archive(sha256), name, folder)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member
