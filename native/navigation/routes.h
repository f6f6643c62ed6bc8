// Any-angle routes for a robot's centre, around walls and other robots' ground. Lengths are in cells.
#pragma once

#include <optional>

#include "navigation/ground.h"

namespace navigation {

// Keeps the cells that lie, whole, at least `clearance` from every blocked cell and from the edge.
BitGrid shrink(const BitGrid& free, double clearance);

// Blocks everything that cannot be reached from `start`.
BitGrid component(const BitGrid& grid, Cell start);

// `point` itself if its cell is free, or else the centre of the nearest free cell.
std::optional<Point> snap(const BitGrid& grid, Point point);

// From `point` to the nearest free cell, or `most` if that is less.
double distance_to_free(const BitGrid& grid, Point point, double most);

// Between two points in free cells; empty if there is no way.
Path any_angle(const BitGrid& grid, Point start, Point goal);

// Routes lie in `open`. A robot that is outside it may cross `unzoned` to get there, or `passable` if it is
// in a zone already.
struct Terrain {
    const BitGrid &passable, &unzoned, &open;
    const Ground& closed;  // ground that was taken out of `open`, and that a way out must get no deeper into
    double clearance;      // the robot's radius and margin
};

// From `start` to where it joins the open cells; empty if it cannot.
Path way_out(const Terrain& terrain, Point start);

// Empty if there is no way. Where the goal is closed or `traffic` covers it, the route ends as near as it
// can.
Path route(const Terrain& terrain, Point start, Point goal, const Ground& traffic);

// A route around `traffic` to the nearest place off the `wanted` ground, no more than `reach` away.
Path refuge(const Terrain& terrain, Point start, const Ground& traffic, const Ground& wanted, double reach);

// For every cell the flat index of the nearest true one, by exact Euclidean distance.
void nearest_true(const uint8_t* mask, int rows, int columns, int32_t* nearest);

}  // namespace navigation
