"""Bytes to YAML nodes, within stated limits. Scalars stay text, as they were typed."""

import re
from collections.abc import Iterable
from typing import Any

import yaml
from msgspec import Struct

from cubuild.base.errors import InputError, Position, Problem
from cubuild.project.pasted import pasted_space, without_pasted_marks

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_TEXT = 4 * MAX_BYTES

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader

_NO_SPACE = rb"^ *[\w.+-]+:[^\s/\\](?!.*: )"
_WITH_SPACE = "no space follows the colon: write `key: value`"

# What a line that YAML rejects most likely suffers from; the first that fits is shown.
_CAUSES = (
    (rb"^ *\t", "YAML forbids tabs in indentation: indent with spaces"),
    (rb"[\[,:-]\s*\*[^\w\s]|\[\*\w*[.*]", "put quotes around a pattern that starts with *: '*.cu'"),
    (rb'"[^"]*\\', "inside double quotes \\ starts an escape: use single quotes, or / in paths"),
    (rb"\t", "replace the tabs in this line with spaces"),
    (_NO_SPACE, _WITH_SPACE),
    (rb"^```", "remove the Markdown fence lines that start with ```"),
    (rb"[\[{]{%d}" % MAX_DEPTH, f"the limit is {MAX_DEPTH} levels of nesting"),
    (rb"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (rb"^---", "remove this line: a project file is one YAML document"),
)
_OTHERWISE = (
    "check the indentation, the brackets and the space after each colon; "
    "quote a value that holds any of , : # ? [ ] { } or starts with punctuation"
)


def parse_document(data: bytes, file: str) -> yaml.Node | None:
    if len(data) > MAX_BYTES:
        message = f"the file is larger than the limit of {MAX_BYTES >> 20} MiB"
        raise InputError(Problem(message, "use patterns in place of long lists", Position(file)))
    try:
        _check_limits(without_pasted_marks(yaml.parse(data, _LOADER), file), file)
        node: yaml.Node | None = yaml.compose(data, _LOADER)
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, data, file)) from error
    except yaml.reader.ReaderError as error:
        where = Position(file, data.count(b"\n", 0, error.position) + 1)
        message = f"the file is not UTF-8 text: {error.reason}"
        raise InputError(Problem(message, "save it as UTF-8", where)) from error
    return node


def _syntax_problem(error: yaml.MarkedYAMLError, data: bytes, file: str) -> Problem:
    lines = data.split(b"\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    if error.context == "while scanning a simple key":
        marks.reverse()  # a missing colon is noticed only on a later line
    noticed = marks[0].line + 1 if marks else len(lines)
    if problem := pasted_space(lines[:noticed], file) or _missing_space(error, lines, file):
        return problem
    suspects = [lines[mark.line][:1000] for mark in marks if mark.line < len(lines)]
    causes = (cause for line in suspects for sign, cause in _CAUSES if re.search(sign, line))
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context}, from line {error.context_mark.line + 1})"
    where = Position(file, marks[0].line + 1 if marks else None)
    return Problem(message, next(causes, _OTHERWISE), where)


def _missing_space(error: yaml.MarkedYAMLError, lines: list[bytes], file: str) -> Problem | None:
    """YAML takes `key:value` for text, and stumbles only over the key that follows it."""
    if not error.problem_mark or "mapping values" not in (error.problem or ""):
        return None
    for number, line in reversed(list(enumerate(lines[: error.problem_mark.line], 1))):
        if re.match(_NO_SPACE, line[:1000]):
            return Problem("not valid YAML", _WITH_SPACE, Position(file, number))
        if line.partition(b"#")[0].strip():
            break
    return None


class _Size(Struct):
    """What a value amounts to once its aliases are expanded."""

    values: int = 1
    text: int = 0
    depth: int = 0
    anchor: str | None = None

    def add(self, inner: "_Size") -> None:
        self.values += inner.values
        self.text += inner.text
        self.depth = max(self.depth, inner.depth + 1)


def _check_limits(events: Iterable[Any], file: str) -> None:
    """Measure the event stream, so that nothing too large is ever built."""
    open_values = [_Size()]
    anchored: dict[str | None, _Size] = {}
    for event in events:
        where = Position(file, event.start_mark.line + 1)
        if not (getattr(event, "tag", None) or "tag:yaml.org,").startswith("tag:yaml.org,"):
            message = f"YAML reads {event.tag} as a tag"
            raise InputError(Problem(message, "quote a value that starts with !", where))
        if isinstance(event, yaml.CollectionStartEvent):
            open_values.append(_Size(anchor=event.anchor))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                message = f"*{event.anchor} refers to no complete anchor above it"
                remedy = f"define &{event.anchor} first; quote a pattern that starts with *"
                raise InputError(Problem(message, remedy, where))
            open_values[-1].add(anchored[event.anchor])
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = size = _Size(text=len(event.value))
            open_values[-1].add(size)
        elif isinstance(event, yaml.CollectionEndEvent):
            size = open_values.pop()
            anchored[size.anchor] = size
            open_values[-1].add(size)
        if excess := _excess(open_values[-1], len(open_values) - 2):
            message = f"with its aliases expanded, the file passes the limit of {excess}"
            raise InputError(Problem(message, "simplify it; use patterns for long lists", where))


def _excess(size: _Size, around: int) -> str | None:
    if around + size.depth > MAX_DEPTH:
        return f"{MAX_DEPTH} levels of nesting"
    if size.values > MAX_VALUES:
        return f"{MAX_VALUES:,} values"
    return f"{MAX_TEXT:,} characters" if size.text > MAX_TEXT else None
