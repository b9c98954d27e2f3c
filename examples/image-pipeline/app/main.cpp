// Finds the edges of a test card on the GPU, and compares every pixel with the CPU's answer.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "edges.h"
#include "reference.h"

namespace {

const int largest_size = 8192;

// A red disc and green chequers on a blue ramp.
edges::ColourImage test_card(int size) {
    edges::ColourImage image(size, size);
    for (int y = 0; y < size; ++y) {
        for (int x = 0; x < size; ++x) {
            const int dx = x - size / 2, dy = y - size / 2;
            edges::Rgb& pixel = image.at(x, y);
            pixel.red = dx * dx + dy * dy < size * size / 9 ? 240 : 20;
            pixel.green = (x / 24 + y / 24) % 2 ? 200 : 40;
            pixel.blue = static_cast<std::uint8_t>(255 * x / size);
        }
    }
    return image;
}

bool compare(int size) {
    const edges::ColourImage image = test_card(size);
    const edges::GreyImage actual = edges::detect(image);
    const edges::GreyImage expected = detect_on_cpu(image);
    int wrong = 0, on_edges = 0;
    for (size_t i = 0; i < expected.pixels.size(); ++i) {
        wrong += actual.pixels[i] != expected.pixels[i];
        on_edges += actual.pixels[i] > 64;
    }
    std::printf("%s: %dx%d image, %d edge pixels, %d differ from the CPU reference\n",
                wrong ? "FAIL" : "PASS", size, size, on_edges, wrong);
    return wrong == 0;
}

}  // namespace

int main(int argc, char** argv) {
    int size = argc == 1 ? 512 : 0;
    if (argc == 3 && std::strcmp(argv[1], "--size") == 0) size = std::atoi(argv[2]);
    if (size < 1 || size > largest_size) {
        std::fprintf(stderr, "usage: %s [--size 1..%d]\n", argv[0], largest_size);
        return 2;
    }
    try {
        return compare(size) ? EXIT_SUCCESS : EXIT_FAILURE;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return EXIT_FAILURE;
    }
}
