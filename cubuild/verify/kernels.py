"""The kernels of a binary. Listing them means decompressing its device code."""

from collections.abc import Iterable

from cubuild.verify.binary import Binary
from cubuild.verify.demangle import demangle
from cubuild.verify.device_code import kernel_symbols
from cubuild.verify.fatbin import Fatbin
from cubuild.verify.region import opened


def list_kernels(binary: Binary) -> tuple[str, ...]:
    """Demangled and sorted. Device functions are left out."""
    return tuple(sorted({demangle(name) for name in symbols_in(binary, binary.fatbins)}))


def symbols_in(binary: Binary, fatbins: Iterable[Fatbin]) -> set[str]:
    """The mangled names of the kernels in some of a binary's fatbins."""
    with opened(binary.path, binary.name) as file:
        return {name for fatbin in fatbins for name in kernel_symbols(fatbin, file)}


def first_kernel(binary: Binary, fatbins: Iterable[Fatbin]) -> str | None:
    """The mangled name of one kernel, found with as little reading as possible."""
    with opened(binary.path, binary.name) as file:
        return next((name for fatbin in fatbins for name in kernel_symbols(fatbin, file)), None)
