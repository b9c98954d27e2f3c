"""Tells scripts from the data that they read."""

import os
import posixpath
from pathlib import Path

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
SETTINGS_BYTES = 1 << 16  # a larger file is data, and would slow every build
TEMPLATE_BYTES = 1 << 20

_SCRIPTS = tuple(".py .sh .bash .bat .cmd .ps1 .pl .rb .js .awk .m .mk .cmake".split())


def is_script(root: Path, path: str) -> bool:
    if path.endswith(_SCRIPTS) or posixpath.basename(path) in MAKEFILES:
        return True
    return first_line(root / path).startswith(b"#!")


def first_line(file: Path) -> bytes:
    if not os.access(file, os.R_OK):
        return b""
    with file.open("rb") as stream:
        return stream.readline(200)
