// A fast approximation of the variance that a set of tracks would leave in the map.
//
// Each quadrature point collects information from every stretch of track, falling with the seventh power of
// distance, and its cost is a small negative power of the sum. The steep fall makes the nearest track count
// most, so that retracing gains little, while the sum lets a leg be added or taken away at a cost that does
// not depend on the rest of the route.
#pragma once

#include <vector>

#include "navigation/bit_grid.h"

namespace fieldswarm {

using navigation::Point;

struct QuadraturePoint {
    double x, y, weight;
};

class CoverageCost {
  public:
    // `spacing` is the distance expected between tracks. Within `blur` of a track, getting nearer gains
    // little.
    CoverageCost(std::vector<QuadraturePoint> points, double spacing, double blur);

    // A trial is any number of calls of `add`, then `trial_total`, then `keep` or `discard`.
    void add(Point from, Point to, float times);
    double trial_total();
    void keep();
    void discard();

    double total() const { return total_; }

    // The place and cost of one point; any number picks one.
    std::pair<Point, float> point(size_t number) const;

    static constexpr int kLanes = 16;
    struct alignas(64) Block {
        float x[kLanes], y[kLanes], weight[kLanes];
        double information[kLanes], trial[kLanes];  // in double, so that taking a leg away leaves no trace
        float cost, trial_cost;
        bool touched;
    };
    struct alignas(64) Circles {  // around kLanes blocks
        float x[kLanes], y[kLanes], reach[kLanes];
        float west, south, east, north;
    };

  private:
    double spacing_, total_ = 0, trial_total_ = 0;
    float blur_squared_;
    size_t points_;
    std::vector<Block> blocks_;
    std::vector<Circles> circles_;
    std::vector<Block*> touched_;
};

}  // namespace fieldswarm
