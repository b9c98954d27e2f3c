"""File operations that are safe against a crash and against a second run."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cubuild.util.reporter import Reporter

AnyPath = str | os.PathLike[str]

LFS_POINTER = b"version https://git-lfs."  # starts what Git leaves for a file not yet pulled


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which becomes `destination` only on success."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary = destination.with_name(f".cubuild-{os.urandom(16).hex()}.tmp")
    try:
        yield temporary
        os.replace(temporary, destination)
    finally:
        remove(temporary)


def remove(path: Path) -> None:
    """Delete a file, link or folder if it is there. Links are never followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)


def symlink_if_changed(link: Path, target: Path | str) -> None:
    if not link.is_symlink() or link.readlink() != Path(target):
        with atomic_path(link) as temporary:
            temporary.symlink_to(target)


def is_program(content: Path | bytes) -> bool:
    """Return whether it is a script or an ELF file. Windows has no execute bit to say so."""
    if isinstance(content, Path):
        with content.open("rb") as stream:
            content = stream.read(4)
    return content.startswith((b"#!", b"\x7fELF"))


@contextmanager
def file_lock(lock_file: Path, reporter: Reporter, what: str) -> Iterator[None]:
    """Keep other cubuild processes away from `what`. The system frees the lock on any exit."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    announce = partial(reporter.status, f"waiting for another cubuild that is using {what}")
    with _locked(lock_file, announce):
        yield


if sys.platform == "win32":
    from filelock import FileLock, Timeout

    @contextmanager
    def _locked(file: Path, on_wait: Callable[[], None]) -> Iterator[None]:
        lock = FileLock(file)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            held = lock.acquire()
        with held:
            yield

else:
    import fcntl  # importing filelock would add a sixth to the start of every command

    @contextmanager
    def _locked(file: Path, on_wait: Callable[[], None]) -> Iterator[None]:
        while True:
            with file.open("ab") as stream:
                try:
                    fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    on_wait()
                    fcntl.flock(stream, fcntl.LOCK_EX)
                if os.fstat(stream.fileno()).st_nlink:  # else the last holder deleted it
                    yield
                    return
            file.parent.mkdir(parents=True, exist_ok=True)


def data_folder(name: str) -> Path:
    """Return a data folder: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    inside = package / "_data" / name
    return inside if inside.is_dir() else package.parent / name


def link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:  # some file systems have no hard links
        shutil.copy(source, destination)
