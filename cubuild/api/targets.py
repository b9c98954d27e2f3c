"""Lists targets."""

from pathlib import Path

from cubuild.base.report import Reporter
from cubuild.project.load import load_project
from cubuild.project.model import PROJECT_FILE
from cubuild.targets.model import Target
from cubuild.targets.resolve import HOST, JETSON, builtin_targets, resolve_target


def list_targets(folder: Path) -> list[Target]:
    """The project's own, if there is a project, then the built-in ones that they do not hide."""
    project = load_project(folder) if (folder / PROJECT_FILE).exists() else None
    own = project.file.targets if project else ()
    names = dict.fromkeys((*own, HOST, JETSON, *(each.name for each in builtin_targets())))
    return [resolve_target(name, project, Reporter()) for name in names]
