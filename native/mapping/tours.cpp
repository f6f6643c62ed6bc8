#include "tours.h"

#include "moves.h"

namespace fieldswarm {
namespace {

// Costs are in units of what one spacing of track is roughly worth.
constexpr double kCold = 0.003;
constexpr double kSoft = 0.005, kStiff = 0.5;  // how hard a route is held to its budget, at first and at last
constexpr double kPriceRate = 30;              // how many times in a run the price of length can settle
constexpr double kTurnToll = 0.04, kCornerToll = 0.015;  // these keep tracks plain where little is at stake
constexpr double kMostGain = 4;                          // of any move, for each spacing that it adds
constexpr int kMostLegs = 300;

class Annealer {
  public:
    Annealer(const navigation::BitGrid& roads, std::vector<Stage> stages, const std::vector<Errand>& errands,
             Driving driving, double spacing, double worth, uint64_t seed)
        : stages_(std::move(stages)),
          errands_(errands),
          driving_(driving),
          spacing_(spacing),
          worth_(worth),
          prices_(errands.size(), 1.0),
          moves_(roads, routes_, errands, stages_, spacing, seed) {
        for (const Errand& errand : errands) routes_.push_back({errand.path[0], errand.path[0], {}});
        for (size_t r = 0; r < errands.size(); ++r) {
            moves_.begin(true);
            moves_.allow_searches(20);
            moves_.head(r, 0);
            for (Point point : errands[r].path)
                moves_.go(point), moves_.valid = true;  // skips what it cannot reach
            measure(r, moves_.drafts[0]);
            apply();
            trial_doubt();
            keep();
        }
    }

    // Returns the routes unchanged unless it has found better.
    std::vector<Path> run(int moves, double heat) {
        const std::vector<Route> before = routes_;
        const double doubt_before = doubt_;
        for (int move = 0; move < moves; ++move) {
            if (move % 32 == 0) {
                const double done = double(move) / moves;
                temperature_ = heat * std::pow(kCold / heat, done);
                stiffness_ = kSoft * std::pow(kStiff / kSoft, done * done);
                for (size_t r = 0; r < routes_.size(); ++r)
                    prices_[r] =
                        std::clamp(prices_[r] + kPriceRate * 32 / moves * (slope(r, routes_[r]) - prices_[r]),
                                   0.0, 10.0);
            }
            const int r = move % routes_.size();
            moves_.propose(r, slope(r, routes_[r]) == 0);
            moves_.finish();
            if (moves_.valid && moves_.count) judge();
        }
        double gain = doubt_before - doubt_;
        for (size_t r = 0; r < routes_.size(); ++r) gain += toll(r, before[r]) - toll(r, routes_[r]);
        std::vector<Path> paths;
        for (const Route& route : gain > 0 ? routes_ : before) {
            paths.push_back({route.start});
            for (const Leg& leg : route.legs) paths.back().push_back(leg.to);
        }
        return paths;
    }

  private:
    double excess(int r, const Route& route) const { return (route.effort - errands_[r].budget) / spacing_; }

    double slope(int r, const Route& route) const {
        return std::max(0.0, prices_[r] + 2 * stiffness_ * excess(r, route));
    }

    // An augmented Lagrangian holds each route to its budget, and never pays for driving to no purpose.
    double toll(int r, const Route& route) const {
        const double over = std::max(excess(r, route), -prices_[r] / (2 * stiffness_));
        // A route much shorter than a spacing gains so little that full tolls would keep the robot still.
        const double stake = std::min(1.0, errands_[r].budget / spacing_);
        return over * (prices_[r] + stiffness_ * over) +
               stake * stake * (kTurnToll * route.turning + kCornerToll * route.size());
    }

    double trial_doubt() {
        trial_doubt_ = 0;
        for (Stage& stage : stages_)
            trial_doubt_ += worth_ * stage.weight * std::log(stage.doubt.trial_total());
        return trial_doubt_;
    }

