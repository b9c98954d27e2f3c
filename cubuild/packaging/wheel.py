"""Makes a wheel of each Python module: one package, with the libraries and data that it loads."""

import base64
import csv
import io
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.version import InvalidVersion, Version

from cubuild.backends.make.secret_filter import SecretFilter
from cubuild.packaging.model import NO_VERSION, Files, Release
from cubuild.packaging.wheel_code import WheelCode, isolate_code
from cubuild.plan.model import Product
from cubuild.project.model import Project
from cubuild.targets.model import PYTHON_HEADERS
from cubuild.targets.resolve import HOST
from cubuild.util.archive import file_digests
from cubuild.util.cpus import CPUS
from cubuild.util.errors import InputError, Problem
from cubuild.util.graph import reachable
from cubuild.util.reporter import Reporter

_GENERATED_LIBRARY = "_native.so"  # where codegen/python/runtime.py looks
_HEADER_FOLDER = re.compile(r"python3\.(\d+)([a-z]*)")  # with the ABI's flags, as in python3.6m


def check_wheels(project: Project) -> None:
    listed = project.file.package.artifacts or project.file.artifacts
    if not any(project.file.artifacts[name].traits.is_python for name in listed):
        message = "a wheel holds a Python module, and none is among the artifacts to be packaged"
        raise InputError(Problem(message, "add an artifact of the kind python"))
    _project_version(project)


def wheels(release: Release, reporter: Reporter) -> Iterator[tuple[str, Files]]:
    """Yield each wheel's file name and its files, with the metadata last."""
    modules = [each.product for each in release.shipped if each.product.traits.is_python]
    if not modules:
        message = f"no Python module is built for {release.label}"
        raise InputError(Problem(message, "choose another target or format"))
    target, version = release.toolchain.target, _wheel_version(release)
    # It needs the target's CUDA libraries, so it is no manylinux wheel.
    platform = f"linux_{'armv7l' if target.cpu == 'arm' else target.cpu}"
    data = {module.output.path: _data(release, module, reporter) for module in modules}
    code = isolate_code(release, data, reporter)
    for module in modules:
        name, is_extension = module.artifact, _is_extension(release, module)
        tag, library = (
            _extension_names(release) if is_extension else ("py3-none", _GENERATED_LIBRARY)
        )
        held = _package_files(release, module, library, data[module.output.path], code)
        files = {f"{name}/{path}": file for path, file in held}
        stem = f"{_distribution(name)}-{version}"
        metadata = _metadata(release, name, version, f"{tag}-{platform}", is_extension)
        files |= {f"{stem}.dist-info/{path}": file for path, file in metadata.items()}
        record = f"{stem}.dist-info/RECORD"
        yield f"{stem}-{tag}-{platform}.whl", {**files, record: _record(files, record)}


def _is_extension(release: Release, module: Product) -> bool:
    return bool(release.project.file.artifacts[module.artifact].sources)


def _distribution(module: str) -> str:
    """Return the module's name as a distribution's, which cannot start or end with `_`."""
    return re.sub("_+", "_", module.strip("_")).lower()


def _project_version(project: Project) -> Version:
    try:
        return Version(project.version or NO_VERSION)
    except InvalidVersion:
        message = f"a wheel cannot have the version '{project.version}'"
        remedy = "write it like 1.2.0 or 1.2.0rc1"
        raise InputError(Problem(message, remedy, project.locate("version"))) from None


def _wheel_version(release: Release) -> Version:
    """Add the target's name, since the tags do not tell one JetPack from another."""
    version = _project_version(release.project)
    variant = re.findall("[A-Za-z0-9]+", release.variant) if release.variant != HOST else []
    local = ".".join(filter(None, (version.local, *variant)))
    return Version(f"{version.public}+{local}") if local else version


def _extension_names(release: Release) -> tuple[str, str]:
    """Return the wheel's Python and ABI tags, and the file name that only that Python loads."""
    folders = release.toolchain.libraries[PYTHON_HEADERS].include_dirs
    if not (found := next(filter(None, (_HEADER_FOLDER.fullmatch(f.name) for f in folders)), None)):
        message = "the folder of Python's headers does not tell its version"
        raise InputError(Problem(message, "use an installed Python, with include/python3.X"))
    abi, multiarch = f"3{found[1]}{found[2]}", CPUS[release.toolchain.target.cpu].multiarch
    return f"cp3{found[1]}-cp{abi}", f"__init__.cpython-{abi}-{multiarch}.so"


def _data(release: Release, module: Product, reporter: Reporter) -> list[str]:
    artifacts, files = release.project.file.artifacts, release.files
    used = reachable([module.artifact], lambda n: (u for u in artifacts[n].uses if u in artifacts))
    copies = (c for each in release.products if each.artifact in used for c in each.data)
    secrets = SecretFilter(release.project, reporter, used)  # another artifact may have named one
    return [c.output.path for c in copies if c.output.path in files and secrets.allows_release(c)]


def _package_files(
    release: Release, module: Product, library: str, data: list[str], code: WheelCode
) -> list[tuple[str, Path | bytes]]:
    """Return the package's files. Libraries and weights are found beside the native code."""
    origins = {library: module.output.path}
    for path in (*code.libraries[module.output.path], *data):
        inside = re.sub(rf"^(bin|lib/{module.artifact}|lib)/", "", path)
        if origins.setdefault(inside, path) != path:
            message = f"in the wheel, {path} and {origins[inside]} would both be {inside}"
            raise InputError(Problem(message, "rename the data file"))
    files: dict[str, Path | bytes] = {}
    for inside, path in origins.items():
        files[inside] = code.edited.get(path, release.files[path])
        if path in code.forwarders and inside != library:
            files[code.names[inside]], files[inside] = files[inside], code.forwarders[path]
    return sorted(files.items())


def _metadata(release: Release, name: str, version: Version, tag: str, is_extension: bool) -> Files:
    fields = {
        "Metadata-Version": "2.1",
        "Name": _distribution(name),
        "Version": str(version),
        "Summary": release.description,
        "License": release.project.file.package.license,
        "Requires-Python": None if is_extension else ">=3.6",
        "Requires-Dist": None if is_extension else "numpy",
    }
    wheel = {"Wheel-Version": "1.0", "Generator": "cubuild", "Root-Is-Purelib": "false", "Tag": tag}
    headers = {
        file: "".join(f"{key}: {value}\n" for key, value in content.items() if value).encode()
        for file, content in (("METADATA", fields), ("WHEEL", wheel))
    }
    conan = release.toolchain.conan
    licenses = (path for path in (conan.licenses if conan else ()) if path in release.files)
    return {
        **{posixpath.join("licenses", path): release.files[path] for path in licenses},
        **headers,
    }


def _record(files: Files, own_path: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for path, digest in file_digests(files).items():
        file = files[path]
        encoded = base64.urlsafe_b64encode(bytes.fromhex(digest)).rstrip(b"=").decode()
        size = len(file) if isinstance(file, bytes) else file.stat().st_size
        rows.writerow((path, f"sha256={encoded}", size))
    rows.writerow((own_path, "", ""))
    return text.getvalue().encode()
