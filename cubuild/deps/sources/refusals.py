"""What sources say when an index is not what they need."""

from collections.abc import Iterable

import msgspec

from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.deps.sources.model import Pin, Request
from cubuild.targets.tables import numbers

_MOST_LISTED = 12


def no_such_version(package: str, request: Request, offered: Iterable[str]) -> InputError:
    versions = sorted({each.partition("-")[0] for each in offered}, key=numbers)
    listed = ", ".join(["..."] * (len(versions) > _MOST_LISTED) + versions[-_MOST_LISTED:])
    message = f"there is no {package} {request.versions} for {request.cpu}"
    return InputError(Problem(message, f"the index has {listed}: check `requires`, or the mirror"))


def checked_pin(index: str, **fields: object) -> Pin:
    """A pin from what `index` says, which must be whole and stay below the source's address."""
    try:
        return msgspec.convert(fields, Pin, strict=False)
    except msgspec.ValidationError as error:
        field = str(error).rpartition("$.")[2].strip("`")
        raise bad_index(index, f"its {field} for {fields['package']} is not valid") from error


def bad_index(index: str, cause: str) -> UnavailableError:
    remedy = "check the mirror or proxy that serves it"
    return UnavailableError(Problem(f"cannot use the index {index}: {cause}", remedy))
