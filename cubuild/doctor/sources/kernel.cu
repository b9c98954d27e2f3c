// Dot products of four values, with each precision's own instructions.
#include "proof.h"

constexpr int count = 1000, width = 4;

__device__ float dot(const float *a, const float *b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

__device__ float dot(const __half *a, const __half *b) {
#if __CUDA_ARCH__ >= 530
    __half sum = __float2half(0);
    for (int i = 0; i < width; ++i) sum = __hfma(a[i], b[i], sum);
    return __half2float(sum);
#else
    float sum = 0;
    for (int i = 0; i < width; ++i) sum += __half2float(a[i]) * __half2float(b[i]);
    return sum;
#endif
}

__device__ float dot(const int8_t *a, const int8_t *b) {
#if __CUDA_ARCH__ >= 610
    return __dp4a(*reinterpret_cast<const int *>(a), *reinterpret_cast<const int *>(b), 0);
#else
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
#endif
}

template <typename T>
__global__ void dot_products(const T *a, const T *b, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = dot(a + i * width, b + i * width);
}

template <typename T>
int prove() {
    float a[count * width], b[count * width], cpu[count] = {}, gpu[count] = {};
    fill(a, count * width, 9, 1);
    fill(b, count * width, 9, 2);
    for (int i = 0; i < count * width; ++i) cpu[i / width] += a[i] * b[i];

    OnGpu<T, count * width> left(a), right(b);
    OnGpu<float, count> out(gpu);
    dot_products<<<(count + 127) / 128, 128>>>(left.data(), right.data(), out.data());
    check(cudaGetLastError(), "launching the kernel");
    out.read(gpu);
    return compare(gpu, cpu);
}

int main(int argc, char **argv) {
    Precision precision = start(argc, argv);
    if (precision == Precision::fp16) return prove<__half>();
    return precision == Precision::int8 ? prove<int8_t>() : prove<float>();
}
