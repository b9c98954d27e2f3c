// Multiplies two matrices with cuBLAS, and checks every element against the CPU.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    std::exit(1);
}

static void check(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    std::fprintf(stderr, "cuBLAS failed with status %d\n", static_cast<int>(status));
    std::exit(1);
}

static float* upload(const std::vector<float>& values) {
    float* copy = nullptr;
    check(cudaMalloc(&copy, values.size() * sizeof(float)));
    check(cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
    return copy;
}

int main() {
    // Column-major. Small whole numbers keep every sum exact.
    const int rows = 96, inner = 80, columns = 64;
    std::vector<float> a(rows * inner), b(inner * columns), c(rows * columns);
    for (int i = 0; i < rows * inner; ++i) a[i] = i % 7 - 3;
    for (int i = 0; i < inner * columns; ++i) b[i] = i % 11 - 4;

    float *left = upload(a), *right = upload(b), *product = upload(c);
    const float one = 1, zero = 0;
    cublasHandle_t blas;
    check(cublasCreate(&blas));
    check(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, rows, columns, inner, &one, left, rows, right,
                      inner, &zero, product, rows));
    check(cudaMemcpy(c.data(), product, c.size() * sizeof(float), cudaMemcpyDeviceToHost));

    int wrong = 0;
    for (int column = 0; column < columns; ++column) {
        for (int row = 0; row < rows; ++row) {
            float sum = 0;
            for (int k = 0; k < inner; ++k) sum += a[k * rows + row] * b[column * inner + k];
            wrong += sum != c[column * rows + row];
        }
    }
    std::printf("%d of %zu elements differ: %s\n", wrong, c.size(), wrong ? "FAIL" : "PASS");
    return wrong != 0;
}
