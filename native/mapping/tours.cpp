#include "tours.h"

#include "moves.h"

namespace fieldswarm {
namespace {

// Costs are in units of what one spacing of track is roughly worth.
constexpr double kFinalTemperature = 0.003;
constexpr double kSoft = 0.005, kStiff = 0.5;  // how hard a route is held to its budget, at first and at last
constexpr double kRigid = 20;      // replaces kStiff for a route with a fixed end, which cannot be cut short
constexpr double kPriceRate = 30;  // how many times in a run the price of length can settle
constexpr double kTurnPenalty = 0.04,
                 kCornerPenalty = 0.015;  // these keep tracks plain where little is at stake
constexpr double kMostGain = 4;           // of any move, for each spacing that it adds
constexpr int kMostLegs = 300;

bool cross(Point a, Point b, Point c, Point d) {
    const auto left = [](Point from, Point to, Point p) {
        return (to.x - from.x) * (p.y - from.y) > (to.y - from.y) * (p.x - from.x);
    };
    return left(a, b, c) != left(a, b, d) && left(c, d, a) != left(c, d, b);
}

class Annealer {
  public:
    Annealer(const navigation::BitGrid& grid, std::vector<Horizon> horizons,
             const std::vector<RouteRequest>& requests, TurnCosts turn_costs, double spacing, double scale,
             uint64_t seed)
        : horizons_(std::move(horizons)),
          requests_(requests),
          turn_costs_(turn_costs),
          spacing_(spacing),
          scale_(scale),
          prices_(requests.size(), 1.0),
          stiffnesses_(requests.size(), 1.0),
          moves_(grid, routes_, requests, horizons_, spacing, seed) {
        for (const RouteRequest& request : requests)
            routes_.push_back({request.path[0], request.path[0], {}});
        for (size_t r = 0; r < requests.size(); ++r) {
            moves_.begin(true);
            moves_.allow_searches(20);
            moves_.head(r, 0);
            for (Point point : requests[r].path)
                moves_.go(point), moves_.valid = true;  // skips what it cannot reach
            measure(r, moves_.drafts[0]);
            apply();
            trial_cost();
            keep();
        }
    }

    // Returns the routes unchanged unless it has found better.
    std::vector<Path> run(int moves, double temperature) {
        const std::vector<Route> before = routes_;
        const double cost_before = cost_ + crossings_cost();
        for (int move = 0; move < moves; ++move) {
            if (move % 32 == 0) {
                const double done = double(move) / moves;
                temperature_ = temperature * std::pow(kFinalTemperature / temperature, done);
                for (size_t r = 0; r < routes_.size(); ++r) {
                    const double last = requests_[r].fixed_end ? kRigid : kStiff;
                    stiffnesses_[r] = kSoft * std::pow(last / kSoft, done * done);
                    const double rise = kPriceRate * 32 / moves * (slope(r, routes_[r]) - prices_[r]);
                    prices_[r] = std::clamp(prices_[r] + rise, 0.0, 10.0);
                }
            }
            const int r = move % routes_.size();
            moves_.propose(r, slope(r, routes_[r]) == 0);
            moves_.finish();
            if (moves_.valid && moves_.count) accept_or_reject();
        }
        double gain = cost_before - cost_ - crossings_cost();
        for (size_t r = 0; r < routes_.size(); ++r) gain += penalty(r, before[r]) - penalty(r, routes_[r]);
        std::vector<Path> paths;
        for (const Route& route : gain > 0 ? routes_ : before) {
            paths.push_back({route.start});
            for (const Leg& leg : route.legs) paths.back().push_back(leg.to);
        }
        return paths;
    }

  private:
    double excess(int r, const Route& route) const { return (route.effort - requests_[r].budget) / spacing_; }

    double slope(int r, const Route& route) const {
        return std::max(0.0, prices_[r] + 2 * stiffnesses_[r] * excess(r, route));
    }

    // An augmented Lagrangian holds each route to its budget, and never pays for driving to no purpose.
    double penalty(int r, const Route& route) const {
        const double over = std::max(excess(r, route), -prices_[r] / (2 * stiffnesses_[r]));
        // A route much shorter than a spacing gains so little that full penalties would keep the robot still.
        const double stake = std::min(1.0, requests_[r].budget / spacing_);
        return over * (prices_[r] + stiffnesses_[r] * over) +
               stake * stake * (kTurnPenalty * route.turning + kCornerPenalty * route.size());
    }

    // Of a leg, with a route of robot r and with the line from its home to the shore.
    int crossings(const Leg& leg, int r, const Route& route) const {
        int count = requests_[r].fixed_end && cross(leg.from, leg.to, route.end, requests_[r].shore);
        for (const Leg& other : route.legs) count += cross(leg.from, leg.to, other.from, other.to);
        return count;
    }

    int crossings_between(int a, const Route& one, int b, const Route& other) const {
        int count = 0;
        for (const Leg& leg : one.legs) count += crossings(leg, b, other);
        for (const Leg& leg : other.legs) count += crossings(leg, a, {one.start, one.end, {}});
        return count;
    }

    double crossings_cost() const {
        int count = 0;
        for (size_t a = 0; a < routes_.size() && turn_costs_.per_crossing; ++a)
            for (size_t b = 0; b < a; ++b) count += crossings_between(a, routes_[a], b, routes_[b]);
        return turn_costs_.per_crossing * count;
    }

