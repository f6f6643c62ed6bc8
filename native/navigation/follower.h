// Follows a path by looking ahead. In every step it drives the learnt hull through the next few seconds, and
// takes the quickest plan that stays near the path and ends where the robot can still stop there.
//
// A plan is a list of departures from plain pursuit of a point ahead. Slowing for corners, three-point turns,
// keeping station and leaving room to run on all come from the search, and have no rule of their own.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "navigation/ground.h"
#include "navigation/learner.h"

namespace navigation {

struct Task {
    std::vector<Vector> path;  // that it holds, from abreast of the robot; it stops at the end
    double further_m;          // of its route, beyond that
    double limit_m_s;          // over the ground
    double margin_m;           // how far from the path it may get
    double steering_s;         // over which an error is steered out
    double window_m;           // how far along the path a robot may be found, from where it last was
    double period_s;
    double run_on_s;  // for which it may keep moving, if its computer dies
    Ground others;    // that peers nearby hold, widened by this robot's own size and error
    // How far a place lies beyond those that are a whole margin from any shore or zone.
    std::function<double(Vector)> inshore_m;
    // The same for the ground that it may use just now, which in silence is less.
    std::function<double(Vector)> out_of_bounds_m;
};

struct Plan {
    static constexpr int kSteps = 16;
    std::array<double, kSteps> throttle{};  // in shares of its speed
    std::array<double, kSteps> bearing{};   // in radians
};

class Follower {
  public:
    Velocity follow(const Task& task, const Learner& learner, const Motion& motion);

  private:
    double draw();  // evenly from -1 to 1
    Plan wave();    // of the throttle, which may be as slow as a plain stop
    Plan burst();   // full ahead or astern, on any bearing

    Plan plan_;
    double stalled_s_ = 0;
    std::minstd_rand random_;
};

}  // namespace navigation
