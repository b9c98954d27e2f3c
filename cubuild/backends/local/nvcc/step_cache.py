"""Cache keys and entries for single steps.

A key covers the step's command, its programs and the preprocessed text that it reads, so comments
never count. Line numbers count where the output or a message can show them.
"""

import hashlib
import marshal
import os
import re
import zlib
from collections.abc import Iterable
from functools import cache

from cubuild.backends.local.blob_store import BlobStore
from cubuild.backends.local.nvcc.recipe import Recipe, split_words
from cubuild.backends.local.nvcc.source_digest import source_digests
from cubuild.backends.local.nvcc.step_pool import SILENT, Outcome
from cubuild.backends.local.stamp import TOOL_VARIABLES
from cubuild.util.fingerprint import portable_fingerprint

_LAYOUT = 3  # increase it when a step's command or an entry changes its form
_VARIABLES = (*TOOL_VARIABLES, "LANG", "LC_", "PWD")
_QUOTED_LINE = re.compile(r"^(.+?)(?::(\d+):|\((\d+)\): )", re.MULTILINE)


class StepKey:
    """`exact` covers line numbers. `loose` leaves them out, unless they can reach the output."""

    def __init__(self, exact: str, loose: str) -> None:
        self.exact, self.loose = exact, loose


class StepCache:
    def __init__(self, recipe: Recipe, store: BlobStore) -> None:
        self._recipe, self._store = recipe, store
        variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
        self._context = ascii((_LAYOUT, os.getcwd(), variables))

    def identify(self, commands: Iterable[str]) -> str:
        """Return a digest of commands, of their programs, and of any other file that they name."""
        recipe = self._recipe
        text = "\n".join(commands).replace(recipe.folder, "").replace(f'"{recipe.output}"', "")
        words = {part for word in split_words(text) for part in (word, *re.split("[=,]", word))}
        folders = [*recipe.environ["PATH"].split(":"), recipe.environ.get("CICC_PATH", "")]
        paths = {word for word in words if os.path.isfile(word)}
        for program in words & {"cudafe++", "$CICC_PATH/cicc", "cicc", "ptxas", "fatbinary"}:
            paths.update(f"{folder}/{os.path.basename(program)}" for folder in folders)
        source = os.path.realpath(recipe.source)
        files = [(p, portable_fingerprint(p)) for p in paths if os.path.realpath(p) != source]
        return _digest(self._context, text, ascii(sorted(each for each in files if each[1])))

    def key(self, identity: str, files: Iterable[str], *, has_line_table: bool) -> StepKey:
        """Return the key of a step that reads these preprocessed files."""
        project = os.path.commonpath([os.getcwd(), os.path.abspath(self._recipe.source)])
        exact, loose = zip(*(source_digests(self.read(f), project) for f in files), strict=True)
        shows_lines = has_line_table or None in loose
        return StepKey(_digest(identity, exact), _digest(identity, exact if shows_lines else loose))

    def key_of_bytes(self, identity: str, file: str) -> StepKey:
        digest = _digest(identity, hashlib.sha256(self.read(file)).hexdigest())
        return StepKey(digest, digest)

    def read(self, file: str) -> bytes:
        """Return a step's output without the name of this run's temporary folder."""
        with open(file, "rb") as stream:
            return stream.read().replace(os.fsencode(self._recipe.folder), b"")

    def get(self, key: StepKey) -> tuple[bytes, list[Outcome]] | None:
        """Return a step's output, and the messages to repeat."""
        if not (stored := self._store.get(key.exact) or self._store.get(key.loose)):
            return None
        packed, outcomes, quoted = marshal.loads(stored)
        return (zlib.decompress(packed), outcomes) if quoted == _quoted_lines(outcomes) else None

    def put(self, key: StepKey, output: bytes, outcomes: list[Outcome]) -> None:
        is_silent = all(outcome == SILENT for outcome in outcomes)
        entry = zlib.compress(output, 1), outcomes, _quoted_lines(outcomes)
        self._store.put(key.loose if is_silent else key.exact, marshal.dumps(entry))

    def has_run(self, identity: str) -> bool:
        """Return whether this was asked before, and so whether a hit is possible."""
        if self._store.get(identity) is None:
            self._store.put(identity, b"")
            return False
        return True


def _quoted_lines(outcomes: list[Outcome]) -> list[list[bytes]]:
    """Return the source lines that messages name, since they are quoted with their comments."""
    places = _QUOTED_LINE.findall("".join(stderr for _, _, stderr in outcomes))
    numbered = ((file, int(by_gcc or by_nvcc)) for file, by_gcc, by_nvcc in places)
    return [_lines_of(file)[line - 1 : line] for file, line in numbered]


@cache
def _lines_of(file: str) -> list[bytes]:
    try:
        with open(file, "rb") as stream:
            return stream.read().splitlines()
    except OSError:
        return []


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
