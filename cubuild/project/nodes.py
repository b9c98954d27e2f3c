"""What the layout of YAML nodes says about the way they were typed."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeGuard

from yaml import MappingNode, Node, ScalarNode, SequenceNode


def is_unquoted(node: Node) -> TypeGuard[ScalarNode]:
    return isinstance(node, ScalarNode) and not node.style


def is_blank(node: Node) -> bool:
    return is_unquoted(node) and node.value == ""


def is_null(node: Node) -> bool:
    return is_unquoted(node) and node.value in ("", "~", "null")


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def text_at(text: str | None, place: Node) -> ScalarNode:
    """A node for text that was made from another node. None gives a blank."""
    style = None if text is None else "'"
    return ScalarNode(place.tag, text or "", place.start_mark, place.end_mark, style)


def touch(left: Node, right: Node) -> bool:
    """Whether only a comma, with no space or quote, stands between two scalars."""
    adjacent: bool = right.start_mark.index == left.end_mark.index + 1
    return adjacent and is_unquoted(left) and is_unquoted(right)


def comma_groups(items: Iterable[Node]) -> list[list[Node]]:
    """[a, b,c] gives [[a], [b, c]]."""
    groups: list[list[Node]] = []
    for item in items:
        if groups and touch(groups[-1][-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def split_value(mapping: MappingNode) -> list[str]:
    """The pieces of the first value that a comma cut short, as in {key: a,b}."""
    pieces: list[str] = []
    for (before, its_value), (name, value) in pairwise(mapping.value):
        last = before if pieces else its_value
        if last.value and touch(last, name) and is_blank(value):
            pieces += [name.value] if pieces else [last.value, name.value]
        elif pieces:
            break
    return pieces


def describe(node: Node) -> str:
    if isinstance(node, MappingNode):
        return "a mapping"
    if isinstance(node, SequenceNode):
        return "a list"
    return "nothing" if is_blank(node) else repr(node.value[:80])
