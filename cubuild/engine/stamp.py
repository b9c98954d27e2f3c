"""Answers "has anything changed since this very command last succeeded?".

This runs before every other import, so it uses only modules that load in no time.
"""

import marshal
import os
import sys
from hashlib import blake2b

FOLDER = "build/.cubuild/stamps"

FileState = tuple[int, int, int, int] | None

# Every variable that the compilers, the linker or the choice of toolchain may read starts so.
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


def state_of(path: str) -> FileState:
    """No program can set the change time back, so this sees edits that keep size and date."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def replay(arguments: list[str]) -> bool:
    """If nothing has changed, print what the command would print and return True."""
    if not arguments or arguments[0] not in ("build", "cross"):
        return False
    try:
        with open(_location(_folder(arguments), arguments), "rb") as stream:
            states, stderr, stdout = marshal.loads(stream.read())
    except (OSError, EOFError, ValueError, TypeError):
        return False
    if any(state_of(path) != state for path, state in states.items()):
        return False
    sys.stderr.write(stderr)
    sys.stdout.write(stdout)
    return True


def encode(
    root: str, arguments: list[str], states: dict[str, FileState], stderr: str, stdout: str
) -> tuple[str, bytes]:
    """Where the stamp for a command belongs, and its content."""
    absolute = {os.path.join(root, path): state for path, state in states.items()}
    return _location(root, arguments), marshal.dumps((absolute, stderr, stdout))


def _folder(arguments: list[str]) -> str:
    """A wrong guess is harmless: it finds no stamp, because the folder is part of the name."""
    folder = "."
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if word.startswith("-C"):
            folder = word[2:] or following
    return os.path.realpath(folder)


def _location(root: str, arguments: list[str]) -> str:
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    identity = ascii((root, os.getcwd(), arguments, variables, sys.version, __file__))
    return os.path.join(root, FOLDER, blake2b(identity.encode(), digest_size=16).hexdigest())
