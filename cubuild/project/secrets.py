"""Recognises private keys, env files and other credentials, by name, link or content."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from io import BufferedReader
from pathlib import Path
from typing import Any

from cubuild import __version__
from cubuild.project.model import PROJECT_FILE
from cubuild.project.secret_archives import UnsearchableError, unpack
from cubuild.project.secret_content import as_ascii, content_reason
from cubuild.util.fingerprint import COARSE_TICK_NS, fingerprint_of
from cubuild.util.hashing import digest_of
from cubuild.util.ledger import STATE_FOLDER

_BACKUP_ENDING = r"(\.(bak|backup|old|orig|save|local|txt|sw[a-p]|\d+)|[~#]| (- )?copy| \(?\d+\)?)*"
_NAME = re.compile(
    r"(\.env([._-].*)?|(_|dot\.?)env|\.secrets|private[_-]?key"
    r"|(.*\.)?env\.(local|dev(elopment)?|prod(uction)?|staging|test|list)"
    r"|.*\.env|\.envrc|\.flaskenv|[._]netrc|\.git-credentials|\.pgpass|\.pypirc"
    r"|\.npmrc|\.htpasswd|\.my\.cnf|\.s3cfg|\.dockercfg|\.vault-token|secring\.gpg"
    rf"|.*\.(key_secret|p8|p12|pfx|ppk|jks|keystore|kdbx)|{re.escape(PROJECT_FILE)}){_BACKUP_ENDING}",
    re.IGNORECASE | re.DOTALL,
)
# Public keys have these names too, and so do larger files such as meshes and slides.
_KEY_NAME = re.compile(
    rf"(?is)(id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.*\.(key|priv)|.*private[_-]?key){_BACKUP_ENDING}"
)
# Nothing but its name tells a key of bare digits from a public one or a checksum.
_BARE_KEY_NAME = re.compile(
    r"(?is)(?!.*pub(?!.*priv)|.*\.sha\d+$).*(priv(ate)?|secret|(?<![a-z])psk|key)(?![a-z])"
)
_BARE_KEY = re.compile(rb"\s*([A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{86}==|[0-9A-Fa-f]{64})\s*")
# Code and data may have these names too, so the content must be variables.
_ENV = r"(dot)?env(iron(ment)?)?(s|file|var(iable)?s?)?"
_ENV_NAME = re.compile(rf"(?is)(.*[._-])?{_ENV}([._-].*)?")
# Under a vaguer name, such as env_map.meta, nothing but numbers are a model's parameters.
_PLAIN_ENV_NAME = re.compile(r"(?is)(.*\.)?env(file|vars)?(\..*)?")
_SETS_NUMBER = re.compile(rb"[\w.]+\s*=\s*[-+.\deE]{1,12}(\s+#.*)?")
_VARIABLE = re.compile(rb"(export\s+|declare -x |(?i:set |\$env:))?[A-Za-z_][\w.]*\s*=|setenv \w")
# Scripts, code and settings assign too, so each of their lines must set the environment.
_OTHER_FORMAT = re.compile(
    r"(?is).*\.(\w{0,2}sh|bat|ps1|pyi?|m|r|jl|lua|[jt]s|[ch](pp)?|cc|cuh?|mk|cmake|ini|cfg|conf|toml"
    r"|dat|csv|hdr)"
)
_EXPORT = re.compile(rb"(export\s+|declare -x |(?i:set |\$env:))\w+=|([A-Z_][A-Z\d_]*|\w+_proxy)=")
_PARAMETER = re.compile(rb"\w+=[-+]?\d{1,3}(\.\d+)?$")  # of a simulated environment
_NO_STATEMENT = re.compile(rb"#|$|set [-+]|unset |source |\. |export [\w ]+$")
_LONG_VALUE = re.compile(rb"=(\"[^\"]*\"|'[^']*')|\\\r?\n")
_HEAD_BYTES = 4096
_KEY_BYTES = 1 << 14
_PEEKED_BYTES = 1 << 16  # enough for an installer's script
_PUBLIC_KEY = re.compile(
    rb"(?s)\s*(-+ ?BEGIN [A-Z0-9 ]*(PUBLIC KEY|CERTIFICATE)|(ssh|ecdsa)-\S+ AAAA)"
    rb"|\x30.{1,3}\x30[\x05-\x15]\x06[\x03-\x09].{3,19}\x03"  # in DER
)
_FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".git", ".hg", ".svn")
_REPOSITORY = "Git repository's"  # a bare one may have any name
_GIT_OBJECT = re.compile(r"(^|/)objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-\w+\.pack)$")
_REMEMBERED_BYTES = 1 << 20
_MAX_ENCODINGS = 8


class SecretDetector:
    """Paths are absolute, or relative to the project."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # Where the project itself lies says nothing about its files.
        self._above = {str(each) for top in (root, root.resolve()) for each in (top, *top.parents)}
        self._private_folder = cache(self._find_private_folder)

    def reason(self, path: str) -> str | None:
        """Return why a file counts as a secret, as the end of a sentence about it."""
        file = os.path.join(self._root, path)
        with open(file, "rb", _PEEKED_BYTES) as stream:
            assert isinstance(stream, BufferedReader)
            head = stream.read(_KEY_BYTES + 1)
            if reason := self._search(file, stream):
                return reason
        for name, is_folder in self.aliases(path):
            if is_folder:
                return f"lies in a {name} folder"
            if _NAME.fullmatch(name) or _looks_secret(name, head):
                return "may hold secrets" if name == os.path.basename(file) else f"links to {name}"
        return None

    def aliases(self, path: str) -> Iterator[tuple[str, bool]]:
        """Yield the names that links give a file, and (with True) its private folders."""
        file = os.path.join(self._root, path)
        for alias in _link_chain(file):
            folder, name = os.path.split(alias)
            yield name, False
            if private := self._private_folder(folder):
                yield private, True
        status = os.stat(file)
        if status.st_nlink > 1 and _identity(status) in self._named_secrets:
            yield self._named_secrets[_identity(status)], False

    def _search(self, file: str, stream: BufferedReader) -> str | None:
        """Search a large file only once, so that each run on a board need not read the weights."""
        state = fingerprint_of(file)
        if not state or state[2] < _REMEMBERED_BYTES or time.time_ns() - state[0] < COARSE_TICK_NS:
            return _stream_reason(stream, os.path.basename(file))
        marker = self._root / STATE_FOLDER / "searched" / digest_of(__version__, ascii(file), state)
        if marker.exists():
            return None
        if not (reason := _stream_reason(stream, os.path.basename(file))):
            with suppress(OSError):  # a project that was never built has no such folder
                marker.parent.mkdir(exist_ok=True)
                marker.touch()
        return reason

    @cached_property
    def _named_secrets(self) -> dict[tuple[int, int], str]:
        """Return the secrets in the project's top folder, which a hard link may point to."""
        files = (each for each in self._root.iterdir() if _NAME.fullmatch(each.name))
        return {_identity(each.stat()): each.name for each in files if each.is_file()}

    def _find_private_folder(self, folder: str) -> str | None:
        # git-annex keeps ordinary data as links into .git.
        if folder in self._above or Path(folder).match(".git/annex"):
            return None
        for alias in _link_chain(folder):
            parent, name = os.path.split(alias)
            if alias in self._above:
                return None
            if name in _FOLDERS:
                return name
            if os.path.isfile(f"{alias}/HEAD") and os.path.isdir(f"{alias}/objects"):
                return _REPOSITORY
            if parent != alias and (found := self._private_folder(parent)):
                return found
        return None


