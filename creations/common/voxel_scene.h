// Coloured voxels on an integer grid. On screen, x runs down and right, y down and left, z up.
#pragma once

#include <map>

#include "frame.h"

struct Cell {
    int x, y, z;
};

// A voxel can only be hidden by one that is no less on any axis, so this is the painter's order.
struct BackToFront {
    bool operator()(const Cell& first, const Cell& second) const {
        if (first.z != second.z) {
            return first.z < second.z;
        }
        return first.y != second.y ? first.y < second.y : first.x < second.x;
    }
};

class VoxelScene {
public:
    using Voxels = std::map<Cell, Color, BackToFront>;

    // Both corners are included. A later shape replaces an earlier one where they overlap.
    void addBox(Cell low, Cell high, Color color);
    void addSphere(Cell centre, int radius, Color color);
    void addPyramid(Cell baseCentre, int radius, Color color);

    const Voxels& voxels() const { return voxels_; }
    bool isSolid(Cell cell) const { return voxels_.count(cell) != 0; }

private:
    Voxels voxels_;
};
