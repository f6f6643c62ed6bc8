// Shares lines between robots, and finds the order and the direction in which each drives its own.
// Lengths are in cells.
#pragma once

#include "navigation/routes.h"

namespace navigation {

// An end of a line, a robot's start or its home. The heading is that of a robot which leaves it.
struct Port {
    Point at;
    double heading;  // NaN if any will do
};

struct SweepProblem {
    std::vector<Port> ports;  // two for each line, and then each robot's start and home
    std::vector<double> lengths;
    bool returns;
    double per_radian;  // what a turn costs, as length
    double turn_radius;
};

using Order = std::vector<int>;

// `orders` has the lines that each robot drives so far, and the search goes on from there. The result has the
// port at which each line is entered.
std::vector<Order> share_lines(const BitGrid& grid, const SweepProblem& problem, std::vector<Order> orders,
                               int moves, double temperature, uint64_t seed);

}  // namespace navigation
