"""Renders a plan as make variables: one for each command, and one for what they share."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cubuild.backends.make.inputs import compile_groups
from cubuild.backends.make.layout import Relocation
from cubuild.plan.model import Arg, File, Plan, Step, Var
from cubuild.project.model import Language
from cubuild.util.errors import InputError, Problem

_RECEIVER_FLAGS: Mapping[Language, str] = {"cuda": "NVCCFLAGS", "cxx": "CXXFLAGS", "c": "CFLAGS"}
_LANGUAGE_OF: Mapping[Arg, Language] = {Var("NVCC"): "cuda", Var("CXX"): "cxx", Var("CC"): "c"}

# Linux allows 128 KB for one argument, and make and nvcc each pass a command to sh as one.
_LONGEST_LIST = 32_000

_PLAIN = re.compile(r"[\w@%+=:,./-]+")


@dataclass(frozen=True)
class MakeRule:
    output: str
    command: str
    needs: str
    waits: bool  # for other steps


@dataclass(frozen=True)
class MakeSection:
    """One artifact's part of the Makefile."""

    name: str
    kind: str
    options: Mapping[str, str]  # by variable
    compiles: tuple[MakeRule, ...]
    joins: tuple[MakeRule, ...]


@dataclass(frozen=True)
class MakeRules:
    sections: tuple[MakeSection, ...]
    lists: Mapping[str, str]  # the files that hold object lists too long for a command


def make_rules(plan: Plan, moved: Relocation, list_folder: str) -> MakeRules:
    renderer = _MakeRenderer(plan, moved, list_folder)
    sections = tuple(renderer.section(each.artifact, each.kind) for each in plan.products)
    return MakeRules(sections, renderer.lists)


class _MakeRenderer:
    def __init__(self, plan: Plan, moved: Relocation, list_folder: str) -> None:
        self._list_folder = list_folder
        self.lists: dict[str, str] = {}
        self._moved = moved
        self._groups: dict[str, list[tuple[Sequence[Arg], Sequence[Step]]]] = {}
        for (artifact, options), steps in compile_groups(plan).items():
            self._groups.setdefault(artifact, []).append((options, steps))
        self._joins: dict[str, list[Step]] = {}
        self._objects: dict[str, list[str]] = {}
        for step in plan.steps:
            if step.action == "compile":
                self._objects.setdefault(step.artifact, []).append(moved.path(step.output))
            else:
                self._joins.setdefault(step.artifact, []).append(step)
        self._owner = {objects[0]: artifact for artifact, objects in self._objects.items()}

    def section(self, artifact: str, kind: str) -> MakeSection:
        variables: dict[str, str] = {}
        compiles = {}
        for options, steps in self._groups[artifact]:
            language = _LANGUAGE_OF[steps[0].tool]
            variable = f"{artifact}.{language}"
            variable += str(len(variables)) if variable in variables else ""
            own = " ".join(self._words(self._moved.arguments(options), None))
            if artifact in self._moved.needs.embedded:
                own += self._assembler_folder(language)
            variables[variable] = f"{own} $(CPPFLAGS) $({_RECEIVER_FLAGS[language]})"
            if language != "cuda" and any(s.action == "isolate" for s in self._joins[artifact]):
                variables[variable] += " -fno-lto"  # objcopy cannot hide a name in bytecode
            is_lto = any(isinstance(arg, str) and arg.startswith("-flto") for arg in options)
            depfile = "lto" if is_lto and language != "cuda" else language
            for step in steps:
                rest = " ".join(self._words(step.operands, step.output))
                command = f"$({variable}) {rest} $({depfile}.depfile)"
                if step.post_argv:
                    command += f" && {' '.join(self._words(step.post_argv, step.output))}"
                rule = self._rule(step, command)
                compiles[rule.output] = rule
        ordered = tuple(compiles[name] for name in self._objects[artifact])
        joins = tuple(map(self._join, self._joins[artifact]))
        return MakeSection(artifact, kind, variables, ordered, joins)

    def _assembler_folder(self, language: Language) -> str:
        """Return the option that stands in for running the assembler in the project's folder."""
        option = f"-I{self._moved.layout.project}"
        if language == "cuda":
            return f" {make_word(f'-Xcompiler=-Xassembler,{shlex.quote(option)}')}"
        return f" -Xassembler {make_word(option)}"

    def _join(self, step: Step) -> MakeRule:
        words = list(self._words(self._moved.arguments(step.argv), step.output))
        if step.action in ("link", "check"):
            if options := [*map(make_word, self._moved.link_options(step))]:
                after_tool = words.index("$(CXX)") + 1  # -L must precede -T
                words[after_tool:after_tool] = options
            words.insert(-len(step.operands), "$(LDFLAGS) $(LDLIBS)")
        if sum(len(word.encode()) + 1 for word in words) > _LONGEST_LIST:
            words = self._with_list_file(step, words)
        if step.action == "link":
            linker = "".join(word for word in words if re.fullmatch(r"-fuse-ld=\w+", word))
            words.append(f"$(call link.trace,{linker})")
        return self._rule(step, " ".join(self._grouped(words)))

    def _with_list_file(self, step: Step, words: list[str]) -> list[str]:
        at = [index for index, word in enumerate(words) if re.fullmatch(r"obj/.*\.o", word)]
        at = [index for index in at if words[index] != self._moved.path(step.output)]
        if len(at) < 2:
            return words
        name = f"{self._list_folder}/{step.output.path.removeprefix('obj/')}.objects"
        # nvcc would put the files from a list of its own into one command again. It also wants
        # to see one input itself.
        start, end = at[0], at[-1] + (step.action != "device-link")
        option = f"-Xnvlink=--options-file,{name}" if step.action == "device-link" else f"@{name}"
        self.lists[name] = "".join(f"{word}\n" for word in words[start:end])
        return [*words[:start], option, *words[end:]]

    def _rule(self, step: Step, command: str) -> MakeRule:
        output = self._moved.path(step.output)
        needs = self._grouped([tracking_name(path) for path in self._moved.inputs(step)])
        return MakeRule(output, command, " ".join(needs), not step.depfile or bool(step.order_only))

    def _words(self, argv: Sequence[Arg], output: File | None) -> Iterator[str]:
        for arg in argv:
            if isinstance(arg, Var):
                value = f"$({arg.name})"
                yield f"$(call through_nvcc,{value})" if arg.through_nvcc else value
            elif isinstance(arg, File):
                yield "$(part)" if arg == output else make_word(arg.prefix + self._moved.path(arg))
            else:
                yield make_word(arg)

    def _grouped(self, words: list[str]) -> Iterator[str]:
        """Yield the words, with a make variable in place of each artifact's list of objects."""
        at = 0
        while at < len(words):
            owner = self._owner.get(words[at])
            objects = self._objects[owner] if owner else []
            if objects and words[at : at + len(objects)] == objects:
                yield f"$({owner}.objects)"
                at += len(objects)
            else:
                yield words[at]
                at += 1


def make_word(text: str) -> str:
    """Quote one argument of a command for use in the value of a make variable."""
    if re.search(r"[\n\r\0]", text):
        raise InputError(Problem(f"make cannot take the line break in {text!r}", "remove it"))
    quoted = text if _PLAIN.fullmatch(text) else shlex.quote(text)
    return quoted.replace("$", "$$").replace("#", "$(hash)")


def tracking_name(path: str) -> str:
    """Replace the characters that make treats specially, as scripts/outdated.awk does."""
    return re.sub(r"[ #$]", "_", path)
