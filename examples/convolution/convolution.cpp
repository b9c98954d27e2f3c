// Filters an image with cuDNN, and checks every pixel against the CPU.
#include <cuda_runtime.h>
#include <cudnn.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static void stop(const char* cause) {
    std::fprintf(stderr, "%s\n", cause);
    std::exit(1);
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) stop(cudaGetErrorString(status));
}

static void check(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) stop(cudnnGetErrorString(status));
}

static float* upload(const std::vector<float>& values) {
    float* copy = nullptr;
    check(cudaMalloc(&copy, values.size() * sizeof(float)));
    check(cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
    return copy;
}

static cudnnTensorDescriptor_t square(int side) {
    cudnnTensorDescriptor_t tensor;
    check(cudnnCreateTensorDescriptor(&tensor));
    check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, side, side));
    return tensor;
}

int main() {
    // Small whole numbers keep every sum exact.
    const int side = 64, inner = side - 2;
    const std::vector<float> sobel = {-1, 0, 1, -2, 0, 2, -1, 0, 1};
    std::vector<float> image(side * side), edges(inner * inner);
    for (int i = 0; i < side * side; ++i) image[i] = i * i % 23;

    float *input = upload(image), *weights = upload(sobel), *output = upload(edges);
    const float one = 1, zero = 0;
    cudnnHandle_t dnn;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t how;
    check(cudnnCreate(&dnn));
    check(cudnnCreateFilterDescriptor(&filter));
    check(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 3, 3));
    check(cudnnCreateConvolutionDescriptor(&how));
    check(cudnnSetConvolution2dDescriptor(how, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                          CUDNN_DATA_FLOAT));
    check(cudnnConvolutionForward(dnn, &one, square(side), input, filter, weights, how,
                                  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, 0, &zero,
                                  square(inner), output));
    check(cudaMemcpy(edges.data(), output, edges.size() * sizeof(float), cudaMemcpyDeviceToHost));

    int wrong = 0;
    for (int y = 0; y < inner; ++y) {
        for (int x = 0; x < inner; ++x) {
            float sum = 0;
            for (int k = 0; k < 9; ++k) sum += sobel[k] * image[(y + k / 3) * side + x + k % 3];
            wrong += sum != edges[y * inner + x];
        }
    }
    std::printf("cuDNN %zu: %d of %zu pixels differ: %s\n", cudnnGetVersion(), wrong, edges.size(),
                wrong ? "FAIL" : "PASS");
    return wrong != 0;
}
