"""NVIDIA's manifests of redistributable archives. A repository is `product/label`.

A spec is a component's name, or several between | where NVIDIA has renamed it.
"""

import json
from typing import Any

from cubuild.deps.sources.mirrors import Site
from cubuild.deps.sources.model import Address, Pin, Request
from cubuild.deps.sources.refusals import bad_index, checked_pin

# linux-aarch64 is Tegra, which is served from its apt repositories.
_PLATFORMS = {"x86_64": "linux-x86_64", "aarch64": "linux-sbsa"}


class Redist:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._known: dict[str, tuple[str, bytes]] = {}

    def solve(self, request: Request) -> tuple[Pin, ...]:
        product, _, label = request.repository.partition("/")
        path = f"{product}/redist/redistrib_{label}.json"
        if path not in self._known:
            self._known[path] = self._site.index(path)
        index, content = self._known[path]
        try:
            manifest = json.loads(content)
            return tuple(_pin(manifest, spec, product, request, index) for spec in request.specs)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise bad_index(index, "it is not one of NVIDIA's manifests") from error

    def locate(self, pin: Pin) -> Address:
        return self._site.address(pin.file)


def _pin(manifest: Any, spec: str, product: str, request: Request, index: str) -> Pin:
    name = next((name for name in spec.split("|") if name in manifest), spec)
    platform = _PLATFORMS[request.cpu]
    archive = manifest.get(name, {}).get(platform, {})
    archive = archive.get(request.variant) if request.variant else archive
    if not archive:
        raise bad_index(index, f"it has no {name} for {platform} {request.variant}".strip())
    return checked_pin(
        index,
        source="redist",
        package=name,
        version=manifest[name]["version"],
        file=f"{product}/redist/{archive['relative_path']}",
        sha256=archive["sha256"],
        size=archive["size"],
    )
