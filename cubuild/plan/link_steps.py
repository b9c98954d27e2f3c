"""Decides the steps from an artifact's objects to its product: device link, archive and link."""

import posixpath
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cubuild.plan import isolation, lto, mex, python
from cubuild.plan.artifact import ArtifactPlan
from cubuild.plan.flag_parser import find_flag_paths
from cubuild.plan.model import AR, CXX, NVCC, Action, Arg, File, Step, Var, cflags_of, libs_of
from cubuild.plan.soname import soname_in
from cubuild.plan.symbol_checks import clash_checks
from cubuild.targets.model import PYTHON_HEADERS
from cubuild.targets.tables import known_libraries

# Shared libraries between these are linked even if nothing refers to them.
NO_AS_NEEDED_BEGIN, NO_AS_NEEDED_END = "-Wl,--push-state,--no-as-needed", "-Wl,--pop-state"
WHOLE_BEGIN, WHOLE_END = "-Wl,--whole-archive", "-Wl,--no-whole-archive"
_SCRIPT_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("list", "names"), "list-symbols"),
    **dict.fromkeys(("seal", "open"), "isolate"),
    **dict.fromkeys(("checks", "forwarding-checks", "forwarders"), "forward"),
    "archive": "archive",
    "rivals": "compare",
}
NM, OBJCOPY = Var("NM"), Var("OBJCOPY")


def link_steps(part: ArtifactPlan, parts: Sequence[ArtifactPlan]) -> list[Step]:
    steps = []
    is_linked = part.is_prelinked or part.traits.linker == "host"
    if is_linked and (part.has_relocatable_code or part.absorbs_relocatable_code):
        steps.append(_device_link(part, part.scratch(f"{part.name}_device_link.o")))
    device_link = tuple(step.output for step in steps)
    if part.interface:
        steps += _isolate(part, parts, device_link if part.is_sealed else ())
    elif exposed := part.exposed_objects:
        table = part.scratch("interface.txt")
        steps.append(_script_step(part, "names", part.scratch("names.txt"), NM, table, *exposed))
    objects = (*part.members, *(() if part.is_sealed else device_link))
    checks = [] if part.is_used else clash_checks(part)
    steps += checks
    for step in _FINAL_STEPS[part.traits.linker](part, objects):
        waits_for = (check.output for check in checks if step.output == part.product)
        steps.append(replace(step, inputs=(*waits_for, *step.inputs)))
    if part.traits.is_device_code and part.is_used:
        files = part.product, part.embeddable
        steps.append(Step("copy", part.name, "cp", files, part.embeddable, (part.product,)))
    return steps


def trial_link(part: ArtifactPlan) -> tuple[Step, ...]:
    """Return the steps that link all of an unused static library into a program."""
    if not part.traits.is_archive or part.is_used:
        return ()
    inside = [used.name for used in part.embedded]
    dependencies = tuple(used for used in part.dependencies if used.name not in inside)
    program = replace(part, artifact=replace(part.artifact, kind="executable"), compiles=())
    steps = []
    is_relocatable = part.has_relocatable_code or part.absorbs_relocatable_code
    if is_relocatable and not (part.is_prelinked or part.is_sealed):
        device_link = _device_link(program, part.scratch("trial_device_link.o"))
        steps.append(replace(device_link, flags=(*device_link.flags, part.product)))
    objects = tuple(step.output for step in steps)
    *_, link = _host_link(replace(program, dependencies=dependencies), objects)
    # None of its code runs, so any address serves as main. -rdynamic keeps LTO from dropping code.
    whole = (WHOLE_BEGIN, part.product, WHOLE_END)
    options = ("-rdynamic", "-Wl,--defsym=main=_start")
    return (*steps, replace(link, flags=(*options, *whole, *link.flags)))


