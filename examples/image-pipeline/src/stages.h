// The stages of the pipeline. Every pointer is to device memory.
#pragma once

#include <cstdint>

#include "edges.h"

namespace edges {

struct Size {
    int width, height;
};

void to_grey(const Rgb* in, std::uint8_t* out, Size size);
void blur(const std::uint8_t* in, std::uint8_t* out, Size size);
void sobel(const std::uint8_t* in, std::uint8_t* out, Size size);

}  // namespace edges