def _looks_secret(name: str, head: bytes) -> bool:
    """For the names that other files have too. `head` is longer than a key if the file is."""
    if _BARE_KEY_NAME.match(name) and _BARE_KEY.fullmatch(as_ascii(head)):
        return True
    may_be_key = len(head) <= _KEY_BYTES and _KEY_NAME.fullmatch(name)
    return bool(may_be_key and not _PUBLIC_KEY.match(as_ascii(head))) or _is_env_file(name, head)


def _is_env_file(name: str, head: bytes) -> bool:
    if not _ENV_NAME.fullmatch(name):
        return False
    lines = _LONG_VALUE.sub(b"=", as_ascii(head[:_HEAD_BYTES])).splitlines()
    if len(head) >= _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # it may be cut short
    statements = [line for line in map(bytes.strip, lines) if not _NO_STATEMENT.match(line)]
    if _OTHER_FORMAT.fullmatch(name):
        return all(map(_EXPORT.match, statements)) and not all(map(_PARAMETER.match, statements))
    if not _PLAIN_ENV_NAME.fullmatch(name) and all(map(_SETS_NUMBER.fullmatch, statements)):
        return False
    variable = _EXPORT if name.lower().endswith(".txt") else _VARIABLE
    return 2 * sum(bool(variable.match(line)) for line in statements) > len(statements)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _link_chain(path: str) -> list[str]:
    """Return the path, and each one that its symbolic links lead to in turn."""
    chain = [os.path.normpath(path)]
    while os.path.islink(path):
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.readlink(path))
        if (path := os.path.normpath(path)) in chain:
            break
        chain.append(path)
    return chain


def _encoded_reason(depth: int, file: Any) -> str | None:
    if depth > _MAX_ENCODINGS:
        raise UnsearchableError("its encodings are nested too deeply")
    return _stream_reason(BufferedReader(file), "", depth)


def _stream_reason(stream: BufferedReader, file_name: str, depth: int = 0) -> str | None:
    """Search a file, and each file inside it."""
    inner = ""
    try:
        for name, member in unpack(stream, file_name):
            name = name.replace("\\", "/")  # as PowerShell writes a zip
            *folders, base = name.split("/")
            is_private = any(folder in _FOLDERS for folder in folders) or _GIT_OBJECT.search(name)
            if is_private or _NAME.fullmatch(base):
                return f"holds {name}"
            if member and _looks_secret(os.path.basename(inner), member.peek()):
                return f"holds {inner}"
            if member and (reason := content_reason(member, partial(_encoded_reason, depth + 1))):
                return reason
            inner = name  # a name comes just before its content
    except UnsearchableError as error:
        return f"cannot be searched for secrets, since {error}"
    return None