def _host_link(part: ArtifactPlan, objects: tuple[File, ...]) -> Iterator[Step]:
    inputs = (*objects, *(used.for_users for used in part.dependencies))
    libraries = tuple(name for name in part.usage.libraries if name != PYTHON_HEADERS)
    mex_sources = (part.mex_version_source,) if part.mex_host else ()
    overridable = (part.dynamic_list,) if part.dynamic_list else ()
    file_name = posixpath.basename(part.product.path)
    options: list[Arg]
    if part.mex_host:
        options = [*mex.LINK_OPTIONS, cflags_of(part.mex_host), "-xc", *mex_sources, "-xnone"]
        libraries = (*libraries, part.mex_host)
    elif part.traits.is_python:
        options = [*python.link_options(part.name, part.artifact)]
    elif part.traits.is_shared_library:
        soname = [] if soname_in(part.artifact.flags.link) else [f"-Wl,-soname,{file_name}"]
        options = ["-shared", *soname, "-Wl,-rpath,$ORIGIN"]
        # A component calls its own functions, also those that it exports.
        options += ["-Wl,-Bsymbolic-functions"] if part.interface else []
        options += ["-Wl,--dynamic-list", "-Xlinker", *overridable] if overridable else []
    else:
        options = ["-Wl,-rpath,$ORIGIN/../lib"]
    # A static library has no link of its own, so its link flags go to its users.
    absorbed = (used for used in part.dependencies if used.name in part.usage.absorbed)
    files = _with_whole_archives(inputs, part.whole_archives)
    if any(used.traits.is_shared_library for used in part.dependencies):
        files = (NO_AS_NEEDED_BEGIN, *files, NO_AS_NEEDED_END)
    given = [flag for owner in (part, *absorbed) for flag in owner.artifact.flags.link]
    if lto.link_flags(part) or any(flag.startswith("-flto") for flag in given):
        options += part.kernel_folders("-Wa,-I")  # the assembler then runs in the link
    flags: tuple[Arg, ...] = (
        *options,
        Var("LINK_FLAGS"),
        *lto.link_flags(part),
        *files,
        *given,
        *_prebuilt_flags(part),
        "-Wl,--as-needed",
        *(arg for library in libraries for arg in _library_flags(library, part)),
    )
    checks = [*_rival_checks(part, given, libraries)]
    yield from checks
    prebuilt = (file.file for each in part.usage.prebuilt for file in each.files)
    needs = (*(check.output for check in checks), *mex_sources, *overridable, *inputs, *prebuilt)
    yield Step("link", part.name, CXX, flags, part.product, needs, ("-o", part.product))
    if link := part.symlink:
        yield Step("symlink", part.name, "ln", ("-s", file_name, link), link, (part.product,))


def _rival_checks(
    part: ArtifactPlan, flags: Sequence[str], libraries: Sequence[str]
) -> Iterator[Step]:
    """Yield the steps that keep a component's helper from replacing a function of a library that
    only the linker can find. They read lists of names, so few edits repeat them.
    """
    known = known_libraries()
    outside = [libs_of(n) for n in libraries if n not in known or known[n].is_from_system]
    roles = {each.role for each in find_flag_paths(flags)}
    if part.objects and (outside or roles & {"library", "file", "options"}):
        for used in (each for each in part.dependencies if each.interface):
            lists = used.scratch("names.txt"), used.scratch(f"{part.name}.used")
            link: tuple[Arg, ...] = (CXX, Var("LINK_FLAGS"), *flags, *outside)
            done = part.scratch(f"{used.name}.rivals")
            yield _script_step(part, "rivals", done, used.name, *lists, "--", *link)


def _prebuilt_flags(part: ArtifactPlan) -> list[Arg]:
    """Link every shared file itself: an RPATH would not serve the libraries that those load."""
    files = dict.fromkeys(file for each in part.usage.prebuilt for file in each.files)
    # Without a soname, the linker would record the file's path.
    named: list[Arg] = [
        e.file if e.has_soname or not e.is_shared else f"-l:{e.name}" for e in files
    ]
    search = [File("build", "lib", "-L")] * any(isinstance(each, str) for each in named)
    group = [NO_AS_NEEDED_BEGIN, "-Wl,--start-group", *named, "-Wl,--end-group", NO_AS_NEEDED_END]
    return [*search, *group] if named else []


def _with_whole_archives(inputs: Sequence[File], whole: Sequence[File]) -> tuple[Arg, ...]:
    groups = ((WHOLE_BEGIN, file, WHOLE_END) if file in whole else (file,) for file in inputs)
    return tuple(arg for group in groups for arg in group)


def _library_flags(library: str, part: ArtifactPlan) -> tuple[Arg, ...]:
    # A built-in name stands for many files, so only the project's own names are always linked.
    is_loaded = any(library in each.needs for each in part.usage.prebuilt if each.copies)
    if (library in known_libraries() and not is_loaded) or library == part.mex_host:
        return (libs_of(library),)
    return (NO_AS_NEEDED_BEGIN, libs_of(library), NO_AS_NEEDED_END)


