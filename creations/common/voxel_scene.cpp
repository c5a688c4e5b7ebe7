#include "voxel_scene.h"

void VoxelScene::addBox(Cell low, Cell high, Color color) {
    for (int z = low.z; z <= high.z; ++z) {
        for (int y = low.y; y <= high.y; ++y) {
            for (int x = low.x; x <= high.x; ++x) {
                voxels_[{x, y, z}] = color;
            }
        }
    }
}

void VoxelScene::addSphere(Cell centre, int radius, Color color) {
    // About half a voxel more than the radius, or each pole would be a lone voxel.
    const int reachSquared = radius * (radius + 1);
    for (int z = -radius; z <= radius; ++z) {
        for (int y = -radius; y <= radius; ++y) {
            for (int x = -radius; x <= radius; ++x) {
                if (x * x + y * y + z * z <= reachSquared) {
                    voxels_[{centre.x + x, centre.y + y, centre.z + z}] = color;
                }
            }
        }
    }
}

void VoxelScene::addPyramid(Cell baseCentre, int radius, Color color) {
    for (int z = baseCentre.z; radius >= 0; ++z, --radius) {
        addBox({baseCentre.x - radius, baseCentre.y - radius, z},
               {baseCentre.x + radius, baseCentre.y + radius, z}, color);
    }
}
