from conan import ConanFile


class TensorRT(ConanFile):
    name = "tensorrt"
    description = "NVIDIA's inference runtime, with its plugins and ONNX parser"
    python_requires = "cubuild-nvidia/1.0"
    python_requires_extend = "cubuild-nvidia.NvidiaPackage"
    library = "tensorrt"
