# The packages that hold each library, by family. packages.yaml explains groups and {names}.
#   group      what the family's groups have in common; {into} is where include and lib go
#   libraries  each library's specs. `cudart` also brings Thrust and the driver's header.
#              `extras` are the small parts that go into every toolkit, such as cuda_profiler_api.h
#   static     false if its runtime has no static libraries
#   links      for some libraries, links that their package lacks, as `link` in packages.yaml
#   variants   for some libraries, a pattern for the build that suits the CUDA release
#
# The version is that of components.yaml or, for cuDNN and TensorRT on a Jetson, of jetpacks.yaml.

conda-12:
  group: {source: conda, omit: [cuda-version], drop: [info/*, lib/*]}
  libraries:
    cudart: ["cuda-cudart-dev_{conda} {cuda}.*", "cuda-cccl_{conda} {cuda}.*"]

wheels-12:
  group: &wheels
    source: pypi
    cpu: "{cpu}"
    drop: ["*.dist-info/*", "*/.metadata/*", "*.py"]
    move: {nvidia/*: "{into}"}
  static: false
  libraries:
    cudart: ["nvidia-cuda-runtime-cu12=={cudart}", "nvidia-cuda-cccl-cu12=={cccl}"]
    extras: ["nvidia-cuda-profiler-api-cu12=={cuda}.*", "nvidia-cuda-cuxxfilt-cu12=={cuda}.*"]
    cublas: [nvidia-cublas-cu12]
    cufft: [nvidia-cufft-cu12]
    curand: [nvidia-curand-cu12]
    cusolver: [nvidia-cusolver-cu12]
    cusparse: [nvidia-cusparse-cu12]
    npp: [nvidia-npp-cu12]
    nvrtc: [nvidia-cuda-nvrtc-cu12]
    nvjitlink: [nvidia-nvjitlink-cu12]
    nvtx: [nvidia-nvtx-cu12]
    cupti: [nvidia-cuda-cupti-cu12]
    nvjpeg: [nvidia-nvjpeg-cu12]
    nvml: [nvidia-nvml-dev-cu12]
    nvfatbin: [nvidia-nvfatbin-cu12]
    cufile: [nvidia-cufile-cu12]
    nvvm: ["nvidia-cuda-nvcc-cu12=={cuda}.*"]
    cudnn: [nvidia-cudnn-cu12]
  links: {nvvm: {nvvm/lib64/libnvvm.so.4: libnvvm.so}}

wheels-13:
  group: *wheels
  libraries:
    cudart: ["nvidia-cuda-runtime=={cuda}.*", "nvidia-cuda-cccl=={cccl}.*"]
    extras: ["nvidia-cuda-profiler-api=={cuda}.*", "nvidia-cuda-cuxxfilt=={cuda}.*",
             "nvidia-cuda-culibos=={cuda}.*"]
    cublas: [nvidia-cublas]
    cufft: [nvidia-cufft]
    curand: [nvidia-curand]
    cusolver: [nvidia-cusolver]
    cusparse: [nvidia-cusparse]
    npp: [nvidia-npp]
    nvrtc: [nvidia-cuda-nvrtc]
    nvjitlink: [nvidia-nvjitlink]
    nvtx: [nvidia-nvtx]
    cupti: [nvidia-cuda-cupti]
    nvjpeg: [nvidia-nvjpeg]
    nvml: [nvidia-nvml-dev]
    nvfatbin: [nvidia-nvfatbin]
    cufile: [nvidia-cufile]
    nvptxcompiler: [nvidia-nvptxcompiler]
    nvvm: ["nvidia-nvvm=={cuda}.*"]
    cudnn: [nvidia-cudnn-cu13]

# A manifest's label decides the versions.
redist:
  group: {source: redist, cpu: "{cpu}", repository: "cuda/{label}", move: {"*": "{into}"}}
  libraries:
    cudart: [cuda_cudart, cuda_cccl|cccl]
    # Before CUDA 13, libculibos.a is part of the runtime.
    extras: [cuda_profiler_api, cuda_cuxxfilt, cuda_culibos|cuda_cudart]
    cublas: [libcublas]
    cufft: [libcufft]
    curand: [libcurand]
    cusolver: [libcusolver]
    cusparse: [libcusparse]
    npp: [libnpp]
    nvrtc: [cuda_nvrtc]
    nvjitlink: [libnvjitlink]
    nvtx: [cuda_nvtx]
    cupti: [cuda_cupti]
    nvjpeg: [libnvjpeg]
    nvml: [cuda_nvml_dev]
    nvfatbin: [libnvfatbin]
    cufile: [libcufile]
    nvptxcompiler: [libnvptxcompiler|cuda_nvcc]

redist-cudnn:
  group: {source: redist, cpu: "{cpu}", repository: "cudnn/{version}", move: {"*": "{into}"}}
  libraries: {cudnn: [cudnn]}
  variants: {cudnn: "cuda{cuda_major}"}

# The layout of this repository is unverified. Packages that hold only links and static libraries
# are left out, here and below, wherever the headers are packed apart.
cuda-apt:
  group:
    source: cuda-apt
    cpu: "{cpu}"
    repository: "{distribution}/{server}"
    move: &debs
      usr/local/cuda-*/targets/*: "{into}"
      usr/local/cuda-*/extras/CUPTI/include: "{into}/include"
      usr/local/cuda-*/extras/CUPTI/lib64: "{into}/lib"
      usr/include/*-linux-gnu: "{into}/include"
      usr/include: "{into}/include"
      usr/lib/*-linux-gnu: "{into}/lib"
  libraries:
    tensorrt: ["libnvinfer[0-9]*", libnvinfer-headers-dev, "libnvinfer-plugin[0-9]*",
               libnvinfer-headers-plugin-dev, "libnvonnxparsers[0-9]*", libnvonnxparsers-dev]
    tensorrt-lean: ["libnvinfer-lean[0-9]*", libnvinfer-headers-dev]
  variants: {tensorrt: "*+cuda{cuda_major}.*", tensorrt-lean: "*+cuda{cuda_major}.*"}

jetpack-4:
  group: &jetson {source: jetson-apt, cpu: "{cpu}", repository: "common {suite}", move: *debs}
  libraries:
    <<: &toolkit
      cufft: ["libcufft-{dashed}", "libcufft-dev-{dashed}"]
      curand: ["libcurand-{dashed}", "libcurand-dev-{dashed}"]
      cusolver: ["libcusolver-{dashed}", "libcusolver-dev-{dashed}"]
      cusparse: ["libcusparse-{dashed}", "libcusparse-dev-{dashed}"]
      npp: ["libnpp-{dashed}", "libnpp-dev-{dashed}"]
      nvrtc: ["cuda-nvrtc-{dashed}", "cuda-nvrtc-dev-{dashed}"]
      nvtx: ["cuda-nvtx-{dashed}"]
      cupti: ["cuda-cupti-{dashed}", "cuda-cupti-dev-{dashed}"]
      cudnn: [libcudnn8, libcudnn8-dev]
      tensorrt: [libnvinfer8, libnvinfer-dev, libnvinfer-plugin8, libnvinfer-plugin-dev,
                 libnvonnxparsers8, libnvonnxparsers-dev]
    cudart: [cuda-cudart-10-2, cuda-cudart-dev-10-2, cuda-driver-dev-10-2]
    extras: [cuda-nvprof-10-2]  # that the header is in this one is unverified
    cublas: [libcublas10, libcublas-dev]

jetpack-5:
  group: *jetson
  libraries: &jetpack-5
    <<: *toolkit
    cudart: ["cuda-cudart-{dashed}", "cuda-cudart-dev-{dashed}", "cuda-driver-dev-{dashed}",
             "cuda-cccl-{dashed}"]
    extras: ["cuda-profiler-api-{dashed}", "cuda-cuxxfilt-{dashed}"]
    cublas: ["libcublas-{dashed}", "libcublas-dev-{dashed}"]
    cudla: ["libcudla-{dashed}", "libcudla-dev-{dashed}"]
    nvml: ["cuda-nvml-dev-{dashed}"]
    nvptxcompiler: ["cuda-nvcc-{dashed}"]

jetpack-6.0:
  group: *jetson
  libraries: &jetpack-6-0
    <<: *jetpack-5
    nvjitlink: ["libnvjitlink-{dashed}", "libnvjitlink-dev-{dashed}"]
    tensorrt: ["libnvinfer{major}", libnvinfer-headers-dev, "libnvinfer-plugin{major}",
               libnvinfer-headers-plugin-dev, "libnvonnxparsers{major}", libnvonnxparsers-dev]
    tensorrt-lean: ["libnvinfer-lean{major}", libnvinfer-headers-dev]

jetpack-6:
  group: *jetson
  libraries: &jetpack-6
    <<: *jetpack-6-0
    nvjpeg: ["libnvjpeg-{dashed}", "libnvjpeg-dev-{dashed}"]
    nvfatbin: ["libnvfatbin-{dashed}", "libnvfatbin-dev-{dashed}"]
    cufile: ["libcufile-{dashed}", "libcufile-dev-{dashed}"]
    cudnn: [libcudnn9-cuda-12, libcudnn9-dev-cuda-12]

jetpack-7:
  group: *jetson
  libraries:
    <<: *jetpack-6
    extras: ["cuda-profiler-api-{dashed}", "cuda-cuxxfilt-{dashed}", "cuda-culibos-dev-{dashed}"]
    nvptxcompiler: ["libnvptxcompiler-{dashed}"]
    cudnn: [libcudnn9-cuda-13, libcudnn9-headers-cuda-13]