    // What the drafts would add. With the routes that they leave alone, only new and dropped legs count.
    double crossings_change() const {
        if (turn_costs_.per_crossing == 0) return 0;
        const int first = moves_.owners[0], second = moves_.owners[moves_.count - 1];
        int count = 0;
        for (int r = 0; r < int(routes_.size()); ++r)
            for (int d = 0; d < moves_.count && r != first && r != second; ++d) {
                for (const Leg& leg : moves_.drafts[d].legs)
                    if (leg.horizon == int(horizons_.size())) count += crossings(leg, r, routes_[r]);
                const Route& old = routes_[moves_.owners[d]];
                for (int i = 0; i < old.size(); ++i)
                    if (!moves_.reused[d][i]) count -= crossings(old.legs[i], r, routes_[r]);
            }
        if (first != second)
            count += crossings_between(first, moves_.drafts[0], second, moves_.drafts[1]) -
                     crossings_between(first, routes_[first], second, routes_[second]);
        return turn_costs_.per_crossing * count;
    }

    double trial_cost() {
        trial_cost_ = 0;
        for (Horizon& horizon : horizons_)
            trial_cost_ += scale_ * horizon.weight * std::log(horizon.cost.trial_total());
        return trial_cost_;
    }

    // Also notes which horizon first counts each leg whole. The angle is a close fit that needs no arc
    // cosine.
    void measure(int r, Route& route) {
        Point heading = requests_[r].heading;
        const int last = horizons_.size() - 1;
        int horizon = 0;
        route.effort = route.turning = 0;
        route.partial = {};
        std::vector<int>& due = due_[&route - moves_.drafts];
        due.clear();
        for (const Leg& leg : route.legs) {
            const double chord_squared =
                std::max(0.0, 2 - 2 * (heading.x * leg.east + heading.y * leg.north));
            const double angle = std::sqrt(chord_squared) * (1 + 0.0357 * chord_squared * chord_squared);
            const double sets_out = route.effort + turn_costs_.per_radian * angle + turn_costs_.per_corner;
            route.turning += angle * angle;
            route.effort = sets_out + leg.length;
            for (; horizon < last && route.effort > horizons_[horizon].until; ++horizon)
                if (const double share = (horizons_[horizon].until - sets_out) / leg.length; share > 0)
                    route.partial[horizon] = {leg.from, navigation::between(leg.from, leg.to, share)};
            due.push_back(horizon);
            heading = {leg.east, leg.north};
        }
    }

    void set_horizon(Leg& leg, int horizon) {
        for (int s = std::min(horizon, leg.horizon); s < std::max(horizon, leg.horizon); ++s)
            horizons_[s].cost.add(leg.from, leg.to, horizon < leg.horizon ? 1 : -1);
        leg.horizon = horizon;
    }

    // Tells the horizons what the drafts would change.
    void apply() {
        for (int d = 0; d < moves_.count; ++d) {
            const Route& old = routes_[moves_.owners[d]];
            Route& draft = moves_.drafts[d];
            for (int i = 0; i < old.size(); ++i)
                if (!moves_.reused[d][i]) {
                    Leg gone = old.legs[i];
                    set_horizon(gone, horizons_.size());
                }
            for (int i = 0; i < draft.size(); ++i) set_horizon(draft.legs[i], due_[d][i]);
            for (size_t s = 0; s + 1 < horizons_.size(); ++s) {
                const auto &was = old.partial[s], &is = draft.partial[s];
                if (same(was.first, is.first) && same(was.second, is.second)) continue;
                horizons_[s].cost.add(was.first, was.second, -1);
                horizons_[s].cost.add(is.first, is.second, 1);
            }
        }
    }

    void keep() {
        for (Horizon& horizon : horizons_) horizon.cost.keep();
        for (int d = 0; d < moves_.count; ++d) std::swap(routes_[moves_.owners[d]], moves_.drafts[d]);
        cost_ = trial_cost_;
    }

    void accept_or_reject() {
        double allowance = -temperature_ * std::log(1 - moves_.chance()), lengthening = 0;
        for (int d = 0; d < moves_.count; ++d) {
            const int r = moves_.owners[d];
            if (moves_.drafts[d].size() > std::max(kMostLegs, routes_[r].size())) return;
            measure(r, moves_.drafts[d]);
            allowance -= penalty(r, moves_.drafts[d]) - penalty(r, routes_[r]);
            lengthening += (moves_.drafts[d].effort - routes_[r].effort) / spacing_;
        }
        if (allowance < -kMostGain * (1 + std::max(0.0, lengthening))) return;
        allowance -= crossings_change();
        if (allowance < -kMostGain * (1 + std::max(0.0, lengthening))) return;
        apply();
        if (trial_cost() - cost_ < allowance) return keep();
        for (Horizon& horizon : horizons_) horizon.cost.discard();
    }

    std::vector<Horizon> horizons_;
    const std::vector<RouteRequest>& requests_;
    TurnCosts turn_costs_;
    double spacing_, scale_;
    std::vector<Route> routes_;
    std::vector<double> prices_;  // of a spacing of length, for each route
    std::vector<double> stiffnesses_;
    Moves moves_;
    std::vector<int> due_[2];
    double cost_ = 0, trial_cost_ = 0, temperature_ = 0;
};

}  // namespace

std::vector<Path> anneal(const navigation::BitGrid& grid, std::vector<Horizon> horizons,
                         const std::vector<RouteRequest>& requests, TurnCosts turn_costs, double spacing,
                         double scale, int moves, double temperature, uint64_t seed) {
    return Annealer(grid, std::move(horizons), requests, turn_costs, spacing, scale, seed)
        .run(moves, temperature);
}

}  // namespace fieldswarm
