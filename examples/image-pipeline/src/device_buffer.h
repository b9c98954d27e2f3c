#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <cuda_runtime_api.h>

namespace edges {

inline void check(cudaError_t status) {
    if (status != cudaSuccess) {
        throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
    }
}

template <typename T>
class DeviceBuffer {
  public:
    explicit DeviceBuffer(size_t count) : bytes_(count * sizeof(T)) {
        check(cudaMalloc(&memory_, bytes_));
    }
    ~DeviceBuffer() { cudaFree(memory_); }
    DeviceBuffer(const DeviceBuffer&) = delete;
    DeviceBuffer& operator=(const DeviceBuffer&) = delete;

    T* get() const { return static_cast<T*>(memory_); }

    void upload(const std::vector<T>& from) {
        check(cudaMemcpy(memory_, from.data(), bytes_, cudaMemcpyHostToDevice));
    }
    void download(std::vector<T>& to) const {
        check(cudaMemcpy(to.data(), memory_, bytes_, cudaMemcpyDeviceToHost));
    }

  private:
    size_t bytes_;
    void* memory_ = nullptr;
};

}  // namespace edges
