"""Expands each artifact's patterns into its source and data files."""

import posixpath
import re
from collections.abc import Iterator

from cubuild.project.globs import FileTree, Watch, glob_matches, has_wildcard, no_watch
from cubuild.project.model import ArtifactFiles, Language, Project, Source
from cubuild.util.errors import Problem, reject
from cubuild.util.ledger import SUPPORT_FOLDER

_LANGUAGES: dict[str, Language] = {
    ".cu": "cuda",
    ".cpp": "cxx",
    ".cc": "cxx",
    ".cxx": "cxx",
    ".c++": "cxx",
    ".cp": "cxx",
    ".c": "c",
    ".s": "assembler",
    ".sx": "assembler-with-cpp",
}
_UPPER_CASE: dict[str, Language] = {".C": "cxx", ".S": "assembler-with-cpp"}
# Sources that cubuild cannot compile. A wildcard that matches one must not skip it silently.
_FOREIGN_SOURCES = (
    *(".asm", ".nasm", ".cppm", ".ixx", ".mm", ".hip", ".ispc", ".rs"),
    *(".f", ".for", ".f77", ".f90", ".f95", ".f03", ".f08", ".cuf"),
)
_HEADERS = (
    *(".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh"),
    *(".inl", ".inc", ".ipp", ".tpp", ".tcc", ".txx"),
)
_KNOWN = f"sources end in {', '.join(_LANGUAGES)}, .S"


def language_of(path: str) -> Language | None:
    extension = posixpath.splitext(path)[1]
    return _UPPER_CASE.get(extension) or _LANGUAGES.get(extension.lower())


def is_assembly(language: Language) -> bool:
    return language in ("assembler", "assembler-with-cpp")


def is_source(path: str) -> bool:
    return bool(language_of(path)) or path.lower().endswith(_FOREIGN_SOURCES)


def is_header(path: str) -> bool:
    return path.lower().endswith(_HEADERS)


def collect_files(project: Project, watch: Watch = no_watch) -> dict[str, ArtifactFiles]:
    """`watch` gets the absolute path of each folder or file just before it is looked at."""
    tree = FileTree(project.root, watch)
    problems: list[Problem] = []
    files = {}
    for name in project.file.artifacts:
        files[name] = _SourceCollector(project, name, tree, problems).collect()
    reject(problems)
    return files


