"""Turns the system's errors into cubuild's, for the command line and the Python API alike."""

from collections.abc import Iterator
from contextlib import contextmanager

from cubuild.base.errors import Problem, UnavailableError


@contextmanager
def unavailable_on_os_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader of the output has gone, which needs no message
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = "check the path, its rights and free space"
        raise UnavailableError(Problem(f"{where}{error.strerror or error}", remedy)) from error
