"""From a project to its plan, for everything that builds or ships."""

from collections.abc import Callable

from cubuild.base.settings import Settings
from cubuild.plan.commands import make_plan
from cubuild.plan.model import Plan
from cubuild.project.files import collect_files
from cubuild.project.model import Project
from cubuild.targets.libraries import catalogue


def plan_project(
    project: Project, settings: Settings, watch: Callable[[str], None] = lambda path: None
) -> Plan:
    """`watch` hears of each path that the plan depends on, before it is looked at."""
    return make_plan(project, collect_files(project, watch), catalogue(), debug=settings.debug)
