// The vector and matrix arithmetic that the scene and the renderer need.
#pragma once

#include <array>
#include <cmath>

struct Vec3 {
    float x, y, z;
};

inline Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
inline Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
inline Vec3 operator*(Vec3 a, float scale) { return {a.x * scale, a.y * scale, a.z * scale}; }
inline float dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline Vec3 normalised(Vec3 a) { return a * (1 / std::sqrt(dot(a, a))); }

inline Vec3 cross(Vec3 a, Vec3 b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// Row by row, as written on paper, so OpenGL is told to transpose it.
using Mat4 = std::array<float, 16>;

inline Mat4 product(const Mat4& a, const Mat4& b) {
    Mat4 result{};
    for (int row = 0; row < 4; ++row) {
        for (int column = 0; column < 4; ++column) {
            for (int k = 0; k < 4; ++k) {
                result[row * 4 + column] += a[row * 4 + k] * b[k * 4 + column];
            }
        }
    }
    return result;
}

// The view from `eye`, with +y up.
inline Mat4 lookAt(Vec3 eye, Vec3 target) {
    const Vec3 back = normalised(eye - target);
    const Vec3 right = normalised(cross({0, 1, 0}, back));
    const Vec3 up = cross(back, right);
    return {right.x, right.y, right.z, -dot(right, eye),
            up.x,    up.y,    up.z,    -dot(up, eye),
            back.x,  back.y,  back.z,  -dot(back, eye),
            0,       0,       0,       1};
}

inline Mat4 perspective(float verticalAngle, float aspect, float nearest, float farthest) {
    const float zoom = 1 / std::tan(verticalAngle / 2);
    const float depth = nearest - farthest;
    return {zoom / aspect, 0,    0,                            0,
            0,             zoom, 0,                            0,
            0,             0,    (farthest + nearest) / depth, 2 * farthest * nearest / depth,
            0,             0,    -1,                           0};
}

// Shows a box centred on the eye.
inline Mat4 orthographic(float halfWidth, float halfDepth) {
    return {1 / halfWidth, 0,             0,              0,
            0,             1 / halfWidth, 0,              0,
            0,             0,             -1 / halfDepth, 0,
            0,             0,             0,              1};
}
