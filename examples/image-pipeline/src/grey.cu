#include "pixels.cuh"

namespace edges {

__global__ void grey_kernel(const Rgb* in, std::uint8_t* out, Size size) {
    int x, y;
    if (!this_pixel(size, x, y)) return;
    const Rgb pixel = in[y * size.width + x];
    out[y * size.width + x] = (77 * pixel.red + 150 * pixel.green + 29 * pixel.blue) >> 8;
}

void to_grey(const Rgb* in, std::uint8_t* out, Size size) { launch(grey_kernel, in, out, size); }

}  // namespace edges
