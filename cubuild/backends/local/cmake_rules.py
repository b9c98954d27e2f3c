"""Reads the Ninja rules that CMake wrote, and has Ninja repeat some of them."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from cubuild.util import process
from cubuild.util.file_tracer import command_number
from cubuild.util.files import atomic_path

_EXTERNAL_STEP = re.compile(r"-(mkdir|download|update|patch|configure|build|install|complete)\Z")
_CUSTOM_COMMAND = re.compile(
    r"(?m)^build ((?:\$.|[^ :$])+)(?=[ :]).*: CUSTOM_COMMAND\b.*\n  COMMAND = (.*)"
)
_LINK_WITH_COMMANDS = re.compile(
    r"(?m)^build ((?:\$.|[^ :$])+)(?=[ :]).*?(?<!\$): (\S+) ((?:\$.|[^ $\n])*).*\n"
    r"(?:  .*\n)*?  (?:PRE_LINK|POST_BUILD) = (?!:$)"
)
_RESPONSE_FILE = re.compile(r"""@((?<="@)[^"]+|[^\s"',]+)""")


class CustomCommand(NamedTuple):
    output: str  # its first, or the file that it works on
    text: str
    number: str  # in a trace
    external_step: str | None  # of an ExternalProject
    is_link: bool = False  # with PRE_LINK or POST_BUILD commands


class NinjaRules:
    def __init__(self, ninja: Path, build: Path) -> None:
        self._ninja, self._build = ninja, build

    def tool(self, *words: str) -> str:
        return process.run([self._ninja, "-t", *words], cwd=self._build).stdout

    def custom_commands(self) -> Iterator[CustomCommand]:
        """`compdb` leaves out those with no input."""
        rules = self._text()
        for found in _CUSTOM_COMMAND.findall(rules):
            output, text = map(_unescaped, found)
            step = _EXTERNAL_STEP.search(output)
            yield CustomCommand(output, text, command_number(text), step[1] if step else None)
        links = [list(map(_unescaped, each)) for each in _LINK_WITH_COMMANDS.findall(rules)]
        texts = self._commands(*{rule for _, rule, _ in links}) if links else {}
        for output, rule, first_input in (each for each in links if each[0] in texts):
            # The commands of a library with a VERSION belong to the step that makes its links.
            file = first_input if rule.startswith("CMAKE_SYMLINK_") else output
            text = texts[output]
            yield CustomCommand(file, text, command_number(text), None, is_link=True)

    def outputs_of_steps_that_name(self, files: Collection[str]) -> set[str]:
        if not files:
            return set()
        names = "|".join(re.escape(os.path.basename(path)) for path in files)
        named = re.compile(rf"""[/@= ](?:{names})(?![^\s"',])""")
        steps = self._commands().items()
        return {output for output, command in steps if named.search(self._expanded(command))}

    def make_again(self, outputs: set[str]) -> None:
        if outputs and (log := self._build / ".ninja_log").exists():
            lines = os.fsdecode(log.read_bytes()).splitlines(keepends=True)
            kept = (line for line in lines if outputs.isdisjoint(line.split("\t")[3:4]))
            with atomic_path(log) as draft:
                draft.write_bytes(os.fsencode("".join(kept)))

    def _commands(self, *rules: str) -> dict[str, str]:
        steps = json.loads(self.tool("compdb", *rules) or "[]", strict=False)
        return {step["output"]: step["command"] for step in steps}

    def _text(self) -> str:
        file = self._build / "build.ninja"
        return os.fsdecode(file.read_bytes()) if file.exists() else ""

    def _expanded(self, command: str) -> str:
        """Append the response files that a command names, at any depth."""
        texts, seen = [command], set[str]()
        for text in texts:
            for name in set(_RESPONSE_FILE.findall(text)) - seen:
                seen.add(name)
                if os.path.isfile(file := self._build / name):
                    texts.append(os.fsdecode(file.read_bytes()))
        return " ".join(texts)


def _unescaped(text: str) -> str:
    return re.sub(r"\$([$ :])", r"\1", text)
