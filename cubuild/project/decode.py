"""Decodes YAML nodes into a msgspec model, with each value's line and all problems at once."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert, inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from cubuild.project.field_types import BOOLEANS, CommaRule, InvalidValueError
from cubuild.project.model import KeyPath
from cubuild.project.yaml_parser import (
    comma_groups,
    describe_node,
    is_blank,
    is_null,
    is_unquoted,
    line_of,
    scalar_at,
    split_value,
)
from cubuild.util.errors import Position, Problem, did_you_mean

_Entries = dict[str, tuple[Node, Node]]


class FieldType(Struct, frozen=True):
    """A type without its annotations and without `| None`."""

    type: inspect.Type
    form: Any = None
    description: str = ""
    optional: bool = False


def field_type_of(annotated: inspect.Type) -> FieldType:
    form, description, optional = None, "", False
    while True:
        if isinstance(annotated, inspect.Metadata):
            form = form or (annotated.extra or {}).get("form")
            description = description or (annotated.extra_json_schema or {}).get("description", "")
            annotated = annotated.type
        elif isinstance(annotated, inspect.UnionType) and annotated.includes_none:
            rest = tuple(each for each in annotated.types if not isinstance(each, inspect.NoneType))
            annotated = rest[0] if len(rest) == 1 else inspect.UnionType(rest)
            optional = True
        else:
            return FieldType(annotated, form, description, optional)


class ModelDecoder:
    """Replaces each invalid value with an empty one, so that decoding can continue."""

    def __init__(self, file: str) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.problems: list[Problem] = []
        self._file = file

    def read(self, node: Node, annotated: inspect.Type, key: KeyPath = ()) -> Any:
        shape = field_type_of(annotated)
        if shape.optional and is_blank(node):
            return None
        with self._reporting(node, key):
            match shape.type:
                case inspect.StructType():
                    return self._struct(node, shape.type, key)
                case inspect.DictType():
                    return self._mapping(node, shape.type, shape, key)
                case inspect.VarTupleType():
                    return self._list(node, shape.type, shape, key)
                case inspect.UnionType():
                    return self.read(node, _union_member(node, shape.type), key)
            return read_scalar(node, shape)
        return _empty(annotated)

    @contextmanager
    def _reporting(self, node: Node, key: KeyPath) -> Iterator[None]:
        try:
            yield
        except InvalidValueError as error:
            self._report(node, key, error.message, error.help)

    def _report(self, node: Node, key: KeyPath, message: str, help: str) -> None:
        path = ".".join(part for part in key if isinstance(part, str))
        where = Position(self._file, line_of(node))
        self.problems.append(Problem(f"{path}: {message}" if path else message, help, where))

    def _struct(self, node: Node, struct: inspect.StructType, key: KeyPath) -> Any:
        fields = {field.encode_name: field for field in struct.fields}
        if not isinstance(node, MappingNode) and not is_null(node):
            raise InvalidValueError(
                f"expected keys with values, found {describe_node(node)}",
                f"write 'key: value', with a space after the colon; keys: {', '.join(fields)}",
            )
        values: dict[str, Any] = {}
        hints = []
        for name, (name_node, value) in self._entries(node, key, _field_spelling).items():
            if field := fields.get(name):
                self.lines[(*key, name)] = line_of(name_node)
                if not is_null(value):
                    values[field.name] = self.read(value, field.type, (*key, name))
                elif name in getattr(struct.cls, "needs_values", ()):
                    remedy = "put its text in quotes, since YAML drops null and what follows #"
                    self._report(name_node, key, f"'{name}' has no value", remedy)
            else:
                hints.append(did_you_mean(name, fields))
                self._report(name_node, key, f"unknown key {name_node.value!r}", hints[-1])
        choices = getattr(struct.cls, "needs_one_of", ())
        exempting = getattr(struct.cls, "needs_none_with", {})
        is_exempt = any(values.get(name) == value for name, value in exempting.items())
        choices = getattr(struct.cls, "needs_by_kind", {}).get(values.get("kind"), choices)
        usual = choices[:1] if values.keys().isdisjoint(choices) and not is_exempt else ()
        for name, field in fields.items():
            if (field.required or name in usual) and field.name not in values:
                values[field.name] = _empty(field.type)
                if did_you_mean(name, fields) not in hints:  # else a misspelling, already reported
                    self._report(node, key, f"'{name}' is missing", _how_to_add(field))
        return struct.cls(**values)

    def _mapping(self, node: Node, kind: inspect.DictType, shape: FieldType, key: KeyPath) -> Any:
        if shape.form:
            node = self._pairs_as_mapping(node, shape, key)
        if not isinstance(node, MappingNode):
            raise InvalidValueError(
                f"expected names with values, found {describe_node(node)}",
                "write each as 'name:' on an indented line, with no - before it",
            )
        if kind.min_length and not node.value:
            raise InvalidValueError("this is empty", "add at least one entry")
        values = {}
        for name, (name_node, value) in self._entries(node, key, str).items():
            self.lines[(*key, name)] = line_of(name_node)
            cleaned = self.read(name_node, kind.key_type, key) or name
            if cleaned in values:
                self._report(name_node, key, f"repeated key {cleaned!r}", "keep only one")
            values[cleaned] = self.read(value, kind.value_type, (*key, name))
        return values

    def _pairs_as_mapping(self, node: Node, shape: FieldType, key: KeyPath) -> Node:
        if isinstance(node, MappingNode):
            return node
        pairs = []
        for item in self._items(node, shape.form.commas, key):
            with self._reporting(item, key):
                if isinstance(item, MappingNode):
                    pairs += item.value
                else:
                    name, value = shape.form.split(read_scalar(item, FieldType(inspect.StrType())))
                    pairs.append((scalar_at(name, item), scalar_at(value, item)))
        return MappingNode(node.tag, pairs, node.start_mark, node.end_mark)

    def _entries(self, node: Node, key: KeyPath, spelling: Callable[[str], str]) -> _Entries:
        """Return a mapping's own entries, and those that `<<` merges in."""
        if isinstance(node, MappingNode) and (pieces := split_value(node)):
            joined = ",".join(pieces)
            raise InvalidValueError(
                f"YAML ends the value {joined} at its first comma",
                f"write '{joined}' in quotes for one value, or [{', '.join(pieces)}] for a list",
            )
        own: _Entries = {}
        merged: _Entries = {}
        for name, value in node.value if isinstance(node, MappingNode) else ():
            if not isinstance(name, ScalarNode):
                self._report(name, key, f"{describe_node(name)} cannot be a key", "quote it")
            elif name.value == "<<":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        self._report(name, key, "<< merges only mappings", "write <<: *anchor")
                    for spelled, entry in self._entries(source, key, spelling).items():
                        merged.setdefault(spelled, entry)
            elif first := own.get(spelling(name.value)):
                remedy = f"merge it with the one on line {line_of(first[0])}"
                self._report(name, key, f"repeated key {name.value!r}", remedy)
            else:
                own[spelling(name.value)] = name, value
        return merged | own

    def _list(self, node: Node, kind: inspect.VarTupleType, shape: FieldType, key: KeyPath) -> Any:
        if kind.min_length and isinstance(node, SequenceNode) and not node.value:
            raise InvalidValueError("the list is empty", "add at least one item")
        values: list[Any] = []
        for item in self._items(node, shape.form and shape.form.commas, key):
            self.lines[(*key, len(values))] = line_of(item)
            if values and shape.form and shape.form.check_after and isinstance(item, ScalarNode):
                shape.form.check_after(item.value, values[-1])
            value = self.read(item, kind.item_type, (*key, len(values)))
            if not (shape.form and shape.form.unique and value in values):
                values.append(value)
        return tuple(values)

    def _items(self, node: Node, commas: CommaRule | None, key: KeyPath) -> list[Node]:
        if not isinstance(node, SequenceNode):
            return [node]
        if commas is None:
            return list(node.value)
        items: list[Node] = []
        for group in comma_groups(node.value):
            if len(group) == 1:
                items += group
                continue
            with self._reporting(group[0], key):
                previous = items[-1].value if items and isinstance(items[-1], ScalarNode) else ""
                texts = commas([piece.value for piece in group], previous)
                items += [scalar_at(text, group[0]) for text in texts]
        return items


