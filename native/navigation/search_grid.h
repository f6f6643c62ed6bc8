// A grid as Python holds it, with the frame that converts between metres and cells.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

#include "navigation/routes.h"

PYBIND11_MAKE_OPAQUE(navigation::Ground)

namespace navigation {

using Pair = std::pair<double, double>;
using Pairs = std::vector<Pair>;

struct Frame {
    Pair origin{0, 0};
    double cell_m = 1;

    Point in(Pair point) const {
        const Point at{(point.first - origin.first) / cell_m, (point.second - origin.second) / cell_m};
        if (!std::isfinite(at.x + at.y)) throw pybind11::value_error("a point is not finite");
        return {std::clamp(at.x, -1e9, 1e9), std::clamp(at.y, -1e9, 1e9)};
    }
    Path in(const Pairs& points) const {
        Path path;
        for (const Pair& point : points) path.push_back(in(point));
        return path;
    }
    Ground in(Ground ground) const {
        for (Capsule& capsule : ground)
            capsule = {in(Pair{capsule.a.x, capsule.a.y}), in(Pair{capsule.b.x, capsule.b.y}),
                       capsule.radius / cell_m};
        return ground;
    }
    Point out(Point at) const { return {origin.first + at.x * cell_m, origin.second + at.y * cell_m}; }
    Ground out(Ground ground) const {
        for (Capsule& capsule : ground) capsule = {out(capsule.a), out(capsule.b), capsule.radius * cell_m};
        return ground;
    }
    // Ends that were given come back bit for bit, so that callers can compare them.
    Pairs out(const Path& path, const Pairs& given) const {
        Pairs points;
        for (const Point point : path) {
            points.emplace_back(out(point).x, out(point).y);
            for (const Pair& end : given)
                if (distance(in(end), point) == 0) points.back() = end;
        }
        return points;
    }
};

struct SearchGrid {
    std::shared_ptr<const BitGrid> passable, unzoned, open;
    Ground closed;
    double clearance;
    Frame frame;

    Terrain terrain() const { return {*passable, *unzoned, *open, closed, clearance}; }
    SearchGrid with_open(BitGrid cells) const {
        cells.transpose();
        return {passable, unzoned, std::make_shared<BitGrid>(std::move(cells)), closed, clearance, frame};
    }
    SearchGrid without(const Ground& solid) const {
        BitGrid cells = *open;
        block(cells, solid, clearance + M_SQRT1_2);
        SearchGrid rest = with_open(std::move(cells));
        rest.closed.insert(rest.closed.end(), solid.begin(), solid.end());
        return rest;
    }
    SearchGrid without_zones(const Ground& edges, const std::vector<Pairs>& rings) const {
        const auto cut = [&](BitGrid cells, double margin) {
            block(cells, edges, margin + M_SQRT1_2);
            for (const Pairs& ring : rings) block_inside(cells, frame.in(ring));
            cells.transpose();
            return std::make_shared<BitGrid>(std::move(cells));
        };
        return {passable, cut(*unzoned, 0), cut(*open, clearance), closed, clearance, frame};
    }
};

// Adds the learner and the follower.
void bind_driving(pybind11::module_& module);

// Adds the sharing of lines and of regions.
void bind_sweep(pybind11::module_& module);

}  // namespace navigation
