// The 3x3 convolution that cuDNN and TensorRT must get right, and its result on the CPU.
#pragma once

#include <dlfcn.h>

#include "proof.h"

constexpr int channels = 16, side = 8, taps = 3;
constexpr int image_size = channels * side * side, filter_size = channels * channels * taps * taps;

struct Convolution {
    float image[image_size], filter[filter_size], expected[image_size] = {};

    // NHWC if `channels_last`, else NCHW.
    explicit Convolution(bool channels_last) {
        fill(image, image_size, 2, 1);
        fill(filter, filter_size, 1, 2);  // no sum leaves the range of int8
        auto at = [=](int size, int c, int y, int x) {
            return channels_last ? (y * size + x) * channels + c : (c * size + y) * size + x;
        };
        for (int i = 0; i < image_size; ++i) {
            int k = i / (side * side), y = i / side % side, x = i % side;
            const float *weights = filter + k * channels * taps * taps;
            for (int j = 0; j < channels * taps * taps; ++j) {
                int c = j / (taps * taps), r = j / taps % taps, s = j % taps;
                int row = y + r - 1, column = x + s - 1;
                if (row < 0 || row >= side || column < 0 || column >= side) continue;
                expected[at(side, k, y, x)] +=
                    image[at(side, c, row, column)] * weights[at(taps, c, r, s)];
            }
        }
    }
};

// The loader may take another copy of a library than the linker did.
inline void show_loaded(const char *symbol, long version) {
    Dl_info info;
    bool known = dladdr(dlsym(RTLD_DEFAULT, symbol), &info);
    printf("loaded version %ld from %s\n", version, known ? info.dli_fname : "the program itself");
}
