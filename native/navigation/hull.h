// How a robot answers a command. The learner fits this model, and the follower looks ahead with it.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>

namespace navigation {

// A place or a velocity: east and north, or in the robot's own frame forward and left.
using Vector = std::complex<double>;

inline double dot(Vector a, Vector b) { return a.real() * b.real() + a.imag() * b.imag(); }
inline double size(Vector a) { return std::sqrt(dot(a, a)); }
inline double wrap(double angle) { return angle - 2 * M_PI * std::floor(angle / (2 * M_PI) + 0.5); }

constexpr double kAsternShare = 0.5;  // of the speed ahead

struct Hull {
    bool holonomic, drifts;
    double speed_m_s, turn_rate_rad_s, response_s, turn_radius_m;
    double astern_steering =
        1;  // the share of a commanded turn that it makes astern; some turn the wrong way
};

// Through the water, or over the floor, in the robot's own frame.
struct Velocity {
    Vector linear;
    double turn_rad_s = 0;
};

struct Motion {
    Vector place;
    double heading_rad = 0;
    Velocity velocity;
};

// What the hull settles at under this command.
inline Velocity attainable(const Hull& hull, Velocity command, double forward_m_s) {
    if (hull.holonomic)
        command.linear *= hull.speed_m_s / std::max(size(command.linear), hull.speed_m_s);
    else
        command.linear = std::clamp(command.linear.real(), -kAsternShare * hull.speed_m_s, hull.speed_m_s);
    if (hull.response_s <= 0) forward_m_s = command.linear.real();
    double most = hull.turn_rate_rad_s;
    if (hull.turn_radius_m > 0) most = std::min(most, std::abs(forward_m_s) / hull.turn_radius_m);
    command.turn_rad_s =
        std::clamp(command.turn_rad_s, -most, most) * (forward_m_s < 0 ? hull.astern_steering : 1);
    return command;
}

// A first-order lag over one step.
struct Lag {
    Lag(double response_s, double step_s)
        : step_s(step_s),
          kept(response_s > 0 ? std::exp(-step_s / response_s) : 0),
          kept_on_average(response_s > 0 ? (1 - kept) * response_s / step_s : 0) {}

    Motion apply(const Motion& from, Velocity target, Vector current) const {
        const Vector linear_left = from.velocity.linear - target.linear;
        const double turn_left = from.velocity.turn_rad_s - target.turn_rad_s;
        const double turned = (target.turn_rad_s + kept_on_average * turn_left) * step_s;
        const Vector ahead = std::polar(1.0, from.heading_rad + turned / 2);
        return {from.place + ((target.linear + kept_on_average * linear_left) * ahead + current) * step_s,
                from.heading_rad + turned,
                {target.linear + kept * linear_left, target.turn_rad_s + kept * turn_left}};
    }

    double step_s, kept, kept_on_average;
};

}  // namespace navigation
