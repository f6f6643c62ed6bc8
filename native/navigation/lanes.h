// A lane is a polyline with a width: the ground that another robot may be on.
#pragma once

#include "navigation/bit_grid.h"

namespace navigation {

using Path = std::vector<Point>;

struct Lane {
    Path path;
    double radius;
};

inline double distance(Point a, Point b) {
    return std::sqrt((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y));
}
inline Point between(Point a, Point b, double share) {
    return {a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share};
}

inline double distance(Point point, Point a, Point b) {
    const double dx = b.x - a.x, dy = b.y - a.y, squared = dx * dx + dy * dy;
    const double share = squared > 0 ? ((point.x - a.x) * dx + (point.y - a.y) * dy) / squared : 0;
    return distance(point, between(a, b, std::clamp(share, 0.0, 1.0)));
}

// Calls `visit(a, b, radius)` for each piece of each lane; a lane of one point has one piece.
template <class Visit>
void for_each_piece(const std::vector<Lane>& lanes, Visit visit) {
    for (const Lane& lane : lanes)
        for (size_t i = lane.path.size() > 1; i < lane.path.size(); ++i)
            visit(lane.path[i ? i - 1 : 0], lane.path[i], lane.radius);
}

// How far `path` runs before it enters a lane; infinite if it never does. From inside a lane, as at a
// crowded launch, it may run for as long as it gets no deeper.
double clear_length(const Path& path, const std::vector<Lane>& lanes);

bool covered(Point point, const std::vector<Lane>& lanes);

// Blocks every cell that a lane touches.
void stamp(BitGrid& grid, const std::vector<Lane>& lanes);

}  // namespace navigation
