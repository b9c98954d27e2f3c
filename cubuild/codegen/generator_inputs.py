"""Finds the files that a generator reads without their being listed in `inputs`."""

import ast
import os
import posixpath
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath

from cubuild.cpp.include_walk import resolve_include, walk_includes
from cubuild.cpp.includes import find_includes
from cubuild.project.globs import FileTree, Watch, no_watch
from cubuild.project.sources import is_header, language_of
from cubuild.util.errors import InputError
from cubuild.util.scripts import MAKEFILES, SETTINGS_BYTES, first_line, is_script

_WORD = re.compile(r"""[^\s"'`;&|<>(){}=,:]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*(?:#+|%+|//|REM|rem) (?! *include\b|:).*")
_SUFFIX = re.compile(r"\w\.[A-Za-z]\w{0,7}\Z")
_PATTERN = re.compile(r"(?!/)(?=.*\w)(?=.*\*)[\w./*-]+")
_LISTINGS = {"listdir": "*", "scandir": "*", "iterdir": "*", "walk": "**", "rglob": "**"}
_ADDRESS = re.compile(r"""://[^\s"']*""")
_SETTINGS = tuple(".json .yaml .yml .toml .ini .cfg .conf".split())
_RUNS_MAKE = re.compile(r"(?:^|[;&|(])\s*@?(?:exec\s+)?make(?![^\s;&|)])")
_MATLAB_NAME = re.compile(r"[A-Za-z]\w*(?:\.[A-Za-z]\w*)*")
_STARTS_PROCESS = re.compile(r"(.*\.)?(system|run|call|check_call|check_output|[Pp]open)")


def named_paths(root: Path, run: Sequence[str]) -> list[str]:
    """Return every path that a command may mean, whether it exists or not."""
    words = [word for argument in run for word in _argument_words(argument)]
    pairs = list(zip(["", *words], words, strict=False))
    folders = [".", *(word for last, word in pairs if last in ("cd", "-C", "PYTHONPATH"))]
    names = [word for last, word in pairs if last not in ("cd", "-C", "PYTHONPATH")]
    names += [word[2:] for word in words if re.match(r"-[A-Za-z].", word)]
    names += _interpreted_files(words)
    if "make" in words:
        names += MAKEFILES
    return list(dict.fromkeys(_join(root, top, name) for top in folders for name in names))


def files_read_by(
    root: Path,
    names: Sequence[str],
    watch: Watch = no_watch,
    written: Collection[str] = (),
) -> list[str]:
    """Return the files that `names` mean, and those that these import or name, at any depth."""
    tree = FileTree(root, watch)

    def files(paths: Iterable[str]) -> dict[str, None]:
        return {f: None for path in paths for f in _files_at(tree, path, watch) if f not in written}

    found = files(names)
    folders = {".", *(posixpath.dirname(each) for each in found if is_script(root, each))}
    starts, tried = set(folders), set(names)
    mentions: dict[str, set[str]] = {}
    searched: dict[str, set[str]] = {}  # the folders in which a script's names were looked for
    while pending := [each for each in found if each not in mentions]:
        for file in pending:
            is_read = os.access(root / file, os.R_OK) and is_script(root, file)
            mentions[file] = set(_mentions(root / file)) if is_read else set()
            # A script may look for the other names in a folder that it names, as with sys.path.
            tops = {*starts, *map(str, PurePosixPath(file).parents)}
            named = {_join(root, top, name) for top in tops for name in mentions[file] if name}
            folders.update(p for p in named if not os.path.isabs(p) and os.path.isdir(root / p))
        for script, words in mentions.items():
            tops = {*folders, posixpath.dirname(script)} - searched.setdefault(script, set())
            searched[script] |= tops
            paths = {_join(root, top, word) for top in tops for word in words} - tried
            tried |= paths
            # Beside an installed tool, a word would name another of the system's programs.
            found |= files(p for p in sorted(paths) if not os.path.isabs(p) or _SUFFIX.search(p))
    sources = [path for path in found if language_of(path)]  # a generator may be compiled
    headers = walk_includes(sources, partial(_headers_of, root, sorted(folders)))
    return list(dict.fromkeys([*found, *headers]))


def paths_in_settings(root: Path, files: Iterable[str]) -> Iterator[str]:
    """Yield each file that the settings among `files` may name, whether it exists or not."""
    for file in (each for each in files if each.endswith(_SETTINGS)):
        with suppress(OSError):
            if (root / file).stat().st_size <= SETTINGS_BYTES:
                text = _COMMENT_LINE.sub("", os.fsdecode((root / file).read_bytes()))
                names = {word.strip("[]") for word in _words(_ADDRESS.sub("", text))}
                for name in filter(_SUFFIX.search, names):
                    yield from (_join(root, top, name) for top in (".", posixpath.dirname(file)))


def _files_at(tree: FileTree, path: str, watch: Watch) -> list[str]:
    if _PATTERN.fullmatch(path):
        with suppress(InputError):  # a folder that cannot be listed
            # A bare `*.cu` is for the output, after a `cd`, and not for the project's sources.
            files = filter(tree.is_file, tree.find(path))
            return [f for f in files if "/" in path or not (language_of(f) or is_header(f))]
    elif _SUFFIX.search(path):
        watch(tree.absolute(path))  # it may appear later
    return [path] if tree.is_file(path) else []


def _headers_of(root: Path, folders: Sequence[str], file: str) -> Iterator[str]:
    """Yield every candidate for each #include, since the order of the folders is not known."""

    def find(folder: str, name: str) -> str | None:
        path = _join(root, folder, name)
        return path if os.path.isfile(root / path) else None

    text = (root / file).read_bytes() if os.access(root / file, os.R_OK) else b""
    for each in find_includes(text):
        places = resolve_include(each.name, each.angled, posixpath.dirname(file), folders, find)
        yield from (header for _, header in places)


def _argument_words(argument: str) -> list[str]:
    """Split an argument, which may be a path, an option with a value, or a shell command."""
    words = _words(argument)
    return words if words == [argument] else [argument, argument.partition("=")[2], *words]


def _words(text: str) -> list[str]:
    return [*_WORD.findall(text), *(one or other for one, other in _QUOTED.findall(text))]


def _join(root: Path, folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    return path.removeprefix(f"{root.as_posix()}/")


def _interpreted_files(words: Sequence[str]) -> Iterator[str]:
    """Yield the files of the modules and functions that a command gives Python or MATLAB."""
    programs = " ".join(posixpath.basename(word) for word in words).lower()
    if "python" in programs or "py" in words:
        for last, word in pairwise(words):
            if last in ("-m", "import", "from"):
                yield from _module_files(f"{word}.__main__")
    if "matlab" in programs or "octave" in programs:
        yield from _function_files(" ".join(words))


def _function_files(code: str) -> Iterator[str]:
    """Yield the places where MATLAB looks for each name in the code."""
    for name in set(_MATLAB_NAME.findall(code)):
        package = ""
        for part in name.split("."):
            yield from (f"{package}{top}{part}.m" for top in ("", "private/", f"@{part}/"))
            package += f"+{part}/"


def _module_files(module: str) -> Iterator[str]:
    parts = module.split(".")
    for count in range(1, len(parts) + 1):
        stem = "/".join(parts[:count])
        yield from (f"{stem}.py", f"{stem}/__init__.py")


def _mentions(script: Path) -> Iterator[str]:
    source = script.read_bytes()
    if script.suffix == ".py" or b"python" in first_line(script):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(source)
        except (SyntaxError, ValueError):
            pass  # it may be meant for another version of Python
        else:
            yield from _python_mentions(tree)
            return
    text = _COMMENT_LINE.sub("", os.fsdecode(source))
    yield from _shell_mentions(text)
    if script.suffix == ".m":
        yield from _function_files(text)


def _shell_mentions(text: str) -> Iterator[str]:
    for word in _words(text):
        yield from (word, re.sub(r"^(?:(?:\$\w+)?/|-I)", "", word))  # as in "$here/model.json"
        yield word.partition("$")[0]
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        command = re.sub(r"(^|\s)#.*", "", line)
        yield from _interpreted_files(_words(command))
        if _RUNS_MAKE.search(command):
            yield from MAKEFILES


def _python_mentions(tree: ast.Module) -> Iterator[str]:
    written = {part for node in ast.walk(tree) if _opens_to_write(node) for part in ast.walk(node)}
    attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    listings = {_LISTINGS[each] for each in attributes & _LISTINGS.keys()}
    for node in (each for each in ast.walk(tree) if each not in written):
        if isinstance(node, ast.Import):
            yield from (file for each in node.names for file in _module_files(each.name))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                module = f"{node.module}.{alias.name}" if node.module else alias.name
                yield from ("../" * (node.level - 1) + file for file in _module_files(module))
        elif isinstance(node, ast.Constant | ast.BinOp | ast.Call):
            path = "/".join(_literal_parts(node))
            name = path.lstrip("/")
            yield from (path, name, *(f"{name}/{each}" for each in listings if name.strip("./")))
            if isinstance(node, ast.Call):
                called = ast.unparse(node.func)
                if "import" in called:
                    yield from _module_files(name)
                if _STARTS_PROCESS.fullmatch(called):
                    yield from _shell_mentions(" ".join(_command_parts(node.args[:1])))


def _command_parts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the fixed parts of a command, which is a string or a list, in their order."""
    for node in nodes:
        if isinstance(node, ast.Constant):
            yield str(node.value)
        elif isinstance(node, ast.Attribute) and node.attr == "executable":
            yield "python"
        else:
            yield from _command_parts(ast.iter_child_nodes(node))


def _opens_to_write(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="open"), args=[_, ast.Constant(value=str(mode)), *_]):
            return mode.startswith(("w", "a", "x"))
    return False


def _literal_parts(node: ast.expr) -> list[str]:
    """Return the fixed parts of a path such as `here / "a" / "b"` or `join(here, "a", "b")`."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) else []
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return [*_literal_parts(node.left), *_literal_parts(node.right)]
    arguments = node.args if isinstance(node, ast.Call) else []
    return [part for argument in arguments for part in _literal_parts(argument)]
