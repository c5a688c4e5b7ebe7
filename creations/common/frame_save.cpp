#include "frame_save.h"

#include <algorithm>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "png_encoder.h"
#include "sha256.h"

namespace {

// Every pixel equals the first exactly when the bytes equal themselves shifted by one pixel.
bool isFlat(const Frame& frame) {
    const std::vector<std::uint8_t>& bytes = frame.bytes();
    return bytes.empty() ||
           std::equal(bytes.begin() + Frame::kBytesPerPixel, bytes.end(), bytes.begin());
}

void writePng(const Frame& frame, const std::string& path) {
    const std::vector<std::uint8_t> png = encodePng(frame);
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(png.data()), static_cast<std::streamsize>(png.size()));
    file.close();  // A full disk may only show on the last flush.
    if (!file) {
        throw std::runtime_error("cannot write " + path);
    }
    std::cout << "FRAME_SAVED " << path << " sha256=" << sha256Hex(png) << std::endl;
}

std::string describe(Size size) {
    return std::to_string(size.width) + "x" + std::to_string(size.height);
}

}  // namespace

void saveFrame(const Frame& frame, Size expectedSize, const std::string& path,
               const std::vector<CropFile>& crops) {
    const Size size = frame.size();
    if (size.width != expectedSize.width || size.height != expectedSize.height) {
        throw std::runtime_error("refused " + path + ": the frame is " + describe(size) +
                                 ", not " + describe(expectedSize));
    }
    if (isFlat(frame)) {
        throw std::runtime_error("refused " + path + ": the frame is flat, so nothing was drawn");
    }
    writePng(frame, path);
    for (const CropFile& crop : crops) {
        writePng(frame.cropped(crop.region), crop.path);
    }
}
