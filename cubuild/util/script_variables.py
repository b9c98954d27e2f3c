"""Finds the environment variables that scripts may read, which no trace shows.

A use of the environment may read any, unless it looks up a literal name or hands it to a child.
"""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cubuild.util.environment import ANY_VARIABLE
from cubuild.util.scripts import SETTINGS_BYTES, TEMPLATE_BYTES

COMMENT = re.compile(r"(?:^|\s)#(?!!).*")
# Each language has its own way to ask for a variable, so any word that looks like one counts.
VARIABLE_LOOKUP = re.compile(
    r"(?:\$(?:ENV\.?|env:)?[{(]?|\b(?i:(?:get)?env\w*)(?:\.get)?\W{1,3})([A-Za-z]\w*)"
)

_CAPITALS = re.compile(r"\b[A-Z][A-Z0-9_]*\b")
_SHELL_USE = re.compile(
    r"\$\{!\w+[*@]?(?![\w\[])|\beval\b.*\\\$|\bprintenv\b(?! +\w)|\bcompgen -[ev]"
    r"|(?:^|[\s;&|`/'\"])(?:env|set|export|declare)(?: +-[0px]+)* *\|(?!\|)"
    r"(?![\w|-]+\))"  # but not a pattern of `case`
    r"|(?:^|[;&|`]|\$\() *(?:env(?: +-0)?|(?:export|declare) +-[px]+|(?<=\()set) *(?:[>)`;|]|$)",
    re.MULTILINE,
)
_USE = re.compile(
    r"\b(?:environb?|ENVIRON|process\.env)\b|\bgetenvb?\(|\bos\.getenv\b|%ENV\b|\bENV[\[({]"
    r"|(?<![$\w])ENV\.\w|= ENV\b"
)
_HARMLESS_USE = re.compile(
    r"\b(?:os\.)?(?:environ|getenv|ENV(?:IRON)?|process\.env)(?:\.(?:get|fetch|\w+\?))?"
    r"""(?:\{\s*["']?\w*["']?\s*\}|[\[(]\s*\\?["']\w+\\?["']\s*[\]),])"""
    r"""|\bprocess\.env\.\w+\b(?!\()|["']\w+["'] (?:not )?in (?:os\.environ|ENVIRON)\b"""
    r"|\benv: *(?:\{ *\.\.\.)?process\.env\b|\bimport environ\b(?! as)"
    r"|\*\* *environ;|\b(?:exec|posix_spawn)\w*\(.*\benviron\)"
)
_OF_PYTHON = ("environ", "environb", "getenv", "getenvb")
_LOOKUPS = ("get", "pop", "setdefault", "__getitem__", "__contains__")
_COPIES = ("dict", "copy", "deepcopy")
_STARTS_CHILD = re.compile(
    r"run|call|check_(call|output)|Popen|(exec|spawn)[lv]p?e|posix_spawnp?|create_subprocess_\w+"
)

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def variables_used_by(code: Sequence[str], data: Iterable[Path]) -> set[str]:
    """`data` holds the other files that the code read, such as templates and settings."""
    names = variables_read_by(code)
    for text in code:
        names.update(_CAPITALS.findall(text), VARIABLE_LOOKUP.findall(text))
    for file in data:
        if file.stat().st_size <= TEMPLATE_BYTES:
            text = os.fsdecode(file.read_bytes())
            names.update(VARIABLE_LOOKUP.findall(text) if "\0" not in text else ())
            names.update(_CAPITALS.findall(text) if len(text) <= SETTINGS_BYTES else ())
    return names


def variables_read_by(code: Iterable[str]) -> set[str]:
    """Return the names that Python code looks up, and `ANY_VARIABLE` if a text may read others."""
    modules, names = [], set()
    for text in code:
        if module := _parsed(text):
            modules.append(module)
            constants = (each.value for each in ast.walk(module) if isinstance(each, ast.Constant))
            is_open = any(_SHELL_USE.search(each) for each in constants if isinstance(each, str))
        else:
            rest = _HARMLESS_USE.sub("_", COMMENT.sub("", text))
            is_open = bool(_SHELL_USE.search(rest) or _USE.search(rest))
        names.update([ANY_VARIABLE] if is_open else [])
    return names | _PythonUses(modules).variables()


