"""Programs start from the build folder as they are, wherever their libraries were found."""

import os

import pytest

from tests.helpers import copy_example, cubuild, run, write

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def no_help_for_the_loader(monkeypatch):
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    drivers = [each for each in folders if os.path.exists(f"{each}/libcuda.so.1")]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(drivers))


@pytest.mark.parametrize("name", ["matmul", "convolution"])
def test_a_library_gives_checked_results_with_no_path_of_this_machine(name, tmp_path):
    root = copy_example(name, tmp_path)
    cubuild("build", cwd=root)
    program = root / "build/host/bin" / name
    assert " 0 of " in f" {run(program).stdout}"
    assert "path: [$ORIGIN/../lib]" in run("readelf", "-d", program).stdout
    cubuild("inspect", program, "--target", "host")


def test_a_program_linked_to_the_drivers_stub_reaches_the_driver(tmp_path):
    source = (
        "#include <cuda.h>\nint main() { int n = 0; cuInit(0); cuDeviceGetCount(&n); return !n; }"
    )
    project = "name: p\nartifacts: {app: {kind: executable, sources: a.cpp, uses: cuda}}"
    cubuild("build", cwd=write(tmp_path, {"cubuild.yaml": project, "a.cpp": source}))
    run(tmp_path / "build/host/bin/app")
