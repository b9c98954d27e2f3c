"""The comment in which a generator dates its output, which differs on every run."""

import re

from cubuild.codegen.line_diff import same_text

GENERATED_ON = re.compile(
    rb"^[ \t]*(?://|/?\*|#)[^\n]{0,80}?[Gg]enerated on\b"
    rb"(?=[^\r\n]{0,80}?\b(?:\d|Mon|Tue|Wed|Thu|Fri|Sat|Sun))[^\r\n]*",
    re.MULTILINE,
)
BANNER_BYTES = 4096


def same_but_for_date(first: bytes, second: bytes) -> bool:
    return same_text(GENERATED_ON.sub(b"", first), GENERATED_ON.sub(b"", second))


def banner_date(content: bytes) -> bytes:
    """Return the banner's date, without the spacing that a formatter may change."""
    match = GENERATED_ON.search(content[:BANNER_BYTES])
    return re.sub(rb"\W", b"", match[0].partition(b"enerated on")[2]) if match else b""
