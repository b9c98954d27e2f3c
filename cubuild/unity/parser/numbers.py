"""Finds the floating literals to which nvcc and the host compiler may give different values.

nvcc's front end converts each one itself. It misrounds some that lie exactly between two values of
their type, and some subnormal ones that are hexadecimal or written out in full.
"""

import re

# A tie is large or ends in 5, so most of a table of weights needs no closer look.
_FLOATING = re.compile(
    r"""[\d.](?<![\w.].)(?:
        x[\da-f.]+p
      | (?=[\d.]*5(?=0*[^\d.]) | \d{7} | [\d.]*e\+?\d | [\d.]{35}) [\d.]*(?:e[-+]?\d{1,4})?[fl]?
    )""",
    re.VERBOSE,
)
_PRECISIONS = {"f": (24,), "l": (64, 113)}  # in bits, by suffix
_MAX_LENGTH = 40


def has_disputed_literal(code: str) -> bool:
    literals = _FLOATING.findall(f"{code} ".replace("'", "").lower())
    return any(map(_is_disputed, set(literals)))


def _is_disputed(literal: str) -> bool:
    if literal.startswith("0x") or len(literal) > _MAX_LENGTH:
        return True
    digits, _, exponent = literal.rstrip("fl").partition("e")
    whole, _, fraction = digits.partition(".")
    if not (whole + fraction).isdigit() or literal.rstrip("l").isdigit():
        return False
    # Powers of two change no significant bit, so those of ten count as powers of five.
    value, shift = int(whole + fraction), int(exponent or 0) - len(fraction)
    value, rest = (value * 5**shift, 0) if shift >= 0 else divmod(value, 5**-shift)
    return not rest and len(f"{value:b}".rstrip("0")) - 1 in _PRECISIONS.get(literal[-1], (53,))
