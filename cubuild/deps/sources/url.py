"""An archive that the project file names, with its hash."""

from urllib.parse import unquote, urlsplit

from cubuild.deps.download import local_path, shown, size_of
from cubuild.deps.sources.mirrors import Site
from cubuild.deps.sources.model import Address, Pin, Request
from cubuild.deps.sources.refusals import checked_pin


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


class Url:
    """The address stays in the project file, so it must be announced before a pin is located."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._urls: dict[str, str] = {}

    def announce(self, url: str, sha256: str) -> None:
        self._urls[sha256] = url

    def solve(self, request: Request) -> tuple[Pin, ...]:
        name, sha256 = request.specs[0], request.variant
        size = size_of(self._address(request.repository))
        fields = {"package": name, "version": "", "file": name, "sha256": sha256, "size": size}
        return (checked_pin(shown(request.repository), source="url", **fields),)

    def locate(self, pin: Pin) -> Address:
        return self._address(self._urls.get(pin.sha256) or pin.name)

    def _address(self, url: str) -> Address:
        if self._site.base and not local_path(url):
            return self._site.address(file_name(url))
        return Address(url, self._site.verify, remedy=self._site.remedy)
