"""Finds the input files and folders that a command's flags name, response files included."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from cubuild.plan.flag_parser import HEADER_ROLES, FlagPath, find_flag_paths
from cubuild.plan.model import CXX, NVCC
from cubuild.util.fingerprint import cpu_identity
from cubuild.util.snapshot import CLOCK_MACRO, FileSnapshot

_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_RECORDS_FOLDER = re.compile(
    r"(^|[=, '])(-g(?!encode)|-G|--?(lineinfo|generate-line-info|(device-)?debug|gdwarf|gstabs))"
    r"|coverage|-fprofile"
)
# These write files beside the object, or run code that may read anything.
_UNCACHEABLE = re.compile(
    r"coverage|-fprofile|-gsplit-dwarf|save-temps|--?keep|-fdump|-fplugin|-specs|-wrapper|=native"
    r"|-fstack-usage|-fcallgraph-info|-fopt-info|-fsave-optimization-record|-ftime-trace"
)
_READS_COMMENTS = re.compile(
    r"(^|[=, ])(-CC?|--?(src|source)-in-ptx|-ansi|-std=(c89|c90|gnu89|iso9899:199[04]\d*))($|[, ])"
    r"|-Wimplicit-fallthrough=1|-finput-charset"
)
# -MMD leaves out the system's headers, and no tool lists what a plugin opens.
_HIDES_INPUTS = re.compile(r"(^|[=, ])(-(MMD|wrapper|load)($|[, ])|-f(pass-)?plugin=)")
_PROFILE = re.compile(r"-f(?:profile-use|profile-dir|branch-probabilities)(?:=([^,]+))?")
_OUTPUT = re.compile(r"(-Map|-MF|-fopt-info[\w-]*)[,=][^,]*")
_SPECS_INCLUDE = re.compile(r"^%include(?:_noerr)?\s*<(.+)>", re.MULTILINE)
_PREFIX_FILES = ("as", "ld", "ld.bfd", "ld.gold", "cc1", "cc1plus", "collect2", "lto1", "specs")


class FlagInputs(Struct, frozen=True):
    words: tuple[str, ...]  # without -I and -D
    files: tuple[str, ...]  # inputs that the flags name; no tool lists all of these
    header_folders: tuple[str, ...]
    library_folders: tuple[str, ...]
    libraries: tuple[str, ...]  # as -l names them
    records_folder: bool  # whether the output holds the project's own path
    is_cacheable: bool
    uses_profile: bool
    names_clang: bool
    reads_comments: bool
    reads_clock: bool
    hides_inputs: bool  # from the lists that the tools write


def read_flag_inputs(
    flags: Sequence[str],
    generated: Sequence[str],
    snapshot: FileSnapshot,
    environ: Mapping[str, str],
    *,
    nvcc: bool,
) -> FlagInputs:
    """Return what `flags` imply. `generated` are cubuild's own options, which name only folders."""
    pending = [list(flags), *(_split(environ.get(name, "")) for name in _NVCC_VARIABLES if nvcc)]
    flag_paths = list(_flag_paths(generated, nvcc))
    candidates: dict[str, None] = {}
    for words in pending:
        for named in _flag_paths(words, nvcc):
            flag_paths.append(named)
            if named.role == "options" and named.text not in candidates:
                candidates[named.text] = None
                pending.append(_split(_text_of(named.text, snapshot)))
    every = [word for words in pending for word in words if not word.startswith(("-I", "-D"))]
    candidates |= dict.fromkeys(_named_paths(every, snapshot))
    candidates |= dict.fromkeys(f"{m.text}.gch" for m in flag_paths if m.role == "forced")
    options = tuple(word for word in every if word.startswith("-"))
    # Only GNU ld reports where it searched in vain.
    library_path = filter(None, environ.get("LIBRARY_PATH", "").split(os.pathsep))
    return FlagInputs(
        options,
        tuple(path for path in candidates if snapshot.is_file(path)),
        tuple(m.text for m in flag_paths if m.role in HEADER_ROLES),
        (*(m.text for m in flag_paths if m.role == "library-folder"), *library_path),
        tuple(m.text for m in flag_paths if m.role == "library"),
        records_folder=any(map(records_folder, options)),
        is_cacheable=not any(map(_UNCACHEABLE.search, options)),
        uses_profile=any(map(_PROFILE.search, options)),
        names_clang=any("clang" in word for word in every),
        reads_comments=any(map(_READS_COMMENTS.search, options)),
        reads_clock=bool(CLOCK_MACRO.search(ascii((generated, pending)).encode())),
        hides_inputs=any(map(_HIDES_INPUTS.search, options)),
    )


def wrapper_flags(program: str) -> list[str]:
    """Return the literal options in a program that is a script."""
    with open(program, "rb") as stream:
        text = os.fsdecode(stream.read()) if stream.read(2) == b"#!" else ""
    return [word for word in _split(text) if word.startswith("-") and "$" not in word]


def machine_of(words: Sequence[str], *, is_tuned: bool) -> str:
    """Return the CPU's identity if the output of a command with these words depends on it."""
    return cpu_identity() if is_tuned or any("=native" in word for word in words) else ""


def records_folder(options: str) -> bool:
    return bool(_RECORDS_FOLDER.search(options))


def _flag_paths(words: Sequence[str], nvcc: bool) -> Iterator[FlagPath]:
    return find_flag_paths((NVCC if nvcc else CXX, *words))


def _named_paths(words: Sequence[str], snapshot: FileSnapshot) -> Iterator[str]:
    """Yield every path that may be an input: plugins, specs, scripts, profile data."""
    for before, word in zip(["", *words], words, strict=False):
        inputs = "" if before.endswith(("-Map", "-MF")) else _OUTPUT.sub("", word)
        pieces = [p for p in re.split(r"[,=@]|^-T", inputs) if p and not p.startswith("-")]
        # Not watched until they exist, since most pieces are no paths at all.
        yield from (piece for piece in pieces if os.path.isfile(snapshot.absolute(piece)))
        if "-specs" in word or before.endswith("-specs"):
            for specs in pieces:
                included = _SPECS_INCLUDE.findall(_text_of(specs, snapshot))
                pieces += [name for name in included if name not in pieces]
            yield from pieces
        if before == "-B" or (word.startswith("-B") and word != "-B"):
            prefix = word.removeprefix("-B")
            yield from (f"{prefix}{slash}{name}" for name in _PREFIX_FILES for slash in ("", "/"))
        for profile in filter(None, _PROFILE.findall(word)):
            yield profile
            yield from (p for p in snapshot.tree(profile) if p.endswith((".gcda", ".profdata")))


def _text_of(path: str, snapshot: FileSnapshot) -> str:
    if not snapshot.is_file(path):
        return ""
    with open(snapshot.absolute(path), "rb") as stream:
        return os.fsdecode(stream.read())


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # gcc lets a quote run to the end of the file
        return text.split()
