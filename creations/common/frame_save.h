// The one way a frame reaches the disk. A blank capture saves without error and looks stable
// for ever, so it is refused here, before anything can trust it.
#pragma once

#include <string>
#include <vector>

#include "frame.h"

struct CropFile {
    std::string path;
    Rect region;
};

// Saves the frame and then its crops, printing `FRAME_SAVED <path>` for each. A crop may be flat,
// since its frame is not. Throws for a flat or wrongly sized frame, a bad crop or a failed write.
void saveFrame(const Frame& frame, Size expectedSize, const std::string& path,
               const std::vector<CropFile>& crops);
