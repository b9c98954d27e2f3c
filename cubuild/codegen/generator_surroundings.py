"""What a generator depends on besides files: variables, programs, the commit and file names."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from cubuild.codegen.generator_inputs import is_script
from cubuild.project.globs import Watch
from cubuild.project.sources import language_of
from cubuild.util.environment import ANY_VARIABLE, is_of_session
from cubuild.util.read_observer import Accesses
from cubuild.util.settings import OUTPUT_FOLDERS

_VARIABLE = re.compile(r"(?:\$(?:ENV|env:)?[{(]?|\bprocess\.env\.)([A-Za-z]\w*)")
_LOOKUP = re.compile(r"""\b(?:environ(?:\.get)?|getenv|ENV)[\[(]\s*["'](\w+)""")
_READS_ENVIRONMENT = re.compile(r"\b(?:environ|getenv|ENV)\b")
# awk, make's conditions and the shell's arithmetic need no dollar before a name.
_BARE_LOOKUP = re.compile(r"\bENVIRON\[.*?\]|\bifn?def[ \t]+\w+|\$\(\(.*?\)\)")
_FILLS_TEMPLATES = re.compile(r"\b(?:envsubst|expandvars)\b|substitute\([*\s]*(?:os\.)?environ")
_TEMPLATE_BYTES = 1 << 20
_QUOTED_CAPITALS = re.compile(r"""["']([A-Z][A-Z0-9_]*)["']""")
_COMPUTED_LOOKUP = re.compile(
    r"""\b(?:environ(?:\.get)?|getenv|ENV(?:IRON)?|process\.env)[\[({](?!\s*["']?\w*["']?\s*\}"""
    r"""|\s*["']\w+["']\s*[\]),])"""
    r"|\benviron\.(?:items|keys)\(|\bfor\b.*\bin (?:sorted\()?(?:os\.)?environ\b"
    r"""|\$\{!\w+[*@]?(?![\w\[])|\beval\b.*\\\$|\bprintenv\b(?! +\w)"""
    r"|\benv *\|(?!\|)|\bcompgen -[ev]"
)
_COMMENT = re.compile(r"(?:^|\s)#(?!!).*")
_BARE_NAME = re.compile(r"(?<![\w./$-])[A-Za-z][\w.+-]+(?![\w./=-])")
_PYTHON_COMMAND = re.compile(r"""\A#!.*|["'][A-Za-z][\w.+-]+(?=["' ])""")
_STARTS_PROCESS = re.compile(r"\b(?:subprocess|system|popen)\b")
_ASKS_FOR_COMMIT = re.compile(
    r"\bgit\b.*?\b(?:describe|log|show(?!-)|rev-list|cat-file|branch|tag|status|diff|HEAD)\b"
)
_TRACED_COMMAND = re.compile(r"built-in: (git .*)")
_ASKS_FOR_CHANGES = re.compile(r"\bgit\b.*?\b(?:dirty|status|diff)\b")
_DEFAULT_PYTHON_PATH = re.compile(
    r"""\$\{PYTHONPATH:?[-=][^}]|-[zn] "?\$\{?PYTHONPATH|PYTHONPATH\s*\?=|["']PYTHONPATH["']"""
)
_BUILD_TOOL = re.compile(
    r"[gnc]?make|ninja|meson|scons|bazel\w*|cargo|go|gradlew?|mvnw?|dotnet|dune|cabal|stack|zig"
    r"|snakemake|doit|dvc|task|rake|tsc"
)
_SUBFOLDERS, _ANY_NAME = "/", "*"


class Scripts:
    """A generator's command, and the code among `files` that it runs."""

    def __init__(self, root: Path, run: Sequence[str], files: Iterable[str]) -> None:
        self._root, self._files = root, list(files)
        code = (each for each in self._files if is_script(root, each) or language_of(each))
        self._texts = {each: os.fsdecode((root / each).read_bytes()) for each in code}
        self._commands = [" ".join(run), *(t for p, t in self._texts.items() if not language_of(p))]
        self._run = run

    def variables(self) -> tuple[str, ...]:
        names = {name for text in self._commands for name in _VARIABLE.findall(text)}
        for lookup in (each for text in self._commands for each in _BARE_LOOKUP.findall(text)):
            names.update(re.findall(r"\b[A-Za-z]\w*", lookup))
        if any(map(_FILLS_TEMPLATES.search, self._commands)):
            files = (self._root / each for each in self._files)
            small = (each.read_bytes() for each in files if each.stat().st_size <= _TEMPLATE_BYTES)
            for template in (each for each in small if b"\0" not in each):
                names.update(_VARIABLE.findall(os.fsdecode(template)))
        for text in filter(_READS_ENVIRONMENT.search, (*self._run, *self._texts.values())):
            names.update(_LOOKUP.findall(text), _QUOTED_CAPITALS.findall(text))
        texts = (_COMMENT.sub("", text) for text in (*self._run, *self._texts.values()))
        names.update([ANY_VARIABLE] * any(map(_COMPUTED_LOOKUP.search, texts)))
        return tuple(sorted(name for name in names if not is_of_session(name)))

    def program_names(self) -> set[str]:
        """Return the words that may name a program on PATH."""
        texts = list(self._run)
        for path, text in self._texts.items():
            if path.endswith(".py") or "python" in text.partition("\n")[0]:
                is_used = _STARTS_PROCESS.search(text)
                texts += _PYTHON_COMMAND.findall(text if is_used else text.partition("\n")[0])
            elif not (language_of(path) or path.endswith(".m")):
                texts.append(_COMMENT.sub("", text))
        return {name for text in texts for name in _BARE_NAME.findall(text)}

    def may_default_python_path(self) -> bool:
        return any(map(_DEFAULT_PYTHON_PATH.search, self._commands))

    def git_queries(self, trace: Path) -> tuple[str, ...]:
        """Git's trace has the commands of the run, but not those in a container."""
        traced = _TRACED_COMMAND.findall(os.fsdecode(trace.read_bytes())) if trace.exists() else []
        texts = [*traced, *(_COMMENT.sub("", text) for text in self._commands)]
        queries = {"commit": _ASKS_FOR_COMMIT, "changes": _ASKS_FOR_CHANGES}
        return tuple(name for name, query in queries.items() if any(map(query.search, texts)))


def skips_work(programs: Iterable[str]) -> bool:
    """Return whether one of them reads only the files that changed since its last run."""
    return any(_BUILD_TOOL.fullmatch(Path(name).stem) for name in programs)


def not_installed(root: Path, paths: Iterable[str]) -> list[str]:
    """Return the paths in or beside the project that are no part of an installed package."""

    @cache
    def is_installed(folder: PurePosixPath) -> bool:
        return folder.name == "node_modules" or (root / folder / "pyvenv.cfg").exists()

    near = (PurePosixPath(p) for p in paths if not os.path.isabs(p) and "-packages/" not in p)
    return [str(path) for path in near if not any(map(is_installed, (path, *path.parents)))]


def folders_to_follow(
    root: Path, computed: Collection[str], outputs: Collection[str], accesses: Accesses
) -> dict[str, tuple[str, ...]]:
    """Return the kinds of name that count in each folder.

    A run that read files under `computed` names, or after a listing, would find more of their kind.
    """
    # The project's own folder is listed for many reasons, and Python lists those of its modules.
    listed = set(not_installed(root, filter(None, accesses.listed)))
    found = (p for p in accesses.read - accesses.written if posixpath.dirname(p) in listed)
    kinds: dict[str, set[str]] = {}
    for path in (*computed, *(path for path in found if not path.endswith(".py"))):
        kinds.setdefault(posixpath.dirname(path), set()).add(_kind(path))
    every = set().union(*kinds.values())
    tops = {name[:-1] for name in _names(root, "") if _kind(name) == _SUBFOLDERS}
    if every and listed and {"", *tops}.difference(OUTPUT_FOLDERS, outputs) <= accesses.listed:
        listed.add("")  # it searched the whole project
    unread = listed.difference(map(posixpath.dirname, accesses.read))
    for folder in listed:
        present = set(map(_kind, _names(root, folder)))
        is_part_of_search = every and posixpath.dirname(folder) in listed
        if not present:
            kinds[folder] = {_ANY_NAME}
        elif folder in unread and not is_part_of_search:  # the names are what it wanted
            kinds[folder] = {*every, *present, _SUBFOLDERS}
        elif every:
            kinds[folder] = {*every, _SUBFOLDERS}
    return {folder: tuple(sorted(kinds[folder])) for folder in sorted(kinds)}


def names_in(root: Path, folders: Mapping[str, Collection[str]], watch: Watch) -> Iterator[str]:
    for folder, kinds in folders.items():
        watch(os.path.normpath(root / folder))
        found = (n for n in _names(root, folder) if _ANY_NAME in kinds or _kind(n) in kinds)
        yield from sorted(posixpath.join(folder, name) for name in found)


def _names(root: Path, folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(root / folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "__pycache__")):
                yield entry.name + _SUBFOLDERS * entry.is_dir()


def _kind(name: str) -> str:
    return _SUBFOLDERS if name.endswith(_SUBFOLDERS) else posixpath.splitext(name)[1]
