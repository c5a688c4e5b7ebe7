// What is drawn, as plain data with no OpenGL in it.
#pragma once

#include <cstdint>
#include <vector>

#include "image.h"
#include "vectors.h"

struct Vertex {
    Vec3 position, normal;
    float u, v;
};

struct Mesh {
    std::vector<Vertex> vertices;
    std::vector<std::uint32_t> indices;  // three to a triangle
};

struct Object {
    Mesh mesh;      // in world space
    Image texture;  // sRGB
    float gloss;    // from 0, matte, to 1
};

std::vector<Object> buildScene(bool withPebble);
