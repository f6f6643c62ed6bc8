#include "navigation/learner.h"

namespace navigation {
namespace {

constexpr double kWanderS = 30;        // over which a fix's error changes
constexpr double kGustS = 20;          // that a gust lasts
constexpr double kWeatherS = 60;       // over which the strength of gusts is judged
constexpr double kForgettingS = 2000;  // in which the hull or the current could become as unknown as at first
constexpr double kHeadingNoiseRad = 0.03;
constexpr double kSlip = 0.02;       // of its top speeds: what the model gets wrong in a second
constexpr double kMostSurprise = 9;  // in variances; beyond it the fix has jumped, or the robot is blocked
constexpr double kLongestGapS = 3;   // between fixes, across which it still learns
constexpr double kLongestStepS = 0.3;

double square(double value) { return value * value; }

// Told nothing, a robot may be moored, carried, piloted or loitering, none of which shows what it is.
bool is_idle(const Learner::Order& order) {
    return order.velocity.linear == 0.0 && order.velocity.turn_rad_s == 0;
}

Motion motion_of(const Learner::State& state) {
    using L = Learner;
    return {{state[L::kX], state[L::kY]},
            state[L::kHeading],
            {{state[L::kForward], state[L::kLeft]}, state[L::kTurn]}};
}

}  // namespace

Learner::Learner(const Hull& stated) : stated_(stated), orders_{{-INFINITY, {}, false}} {
    state_[kSpeed] = stated.speed_m_s;
    state_[kTurnRate] = stated.turn_rate_rad_s;
    state_[kResponse] = stated.response_s;
    state_[kTurnRadius] = stated.turn_radius_m;
    state_[kAsternSteering] = 1;
    doubt_[kCompass] = 0.15;
    doubt_[kSpeed] = 0.1 * stated.speed_m_s;
    doubt_[kTurnRate] = 0.25 * stated.turn_rate_rad_s;
    doubt_[kResponse] = 0.5 * stated.response_s + 0.1;
    if (!stated.holonomic)
        doubt_[kTurnRadius] = 0.5 * std::max(stated.turn_radius_m, stated.speed_m_s / stated.turn_rate_rad_s);
    if (stated.drifts) {
        doubt_[kEast] = doubt_[kNorth] = 0.2 * stated.speed_m_s;
        doubt_[kGustEast] = doubt_[kGustNorth] = 0.1 * stated.speed_m_s;
    }
    if (stated.drifts || stated.turn_radius_m > 0) doubt_[kAsternSteering] = 0.5;
    for (int part = 0; part < kParts; ++part) covariance_[part][part] = square(doubt_[part]);
}

Hull Learner::hull_of(const State& state) const {
    // Any radius at all would forbid a turn on the spot, so a small one is not held against the file.
    return {stated_.holonomic,
            stated_.drifts,
            std::max(state[kSpeed], 0.1 * stated_.speed_m_s),
            std::max(state[kTurnRate], 0.1 * stated_.turn_rate_rad_s),
            std::max(state[kResponse], 0.0),
            stated_.turn_radius_m > 0 || state[kTurnRadius] > doubt_[kTurnRadius] / 2
                ? std::max(state[kTurnRadius], 0.0)
                : 0,
            state[kAsternSteering]};
}

Learner::State Learner::stepped(State state, const Order& order, double step_s) const {
    const Hull hull = hull_of(state);
    const Vector flow = is_idle(order) ? 0 : flow_of(state);
    Velocity target = attainable(hull, order.velocity, state[kForward]);
    if (order.over_ground) target.linear += order.allowed_m_s - dot(flow, std::polar(1.0, state[kHeading]));
    const Motion next = Lag(hull.response_s, step_s).apply(motion_of(state), target, flow);
    state[kX] = next.place.real();
    state[kY] = next.place.imag();
    state[kHeading] = next.heading_rad;
    state[kForward] = next.velocity.linear.real();
    state[kLeft] = next.velocity.linear.imag();
    state[kTurn] = next.velocity.turn_rad_s;
    for (const Part gust : {kGustEast, kGustNorth}) state[gust] *= 1 - step_s / kGustS;
    return state;
}

template <typename Step>
void Learner::each_step(double until_s, Step step) const {
    double time_s = std::max(time_s_, until_s - kLongestGapS);
    for (size_t index = 0; index < orders_.size(); ++index) {
        const double end_s =
            index + 1 < orders_.size() ? std::min(orders_[index + 1].time_s, until_s) : until_s;
        while (time_s < end_s - 1e-6) {
            const double step_s = std::min(end_s - time_s, kLongestStepS);
            step(orders_[index], step_s);
            time_s += step_s;
        }
    }
}

double Learner::command(double time_s, Velocity velocity, bool over_ground) {
    Order order{time_s, velocity, over_ground};
    order.over_ground &= !is_idle(order);
    if (order.over_ground) order.allowed_m_s = dot(flow(), std::polar(1.0, motion(time_s).heading_rad));
    orders_.push_back(order);
    while (orders_.size() > 1 && orders_[1].time_s <= std::fmax(time_s_, time_s - 2 * kLongestGapS))
        orders_.pop_front();
    return order.allowed_m_s;
}

Motion Learner::motion(double time_s) const {
    State state = state_;
    each_step(time_s, [&](const Order& order, double step_s) { state = stepped(state, order, step_s); });
    return motion_of(state);
}

Vector Learner::sure_current() const {
    const double doubt = covariance_[kEast][kEast] + covariance_[kNorth][kNorth];
    return std::norm(current()) > doubt ? current() * (1 - doubt / std::norm(current())) : 0;
}

double Learner::strongest_flow() const {
    return size(current()) + std::sqrt(2 * gust_variance_) - std::sqrt(variance_of_sum(kEast, kGustEast));
}

double Learner::variance_of_sum(Part one, Part other) const {
    return std::max(0.0, covariance_[one][one] + 2 * covariance_[one][other] + covariance_[other][other]);
}

void Learner::predict(const Order& order, double step_s, double error_m) {
    // Slopes are taken across a deviation, so that a limit which the estimate does not quite reach still
    // counts.
    std::array<State, kParts> slopes{};  // [cause][effect]
    for (int cause = 0; cause < kParts; ++cause) {
        const double change = deviation(Part(cause));
        if (cause <= kY || change < 1e-9) {
            slopes[cause][cause] = 1;
            continue;
        }
        State more = state_, less = state_;
        more[cause] += change;
        less[cause] -= change;
        more = stepped(more, order, step_s);
        less = stepped(less, order, step_s);
        for (int effect = 0; effect < kParts; ++effect)
            slopes[cause][effect] = (more[effect] - less[effect]) / (2 * change);
    }
    state_ = stepped(state_, order, step_s);
    gust_variance_ += (std::norm(flow() - current()) - gust_variance_) * step_s / kWeatherS;
    for (int side = 0; side < 2; ++side) {  // each multiplies by the slopes, and transposes
        std::array<State, kParts> product{};
        for (int cause = 0; cause < kParts; ++cause)
            for (int row = 0; row < kParts; ++row)
                for (int effect = 0; effect < kParts; ++effect)
                    product[row][effect] += covariance_[cause][row] * slopes[cause][effect];
        covariance_ = product;
    }

    State growth{};  // of each variance, in a second
    growth[kX] = growth[kY] = 2 * square(error_m / 3) / kWanderS + square(kSlip * stated_.speed_m_s);
    growth[kForward] = square(kSlip * stated_.speed_m_s);
    growth[kHeading] = square(kSlip * stated_.turn_rate_rad_s);
    growth[kTurn] = 4 * growth[kHeading];
    for (int part = kGustEast; part < kParts; ++part)
        if (deviation(Part(part)) < doubt_[part])
            growth[part] = square(doubt_[part]) * (part < kEast ? 2 / kGustS : 1 / kForgettingS);
    for (int part = 0; part < kParts; ++part) covariance_[part][part] += growth[part] * step_s;
}

void Learner::correct(const State& sensitivity, double surprise, double variance) {
    State shared{};
    for (int row = 0; row < kParts; ++row) {
        for (int column = 0; column < kParts; ++column)
            shared[row] += covariance_[row][column] * sensitivity[column];
        variance += shared[row] * sensitivity[row];
    }
    for (int row = 0; row < kParts; ++row) {
        state_[row] += shared[row] / variance * surprise;
        for (int column = 0; column < kParts; ++column)
            covariance_[row][column] -= shared[row] * shared[column] / variance;
    }
}

void Learner::restart(Part part, double value, double variance) {
    state_[part] = value;
    for (int other = 0; other < kParts; ++other) covariance_[part][other] = covariance_[other][part] = 0;
    covariance_[part][part] = variance;
}

void Learner::see(double time_s, Vector place, double heading_rad, double error_m) {
    bool driven = time_s - time_s_ <= kLongestGapS;
    if (std::isnan(time_s_)) time_s_ = time_s;
    each_step(time_s, [&](const Order& order, double step_s) {
        predict(order, step_s, error_m);
        driven &= !is_idle(order);
    });
    time_s_ = time_s;

    // The compass reads the heading plus its error. Where that tells nothing new, the heading just follows
    // it.
    State compass{};
    compass[kHeading] = compass[kCompass] = 1;
    const double turned = wrap(heading_rad - state_[kHeading] - state_[kCompass]);
    const double expected = variance_of_sum(kHeading, kCompass) + square(kHeadingNoiseRad);
    if (driven && square(turned) < 4 * kMostSurprise * expected) {
        correct(compass, turned, square(kHeadingNoiseRad));
        state_[kHeading] += 2 * M_PI * std::round((heading_rad - state_[kHeading]) / (2 * M_PI));
    } else {
        restart(kHeading, heading_rad - state_[kCompass], 0);
        for (int other = 0; other < kParts; ++other)
            covariance_[kHeading][other] = covariance_[other][kHeading] = -covariance_[kCompass][other];
        covariance_[kHeading][kHeading] = covariance_[kCompass][kCompass] + square(kHeadingNoiseRad);
    }

    // A fix's error changes slowly, so it counts as the robot's own wandering, and each fix is taken as it
    // is.
    const double spread = (covariance_[kX][kX] + covariance_[kY][kY]) / 2;
    const double excess = std::norm(place - motion_of(state_).place) / (kMostSurprise * spread + 1e-12);
    for (const auto& [part, seen] : {std::pair{kX, place.real()}, {kY, place.imag()}}) {
        State axis{};
        axis[part] = 1;
        if (driven) correct(axis, seen - state_[part], spread * std::max(square(excess) - 1, 0.0) + 1e-12);
    }
    restart(kX, place.real(), 0);
    restart(kY, place.imag(), 0);

    // It is never asked for more than the file says, so it cannot learn that it could do more.
    const Hull learnt = hull();
    state_[kSpeed] = std::min(learnt.speed_m_s, stated_.speed_m_s);
    state_[kTurnRate] = std::min(learnt.turn_rate_rad_s, stated_.turn_rate_rad_s);
    // The first few fixes can be explained in many ways, and a hopeful one would be trusted in the next turn.
    state_[kResponse] = std::max(learnt.response_s, stated_.response_s / 2);
    state_[kTurnRadius] = std::max(state_[kTurnRadius], stated_.turn_radius_m);
    state_[kAsternSteering] = std::clamp(learnt.astern_steering, -1.0, 1.0);
}

}  // namespace navigation
