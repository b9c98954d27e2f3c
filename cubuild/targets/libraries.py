"""The libraries that `uses` can name."""

import re
from collections.abc import Iterable, Mapping

from cubuild.project.model import Project
from cubuild.targets.model import Library, Requirement
from cubuild.targets.requirements import requirements
from cubuild.targets.tables import known_libraries


def catalogue(project: Project | None = None) -> Mapping[str, Library]:
    """The known libraries, and those that the project takes from pkg-config or Conan."""
    if not project:
        return known_libraries()
    names = (None, *project.file.targets)
    # An entry for every target comes last, and so wins.
    return with_requirements([each for n in reversed(names) for each in requirements(project, n)])


def with_requirements(requires: Iterable[Requirement]) -> Mapping[str, Library]:
    own = {
        each.name: Library(
            each.name, each.name, pkg_config=each.pkg_config or "", conan=each.conan or ""
        )
        for each in requires
        if each.pkg_config or each.conan
    }
    return {**known_libraries(), **own}


def library_headers() -> Mapping[str, str]:
    """Well-known headers, each with the library that provides it; of two, the first."""
    return {
        header: name
        for name, library in reversed(list(catalogue().items()))
        for header in (library.header, *library.headers)
        if header
    }


def library_of(header: str) -> str | None:
    """The library that provides a header which the project does not have."""
    fitting = (
        name
        for name, library in known_libraries().items()
        if library.includes and re.fullmatch(library.includes, header)
    )
    return library_headers().get(header) or next(fitting, None)
