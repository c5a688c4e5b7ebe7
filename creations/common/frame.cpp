#include "frame.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

Frame::Frame(Size size) : size_(size), bytes_(offsetOf(0, size.height)) {}

void Frame::clear(Color color) {
    for (int y = 0; y < size_.height; ++y) {
        fillSpan(y, 0, size_.width, color);
    }
}

void Frame::fillSpan(int y, int left, int right, Color color) {
    left = std::max(left, 0);
    right = std::min(right, size_.width);
    if (y < 0 || y >= size_.height || left >= right) {
        return;
    }
    std::uint8_t* span = bytes_.data() + offsetOf(left, y);
    span[0] = color.red;
    span[1] = color.green;
    span[2] = color.blue;
    // Doubling with memcpy is fast even in an unoptimised build.
    const std::size_t length = static_cast<std::size_t>(right - left) * kBytesPerPixel;
    for (std::size_t filled = kBytesPerPixel; filled < length; filled *= 2) {
        std::memcpy(span + filled, span, std::min(filled, length - filled));
    }
}

Frame Frame::cropped(Rect region) const {
    if (region.x < 0 || region.y < 0 || region.width < 1 || region.height < 1 ||
        region.width > size_.width - region.x || region.height > size_.height - region.y) {
        throw std::out_of_range("a crop is empty or leaves the frame");
    }
    Frame crop({region.width, region.height});
    for (int y = 0; y < region.height; ++y) {
        std::memcpy(crop.bytes_.data() + crop.offsetOf(0, y),
                    bytes_.data() + offsetOf(region.x, region.y + y), crop.rowBytes());
    }
    return crop;
}

std::size_t Frame::offsetOf(int x, int y) const {
    return static_cast<std::size_t>(y) * rowBytes() + static_cast<std::size_t>(x) * kBytesPerPixel;
}
