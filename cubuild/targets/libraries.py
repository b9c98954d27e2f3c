"""The libraries that `uses` can name."""

from collections.abc import Mapping
from functools import cache

import msgspec

from cubuild.targets.model import Library
from cubuild.targets.tables import read_table


@cache
def catalogue() -> Mapping[str, Library]:
    rows = read_table("libraries")
    return {name: msgspec.convert({"name": name, **row}, Library) for name, row in rows.items()}


def library_headers() -> Mapping[str, str]:
    """Well-known headers, each with the library that provides it."""
    return {
        header: name
        for name, library in catalogue().items()
        for header in (library.header, *library.headers)
    }
