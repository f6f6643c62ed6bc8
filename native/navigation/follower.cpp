#include "navigation/follower.h"

namespace navigation {
namespace {

constexpr int kSteps = Plan::kSteps;
constexpr int kRunOnSteps = 2;
constexpr int kTries = 24;           // variations of the plan, in each control period
constexpr double kHorizonRad = 2.5;  // it looks ahead for as long as this turn takes, and twice its response
// Costs are times to go. These weights are in horizons.
constexpr double kFreeShare =
    0.5;  // of the margin, that a plan may use; the rest is for what it cannot foresee
constexpr double kStrayingWeight = 30;
constexpr double kDangerWeight =
    30;  // of a shore or a peer, so that one which must stray does so into open water
constexpr double kOffsetWeight = 0.3;
constexpr double kDepartureWeight = 0.005;
constexpr double kTurningWeight = 2;  // a turn in a narrow place takes longer than one at speed
constexpr double kSlowest = 0.1;      // of its speed, that it counts on making good
constexpr double kStalled = 0.25;     // of its speed, under which it grows readier to stray into open water

double square(double value) { return value * value; }

struct Leg {
    Vector start, direction;
    double from_m, length_m;
    double heading_rad;  // that holds its course in the current
    double corners_rad;  // still to be turned after it
};

struct Outcome {
    double cost;
    double worst_m;  // from the path
    bool overruns;
    Velocity first;
};

// Drives plans through the model, for one control period's task.
class Foresight {
  public:
    Foresight(const Task& task, const Learner& learner, const Motion& motion, double stalled_s)
        : task_(task),
          stated_(learner.stated()),
          hull_(learner.hull()),
          flow_(learner.flow()),
          start_(motion),
          radian_s_(hull_.holonomic
                        ? 0
                        : std::max(1 / hull_.turn_rate_rad_s, hull_.turn_radius_m / hull_.speed_m_s)),
          stopping_s_(hull_.response_s + learner.deviation(Learner::kResponse)),
          lag_(hull_.response_s,
               std::max(task.period_s, (2 * hull_.response_s + kHorizonRad * radian_s_) / kSteps)),
          running_on_(hull_.response_s, std::max(0.0, task.run_on_s - stated_.response_s) / kRunOnSteps),
          steering_s_(std::max({task.steering_s, lag_.step_s, hull_.response_s / 2})) {
        const double pace_m_s = std::min(task.limit_m_s, hull_.speed_m_s);
        lead_m_ = pace_m_s * (hull_.response_s + steering_s_) + (hull_.holonomic ? 0 : task.margin_m);
        lead_m_ = std::min(lead_m_, task.window_m);
        strictness_ = 1 / (1 + square(2 * stalled_s / (kSteps * lag_.step_s)));
        lay_out_legs();
        // The last stretch is at least a margin long, so that a boat which keeps station faces a strong
        // current.
        const auto to_go_s = [&](bool astern) {
            const Pursuit pursuit = pursue(start_, locate(start_.place, {}), astern);
            const Vector course = pursuit.wanted / (size(pursuit.wanted) + 1e-12);
            return (length_m_ + task.further_m + task.margin_m) / made_good(course, astern) +
                   pursuit.turning_s;
        };
        astern_ = may_go_astern() && to_go_s(true) < to_go_s(false);
    }

    double step_s() const { return lag_.step_s; }
    bool may_go_astern() const { return hull_.drifts || hull_.turn_radius_m > 0; }

    // Along the path just now, as a share of what it may make.
    double headway() const {
        const Vector ground = start_.velocity.linear * std::polar(1.0, start_.heading_rad) + flow_;
        return dot(ground, legs_[0].direction) / std::min(task_.limit_m_s, hull_.speed_m_s);
    }

