// An 8-bit RGB framebuffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

struct Color {
    std::uint8_t red, green, blue;
};

struct Size {
    int width, height;
};

struct Rect {
    int x, y, width, height;
};

class Frame {
public:
    static constexpr std::size_t kBytesPerPixel = 3;

    explicit Frame(Size size);

    Size size() const { return size_; }
    std::size_t rowBytes() const { return static_cast<std::size_t>(size_.width) * kBytesPerPixel; }
    const std::vector<std::uint8_t>& bytes() const { return bytes_; }
    const std::uint8_t* row(int y) const { return bytes_.data() + offsetOf(0, y); }

    void clear(Color color);

    // Paints row y from left up to but not including right, clipped to the frame.
    void fillSpan(int y, int left, int right, Color color);

    // Throws std::out_of_range if the region is empty or leaves the frame.
    Frame cropped(Rect region) const;

private:
    std::size_t offsetOf(int x, int y) const;

    Size size_;
    std::vector<std::uint8_t> bytes_;
};
