// A few lit voxel shapes, seen at several zooms and offsets.
#include <vector>

#include "auto_screenshot.h"
#include "rasteriser.h"

namespace {

constexpr Size kFrameSize = {1280, 720};

// The manifest lists these labels in the same order.
const std::vector<Shot> kShots = {
    {"zoom1_origin", {1, 0, 0}},
    {"zoom2_origin", {2, 0, 0}},
    {"zoom4_origin", {4, 0, 0}},
    {"zoom1_odd_offset", {1, 9, -7}},
    {"zoom8_origin", {8, 0, 0}},
    {"zoom4_offset_3_5", {4, 3, 5}},
};

VoxelScene buildScene() {
    constexpr Color kSlate = {132, 146, 176};
    constexpr Color kCoral = {255, 118, 96};
    constexpr Color kGold = {255, 204, 92};
    constexpr Color kTeal = {72, 214, 190};
    constexpr Color kViolet = {170, 140, 255};

    VoxelScene scene;
    scene.addBox({-11, -11, -3}, {15, 15, -3}, kSlate);
    scene.addSphere({1, 1, 2}, 4, kCoral);
    scene.addPyramid({9, -6, -2}, 4, kGold);
    scene.addBox({8, 9, -2}, {11, 12, 0}, kViolet);

    // An arch: two posts and a lintel.
    scene.addBox({-9, 4, -2}, {-8, 5, 3}, kTeal);
    scene.addBox({-9, 11, -2}, {-8, 12, 3}, kTeal);
    scene.addBox({-9, 4, 4}, {-8, 12, 5}, kTeal);
    return scene;
}

}  // namespace

int main(int argc, char** argv) {
    CommandLine commandLine(argc, argv);
    const Light light =
        commandLine.takeChoice("--light", {"left", "right"}) == "left" ? Light::Left : Light::Right;
    const VoxelScene scene = commandLine.takeFlag("--hide-shapes") ? VoxelScene() : buildScene();

    const auto render = [&](Frame& frame, const Camera& camera) {
        drawScene(frame, scene, camera, light);
    };
    return runAutoScreenshot(commandLine, kFrameSize, kShots, render);
}
