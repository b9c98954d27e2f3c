# The libraries that `uses` can name.
#   header   its presence shows that the library is installed
#   headers  other well-known headers, which lead from a failed #include to the library
#   link     names for -l, in link order
#   needs    libraries that it needs in turn
#   root     the variable with which users point to it; CUDA_PATH unless stated
#   version  the header that holds its version, then the macros for major, minor and patch

cudart:
  title: the CUDA runtime
  header: cuda_runtime.h
  headers: [cuda_runtime_api.h, cuda_fp16.h, cuda_bf16.h, cooperative_groups.h]
  link: [cudart]
cuda:
  title: the CUDA driver
  header: cuda.h
  link: [cuda]
cublas:
  title: cuBLAS
  header: cublas_v2.h
  headers: [cublas.h, cublas_api.h, cublasLt.h, cublasXt.h]
  link: [cublas, cublasLt]
  version: [cublas_api.h, CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH]
cufft:
  title: cuFFT
  header: cufft.h
  headers: [cufftXt.h]
  link: [cufft]
  version: [cufft.h, CUFFT_VER_MAJOR, CUFFT_VER_MINOR, CUFFT_VER_PATCH]
curand:
  title: cuRAND
  header: curand.h
  headers: [curand_kernel.h]
  link: [curand]
  version: [curand.h, CURAND_VER_MAJOR, CURAND_VER_MINOR, CURAND_VER_PATCH]
cusolver:
  title: cuSOLVER
  header: cusolverDn.h
  headers: [cusolverSp.h, cusolverRf.h, cusolver_common.h]
  link: [cusolver]
  needs: [cublas, cusparse]
  version: [cusolver_common.h, CUSOLVER_VER_MAJOR, CUSOLVER_VER_MINOR, CUSOLVER_VER_PATCH]
cusparse:
  title: cuSPARSE
  header: cusparse.h
  headers: [cusparse_v2.h]
  link: [cusparse]
  version: [cusparse.h, CUSPARSE_VER_MAJOR, CUSPARSE_VER_MINOR, CUSPARSE_VER_PATCH]
npp:
  title: NPP
  header: npp.h
  headers: [nppi.h, npps.h, nppcore.h, nppdefs.h]
  link: [nppial, nppicc, nppidei, nppif, nppig, nppim, nppist, nppisu, nppitc, npps, nppc]
  version: [npp.h, NPP_VER_MAJOR, NPP_VER_MINOR, NPP_VER_PATCH]
nvrtc:
  title: NVRTC
  header: nvrtc.h
  link: [nvrtc]
nvtx:
  title: NVTX
  header: nvtx3/nvToolsExt.h
  headers: [nvtx3/nvtx3.hpp, nvtx3/nvToolsExtCuda.h, nvtx3/nvToolsExtCudaRt.h]
cupti:
  title: CUPTI
  header: cupti.h
  headers: [cupti_activity.h, cupti_callbacks.h]
  link: [cupti]
thrust:
  title: Thrust and CUB
  header: thrust/version.h
  headers: [thrust/device_vector.h, thrust/host_vector.h, thrust/device_ptr.h, thrust/sort.h,
            thrust/reduce.h, thrust/execution_policy.h, cub/cub.cuh]
cudnn:
  title: cuDNN
  header: cudnn.h
  headers: [cudnn_version.h]
  link: [cudnn]
  root: NVIDIA_CUDNN
  version: [cudnn_version.h, CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL]
tensorrt:
  title: TensorRT
  header: NvInfer.h
  headers: [NvInferRuntime.h, NvInferPlugin.h, NvInferVersion.h, NvOnnxParser.h]
  link: [nvonnxparser, nvinfer_plugin, nvinfer]
  root: NVIDIA_TENSORRT
  version: [NvInferVersion.h, NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH]
