"""From a target to a toolchain that is ready to run. A repeat costs a few file checks."""

import hashlib
import os
import platform
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from cubuild.base.files import shipped, write_if_changed
from cubuild.base.settings import Settings
from cubuild.deps.lock import lock_bytes
from cubuild.deps.model import Toolchain
from cubuild.deps.usage import folders_of, mark_used
from cubuild.targets.model import Target
from cubuild.targets.tables import known_libraries

_Stamp = tuple[int, int, int] | None

# What steers the choice of installed tools, apart from the libraries' roots.
_VARIABLES = ("PATH", "CXX", "CC", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH")
_PREFIXES = ("CUBUILD_MIRROR_", "PKG_CONFIG")


@dataclass(frozen=True)
class _Answer:
    toolchain: Toolchain
    stamps: tuple[_Stamp, ...]
    folders: tuple[Path, ...]  # under CUBUILD_HOME


def resolve_toolchain(
    target: Target,
    libraries: Sequence[str],
    settings: Settings,
    root: Path | None = None,
    *,
    write_lock: bool = True,
) -> Toolchain:
    """Find or fetch the tools for `target`, the CUDA runtime and the named libraries.

    `root` is the project whose lock decides what is fetched, and gains what it lacked.
    """
    names = sorted({"cudart", *libraries})
    file = _file(target, names, settings, root, write_lock)
    answer = _recall(file)
    if not answer:
        answer = _resolve(target, names, settings, root, write_lock)
        # An answer is named after the lock that it agrees with, which may have changed meanwhile.
        now = _file(target, names, settings, root, write_lock)
        if now == file or (root and _is_locked(answer.toolchain, root)):
            write_if_changed(now, msgspec.msgpack.encode(answer, enc_hook=os.fsencode))
    mark_used(answer.folders)
    toolchain = answer.toolchain
    for note in toolchain.notes:
        settings.reporter.note(note)
    return replace(toolchain, target=replace(toolchain.target, requires=target.requires))


def _resolve(
    target: Target, names: Sequence[str], settings: Settings, root: Path | None, write_lock: bool
) -> _Answer:
    # Imported late, since a remembered answer needs none of it.
    from cubuild.deps.resolver import assemble

    toolchain = assemble(target, names, settings, root, write_lock)
    # An address under `requires` may hold a password.
    toolchain = replace(toolchain, target=replace(toolchain.target, requires=()))
    folders = folders_of(toolchain.watched, settings.home)
    return _Answer(toolchain, _stamps(toolchain.watched), folders)


def _is_locked(toolchain: Toolchain, root: Path) -> bool:
    from cubuild.deps.pinning import files_of, locked_targets

    platforms = locked_targets(root).get(toolchain.target.name, {})
    return {*toolchain.packages} <= {*files_of(platforms.get(f"linux-{platform.machine()}", {}))}


def _file(
    target: Target, names: Sequence[str], settings: Settings, root: Path | None, write_lock: bool
) -> Path:
    looks_here = target.native or target.compiler or target.sysroot or target.packages
    roots = (library.root for library in known_libraries().values())
    variables = {*_VARIABLES, *roots} if looks_here else ()
    environment = sorted(
        item
        for item in settings.environ.items()
        if item[0] in variables or item[0].startswith(_PREFIXES)
    )
    # An answer is only as good as the tables and the code that gave it.
    code = (file for each in ("*.py", "conan/*.py") for file in Path(__file__).parent.glob(each))
    rules = sorted([*shipped("toolchains").glob("*.yaml"), *code])
    # A home folder may be moved, or shared between machines.
    here = (settings.home, platform.machine(), target.native and (platform.node(), sys.prefix))
    lock = root and (hashlib.sha256(lock_bytes(root)).digest(), write_lock)
    question = (target, names, environment, _stamps(rules), here, lock)
    key = hashlib.sha256(ascii(question).encode()).hexdigest()[:32]
    return settings.home / "resolved" / f"{key}.msgpack"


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
