#pragma once

#include <string>

#include "image.h"

// The only code that writes a frame. Saves a PPM and prints `FRAME_SAVED <path> sha256=<hex>`.
// Throws if the frame is wrongly sized or flat, which writes nothing, or if the write fails.
void saveFrame(const Image& frame, Size expectedSize, const std::string& path);
