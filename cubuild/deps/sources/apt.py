"""Debian repositories: NVIDIA's for Jetson, and its flat ones for servers.

A repository is `path suite`, or a lone path if it is flat. Specs are glob patterns for package
names. Dependencies are not followed: the tables name what a build needs.
"""

import gzip
import io
import posixpath
import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from cubuild.deps.download import LARGEST_INDEX
from cubuild.deps.sources.mirrors import Site
from cubuild.deps.sources.model import Address, Pin, Request
from cubuild.deps.sources.refusals import bad_index, checked_pin, no_such_version
from cubuild.targets.versions import satisfies

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_FIELDS = ["Package", "Version", "Architecture", "Filename", "SHA256", "Size"]

_Entry = Mapping[str, str]


class Apt:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[tuple[str, str], tuple[str, list[_Entry]]] = {}

    def solve(self, request: Request) -> tuple[Pin, ...]:
        """A library whose version is asked for gets the newest that all its packages have."""
        from debian.debian_support import Version

        index, entries = self._entries(request)
        offers = [_offers(spec, request, index, entries) for spec in request.specs]
        if request.versions or request.variant:
            shared = set.intersection(*({entry["Version"] for entry in each} for each in offers))
            if not shared:
                raise bad_index(index, f"no version is shared by {', '.join(request.specs)}")
            if not (fitting := {each for each in shared if satisfies(each, request.versions)}):
                raise no_such_version(offers[0][-1]["Package"], request, shared)
            offers = [[entry for entry in each if entry["Version"] in fitting] for each in offers]
        try:
            newest = [max(each, key=lambda entry: Version(entry["Version"])) for each in offers]
        except ValueError as error:
            raise bad_index(index, str(error)) from error
        return tuple(_pin(entry, request, index) for entry in newest)

    def locate(self, pin: Pin) -> Address:
        return self._site.address(pin.file)

    def _entries(self, request: Request) -> tuple[str, list[_Entry]]:
        key = request.repository, _ARCHITECTURES[request.cpu]
        if key not in self._known:
            path, _, suite = request.repository.partition(" ")
            folder = f"{path}/dists/{suite}/main/binary-{key[1]}" if suite else path
            index, content = self._site.index(f"{folder}/Packages.gz", f"{folder}/Packages")
            entries = parse_index(index, content)
            self._known[key] = index, [e for e in entries if e["Architecture"] in (key[1], "all")]
        return self._known[key]


def parse_index(index: str, content: bytes) -> list[_Entry]:
    from debian.deb822 import Deb822

    file = io.BytesIO(content)
    try:
        with gzip.open(file) if index.endswith(".gz") else file as stream:
            plain = stream.read(LARGEST_INDEX + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise bad_index(index, "it is damaged, or no package list") from error
    if len(plain) > LARGEST_INDEX:
        raise bad_index(index, f"it exceeds {LARGEST_INDEX >> 20} MB")
    text = io.StringIO(plain.decode(errors="replace"))
    paragraphs = Deb822.iter_paragraphs(text, _FIELDS, use_apt_pkg=False)
    return [{field: each.get(field, "") for field in _FIELDS} for each in paragraphs]


def _offers(spec: str, request: Request, index: str, entries: Sequence[_Entry]) -> list[_Entry]:
    named = [entry for entry in entries if fnmatchcase(entry["Package"], spec)]
    if found := [each for each in named if fnmatchcase(each["Version"], request.variant or "*")]:
        return found
    raise bad_index(index, f"it has no package {spec} {request.variant}".strip())


def _pin(entry: _Entry, request: Request, index: str) -> Pin:
    return checked_pin(
        index,
        source=request.source,
        package=entry["Package"],
        version=entry["Version"],
        file=f"{request.repository.partition(' ')[0]}/{posixpath.normpath(entry['Filename'])}",
        sha256=entry["SHA256"].lower(),
        size=entry["Size"],
    )
