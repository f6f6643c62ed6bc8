#include "navigation/ground.h"

#include <queue>

namespace navigation {
namespace {

// A robot that was stopped at the edge of some ground is not on it, whatever the rounding.
constexpr double kTolerance = 1e-6;
// Ground travels in single precision, so a cut leaves this share of the radii to spare.
constexpr double kCutMargin = 2e-3;

struct Span {
    double first = INFINITY, last = -INFINITY;
    void add(double from, double to) {
        if (from <= to) first = std::min(first, from), last = std::max(last, to);
    }
    bool meets(double length) const { return last > 0 && first < length; }
    bool operator<(const Span& other) const { return first < other.first; }
};

Point direction(Point a, Point b) {
    const double length = distance(a, b);
    return length > 0 ? Point{(b.x - a.x) / length, (b.y - a.y) / length} : Point{1, 0};
}

bool far_apart(Point a, Point b, const Capsule& other, double reach) {
    return std::min(a.x, b.x) - reach > std::max(other.a.x, other.b.x) ||
           std::max(a.x, b.x) + reach < std::min(other.a.x, other.b.x) ||
           std::min(a.y, b.y) - reach > std::max(other.a.y, other.b.y) ||
           std::max(a.y, b.y) + reach < std::min(other.a.y, other.b.y);
}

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
    if (length == 0 || radius <= 0) return span;
    double first = -INFINITY, last = INFINITY;
    const auto clip = [&](Point axis, double low, double high) {
        const double at = (origin.x - a.x) * axis.x + (origin.y - a.y) * axis.y;
        const double rate = heading.x * axis.x + heading.y * axis.y;
        if (std::abs(rate) < 1e-12) {
            if (at < low || at > high) first = INFINITY, last = -INFINITY;
            return;
        }
        first = std::max(first, std::min((low - at) / rate, (high - at) / rate));
        last = std::min(last, std::max((low - at) / rate, (high - at) / rate));
    };
    const Point axis = direction(a, b);
    clip(axis, 0, length);
    clip({-axis.y, axis.x}, -radius, radius);
    span.add(first, last);
    return span;
}

// The same for a segment, in shares of its length. One of no length is near from start to end, or not at all.
Span shares_within(Point from, Point to, Point a, Point b, double radius) {
    const double length = distance(from, to);
    if (length == 0) return distance(from, a, b) < radius ? Span{0, 1} : Span{};
    const Span span = crossing(from, direction(from, to), a, b, radius);
    return {std::max(span.first / length, 0.0), std::min(span.last / length, 1.0)};
}

double side(Point point, Point a, Point b) {
    return (b.x - a.x) * (point.y - a.y) - (b.y - a.y) * (point.x - a.x);
}

int clamped(double value, int size) { return int(std::clamp(value, -1.0, double(size))); }

// Calls `visit(row, first, last)` for each row of cells whose centres lie within `radius` of a segment.
template <class Visit>
void for_each_row(int rows, int columns, Point a, Point b, double radius, Visit visit) {
    const int top = std::min(clamped(std::max(a.y, b.y) + radius, rows), rows - 1);
    for (int row = std::max(clamped(std::min(a.y, b.y) - radius, rows), 0); row <= top; ++row) {
        const Span span = crossing(centre_of({row, 0}), {1, 0}, a, b, radius);
        visit(row, std::max(clamped(std::ceil(span.first), columns), 0),
              std::min(clamped(std::floor(span.last), columns), columns - 1));
    }
}

}  // namespace

Ground around(const Path& path, double radius) {
    Ground ground;
    for (size_t i = path.size() > 1; i < path.size(); ++i)
        ground.push_back({path[i ? i - 1 : 0], path[i], radius});
    return ground;
}

double clear_length(const Path& path, double radius, const Ground& ground) {
    double clear = INFINITY;
    if (path.empty()) return clear;
    for (const Capsule& other : ground) {
        const double apart = radius + other.radius;
        double driven = 0, limit = 0;
        for (size_t i = 1; i < path.size() && driven < clear; ++i) {
            const Point from = path[i - 1], to = path[i];
            const double length = distance(from, to);
            if (limit < apart * (1 - 2 * kTolerance))
                limit = std::min(apart, distance(from, other.a, other.b)) - kTolerance * apart;
            if (length > 0 && limit > 0 && !far_apart(from, to, other, limit)) {
                const Span span = crossing(from, direction(from, to), other.a, other.b, limit);
                if (span.meets(length)) clear = std::min(clear, driven + std::max(span.first, 0.0));
            }
            driven += length;
        }
    }
    return clear;
}

