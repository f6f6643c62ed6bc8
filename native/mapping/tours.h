// A team's routes, with the doubt that they leave at a few moments of the mission. Lengths are in road cells.
#pragma once

#include <array>

#include "doubt.h"
#include "navigation/routes.h"

namespace fieldswarm {

constexpr int kMostStages = 5;

struct Stage {
    Doubt doubt;
    double until;  // how far each robot has got by then; the last stage counts whole routes
    double weight;
};

struct Leg {
    Point from, to;
    float length, east, north;  // the last two are its direction
    int stage;                  // the first that counts it whole, or the number of stages if none does
};

struct Route {
    Point start, end;
    std::vector<Leg> legs;
    std::array<std::pair<Point, Point>, kMostStages> partial{};  // where each stage ends within a leg
    double effort = 0;                                           // length, with turns as the length they cost
    double turning = 0;                                          // radians

    int size() const { return legs.size(); }
    Point corner(int index) const { return index ? legs[index - 1].to : start; }
};

struct Errand {
    navigation::Path path;  // the present route, from its fixed first point
    Point heading;          // a unit vector
    double budget;
    bool fixed_end;
};

struct Driving {
    double per_radian, per_corner;  // what a turn costs, as length
};

// Improves the routes by simulated annealing. `worth` is the number of track spacings in the whole survey.
std::vector<navigation::Path> anneal(const navigation::BitGrid& roads, std::vector<Stage> stages,
                                     const std::vector<Errand>& errands, Driving driving, double spacing,
                                     double worth, int moves, double heat, uint64_t seed);

}  // namespace fieldswarm
