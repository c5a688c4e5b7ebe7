#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The SHA-256 of the bytes, in lower-case hex.
std::string sha256Hex(std::vector<std::uint8_t> bytes);
