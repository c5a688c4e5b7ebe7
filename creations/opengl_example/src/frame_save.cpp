#include "frame_save.h"

#include <openssl/sha.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <stdexcept>

namespace {

using Bytes = std::vector<unsigned char>;

// Alpha is not compared, because the saved file has none.
bool isFlat(const Image& frame) {
    const Pixel& first = frame.pixels.front();
    return std::all_of(frame.pixels.begin(), frame.pixels.end(), [&](const Pixel& pixel) {
        return pixel.red == first.red && pixel.green == first.green && pixel.blue == first.blue;
    });
}

// A binary PPM is a text header followed by RGB rows, with the top row first.
Bytes encodePpm(const Image& frame) {
    const auto [width, height] = frame.size;
    const std::string header =
        "P6\n" + std::to_string(width) + " " + std::to_string(height) + "\n255\n";
    Bytes ppm(header.begin(), header.end());
    ppm.reserve(header.size() + 3 * frame.pixels.size());
    for (int y = height - 1; y >= 0; --y) {
        for (int x = 0; x < width; ++x) {
            const Pixel& pixel = frame.pixels[y * width + x];
            ppm.push_back(pixel.red);
            ppm.push_back(pixel.green);
            ppm.push_back(pixel.blue);
        }
    }
    return ppm;
}

std::string computeSha256(const Bytes& bytes) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256(bytes.data(), bytes.size(), digest);
    constexpr char kDigits[] = "0123456789abcdef";
    std::string hex;
    for (const unsigned char byte : digest) {
        hex += {kDigits[byte / 16], kDigits[byte % 16]};
    }
    return hex;
}

std::string formatSize(Size size) {
    return std::to_string(size.width) + "x" + std::to_string(size.height);
}

}  // namespace

void saveFrame(const Image& frame, Size expectedSize, const std::string& path) {
    if (frame.size.width != expectedSize.width || frame.size.height != expectedSize.height) {
        throw std::runtime_error("refused " + path + ": the frame is " + formatSize(frame.size) +
                                 ", not " + formatSize(expectedSize));
    }
    if (isFlat(frame)) {
        throw std::runtime_error("refused " + path + ": the frame is flat, so nothing was drawn");
    }
    const Bytes ppm = encodePpm(frame);
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(ppm.data()), static_cast<std::streamsize>(ppm.size()));
    file.close();  // A full disk may only show on the last flush.
    if (!file) {
        throw std::runtime_error("cannot write " + path + ": " + std::strerror(errno));
    }
    std::cout << "FRAME_SAVED " << path << " sha256=" << computeSha256(ppm) << std::endl;
}
