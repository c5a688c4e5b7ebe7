#pragma once

#include <cstdint>
#include <vector>

struct Size {
    int width, height;
};

struct Pixel {
    std::uint8_t red, green, blue, alpha = 255;
};

// The bottom row comes first, as in OpenGL.
struct Image {
    Size size;
    std::vector<Pixel> pixels;
};
