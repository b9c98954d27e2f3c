#include "reference.h"

#include <algorithm>
#include <cstdlib>

using edges::ColourImage;
using edges::GreyImage;

namespace {

using Taps = std::vector<int>;

int convolve(const GreyImage& image, int x, int y, const Taps& across, const Taps& down) {
    const int radius = static_cast<int>(across.size()) / 2;
    int sum = 0;
    for (int dy = -radius; dy <= radius; ++dy) {
        for (int dx = -radius; dx <= radius; ++dx) {
            const int column = std::min(std::max(x + dx, 0), image.width - 1);
            const int row = std::min(std::max(y + dy, 0), image.height - 1);
            sum += across[dx + radius] * down[dy + radius] * image.at(column, row);
        }
    }
    return sum;
}

template <typename Function>
GreyImage each_pixel(const ColourImage& like, Function value_at) {
    GreyImage result(like.width, like.height);
    for (int y = 0; y < like.height; ++y) {
        for (int x = 0; x < like.width; ++x) {
            result.at(x, y) = static_cast<std::uint8_t>(value_at(x, y));
        }
    }
    return result;
}

}  // namespace

GreyImage detect_on_cpu(const ColourImage& image) {
    const Taps gaussian{1, 4, 6, 4, 1}, smooth{1, 2, 1}, slope{-1, 0, 1};
    const GreyImage grey = each_pixel(image, [&](int x, int y) {
        const edges::Rgb pixel = image.at(x, y);
        return (77 * pixel.red + 150 * pixel.green + 29 * pixel.blue) / 256;
    });
    const GreyImage blurred = each_pixel(image, [&](int x, int y) {
        return (convolve(grey, x, y, gaussian, gaussian) + 128) / 256;
    });
    return each_pixel(image, [&](int x, int y) {
        const int across = convolve(blurred, x, y, slope, smooth);
        const int down = convolve(blurred, x, y, smooth, slope);
        return std::min(std::abs(across) + std::abs(down), 255);
    });
}
