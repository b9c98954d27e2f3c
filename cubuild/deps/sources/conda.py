"""conda-forge. py-rattler only solves; files come through the store."""

import asyncio
from fnmatch import fnmatchcase
from pathlib import Path

from cubuild.base.errors import Problem, UnavailableError
from cubuild.deps.sources.model import Address, Pin, Request

CHANNEL = "https://conda.anaconda.org/conda-forge"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


class Conda:
    def __init__(self, index_cache: Path) -> None:
        self._index_cache = index_cache

    def solve(self, request: Request) -> tuple[Pin, ...]:
        import rattler
        from rattler.exceptions import GatewayError, SolverError

        # Stated rather than detected, so that every build machine gets the same answer.
        system = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in {"__glibc": request.glibc, "__linux": "99", "__unix": "0"}.items()
        ]
        subdirs = [rattler.Subdir(SUBDIRS[request.cpu]), rattler.Subdir("noarch")]
        gateway = rattler.Gateway(cache_dir=self._index_cache)
        solving = rattler.solve([CHANNEL], request.specs, gateway, subdirs, virtual_packages=system)
        try:
            records = asyncio.run(solving)
        except SolverError as error:
            message = f"conda-forge cannot supply the tools for {request.cpu}: {str(error).strip()}"
            remedy = "use `cubuild bundle`, and run make where the program is to run"
            raise UnavailableError(Problem(message, remedy)) from error
        except GatewayError as error:
            message = f"cannot read the index at {CHANNEL}: {error}"
            remedy = "check the network, HTTPS_PROXY and SSL_CERT_FILE, then try again"
            raise UnavailableError(Problem(message, remedy)) from error
        pins = []
        for record in sorted(records, key=lambda record: record.name.normalized):
            name, file = record.name.normalized, f"{record.subdir}/{record.file_name}"
            if any(fnmatchcase(name, pattern) for pattern in request.omit):
                continue
            if not record.sha256 or not record.size:
                message = f"the index at {CHANNEL} gives no SHA-256 or no size for {file}"
                raise UnavailableError(Problem(message, "use a mirror that keeps them"))
            pins.append(
                Pin("conda", name, str(record.version), file, record.sha256.hex(), record.size)
            )
        return tuple(pins)

    def locate(self, pin: Pin) -> Address:
        return Address(f"{CHANNEL}/{pin.file}")
