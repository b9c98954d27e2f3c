#include "pixels.cuh"

namespace edges {

__constant__ int binomial[5] = {1, 4, 6, 4, 1};

__global__ void blur_kernel(const std::uint8_t* in, std::uint8_t* out, Size size) {
    int x, y;
    if (!this_pixel(size, x, y)) return;
    int sum = 0;
    for (int dy = -2; dy <= 2; ++dy) {
        for (int dx = -2; dx <= 2; ++dx) {
            sum += binomial[dy + 2] * binomial[dx + 2] * sample(in, size, x + dx, y + dy);
        }
    }
    out[y * size.width + x] = (sum + 128) >> 8;
}

void blur(const std::uint8_t* in, std::uint8_t* out, Size size) {
    launch(blur_kernel, in, out, size);
}

}  // namespace edges