def _parsed(text: str) -> ast.Module | None:
    """A line of another language may be valid Python too, but it imports nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            is_python = re.search(r"import|\bdef \w+\(.*\).*:", text)
            return ast.parse(text.removeprefix("\ufeff")) if is_python else None
    except (SyntaxError, ValueError, RecursionError):
        return None


class _PythonUses:
    """Follows the environment through copies, other names, parameters and results."""

    def __init__(self, modules: list[ast.Module]) -> None:
        self._parents: dict[ast.AST, ast.AST] = {}
        self._modules: dict[ast.AST, ast.Module] = {}
        self._named: dict[str, list[ast.AST]] = {}
        for module in modules:
            for node in ast.walk(module):
                self._modules[node] = module
                self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
                self._named.setdefault(_name_of(node), []).append(node)

    def variables(self) -> set[str]:
        pending = [node for name in _OF_PYTHON for node in self._named.get(name, ())]
        seen, names = set(pending), set()
        while pending:
            for each in self._follow(pending.pop()):
                if isinstance(each, str):
                    names.add(each)
                elif each not in seen:
                    seen.add(each)
                    pending.append(each)
        return names

    def _follow(self, node: ast.AST) -> Iterable[ast.AST | str]:
        """Return the variables that this use reads, and the nodes to which it passes them all."""
        if isinstance(node, ast.alias):
            return self._uses(node.asname or node.name, node)
        if not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            return []
        match parent := self._parents[node]:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(attr="update"):
                return []
            case ast.Expr() | ast.If() | ast.UnaryOp() | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return []
            case ast.Subscript(slice=key) | ast.Compare(left=key, ops=[ast.In() | ast.NotIn()]):
                return [_literal(key)]
            case ast.Attribute(attr=method) if method in (*_LOOKUPS, "copy"):
                return [parent]
            case ast.Call(func=function, args=[key, *_]) if function is node:
                return [] if isinstance(self._parents[parent], ast.Expr) else [_literal(key)]
            case ast.Call(func=function) if function is node:
                return [parent]
            case ast.Call() | ast.keyword():
                return self._passed(node)
            case ast.Dict(keys=keys, values=values) if (None, node) in zip(
                keys, values, strict=True
            ):
                return [parent]
            case ast.BinOp(op=ast.BitOr()) | ast.BoolOp() | ast.IfExp():
                return [parent]
        return self._stored(node, parent)

    def _stored(self, node: ast.AST, parent: ast.AST) -> Iterable[ast.AST | str]:
        match parent:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if _name_of(target):
                return self._uses(_name_of(target), node)
            case ast.Return():
                while not isinstance(parent, _Function | ast.Module):
                    parent = self._parents[parent]
                users = (self._parents[each] for each in self._uses(_name_of(parent), node))
                return [each if isinstance(each, ast.Call) else ANY_VARIABLE for each in users]
        return [ANY_VARIABLE]

    def _passed(self, node: ast.expr) -> Iterator[ast.AST | str]:
        parent = self._parents[node]
        call = self._parents[parent] if isinstance(parent, ast.keyword) else parent
        name = _name_of(call.func) if isinstance(call, ast.Call) else ""
        own = [each for each in self._named.get(name, ()) if name and isinstance(each, _Function)]
        for function in own:
            parameters = [each.arg for each in function.args.args if each.arg != "self"]
            given = dict(zip(getattr(call, "args", ()), parameters, strict=False))
            parameter = parent.arg if isinstance(parent, ast.keyword) else given.get(node)
            if parameter in (*parameters, *(each.arg for each in function.args.kwonlyargs)):
                yield from (each for each in ast.walk(function) if _name_of(each) == parameter)
            elif not _STARTS_CHILD.fullmatch(name):
                yield ANY_VARIABLE
        if not (own or _STARTS_CHILD.fullmatch(name)):
            yield call if name in _COPIES else ANY_VARIABLE

    def _uses(self, name: str, origin: ast.AST) -> list[ast.AST]:
        """Another module reaches a name only as an attribute, or by importing it."""
        stars = self._named.get("*", ())
        near = {self._modules[each] for each in (origin, *stars)}
        found = (each for each in self._named.get(name, ()) if not isinstance(each, _Function))
        return [n for n in found if not isinstance(n, ast.Name) or self._modules[n] in near]


def _name_of(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
            return name
    return node.name if isinstance(node, _Function) else ""


def _literal(node: ast.expr) -> str:
    is_literal = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return str(ast.literal_eval(node)) if is_literal else ANY_VARIABLE
