"""A fetched toolkit has what an installed one has, or the error names a `uses` entry for it."""

import re

import pytest

from tests.helpers import cubuild, run
from tests.rigs.emulated import emulated, project

IN_EVERY_TOOLKIT = """
    #include <cuda_occupancy.h>
    #include <cuda_profiler_api.h>
    #include <cudaProfiler.h>
    #include <nv_decode.h>
    int main() { return cudaProfilerStart(); }
"""
SMALL_LIBRARIES = """
    #include <cstdio>
    #include <nvFatbin.h>
    #include <nvToolsExt.h>
    #include <nvjpeg.h>
    int main() {
        unsigned fatbin = 0, minor = 0;
        int jpeg = 0;
        nvtxRangePushA("main");
        nvFatbinVersion(&fatbin, &minor);
        nvjpegGetProperty(MAJOR_VERSION, &jpeg);
        std::printf("%u %d", fatbin, jpeg);
    }
"""
DRIVER = "#include <cuda.h>\n#include <nvml.h>\nint main() { return cuInit(0) + nvmlInit(); }"


def following_hints(root, target):
    """Build, adding to `uses` what each failure names. Return what was added."""
    uses = []
    while (done := cubuild("cross", "-t", target, cwd=root, status=None)).returncode:
        hint = re.search(r"add `uses: \[(.*)\]`", done.stderr)
        assert hint and hint[1] not in uses, done.stderr
        uses.append(hint[1])
        project(root, ", ".join(uses), {})
    return uses


@pytest.mark.parametrize("target", ["orin-jp6.2", "thor-jp7.0"])
def test_the_profiler_header_needs_no_uses(target, tmp_path):
    assert not following_hints(project(tmp_path, "", {"a.cpp": IN_EVERY_TOOLKIT}), target)


@pytest.mark.parametrize(("target", "printed"), [("orin-jp6.2", "12 12"), ("thor-jp7.0", "13 13")])
def test_the_hints_for_small_libraries_work(target, printed, tmp_path):
    uses = following_hints(project(tmp_path, "", {"a.cpp": SMALL_LIBRARIES}), target)
    assert uses == ["nvfatbin", "nvtx", "nvjpeg"]
    assert emulated(tmp_path, target, *uses) == printed


@pytest.mark.parametrize("target", ["orin-jp6.2", "thor-jp7.0"])
def test_libnvvm_is_found_under_emulation_and_in_the_targets_toolkit(target, tmp_path):
    source = "#include <nvvm.h>\nint main() { int a, b; return nvvmVersion(&a, &b); }"
    cubuild("run", "-t", target, cwd=project(tmp_path, "nvvm", {"a.c": source}))
    dynamic = run("readelf", "-d", tmp_path / f"build/{target}/bin/app").stdout
    assert "/usr/local/cuda/nvvm/lib64" in dynamic


def test_nvml_is_linked_through_a_stub_that_stays_behind(tmp_path):
    assert following_hints(project(tmp_path, "cuda", {"a.c": DRIVER}), "jetson") == ["nvml", "cuda"]
    assert "[libnvidia-ml.so.1]" in run("readelf", "-d", tmp_path / "build/jetson/bin/app").stdout
    assert not list(tmp_path.glob("build/jetson/lib/*"))


def test_env_leads_make_to_every_fetched_library(tmp_path, host_toolchain):
    files = {"a.cpp": SMALL_LIBRARIES}
    root = project(tmp_path / "p", "nvfatbin, nvtx, nvjpeg", files)
    driver = project(tmp_path / "q", "cuda, nvml", {"a.c": DRIVER})
    for each in (root, driver):
        cubuild("fetch", "-t", "host", cwd=each)
        cubuild("bundle", "-o", "b.tar.gz", cwd=each)
        run("tar", "xf", "b.tar.gz", cwd=each)
    settings = cubuild("env", cwd=root).stdout
    said = run("sh", "-ec", f"{settings}\nmake -C p >&2\np/bin/app", cwd=root).stdout
    assert said.split() == [host_toolchain.nvcc_version.partition(".")[0]] * 2
    run("sh", "-ec", f"{settings}\nmake -C p", cwd=driver)
    assert "[libnvidia-ml.so.1]" in run("readelf", "-d", driver / "p/bin/app").stdout
