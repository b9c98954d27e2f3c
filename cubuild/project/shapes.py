"""Questions about the model's types, which the reader, the schema and the reference all ask."""

from typing import Any

from msgspec import Struct, inspect


class Shape(Struct, frozen=True):
    """A type without its annotations and without `| None`."""

    type: inspect.Type
    form: Any = None
    description: str = ""
    optional: bool = False


def shape_of(annotated: inspect.Type) -> Shape:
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
            return Shape(annotated, form, description, optional)
