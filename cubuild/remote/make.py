"""Builds a project on a Machine with its bundle's Makefile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cubuild.base.causes import CAUSES, explain
from cubuild.base.errors import FailedError, Problem, UnavailableError
from cubuild.base.ledger import Ledger
from cubuild.base.report import Reporter
from cubuild.base.settings import Settings
from cubuild.deps.model import Toolchain
from cubuild.machines.model import Machine
from cubuild.plan.model import Plan
from cubuild.project.model import Project
from cubuild.remote.digests import remembered_digests
from cubuild.remote.output import LocalNames, MakeLog
from cubuild.remote.products import Delivery
from cubuild.remote.sync import ENTER, Survey, Synced, project_folder, survey, sync
from cubuild.ship.bundle import bundle_files
from cubuild.ship.model import FileSet
from cubuild.ship.third_party import shared_libraries, with_libraries
from cubuild.targets.identify import Identity
from cubuild.targets.model import Target

_KB_PER_JOB = 1 << 20

# Arguments: the folder, how many products follow, the products, then make's own.
_MAKE = rf"""{ENTER}
count=$2
shift 2
(shift "$count" && exec make --output-sync=target --no-print-directory "$@" 9>&-) || exit
while [ "$count" != 0 ]; do sha256sum "$1" && shift && count=$((count - 1)) || exit; done
"""


@dataclass(frozen=True)
class RemoteBuild:
    folder: str  # on the machine, absolute; holds bin/ and lib/
    build_dir: str  # here, relative to the project
    ran: tuple[str, ...]
    synced: Synced
    fetched: tuple[str, ...]
    jobs: int


def jobs_for(identity: Identity, asked: int | None) -> int:
    by_memory = identity.available_kb // _KB_PER_JOB if identity.memory_kb else identity.cores
    return max(1, min(asked or identity.cores, by_memory))


def build_on(
    machine: Machine,
    project: Project,
    plan: Plan,
    target: Target,
    settings: Settings,
    ledger: Ledger,
    *,
    found: Survey | None = None,
    content: FileSet | None = None,
    variables: Mapping[str, str] | None = None,
    toolchain: Toolchain | None = None,
    runs_there: bool = False,
) -> RemoteBuild:
    """Sends what changed, runs make with `settings.jobs`, and brings back what differs.

    `found` is a survey of the folder to use, and `variables` are make's. With `runs_there` the
    machine is the target itself, so its own loader judges the libraries.
    """
    name, reporter = settings.variant(target.name), settings.reporter
    content = content or bundle_files(project, plan, target, settings)
    found = found or survey(machine, project_folder(machine, project, f"build-{name}"))
    with remembered_digests(project.root, f"build-{name}") as local:
        synced = sync(machine, found, content, local, reporter)
        outputs = [product.output.path for product in plan.products]
        assignments = [f"{key}={value}" for key, value in (variables or {}).items()]
        arguments = [found.folder, str(len(outputs)), *outputs, *assignments]
        names = LocalNames(content, project.root, found.folder)
        log, jobs = _make(machine, arguments, settings.jobs, names, reporter)
        plan = with_libraries(plan, shared_libraries(content))
        delivery = Delivery(machine, found.folder, plan, target, toolchain, runs_there, settings)
        fetched = delivery.deliver(log.sums, project.root, f"build/{name}", local, ledger)
    return RemoteBuild(found.folder, f"build/{name}", tuple(log.ran), synced, fetched, jobs)


def _make(
    machine: Machine, arguments: Sequence[str], jobs: int, names: LocalNames, reporter: Reporter
) -> tuple[MakeLog, int]:
    log = MakeLog(names, reporter)
    status = machine.run(
        ["sh", "-c", _MAKE, "sh", *arguments, f"-j{jobs}"],
        env={"LC_ALL": "C", "MAKEFLAGS": ""},
        stdout=log.stdout,
        stderr=log.stderr,
    ).status
    log.stderr.flush()
    if not status:
        return log, jobs
    if log.refusal:
        cause, _, remedy = log.refusal.rpartition(": ")
        raise UnavailableError(Problem(f"on {machine.name}: {cause or remedy}", cause and remedy))
    if status == 127:
        raise UnavailableError(Problem(f"{machine.name} has no make", "install make and g++ there"))
    text = "\n".join(log.messages)
    causes = explain(text, 137 if "] Killed" in text else status)
    out_of_memory = CAUSES["out-of-memory"].reason
    if jobs > 1 and any(out_of_memory in cause.message for cause in causes):
        reporter.warning(f"{machine.name} ran out of memory with {jobs} jobs: trying with one")
        return _make(machine, arguments, 1, names, reporter)
    failures = (Problem(f"{step} failed on {machine.name}") for step in log.failed or ["make"])
    raise FailedError(*failures, *causes)
