#include "rasteriser.h"

#include <algorithm>

namespace {

// At zoom 1 a voxel is four units wide and four tall, and its edges rise one pixel in two.
constexpr int kUnitPixels = 7;

// Near enough to black for the structural gates to take it as background.
constexpr Color kBackground = {9, 10, 15};

constexpr int kSunlitTopPercent = 100;
constexpr int kShadowedTopPercent = 58;
constexpr int kNearSidePercent = 78;
constexpr int kFarSidePercent = 42;

constexpr Color kOverlayShadowed = {255, 0, 255};
constexpr Color kOverlaySunlit = {0, 0, 0};
constexpr Color kOverlayNeither = {128, 128, 128};
constexpr Color kOverlayBackground = {96, 96, 96};

struct Faces {
    Color top, left, right;
};

Color dimmed(Color color, int percent) {
    const auto dim = [percent](int level) {
        return static_cast<std::uint8_t>(level * percent / 100);
    };
    return {dim(color.red), dim(color.green), dim(color.blue)};
}

bool isEnclosed(const VoxelScene& scene, Cell cell) {
    return scene.isSolid({cell.x, cell.y, cell.z + 1}) &&
           scene.isSolid({cell.x, cell.y + 1, cell.z}) &&
           scene.isSolid({cell.x + 1, cell.y, cell.z});
}

// Walks from the voxel's top face towards the light, which is 45 degrees above the horizon.
bool isInShadow(const VoxelScene& scene, Cell cell, Light light) {
    const int highest = scene.voxels().rbegin()->first.z;
    int& towardsLight = light == Light::Left ? cell.x : cell.y;
    while (cell.z < highest) {
        ++cell.z;
        --towardsLight;
        if (scene.isSolid(cell)) {
            return true;
        }
    }
    return false;
}

Faces litFaces(Color color, Light light, bool inShadow) {
    return {dimmed(color, inShadow ? kShadowedTopPercent : kSunlitTopPercent),
            dimmed(color, light == Light::Left ? kNearSidePercent : kFarSidePercent),
            dimmed(color, light == Light::Left ? kFarSidePercent : kNearSidePercent)};
}

Faces shadowOverlayFaces(bool inShadow) {
    return {inShadow ? kOverlayShadowed : kOverlaySunlit, kOverlayNeither, kOverlayNeither};
}

// Half the width of a row of a shape that is pointed at both ends, or 0 below the shape.
int halfWidthAt(int row, int height, int unit) {
    return std::clamp(2 * std::min(row, height - 1 - row) + 1, 0, 2 * unit);
}

// The outline is a hexagon. The top face is a diamond in it, and the side faces are the rest.
void drawCube(Frame& frame, int centreX, int topY, int unit, const Faces& faces) {
    const int endRow = std::min(4 * unit, frame.size().height - topY);
    for (int row = std::max(0, -topY); row < endRow; ++row) {
        const int outline = halfWidthAt(row, 4 * unit, unit);
        const int diamond = halfWidthAt(row, 2 * unit, unit);
        frame.fillSpan(topY + row, centreX - outline, centreX - diamond, faces.left);
        frame.fillSpan(topY + row, centreX - diamond, centreX + diamond, faces.top);
        frame.fillSpan(topY + row, centreX + diamond, centreX + outline, faces.right);
    }
}

}  // namespace

void drawScene(Frame& frame, const VoxelScene& scene, const Camera& camera, Light light,
               Overlay overlay) {
    frame.clear(overlay == Overlay::Shadow ? kOverlayBackground : kBackground);
    const int unit = kUnitPixels * camera.zoom;
    for (const auto& [cell, color] : scene.voxels()) {
        if (isEnclosed(scene, cell)) {
            continue;
        }
        const int centreX = frame.size().width / 2 + (cell.x - cell.y - camera.offsetX) * 2 * unit;
        const int centreY =
            frame.size().height / 2 + (cell.x + cell.y - 2 * cell.z - camera.offsetY) * unit;
        const bool inShadow = isInShadow(scene, cell, light);
        drawCube(frame, centreX, centreY - 2 * unit, unit,
                 overlay == Overlay::Shadow ? shadowOverlayFaces(inShadow)
                                            : litFaces(color, light, inShadow));
    }
}
