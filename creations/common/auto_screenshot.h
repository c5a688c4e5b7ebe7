// A demo's side of the contract with render-verify; see docs/irreden.md.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "camera.h"
#include "command_line.h"
#include "frame.h"

struct Crop {
    std::string name;
    Rect region;
};

struct Shot {
    std::string label;
    Camera camera;
    std::vector<Crop> crops = {};
};

using Render = std::function<void(Frame&, const Camera&)>;

// Handles `--auto-screenshot [warmup]`: renders the warm-up frames, then renders and saves each
// shot. Take the demo's own options from `commandLine` first. Returns the exit code.
int runAutoScreenshot(CommandLine& commandLine, Size frameSize, const std::vector<Shot>& shots,
                      const Render& render);
