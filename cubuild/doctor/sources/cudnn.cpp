// One convolution through the calls that cuDNN 8 and 9 share.
#include <cudnn.h>

#include "convolution.h"

static void check(cudnnStatus_t status, const char *what) {
    if (status != CUDNN_STATUS_SUCCESS) fail(what, cudnnGetErrorString(status));
}

template <typename T>
int prove(cudnnDataType_t type, cudnnDataType_t sums) {
    cudnnHandle_t cudnn;
    cudnnTensorDescriptor_t tensor;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    // The one layout and algorithm that serve all three precisions.
    const auto layout = CUDNN_TENSOR_NHWC;
    const auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

    const Convolution job(true);
    float result[image_size] = {};
    OnGpu<T, image_size> in(job.image), out(result);
    OnGpu<T, filter_size> weights(job.filter);

    check(cudnnCreate(&cudnn), "cudnnCreate");
    check(cudnnCreateTensorDescriptor(&tensor), "creating the tensor");
    check(cudnnSetTensor4dDescriptor(tensor, layout, type, 1, channels, side, side), "the tensor");
    check(cudnnCreateFilterDescriptor(&filter), "creating the filter");
    check(cudnnSetFilter4dDescriptor(filter, type, layout, channels, channels, taps, taps),
          "the filter");
    check(cudnnCreateConvolutionDescriptor(&convolution), "creating the convolution");
    check(cudnnSetConvolution2dDescriptor(convolution, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                          sums),
          "the convolution");

    size_t size = 0;
    void *workspace = nullptr;
    check(cudnnGetConvolutionForwardWorkspaceSize(cudnn, tensor, filter, convolution, tensor,
                                                  algorithm, &size),
          "sizing the workspace");
    if (size) check(cudaMalloc(&workspace, size), "cudaMalloc");
    const float one = 1, zero = 0;
    check(cudnnConvolutionForward(cudnn, &one, tensor, in.data(), filter, weights.data(),
                                  convolution, algorithm, workspace, size, &zero, tensor,
                                  out.data()),
          "cudnnConvolutionForward");
    out.read(result);
    return compare(result, job.expected);
}

int main(int argc, char **argv) {
    Precision precision = start(argc, argv);
    show_loaded("cudnnGetVersion", long(cudnnGetVersion()));
    if (precision == Precision::fp16) return prove<__half>(CUDNN_DATA_HALF, CUDNN_DATA_FLOAT);
    if (precision == Precision::int8) return prove<int8_t>(CUDNN_DATA_INT8, CUDNN_DATA_INT32);
    return prove<float>(CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT);
}
