// Edge detection on the GPU. Users of this header need no CUDA compiler.
#pragma once

#include <cstdint>
#include <vector>

namespace edges {

struct Rgb {
    std::uint8_t red, green, blue;
};

template <typename Pixel>
struct Image {
    Image(int width, int height) : width(width), height(height), pixels(width * height) {}

    Pixel& at(int x, int y) { return pixels[y * width + x]; }
    const Pixel& at(int x, int y) const { return pixels[y * width + x]; }

    int width, height;
    std::vector<Pixel> pixels;
};

using ColourImage = Image<Rgb>;
using GreyImage = Image<std::uint8_t>;

// Greyscale, a 5x5 Gaussian blur, then the Sobel gradient. Throws std::runtime_error if CUDA fails.
GreyImage detect(const ColourImage& image);

}  // namespace edges
