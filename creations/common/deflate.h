// Just enough of deflate (RFC 1951) for flat-shaded frames: runs, under the fixed codes.
#pragma once

#include <cstdint>
#include <vector>

// Returns a complete zlib stream (RFC 1950).
std::vector<std::uint8_t> zlibCompress(const std::vector<std::uint8_t>& data);
