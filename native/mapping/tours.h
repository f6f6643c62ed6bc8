// A team's routes, with the doubt that they leave at a few moments of the mission. Lengths are in road cells.
#pragma once

#include "doubt.h"
#include "drafts.h"

namespace fieldswarm {

struct Stage {
    Doubt doubt;
    double until;  // how far each robot has got by then; the last stage counts whole routes
    double weight;
};

struct Driving {
    double per_radian, per_corner;  // what a turn costs, as length
};

// Improves the routes by simulated annealing. `worth` is the number of track spacings in the whole survey.
std::vector<navigation::Path> anneal(const navigation::BitGrid& roads, std::vector<Stage> stages,
                                     const std::vector<Errand>& errands, Driving driving, double spacing,
                                     double worth, int moves, double heat, uint64_t seed);

}  // namespace fieldswarm
