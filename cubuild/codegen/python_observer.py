"""Asks each Python that a generator starts what it read, which shows its installed packages."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cubuild.codegen.state import FOLDER
from cubuild.util.files import write_if_changed
from cubuild.util.read_observer import Accesses
from cubuild.util.settings import OUTPUT_FOLDERS

# Any version of Python may load this. It then hands over to the module that it hides.
_SITECUSTOMIZE = b"""\
import atexit, os, sys

here, opened, written = os.path.dirname(os.path.abspath(__file__)), set(), set()

def note(event, arguments):
    if event in ("open", "sqlite3.connect") and isinstance(arguments[0], (str, bytes, os.PathLike)):
        try:
            path = os.path.abspath(os.fsdecode(arguments[0]))
            is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
            (written if is_written else opened).add(path)
        except Exception:
            pass

def report():
    try:
        for module in list(sys.modules.values()):
            if type(module) is type(sys) and vars(module).get("__file__"):
                opened.add(os.path.abspath(module.__file__))
        standard = os.path.dirname(os.__file__) + os.sep
        paths = [p for p in opened - written if "-packages" in p or not p.startswith(standard)]
        with open(os.path.join(here, "reads"), "ab") as log:
            log.write(b"".join(getattr(os, "fsencode", str)(p) + b"\\0" for p in paths))
    except Exception:
        pass

sys.path[:] = [each for each in sys.path if os.path.abspath(each) != here]
atexit.register(report)
if hasattr(sys, "addaudithook"):
    sys.addaudithook(note)
own = sys.modules.pop(__name__)
try:
    import sitecustomize
except ImportError:
    sys.modules[__name__] = own
"""
_OF_THE_SYSTEM = ("/dev/", "/etc/", "/proc/", "/run/", "/sys/")


@contextmanager
def observe_python(
    root: Path, environ: Mapping[str, str], accesses: Accesses
) -> Iterator[dict[str, str]]:
    """Yield the environment for the run. Afterwards, add what was read to `accesses`."""
    folder = root / FOLDER / "python"
    write_if_changed(folder / "sitecustomize.py", _SITECUSTOMIZE)
    (folder / "reads").write_bytes(b"")
    search = os.pathsep.join(filter(None, [str(folder), environ.get("PYTHONPATH")]))
    yield {**environ, "PYTHONPATH": search}
    log = (folder / "reads").read_bytes() if (folder / "reads").exists() else b""
    for path in set(os.fsdecode(log).replace(os.sep, "/").split("\0")[:-1]):
        for top in (root, root.resolve()):
            path = path.removeprefix(f"{top.as_posix()}/")
        is_own = path.split("/")[0] in (".git", FOLDER, *OUTPUT_FOLDERS)
        if not (is_own or path.startswith(_OF_THE_SYSTEM)):
            accesses.add(path, is_read=True)


def remove_bytecode(root: Path, inputs: Iterable[str]) -> None:
    """Python would reuse a module's bytecode after an edit that keeps its size and its second."""
    for source in (root / path for path in inputs if path.endswith(".py")):
        for file in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
            with suppress(OSError):
                file.unlink()
