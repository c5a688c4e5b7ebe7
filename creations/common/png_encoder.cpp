#include "png_encoder.h"

#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "deflate.h"

namespace {

using Bytes = std::vector<std::uint8_t>;

enum class Filter : std::uint8_t { Sub = 1, Up = 2, Paeth = 4 };

constexpr std::size_t kPixel = Frame::kBytesPerPixel;

int paethPredictor(int left, int up, int upLeft) {
    const int toLeft = std::abs(up - upLeft);
    const int toUp = std::abs(left - upLeft);
    const int toUpLeft = std::abs(left + up - 2 * upLeft);
    if (toLeft <= toUp && toLeft <= toUpLeft) {
        return left;
    }
    return toUp <= toUpLeft ? up : upLeft;
}

std::uint8_t residualAt(Filter filter, const std::uint8_t* row, const std::uint8_t* above,
                        std::size_t at) {
    const int left = at < kPixel ? 0 : row[at - kPixel];
    const int upLeft = at < kPixel ? 0 : above[at - kPixel];
    const int predicted = filter == Filter::Sub  ? left
                          : filter == Filter::Up ? above[at]
                                                 : paethPredictor(left, above[at], upLeft);
    return static_cast<std::uint8_t>(row[at] - predicted);
}

// The bytes that a filter might not predict. In the rest, which is most of a frame, the byte and
// its three neighbours are equal and every filter leaves zero.
std::vector<std::size_t> edgeBytes(const std::uint8_t* row, const std::uint8_t* above,
                                   std::size_t size) {
    std::vector<std::size_t> edges;
    for (std::size_t at = 0; at < size; ++at) {
        if (at < kPixel || row[at] != above[at] || row[at] != row[at - kPixel] ||
            row[at] != above[at - kPixel]) {
            edges.push_back(at);
        }
    }
    return edges;
}

// Writes the filter type and the residuals of whichever filter leaves the fewest non-zero bytes.
// `output` must be all zeros.
void filterRow(const std::uint8_t* row, const std::uint8_t* above, std::size_t size,
               std::uint8_t* output) {
    if (std::memcmp(row, above, size) == 0) {
        output[0] = static_cast<std::uint8_t>(Filter::Up);
        return;
    }
    const std::vector<std::size_t> edges = edgeBytes(row, above, size);
    Filter best = Filter::Sub;
    std::size_t bestCost = size + 1;
    for (const Filter filter : {Filter::Sub, Filter::Up, Filter::Paeth}) {
        std::size_t cost = 0;
        for (const std::size_t at : edges) {
            cost += residualAt(filter, row, above, at) != 0 ? 1u : 0u;
        }
        if (cost < bestCost) {
            best = filter;
            bestCost = cost;
        }
    }
    output[0] = static_cast<std::uint8_t>(best);
    for (const std::size_t at : edges) {
        output[1 + at] = residualAt(best, row, above, at);
    }
}

Bytes filterRows(const Frame& frame) {
    const std::size_t rowBytes = frame.rowBytes();
    const Bytes zeroRow(rowBytes);
    Bytes filtered(static_cast<std::size_t>(frame.size().height) * (1 + rowBytes));
    std::uint8_t* output = filtered.data();
    for (int y = 0; y < frame.size().height; ++y, output += 1 + rowBytes) {
        filterRow(frame.row(y), y == 0 ? zeroRow.data() : frame.row(y - 1), rowBytes, output);
    }
    return filtered;
}

std::uint32_t crc32(const Bytes& bytes) {
    std::uint32_t crc = 0xFFFFFFFFu;
    for (const std::uint8_t byte : bytes) {
        crc ^= byte;
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320u);
        }
    }
    return ~crc;
}

void appendBigEndian(Bytes& bytes, std::uint32_t number) {
    for (int shift = 24; shift >= 0; shift -= 8) {
        bytes.push_back(static_cast<std::uint8_t>(number >> shift));
    }
}

void appendChunk(Bytes& png, const char (&type)[5], const Bytes& data) {
    Bytes typeAndData(type, type + 4);
    typeAndData.insert(typeAndData.end(), data.begin(), data.end());
    appendBigEndian(png, static_cast<std::uint32_t>(data.size()));
    png.insert(png.end(), typeAndData.begin(), typeAndData.end());
    appendBigEndian(png, crc32(typeAndData));
}

}  // namespace

Bytes encodePng(const Frame& frame) {
    Bytes header;
    appendBigEndian(header, static_cast<std::uint32_t>(frame.size().width));
    appendBigEndian(header, static_cast<std::uint32_t>(frame.size().height));
    header.insert(header.end(), {8, 2, 0, 0, 0});  // 8-bit RGB, not interlaced

    Bytes png = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
    appendChunk(png, "IHDR", header);
    appendChunk(png, "IDAT", zlibCompress(filterRows(frame)));
    appendChunk(png, "IEND", {});
    return png;
}
