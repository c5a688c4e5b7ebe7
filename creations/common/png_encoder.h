// A frame in, the bytes of a PNG file out. No I/O: frames reach the disk through frame_save.h.
#pragma once

#include <cstdint>
#include <vector>

#include "frame.h"

std::vector<std::uint8_t> encodePng(const Frame& frame);
