"""Makes the compiler, the assembler and the linker list the files that they read."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path

from msgspec import Struct

from cubuild.backends.local.deps_log import ReportedDeps, parse_depfile
from cubuild.backends.local.flag_inputs import FlagInputs, records_folder
from cubuild.backends.local.tool_wrapper import adds_options, wrapper_inputs
from cubuild.toolchain.host_compiler import query_include_search
from cubuild.util import process
from cubuild.util.settings import Settings
from cubuild.util.snapshot import FileSnapshot

# Without it, gcc lists a system header by its real path, and a link on the way goes unseen.
KEEP_HEADER_LINKS = "-fno-canonical-system-headers"
# ld's report is read in English.
LINK_LAUNCHER = ("/usr/bin/env", "LANGUAGE=C")

_PROGRAM = re.compile(r'^COLLECT_GCC=(.+)|^ "(/.+?)" -cc1 |^ (/.+/cc1(?:plus)?) ', re.MULTILINE)
_GCC_OPTIONS = re.compile(r"^COLLECT_GCC_OPTIONS=.*", re.MULTILINE)
_ABSENT_FOLDER = re.compile(r'^ignoring nonexistent directory "(.+)"', re.MULTILINE)
# A search for a library's own dependency also opens those of other CPUs, and ends with "found".
_OPENED = re.compile(
    r"attempt to open (.+\.(?:a|so)) succeeded|opened script file (.+)|found \S+ at (.+)"
)
_NOT_FOUND = re.compile(r"attempt to open (.+) failed")
_MEMBER = re.compile(r"(.+\.a)\((.+)\)")  # as lld traces it; a file only if the archive is thin
_CHOOSES_LINKER = ("-fuse-ld=", "--ld-path=")


class CompilerDriver(Struct, frozen=True, array_like=True):
    """What `-E -v` reports about a host compiler, through any wrapper."""

    search: tuple[str, ...]  # its default header folders, also CPATH's and absent ones
    programs: tuple[str, ...]  # the real driver, as it was called, and the compiler proper
    is_gcc: bool
    records_folder: bool  # because a wrapper adds an option such as -g
    is_tuned: bool = False  # because a wrapper adds -march=native
    wrapper_inputs: tuple[str, ...] = ()  # of this compiler and of nvcc, if either is a script
    adds_options: bool = False  # one of those scripts does


def query_compiler_driver(
    compiler: Sequence[str], nvcc: Sequence[str], language: str, root: str, settings: Settings
) -> CompilerDriver:
    search, output = query_include_search(compiler, language, settings.environ, Path(root))
    tools = (compiler, nvcc[:1]) if language == "c++" else (compiler,)
    listings = (
        [*compiler, "-x", "c++", "-E", "-v", os.devnull],
        [*nvcc, "--dryrun", "-c", "-x", "cu", os.devnull],
    )
    return CompilerDriver(
        (*search, *_ABSENT_FOLDER.findall(output)),
        tuple(map("".join, _PROGRAM.findall(output))),
        is_gcc="\ngcc version " in output,
        records_folder=any(map(records_folder, _GCC_OPTIONS.findall(output))),
        is_tuned=any("=native" in line for line in _GCC_OPTIONS.findall(output)),
        wrapper_inputs=tuple(p for tool in tools for p in wrapper_inputs(tool, root, settings)),
        adds_options=language == "c++" and any(adds_options(e, root, settings) for e in listings),
    )


def header_options(driver: CompilerDriver, options: FlagInputs, *, nvcc: bool) -> list[str]:
    """Return the options that make the list of headers exact."""
    if not uses_gcc(driver, options):
        return []
    return [f"-Xcompiler={KEEP_HEADER_LINKS}" if nvcc else KEEP_HEADER_LINKS]


def assembler_options(
    driver: CompilerDriver, options: FlagInputs, depfile: str, *, nvcc: bool
) -> list[str]:
    """Return the options that make the assembler list its files, if it can.

    clang's own assembler cannot, and with LTO the assembler runs in the link.
    """
    is_lto = not nvcc and any(word.startswith("-flto") for word in options.words)
    if is_lto or not uses_gcc(driver, options):
        return []
    words = ["-Xassembler", f"--MD={depfile}"]
    return [f"-Xcompiler={','.join(words)}"] if nvcc else words


def compile_deps(
    snapshot: FileSnapshot, read: Sequence[str], depfile: str, options: FlagInputs
) -> ReportedDeps:
    """Return the sources and headers in `read`, with what the assembler listed in `depfile`."""
    if options.hides_inputs:
        return ReportedDeps(read, is_complete=False)
    file = Path(snapshot.absolute(depfile))
    if not file.exists():
        return ReportedDeps(read, is_complete=not may_embed(snapshot, read))
    # It also lists temporary files, and the bare name of the source.
    listed = set(parse_depfile(file.read_bytes()))
    listed -= set(read if may_embed(snapshot, read) else map(os.path.basename, read))
    file.unlink()
    embedded = [path for path in listed if os.path.isfile(snapshot.absolute(path))]
    # It looks in the working folder before any other.
    parts = (path.split("/") for path in embedded)
    names = {"/".join(each[start:]) for each in parts for start in range(1, len(each))}
    return ReportedDeps(
        [*read, *embedded], sorted(name for name in names if not snapshot.watch(name))
    )


def may_embed(snapshot: FileSnapshot, read: Iterable[str]) -> bool:
    """Return whether the assembler may open files of its own for these sources and headers."""
    return any(snapshot.content(path).may_embed for path in read)


def linker_options(
    compiler: Sequence[str],
    options: FlagInputs,
    depfile: str,
    environ: Mapping[str, str],
    known: MutableMapping[str, str],
) -> list[str]:
    """Return the options that make the linker list its files. `known` caches them by linker."""
    argv = [*compiler, *(word for word in options.words if word.startswith(_CHOOSES_LINKER))]
    if (name := ascii(argv)) not in known:

        def query(option: str) -> str:
            return process.run([*argv, f"-Wl,{option}"], env={**environ, "LC_ALL": "C"}).stdout

        # Every version of GNU ld reports more this way than in a depfile: the paths
        # where it found nothing, and the libraries that other libraries need.
        if query("--version").startswith("GNU ld"):
            known[name] = "--verbose"
        else:
            known[name] = "--dependency-file" * ("--dependency-file" in query("--help"))
    option = f"{known[name]}={depfile}" if known[name] == "--dependency-file" else known[name]
    return [word for each in ("--trace", option) if each for word in ("-Xlinker", each)]


def chosen_linkers(
    compiler: Sequence[str],
    words: Iterable[str],
    environ: Mapping[str, str],
    known: MutableMapping[str, str],
) -> Iterator[str]:
    """Yield the path of each linker that the options choose, or its name if PATH decides."""
    for word in (each for each in words if each.startswith(_CHOOSES_LINKER)):
        if word not in known:
            option, _, name = word.partition("=")
            name = f"ld.{name}" if option == "-fuse-ld" and "/" not in name else name
            found = process.run([*compiler, f"-print-prog-name={name}"], env=environ)
            known[word] = found.stdout.strip() or name
        yield known[word]


def link_deps(snapshot: FileSnapshot, stdout: str, depfile: str) -> ReportedDeps:
    read, missing = set(), set()
    for line in set(stdout.splitlines()):
        if match := _NOT_FOUND.fullmatch(line):
            missing.add(match[1])
        elif match := _OPENED.fullmatch(line):
            read.add("".join(match.groups("")))
        elif match := _MEMBER.fullmatch(line):
            read.add(os.path.join(os.path.dirname(match[1]), match[2]))
        else:  # from --trace, which alone names the members of a thin archive
            read.add(line.rpartition(")")[2] if line.startswith("(") else line)
    if (file := Path(snapshot.absolute(depfile))).exists():
        # One name to a line, which only some linkers escape.
        rule = file.read_bytes().partition(b"\n\n")[0]
        read.update(parse_depfile(rule))
        read.update(os.fsdecode(line.strip(b" \\")) for line in rule.splitlines())
        file.unlink()
    return ReportedDeps(
        [path for path in read if os.path.isfile(snapshot.absolute(path))],
        sorted(path for path in missing if not snapshot.watch(path)),
    )


def uses_gcc(driver: CompilerDriver, options: FlagInputs) -> bool:
    """Return whether the driver is gcc, and no flag gives nvcc another host compiler."""
    chooses = any(word.startswith(("-ccbin", "--compiler-bindir")) for word in options.words)
    return driver.is_gcc and not (chooses and options.names_clang)
