"""The text of a project file, for the commands that write one."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence

_WIDTH = 100


def safe_name(text: str) -> str:
    name = re.sub(r"[^\w+]+", "-", unicodedata.normalize("NFC", text))
    return name.encode()[:80].decode(errors="ignore").strip("-")


def unused_name(name: str, suffix: str, taken: set[str]) -> str:
    choice, attempt = name, 0
    while choice.lower() in taken:
        attempt += 1
        choice = f"{name}-{suffix}{attempt if attempt > 1 else ''}"
    taken.add(choice.lower())
    return choice


def entry(key: str, value: str | Sequence[str]) -> Iterator[str]:
    if isinstance(value, str):
        yield f"    {key}: {value}"
    elif len(line := f"    {key}: [{', '.join(map(quoted, value))}]") <= _WIDTH:
        yield line
    else:
        yield f"    {key}:"
        yield from (f"      - {quoted(item)}" for item in value)


def quoted(text: str) -> str:
    if re.fullmatch(r"[\w.][\w./*+-]*", text) and text != "null":
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
