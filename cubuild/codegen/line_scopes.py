"""Finds the function, macro, type or table that each line of generated code is in."""

import re
from collections import Counter

from msgspec import Struct

FILE_SCOPE = "file scope"

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|R"(?P<fence>\w*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"
    |'(?:\\\w+|\\.|[^'\\\n])'|^[ \t]*\#[ \t]*(?P<directive>\w*)(?:\\\n|[^\n])*|[{};]""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__attribute__|__declspec|__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)"
    r"|\[[^\[\]]*\]"
)
_CALL = re.compile(r"(?<![\w:~])(operator\b[^(]*|[\w:~]+(?:<[^()]*>)?)\s*\(")
_CONTAINER = re.compile(r"\b(?:namespace|struct|class|union|extern)\b([^=()]*)$")
_NEXT_WORD = re.compile(r"\s*(\w*)")
_LONG_MACRO = re.compile(r"\s*#\s*define\s+(\w+).*\\\n")
_MACRO_CALL = re.compile(r"[A-Z][A-Z0-9_]+")
# The first line of a definition in Python, MATLAB and assembly, with a sign of that language.
_WITHOUT_BRACES = [
    (re.compile(sign, re.MULTILINE), re.compile(heading, re.MULTILINE))
    for sign, heading in (
        (
            r"^[ \t]*(?:async )?c?p?def [\w ]+\(",
            r"^([ \t]*)(?:(?:async )?c?p?def|class)(?: \w+)*? (\w+)[(:]",
        ),
        (
            r"^[ \t]*function (?:[^=\n]*= *)?[\w.]+(?:\([^;{\n]*\))?$",
            r"^()[ \t]*function (?:[^=\n]*=)? *([\w.]+)",
        ),
        (r"^[ \t]*\.(?:globa?l|type)[ \t]+\w+(?:,.*)?$", r"^()([A-Za-z_]\w*):"),
    )
]
# C++ may hold a script in these.
_PROSE = re.compile(r'R"(\w*)\(.*?\)\1"|/\*.*?\*/', re.DOTALL)


class _Block(Struct):
    name: str
    head: str  # its declaration, without spaces
    start: int
    end: int
    is_container: bool
    conditions: str = ""  # the directives that choose it


def scopes_of(content: bytes) -> list[str]:
    """Return a label for each line. An overloaded function's label has its parameters."""
    text = content.decode("ascii", errors="replace").replace("\ufffd", "_")
    blocks = _blocks_without_braces(text) or sorted(_blocks(text), key=lambda each: each.start)
    names, heads = Counter(block.name for block in blocks), Counter[str]()
    twins = Counter((block.name, block.head) for block in blocks)
    labels = [FILE_SCOPE] * (text.count("\n") + 1)
    line = at = 0
    for block in blocks:
        label = block.name
        if names[label] > 1 and not block.is_container:
            label = f"{label} {block.head}".strip()
            label += block.conditions if twins[block.name, block.head] > 1 else ""
            heads[label] += 1
            label += f" #{heads[label]}" if heads[label] > 1 else ""
        line, at = line + text.count("\n", at, block.start), block.start
        length = text.count("\n", at, block.end) + 1
        labels[line : line + length] = [label or FILE_SCOPE] * length
    return labels


def _blocks_without_braces(text: str) -> list[_Block]:
    """Each definition lasts until the next one that is indented no further."""
    code = _PROSE.sub("", text)
    headings = next((each for sign, each in _WITHOUT_BRACES if sign.search(code)), None)
    blocks: list[_Block] = []
    stack: list[tuple[int, _Block]] = []
    after, is_python = 0, headings is _WITHOUT_BRACES[0][1]
    for match in headings.finditer(text) if headings else ():
        # Decorators, which may span lines, belong to the definition below them.
        decorator = text.find(f"\n{match[1]}@", after, match.start()) if is_python else -1
        start, after = decorator + 1 if decorator >= 0 else match.start(), match.end()
        while stack and stack[-1][0] >= len(match[1]):
            stack.pop()[1].end = start - 1
        name = f"{stack[-1][1].name}::{match[2]}" if stack else match[2]
        blocks.append(_Block(name, "", start, len(text), False))
        stack.append((len(match[1]), blocks[-1]))
    return blocks


def _blocks(text: str) -> list[_Block]:
    """Return the blocks that lie outside function bodies, outer ones first."""
    blocks: list[_Block] = []
    stack: list[_Block | None] = []
    conditions: list[list[_Block | None]] = []
    branches: list[str] = []
    head, start, at = "", 0, 0
    for token in _TOKEN.finditer(text):
        is_outside = not stack or bool(stack[-1] and stack[-1].is_container)
        if is_outside and (code := text[at : token.start()].lstrip()):
            start = start if head else token.start() - len(code)
            head += f"{code} "
        at, directive = token.end(), token["directive"] or ""
        blocks += _long_macro(token) if is_outside and directive == "define" else ()
        if directive.startswith("if"):
            conditions.append(stack.copy())
            branches.append("".join(token[0].split()))
        elif directive.startswith("el") and conditions:
            for opened in filter(None, stack[len(conditions[-1]) :]):
                opened.end = token.start()
            stack = conditions[-1].copy()  # each branch may open the same brace
            branches[-1] += "".join(token[0].split())
        elif directive == "endif" and conditions:
            conditions.pop()
            branches.pop()
        elif token[0] == "{" and is_outside:
            blocks.append(_block(head, stack, start if head else token.start(), len(text)))
            blocks[-1].conditions = "".join(branches)
            stack.append(blocks[-1])
        elif token[0] == "{":
            stack.append(None)
        elif token[0] == "}" and stack and (block := stack.pop()):
            block.end = at
            if block.head.startswith("typedef") and (word := _NEXT_WORD.match(text, at)):
                block.name = word[1]
        if token[0] in ("{", "}", ";"):
            head = ""
    return blocks


def _long_macro(token: re.Match[str]) -> list[_Block]:
    macro = _LONG_MACRO.match(token[0])
    return [_Block(f"#define {macro[1]}", "", *token.span(), False)] if macro else []


def _block(head: str, stack: list[_Block | None], start: int, end: int) -> _Block:
    plain = _ATTRIBUTE.sub(" ", head)
    if container := _CONTAINER.search(plain):
        words = re.findall(r"\w+", re.split(r"(?<!:):(?!:)", container[1])[0])
    elif (call := _CALL.search(plain)) and _MACRO_CALL.fullmatch(call[1]):
        # As in KERNEL(blur), the name is the argument.
        rest = _CALL.findall(plain, call.end())[:1]
        words = [plain[call.start() : plain.find(")", call.end()) + 1], *rest]
    else:
        words = _CALL.findall(plain)[:1] or re.findall(r"\w+", plain.partition("=")[0])[-1:]
    outer = [stack[-1].name] if stack and stack[-1] and stack[-1].name else []
    name = "::".join([*outer, *("".join(word.split()) for word in words)])
    return _Block(name, "".join(head.split()), start, end, bool(container))
