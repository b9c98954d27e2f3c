"""Digests of preprocessed text, with and without its line numbers.

Nearly all of the text comes from installed headers, whose lines no edit moves. It is hashed as it
is, and only the project's part is taken apart.
"""

import hashlib
import os
import re

# cudafe++ leaves out the file's name while it stays the same.
_LINE_MARKER = re.compile(rb'\n# (\d+)(?: ("[^\n]*")(?: [12])?([ 34]*))?(?=\n)')
_SPACE_AROUND_LINES = re.compile(rb"\n\s+")
_BUILTIN_PLACE = re.compile(rb"__builtin_(?:LINE|COLUMN|source_location)")
_RAW_STRING = re.compile(rb'R"[^\s()\\"]{0,16}\(')
# This is how cudafe++ hides a kernel's body from the host compiler.
_SKIPPED = re.compile(rb"\n#if 0(?:\n(?!\s*#\s*(?:if|el|endif))[^\n]*)*\n#endif(?=\n)")


def source_digests(text: bytes, project: str) -> tuple[str, str | None]:
    """Return a digest with line numbers, and one without unless the code can read them."""
    has_raw_string = _RAW_STRING.search(text)  # where blank lines and directives are mere text
    exact, loose = hashlib.sha256(), hashlib.sha256()
    for installed, own in _split_by_origin(b"\n" + text, os.fsencode(project.rstrip("/"))):
        code = own if has_raw_string else _SKIPPED.sub(_as_blank_lines, own)
        unchanged = hashlib.sha256(installed).digest()
        for digest, form in zip((exact, loose), _canonical_forms(code), strict=True):
            digest.update(unchanged + hashlib.sha256(form).digest())
    shows_lines = has_raw_string or _BUILTIN_PLACE.search(text)
    return exact.hexdigest(), None if shows_lines else loose.hexdigest()


def _split_by_origin(text: bytes, project: bytes) -> list[tuple[bytes, bytes]]:
    """Return each run of installed text with the project's text that follows it."""
    own_path = rb"(?:[^/]|%b/)" % re.escape(project)
    own, installed = (re.compile(rb'\n# \d+ "(?%b%b)' % (is_, own_path)) for is_ in (b"=", b"!"))
    runs, start = [], 0
    while begin := own.search(text, start):
        after = installed.search(text, begin.end())
        end = after.start() if after else len(text)
        runs.append((text[start : begin.start()], text[begin.start() : end] + b"\n"))
        start = end
    return [*runs, (text[start:], b"")]


def _as_blank_lines(block: re.Match[bytes]) -> bytes:
    return b"\n" * block[0].count(b"\n")


def _canonical_forms(preprocessed: bytes) -> tuple[bytes, bytes]:
    """Return the text without the markers that no code follows, and without any line numbers."""
    first, *parts = _LINE_MARKER.split(preprocessed)
    with_lines, without_lines, place, last_place = [first], [first], b"", b""
    for line, file, flags, code in zip(*[iter(parts)] * 4, strict=True):
        place = b"\n#" + file + flags if file else place
        if code := code.rstrip():
            with_lines += (place, b":", line, code)
            without_lines += (place, code) if place != last_place else (code,)
            last_place = place
    return b"".join(with_lines), _SPACE_AROUND_LINES.sub(b"\n", b"".join(without_lines))
