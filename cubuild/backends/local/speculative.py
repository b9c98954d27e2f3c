"""Starts the compiles that an edit probably calls for, while Python still loads and plans.

That is a guess from the last build. The engine takes a result only if it then decides on the very
same command and finds that no file changed since it began; anything else is thrown away.
"""

import marshal
import os

from cubuild.backends.local.spawn import Child, ProcessGroup
from cubuild.backends.local.stamp import RecordedCompile, Stamp

SPECULATIVE_FOLDER = "build/.cubuild/ahead"
_MOST = 2  # more would only compete with the planning

_running: list["SpeculativeCompile"] = []


def depfile_options(depfile: str, option: str = "-MD") -> list[str]:
    return [option, "-MT", "out", "-MF", depfile]


class SpeculativeCompile:
    def __init__(
        self, root: str, argv: list[str], planned_output: str, environ: dict[str, str]
    ) -> None:
        self.argv, self.planned_output = argv, planned_output
        self.folder = f"{SPECULATIVE_FOLDER}/{os.urandom(6).hex()}"
        self.output, self.depfile = f"{self.folder}/object.o", f"{self.folder}/object.d"
        os.makedirs(os.path.join(root, self.folder), exist_ok=True)
        self.group = ProcessGroup(root, {**environ, "TMPDIR": self.folder})
        redirected = [self.output if word == planned_output else word for word in argv]
        self.child: Child = self.group.start([*redirected, *depfile_options(self.depfile)])

    def drop(self) -> None:
        self.group.close()
        self.child.wait()


def start_speculative_compiles(stamp: Stamp) -> None:
    if "CUBUILD_CROSS_TARGET" in os.environ:  # the build will not use this environment as it is
        return
    # Saving a file often changes its folder too, and a file is watched under several names.
    paths = (os.path.join(stamp.root, path) for path in stamp.changed)
    edited = {os.path.relpath(path, stamp.root) for path in paths if not os.path.isdir(path)}
    try:
        compiles: list[RecordedCompile] = marshal.loads(stamp.packed_compiles)
        digests = {path: digest for _, _, deps in compiles for path, digest in deps.items()}
        # A regeneration gives every file's banner a new date.
        edited = {p for p in edited & digests.keys() if _code_digest(stamp.root, p) != digests[p]}
        likely = [(argv, output) for argv, output, deps in compiles if not edited.isdisjoint(deps)]
        if len(likely) <= _MOST:
            for argv, output in likely:
                _running.append(SpeculativeCompile(stamp.root, argv, output, dict(os.environ)))
    except (OSError, EOFError, ValueError, TypeError):
        return  # the build itself runs the compiles


def _code_digest(root: str, path: str) -> str | None:
    from cubuild.util.code_digest import code_digest

    with open(os.path.join(root, path), "rb") as stream:
        return code_digest(stream.read())


def take_speculative_compiles() -> list[SpeculativeCompile]:
    taken = list(_running)
    _running.clear()
    return taken