    // Gives up once the cost has passed `bound`.
    Outcome drive(const Plan& plan, double bound) const {
        const double horizon_s = kSteps * lag_.step_s;
        const double pace_m_s = made_good(legs_[0].direction, astern_);
        Outcome outcome{0, 0, false, {}};
        Motion motion = start_;
        Place place = locate(motion.place, {});
        for (int step = 0;; ++step) {
            const Pursuit pursuit = pursue(motion, place, astern_);
            if (step > 0) {
                const double to_go_s =
                    (length_m_ - place.along_m + task_.further_m) / pace_m_s + pursuit.turning_s;
                outcome.cost += (to_go_s + horizon_s * straying(motion.place, place.away_m)) / kSteps;
                outcome.worst_m = std::max(outcome.worst_m, place.away_m);
            }
            if (step == kSteps || outcome.cost > bound) break;
            const Velocity command = steer(motion, pursuit, plan.throttle[step], plan.bearing[step]);
            if (step == 0) outcome.first = command;
            outcome.cost += horizon_s * kDepartureWeight *
                            (square(plan.throttle[step]) + square(plan.bearing[step])) / kSteps;
            const double overrun =
                task_.run_on_s > 0 ? overrun_m(motion, place, command) / task_.margin_m : 0;
            outcome.cost += horizon_s * kStrayingWeight * kDangerWeight * square(overrun) / kSteps;
            outcome.overruns |= overrun > 0;
            motion = lag_.apply(motion, attainable(hull_, command, motion.velocity.linear.real()), flow_);
            place = locate(motion.place, place);
        }
        const Vector stop = stopping_place(motion);
        outcome.cost += horizon_s * straying(stop, locate(stop, place).away_m) / kSteps;
        return outcome;
    }

  private:
    struct Place {
        size_t leg = 0;
        double along_m = 0, away_m = 0;
    };
    struct Pursuit {
        Vector wanted;     // through the water
        double error_rad;  // of its heading
        double turning_s;  // from here to the end of the path
    };

    void lay_out_legs() {
        for (size_t index = 1; index < task_.path.size(); ++index) {
            const Vector along = task_.path[index] - task_.path[index - 1];
            if (size(along) < 1e-9) continue;
            const Vector direction = along / size(along);
            const double heading_rad = std::arg(direction * made_good(direction, false) - flow_);
            legs_.push_back({task_.path[index - 1], direction, length_m_, size(along), heading_rad, 0});
            length_m_ += size(along);
        }
        if (legs_.empty()) legs_.push_back({task_.path[0], 0, 0, 0, 0, 0});
        for (size_t next = legs_.size() - 1; next > 0; --next)
            legs_[next - 1].corners_rad =
                legs_[next].corners_rad +
                std::abs(wrap(legs_[next].heading_rad - legs_[next - 1].heading_rad));
    }

    // The speed over the ground along a course, leaning into the current.
    double made_good(Vector course, bool astern, const Hull& hull) const {
        const double water_m_s = hull.speed_m_s * (astern ? kAsternShare : 1);
        const Vector flow = flow_ * std::conj(course);
        const double most_m_s =
            flow.real() + std::sqrt(std::max(0.0, square(water_m_s) - square(flow.imag())));
        return std::min(task_.limit_m_s, std::max(kSlowest * hull.speed_m_s, most_m_s));
    }
    double made_good(Vector course, bool astern) const { return made_good(course, astern, hull_); }

    // As the navigator will: it never goes back along the path, and of equals it takes the furthest.
    Place locate(Vector point, const Place& last) const {
        Place best{last.leg, last.along_m, INFINITY};
        const double until_m = last.along_m + task_.window_m;
        for (size_t index = last.leg; index < legs_.size() && legs_[index].from_m <= until_m; ++index) {
            const Leg& leg = legs_[index];
            const double least_m = std::max(0.0, last.along_m - leg.from_m);
            const double most_m = std::min(leg.length_m, until_m - leg.from_m);
            const double foot_m = std::max(least_m, std::min(dot(point - leg.start, leg.direction), most_m));
            const Vector away = point - leg.start - leg.direction * foot_m;
            if (dot(away, away) <= best.away_m) best = {index, leg.from_m + foot_m, dot(away, away)};
        }
        best.away_m = std::sqrt(best.away_m);
        return best;
    }

    Vector stopping_place(const Motion& motion) const {
        const Vector ground = motion.velocity.linear * std::polar(1.0, motion.heading_rad) + flow_;
        return motion.place + ground * stopping_s_;
    }

    double among_peers_m(Vector point) const {
        double depth_m = 0;
        for (const auto& [a, b, radius] : task_.others)
            depth_m = std::max(depth_m, radius - distance({point.real(), point.imag()}, a, b));
        return depth_m;
    }

