"""Starts the compiles that an edit probably calls for, while Python still loads and plans.

That is a guess from the last build. The engine takes a result only if it then decides on the very
same command and finds that no file changed since it began; anything else is thrown away.
"""

import os

from cubuild.engine.spawn import Child, ProcessGroup

# A compile of the last build: its arguments, and the project's files that it read.
Compile = tuple[list[str], list[str]]

FOLDER = "build/.cubuild/ahead"
_MOST = 2  # more would only compete with the planning

_running: list["Guess"] = []


def listing_headers(depfile: str, option: str = "-MD") -> list[str]:
    return [option, "-MT", "out", "-MF", depfile]


class Guess:
    def __init__(self, root: str, argv: list[str], number: int) -> None:
        self.argv = argv
        self.folder = f"{FOLDER}/{os.getpid()}-{number}"
        self.output, self.depfile = f"{self.folder}/object.o", f"{self.folder}/object.d"
        os.makedirs(os.path.join(root, self.folder), exist_ok=True)
        self.group = ProcessGroup(root, {**os.environ, "TMPDIR": self.folder})
        redirected = [*argv[:-1], self.output, *listing_headers(self.depfile)]
        self.child: Child = self.group.start(redirected)

    def drop(self) -> None:
        self.group.close()
        self.child.wait()


def start(root: str, compiles: list[Compile], changed: set[str]) -> None:
    likely = [argv for argv, reads in compiles if not changed.isdisjoint(reads)]
    # Whatever else changed, such as the project file or a compiler, may alter the commands.
    only_text = changed <= {path for _, reads in compiles for path in reads}
    if only_text and len(likely) <= _MOST:
        _running.extend(Guess(root, argv, number) for number, argv in enumerate(likely))


def take_all() -> list[Guess]:
    taken = list(_running)
    _running.clear()
    return taken
