"""The stamp: the record from which a repeated command learns that nothing has changed.

This runs before every other import, so it uses only modules that load in no time.
"""

import marshal
import os
import sys
from hashlib import blake2b

from cubuild.util.environment import value_of
from cubuild.util.fingerprint import Fingerprint, cpu_identity, fingerprint_of

FOLDER = "build/.cubuild/stamps"

# A compile of the last build: its arguments, its output, and the digests of its own files.
RecordedCompile = tuple[list[str], str, dict[str, str]]

# Prefixes of the environment variables that the compilers and the linker read.
TOOL_VARIABLES = (
    *("NVCC", "CUDAFE", "PTXAS", "CICC", "NVVM", "NVLINK", "INCLUDES", "LIBRARIES"),
    *("SYSTEM_INCLUDES", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
    *("COMPILER_PATH", "GCC_", "CCC_", "CLANG_", "LD_", "LDEMULATION", "GNUTARGET"),
    "SOURCE_DATE_EPOCH",
)
_VARIABLES = (
    *TOOL_VARIABLES,
    *("PATH", "HOME", "XDG_", "CUBUILD", "CUDA", "NVIDIA", "CC", "CXX", "AR", "CONDA_PREFIX"),
    *("VIRTUAL_ENV", "PKG_CONFIG", "MATLAB", "MKOCTFILE", "SCCACHE", "PYTHONPATH"),
)


class Stamp:
    """The stamp of a command that has succeeded before, compared with the disk."""

    def __init__(self, root: str, content: bytes) -> None:
        self.root = root
        # The compiles stay packed, because only a build with changes needs them.
        fingerprints, variables, self.packed_compiles, self.stderr, self.stdout = marshal.loads(
            content
        )
        self.changed: list[str] = [
            path
            for path, fingerprint in fingerprints.items()
            if fingerprint_of(os.path.join(root, path)) != fingerprint
        ]
        self.changed += [name for name, value in variables.items() if _variable(name) != value]


def read_stamp(arguments: list[str]) -> Stamp | None:
    if not arguments or arguments[0] not in ("build", "cross"):
        return None
    root = _folder(arguments)
    try:
        with open(stamp_path(root, arguments), "rb") as stream:
            return Stamp(root, stream.read())
    except (OSError, EOFError, ValueError, TypeError):
        return None


def encode_stamp(
    fingerprints: dict[str, Fingerprint], compiles: list[object], stderr: str, stdout: str
) -> bytes:
    variables = {name: _variable(name) for name in fingerprints if name.startswith("$")}
    return marshal.dumps((fingerprints, variables, marshal.dumps(compiles), stderr, stdout))


def _variable(name: str) -> bytes:
    """Return a digest, since the value may be a secret."""
    return blake2b(ascii(value_of(name[1:], os.environ)).encode(), digest_size=16).digest()


def _folder(arguments: list[str]) -> str:
    """Return the folder that -C names. A misreading finds no stamp, as the folder is in its key."""
    folder = "."
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if word.startswith("-C"):
            folder = word[2:] or following
    return os.path.realpath(folder)


def stamp_path(root: str, arguments: list[str]) -> str:
    names = (n for n in os.environ if n.startswith(_VARIABLES) and not n.endswith("_PASSWORD"))
    variables = [(name, os.environ[name]) for name in sorted(names)]
    identity = ascii(
        (root, os.getcwd(), arguments, variables, sys.version, __file__, cpu_identity())
    )
    return os.path.join(root, FOLDER, blake2b(identity.encode(), digest_size=16).hexdigest())
