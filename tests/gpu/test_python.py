import pytest

from tests.helpers import cubuild
from tests.rigs.entry_points import functions
from tests.rigs.packages import packaged
from tests.rigs.pythons import installed, module_project, output_of

pytestmark = pytest.mark.gpu

KERNEL = """
#include <cstdlib>
static __global__ void square(float *x) { x[threadIdx.x] *= x[threadIdx.x]; }
"""
SQUARES = """float *gpu; cudaMalloc(&gpu, 24); cudaMemcpy(gpu, x, 24, cudaMemcpyHostToDevice);
    square<<<1, threads>>>(gpu);
    cudaMemcpy(y, gpu, 24, cudaMemcpyDeviceToHost); cudaFree(gpu);"""
# Some generated code checks no status, and some ends the process.
ENTRIES = [
    (
        "void squares(const float x[6], int threads, float y[6])",
        SQUARES,
        "float b[6]; float y[6]; argInit_2x3_real32_T(b); squares(b, argInit_int32_T(), y);",
    ),
    (
        "void checked(int threads)",
        """square<<<1, threads>>>(nullptr);
           if (cudaError_t status = cudaGetLastError()) std::exit(status);
           if (cudaError_t status = cudaDeviceSynchronize()) exit(status);""",
        None,
    ),
]
START = "import numpy as np, gpu\nx = np.arange(6).reshape(2, 3)\n"


def gpu_project(folder, kind):
    files = functions("kernels", ENTRIES, ending="cu", one_file=True)
    files["kernels.cu"] = files["kernels.cu"].replace("void squares", f"{KERNEL}void squares")
    keys = {"kind": kind, "shapes": {"y": [2, 3]}}
    return module_project(folder, {"kernels": (files, keys)}, "gpu")


@pytest.fixture(scope="module", params=["static", "shared"])
def site(request, tmp_path_factory):
    root = gpu_project(tmp_path_factory.mktemp("python"), request.param)
    return installed(packaged(root, "-f", "wheel")["wheel"], tmp_path_factory.mktemp("site"))


def test_threads_get_their_own_results_from_a_kernel(site):
    script = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    found = list(pool.map(lambda n: gpu.squares(x + n, 6), range(1000)))
print(all(np.array_equal(y, (x + n) ** 2) for n, y in enumerate(found)))
"""
    assert output_of(START + script, site) == "True"


def test_a_cuda_error_raises_even_where_the_code_would_exit(site):
    script = """
for call in "squares(x, 5000)", "checked(5000)", "squares(x, 6).sum()", "checked(1)":
    try:
        print(eval("gpu." + call))
    except gpu.CallError as error:
        print(error)
"""
    ignored, exited, recovered, fatal = output_of(START + script, site).splitlines()
    assert ignored.startswith("squares failed: CUDA error cudaErrorInvalid")
    assert exited.startswith("checked failed: the code called exit(")
    assert recovered == "55.0"
    assert fatal.startswith("checked failed: CUDA error cudaErrorIllegalAddress")


def test_a_build_folder_serves_too(tmp_path):
    cubuild("build", cwd=gpu_project(tmp_path, "static"))
    script = f"{START}print(gpu.squares(x, 6).tolist())"
    assert output_of(script, tmp_path / "build/host/lib") == "[[0.0, 1.0, 4.0], [9.0, 16.0, 25.0]]"
