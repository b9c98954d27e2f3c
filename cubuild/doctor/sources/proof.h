// What the proofs share. C++14, so that JetPack 4 compiles them.
// A proof takes fp32, fp16 or int8, and ends with a line that starts with PASS or FAIL.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

[[noreturn]] inline void fail(const char *what, const char *why) {
    printf("FAIL %s: %s\n", what, why);
    exit(1);
}

inline void check(cudaError_t status, const char *what) {
    if (status != cudaSuccess) fail(what, cudaGetErrorString(status));
}

enum class Precision { fp32, fp16, int8 };

inline Precision start(int argc, char **argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);  // a timeout must not lose the log
    const char *name = argc == 2 ? argv[1] : "";
    if (!strcmp(name, "fp16")) return Precision::fp16;
    if (!strcmp(name, "int8")) return Precision::int8;
    if (strcmp(name, "fp32")) fail("usage", "give fp32, fp16 or int8");
    return Precision::fp32;
}

// Whole numbers from -limit to limit. Every precision holds them and their sums exactly.
inline void fill(float *values, int count, int limit, uint32_t seed) {
    for (int i = 0; i < count; ++i) {
        seed = seed * 1664525u + 1013904223u;
        values[i] = float(int(seed >> 16) % (2 * limit + 1) - limit);
    }
}

// N values of type T on the GPU, written and read as floats.
template <typename T, int N>
class OnGpu {
public:
    explicit OnGpu(const float (&values)[N]) {
        T converted[N];
        for (int i = 0; i < N; ++i) converted[i] = T(values[i]);
        check(cudaMalloc(&data_, sizeof converted), "cudaMalloc");
        check(cudaMemcpy(data_, converted, sizeof converted, cudaMemcpyHostToDevice), "copy in");
    }
    OnGpu(const OnGpu &) = delete;
    ~OnGpu() { cudaFree(data_); }

    T *data() const { return static_cast<T *>(data_); }

    void read(float (&values)[N]) const {
        T converted[N];
        check(cudaDeviceSynchronize(), "waiting for the GPU");
        check(cudaMemcpy(converted, data_, sizeof converted, cudaMemcpyDeviceToHost), "copy out");
        for (int i = 0; i < N; ++i) values[i] = float(converted[i]);
    }

private:
    void *data_ = nullptr;
};

template <int N>
int compare(const float (&gpu)[N], const float (&cpu)[N]) {
    const float tolerance = 0.25f;  // Winograd and FFT convolutions round; a fault is off by 1
    for (int i = 0; i < N; ++i) {
        if (!(fabsf(gpu[i] - cpu[i]) <= tolerance)) {
            printf("FAIL value %d is %g on the GPU and %g on the CPU\n", i, gpu[i], cpu[i]);
            return 1;
        }
    }
    printf("PASS %d values equal the CPU's\n", N);
    return 0;
}
