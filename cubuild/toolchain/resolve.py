"""Resolves a target to a toolchain, and caches it. A cache hit costs a few stat() calls."""

import hashlib
import os
import platform
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from cubuild.store.lock import lock_bytes
from cubuild.store.usage import mark_used, stored_folders_containing
from cubuild.targets.model import Target
from cubuild.targets.tables import known_libraries
from cubuild.toolchain.model import Toolchain
from cubuild.util.files import data_folder, write_if_changed
from cubuild.util.fingerprint import CLOCK_TICK_NS, Fingerprint, fingerprint_of
from cubuild.util.settings import Settings

# What steers the choice of installed tools, apart from the libraries' roots.
_VARIABLES = ("PATH", "CUDA_HOME", "CXX", "CC", "LD_LIBRARY_PATH")
_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH")
_PREFIXES = ("CUBUILD_MIRROR_", "PKG_CONFIG")


@dataclass(frozen=True)
class _CachedToolchain:
    toolchain: Toolchain
    stamps: tuple[Fingerprint, ...]  # of `toolchain.watched`; pruning recognises this key
    folders: tuple[Path, ...]  # under CUBUILD_HOME
    # Every folder of the sysroot: too many for the no-change check, which has those a build read.
    sysroot_folders: tuple[bytes, ...]
    sysroot_fingerprints: tuple[Fingerprint, ...]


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
    file = _cache_file(target, names, settings, root, write_lock)
    cached = _load_cached(file)
    if not cached:
        started = time.time_ns() - CLOCK_TICK_NS
        cached = _resolve(target, names, settings, root, write_lock)
        # The cache key includes the lock, which resolving may have changed.
        now = _cache_file(target, names, settings, root, write_lock)
        agrees = now == file or (root and _is_locked(cached.toolchain, root))
        # A sysroot that is still being copied may have changed after it was read.
        is_settled = not any(each and each[0] > started for each in cached.sysroot_fingerprints)
        if agrees and is_settled and not cached.toolchain.is_volatile:
            write_if_changed(now, msgspec.msgpack.encode(cached, enc_hook=os.fsencode))
    mark_used(cached.folders)
    toolchain = cached.toolchain
    for note in toolchain.notes:
        settings.reporter.note(note)
    whole = replace(toolchain.target, requires=target.requires, repositories=target.repositories)
    return replace(toolchain, target=whole)


def _resolve(
    target: Target, names: Sequence[str], settings: Settings, root: Path | None, write_lock: bool
) -> _CachedToolchain:
    # Imported late, since a cached toolchain needs none of it.
    from cubuild.toolchain.assemble import assemble_toolchain
    from cubuild.toolchain.sysroot import sysroot_folders

    toolchain = assemble_toolchain(target, names, settings, root, write_lock)
    # An address under `requires` or `repositories` may hold a password.
    toolchain = replace(toolchain, target=replace(toolchain.target, requires=(), repositories=()))
    folders = stored_folders_containing(toolchain.watched, settings.home)
    sysroot = toolchain.target.sysroot
    may_change = not stored_folders_containing(filter(None, [sysroot]), settings.home)
    deep = tuple(map(os.fsencode, sysroot_folders(sysroot))) if sysroot and may_change else ()
    return _CachedToolchain(
        toolchain, _fingerprints(toolchain.watched), folders, deep, _fingerprints(deep)
    )


def _is_locked(toolchain: Toolchain, root: Path) -> bool:
    from cubuild.store.pins import locked_targets, pins_of

    platforms = locked_targets(root).get(toolchain.target.name, {})
    return {*toolchain.packages} <= {*pins_of(platforms.get(f"linux-{platform.machine()}", {}))}


def _cache_file(
    target: Target, names: Sequence[str], settings: Settings, root: Path | None, write_lock: bool
) -> Path:
    uses_installed = target.native or target.compiler or target.sysroot or target.packages
    roots = (library.root for library in known_libraries().values())
    variables = {*_VARIABLES, *_ENVIRONMENTS, *roots} if uses_installed else ()
    environment = sorted(
        item
        for item in settings.environ.items()
        if item[0] in variables or item[0].startswith(_PREFIXES)
    )
    # A change to the tables or to this code invalidates the cache.
    patterns = ("toolchain/*.py", "store/*.py", "store/conan/*.py")
    code = (file for each in patterns for file in Path(__file__).parent.parent.glob(each))
    rules = sorted([*data_folder("toolchains").glob("*.yaml"), *code])
    # A home folder may be moved, or shared between machines.
    machine = (settings.home, platform.machine(), target.native and (platform.node(), sys.prefix))
    lock = root and (hashlib.sha256(lock_bytes(root)).digest(), write_lock)
    inputs = (target, names, environment, _fingerprints(rules), machine, lock)
    key = hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]
    return settings.home / "resolved" / f"{key}.msgpack"


def _load_cached(file: Path) -> _CachedToolchain | None:
    try:
        cached = msgspec.msgpack.decode(
            file.read_bytes(),
            type=_CachedToolchain,
            dec_hook=lambda _, name: Path(os.fsdecode(name)),
        )
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    now = _fingerprints(cached.toolchain.watched), _fingerprints(cached.sysroot_folders)
    return cached if now == (cached.stamps, cached.sysroot_fingerprints) else None


def _fingerprints(paths: Iterable[Path | bytes]) -> tuple[Fingerprint, ...]:
    return tuple(fingerprint_of(path, in_store=True) for path in paths)
