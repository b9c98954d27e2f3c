"""The time that stands for "now" in whatever must not change from day to day."""

from collections.abc import Mapping

from cubuild.base.errors import InputError, Problem

# The range of dates that zip can hold: 1980 to 2107.
EARLIEST, _LATEST = 315_532_800, 4_354_819_198


def source_date(environ: Mapping[str, str]) -> int:
    text = environ.get("SOURCE_DATE_EPOCH", "").strip() or str(EARLIEST)
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= _LATEST):
        remedy = "set it to a whole number of seconds since 1970, or unset it"
        raise InputError(Problem(f"SOURCE_DATE_EPOCH is {text!r}, which is not a time", remedy))
    return int(text)
