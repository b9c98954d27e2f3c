from conan import ConanFile


class Cudnn(ConanFile):
    name = "cudnn"
    description = "NVIDIA's library of primitives for neural networks"
    python_requires = "cubuild-nvidia/1.0"
    python_requires_extend = "cubuild-nvidia.NvidiaPackage"
    library = "cudnn"
