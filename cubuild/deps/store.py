"""The one store. Each file is kept unpacked under its SHA-256, whole or not at all."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.files import exclusive, remove
from cubuild.base.report import Progress, Reporter
from cubuild.base.settings import Settings
from cubuild.deps.download import download
from cubuild.deps.sources.model import Address, Pin
from cubuild.deps.unpack import unpack

_PARALLEL = 4

Locate = Callable[[Pin], Address]


class Store:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._root = settings.home / "store"

    def folder(self, pin: Pin) -> Path:
        return self._root / pin.sha256

    def fetch(self, pins: Sequence[Pin], locate: Locate, title: str) -> None:
        """See that every pin is unpacked in its folder."""
        absent = {pin.sha256: pin for pin in pins if not self.folder(pin).is_dir()}
        missing = sorted(absent.values(), key=lambda pin: -pin.size)
        if not missing:
            return
        if self._settings.offline:
            raise offline_error([f"{pin.package} {pin.version}" for pin in missing], self._settings)
        addresses = {pin: locate(pin) for pin in missing}
        stop = threading.Event()
        total = sum(pin.size for pin in missing)
        with (
            self._settings.reporter.progress(title, total, "bytes") as progress,
            ThreadPoolExecutor(_PARALLEL) as pool,
        ):
            try:
                jobs = [pool.submit(self._add, *each, progress, stop) for each in addresses.items()]
                for job in as_completed(jobs):
                    job.result()
            finally:
                stop.set()

    def _add(self, pin: Pin, address: Address, progress: Progress, stop: threading.Event) -> None:
        counted = 0

        def reached(length: int) -> None:
            nonlocal counted
            if stop.is_set():
                raise CancelledError
            if (length := min(length, pin.size)) > counted:
                progress.advance(length - counted, pin.package)
                counted = length

        reached(0)
        part = self.folder(pin).with_suffix(".part")
        with making(self.folder(pin), self._settings.reporter, pin.file) as temporary:
            if temporary:
                download(pin, address, part, reached)
                try:
                    unpack(part, pin.file, temporary)
                finally:
                    part.unlink()
        reached(pin.size)


@contextmanager
def making(folder: Path, reporter: Reporter, what: str) -> Iterator[Path | None]:
    """Yield a path that becomes `folder` on success, or None if another process has made it.

    The temporary name is fixed, so that what a killed process left is cleared by the next.
    """
    temporary = folder.with_name(f"{folder.name}.tmp")
    try:
        with exclusive(folder.with_name(f"{folder.name}.lock"), reporter, what):
            if folder.is_dir():
                yield None
                return
            remove(temporary)
            try:
                yield temporary
                temporary.rename(folder)
            finally:
                remove(temporary)
    except OSError as error:
        message = f"cannot put {what} in {folder.parent}: {error.strerror or error}"
        remedy = "make room there, or point CUBUILD_HOME to a writable folder that has it"
        raise UnavailableError(Problem(message, remedy)) from error


def offline_error(packages: Sequence[str], settings: Settings) -> UnavailableError:
    more = f" and {len(packages) - 3} more" if len(packages) > 3 else ""
    message = f"--offline was given, but {settings.home} lacks {', '.join(packages[:3])}{more}"
    return UnavailableError(Problem(message, "run once without --offline"))
