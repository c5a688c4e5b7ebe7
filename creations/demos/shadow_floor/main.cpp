// A pillar and its shadow: the example of a crop, an extra run and structural gates.
#include <vector>

#include "auto_screenshot.h"
#include "rasteriser.h"

namespace {

constexpr Size kFrameSize = {640, 360};

// The manifest lists these labels in the same order, and names the crop.
const std::vector<Shot> kShots = {
    {"whole_floor", {1, 0, -2}},
    {"pillar_close", {2, 0, -6}, {{"contact", {220, 180, 160, 120}}}},
};

// The manifest's extra run. Labels are unique across runs, so it has its own table.
const std::vector<Shot> kOverlayShots = {
    {"shadow_mask", {2, 0, -6}},
};

VoxelScene buildScene() {
    constexpr Color kSand = {226, 202, 160};
    constexpr Color kBlue = {96, 164, 255};

    VoxelScene scene;
    scene.addBox({-8, -8, 0}, {8, 8, 0}, kSand);
    scene.addBox({-4, -1, 1}, {-2, 1, 7}, kBlue);
    return scene;
}

}  // namespace

int main(int argc, char** argv) {
    CommandLine commandLine(argc, argv);
    const Light light =
        commandLine.takeChoice("--light", {"left", "right"}) == "left" ? Light::Left : Light::Right;
    const Overlay overlay = commandLine.takeChoice("--overlay", {"none", "shadow"}) == "none"
                                ? Overlay::None
                                : Overlay::Shadow;
    const VoxelScene scene = buildScene();

    const auto render = [&](Frame& frame, const Camera& camera) {
        drawScene(frame, scene, camera, light, overlay);
    };
    const std::vector<Shot>& shots = overlay == Overlay::None ? kShots : kOverlayShots;
    return runAutoScreenshot(commandLine, kFrameSize, shots, render);
}
