#include "edges.h"

#include "device_buffer.h"
#include "stages.h"

namespace edges {

GreyImage detect(const ColourImage& image) {
    const Size size{image.width, image.height};
    DeviceBuffer<Rgb> colour(image.pixels.size());
    DeviceBuffer<std::uint8_t> first(image.pixels.size()), second(image.pixels.size());

    colour.upload(image.pixels);
    to_grey(colour.get(), first.get(), size);
    blur(first.get(), second.get(), size);
    sobel(second.get(), first.get(), size);

    GreyImage result(image.width, image.height);
    first.download(result.pixels);
    return result;
}

}  // namespace edges
