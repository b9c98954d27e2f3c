#pragma once

#include "edges.h"

// What edges::detect must return, computed on the CPU.
edges::GreyImage detect_on_cpu(const edges::ColourImage& image);
