"""What the other recipes share. They hold no address or file name: cubuild resolves and fetches."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from conan import ConanFile
from conan.errors import ConanException, ConanInvalidConfiguration

required_conan_version = ">=2.8"

_CPUS = {"x86_64": "x86_64", "armv8": "aarch64"}
_DESCRIPTION = "cubuild.json"


class Shared(ConanFile):
    name = "cubuild-nvidia"
    version = "1.0"
    package_type = "python-require"
    license = "MIT"


class NvidiaPackage:
    """A recipe names its `library`, and the options are the keys of a target in cubuild.yaml."""

    license = "LicenseRef-NVIDIA"
    package_type = "shared-library"
    settings = "os", "arch"
    options = {  # noqa: RUF012
        "board": [None, "ANY"],
        "jetpack": [None, "ANY"],
        "cuda": [None, "ANY"],
        "packages": [None, "installed", "registries", "nvidia"],
    }

    def target(self):
        keys = {name: self.options.get_safe(name) for name in NvidiaPackage.options}
        return {name: str(value) for name, value in keys.items() if value}

    def requires_entry(self):
        return {self.library: str(self.version)}

    def validate(self):
        target, arch = self.target(), str(self.settings.arch)
        if self.settings.os != "Linux" or arch not in _CPUS:
            raise ConanInvalidConfiguration("only Linux on x86_64 or armv8 is served")
        # Otherwise the package id would not tell which build of the library this is.
        if "jetpack" not in target and "cuda" not in target:
            raise ConanInvalidConfiguration("set the option `cuda`, or `board` and `jetpack`")
        if "board" in target and arch != "armv8":
            raise ConanInvalidConfiguration(f"a board is armv8, and the profile has {arch}")

    def package_id(self):
        self.info.conf.pop("user.cubuild:target")  # one binary serves cubuild's profiles and others

    def package(self):
        target = self.target()
        if "board" not in target:
            target.setdefault("packages", "registries")
            if self.settings.arch != self.settings_build.arch:
                target["cpu"] = _CPUS[str(self.settings.arch)]
                target["sm"] = "90"  # a target must have one, and no package depends on it
        project = {
            "name": self.name,
            "artifacts": {"unused": {"kind": "static", "sources": "unused.cu"}},
            "requires": self.requires_entry(),
            "targets": {"package": target},
        }
        Path(self.build_folder, "cubuild.yaml").write_text(json.dumps(project), "utf-8")
        program = [sys.executable, "-m", "cubuild"] if find_spec("cubuild") else ["cubuild"]
        stage = ["conan", "stage", self.library, self.package_folder, "--target=package", "--json"]
        try:
            done = subprocess.run([*program, *stage], cwd=self.build_folder, capture_output=True)
        except FileNotFoundError:
            raise ConanException("making this package takes cubuild on PATH") from None
        if done.returncode:
            raise ConanException(done.stderr.decode(errors="replace"))
        Path(self.package_folder, _DESCRIPTION).write_bytes(done.stdout)

    def staged(self):
        return json.loads(Path(self.package_folder, _DESCRIPTION).read_bytes())

    def package_info(self):
        staged = self.staged()
        self.cpp_info.includedirs = staged["include_dirs"]
        self.cpp_info.libdirs = staged["library_dirs"]
        self.cpp_info.libs = staged["libs"]
        self.cpp_info.set_property("cubuild_library", self.library)
        if staged["stand_in"]:
            self.output.warning("this is a link-time stand-in: never copy it to the board")