double inside_length(Point a, Point b, double radius, const Ground& ground) {
    std::vector<Span> spans;
    for (const Capsule& other : ground)
        if (!far_apart(a, b, other, other.radius))
            spans.push_back(crossing(a, direction(a, b), other.a, other.b, other.radius - radius));
    std::sort(spans.begin(), spans.end());
    double reached = 0;
    for (const Span& span : spans)
        if (span.first <= reached) reached = std::max(reached, span.last);
    return std::min(reached, distance(a, b));
}

double gap(const Ground& one, const Ground& other) {
    double least = INFINITY;
    for (const Capsule& p : one)
        for (const Capsule& q : other) {
            const double radii = p.radius + q.radius;
            if (far_apart(p.a, p.b, q, std::max(least + radii, 0.0))) continue;
            const bool crosses = side(p.a, q.a, q.b) * side(p.b, q.a, q.b) < 0 &&
                                 side(q.a, p.a, p.b) * side(q.b, p.a, p.b) < 0;
            const double apart = crosses ? 0
                                         : std::min({distance(p.a, q.a, q.b), distance(p.b, q.a, q.b),
                                                     distance(q.a, p.a, p.b), distance(q.b, p.a, p.b)});
            least = std::min(least, apart - radii);
        }
    return least;
}

Ground without(const Ground& ground, const Ground& other) {
    Ground kept;
    std::vector<Span> cuts;
    for (const Capsule& own : ground) {
        const double length = distance(own.a, own.b);
        const Point heading = direction(own.a, own.b);
        cuts.clear();
        for (const Capsule& foreign : other) {
            const double apart = own.radius + foreign.radius;
            if (!far_apart(own.a, own.b, foreign, apart) &&
                crossing(own.a, heading, foreign.a, foreign.b, apart).meets(length))
                cuts.push_back(crossing(own.a, heading, foreign.a, foreign.b, apart * (1 + kCutMargin)));
        }
        if (cuts.empty()) {
            kept.push_back(own);
            continue;
        }
        cuts.push_back({length, INFINITY});
        std::sort(cuts.begin(), cuts.end());
        double from = 0;
        for (const Span& cut : cuts) {
            if (from < cut.first)
                kept.push_back({between(own.a, own.b, from / length),
                                between(own.a, own.b, cut.first / length), own.radius});
            from = std::max(from, cut.last);
        }
    }
    return kept;
}

std::pair<double, double> time_differences(const Path& one, const std::vector<double>& one_times,
                                           const Path& other, const std::vector<double>& other_times,
                                           double apart) {
    const auto time_on = [](const std::vector<double>& times, size_t leg, double share) {
        return times.at(leg) + share * (times[std::min(leg + 1, times.size() - 1)] - times[leg]);
    };
    const Ground legs = around(one, 0), other_legs = around(other, 0);
    Span differences;
    for (size_t i = 0; i < legs.size(); ++i)
        for (size_t j = 0; j < other_legs.size(); ++j) {
            const Capsule &leg = legs[i], &met = other_legs[j];
            const double length = distance(leg.a, leg.b);
            const Span near = shares_within(leg.a, leg.b, met.a, met.b, apart);
            if (near.first > near.last) continue;
            const int samples = 1 + int(4 * length * (near.last - near.first) / apart);
            for (int sample = 0; sample <= samples; ++sample) {
                const double share = near.first + (near.last - near.first) * sample / samples;
                const Point place = between(leg.a, leg.b, share);
                const Span beside = shares_within(met.a, met.b, place, place, apart * (1 + kCutMargin));
                const double time = time_on(one_times, i, share);
                if (beside.first <= beside.last)
                    differences.add(time - time_on(other_times, j, beside.last),
                                    time - time_on(other_times, j, beside.first));
            }
        }
    return {differences.first, differences.last};
}

void block(BitGrid& grid, const Ground& ground, double extra) {
    for (const Capsule& capsule : ground)
        for_each_row(grid.rows, grid.columns, capsule.a, capsule.b, capsule.radius + extra,
                     [&](int row, int first, int last) { grid.block(row, first, last); });
}

