#include "navigation/lanes.h"

#include <limits>

namespace navigation {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A robot that was stopped at a lane's edge is not in the lane, whatever the rounding.
constexpr double kTolerance = 1e-6;

struct Span {
    double first = kInfinity, last = -kInfinity;
    void add(double from, double to) {
        if (from <= to) first = std::min(first, from), last = std::max(last, to);
    }
};

// The t for which origin + t * heading (a unit vector) lies within `radius` of the segment from a to b.
// That shape is convex: two discs and the box between them.
Span crossing(Point origin, Point heading, Point a, Point b, double radius) {
    Span span;
    for (const Point end : {a, b}) {
        const double dx = end.x - origin.x, dy = end.y - origin.y;
        const double along = dx * heading.x + dy * heading.y, across = dx * heading.y - dy * heading.x;
        if (std::abs(across) >= radius) continue;
        const double half = std::sqrt(radius * radius - across * across);
        span.add(along - half, along + half);
    }
    const double length = distance(a, b);
    if (length == 0) return span;
    double first = -kInfinity, last = kInfinity;
    const auto clip = [&](Point axis, double low, double high) {
        const double at = (origin.x - a.x) * axis.x + (origin.y - a.y) * axis.y;
        const double rate = heading.x * axis.x + heading.y * axis.y;
        if (std::abs(rate) < 1e-12) {
            if (at < low || at > high) first = kInfinity, last = -kInfinity;
            return;
        }
        first = std::max(first, std::min((low - at) / rate, (high - at) / rate));
        last = std::min(last, std::max((low - at) / rate, (high - at) / rate));
    };
    const Point axis{(b.x - a.x) / length, (b.y - a.y) / length};
    clip(axis, 0, length);
    clip({-axis.y, axis.x}, -radius, radius);
    span.add(first, last);
    return span;
}

}  // namespace

double clear_length(const Path& path, const std::vector<Lane>& lanes) {
    double clear = kInfinity;
    if (path.empty()) return clear;
    for_each_piece(lanes, [&](Point a, Point b, double radius) {
        const double limit = std::min(radius, distance(path[0], a, b)) - kTolerance * radius;
        double driven = 0;
        for (size_t i = 1; i < path.size() && driven < clear && limit > 0; ++i) {
            const Point from = path[i - 1], to = path[i];
            const double length = distance(from, to);
            if (length == 0) continue;
            const Span span =
                crossing(from, {(to.x - from.x) / length, (to.y - from.y) / length}, a, b, limit);
            if (span.last > 0 && span.first < length)
                clear = std::min(clear, driven + std::max(span.first, 0.0));
            driven += length;
        }
    });
    return clear;
}

bool covered(Point point, const std::vector<Lane>& lanes) {
    bool found = false;
    for_each_piece(lanes, [&](Point a, Point b, double radius) {
        found |= distance(point, a, b) < radius * (1 - 2 * kTolerance);
    });
    return found;
}

void stamp(BitGrid& grid, const std::vector<Lane>& lanes) {
    const auto index = [](double value, int size) { return int(std::clamp(value, -1.0, double(size))); };
    for_each_piece(lanes, [&](Point a, Point b, double radius) {
        radius += M_SQRT1_2;
        const int top = index(std::max(a.y, b.y) + radius, grid.rows);
        for (int row = index(std::min(a.y, b.y) - radius, grid.rows); row <= top; ++row) {
            const Span span = crossing(centre_of({row, 0}), {1, 0}, a, b, radius);
            grid.block(row, index(std::ceil(span.first), grid.columns),
                       index(std::floor(span.last), grid.columns));
        }
    });
    grid.transpose();
}

}  // namespace navigation
