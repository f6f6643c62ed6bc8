// Any-angle routes for a robot's centre, around walls and other robots' lanes. Lengths are in cells.
#pragma once

#include <optional>

#include "navigation/lanes.h"

namespace navigation {

// Keeps the cells that lie, whole, at least `clearance` from every blocked cell and from the edge.
BitGrid shrink(const BitGrid& free, double clearance);

// Blocks everything that cannot be reached from `start`.
BitGrid component(const BitGrid& grid, Cell start);

// `point` itself if its cell is free, or else the centre of the nearest free cell.
std::optional<Point> snap(const BitGrid& grid, Point point);

// Empty if there is no way. Where a lane covers the goal, the route ends as near to it as it can.
Path route(const BitGrid& grid, Point start, Point goal, const std::vector<Lane>& lanes);

// A route around `lanes` to the nearest place outside `wanted`, no more than `reach` away.
Path refuge(const BitGrid& grid, Point start, const std::vector<Lane>& lanes, const std::vector<Lane>& wanted,
            double reach);

// For every cell the flat index of the nearest true one, by exact Euclidean distance.
void nearest_true(const uint8_t* mask, int rows, int columns, int32_t* nearest);

}  // namespace navigation
