// Learns what a robot is, from its commands and its fixes: a Kalman filter over its motion, the current, the
// error of its compass, and its hull.
#pragma once

#include <array>
#include <deque>

#include "navigation/hull.h"

namespace navigation {

class Learner {
  public:
    // clang-format off
    enum Part {
        kX, kY, kHeading, kForward, kLeft, kTurn, kGustEast, kGustNorth,
        kEast, kNorth, kCompass, kSpeed, kTurnRate, kResponse, kTurnRadius, kAsternSteering, kParts
    };
    // clang-format on
    using State = std::array<double, kParts>;

    struct Order {
        double time_s;
        Velocity velocity;
        bool over_ground;        // the drive holds its speed over the ground
        double allowed_m_s = 0;  // for the current along its heading, in what such a drive was sent
    };

    explicit Learner(const Hull& stated);

    // Returns what to add to the forward speed, for a drive that holds it over the ground.
    double command(double time_s, Velocity velocity, bool over_ground);
    // Fixes come in order, and may be older than the last commands.
    void see(double time_s, Vector place, double heading_rad, double error_m);
    // The last fix, carried forward by the commands since.
    Motion motion(double time_s) const;

    const Hull& stated() const { return stated_; }
    Hull hull() const { return hull_of(state_); }
    Vector current() const { return {state_[kEast], state_[kNorth]}; }
    // The same, as far as it stands out from its own doubt. A plan that trusts a first guess runs out of
    // time.
    Vector sure_current() const;
    Vector flow() const { return flow_of(state_); }
    // The speed that the current and its gusts have lately come to, less what may be the noise of the fixes.
    double strongest_flow() const;
    double value(Part part) const { return state_[part]; }
    double deviation(Part part) const { return std::sqrt(std::max(0.0, covariance_[part][part])); }

  private:
    static Vector flow_of(const State& state) {
        return {state[kEast] + state[kGustEast], state[kNorth] + state[kGustNorth]};
    }
    double variance_of_sum(Part one, Part other) const;
    Hull hull_of(const State& state) const;
    State stepped(State state, const Order& order, double step_s) const;
    template <typename Step>
    void each_step(double until_s, Step step) const;
    void predict(const Order& order, double step_s, double error_m);
    void correct(const State& sensitivity, double surprise, double variance);
    void restart(Part part, double value, double variance);

    Hull stated_;
    State state_{}, doubt_{};  // the second is the deviation of each part before anything is seen
    std::array<State, kParts> covariance_{};
    std::deque<Order> orders_;  // from the one in force at the last fix
    double gust_variance_ = 0;
    double time_s_ = NAN;  // of the last fix
};

}  // namespace navigation