    // How far into danger it would get, if this command were the last that its drive heard.
    double overrun_m(Motion motion, Place place, Velocity command) const {
        const double free_m = kFreeShare * task_.margin_m;
        double worst_m = 0;
        for (int step = 0; step <= kRunOnSteps; ++step) {
            if (step < kRunOnSteps)
                motion = running_on_.apply(motion, attainable(hull_, command, motion.velocity.linear.real()),
                                           flow_);
            const Vector point = step < kRunOnSteps ? motion.place : stopping_place(motion);
            const double trespass_m = std::max(task_.out_of_bounds_m(point) - free_m, among_peers_m(point));
            place = locate(point, place);
            worst_m = std::max(worst_m, std::min(trespass_m, place.away_m - free_m));
        }
        return worst_m;
    }

    double straying(Vector point, double away_m) const {
        const double share = away_m / task_.margin_m;
        if (share <= kFreeShare) return kOffsetWeight * square(share);
        // The path itself may lie inshore, as at a launch. One that has stalled off a lee shore may use the
        // free share of its margin there too, or it could never turn away.
        const double free_m = kFreeShare * task_.margin_m;
        double trespass_m = std::min(task_.inshore_m(point) - (1 - strictness_) * free_m, away_m - free_m);
        // A peer has a margin of its own, so a boat that is hemmed in prefers that side to the shore.
        trespass_m = std::max(trespass_m, among_peers_m(point) / 2);
        const double excess =
            strictness_ * square(share - kFreeShare) + square(trespass_m / task_.margin_m) * kDangerWeight;
        return kOffsetWeight * square(share) + kStrayingWeight * excess;
    }

    Pursuit pursue(const Motion& motion, const Place& place, bool astern) const {
        const double aim_m = std::min(place.along_m + lead_m_, length_m_);
        const Leg* leg = &legs_[place.leg];
        while (leg != &legs_.back() && leg->from_m + leg->length_m < aim_m) ++leg;
        const Vector to_aim = leg->start + leg->direction * (aim_m - leg->from_m) - motion.place;
        const double apart_m = size(to_aim) + 1e-12;
        const Vector course = to_aim / apart_m;
        const double arriving_m_s = (apart_m + length_m_ - aim_m) / (3 * hull_.response_s + steering_s_);
        // It asks for all that the file allows, or it would never find that it had underrated itself.
        const Vector wanted = course * std::min(made_good(course, astern, stated_), arriving_m_s) - flow_;
        if (hull_.holonomic) return {wanted, 0, 0};
        const double heading_rad = std::arg(wanted);
        // With next to nothing to push against, any heading will do.
        const double need = std::min(1.0, size(wanted) / std::min(hull_.speed_m_s, task_.limit_m_s));
        double error_rad = wrap(heading_rad + astern * M_PI - motion.heading_rad);
        if (may_go_astern() && size(wanted) < kAsternShare * hull_.speed_m_s && aim_m == length_m_)
            error_rad = wrap(2 * error_rad) / 2;  // on arriving, bow or stern will do
        const double onward = std::min(1.0, (length_m_ - place.along_m) / lead_m_);
        const double later_rad = onward * std::abs(wrap(leg->heading_rad - heading_rad)) + leg->corners_rad;
        return {wanted, error_rad * std::min(1.0, need / (2 * kSlowest)),
                (need * std::abs(error_rad) + later_rad) * radian_s_ * kTurningWeight};
    }

    Velocity steer(const Motion& motion, const Pursuit& pursuit, double throttle, double bearing_rad) const {
        const Vector ahead = std::polar(1.0, motion.heading_rad);
        if (hull_.holonomic) {
            const Vector wanted =
                pursuit.wanted * std::polar(std::clamp(1 + throttle, 0.0, 1.0), bearing_rad);
            return {wanted * std::conj(ahead), 0};
        }
        const double carried_m_s = dot(flow_, ahead);
        double forward_m_s = dot(pursuit.wanted, ahead) + throttle * stated_.speed_m_s;
        forward_m_s = std::clamp(forward_m_s, -task_.limit_m_s - carried_m_s, task_.limit_m_s - carried_m_s);
        forward_m_s =
            std::clamp(forward_m_s, -kAsternShare * stated_.speed_m_s * may_go_astern(), stated_.speed_m_s);
        const double coasting_rad = hull_.response_s * motion.velocity.turn_rad_s;
        double turn_rad_s = (pursuit.error_rad + bearing_rad - coasting_rad) / steering_s_;
        if (motion.velocity.linear.real() < 0 && hull_.astern_steering < 0) turn_rad_s = -turn_rad_s;
        return {forward_m_s, std::clamp(turn_rad_s, -stated_.turn_rate_rad_s, stated_.turn_rate_rad_s)};
    }