void block_inside(BitGrid& grid, const Path& ring) {
    std::vector<std::vector<double>> edges(grid.rows);
    for (size_t i = 0; i < ring.size(); ++i) {
        const Point a = ring[i], b = ring[(i + 1) % ring.size()];
        const int after = clamped(std::ceil(std::max(a.y, b.y) - 0.5), grid.rows);
        for (int row = std::max(clamped(std::ceil(std::min(a.y, b.y) - 0.5), grid.rows), 0); row < after;
             ++row)
            edges[row].push_back(between(a, b, (row + 0.5 - a.y) / (b.y - a.y)).x);
    }
    for (int row = 0; row < grid.rows; ++row) {
        std::sort(edges[row].begin(), edges[row].end());
        for (size_t i = 0; i + 1 < edges[row].size(); i += 2)
            grid.block(row, clamped(edges[row][i], grid.columns), clamped(edges[row][i + 1], grid.columns));
    }
}

std::vector<Ground> grow_shares(const BitGrid& grid, const std::vector<Ground>& seeds,
                                const std::vector<double>& quotas, double pitch, double radius) {
    constexpr int kNobody = -1, kSeveral = -2;
    const int rows = int(grid.rows / pitch) + 1, columns = int(grid.columns / pitch) + 1,
              count = seeds.size();
    const auto place = [&](int row, int column) {
        return Point{(column + 0.5) * pitch, (row + 0.5) * pitch};
    };
    const auto visit_near = [&](Point a, Point b, double reach, auto visit) {
        for_each_row(rows, columns, {a.x / pitch, a.y / pitch}, {b.x / pitch, b.y / pitch}, reach / pitch,
                     [&](int row, int first, int last) {
                         for (int column = first; column <= last; ++column) visit(row * columns + column);
                     });
    };
    // `nearby` names the only robot that may take each square, since its ground is too close for any other.
    std::vector<int> owner(rows * columns, kNobody), nearby = owner;
    const auto keep_others_off = [&](int robot, Point a, Point b, double reach) {
        visit_near(a, b, (reach + radius) * (1 + kCutMargin), [&](int square) {
            nearby[square] = nearby[square] == kNobody || nearby[square] == robot ? robot : kSeveral;
        });
    };
    using Entry = std::pair<double, int>;  // the distance from the seed, and the square
    std::vector<std::priority_queue<Entry, std::vector<Entry>, std::greater<>>> fronts(count);
    for (int robot = 0; robot < count; ++robot)
        for (const Capsule& seed : seeds[robot]) {
            keep_others_off(robot, seed.a, seed.b, seed.radius);
            visit_near(seed.a, seed.b, pitch * M_SQRT1_2,
                       [&](int square) { fronts[robot].push({0, square}); });
        }
    std::vector<double> areas(count);
    for (bool growing = true; growing;) {
        growing = false;
        for (int robot = 0; robot < count; ++robot)
            for (auto& front = fronts[robot]; !front.empty() && areas[robot] < quotas[robot];) {
                const auto [away, square] = front.top();
                front.pop();
                const int row = square / columns, column = square % columns;
                const Point here = place(row, column);
                const bool allowed = nearby[square] == kNobody || nearby[square] == robot;
                if (owner[square] != kNobody || !allowed || !grid.holds(cell_of(here))) continue;
                owner[square] = robot, areas[robot] += pitch * pitch, growing = true;
                keep_others_off(robot, here, here, radius);
                for (int r = std::max(row - 1, 0); r <= std::min(row + 1, rows - 1); ++r)
                    for (int c = std::max(column - 1, 0); c <= std::min(column + 1, columns - 1); ++c)
                        if (owner[r * columns + c] == kNobody)
                            front.push({away + distance(here, place(r, c)), r * columns + c});
                break;
            }
    }
    std::vector<Ground> shares(count);
    for (int row = 0; row < rows; ++row)
        for (int first = 0, last = 0; first < columns; first = ++last) {
            const int robot = owner[row * columns + first];
            while (last + 1 < columns && owner[row * columns + last + 1] == robot) ++last;
            if (robot != kNobody) shares[robot].push_back({place(row, first), place(row, last), radius});
        }
    return shares;
}

}  // namespace navigation
