"""Docker or Podman, through the Docker API."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from cubuild.base.causes import explain
from cubuild.base.errors import InputError, Problem, UnavailableError
from cubuild.base.settings import Settings

_CPUS = {"amd64": "x86_64", "arm64": "aarch64"}
_ARCHITECTURES = {cpu: name for name, cpu in _CPUS.items()}
_REFERENCE = re.compile(r"[A-Za-z0-9][\w.:/-]*(@sha256:[0-9a-f]{64})?", re.ASCII)
_GREETING_SECONDS = 10
_ANSWER_SECONDS = 600
_LINK_ERRORS = (DockerException, OSError, HTTPError)


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    digest: str  # the registry's if it came from one, else its id
    cpu: str


class Engine:
    """Connects, and asks once what kind of engine this is."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        environ = _with_address(settings.environ)
        self.address = environ.get("DOCKER_HOST") or "the default socket"
        try:
            self.api = docker.from_env(environment=environ, timeout=_GREETING_SECONDS).api
            self.api.timeout = _ANSWER_SECONDS
            info = self.api.info()
        except _LINK_ERRORS as error:
            raise UnavailableError(_unreachable(self.address, error)) from error
        options = " ".join(info.get("SecurityOptions") or ())
        self.cpu: str = _CPUS.get(info["Architecture"], info["Architecture"])
        self.rootless = "name=rootless" in options
        self.remaps_users = "name=userns" in options
        self.has_gpu_runtime = "nvidia" in (info.get("Runtimes") or ())

    @contextmanager
    def asking(self, doing: str, remedy: str = "check the engine's log") -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise UnavailableError(
                Problem(f"cannot {doing}: {error.explanation}", remedy)
            ) from error
        except _LINK_ERRORS as error:
            message = f"cannot {doing}: the engine at {self.address} stopped answering"
            raise UnavailableError(Problem(message, "start it again, then retry")) from error

    def find(self, name: str) -> Image | None:
        if not _REFERENCE.fullmatch(name) or ".." in name:
            remedy = "write it as [registry/]name[:tag]"
            raise InputError(Problem(f"{name!r} is not an image's name", remedy))
        with self.asking(f"look up the image {name}"):
            try:
                facts = self.api.inspect_image(name)
            except NotFound:
                return None
        known = (each.partition("@") for each in facts.get("RepoDigests") or ())
        wanted = _repository(name).removeprefix("docker.io/").removeprefix("library/")
        digests = [digest for place, _, digest in known if f"/{place}".endswith(f"/{wanted}")]
        digest = name.partition("@")[2] or next(iter(digests), facts["Id"])
        cpu = _CPUS.get(facts["Architecture"], facts["Architecture"])
        return Image(name, facts["Id"], digest, cpu)

    def pull(self, name: str, cpu: str, remedy: str) -> Image:
        if self._settings.offline:
            message = f"the engine does not have the image {name}"
            raise UnavailableError(Problem(message, "run once without --offline"))
        self._settings.reporter.status(f"pulling {name}")
        with self.asking(f"pull {name}", remedy):
            events = self.api.pull(name, stream=True, decode=True, platform=_platform(cpu))
            self._follow(events, f"pull {name}", remedy)
        return self._arrived(name)

    def find_or_pull_digest(self, name: str, digest: str, cpu: str, remedy: str) -> Image:
        """An image that never saw a registry is known by its id."""
        exact = f"{_repository(name)}@{digest}"
        image = self.find(exact) or self.find(digest) or self.pull(exact, cpu, remedy)
        return replace(image, name=name)

    def build(self, name: str, definition: str, base: Image) -> Image:
        self._settings.reporter.status(f"building the image {name} on {base.name}")
        doing, remedy = f"build an image on {base.name}", "use a base image that has apt, or make"
        with self.asking(doing, remedy):
            events = self.api.build(
                fileobj=io.BytesIO(definition.encode()),
                buildargs={"BASE": base.id},
                tag=name,
                platform=_platform(base.cpu),
                network_mode="none" if self._settings.offline else None,
                nocache=True,  # Podman's overlooks a base that differs only in its settings
                rm=True,
                forcerm=True,
                decode=True,
            )
            self._follow(events, doing, remedy)
        return self._arrived(name)

    def _follow(self, events: Iterable[Mapping[str, Any]], doing: str, remedy: str) -> None:
        log = []
        for event in events:
            if text := event.get("stream", "").rstrip():
                log.append(text)
                self._settings.reporter.detail(text)
            if error := event.get("error"):
                self._settings.reporter.output("\n".join(log[-20:]))
                problem = Problem(f"cannot {doing}: {error.strip()}", remedy)
                raise UnavailableError(*(explain("\n".join([*log, error])) or [problem]))

    def _arrived(self, name: str) -> Image:
        if image := self.find(name):
            return image
        raise UnavailableError(Problem(f"the engine did not keep the image {name}", "try again"))


def _repository(name: str) -> str:
    """An image's name with no tag or digest."""
    return re.sub(r":[^:/]*$", "", name.partition("@")[0])


def _platform(cpu: str) -> str:
    return f"linux/{_ARCHITECTURES.get(cpu, cpu)}"


def _with_address(environ: Mapping[str, str]) -> dict[str, str]:
    """Podman's socket, where the user has named none and there is no sign of Docker."""
    if environ.get("DOCKER_HOST") or environ.get("DOCKER_CONTEXT"):
        return dict(environ)
    folders = filter(None, (environ.get("XDG_RUNTIME_DIR"), "/run"))
    sockets = [Path(folder, "podman/podman.sock") for folder in folders]
    podman = next(filter(os.path.exists, sockets), None)
    if podman and not os.path.exists("/var/run/docker.sock"):
        return {**environ, "DOCKER_HOST": f"unix://{podman}"}
    return dict(environ)


def _unreachable(address: str, error: BaseException) -> Problem:
    root = error
    while inner := root.__cause__ or root.__context__:
        root = inner
    if isinstance(root, PermissionError):
        return Problem(
            f"you may not use the container engine at {address}",
            "join its group (`sudo usermod -aG docker $USER`, then log in again), or use "
            "rootless Podman",
        )
    reason = getattr(root, "strerror", None) or root
    return Problem(
        f"no container engine answers at {address} ({reason})",
        "install and start Docker, or Podman's socket (`systemctl --user start podman.socket`); "
        "DOCKER_HOST names another one. Plain `cubuild cross` needs no engine",
    )
