"""Queries Git. Outside a repository, or with no Git installed, every query finds nothing."""

import hashlib
import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from cubuild.codegen.line_diff import same_text
from cubuild.project.globs import Watch

_Move = tuple[bytes, str, str]  # its line in the reflog, and the commits after and before it
_MOST_REVISIONS, _MOST_MOVES = 16, 64
_OWN_COMMIT = re.compile(rb"commit(?! \((?:merge|cherry-pick))")
_QUESTIONS = {
    "commit": (
        "rev-parse HEAD --abbrev-ref HEAD",
        "describe --tags --long",
        "tag --merged",
        "rev-list --count HEAD",
    ),
    "files": ("ls-files",),
    "tags": ("for-each-ref refs/tags",),
    "settings": ("config --local --list",),
}


class Git:
    """Paths are relative to the project. Each is looked up in the repository that it lies in."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._repositories: dict[Path, Path | None] = {}
        self._logs: dict[Path | None, list[_Move]] = {}
        self._positions: dict[Path | None, tuple[str, str]] = {}

    def committed(self, path: str, revision: str = "HEAD") -> bytes | None:
        return self._run(path, "cat-file", "--filters", f"{revision}:{self._name(path)}")

    def is_committed(self, path: str, content: bytes) -> bool:
        blob = self.committed(path)
        return blob is not None and same_text(blob, content)

    def is_staged(self, path: str, content: bytes) -> bool:
        blob = self.committed(path, revision="")
        return blob is not None and same_text(blob, content)

    def has_object(self, path: str, content: bytes) -> bool:
        """Return whether any commit or stash has had this content."""
        name = self._object_name(path, content)
        return bool(name and self._run(path, "cat-file", "-t", name))

    def is_in_history(self, path: str, content: bytes) -> bool:
        """Return whether the file has had this content on any branch. A stash is none."""
        return bool(self.first_commit_of(path, content))

    def first_commit_of(self, path: str, content: bytes, *, on_head: bool = False) -> str:
        branches = () if on_head else ("--branches", "--tags", "--remotes")
        wanted = (f"--find-object={self._object_name(path, content)}", "--", self._name(path))
        search = ("log", "--format=%H", "--no-patch", *branches, "HEAD", *wanted)
        found = self._run(path, *search) if self.has_object(path, content) else None
        return found.split()[-1].decode() if found else ""

    def index_entry(self, path: str) -> str:
        """Return a digest that changes whenever Git writes the file, as in `git restore`."""
        entry = self._run(path, "ls-files", "--debug", "--", self._name(path))
        return hashlib.sha256(entry).hexdigest() if entry else ""

    def revisions(self, path: str, start: str) -> list[str]:
        """Return the latest commits up to `start` that changed the file, oldest first."""
        found = self._run(path, "rev-list", f"-{_MOST_REVISIONS}", start, "--", self._name(path))
        return (found or b"").decode().split()[::-1]

    def is_ignored(self, path: str) -> bool:
        return bool(self._run(path, "check-ignore", "--", self._name(path)))

    def position(self, path: str) -> tuple[str, str]:
        """Return a digest of the checkouts, resets, merges and pulls so far, and the last stash."""
        repository = self._repository(path)
        if repository not in self._positions:
            stash = self._run(path, "rev-parse", "--quiet", "--verify", "refs/stash") or b""
            self._positions[repository] = _digest_of(self._moves(path)), stash.decode().strip()
        return self._positions[repository]

    def has_left_alone(self, path: str, content: bytes, position: tuple[str, str]) -> bool:
        """Return whether the file had this content before and after every move since then."""
        moves, stashes = self._moves(path), {position[1], self.position(path)[1]}
        counts = range(min(len(moves), _MOST_MOVES) + 1)
        count = next((n for n in counts if _digest_of(moves[n:]) == position[0]), None)
        if count is None:
            return False
        commits = [commit for _, *both in moves[:count] for commit in both]
        changed = filter(None, stashes if len(stashes) > 1 else ())
        commits += (commit for stash in changed for commit in (stash, f"{stash}^"))
        asked = "".join(f"{commit}:{self._name(path)}\n" for commit in commits)
        found = self._run(path, "cat-file", "--batch-check=%(objectname)", text=os.fsencode(asked))
        return set(os.fsdecode(found or b"").splitlines()) == {self._object_name(path, content)}

    def _moves(self, path: str) -> list[_Move]:
        """Return the steps of the reflog that are not the user's own commits, newest first."""
        repository = self._repository(path)
        if repository not in self._logs:
            log = self._run(path, "log", "--walk-reflogs", "--format=%gs %H") or b""
            commits = [line.rpartition(b" ")[2].decode() for line in log.splitlines()]
            steps = zip(log.splitlines(), commits, [*commits[1:], *commits[-1:]], strict=True)
            self._logs[repository] = [each for each in steps if not _OWN_COMMIT.match(each[0])]
        return self._logs[repository]

    def answers(
        self, folder: str, queries: Collection[str], outputs: Iterable[str], watch: Watch
    ) -> str:
        """Return what a script could have learnt from the repository that holds the folder.

        Of the changes to its own `outputs`, only whether the tree has any counts.
        """
        inside = posixpath.join(folder, "file")
        refs = [each for each in queries if each.startswith("refs/")]
        places = (
            "HEAD",
            "logs/HEAD",
            "packed-refs",
            "shallow",
            "refs/tags",
            *["index"] * ("files" in queries),
            *["config"] * ("settings" in queries),
            *["refs"] * bool(refs),
        )
        found = self._run(inside, "rev-parse", *(w for p in places for w in ("--git-path", p)))
        for path in os.fsdecode(found or b"").splitlines():
            place = str((self._repository(inside) or self._root) / path)
            for each in (place, *(below for below, _, _ in os.walk(place))):
                watch(each)
        asked = [_QUESTIONS[name] for name in _QUESTIONS if name in queries]
        answers = [self._run(inside, *each.split()) for questions in asked for each in questions]
        answers.append(self._run(inside, "for-each-ref", *refs) if refs else None)
        untracked = f"--untracked-files={'normal' if 'untracked' in queries else 'no'}"
        status = ("--no-optional-locks", "status", "--porcelain", untracked)
        diff = ("--no-optional-locks", "diff-index", "--patch", "--binary", "HEAD")
        own = (path for path in outputs if self._repository(path) == self._repository(inside))
        others = ("--", ".", *(f":(exclude,literal){self._name(path)}" for path in own))
        for name, question in {"status": status, "diff": diff}.items():
            answers.append(self._run(inside, *question, *others) if name in queries else None)
        return ascii((answers, "changes" in queries and bool(self._run(inside, *status))))

    def refs(self, folders: Iterable[str]) -> Iterator[str]:
        for folder in folders:
            found = self._run(posixpath.join(folder, "file"), "for-each-ref", "--format=%(refname)")
            yield from os.fsdecode(found or b"").split()

    def _object_name(self, path: str, content: bytes) -> str:
        name = self._run(path, "hash-object", "--stdin", f"--path={self._name(path)}", text=content)
        return (name or b"").decode().strip()

    def _name(self, path: str) -> str:
        file = Path(os.path.realpath(self._root / path))
        return file.relative_to(self._repository(path) or file.parent).as_posix()

    def _repository(self, path: str) -> Path | None:
        folder = Path(os.path.realpath(self._root / path)).parent
        if folder not in self._repositories:
            tops = (top for top in (folder, *folder.parents) if os.path.exists(top / ".git"))
            self._repositories[folder] = next(tops, None)
        return self._repositories[folder]

    @cached_property
    def _program(self) -> str | None:
        return shutil.which("git")

    def _run(self, path: str, *arguments: str, text: bytes = b"") -> bytes | None:
        if not (repository := self._repository(path)) or not self._program:
            return None
        # `process.run` would decode the output, and a file's bytes must stay as they are.
        done = subprocess.run(
            [self._program, *arguments], cwd=repository, input=text, capture_output=True
        )
        return None if done.returncode else done.stdout


def _digest_of(moves: Sequence[_Move]) -> str:
    return hashlib.sha256(b"\n".join(line for line, _, _ in moves)).hexdigest() if moves else ""
