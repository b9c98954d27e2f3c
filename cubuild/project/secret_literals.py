"""Decodes the bytes that code spells as numbers, characters or escapes."""

import re
import string

_SPELLINGS = ("%d", "0x%x", "0x%02x", "0%o", "0%03o", r"\x%x", r"\x%02x", r"\%o", r"\%03o")
_BYTES = {
    (spelling % value + suffix).encode(): bytes([value])
    for value in range(256)
    for spelling in _SPELLINGS
    for suffix in ("", "u")
}
_BYTES |= {b"%d" % (value - 256): bytes([value]) for value in range(128, 256)}
_BYTES |= {rb"\n": b"\n", rb"\r": b"\r"}
# Leaves words in lower case with spaces between. A fraction stays one word, and so is no byte.
_IN_WORD = f"{string.ascii_letters}{string.digits}_.-\\"
_TO_WORDS = bytes(ord(c.lower() if c in _IN_WORD else " ") for c in map(chr, range(256)))
_COMMENT = re.compile(rb"(/(?:\*(?s:.*?)(?:\*/|\Z)|/.*)|# (?! *define).*)")
_CHARACTER = re.compile(rb"'([ -~])'")
_HEXADECIMAL = re.compile(rb'x[0-9A-Fa-f]{2}[uU,\s"]{0,40}[0\\]x[0-9A-Fa-f]{2}')


def literal_bytes(text: bytes) -> bytes:
    """Return the values of all byte literals in turn. Other words, such as casts, are skipped."""
    if b"\0" in text and not _HEXADECIMAL.search(text):  # decoding all binary data would be slow
        return b""
    if b"'" in text:
        text = _CHARACTER.sub(lambda found: b" %d " % ord(found[1]), text)
    if b"/" in text or b"#" in text:
        # Comments go last: they may label the rows of an array, or hold one themselves.
        pieces = _COMMENT.split(text)
        text = b" ".join(pieces[::2] + pieces[1::2])
    words = text.translate(_TO_WORDS).replace(b"\\", b" \\").split()
    return b"".join(filter(None, map(_BYTES.get, words)))