    const Task& task_;
    const Hull stated_, hull_;
    const Vector flow_;
    const Motion start_;
    const double radian_s_;    // that a turn takes
    const double stopping_s_;  // longer while it is unsure of its response
    const Lag lag_, running_on_;
    const double steering_s_;
    double lead_m_ = 0;  // of the point that it pursues
    double length_m_ = 0;
    double strictness_ = 1;  // about straying
    bool astern_ = false;
    std::vector<Leg> legs_;
};

// The same plan, this share of a step later.
Plan moved_on(Plan plan, double share) {
    for (auto* values : {&plan.throttle, &plan.bearing})
        for (int step = 0; step + 1 < kSteps; ++step)
            (*values)[step] += share * ((*values)[step + 1] - (*values)[step]);
    return plan;
}

}  // namespace

double Follower::draw() { return 2.0 * random_() / random_.max() - 1; }

Plan Follower::wave() {
    Plan plan;
    const double strength = 2 * draw();
    const double phase = M_PI * draw();
    const double rate = 4 * M_PI / kSteps * draw();
    for (int step = 0; step < kSteps; ++step) plan.throttle[step] = strength * std::cos(phase + rate * step);
    return plan;
}

Plan Follower::burst() {
    Plan plan;
    const int steps = std::min(kSteps, 1 + int(kSteps * std::abs(draw())));
    std::fill_n(plan.throttle.begin(), steps, std::copysign(2.0, draw()));
    std::fill_n(plan.bearing.begin(), steps, M_PI * draw());
    return plan;
}

Velocity Follower::follow(const Task& task, const Learner& learner, const Motion& motion) {
    const Foresight foresight(task, learner, motion, stalled_s_);
    // A hull that cannot pivot may find no turn within its margin, and would shuffle on the spot for ever.
    const bool may_stall = learner.hull().turn_radius_m > 0 && task.path.size() > 1;
    stalled_s_ =
        may_stall ? std::max(0.0, stalled_s_ + task.period_s * (1 - foresight.headway() / kStalled)) : 0;
    plan_ = moved_on(plan_, task.period_s / foresight.step_s());
    Outcome best = foresight.drive(plan_, INFINITY);
    const auto consider = [&](const Plan& plan) {
        const Outcome outcome = foresight.drive(plan, best.cost);
        if (!(outcome.cost <= best.cost)) return false;
        best = outcome;
        plan_ = plan;
        return true;
    };
    // On a straight, or in keeping its place, plain pursuit is as good as any plan, and smoother.
    if (consider({}) && best.worst_m < kFreeShare * task.margin_m && !best.overruns) {
        const bool cruising = size(best.first.linear) > (1 - kSlowest) * learner.stated().speed_m_s;
        if (cruising || task.path.size() == 1) return best.first;
    }

    // Small changes never lead from shuffling on the spot to a turn under way, so it also tries fresh plans:
    // many more of them, if it is about to leave its ground.
    const int fresh_plans = best.worst_m > task.margin_m ? kTries : kTries / 4;
    for (int attempt = 0; attempt < fresh_plans; ++attempt) consider(attempt % 2 ? burst() : wave());
    Plan stop;
    stop.throttle.fill(-1);
    consider(stop);
    for (int attempt = 0; attempt < kTries; ++attempt) {
        Plan plan = plan_;
        const double centre = square(draw()) * kSteps;
        const double width = 1 + std::abs(draw()) * kSteps / 2;
        const double scale = std::abs(draw());
        const double throttle = attempt % 3 == 1 ? 0 : 1.5 * scale * draw();
        const double bearing = attempt % 3 == 2 ? 0 : scale * draw();
        const double fading = attempt % 8 == 7 ? scale : 0;
        for (int step = 0; step < kSteps; ++step) {
            const double weight = std::clamp(2 - 2 * std::abs(step - centre) / width, 0.0, 1.0);
            plan.throttle[step] += weight * (fading ? -fading * plan.throttle[step] : throttle);
            plan.bearing[step] += weight * (fading ? -fading * plan.bearing[step] : bearing);
        }
        consider(plan);
    }
    return best.first;
}

}  // namespace navigation
