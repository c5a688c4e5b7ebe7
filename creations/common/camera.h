#pragma once

// An isometric view. With no offset, the scene's origin is at the centre of the frame.
struct Camera {
    int zoom = 1;
    int offsetX = 0;  // rightwards, in half voxel widths
    int offsetY = 0;  // downwards, in half voxel edges
};
