"""A fault in MATLAB's layer library that g++ forgives and clang, a cross compiler here, does not.

It specialises a function template after an explicit instantiation has used it. A copy of the file
with the specialisation declared in time is valid C++, and means what g++ takes the file to mean.
"""

import re

_NOT_CODE = re.compile(rb'//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*"|\'(?:[^\'\\\n]|\\.)\'')
_MARK = re.compile(
    rb"(?P<instantiation>(?<![:.>\w])template\s+(?!class\b|struct\b)\w[^;{}]{0,500};)"
    rb"|(?P<specialisation>\btemplate\s*<\s*>[^;{}()]{0,200}?(?P<name>\w+)\s*<[^;{}()]{0,200}>\s*"
    rb"\([^;{}]{0,500}?)(?=\{)"
    rb"|[{}]|^[ \t]*#",
    re.MULTILINE,
)


def declared_in_time(content: bytes) -> bytes | None:
    """The mended text, with every line where it was. None if it needs no mending."""
    if not re.search(rb"template\s*<\s*>", content):
        return None
    code = _NOT_CODE.sub(lambda match: b" " * len(match[0]), content)
    insertions: list[tuple[int, bytes]] = []
    starts: list[int] = []  # of the instantiations in this scope and #if branch
    depth = scope = 0
    for mark in _MARK.finditer(code):
        if mark["instantiation"]:
            scope = scope if starts else depth
            starts.append(mark.start())
        elif mark["specialisation"]:
            first_use = code.find(mark["name"])
            if depth == scope and (later := [at for at in starts if at > first_use]):
                insertions.append((later[0], b" ".join(mark[0].split()) + b"; "))
        else:
            depth += {b"{": 1, b"}": -1}.get(mark[0], 0)
            if mark[0].endswith(b"#") or depth < scope:
                starts = []
    for at, declaration in sorted(insertions, reverse=True):
        content = content[:at] + declaration + content[at:]
    return content.removeprefix(b"\xef\xbb\xbf") if insertions else None
