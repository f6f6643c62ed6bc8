// A piece of ground as a union of capsules. Routes, shares of a site and round zones all take this form.
#pragma once

#include "navigation/bit_grid.h"

namespace navigation {

using Path = std::vector<Point>;

// Every point within `radius` of the segment from a to b.
struct Capsule {
    Point a, b;
    double radius;
};

using Ground = std::vector<Capsule>;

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

Ground around(const Path& path, double radius);

// How far a disc can move along `path` before it meets the ground; infinite if it never does. One that
// begins on the ground, as at a crowded launch, may move for as long as it never turns back towards it.
double clear_length(const Path& path, double radius, const Ground& ground);

// How far a disc can move from a towards b and stay inside one capsule or another.
double inside_length(Point a, Point b, double radius, const Ground& ground);

// The least distance between the two; negative if they overlap.
double gap(const Ground& one, const Ground& other);

// The pieces of `ground`'s capsules that are clear of `other`.
Ground without(const Ground& ground, const Ground& other);

// Of two paths with a time for each point: the least and the greatest of the time on one less the time on the
// other, wherever they come within `apart`. The first is the greater if they never do.
std::pair<double, double> time_differences(const Path& one, const std::vector<double>& one_times,
                                           const Path& other, const std::vector<double>& other_times,
                                           double apart);

// Blocks the cells whose centres lie within `extra` of the ground; with a negative `extra`, that far inside
// it.
void block(BitGrid& grid, const Ground& ground, double extra);

// Blocks the cells whose centres lie inside a polygon.
void block_inside(BitGrid& grid, const Path& ring);

// Grows a share of the free cells outwards from each seed, always the smallest next, up to `quota` of area.
// Shares are rows of squares of side `pitch`, each a capsule of `radius`, and keep off each other and the
// other seeds.
std::vector<Ground> grow_shares(const BitGrid& grid, const std::vector<Ground>& seeds,
                                const std::vector<double>& quotas, double pitch, double radius);

}  // namespace navigation
