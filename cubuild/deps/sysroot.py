"""A copy of the target's root file system, as a compiler can use it.

Its absolute links would lead into the build machine. The copy is left as it is, and seen through
a folder of links in which they are mended.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cubuild.base.errors import InputError, Problem
from cubuild.base.process import run
from cubuild.base.settings import Settings
from cubuild.deps.compiler import Compiler, newest_version, provided_abi, write_script
from cubuild.deps.fetch import check_folder
from cubuild.deps.packages import digest
from cubuild.deps.store import making
from cubuild.deps.toolkit import existing
from cubuild.targets.model import Abi, Target
from cubuild.targets.sysroots import library_dirs, multiarch_of

_PARTS = (
    "lib",
    "lib64",
    "opt",
    "etc/alternatives",
    "usr/include",
    "usr/lib",
    "usr/lib64",
    "usr/local",
    "usr/share/pkgconfig",
)
_NEVER_READ = re.compile(r"modules|firmware|systemd|udev|locale|python[0-9.]*|node_modules")
_LARGEST_SCRIPT = 4096
_COMPILERS_OWN = re.compile(r"/c\+\+(/|$)|/lib/(gcc[^/]*|clang)/")


@dataclass(frozen=True)
class Sysroot:
    root: Path
    multiarch: str
    watched: tuple[Path, ...]

    @property
    def include_dirs(self) -> tuple[Path, ...]:
        names = ("usr/local/include", f"usr/include/{self.multiarch}", "usr/include")
        return existing([self.root / name for name in names])

    @property
    def library_dirs(self) -> tuple[Path, ...]:
        return existing(library_dirs(self.root, self.multiarch))

    @property
    def is_whole(self) -> bool:
        """Whether it has the C library, and so can take the place of the compiler's own."""
        return (self.root / "usr/include/stdio.h").is_file() and bool(self._file("libc.so"))

    @property
    def searched(self) -> tuple[Path, ...]:
        return (*self.include_dirs, *self.library_dirs) if self.is_whole else ()

    def abi(self, known: Abi) -> Abi:
        libc, libstdcxx = self._file("libc.so.6"), self._file("libstdc++.so.6")
        glibc = newest_version(libc.read_bytes(), b"GLIBC") if libc else known.glibc
        return replace(provided_abi(libstdcxx) if libstdcxx else known, glibc=glibc)

    def _file(self, name: str) -> Path | None:
        return next(filter(Path.is_file, (folder / name for folder in self.library_dirs)), None)


def open_sysroot(folder: Path, target: Target, settings: Settings) -> Sysroot:
    multiarch = multiarch_of(target)
    if not (folder / "usr").is_dir():
        remedy = (
            "point `sysroot` to a copy of the target's /, such as `cubuild board sysroot` makes"
        )
        raise InputError(Problem(f"the sysroot {folder} has no usr folder", remedy))
    others = sorted(each.name for each in folder.glob("usr/lib/*-linux-gnu*"))
    if others and multiarch not in others:
        message = f"the sysroot {folder} is for {others[0]}, but {target.label} is {target.cpu}"
        raise InputError(Problem(message, "name the right folder, or set the target's `cpu`"))
    check_folder(folder, "move the sysroot to a folder without it")
    real = folder.resolve()
    entries = dict(each for part in _PARTS for each in _entries(real, part))
    view = settings.home / "toolchains" / f"sysroot-{digest(ascii(sorted(entries.items())))}"
    with making(view, settings.reporter, "the sysroot") as root:
        if root:
            _write(root, entries)
    holders = {real / os.path.dirname(name) for name in entries}
    return Sysroot(view.resolve(), multiarch, (folder, view / "usr", *sorted(holders)))


def _entries(root: Path, name: str) -> Iterator[tuple[str, str | bytes]]:
    """Each name in the view, with the text of its link or the content of its copy."""
    path = f"{root}/{name}"
    if os.path.islink(path):
        target = os.readlink(path)
        yield (
            name,
            os.path.relpath(target, f"/{os.path.dirname(name)}") if target[0] == "/" else target,
        )
    elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
        skipped = _NEVER_READ.fullmatch(os.path.basename(name)) and "include" not in name
        children = [] if skipped else sorted(os.listdir(path))
        inner = [entry for child in children for entry in _entries(root, f"{name}/{child}")]
        # What holds nothing to mend is linked as a whole.
        is_plain = all(link == f"{root}/{each}" for each, link in inner)
        yield from [(name, path)] if is_plain else inner
    elif name.endswith(".so") and os.path.isfile(path) and os.path.getsize(path) < _LARGEST_SCRIPT:
        # ld reads the paths in a script as the sysroot's only if the script itself lies inside.
        yield name, Path(path).read_bytes()
    elif os.path.exists(path):
        yield name, path


def _write(root: Path, entries: Mapping[str, str | bytes]) -> None:
    for folder in {"usr", *map(os.path.dirname, entries)}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name, value in entries.items():
        if isinstance(value, bytes):
            (root / name).write_bytes(value)
        elif not (root / name).is_dir():
            (root / name).symlink_to(value)


def on_sysroot(compiler: Compiler, sysroot: Sysroot, settings: Settings) -> Compiler:
    """Everything is spelt out, since some compilers pass over --sysroot or Debian's folders."""
    if not sysroot.is_whole:
        return replace(compiler, runtime_dirs=(*compiler.runtime_dirs, *sysroot.library_dirs))
    commands = {
        f"{language}/{program.name}": _command(program, language, sysroot, settings)
        for language, program in (("c++", compiler.cxx), ("c", compiler.cc))
    }
    folder = settings.home / "toolchains" / f"wrapper-{digest(ascii(commands))}"
    with making(folder, settings.reporter, "the compiler's wrapper") as root:
        for name, command in commands.items():
            if root:
                write_script(root / name, command)
    cxx, cc = (folder / name for name in commands)
    return replace(
        compiler,
        cxx=cxx,
        cc=cc,
        programs=(*compiler.programs, compiler.cxx),
        sysroot=sysroot.root,
        runtime_dirs=(*sysroot.library_dirs, *compiler.runtime_dirs),
    )


def _command(program: Path, language: str, sysroot: Sysroot, settings: Settings) -> str:
    argv = (program, "-x", language, "-E", "-v", os.devnull)
    said = run(argv, env={**settings.environ, "LC_ALL": "C"}).stderr
    listed = said.rpartition("search starts here:\n")[2].partition("End of search")[0]
    folders = (os.path.normpath(line.strip()) for line in listed.splitlines())
    includes = (*filter(_COMPILERS_OWN.search, folders), *map(str, sysroot.include_dirs))
    libraries = sysroot.library_dirs
    start = next(folder for folder in libraries if (folder / "libc.so").is_file())
    options = [
        *(f"--sysroot={sysroot.root}", "-nostdinc", f"-B{start}/"),
        *(word for folder in includes for word in ("-idirafter", folder)),
        *(f"-Wl,-L{folder}" for folder in libraries),
    ]
    if "clang" in said:
        options = ["--start-no-unused-arguments", *options, "--end-no-unused-arguments"]
    return f"exec {shlex.join([str(program), *options])}"