class _SourceCollector:
    def __init__(
        self, project: Project, name: str, tree: FileTree, problems: list[Problem]
    ) -> None:
        self._project, self._name, self._tree, self._problems = project, name, tree, problems
        self._artifact = project.file.artifacts[name]
        self._failed = False

    def collect(self) -> ArtifactFiles:
        sources = self._sources() if self._artifact.path is None else ()
        self._check_path()
        self._check_include()
        return ArtifactFiles(sources, tuple(dict.fromkeys(self._data())))

    def _report(self, field: str, index: int, message: str, remedy: str) -> None:
        self._failed = True
        where = self._project.locate("artifacts", self._name, field, index)
        self._problems.append(Problem(f"artifacts.{self._name}.{field}: {message}", remedy, where))

    def _sources(self) -> tuple[Source, ...]:
        found = [self._candidates(index) for index in range(len(self._artifact.sources))]
        paths = [path for each in found for path in each]
        excluded = self._select("exclude", paths)
        forced = self._select("as_cuda", paths)
        by_file: dict[str, Source] = {}
        for index, each in enumerate(found):
            for path in each:
                if path in excluded:
                    continue
                language = "cuda" if path in forced else language_of(path)
                if language is None:
                    self._reject_extension(index, path)
                elif not self._tree.is_file(path):
                    message = f"'{path}' is a broken link, or not a plain file"
                    self._report("sources", index, message, "repair it, or list it under exclude")
                else:
                    by_file.setdefault(self._tree.real(path), Source(path, language))
        if not by_file and not self._failed and self._artifact.gpu_coder is None:
            remedy = "`exclude` removes every source: narrow it" if excluded else _KNOWN
            self._report("sources", 0, "nothing is left to compile", remedy)
        return tuple(by_file.values())

    def _reject_extension(self, index: int, path: str) -> None:
        if is_source(path):
            remedy = f"list it under exclude, or under as_cuda if it is CUDA; {_KNOWN}"
            self._report("sources", index, f"cubuild has no compiler for '{path}'", remedy)
        elif not is_header(path):
            remedy = f"{_KNOWN}; if it is CUDA, list it under as_cuda too"
            self._report("sources", index, f"cannot tell the language of '{path}'", remedy)

    def _candidates(self, index: int) -> list[str]:
        pattern = self._artifact.sources[index]
        if pattern.startswith(f"{SUPPORT_FOLDER}/"):
            return [pattern]
        found = self._find("sources", index, pattern)
        files = [path for path in found if not self._tree.is_folder(path)]
        if found == [self._tree.canonical(pattern)]:
            if not files:
                remedy = f"write '{posixpath.normpath(pattern + '/**')}' for every source in it"
                self._report("sources", index, f"'{pattern}' is a folder", remedy)
            return files
        if found and not any(is_source(path) or is_header(path) for path in files):
            self._report("sources", index, f"'{pattern}' matches no source file", _KNOWN)
        return [path for path in files if is_source(path)]

    def _select(self, field: str, paths: list[str]) -> set[str]:
        """Return the sources that match the patterns under `field`."""
        patterns = getattr(self._artifact, field)
        tree, selected = self._tree, set()
        within: dict[str, list[str]] = {}  # keeps long lists of plain names from being quadratic
        for path in paths if patterns else ():
            names = tree.absolute(path).split("/")
            for end in range(1, len(names) + 1):
                within.setdefault("/".join(names[:end]), []).append(path)
        for index, typed in enumerate(patterns):
            pattern = tree.canonical(typed)
            named = within.get(tree.absolute(pattern), [])
            if not named and has_wildcard(pattern):
                named = [path for path in paths if self._matches(pattern, path)]
            if not named and not self._failed:
                self._report_unmatched(field, index, pattern, paths)
            selected.update(named)
        return selected

    def _matches(self, pattern: str, path: str) -> bool:
        if pattern.startswith("**") or posixpath.isabs(pattern) == posixpath.isabs(path):
            return glob_matches(pattern, path)
        return glob_matches(self._tree.absolute(pattern), self._tree.absolute(path))

    def _report_unmatched(self, field: str, index: int, pattern: str, paths: list[str]) -> None:
        """Report an unmatched pattern. For `exclude`, only a mismatch in case is an error."""
        message = f"'{pattern}' matches none of the sources"
        other = self._tree.in_other_case(pattern)
        if (
            other
            and not glob_matches(pattern, other)
            and any(glob_matches(other, path) for path in paths)
        ):
            self._report(field, index, message, f"letter case counts: there is '{other}'")
        elif field == "as_cuda":
            self._report(field, index, message, "list the files under `sources` as well")

    def _data(self) -> Iterator[str]:
        for index, pattern in enumerate(self._artifact.data):
            found = self._find("data", index, pattern)
            files = []
            for path in found:
                if self._tree.is_folder(path):
                    files += self._tree.files_under(path)
                elif self._tree.is_file(path):
                    files.append(path)
                else:
                    message = f"'{path}' is a broken link, or not a plain file"
                    self._report("data", index, message, "repair or remove it")
            if found and not files and all(map(self._tree.is_folder, found)):
                self._report("data", index, f"'{pattern}' holds no files", "fill or remove it")
            yield from sorted(files)

    def _check_path(self) -> None:
        path = self._artifact.path
        if path is not None and not self._tree.is_file(posixpath.join(path, "CMakeLists.txt")):
            remedy = "name the folder that holds the project's top CMakeLists.txt"
            self._report("path", 0, f"there is no CMakeLists.txt in '{path}'", remedy)

    def _check_include(self) -> None:
        for index, folder in enumerate(self._artifact.include):
            if not self._tree.has(folder):
                remedy = self._remedy(folder)
                if has_wildcard(folder):
                    remedy = "search order matters, so name each folder without wildcards"
                self._report("include", index, f"there is no folder '{folder}'", remedy)
            elif not self._tree.is_folder(folder):
                remedy = f"name the folder that holds it: '{posixpath.dirname(folder) or '.'}'"
                self._report("include", index, f"'{folder}' is not a folder", remedy)

    def _find(self, field: str, index: int, pattern: str) -> list[str]:
        found = self._tree.find(pattern)
        if not found:
            self._report(field, index, f"'{pattern}' matches nothing", self._remedy(pattern))
        return found

    def _remedy(self, pattern: str) -> str:
        other = self._tree.in_other_case(pattern)
        if self._tree.is_output(other or pattern):
            return "build/ and dist/ hold cubuild's own output: keep the files in another folder"
        if other:
            return f"letter case counts: there is '{other}'"
        if re.search(r"^~|\$|\{.*,", pattern):
            return "~, $VARIABLES and {a,b} are not expanded: write each path out"
        if re.search(r"[,;]|\.\w+ ", pattern):
            return "write several as a list: [first, second]"
        return f"check the spelling; paths start from {self._project.root}"