def _archive(part: ArtifactPlan, objects: tuple[File, ...]) -> Iterator[Step]:
    archives = {part.product: (objects, part.embedded)}
    if part.is_used:
        archives.setdefault(part.for_users, (part.members, []))
    is_open = part.interface and part.has_relocatable_code and not part.is_sealed
    for output, (own, embedded) in archives.items():
        members = (*own, *(file for library in embedded for file in library.members))
        forwarders = [each.forwarders for each in (part, *embedded) if each.forwarders]
        # The user's device link gets the device code of the objects as they were compiled.
        device = part.objects if is_open and members == part.members else ()
        if forwarders or device:
            args: tuple[Arg, ...] = (AR, OBJCOPY, *forwarders, "--", *device, "--", *members)
            yield _script_step(part, "archive", output, *args)
        else:
            # q keeps members of the same name; D leaves out dates and owners.
            yield Step("archive", part.name, AR, ("qcsD", output, *members), output, members)


def _device_code(part: ArtifactPlan, objects: tuple[File, ...]) -> Iterator[Step]:
    if part.is_compiled_whole:
        yield _copy(part)
    else:
        yield _device_link(part, part.product, f"-{part.artifact.kind}")


def _ptx(part: ArtifactPlan, objects: tuple[File, ...]) -> Iterator[Step]:
    # A missing device function or bad inline PTX would otherwise show only at load time.
    cubin = part.scratch("check.cubin")
    flags: tuple[Arg, ...] = (
        Var(part.traits.gencode),
        *["-rdc=true"] * part.rdc,
        "-cubin",
        *objects,
    )
    yield Step("assemble", part.name, NVCC, flags, cubin, objects, ("-o", cubin))
    yield _copy(part, cubin)


# By the `linker` of the artifact's kind.
_FINAL_STEPS = {"host": _host_link, "archiver": _archive, "device": _device_code, "none": _ptx}


def _copy(part: ArtifactPlan, *checks: File) -> Step:
    """Return the step that copies compiled device code, so that it is audited like a link."""
    inputs = (*part.objects, *checks)
    return Step("copy", part.name, "cp", (*part.objects, part.product), part.product, inputs)


def _device_link(part: ArtifactPlan, output: File, *mode: str) -> Step:
    inputs = part.objects
    for used in (each for each in part.absorbed if not each.is_sealed):
        # A component's archive waits for its users' objects, which may embed this device code.
        inputs += (
            used.objects if used.interface and part.traits.is_device_code else (used.for_users,)
        )
    inputs += tuple(part.relocatable_prebuilt)
    target = (Var(part.traits.gencode), Var("DEVICE_LINK_FLAGS"), *lto.device_link_flags(part))
    options = (*["-G"] * part.debug, *mode, "-Xcompiler=-fPIC")
    flags: tuple[Arg, ...] = ("-dlink", *target, *options, *inputs)
    return Step("device-link", part.name, NVCC, flags, output, inputs, ("-o", output))


def _isolate(
    part: ArtifactPlan, parts: Sequence[ArtifactPlan], device_link: tuple[File, ...]
) -> Iterator[Step]:
    """Yield the steps that make a component's `members` and `forwarders`.

    Names go through lists, which few edits change, so few edits repeat the steps that read them.
    Only the last step waits for the device link.
    """
    lists = []  # of the names that each user needs and does not define
    for user in (each for each in parts if each is part or part.name in each.usage.used):
        beside = (used for used in user.dependencies if not used.interface)
        callers = (c for c in (user, *beside) if c is not part and not c.is_compiled_whole)
        if objects := [file for caller in callers for file in caller.objects]:
            lists.append(part.scratch(f"{user.name}.used"))
            yield _script_step(part, "list", lists[-1], NM, *objects)
    names, checks = part.scratch("names.txt"), part.scratch("checks.o")
    table = part.scratch("interface.txt")
    yield _script_step(part, "names", names, NM, table, *part.objects, *lists)
    mode = "checks" if part.forwarders else "forwarding-checks"
    yield _script_step(part, mode, checks, names, "--", CXX)
    if part.forwarders:
        yield _script_step(part, "forwarders", part.forwarders, AR, names, "--", CXX)
    files = (names, checks, *part.objects, *device_link)
    mode = "seal" if device_link else "open"
    yield _script_step(part, mode, part.isolated, OBJCOPY, *files, "--", CXX)


def _script_step(part: ArtifactPlan, mode: str, output: File, *args: Arg) -> Step:
    """Return a run of isolate.sh, which describes each mode."""
    flags = (isolation.SCRIPT, mode, output, *args)
    inputs = (*(arg for arg in args if isinstance(arg, File)), isolation.SCRIPT)
    return Step(_SCRIPT_ACTIONS[mode], part.name, "sh", flags, output, inputs)
