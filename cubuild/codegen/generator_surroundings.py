"""What a generator depends on besides files: variables, programs, the commit and file names."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, filterfalse
from pathlib import Path, PurePosixPath

from cubuild.codegen.generator_trace import OF_THE_DESKTOP, PACKAGE_FOLDERS
from cubuild.project.globs import Watch
from cubuild.project.model import PROJECT_FILE
from cubuild.project.sources import language_of
from cubuild.util.environment import ANY_VARIABLE, is_of_session
from cubuild.util.fingerprint import portable_fingerprint
from cubuild.util.read_observer import Accesses
from cubuild.util.script_variables import COMMENT, VARIABLE_LOOKUP, variables_used_by
from cubuild.util.scripts import SETTINGS_BYTES, TEMPLATE_BYTES, is_script
from cubuild.util.settings import OUTPUT_FOLDERS

# SQLite's readers open this for writing, and the last one deletes it. Changes go there first.
DATABASE_LOG = "-wal"

_ASKS_FOR_COMMIT = re.compile(
    r"\bgit\b.*?\b(?:describe|log|show(?!-)|rev-list|cat-file|branch|tag|status|diff|HEAD)\b"
)
_IGNORES_COMMIT = re.compile(
    r"git (?:rev-parse( '?--(?!is-shallow)\S+)+$|version|config|remote|ls-|grep|check-|hash-|apply)"
)
_TRACED_COMMAND = re.compile(r"built-in: (git .*)")
_ASKS_FOR_CHANGES = re.compile(r"\bgit\b.*?\b(?:dirty|status|diff)\b")
_ASKS_FOR_STATUS = re.compile(r"\bgit\b.*?\bstatus\b")
_ASKS_FOR_TAGS = re.compile(r"\bgit\b.*?\b(?:describe|tags?)\b")
_ASKS_FOR_SETTINGS = re.compile(r"\bgit\b.*?\b(?:config|remote)\b")
_ASKS_FOR_DIFF = re.compile(r"\bgit\b.*?\bdiff\b(?!.*--(?:quiet|exit-code))")
_NAMES_GIT_LIBRARY = re.compile(r"(?i)(?<!di)git|dulwich")
_ASKS_FOR_UNTRACKED = re.compile(r"\bgit\b.*?\bstatus\b(?!.*(?:-uno|files=no))")
_ASKS_FOR_FILES = re.compile(r"\bgit\b.*?\b(?:ls-files|ls-tree|grep)\b")
_BUILD_TOOL = re.compile(
    r"[gnc]?make|ninja|meson|scons|bazel\w*|cargo|go|gradlew?|mvnw?|dotnet|dune|cabal|stack|zig"
    r"|snakemake|doit|dvc|task|rake|tsc|rsync"
)
_ASKS_FOR_SIZE = re.compile(
    r"\bl?stat(?:Sync)?\b|(?i:getsize|file_?size)|\.bytes\b|-printf\b|\bdu |\bls +-\w*[lsSt]"
    r"|\bgetmtime\b|-s \"?\$| -[no]t |\bcp\b.* -(?:[a-zA-Z]*u|-update)|\bfilecmp\b"
)
_ASKS_FOR_ALL_REFS = re.compile(r"--(?:all|branches|remotes)\b|(?:each|show)-ref|@\{|branch -[ar]")
_WILDCARD = re.compile(r"(?<![^\s\"'(=])([^\s\"'(=*]*)\*[\w*-]*(\.\w+)\b")
_SUBFOLDER = re.compile(r"(?:^|/)[\w-]+/")
_LISTS = re.compile(r"\b(?:listdir|scandir|iterdir|walk|readdir\w*|ls)\b")
_LISTS_HERE = re.compile(r"""\b(?:listdir|scandir)\((?:["']\.["'])?\)|\bls(?: -\w+)* *[|)]""")
_OPEN_WILDCARD = re.compile(
    r"""(?:^|\bfor \w+ in |\becho |\bls |glob\(["'])[\w-]+\*(?!\.\w)[^\w*(]"""
    r"""|[\s"'][\w-]*\*\.\w*[\[{?*]"""  # its ending is a pattern too
)
_IN_PARENT = re.compile(r"(?<![\w./])((?:\.\./)+)[\w-]*\*")
_DESCENDS = re.compile(r"\bfind \.\s")
_ENDING = re.compile(r"""(?:(?i:ends_?with)\(+["'][\w-]*|["'])(\.\w+)\$?["']""")
_COMPUTED_IMPORT = re.compile(
    r"""\b(?:import_module|__import__|find_spec|run_module|resolve_name|pydoc\.locate)\b"""
    r"""(?!\(\s*["'][\w.]+["']\s*[,)])(?! *(?:,|$))"""
    r"""(\(\s*f?["']\w*\.)?|\b(?:iter_modules|walk_packages)\b|["']import [\w.]*[{%$]""",
    re.MULTILINE,
)
_SUBFOLDERS, _PACKAGES, _ANY_NAME = "/", "/__init__.py", "*"


class Scripts:
    """A generator's command, and the code among `files` that it runs."""

    def __init__(self, root: Path, run: Sequence[str], files: Iterable[str]) -> None:
        self._root, self._files = root, list(files)
        code = (each for each in self._files if is_script(root, each) or language_of(each))
        self._texts = {each: os.fsdecode((root / each).read_bytes()) for each in code}
        self._commands = [" ".join(run), *(t for p, t in self._texts.items() if not language_of(p))]
        self._run = run
        self._uncommented = [COMMENT.sub("", text) for text in (*run, *self._texts.values())]

    def uses_sizes(self) -> bool:
        """Return whether it may depend on the size or the date of a file that it does not open."""
        return any(_ASKS_FOR_SIZE.search(text) for text in (*self._commands, *self._texts.values()))

    def mention(self, word: str, tools: Iterable[str]) -> bool:
        """Also look in its small files, and in the scripts among `tools`."""
        root, pattern = self._root, re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
        scripts = (p for p in tools if (root / p).is_file() and is_script(root, p))
        small = (p for p in self._files if (root / p).stat().st_size <= TEMPLATE_BYTES)
        texts = (os.fsdecode((root / path).read_bytes()) for path in (*small, *scripts))
        return any(map(pattern.search, chain(self._run, texts)))

    def variables(self, tools: Iterable[str], asked: Iterable[str]) -> tuple[str, ...]:
        """Of the scripts among `tools`, which are installed, only plain lookups count."""
        data = (self._root / each for each in self._files if each not in self._texts)
        names = {*asked, *variables_used_by((*self._run, *self._texts.values()), data)}
        for path in tools:
            if (self._root / path).is_file() and is_script(self._root, path):
                found = VARIABLE_LOOKUP.findall(os.fsdecode((self._root / path).read_bytes()))
                names.update(filterfalse(OF_THE_DESKTOP.fullmatch, found))
        if ANY_VARIABLE in names:
            return (ANY_VARIABLE,)
        return tuple(sorted(filterfalse(is_of_session, names)))

    def wanted_kinds(self, *, is_subfolder: bool) -> set[str]:
        """Return the endings by which they may pick names from a folder that they listed."""
        texts = self._uncommented
        wildcards = (each for text in (*texts, *self._settings) for each in _WILDCARD.findall(text))
        kinds = {kind for place, kind in wildcards if is_subfolder or not _SUBFOLDER.search(place)}
        kinds.update(*(_ENDING.findall(text) for text in texts if _LISTS.search(text)))
        if any(map(_DESCENDS.search, texts)):
            kinds.add(_SUBFOLDERS)
        takes_any = not kinds and any(map(_LISTS_HERE.search, texts))
        return {_ANY_NAME} if takes_any or any(map(_OPEN_WILDCARD.search, texts)) else kinds

    def searched_parents(self) -> set[str]:
        """Return the folders above the project that a wildcard names. Traces leave those out."""
        return {each[:-1] for text in self._uncommented for each in _IN_PARENT.findall(text)}

    @cached_property
    def _settings(self) -> list[str]:
        """The small data files, which may hold a script's wildcards."""
        files = (self._root / each for each in self._files if each not in self._texts)
        small = (file for file in files if file.stat().st_size <= SETTINGS_BYTES)
        return [os.fsdecode(file.read_bytes()) for file in small if file.name != PROJECT_FILE]

    def module_kinds(self, *, is_subfolder: bool) -> set[str]:
        """Return the kinds of name that an import under a computed name may look for."""
        packages = [each for text in self._uncommented for each in _COMPUTED_IMPORT.findall(text)]
        if is_subfolder:
            return {".py", ".so", _SUBFOLDERS} if packages else set()
        # A name that starts with its package is not sought in the project's own folder.
        return set() if all(packages) else {".py", ".so", _PACKAGES}

    def git_queries(
        self, trace: Path, refs: Callable[[], Iterable[str]], *, has_read_head: bool
    ) -> tuple[str, ...]:
        """Git's trace has the commands of the run, but not those in a container or a library."""
        traced = _TRACED_COMMAND.findall(os.fsdecode(trace.read_bytes())) if trace.exists() else []
        texts = [*traced, *(COMMENT.sub("", text) for text in self._commands)]
        queries = {
            "commit": _ASKS_FOR_COMMIT,
            "changes": _ASKS_FOR_CHANGES,
            "status": _ASKS_FOR_STATUS,
            "diff": _ASKS_FOR_DIFF,
            "tags": _ASKS_FOR_TAGS,
            "settings": _ASKS_FOR_SETTINGS,
            "untracked": _ASKS_FOR_UNTRACKED,
            "files": _ASKS_FOR_FILES,
        }
        asked = [name for name, query in queries.items() if any(map(query.search, texts))]
        if "commit" not in asked and not all(map(_IGNORES_COMMIT.match, traced)):
            asked.append("commit")
        if has_read_head and not traced and any(map(_NAMES_GIT_LIBRARY.search, texts)):
            asked = list(dict.fromkeys([*asked, "commit", "changes"]))
        if any(map(_ASKS_FOR_ALL_REFS.search, traced)):
            return (*asked, "refs/")
        words = set(re.split(r"[\s'^~:=]|\.{2,3}", " ".join(traced)))
        named = (ref for ref in (refs() if traced else ()) if words & set(_short_names(ref)))
        return (*asked, *sorted(set(named)))


def _short_names(ref: str) -> list[str]:
    return [ref.removesuffix(end).split("/", cut)[-1] for end in ("", "/HEAD") for cut in range(3)]


def skips_work(programs: Iterable[str]) -> bool:
    """Return whether one of them reads only the files that changed since its last run."""
    return any(_BUILD_TOOL.fullmatch(Path(name).stem) for name in programs)


def not_installed(root: Path, paths: Iterable[str]) -> list[str]:
    """Return the paths that are no part of an installed package."""

    @cache
    def is_installed(folder: PurePosixPath) -> bool:
        return folder.name in PACKAGE_FOLDERS or (root / folder / "pyvenv.cfg").exists()

    found = (PurePosixPath(p) for p in paths if not p.startswith("/usr/"))
    return [str(path) for path in found if not any(map(is_installed, (path, *path.parents)))]


def folders_to_follow(
    root: Path,
    computed: Collection[str],
    outputs: Collection[str],
    accesses: Accesses,
    scripts: Scripts,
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
    unread = listed.difference(map(posixpath.dirname, accesses.read - accesses.written))
    wanted_kinds = cache(scripts.wanted_kinds)
    # A search picks by type if it passed over a file, and the scripts name a type that it read.
    # One of the whole project must pick somehow.
    starts = {folder: _start_of_search(folder, listed) for folder in listed}
    picky = {
        start
        for folder, start in starts.items()
        if every and (not start or every & wanted_kinds(is_subfolder=True))
        if not {*map(_kind, _names(root, folder))} <= {*every, _SUBFOLDERS}
    }
    for folder, start in starts.items():
        wants_names = folder in unread and (folder == start != "" or start not in picky)
        has_data = folder and kinds.get(folder, set()) - {".py"}
        if wants_names or has_data or not any(_names(root, folder)):
            kinds[folder] = {_ANY_NAME}
        elif every:
            kinds[folder] = {*every, _SUBFOLDERS}
    # Python finds a module in its folder's listing, so no lookup shows that one was missing.
    module_kinds = cache(scripts.module_kinds)
    for folder in listed | ({""} & accesses.listed):
        is_subfolder = bool(folder)
        wanted = wanted_kinds(is_subfolder=is_subfolder) | module_kinds(is_subfolder=is_subfolder)
        if wanted:
            kinds.setdefault(folder, set()).update(wanted)
    kinds |= {folder: {_ANY_NAME} for folder in scripts.searched_parents() - kinds.keys()}
    return {folder: tuple(sorted(kinds[folder])) for folder in sorted(kinds)}


def _start_of_search(folder: str, listed: Collection[str]) -> str:
    parent = posixpath.dirname(folder)
    return _start_of_search(parent, listed) if parent != folder and parent in listed else folder


def names_in(root: Path, folders: Mapping[str, Collection[str]], watch: Watch) -> Iterator[str]:
    for folder, kinds in folders.items():
        watch(os.path.normpath(root / folder))
        names, wanted = list(_names(root, folder)), set(kinds)
        found = [name for name in names if wanted & {_ANY_NAME, _kind(name)}]
        for name in names if _PACKAGES in wanted else ():
            if name.endswith(_SUBFOLDERS):
                watch(marker := os.path.normpath(root / folder / (name + _PACKAGES)))
                found += [name] * os.path.exists(marker)
        yield from sorted(posixpath.join(folder, name) for name in found)


def presence_of(root: Path, path: str, watch: Watch) -> str:
    """Return what a program learns from a path without opening it."""
    watch(file := os.path.normpath(root / path))
    if link := os.readlink(file) if os.path.islink(file) else "":
        watch(os.path.dirname(file))
    log = portable_fingerprint(file) if path.endswith(DATABASE_LOG) else None
    real = os.path.realpath(file)
    place = real if os.path.isabs(path) else os.path.relpath(real, os.path.realpath(root))
    return ascii((os.path.exists(file), os.path.isdir(file), link, place, log))


def remove_bytecode(root: Path, inputs: Iterable[str]) -> None:
    """Python would reuse a module's bytecode after an edit that keeps its size and its second."""
    for source in (root / path for path in inputs if path.endswith(".py")):
        for file in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
            with suppress(OSError):
                file.unlink()


def _names(root: Path, folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(root / folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "__pycache__")):
                yield entry.name + _SUBFOLDERS * entry.is_dir()


def _kind(name: str) -> str:
    return _SUBFOLDERS if name.endswith(_SUBFOLDERS) else posixpath.splitext(name)[1]
