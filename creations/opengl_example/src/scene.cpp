#include "scene.h"

#include <functional>

namespace {

constexpr float kPi = 3.14159265f;

// Shapes and patterns are functions of (u, v), each from 0 to 1.
using Shape = std::function<Vec3(float u, float v)>;
using Pattern = Pixel (*)(float u, float v);

Vec3 normalAt(const Shape& shape, float u, float v) {
    constexpr float kStep = 0.002f;
    // A shape may shrink to a point at v = 0 or 1, where it has no tangent along u.
    const float inside = kStep + v * (1 - 2 * kStep);
    const Vec3 alongU = shape(u + kStep, inside) - shape(u - kStep, inside);
    const Vec3 alongV = shape(u, inside + kStep) - shape(u, inside - kStep);
    return normalised(cross(alongU, alongV));
}

// A grid of `cells` by `cells` over the shape, with the texture `repeats` times each way.
Mesh tessellate(const Shape& shape, std::uint32_t cells, float repeats = 1) {
    Mesh mesh;
    for (std::uint32_t row = 0; row <= cells; ++row) {
        for (std::uint32_t column = 0; column <= cells; ++column) {
            const float u = static_cast<float>(column) / cells;
            const float v = static_cast<float>(row) / cells;
            mesh.vertices.push_back({shape(u, v), normalAt(shape, u, v), u * repeats, v * repeats});
            if (row < cells && column < cells) {
                const std::uint32_t here = row * (cells + 1) + column, above = here + cells + 1;
                mesh.indices.insert(mesh.indices.end(),
                                    {here, here + 1, above + 1, here, above + 1, above});
            }
        }
    }
    return mesh;
}

Image paint(Pattern pattern, int side) {
    Image image{{side, side}, {}};
    for (int y = 0; y < side; ++y) {
        for (int x = 0; x < side; ++x) {
            image.pixels.push_back(pattern((x + 0.5f) / side, (y + 0.5f) / side));
        }
    }
    return image;
}

// The point `u` of a turn around the y axis.
Vec3 revolve(float u, float radius, float height) {
    return {radius * std::sin(2 * kPi * u), height, radius * std::cos(2 * kPi * u)};
}

Vec3 ground(float u, float v) { return {(u - 0.5f) * 60, 0, (0.5f - v) * 60}; }

Vec3 vase(float u, float v) {
    const float radius = 0.43f + 0.27f * std::sin(v * 6.3f - 0.45f) - 0.04f * v;
    return revolve(u, radius + 0.06f * std::sin(v * kPi), 1.9f * v);
}

// A sphere that rests on the ground at (x, z), with its height scaled by `squash`.
Shape spheroid(float x, float z, float radius, float squash = 1) {
    return [=](float u, float v) {
        const float height = radius * squash * (1 - std::cos(kPi * v));
        return Vec3{x, 0, z} + revolve(u, radius * std::sin(kPi * v), height);
    };
}

// A torus that lies on the ground at (x, z).
Shape ring(float x, float z, float radius, float tube) {
    return [=](float u, float v) {
        const float angle = 2 * kPi * v;
        return Vec3{x, tube, z} +
               revolve(u, radius + tube * std::cos(angle), tube * std::sin(angle));
    };
}

// How far `value` is from the nearest whole number.
float offWhole(float value) { return std::abs(value - std::round(value)); }

Pixel tiles(float u, float v) {
    const float across = offWhole(2 * u), along = offWhole(2 * v);
    if (across + along < 0.14f) {
        return {58, 96, 108};
    }
    if (across < 0.012f || along < 0.012f) {
        return {150, 138, 122};
    }
    return (u < 0.5f) == (v < 0.5f) ? Pixel{226, 214, 192} : Pixel{204, 186, 160};
}

Pixel porcelain(float u, float v) {
    const float wave = 0.07f * std::sin(2 * kPi * 9 * u);
    const bool isBraid = std::abs(std::abs(v - 0.34f) - std::abs(wave)) < 0.011f;
    const bool isLine = std::abs(std::abs(v - 0.34f) - 0.125f) < 0.007f;
    const bool isPetal = v > 0.53f + 0.16f * offWhole(14 * u) && v < 0.9f;
    const bool isEnd = v < 0.12f || v > 0.96f;
    return isBraid || isLine || isPetal || isEnd ? Pixel{28, 62, 148} : Pixel{242, 242, 236};
}

Pixel swirl(float u, float v) {
    return offWhole(6 * u + 3 * v) < 0.15f ? Pixel{246, 234, 212} : Pixel{200, 52, 38};
}

Pixel cord(float u, float v) {
    return offWhole(14 * u + 2 * v) < 0.1f ? Pixel{240, 196, 92} : Pixel{22, 122, 104};
}

Pixel orangePeel(float, float v) { return v > 0.97f ? Pixel{70, 88, 36} : Pixel{242, 140, 24}; }

Pixel slate(float, float) { return {164, 156, 150}; }

}  // namespace

std::vector<Object> buildScene(bool withPebble) {
    std::vector<Object> objects = {
        {tessellate(ground, 12, 30), paint(tiles, 512), 0.0f},
        {tessellate(vase, 64), paint(porcelain, 1024), 1.0f},
        {tessellate(spheroid(-1.45f, 0.45f, 0.5f), 48), paint(swirl, 1024), 0.8f},
        {tessellate(ring(1.5f, 0.5f, 0.48f, 0.15f), 48), paint(cord, 1024), 0.7f},
        {tessellate(spheroid(0.45f, 1.15f, 0.24f, 0.92f), 32), paint(orangePeel, 64), 0.3f},
    };
    if (withPebble) {
        // In the ball's shadow it has little contrast, so a frame without it is nearly the same.
        const Shape pebble = spheroid(-0.85f, 0.32f, 0.07f, 0.55f);
        objects.push_back({tessellate(pebble, 16), paint(slate, 1), 0.0f});
    }
    return objects;
}
