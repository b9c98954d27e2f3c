// y = a * x + y on the GPU, checked on the CPU.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cuda_runtime.h>

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

__global__ void saxpy(int count, float a, const float* x, float* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = a * x[i] + y[i];
}

int main() {
    const int count = 1 << 20;
    const int block = 256;
    const size_t bytes = count * sizeof(float);

    // Whole numbers of this size are exact in a float, so the check needs no tolerance.
    std::vector<float> x(count), y(count, 1.0f);
    for (int i = 0; i < count; ++i) x[i] = static_cast<float>(i);

    float *device_x, *device_y;
    check(cudaMalloc(&device_x, bytes));
    check(cudaMalloc(&device_y, bytes));
    check(cudaMemcpy(device_x, x.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(device_y, y.data(), bytes, cudaMemcpyHostToDevice));
    saxpy<<<(count + block - 1) / block, block>>>(count, 2.0f, device_x, device_y);
    check(cudaGetLastError());
    check(cudaMemcpy(y.data(), device_y, bytes, cudaMemcpyDeviceToHost));
    check(cudaFree(device_x));
    check(cudaFree(device_y));

    int wrong = 0;
    for (int i = 0; i < count; ++i) wrong += y[i] != 2.0f * x[i] + 1.0f;
    std::printf("%s: %d of %d values are wrong\n", wrong ? "FAIL" : "PASS", wrong, count);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
