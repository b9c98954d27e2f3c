"""What sources are asked, and what they answer."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol

from msgspec import Meta

SourceKind = Literal["conda", "pypi"]


@dataclass(frozen=True)
class Request:
    source: SourceKind
    specs: tuple[str, ...]  # in the source's own notation
    cpu: str
    glibc: str  # the oldest that the packages must serve
    omit: tuple[str, ...] = ()  # glob patterns for dependencies that are of no use


@dataclass(frozen=True)
class Pin:
    """One file. It names no address, so that it holds for every mirror."""

    source: SourceKind
    package: str
    version: str
    file: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    size: int


@dataclass(frozen=True)
class Address:
    """Where a file is today, and how to get in."""

    url: str = field(repr=False)  # may hold a password
    verify: bool | str = True  # or a file of trusted certificates
    client_cert: str | None = None
    proxy: str | None = field(default=None, repr=False)


class Source(Protocol):
    def solve(self, request: Request) -> tuple[Pin, ...]: ...

    def locate(self, pin: Pin) -> Address: ...
