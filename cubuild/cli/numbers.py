"""Types for options that take a time or a percentage."""

import math
from typing import Any

import click


class _Number(click.FloatRange):
    """click's own range lets nan through, since it is neither too small nor too large."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number", param, ctx)
        return number


SECONDS = _Number(0, 1e6, min_open=True)
PERCENT = _Number(0, 1e6)