def _field_spelling(name: str) -> str:
    return re.sub("[- ]", "_", name.lower())


def _how_to_add(field: inspect.Field) -> str:
    shape = field_type_of(field.type)
    if isinstance(shape.type, inspect.LiteralType):
        return f"add '{field.encode_name}:' with one of: {', '.join(map(str, shape.type.values))}"
    return f"add '{field.encode_name}:'. {shape.description}".strip()


def _union_member(node: Node, union: inspect.UnionType) -> inspect.Type:
    """Return the union member that matches the node: mapping, list or scalar."""

    def written_as(member: inspect.Type) -> type[Node]:
        match field_type_of(member).type:
            case inspect.StructType() | inspect.DictType():
                return MappingNode
            case inspect.VarTupleType():
                return SequenceNode
        return ScalarNode

    return next((each for each in union.types if written_as(each) is type(node)), union.types[0])


def _empty(annotated: inspect.Type) -> Any:
    shape = field_type_of(annotated)
    match None if shape.optional else shape.type:
        case inspect.StructType(cls=cls, fields=fields):
            return cls(**{field.name: _empty(field.type) for field in fields if field.required})
        case inspect.DictType():
            return {}
        case inspect.VarTupleType():
            return ()
        case inspect.StrType() | inspect.LiteralType():
            return ""
    return None


def read_scalar(node: Node, shape: FieldType) -> object:
    if not isinstance(node, ScalarNode) or is_blank(node):
        remedy = "write one value here"
        if isinstance(node, MappingNode):
            remedy += "; quote text that holds ': ' or braces"
        raise InvalidValueError(f"expected a single value, found {describe_node(node)}", remedy)
    text: str = node.value
    match shape.type:
        case inspect.StrType():
            if shape.form:
                text = shape.form.clean(text)
                text = shape.form.clean_unquoted(text) if is_unquoted(node) else text

            return text
        case inspect.BoolType():
            if text.lower() not in BOOLEANS:
                raise InvalidValueError(
                    f"{text!r} is neither true nor false", "write true or false"
                )
            return BOOLEANS[text.lower()]
        case inspect.LiteralType(values=values):
            choices = {str(value).lower(): value for value in values}
            if text.lower() not in choices:
                raise InvalidValueError(f"unknown value {text!r}", did_you_mean(text, choices))
            return choices[text.lower()]
        case inspect.IntType() | inspect.FloatType():
            return _number(text, shape.type)
    raise TypeError(f"the project model cannot hold {shape.type}")


def _number(text: str, kind: inspect.IntType | inspect.FloatType) -> object:
    whole = isinstance(kind, inspect.IntType)
    bounds = {"at least": kind.ge, "above": kind.gt, "at most": kind.le, "below": kind.lt}
    limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
    wanted = "a whole number" if whole else "a number"
    with suppress(ValidationError):
        bounded = Meta(**{name: getattr(kind, name) for name in ("ge", "gt", "le", "lt")})
        return convert(text, Annotated[int if whole else float, bounded], strict=False)
    remedy = f"write {wanted}" + (limits and f" that is {limits}")
    raise InvalidValueError(f"{text!r} is not valid here", remedy)
