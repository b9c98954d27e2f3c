"""Gives a wheel's shared libraries names that another project's wheel does not have.

A process loads one library of each name, so two wheels that each hold a `libcore.so` would both
call the first one imported.
"""

import base64
import re
from pathlib import Path

from cubuild.audit.elf import Elf
from cubuild.audit.region import Region
from cubuild.packaging.model import Release
from cubuild.util.archive import file_digests
from cubuild.util.hashing import digest_of

# A process needs one CUDA runtime, since each copy has its own last error.
_LIBRARY = re.compile(r"lib/lib(?!cudart\.)[^/]+")


def private_names(release: Release) -> dict[str, str]:
    """Return new names for the shipped libraries. The wheels of one build still share them.

    A mark takes the place of `lib`, since a linked file has no room for a longer name.
    """
    code_and_data = {p: f for p, f in release.files.items() if p.startswith(("bin/", "lib/"))}
    digest = digest_of(sorted(file_digests(code_and_data).items()))
    mark = base64.b32encode(bytes.fromhex(digest)).decode()[:3]
    names = (path.removeprefix("lib/") for path in code_and_data if _LIBRARY.fullmatch(path))
    return {name: mark + name[3:] for name in names}


def with_needs_renamed(file: Path | bytes, names: dict[str, str]) -> Path | bytes:
    """Its soname stays, so `dlopen` still finds a loaded library by the old name."""
    content = file if isinstance(file, bytes) else file.read_bytes()
    offsets = Elf(Region.of(content)).needed_offsets()
    if not (renamed := offsets.keys() & names.keys()):
        return file
    changed = bytearray(content)
    for name in renamed:
        new = names[name].encode()
        changed[offsets[name] : offsets[name] + len(new)] = new
    return bytes(changed)
