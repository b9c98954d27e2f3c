"""Finds the macros that a library's users are better off without, although its headers test them.

Such a macro would stop their compile, turn off their asserts or repeat the library's code. Each of
these is a smaller harm than a type whose layout differs.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from cubuild.cpp.conditions import Branch, BranchStack, ifndef_macro
from cubuild.cpp.directives import Directive, split_directives
from cubuild.util.graph import reachable

_Scope = Literal["file", "type", "function"]

_IMPLEMENTATION = re.compile(
    r"BUILDING_\w+|(?!(\w+_)?(USE|HAVE|WITH|ENABLE)_)\w+_(IMPL|IMPLEMENTATION|EXPORTS)"
)
_BODY = re.compile(r"\)\s*\{")
_DEFINITION = re.compile(rf'{_BODY.pattern}|\bextern\b(?!\s*")')
_ANY_CHOICE = re.compile(rf"{_BODY.pattern}|^#include|^#define \w+ \d")
_TYPE_HEAD = re.compile(r"(?s).*\b(struct|class|union|enum)\b(?!.*\)(\s|const|noexcept)*$)")
_NAMESPACE_HEAD = re.compile(r"(?s).*\b(namespace\b[\s\w:]*|extern\W*(C\W*)?)$")
_MEMBER = re.compile(r"\bvirtual\b|\(\s*\*\w+\)\s*\(|^\s*\w[^(]*(=|$)")
_TAKES_NO_ROOM = re.compile(r"\s*(\w+:\s*)?(static|constexpr|using|typedef|friend|noexcept)\b")
_DEVICE_CODE = re.compile(r"__(host|device|global|forceinline|constant)__|<<<")
_TYPE_OR_CONSTANT = re.compile(r"^[^(]*\b(typedef|using|struct|class|union|enum|const\w*\b[^(]*=)")
_VALUE_MACRO = re.compile(r"#define \w+ (?!inline|static)\w")
_BRACKETED = re.compile(r"(?<!<)<(?!<)[^<>]*>|\[[^][]*\]|\b(?:alignas|__attribute__) ?\([^()]*\)")
_MACRO = re.compile(r"\b[A-Z_][A-Z\d_]+\b")
_DEFINED_MACRO = re.compile(r"#define (\w+)")


class _Statement(NamedTuple):
    code: str
    scope: _Scope
    branches: tuple[Branch, ...]
    inner: tuple[Branch, ...]  # those that began in its own pair of braces
    negated: tuple[str | None, ...]  # for each branch, X if its group opens with `#ifndef X`

    def tests(self, name: str) -> bool:
        return any(name in branch.tested for branch in self.branches)

    def is_member_under(self, name: str) -> bool:
        return self.scope == "type" and any(name in branch.tested for branch in self.inner)

    def is_alternative_to(self, name: str) -> bool:
        """Return whether it is compiled without the macro."""
        return any(
            (each.directive.name in ("else", "elif")) != (negated == name)
            for each, negated in zip(self.branches, self.negated, strict=True)
            if name in each.tested
        )

    @property
    def may_declare_type(self) -> bool:
        is_include = self.code.startswith('#include "')
        is_declaration = not self.code.startswith("#") and _TYPE_OR_CONSTANT.search(self.code)
        is_base_class = self.code.lstrip().startswith((": ", ", "))
        return self.scope == "file" and bool(is_include or is_declaration or is_base_class)


class MacroPrivacy:
    def __init__(self, headers: Sequence[bytes], only_for_cuda: Collection[str]) -> None:
        self._headers, self._only_for_cuda = headers, only_for_cuda
        self._statements = cache(lambda text: list(_statements(text)))

    def is_private(self, name: str) -> bool:
        if self._members_under(name):
            return False
        if name == "NDEBUG":
            return not any(map(self._decides_type, reachable([name], self._defined_under)))
        outer = [each for each in self._guarded(name) if not each.is_member_under(name)]
        host_code = [each.code for each in outer if not _DEVICE_CODE.search(each.code)]
        needs_nvcc = name in self._only_for_cuda and len(host_code) < len(outer)
        patterns = _TYPE_OR_CONSTANT, _VALUE_MACRO
        if needs_nvcc and not any(p.search(code) for p in patterns for code in host_code):
            return True
        without = [each for each in outer if each.is_alternative_to(name)]
        choice = _ANY_CHOICE if name.endswith("_IMPL") else _BODY
        if any(each.may_declare_type or choice.search(each.code) for each in without):
            return False
        repeats = (e.code.startswith("#include") or _DEFINITION.search(e.code) for e in outer)
        return bool(_IMPLEMENTATION.fullmatch(name)) and any(repeats)

    def guards_data_member(self, name: str) -> bool:
        return not all(_TAKES_NO_ROOM.match(each.code) for each in self._members_under(name))

    def changes_type(self, name: str) -> bool:
        """Return whether a type or a constant differs without it, also through other macros.

        One that exists only with the macro is the same for all who see it.
        """
        names = reachable([name], self._defined_under)
        return any(self._decides_type(each, must_differ=True) for each in names)

    def _members_under(self, name: str) -> list[_Statement]:
        guarded = self._guarded(name)
        return [e for e in guarded if e.is_member_under(name) and _MEMBER.search(e.code)]

    def _near(self, name: str) -> list[_Statement]:
        headers = (text for text in self._headers if name.encode() in text)
        return [each for text in headers for each in self._statements(text)]

    def _guarded(self, name: str) -> list[_Statement]:
        return [each for each in self._near(name) if each.tests(name)]

    def _defined_under(self, name: str) -> list[str]:
        """Return the macros whose definitions depend on this one."""
        found = (
            _DEFINED_MACRO.match(each.code)
            for each in self._near(name)
            if each.tests(name) or re.search(rf"\b{name}\b", each.code)
        )
        return [each[1] for each in found if each]

    def _decides_type(self, name: str, must_differ: bool = False) -> bool:
        for each in self._near(name):
            use = not each.code.startswith("#") and re.search(rf"\b{name}\b(\()?", each.code)
            is_chosen = each.is_alternative_to(name) if must_differ else each.tests(name)
            if (use or is_chosen) and each.may_declare_type:
                return True
            is_member = each.is_member_under(name) or (use and each.scope == "type")
            if is_member and (_MEMBER.search(each.code) or (use and use[1])):
                return True
        return False


def _statements(text: bytes) -> Iterator[_Statement]:
    branches, head = BranchStack(lambda _: None), ""
    braces: list[tuple[_Scope, int]] = []  # each with the number of branches that were open at it

    negated: list[str | None] = []

    def statement(code: str, scope: _Scope, outer: int) -> _Statement:
        every = tuple(branches.open)
        return _Statement(code, scope, every, every[outer:], tuple(negated))

    for piece in split_directives(text):
        if branches.update(piece):
            if isinstance(piece, Directive) and piece.name.startswith("if"):
                negated.append(ifndef_macro(piece))
            del negated[len(branches.open) :]
            continue
        if isinstance(piece, Directive):
            yield statement(f"#{piece.name} {piece.body}", "file", 0)
            continue
        for code, end in re.findall(r"([^{};]*)([{};]|\Z)", piece):
            code = _without_brackets(code)
            yield statement(code + end, *(braces[-1] if braces else ("file", 0)))
            head += code
            if end == "{":
                braces.append((_scope_after(head), len(branches.open)))
            elif end == "}":
                del braces[-1:]
            head = "" if end else head


def _without_brackets(code: str) -> str:
    """Drop the parentheses that make a variable look like a function, and a template's `class`."""
    count = 1
    while count:
        code, count = _BRACKETED.subn(
            lambda found: " ".join(("", *_MACRO.findall(found[0]), "")), code
        )
    return code


def _scope_after(head: str) -> _Scope:
    if _TYPE_HEAD.match(head):
        return "type"
    return "file" if _NAMESPACE_HEAD.match(head) else "function"
