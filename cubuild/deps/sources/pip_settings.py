"""The user's pip settings, as pip reports them."""

import ast
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from cubuild.base.errors import Problem, UnavailableError
from cubuild.base.process import run
from cubuild.deps.sources.mirrors import as_url, trusted_certificates, variable_of
from cubuild.deps.sources.model import Address

_SECTIONS = ("global", "install", "download", ":env:")  # later ones win


@dataclass(frozen=True, repr=False)
class PipSettings:
    values: Mapping[str, str]
    verify: bool | str = True

    @property
    def indexes(self) -> list[str]:
        if self.values.get("no-index", "").lower() in ("y", "yes", "t", "true", "on", "1"):
            return []
        main = self.values.get("index-url") or "https://pypi.org/simple"
        return [as_url(each) for each in (main, *self._words("extra-index-url"))]

    @property
    def link_pages(self) -> list[str]:
        return [as_url(each) for each in self._words("find-links")]

    def address(self, url: str) -> Address:
        """An index's login also serves the files on its host, and no others."""
        parts = urlsplit(url)
        for index in map(urlsplit, (*self.indexes, *self.link_pages)):
            if (index.scheme, index.netloc.rpartition("@")[2]) == (parts.scheme, parts.netloc):
                parts = parts._replace(netloc=index.netloc)
        trusted = {parts.hostname, parts.netloc.rpartition("@")[2]} & {*self._words("trusted-host")}
        return Address(
            parts.geturl() if parts.netloc else url,
            verify=False if trusted else self._file("cert") or self.verify,
            client_cert=self._file("client-cert"),
            proxy=self.values.get("proxy"),
        )

    def _words(self, name: str) -> list[str]:
        return self.values.get(name, "").split()

    def _file(self, name: str) -> str | None:
        return os.path.expanduser(self.values.get(name, "")) or None


def ask_pip(environ: Mapping[str, str]) -> PipSettings:
    # Started outside the project, where a pip.py would be taken for the module.
    argv = [sys.executable, "-m", "pip", "config", "list"]
    answer = run(argv, env=environ, cwd=Path(sys.prefix), timeout=120)
    if answer.status:
        reason = (answer.stderr or answer.stdout).strip().partition("\n")[0]
        message = f"pip cannot report its settings: {reason}"
        raise UnavailableError(Problem(message, "mend what `python -m pip config list` reports"))
    lines = [line.partition("=") for line in answer.stdout.splitlines()]
    values = {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in _SECTIONS
        for key, _, value in lines
        if key.startswith(f"{section}.")
    }
    if mirror := environ.get(variable_of("pypi")):
        values |= {"index-url": mirror.strip(), "extra-index-url": "", "no-index": ""}
    return PipSettings(values, trusted_certificates(environ))
