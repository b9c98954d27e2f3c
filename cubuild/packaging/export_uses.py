"""Which of the project's other libraries a library's users must link."""

from collections.abc import Mapping

from cubuild.project.model import Artifact
from cubuild.util.graph import reachable


def used_exports(name: str, artifacts: Mapping[str, Artifact]) -> tuple[str, ...]:
    """A shared library's users must not link the whole archives that it already holds."""

    def used_by(user: str) -> list[str]:
        return [
            u for u in artifacts[user].uses if u in artifacts and artifacts[u].traits.is_library
        ]

    def archives_of(user: str) -> list[str]:
        return used_by(user) if artifacts[user].traits.is_archive else []

    def brings_whole_archive(used: str) -> bool:
        return any(artifacts[each].whole_archive for each in reachable([used], archives_of))

    if artifacts[name].traits.is_archive:
        return tuple(used_by(name))
    found = reachable(
        used_by(name), lambda used: used_by(used) if brings_whole_archive(used) else ()
    )
    return tuple(used for used in found if not brings_whole_archive(used))
