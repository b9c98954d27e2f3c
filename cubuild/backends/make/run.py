"""Runs a bundle's Makefile on a Machine, and fetches the products that pass the audit."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from cubuild.audit.binary import read_binary
from cubuild.audit.checks import audit, check_link
from cubuild.audit.dynamic_loader import is_origin_relative
from cubuild.audit.findings import Finding, enforce_findings
from cubuild.audit.ldd import check_with_ldd, programs_of
from cubuild.backends.cmake.errors import cmake_library_hint
from cubuild.backends.cmake.products import with_cmake_products
from cubuild.backends.data import copy_data
from cubuild.backends.hints import missing_library_hint
from cubuild.backends.make.bundle import bundle_files
from cubuild.backends.make.cmake import remote_manifests
from cubuild.backends.make.conan import bundled_shared_libraries, with_shared_libraries
from cubuild.backends.make.configure_ahead import KEEP_SETTINGS, MAKE_ENVIRONMENT, ConfigureAhead
from cubuild.backends.make.log import MakeLog, PathTranslator
from cubuild.backends.make.running_steps import running_steps
from cubuild.backends.results import Built, Deployment
from cubuild.machines import tar_stream
from cubuild.machines.model import Machine
from cubuild.machines.sync import ENTER_FOLDER_SCRIPT, RemoteFolder, SyncResult, sync
from cubuild.plan.goals import goal_outputs
from cubuild.plan.model import Copy, Plan
from cubuild.project.model import Project
from cubuild.targets.identify import MachineFacts
from cubuild.targets.model import Abi, Target
from cubuild.toolchain.model import Toolchain
from cubuild.util.archive import FileSet
from cubuild.util.background import in_background
from cubuild.util.errors import FailedError, Problem, UnavailableError
from cubuild.util.files import atomic_path, remove, symlink_if_changed
from cubuild.util.known_errors import KNOWN_ERRORS, diagnose
from cubuild.util.ledger import STATE_FOLDER, Ledger
from cubuild.util.reporter import Reporter
from cubuild.util.resources import JOB_MEMORY
from cubuild.util.settings import Settings
from cubuild.util.slow import naming_slow_steps
from cubuild.util.snapshot import persistent_snapshot

# Arguments: the folder, how many products follow, the products, then make's own.
_MAKE = rf"""{ENTER_FOLDER_SCRIPT}
count=$2
shift 2
(shift "$count" && exec make --output-sync=target --no-print-directory "$@" 9>&-) || exit
while [ "$count" != 0 ]; do sha256sum "$1" && shift && count=$((count - 1)) || exit; done
"""

_PACK = 'cd -- "$1" && shift && exec tar -chf - "$@"'


def job_limit(identity: MachineFacts, requested: int | None) -> int:
    by_memory = identity.available_kb * 1024 // JOB_MEMORY if identity.memory_kb else identity.cores
    return max(1, min(requested or identity.cores, by_memory))


def run_make(
    machine: Machine,
    remote: RemoteFolder,
    project: Project,
    plan: Plan,
    target: Target,
    settings: Settings,
    ledger: Ledger,
    *,
    content: FileSet | None = None,
    variables: Sequence[str] = (),
    toolchain: Toolchain | None = None,
    runs_there: bool = False,
    configuring: ConfigureAhead | None = None,
) -> Deployment:
    """Send what changed, run make with `settings.jobs`, and fetch the products that differ.

    `variables` are make's, as NAME=VALUE. With `runs_there` the machine is the target itself, so
    its own loader checks the libraries.
    """
    name, reporter = settings.variant(target.name), settings.reporter
    build_dir, outputs = f"build/{name}", [each.output.path for each in plan.wanted_products]
    content = content or bundle_files(project, plan, target, settings)
    if plan.goals:
        variables = (*variables, f"GOALS={' '.join(file.path for file in goal_outputs(plan))}")
    with persistent_snapshot(project.root, f"build-{name}") as local:
        synced = sync(machine, remote, content, local, reporter)
        arguments = [remote.folder, str(len(outputs)), *outputs, *variables]
        names = PathTranslator(content, project.root, remote.folder)
        hint = partial(_hint, plan, target, cross=bool(toolchain) and not target.native)
        make = partial(
            _make, machine, jobs=settings.jobs, names=names, hint=hint, reporter=reporter
        )
        if configuring:
            log, jobs = _make_beside(configuring, synced, make, arguments, reporter)
        else:
            log, jobs = make(arguments)
        sums = dict(log.sums)
        if plan.cmake:
            manifests = remote_manifests(machine, remote.folder, plan)
            project, plan = with_cmake_products(project, plan, manifests)
            outputs = [each.output.path for each in plan.wanted_products]
            sums |= {each.path: each.sha256 for staged in manifests.values() for each in staged}
        shipped = with_shared_libraries(plan, bundled_shared_libraries(content))
        copies = [copy for product in shipped.wanted_products for copy in product.data]
        _claim_outputs(ledger, build_dir, [file.path for file in shipped.delivered])
        changed = tuple(p for p in outputs if local.digest(f"{build_dir}/{p}") != sums[p])
        details = {
            "board": machine.name,
            "folder": remote.folder,
            "jobs": jobs,
            "sent": synced.sent,
            "deleted": synced.deleted,
            "fetched": changed,
        }
        folder = project.root / build_dir
        built = Built(project, plan, target, toolchain, folder, tuple(log.ran), details)
        sources = {name: file for name, file in content.files.items() if isinstance(file, Path)}
        site = Deployment(built, machine, remote.folder, sources=sources)
        if changed:
            _fetch(site, changed, copies, runs_there, settings)
        for path, text in plan.symlinks.items():
            symlink_if_changed(folder / path, text)
        copy_data(((c.source.path, f"{build_dir}/{c.output.path}") for c in copies), local, ledger)
    return site


def _make_beside(
    configuring: ConfigureAhead,
    synced: SyncResult,
    make: Callable[..., tuple[MakeLog, int]],
    arguments: Sequence[str],
    reporter: Reporter,
) -> tuple[MakeLog, int]:
    """Run make with the last settings if they may hold, and in full unless they do."""
    if not configuring.may_confirm(synced):
        configuring.finish(reporter)
        return make(arguments)
    try:
        first, jobs = make([*arguments, KEEP_SETTINGS])
    except FailedError:
        if configuring.finish(reporter):
            raise
        reporter.status("the tools or libraries have changed: trying again")
        return make(arguments)
    if configuring.finish(reporter):
        return first, jobs
    log, jobs = make(arguments, jobs=jobs)
    log.ran = first.ran | log.ran
    return log, jobs


def _make(
    machine: Machine,
    arguments: Sequence[str],
    jobs: int,
    names: PathTranslator,
    hint: Callable[[str, str], str | None],
    reporter: Reporter,
) -> tuple[MakeLog, int]:
    log = MakeLog(names, reporter)
    argv = ["sh", "-c", _MAKE, "sh", *arguments, f"-j{jobs}"]
    with naming_slow_steps(partial(running_steps, machine, arguments[0], log), reporter):
        status = machine.run(
            argv, env=MAKE_ENVIRONMENT, stdout=log.stdout, stderr=log.stderr
        ).status
    log.stderr.flush()
    if not status:
        return log, jobs
    if log.makefile_error:
        cause, _, remedy = log.makefile_error.rpartition(": ")
        raise UnavailableError(Problem(f"on {machine.name}: {cause or remedy}", cause and remedy))
    if status == 127:
        raise UnavailableError(Problem(f"{machine.name} has no make", "install make and g++ there"))
    text = "\n".join(log.messages)
    causes = diagnose(text, 137 if "] Killed" in text else status)
    out_of_memory = KNOWN_ERRORS["out-of-memory"].reason
    if jobs > 1 and any(out_of_memory in cause.message for cause in causes):
        reporter.warning(f"{machine.name} ran out of memory with {jobs} jobs: trying with one")
        return _make(machine, arguments, 1, names, hint, reporter)
    failures = [
        Problem(f"{log.title(path)} failed on {machine.name}", hint(path, output) or "")
        for path, output in log.failed.items()
    ]
    raise FailedError(*(failures or [Problem(f"make failed on {machine.name}")]), *causes)


def _hint(plan: Plan, target: Target, path: str, output: str, *, cross: bool) -> str | None:
    """Return the remedy for the command that was to write `path`, and printed `output`."""
    for build in plan.cmake:
        if path == build.manifest.path:
            return cmake_library_hint(output, build, target)
    # In a bundle an object has another name, but the same folder.
    for step in plan.steps:
        if path == step.output.path or path.startswith(f"obj/{step.artifact}/"):
            return missing_library_hint(output, plan, step.artifact, target, cross=cross)
    return None


def _claim_outputs(ledger: Ledger, build_dir: str, paths: Sequence[str]) -> None:
    """List what this build delivers, and remove what only earlier builds delivered."""
    wanted = {f"{build_dir}/{path}" for path in paths}
    ledger.remove({*ledger.under(f"{build_dir}/bin"), *ledger.under(f"{build_dir}/lib")} - wanted)
    ledger.add(sorted(wanted))


def _fetch(
    site: Deployment,
    paths: Sequence[str],
    data: Sequence[Copy],
    runs_there: bool,
    settings: Settings,
) -> None:
    """Fetch products into a staging folder, and move them into place if they pass the audit."""
    built, staging = site.built, site.built.project.root / STATE_FOLDER / "incoming"
    shared = [each.output.path for each in built.plan.products if each.traits.is_shared_library]
    beside = [(staging if path in paths else built.folder) / path for path in shared]
    libraries = [each for each in data if each.output.path.startswith("lib/")]

    def findings(path: str) -> Iterable[Finding]:
        file, target, environ = staging / path, built.target, settings.environ
        if built.toolchain:
            return check_link(file, path, built.toolchain, beside, environ=environ)
        binary = read_binary(file, path)
        if runs_there:
            target = replace(target, native=False, abi=Abi(), sonames=())
            binary = replace(
                binary,
                rpath=tuple(filter(is_origin_relative, binary.rpath)),
                runpath=tuple(filter(is_origin_relative, binary.runpath)),
            )
        return audit(binary, target, beside, environ=environ)

    programs = programs_of(built.plan) if runs_there else []
    loading = in_background(
        partial(check_with_ldd, site.machine, site.folder, programs, settings.reporter)
    )
    remove(staging)
    try:
        with TemporaryFile() as archive:
            doing = "read the products"
            site.machine.script(_PACK, site.folder, *paths, doing=doing, stdout=archive.write)
            tar_stream.unpack(archive, staging)
        beside += (_as_loaded(each, built.project.root, staging) for each in libraries)
        loading.result()
        enforce_findings([each for path in paths for each in findings(path)], settings.reporter)
        for path in paths:
            with atomic_path(built.folder / path) as temporary:
                shutil.move(staging / path, temporary)
    finally:
        remove(staging)


def _as_loaded(library: Copy, root: Path, staging: Path) -> Path:
    """Return a file with the library's content and its soname, by which the audit knows it."""
    source, staged = root / library.source.path, staging / library.output.path
    if source.name == staged.name:
        return source
    staged.parent.mkdir(exist_ok=True)
    return shutil.copyfile(source, staged)
