// Draws a voxel scene with integers alone, so every compiler and CPU gives the same pixels.
#pragma once

#include "camera.h"
#include "frame.h"
#include "voxel_scene.h"

enum class Light { Left, Right };

enum class Overlay {
    None,
    // What the `shadow` gate reads: upward faces magenta in shadow and black in light.
    Shadow,
};

// Repaints the whole frame.
void drawScene(Frame& frame, const VoxelScene& scene, const Camera& camera, Light light,
               Overlay overlay = Overlay::None);
