// A team's routes, with the cost that they leave at a few moments of the mission. Lengths are in grid cells.
#pragma once

#include "coverage_cost.h"
#include "drafts.h"

namespace fieldswarm {

struct Horizon {
    CoverageCost cost;
    double until;  // how far each robot has got by then; the last horizon counts whole routes
    double weight;
};

struct TurnCosts {
    double per_radian, per_corner;  // what a turn costs, as length
    double per_crossing;            // what it costs that two robots' routes cross, in spacings of track
};

// Improves the routes by simulated annealing. `scale` is the number of track spacings in the whole survey.
std::vector<navigation::Path> anneal(const navigation::BitGrid& grid, std::vector<Horizon> horizons,
                                     const std::vector<RouteRequest>& requests, TurnCosts turn_costs,
                                     double spacing, double scale, int moves, double temperature,
                                     uint64_t seed);

}  // namespace fieldswarm
