"""The machine that a program must run on."""

from dataclasses import dataclass
from typing import Literal

Cpu = Literal["x86_64", "aarch64", "arm"]

# NVIDIA's names. linux-aarch64 is Tegra, and is never mixed with linux-sbsa.
Platform = Literal["linux-x86_64", "linux-aarch64", "linux-sbsa", "linux-armhf"]


@dataclass(frozen=True)
class Abi:
    """The newest symbol versions that a system's libraries provide; None where unknown."""

    glibc: str | None = None
    glibcxx: str | None = None
    cxxabi: str | None = None


@dataclass(frozen=True)
class Target:
    name: str  # as the user gives it; names the folder under build/
    label: str  # "Jetson Orin, JetPack 6.2"
    cpu: Cpu
    platform: Platform
    native: bool = False  # `host`, with or without overrides
    cuda: str | None = None  # "12.6"; None until a toolchain is chosen for `host`
    sms: tuple[str, ...] = ()  # "87", "90a"; empty until the GPUs of `host` are known
    abi: Abi = Abi()
    sonames: tuple[str, ...] = ()  # glob patterns for the shared libraries that it comes with
    board: str | None = None
    jetpack: str | None = None
    ssh: str | None = None


@dataclass(frozen=True)
class Library:
    """A library that `uses` can name, whatever target it is for."""

    name: str
    title: str  # "cuBLAS"
    header: str  # its presence shows that the library is installed
    link: tuple[str, ...] = ()  # names for -l, in link order
    needs: tuple[str, ...] = ()
    root: str = "CUDA_PATH"  # the variable with which users point to it
    headers: tuple[str, ...] = ()  # its other well-known headers
    version: tuple[str, ...] = ()  # a header, then the macros in it that give the version
