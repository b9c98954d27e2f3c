#include "pixels.cuh"

namespace edges {

__global__ void sobel_kernel(const std::uint8_t* in, std::uint8_t* out, Size size) {
    int x, y;
    if (!this_pixel(size, x, y)) return;
    int across = 0, down = 0;
    for (int d = -1; d <= 1; ++d) {
        const int weight = d == 0 ? 2 : 1;
        across += weight * (sample(in, size, x + 1, y + d) - sample(in, size, x - 1, y + d));
        down += weight * (sample(in, size, x + d, y + 1) - sample(in, size, x + d, y - 1));
    }
    out[y * size.width + x] = min(abs(across) + abs(down), 255);
}

void sobel(const std::uint8_t* in, std::uint8_t* out, Size size) {
    launch(sobel_kernel, in, out, size);
}

}  // namespace edges
