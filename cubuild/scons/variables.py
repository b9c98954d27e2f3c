"""Reads construction variables as the keys of an artifact."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from msgspec import inspect
from SCons.Defaults import processDefines
from SCons.Scanner import FindPathDirs
from SCons.Util import flatten

from cubuild.project.decode import ModelDecoder
from cubuild.project.model import Artifact
from cubuild.project.yaml_parser import parse_yaml
from cubuild.scons.session import SESSION_KEY, SconsSession
from cubuild.toolchain.environment import compiler_environment
from cubuild.util.errors import InputError

# How a string had to be written to get through SCons's shell. Neither is a useful macro as it is.
_SHELL_STRING = re.compile(r"""\\"(.*)\\"|'"(.*)"\'""")


@dataclass(frozen=True)
class Variables:
    """An environment as one action sees it."""

    env: Any
    targets: Sequence[Any]
    sources: Sequence[Any]

    @property
    def session(self) -> SconsSession:
        return cast(SconsSession, self.env[SESSION_KEY])

    @property
    def environ(self) -> dict[str, str]:
        # SCons allows a list for a search path.
        given = {k: os.pathsep.join(map(str, flatten(v))) for k, v in self.env["ENV"].items()}
        session = self.session
        return compiler_environment(given, session.target, session.top, session.settings.home)

    def words(self, text: str) -> tuple[str, ...]:
        lines = self.env.subst_list(text, target=self.targets, source=self.sources)
        return tuple(str(word) for line in lines for word in line)

    def flags(self, text: str) -> tuple[str, ...]:
        return tuple(piece for word in self.words(text) for piece in _unquoted(word))

    def folders(self, variable: str) -> tuple[str, ...]:
        """Return the folders of a search path, and for a VariantDir also its source folder."""
        find = FindPathDirs(variable)
        folders = find(self.env, self.targets[0].cwd, self.targets, self.sources)
        both = (each for folder in folders for each in (folder, folder.srcnode()))
        return tuple(dict.fromkeys(each.path for each in both))

    def defines(self) -> list[str]:
        def expanded(text: str) -> str:
            return str(self.env.subst(text, 1, self.targets, self.sources)).replace("$$", "$")

        defines = processDefines(self.env.get("CPPDEFINES") or [])
        pairs = (expanded(each).partition("=") for each in defines)
        return [name + equals + _plain_string(value) for name, equals, value in pairs if name]


def path_of(node: Any) -> str:
    return str(node.rfile())


def uses_of(env: Any) -> list[str]:
    return [name for each in flatten(env.get("CUBUILD_USES") or []) for name in str(each).split()]


def read_artifact(keys: Mapping[str, object]) -> Artifact:
    """Validate and normalise the keys as if they stood in a project file."""
    return _read(json.dumps({"sources": "any.cu", **keys}, ensure_ascii=False, default=str))


@cache
def _read(text: str) -> Artifact:
    reader, node = ModelDecoder(""), parse_yaml(text.encode(), "a construction variable")
    assert node
    artifact: Artifact = reader.read(node, inspect.type_info(Artifact))
    if reader.problems:
        raise InputError(*(replace(problem, position=None) for problem in reader.problems))
    return artifact


def _plain_string(value: str) -> str:
    quoted = _SHELL_STRING.fullmatch(value)
    return f'"{quoted[1] or quoted[2] or ""}"' if quoted else value


def _unquoted(word: str) -> list[str]:
    """Undo the user's shell quoting. SCons itself quotes only a flag that holds a space."""
    if " " in word or "\t" in word:
        return [word]
    try:
        return shlex.split(word)
    except ValueError:  # a lone quote is part of a name
        return [word]
