"""One scalar's text to the type that the model asks for."""

import re

from msgspec import ValidationError, convert, inspect
from yaml import MappingNode, Node, ScalarNode

from cubuild.base.errors import nearest
from cubuild.project import nodes
from cubuild.project.forms import RefusedError
from cubuild.project.shapes import Shape

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_scalar(node: Node, shape: Shape) -> object:
    if not isinstance(node, ScalarNode) or nodes.is_blank(node):
        remedy = "write one value here"
        if isinstance(node, MappingNode):
            remedy += "; quote text that holds ': ' or braces"
        raise RefusedError(f"expected a single value, found {nodes.describe(node)}", remedy)
    text: str = node.value
    match shape.type:
        case inspect.StrType(pattern=pattern):
            if shape.form:
                text = shape.form.clean(text)
                text = shape.form.clean_unquoted(text) if nodes.is_unquoted(node) else text
            if pattern and not re.search(pattern, text):
                raise RefusedError(f"{text!r} is not valid here", f"it must match {pattern}")
            return text
        case inspect.BoolType():
            if text.lower() not in TRUTH:
                raise RefusedError(f"{text!r} is neither true nor false", "write true or false")
            return TRUTH[text.lower()]
        case inspect.LiteralType(values=values):
            choices = {str(value).lower(): value for value in values}
            if text.lower() not in choices:
                raise RefusedError(f"unknown value {text!r}", nearest(text, choices))
            return choices[text.lower()]
        case inspect.IntType() | inspect.FloatType():
            return _number(text, shape.type)
    raise TypeError(f"the project model cannot hold {shape.type}")


def _number(text: str, kind: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(kind, inspect.IntType)
    bounds = {"at least": kind.ge, "above": kind.gt, "at most": kind.le, "below": kind.lt}
    limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
    wanted = "a whole number" if whole else "a number"
    refusal = RefusedError(
        f"{text!r} is not valid here", f"write {wanted}" + (limits and f" that is {limits}")
    )
    try:
        value: float = convert(text, int if whole else float, strict=False)
    except ValidationError:
        raise refusal from None
    if (
        (kind.ge is None or value >= kind.ge)
        and (kind.gt is None or value > kind.gt)
        and (kind.le is None or value <= kind.le)
        and (kind.lt is None or value < kind.lt)
    ):
        return value
    raise refusal
