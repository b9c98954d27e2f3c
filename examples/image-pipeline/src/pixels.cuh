// One thread for each pixel.
#pragma once

#include "device_buffer.h"
#include "stages.h"

namespace edges {

template <typename In>
void launch(void (*kernel)(const In*, std::uint8_t*, Size), const In* in, std::uint8_t* out,
            Size size) {
    const dim3 block(16, 16);
    const dim3 grid((size.width + block.x - 1) / block.x, (size.height + block.y - 1) / block.y);
    kernel<<<grid, block>>>(in, out, size);
    check(cudaGetLastError());
}

// False for the threads that overhang the image.
__device__ inline bool this_pixel(Size size, int& x, int& y) {
    x = blockIdx.x * blockDim.x + threadIdx.x;
    y = blockIdx.y * blockDim.y + threadIdx.y;
    return x < size.width && y < size.height;
}

// Beyond the border, the nearest pixel repeats.
__device__ inline int sample(const std::uint8_t* image, Size size, int x, int y) {
    return image[min(max(y, 0), size.height - 1) * size.width + min(max(x, 0), size.width - 1)];
}

}  // namespace edges