    // Also notes which stage first counts each leg whole. The angle is a close fit that needs no arc cosine.
    void measure(int r, Route& route) {
        Point heading = errands_[r].heading;
        const int last = stages_.size() - 1;
        int stage = 0;
        route.effort = route.turning = 0;
        route.partial = {};
        std::vector<int>& due = due_[&route - moves_.drafts];
        due.clear();
        for (const Leg& leg : route.legs) {
            const double chord_squared =
                std::max(0.0, 2 - 2 * (heading.x * leg.east + heading.y * leg.north));
            const double angle = std::sqrt(chord_squared) * (1 + 0.0357 * chord_squared * chord_squared);
            const double sets_out = route.effort + driving_.per_radian * angle + driving_.per_corner;
            route.turning += angle * angle;
            route.effort = sets_out + leg.length;
            for (; stage < last && route.effort > stages_[stage].until; ++stage)
                if (const double share = (stages_[stage].until - sets_out) / leg.length; share > 0)
                    route.partial[stage] = {leg.from, navigation::between(leg.from, leg.to, share)};
            due.push_back(stage);
            heading = {leg.east, leg.north};
        }
    }

    void restage(Leg& leg, int stage) {
        for (int s = std::min(stage, leg.stage); s < std::max(stage, leg.stage); ++s)
            stages_[s].doubt.add(leg.from, leg.to, stage < leg.stage ? 1 : -1);
        leg.stage = stage;
    }

    // Tells the stages what the drafts would change.
    void apply() {
        for (int d = 0; d < moves_.count; ++d) {
            const Route& old = routes_[moves_.owners[d]];
            Route& draft = moves_.drafts[d];
            for (int i = 0; i < old.size(); ++i)
                if (!moves_.reused[d][i]) {
                    Leg gone = old.legs[i];
                    restage(gone, stages_.size());
                }
            for (int i = 0; i < draft.size(); ++i) restage(draft.legs[i], due_[d][i]);
            for (size_t s = 0; s + 1 < stages_.size(); ++s) {
                const auto &was = old.partial[s], &is = draft.partial[s];
                if (same(was.first, is.first) && same(was.second, is.second)) continue;
                stages_[s].doubt.add(was.first, was.second, -1);
                stages_[s].doubt.add(is.first, is.second, 1);
            }
        }
    }

    void keep() {
        for (Stage& stage : stages_) stage.doubt.keep();
        for (int d = 0; d < moves_.count; ++d) std::swap(routes_[moves_.owners[d]], moves_.drafts[d]);
        doubt_ = trial_doubt_;
    }

    void judge() {
        double allowance = -temperature_ * std::log(1 - moves_.chance()), lengthening = 0;
        for (int d = 0; d < moves_.count; ++d) {
            const int r = moves_.owners[d];
            if (moves_.drafts[d].size() > std::max(kMostLegs, routes_[r].size())) return;
            measure(r, moves_.drafts[d]);
            allowance -= toll(r, moves_.drafts[d]) - toll(r, routes_[r]);
            lengthening += (moves_.drafts[d].effort - routes_[r].effort) / spacing_;
        }
        if (allowance < -kMostGain * (1 + std::max(0.0, lengthening))) return;
        apply();
        if (trial_doubt() - doubt_ < allowance) return keep();
        for (Stage& stage : stages_) stage.doubt.discard();
    }

    std::vector<Stage> stages_;
    const std::vector<Errand>& errands_;
    Driving driving_;
    double spacing_, worth_;
    std::vector<Route> routes_;
    std::vector<double> prices_;  // of a spacing of length, for each route
    Moves moves_;
    std::vector<int> due_[2];
    double doubt_ = 0, trial_doubt_ = 0, temperature_ = 0, stiffness_ = 1;
};

}  // namespace

std::vector<Path> anneal(const navigation::BitGrid& roads, std::vector<Stage> stages,
                         const std::vector<Errand>& errands, Driving driving, double spacing, double worth,
                         int moves, double heat, uint64_t seed) {
    return Annealer(roads, std::move(stages), errands, driving, spacing, worth, seed).run(moves, heat);
}

}  // namespace fieldswarm
