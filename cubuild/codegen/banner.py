"""The comment in which a generator dates its output, which differs on every run."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from cubuild.codegen.line_diff import same_text, split_lines

_DAY = rb"Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_GENERATED_ON = re.compile(
    rb"(?m)^[ \t]*(?://|/?\*|#)[^\n]{0,80}?[Gg]enerated on\b"
    rb"(?=[^\r\n]{0,80}?\b(?:\d|%b))[^\r\n]*" % _DAY
)
# Other generators word it in their own ways, so only the time itself is ignored there.
_TEXT, _CLOCK = rb"(?:(?!\*/)[^\r\n])", rb"\d\d:\d\d|\d{4}-\d\d-\d\d|\d{10}"
_DATED_COMMENT = re.compile(
    rb"(?mi)^[ \t]*(?://+|/\*+|\* |# (?! *(?:define|if|elif|pragma)))"
    rb"(?:%b{0,80}?generated|[ \t]*(?:created|built|date))\b(?=%b{0,80}?(?:%b))%b*"
    % (_TEXT, _TEXT, _CLOCK, _TEXT)
)
_TIME = re.compile(
    rb"(?:\b(?:%b|Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec|[AP]M)[a-z]*|[\d\s:.,/+TZ-])+"
    % _DAY
)
_DIGITS = re.compile(rb"(?=(\d{1,6}))")  # from each digit on
BANNER_BYTES = 4096


def without_dates(content: bytes) -> bytes:
    content = _GENERATED_ON.sub(b"#", content)
    return _DATED_COMMENT.sub(lambda line: _TIME.sub(_unless_time, line[0]), content)


def _unless_time(found: re.Match[bytes]) -> bytes:
    return b"0" if re.search(_CLOCK, found[0]) else found[0]


def same_but_for_date(first: bytes, second: bytes) -> bool:
    return same_text(without_dates(first), without_dates(second))


def with_dates_of(old: bytes, new: bytes) -> bytes:
    """Put the old dates into `new`. A changed date is never part of an edit."""
    for comment in (_GENERATED_ON, _DATED_COMMENT):
        for before, after in zip(comment.findall(old), comment.findall(new), strict=False):
            if without_dates(before) == without_dates(after):
                new = new.replace(after, before, 1)
    return new


def banner_date(content: bytes) -> bytes:
    """Return the banner's date, without the spacing that a formatter may change."""
    return re.sub(rb"\W", b"", _date_text(content))


def is_replacement(versions: Sequence[tuple[bytes, bytes]]) -> bool:
    """Return whether the dates changed as the code did, as by `sed s/32/64/`."""
    swaps = [swap for each in versions[:1] for swap in _swaps(*map(_date_text, each))]
    if not swaps:
        return False
    before, after = (
        {line for each in side for line in split_lines(without_dates(each))}
        for side in zip(*versions, strict=True)
    )
    # The files may have other edits too, so it is enough that the number has left every line.
    for pattern, new in swaps:
        hit = set(filter(pattern.search, before))
        replaced = {pattern.sub(new, line, count) for line in hit for count in (0, 1)}
        if hit.isdisjoint(after) and not replaced.isdisjoint(after - before):
            return True
    return False


def _swaps(old_date: bytes, new_date: bytes) -> Iterator[tuple[re.Pattern[bytes], bytes]]:
    """Yield the replacements of digits that turn one date into the other."""
    olds = (old for old in _digit_runs(old_date) if len(old) > 1)
    patterns = (re.compile(each) for old in olds for each in (old, rb"\b%b\b" % old))
    for pattern, new in product(patterns, _digit_runs(new_date)):
        if new_date in (pattern.sub(new, old_date, count) for count in (0, 1)):
            yield pattern, new


def _digit_runs(text: bytes) -> set[bytes]:
    return {run[:end] for run in _DIGITS.findall(text) for end in range(1, len(run) + 1)}


def _date_text(content: bytes) -> bytes:
    match = _GENERATED_ON.search(content[:BANNER_BYTES])
    return match[0].partition(b"enerated on")[2] if match else b""
