"""Recognises the files that MATLAB writes, by name or by content."""

import posixpath
import re

from cubuild.codegen.gpu_coder.includes import scan_file
from cubuild.codegen.gpu_coder.paths import CachedFileSystem
from cubuild.project.sources import is_header, language_of

_SUPPORT_NAME = re.compile(r"MW[A-Z_]\w*\.\w+|cnn_api\.\w+|(rt_nonfinite|rtGetInf|rtGetNaN)\.\w+")
# Only Embedded Coder's banner has a version.
_BANNER = re.compile(
    rb"""\b(GPU|MATLAB|Simulink|Embedded) Coder version\b"""
    rb"""|\bCode generation for (function|model) ['"]"""
)
_SIMULINK_MODEL = re.compile(rb"""Code generat\w+ for (?:Simulink )?model ['"]?(\w+)""")
_BANNER_BYTES = 2048

_MAKEFILE_SUFFIX = "_rtw.mk"
_MAKEFILE_NAME = re.compile(r".*makefile.*|.+\.(mk|mak|make)", re.IGNORECASE)
_PRODUCT_NAME = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?PRODUCT_NAME[ \t]*:?=[ \t]*(\S*)")
_MATLAB_VARIABLE = re.compile(rb"(?m)^(PRODUCT_TYPE|START_DIR|MATLAB_ROOT)[ \t]*:?=")
_MAKEFILE_HEAD_BYTES = 1 << 16


def is_matlab_support_file(path: str) -> bool:
    """Return whether it is one of the files that MATLAB copies into every component."""
    return bool(_SUPPORT_NAME.fullmatch(posixpath.basename(path)))


def is_matlab_interface_file(path: str) -> bool:
    """Return whether it only connects the code to MATLAB."""
    return posixpath.basename(path).startswith("_coder_")


def is_generated(fs: CachedFileSystem, path: str) -> bool:
    return is_generated_text(path, fs.read(path, _BANNER_BYTES))


def is_generated_text(path: str, text: bytes) -> bool:
    return bool(_BANNER.search(text, 0, _BANNER_BYTES)) or is_matlab_support_file(path)


def simulink_model(fs: CachedFileSystem, path: str) -> str | None:
    """Return the Simulink model that a file's banner names."""
    match = _SIMULINK_MODEL.search(fs.read(path, _BANNER_BYTES))
    return match[1].decode() if match else None


def has_main(fs: CachedFileSystem, path: str) -> bool:
    return scan_file(fs.read(path)).has_main


def holds_generated_code(fs: CachedFileSystem, folder: str) -> bool:
    sources = [
        path
        for path in fs.files(folder)
        if language_of(path) and not is_matlab_interface_file(path)
    ]
    if any(fs.find(folder, sign) for sign in ("rtw_proj.tmw", "buildInfo.mat")):
        return bool(sources)
    if fs.find(folder, "rtwtypes.h") and any(language_of(path) == "cuda" for path in sources):
        return True
    # A user's copy of the example keeps its banner.
    return any(is_generated(fs, path) and not has_main(fs, path) for path in sources)


def holds_generated_headers(fs: CachedFileSystem, folder: str) -> bool:
    headers = filter(is_header, fs.files(folder))
    return bool(fs.find(folder, "rtwtypes.h")) or any(is_generated(fs, path) for path in headers)


def has_makefile_name(path: str) -> bool:
    return bool(_MAKEFILE_NAME.fullmatch(posixpath.basename(path)))


def product_of(fs: CachedFileSystem, path: str) -> str | None:
    """Return the name of what a generated makefile builds, or None for any other file."""
    name = posixpath.basename(path)
    if name.lower().endswith(_MAKEFILE_SUFFIX):
        return name[: -len(_MAKEFILE_SUFFIX)]
    head = fs.read(path, _MAKEFILE_HEAD_BYTES)
    match = None if b"\0" in head else _PRODUCT_NAME.search(head)
    return match[1].decode(errors="replace") if match and _MATLAB_VARIABLE.search(head) else None


def makefiles_in(fs: CachedFileSystem, folder: str) -> dict[str, str]:
    """Return each generated makefile with its product, leaving out the user's copies of it."""
    candidates = filter(has_makefile_name, fs.files(folder))
    found = {path: product for path in candidates if (product := product_of(fs, path))}
    best: dict[str, int] = {}
    for path, product in found.items():
        best[product] = max(best.get(product, 0), _precedence(path, product))
    return {path: each for path, each in found.items() if _precedence(path, each) == best[each]}


def _precedence(path: str, product: str) -> int:
    """MATLAB's own name comes first, as regenerating rewrites that file. Make's default is next."""
    names = ("makefile", f"{product}.mk".lower(), f"{product}{_MAKEFILE_SUFFIX}".lower())
    name = posixpath.basename(path).lower()
    return names.index(name) + 1 if name in names else 0
