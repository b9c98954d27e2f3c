"""From a target to a toolchain that is ready to run. A repeat costs a few file checks."""

import hashlib
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from cubuild.base.files import shipped, write_if_changed
from cubuild.base.settings import Settings
from cubuild.deps.model import Toolchain
from cubuild.targets.libraries import catalogue
from cubuild.targets.model import Target

_Stamp = tuple[int, int, int] | None

# What steers the choice for `host`, apart from the libraries' roots.
_VARIABLES = ("PATH", "CXX", "CC", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class _Answer:
    toolchain: Toolchain
    stamps: tuple[_Stamp, ...]


def resolve_toolchain(
    target: Target, libraries: Sequence[str], settings: Settings, root: Path | None = None
) -> Toolchain:
    """Find or fetch the tools for `target`, the CUDA runtime and the named libraries."""
    names = sorted({"cudart", *libraries})
    file = settings.home / "resolved" / f"{_key(target, names, settings)}.msgpack"
    answer = _recall(file)
    if not answer:
        answer = _resolve(target, names, settings)
        write_if_changed(file, msgspec.msgpack.encode(answer, enc_hook=os.fsencode))
    for note in answer.toolchain.notes:
        settings.reporter.note(note)
    return answer.toolchain


def _resolve(target: Target, names: Sequence[str], settings: Settings) -> _Answer:
    # Imported late, since a remembered answer needs none of it.
    if target.native:
        from cubuild.deps.host import host_toolchain as resolve
    else:
        from cubuild.deps.cross import cross_toolchain as resolve

    toolchain = resolve(target, names, settings)
    return _Answer(toolchain, _stamps(toolchain.watched))


def _key(target: Target, names: Sequence[str], settings: Settings) -> str:
    variables = sorted({*_VARIABLES, *(library.root for library in catalogue().values())})
    environment = [settings.environ.get(name) for name in variables] if target.native else []
    # An answer is only as good as the tables and the code that gave it.
    rules = sorted([*shipped("toolchains").glob("*.yaml"), *Path(__file__).parent.glob("*.py")])
    # A home folder may be moved, or shared between machines.
    here = (settings.home, platform.machine(), target.native and platform.node())
    question = (target, names, environment, _stamps(rules), here)
    return hashlib.sha256(ascii(question).encode()).hexdigest()[:32]


def _recall(file: Path) -> _Answer | None:
    try:
        answer = msgspec.msgpack.decode(
            file.read_bytes(), type=_Answer, dec_hook=lambda _, name: Path(os.fsdecode(name))
        )
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return answer if answer.stamps == _stamps(answer.toolchain.watched) else None


def _stamps(paths: Iterable[Path]) -> tuple[_Stamp, ...]:
    return tuple(map(_stamp, paths))


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
