"""Identifies functions whose names may pass to other code when a file is regenerated.

GPU Coder numbers its kernels in order, and names a function's variants `sum`, `b_sum`, later
`ab_sum`, or `op`, `op_1`, `op_2`. Others number inside a name: `add_2_kernel`.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from functools import cache

_NUMBER = re.compile(r"\d+(?=$|_(?!T$))")  # but not a type's width, as in `emxInit_int32_T`
_SHAPE = "~"
_LETTER = re.compile(r"(?:^|(?<=::))[a-z]{1,2}_")


class NumberedFunctions:
    """A function's marks are digests of its series' signatures and of its own text.

    Its shape is a digest of its name and that text without digits. Lookalikes share a signature.
    """

    def __init__(self, lines: Sequence[bytes], scopes: Sequence[str]) -> None:
        self._lines: dict[str, list[bytes]] = {}
        for line, scope in zip(lines, scopes, strict=False):
            self._lines.setdefault(scope, []).append(line)
        self._series: dict[str, list[str]] = {}
        for name in self._lines:
            self._series.setdefault(_series_of(name), []).append(name)
        self._text = cache(self._join)  # each hunk compares its function with the whole series
        self._head = cache(lambda name: re.sub(rb"\d", b"", self._text(name).partition(b"{")[0]))
        self._read: dict[str, tuple[str, dict[str, str], dict[str, list[str]]]] = {}

    def is_numbered(self, name: str) -> bool:
        return has_number(name) or len(self._series.get(name, ())) > 1

    def marks(self, name: str) -> list[str]:
        if name not in self._lines:
            return []
        signatures, digests, owners = self._digests(_series_of(name))
        return [signatures, digests[name]] if len(owners[digests[name]]) == 1 else [signatures]

    def is_same(self, name: str, marks: Collection[str]) -> bool:
        """Return whether a name still means the function that had these marks."""
        if not marks:  # it was the only one, or the patch was written without marks
            return has_number(name) or not self.is_numbered(name)
        if not (own := self.marks(name)):
            return True
        _, digests, owners = self._digests(_series_of(name))
        has_moved = digests[name] not in marks and any(mark in owners for mark in marks)
        return not has_moved and any(mark in marks for mark in own)

    def shapes(self, name: str) -> list[str]:
        """Return its shape and those of its lookalikes, if it has any."""
        others = self._lookalikes(name)
        return [self._shape(each) for each in (name, *others) if others]

    def may_have_swapped_with(self, name: str, marks: Collection[str]) -> list[str]:
        """Return the lookalikes that have changed in more than their numbers, if it has too."""
        if name not in self._lines or not any(map(_is_shape, marks)) or self._shape(name) in marks:
            return []
        return [each for each in self._lookalikes(name) if self._shape(each) not in marks]

    def _lookalikes(self, name: str) -> list[str]:
        series = self._series[_series_of(name)] if name in self._lines else ()
        return [each for each in series if each != name and self._head(each) == self._head(name)]

    def _shape(self, name: str) -> str:
        return _SHAPE + _digest(name.encode() + re.sub(rb"\d", b"", self._text(name)))

    def _digests(self, series: str) -> tuple[str, dict[str, str], dict[str, list[str]]]:
        if series not in self._read:
            texts = {name: self._text(name) for name in sorted(self._series[series])}
            heads = map(self._head, texts)
            signatures = _digest(b" ".join([*map(str.encode, texts), *heads]))
            digests = {name: _digest(text) for name, text in texts.items()}
            owners: dict[str, list[str]] = {}
            for name, digest in digests.items():
                owners.setdefault(digest, []).append(name)
            self._read[series] = signatures, digests, owners
        return self._read[series]

    def _join(self, name: str) -> bytes:
        text = b"".join(b"".join(self._lines[name]).split())
        return text.replace(name.rpartition("::")[2].encode(), b"")


def _is_shape(mark: str) -> bool:
    return mark.startswith(_SHAPE)


def has_number(name: str) -> bool:
    return _series_of(name) != name


def _series_of(name: str) -> str:
    return _LETTER.sub("", _NUMBER.sub("#", name).replace("_#", ""))


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:6]
