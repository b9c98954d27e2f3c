"""Plans a project in this process, and keeps what was said and watched."""

from cubuild.pipeline.prepare import plan_project
from cubuild.project.load import load_project
from cubuild.targets.resolve import resolve_target
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings


class Listener(Reporter):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += f"{text}\n"

    status = warning = output = note


def plan_for_host(project, settings):
    return plan_project(project, settings, target=resolve_target("host", project, Reporter()))


class Planned:
    def __init__(self, root, target="orin-jp6.2", goals=()):
        listener, self.watched = Listener(), set()
        project = load_project(root)
        resolved = resolve_target(target, project, listener)
        settings = Settings(reporter=listener)
        self.plan = plan_project(project, settings, self.watched.add, target=resolved, goals=goals)
        self.said = listener.text

    def sources(self, artifact):
        steps = (step for step in self.plan.steps if step.source and step.artifact == artifact)
        return {step.source.path.rpartition("/")[2] for step in steps}

    def options(self, source):
        step = next(s for s in self.plan.steps if s.source and s.source.path.endswith(source))
        return [arg for arg in step.argv if isinstance(arg, str)]
