"""What a command read, and whether it would read the same today."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, MutableMapping, Sequence

from msgspec import Struct

from cubuild.engine.snapshot import Snapshot, digest_of

Digests = dict[str, str]
_Names = dict[str, set[str]]  # the names that an #include may have used, by their first part

_DEPFILE_WORD = re.compile(rb"(?:[^\s\\]+|\\[ #]|\\(?!\n))+")
# nvcc passes on the octal escapes with which clang writes non-ASCII names.
_DEPFILE_ESCAPE = re.compile(rb"\\([ #])|\$(\$)|\\([23][0-7]{2})")
_QUOTED_NAME = re.compile(rb"""(?<=["<])[^\0-\x1f"<>\\]{1,200}(?=\\?[">])""")


class Reads(Struct, frozen=True, array_like=True):
    own: Digests  # files of the project
    system: str  # names a set of files outside it; most sources share a few such sets
    reachable: str  # digest of every file that the same #include lines could have found


def parse_depfile(text: bytes) -> list[str]:
    """The prerequisites in a compiler's rule for a target named `out`."""
    words = _DEPFILE_WORD.findall(text.partition(b":")[2])
    return [os.fsdecode(_DEPFILE_ESCAPE.sub(_unescaped, word)) for word in words]


def _unescaped(match: re.Match[bytes]) -> bytes:
    return match[1] or match[2] or bytes([int(match[3], 8)])


class ReadTracker:
    def __init__(
        self, snapshot: Snapshot, system_sets: MutableMapping[str, Digests], build_dir: str
    ) -> None:
        self._snapshot = snapshot
        self._system_sets = system_sets
        self._build_dir = f"{build_dir}/"
        self._system_change: dict[str, str | None] = {}
        self._system_names: dict[str, _Names] = {}
        self._system_reach: dict[tuple[str, str], list[str]] = {}

    def record(self, paths: Iterable[str], search: Sequence[str], started: int) -> Reads | None:
        """None if the files changed while the command ran, so that its result is in doubt."""
        own: Digests = {}
        system: Digests = {}
        for path in sorted({path.removeprefix("./") for path in paths}):
            (system if path.startswith("/") else own)[path] = self._snapshot.input_digest(path)
        present = {*own, *system}
        for path in self._named_in_strings(own, search):
            own[path] = self._snapshot.input_digest(path)
            present.update([path] if own[path] else [])
        name = digest_of(system)
        self._system_sets.setdefault(name, system)
        reachable = self._reachable(own, name, search)
        if not self._snapshot.steady_since(started, {*present, *reachable}):
            return None
        return Reads(own, name, digest_of(reachable))

    def change(self, reads: Reads, search: Sequence[str]) -> str | None:
        """Why a command would now read something else, if it would."""
        if changed := self._first_change(reads.own):
            return changed
        if reads.system not in self._system_change:
            files = self._system_sets.get(reads.system)
            changed = "its record is damaged" if files is None else self._first_change(files)
            self._system_change[reads.system] = changed
        if changed := self._system_change[reads.system]:
            return changed
        if digest_of(self._reachable(reads.own, reads.system, search)) != reads.reachable:
            return "a file appeared or vanished on the search path"
        return None

    def _named_in_strings(self, own: Digests, search: Sequence[str]) -> list[str]:
        """What `.incbin` or `__has_include(MACRO)` might mean: any quoted name, in any folder."""
        texts = [
            path for path in own if not path.startswith(self._build_dir) or path.endswith(".h")
        ]
        if not search or not any(self._snapshot.content(path).names_files for path in texts):
            return []
        names: set[str] = set()
        for path in texts:
            with open(self._snapshot.absolute(path), "rb") as stream:
                names.update(map(os.fsdecode, _QUOTED_NAME.findall(stream.read())))
        folders = {"", *search, *map(posixpath.dirname, own)}
        paths = {posixpath.join(folder, name) for folder in folders for name in names}
        return sorted(p for p in paths if not os.path.isdir(self._snapshot.absolute(p)))

    def _first_change(self, digests: Digests) -> str | None:
        for path, digest in digests.items():
            if (now := self._snapshot.input_digest(path)) != digest:
                return f"{path} changed" if now else f"{path} is gone"
        return None

    def _reachable(self, own: Digests, system: str, search: Sequence[str]) -> list[str]:
        """A new file among these may hide a header that was read, or answer a __has_include."""
        if not search:
            return []
        if system not in self._system_names:
            self._system_names[system] = self._names(self._system_sets[system])
        sources = [path for path in own if not path.startswith(self._build_dir)]
        names = self._names(sources)
        found: set[str] = set()
        for folder in {*search, *(posixpath.dirname(path) or "." for path in sources)}:
            if (folder, system) not in self._system_reach:
                shared = list(self._existing(folder, self._system_names[system]))
                self._system_reach[folder, system] = shared
            found.update(self._system_reach[folder, system], self._existing(folder, names))
        return sorted(found)

    def _names(self, paths: Iterable[str]) -> _Names:
        names: _Names = {}
        for path in paths:
            parts = [part for part in path.split("/") if part not in ("", ".")]
            endings = ("/".join(parts[start:]) for start in range(len(parts)))
            content = self._snapshot.contents.get(path)
            # A linker prefers a shared library to a static one in the same folder.
            shared = [f"{parts[-1][:-2]}.so"] if path.endswith(".a") else []
            for name in (*endings, *shared, *(content.probes if content else ())):
                names.setdefault(name.removeprefix("./").partition("/")[0], set()).add(name)
        return names

    def _existing(self, folder: str, names: _Names) -> Iterator[str]:
        for first in names.keys() & self._snapshot.listing(folder):
            for name in names[first]:
                if self._snapshot.watch(path := f"{folder}/{name}"):
                    yield path
