#include "tours.h"

#include <random>
#include <tuple>

namespace fieldswarm {
namespace {

using navigation::between;
using navigation::distance;
using navigation::Path;

constexpr int kMostLegs = 300;

bool same(Point a, Point b) { return a.x == b.x && a.y == b.y; }

class Annealer {
  public:
    Annealer(const navigation::BitGrid& roads, std::vector<Stage> stages, const std::vector<Errand>& errands,
             Driving driving, double spacing, double worth, uint64_t seed)
        : roads_(roads),
          stages_(std::move(stages)),
          errands_(errands),
          driving_(driving),
          spacing_(spacing),
          worth_(worth),
          random_(seed),
          prices_(errands.size(), tune[3]) {
        for (const Errand& errand : errands) routes_.push_back({errand.path[0], errand.path[0], {}});
        for (size_t r = 0; r < errands.size(); ++r) {
            begin_move(true);
            open(r);
            for (Point point : errands[r].path) go(point);
            measure(r, drafts_[0]);
            apply();
            trial_doubt();
            keep();
        }
    }

    std::vector<Path> run(int moves, double heat) {
        const std::vector<Route> before = routes_;
        const double doubt_before = doubt_;
        for (int move = 0; move < moves; ++move) {
            if (move % 32 == 0) {
                const double done = double(move) / moves;
                temperature_ = heat * std::pow(tune[4] / heat, done);
                stiffness_ = tune[5] * std::pow(tune[6] / tune[5], done * done);
                for (size_t r = 0; r < routes_.size(); ++r)
                    prices_[r] = std::clamp(
                        prices_[r] + tune[7] * 32 / moves * (slope(r, routes_[r]) - prices_[r]), 0.0, 10.0);
            }
            begin_move(chance() < tune[8]);
            propose();
            if (valid_ && drafted_) judge();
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
    // ---- The cost, in units of what one spacing of track is roughly worth

    double excess(int r, const Route& route) const { return (route.effort - errands_[r].budget) / spacing_; }

    double slope(int r, const Route& route) const {
        return std::max(0.0, prices_[r] + 2 * stiffness_ * excess(r, route));
    }

    // An augmented Lagrangian holds each route to its budget, and never pays for driving to no purpose.
    double toll(int r, const Route& route) const {
        const double over = std::max(excess(r, route), -prices_[r] / (2 * stiffness_));
        return over * (prices_[r] + stiffness_ * over) + tune[9] * route.turning + tune[10] * route.size();
    }

    double trial_doubt() {
        trial_doubt_ = 0;
        for (Stage& stage : stages_)
            trial_doubt_ += worth_ * stage.weight * std::log(stage.doubt.trial_total());
        return trial_doubt_;
    }

    void measure(int r, Route& route) {
        Point heading = errands_[r].heading;
        const int last = stages_.size() - 1;
        int stage = 0;
        route.effort = route.turning = 0;
        route.partial = {};
        std::vector<int>& due = due_[&route - drafts_];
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
                    route.partial[stage] = {leg.from, between(leg.from, leg.to, share)};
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
        for (int d = 0; d < drafted_; ++d) {
            const Route& old = routes_[owners_[d]];
            Route& draft = drafts_[d];
            for (int i = 0; i < old.size(); ++i)
                if (!reused_[d][i]) {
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
        for (int d = 0; d < drafted_; ++d) std::swap(routes_[owners_[d]], drafts_[d]);
        doubt_ = trial_doubt_;
    }

    void judge() {
        double allowance = -temperature_ * std::log(1 - chance()), lengthening = 0;
        for (int d = 0; d < drafted_; ++d) {
            const int r = owners_[d];
            if (errands_[r].fixed_end) {
                draft_ = &drafts_[d];
                may_route_ |= drafted_ > 1;
                go(routes_[r].end);
            }
            if (!valid_ || drafts_[d].size() > std::max(kMostLegs, routes_[r].size())) return;
            measure(r, drafts_[d]);
            allowance -= toll(r, drafts_[d]) - toll(r, routes_[r]);
            lengthening += (drafts_[d].effort - routes_[r].effort) / spacing_;
        }
        if (allowance < -tune[11] * (1 + std::max(0.0, lengthening)))
            return;  // more than any move could gain
        apply();
        if (trial_doubt() - doubt_ < allowance) return keep();
        for (Stage& stage : stages_) stage.doubt.discard();
    }

    // ---- Drafting new routes from pieces of the old

    void begin_move(bool may_route) { drafted_ = 0, valid_ = true, may_route_ = may_route; }

    void enlist(int r) {
        owners_[drafted_] = r;
        reused_[drafted_].assign(routes_[r].size(), false);
        drafts_[drafted_].start = drafts_[drafted_].end = routes_[r].start;
        drafts_[drafted_++].legs.clear();
    }

    int slot(int r) {
        if (!drafted_ || (owners_[0] != r && drafted_ == 1)) enlist(r);
        return owners_[0] != r;
    }

    void open(int r) { draft_ = &drafts_[slot(r)]; }

    void step(Point to) {
        const Point from = draft_->end;
        const double length = distance(from, to);
        if (length == 0) return;
        draft_->legs.push_back({from, to, float(length), float((to.x - from.x) / length),
                                float((to.y - from.y) / length), int(stages_.size())});
        draft_->end = to;
    }

    void go(Point to) {
        if (!valid_ || same(draft_->end, to)) return;
        if (roads_.visible(draft_->end, to)) return step(to);
        const bool open_ground = may_route_ && roads_.holds(navigation::cell_of(to));
        const Path way = open_ground ? navigation::route(roads_, draft_->end, to, {}) : Path{};
        for (Point point : way) step(point);
        valid_ = !way.empty();
    }

    // Goes to one corner of a route and follows it, either way, to another.
    void follow(int r, int first, int last) {
        const Route& source = routes_[r];
        go(source.corner(first));
        if (!valid_ || first == last) return;
        const auto [low, high] = std::minmax(first, last);
        std::fill_n(reused_[slot(r)].begin() + low, high - low, true);
        if (first < last)
            draft_->legs.insert(draft_->legs.end(), &source.legs[low], source.legs.data() + high);
        for (int i = first - 1; i >= last; --i) {
            const Leg& leg = source.legs[i];
            draft_->legs.push_back({leg.to, leg.from, leg.length, -leg.east, -leg.north, leg.stage});
        }
        draft_->end = source.corner(last);
    }

    void head(int r, int last) { open(r), follow(r, 0, last); }

    // A fixed end is left out, since `judge` adds the way to the right one.
    int last_free(int r) const { return std::max(0, routes_[r].size() - errands_[r].fixed_end); }

    void tail(int r, int first) {
        const int last = &drafts_[slot(r)] == draft_ ? routes_[r].size() : last_free(r);
        if (first <= last) follow(r, first, last);
    }

    // ---- Moves

    double chance() { return (random_() >> 11) * 0x1p-53; }
    int below(int count) { return chance() * count; }

    Point offset(double scale) {
        const double reach = scale * spacing_ * std::exp2(-4 * chance());
        return {reach * (chance() + chance() - 1), reach * (chance() + chance() - 1)};
    }
    static Point plus(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }

    // A corner near a point, by a distance blurred so that the second nearest has a chance too.
    std::pair<int, int> corner_near(Point point, int own, int skip_from, int skip_to) {
        point = plus(point, {spacing_ * 2 * (chance() - 0.5), spacing_ * 2 * (chance() - 0.5)});
        std::pair<int, int> best{own, -1};
        double least = INFINITY;
        for (int r = 0; r < int(routes_.size()); ++r)
            for (int i = 0; i <= last_free(r); ++i) {
                const Point corner = routes_[r].corner(i);
                const double gap = std::pow(corner.x - point.x, 2) + std::pow(corner.y - point.y, 2);
                if (gap < least && (r != own || i < skip_from || i > skip_to)) least = gap, best = {r, i};
            }
        return best;
    }

    void propose() {
        const int r = below(routes_.size()), last = last_free(r), i = 1 + below(last);
        const double pick = chance();
        const bool idle = slope(r, routes_[r]) == 0;
        if (!last || pick < (idle ? 0.1 : tune[12])) return visit_doubt(r, idle || !last);
        if (pick < 0.40) return shift(r, i, std::min(last, i + (pick < 0.12)));
        if (pick < 0.52) return insert(r, below(last + 1));
        if (pick < 0.62) return head(r, i - 1), tail(r, i + 1 + (pick < 0.545 ? below(4) : 0));
        if (pick < 0.625) return head(r, i - 1), follow(r, last, i);
        if (pick < 0.85) return reconnect(r, i - 1 + below(2));
        relocate(r, i, std::min(last, i + below(3)));
    }

    void shift(int r, int first, int last) {
        const Point by = offset(tune[13]);
        head(r, first - 1);
        for (int i = first; i <= last; ++i) go(plus(routes_[r].corner(i), by));
        tail(r, last + 1);
    }

    void insert(int r, int i) {
        const Route& route = routes_[r];
        head(r, i);
        go(i < route.size() ? plus(between(route.corner(i), route.corner(i + 1), chance()), offset(tune[14]))
                            : plus(route.end, offset(6)));
        tail(r, i + 1);
    }

    // Within a route this reverses a stretch; between two it swaps their tails.
    void reconnect(int r, int i) {
        const auto [other, j] = corner_near(routes_[r].corner(i), r, i - 1, i + 1);
        if (j < 0) return;
        if (other == r) {
            const int before = below(2), low = std::min(i, j) - before, high = std::max(i, j) - before;
            if (low >= 0) head(r, low), follow(r, high, low + 1), tail(r, high + 1);
        } else if (j > 0) {
            head(r, i), tail(other, j);
            head(other, j - 1), tail(r, i + 1);
        }
    }

    void relocate(int r, int first, int last) {
        auto [other, j] = corner_near(routes_[r].corner(first), r, first - 1, last + 1);
        if (j < 0) return;
        const bool before = j > 0 && below(2);
        j -= before;
        const int from = before ? last : first, to = before ? first : last;
        if (other != r) {
            head(r, first - 1), tail(r, last + 1);
            head(other, j), follow(r, from, to), tail(other, j + 1);
        } else if (j < first) {
            head(r, j), follow(r, from, to), follow(r, j + 1, first - 1), tail(r, last + 1);
        } else {
            head(r, first - 1), follow(r, last + 1, j), follow(r, from, to), tail(r, j + 1);
        }
    }

    // A detour by road to a doubtful place, which small steps would never find behind a wall.
    void visit_doubt(int r, bool same_route) {
        const Doubt& doubt = stages_[below(stages_.size())].doubt;
        auto best = doubt.probe(random_());
        for (int tries = below(16); tries > 0; --tries)
            if (const auto probe = doubt.probe(random_()); probe.second > best.second) best = probe;
        int i = last_free(r);
        if (!same_route) std::tie(r, i) = corner_near(best.first, r, 0, -1);
        may_route_ = true;
        head(r, i), go(best.first), tail(r, i + 1);
    }

    const navigation::BitGrid& roads_;
    std::vector<Stage> stages_;
    const std::vector<Errand>& errands_;
    Driving driving_;
    double spacing_, worth_;
    std::mt19937_64 random_;
    std::vector<Route> routes_;
    std::vector<double> prices_;
    double doubt_ = 0, trial_doubt_ = 0, temperature_ = 0, stiffness_ = 1;

    Route drafts_[2], *draft_ = nullptr;
    int owners_[2] = {}, drafted_ = 0;
    std::vector<char> reused_[2];
    std::vector<int> due_[2];
    bool valid_ = true, may_route_ = false;
};

}  // namespace

std::vector<Path> anneal(const navigation::BitGrid& roads, std::vector<Stage> stages,
                         const std::vector<Errand>& errands, Driving driving, double spacing, double worth,
                         int moves, double heat, uint64_t seed) {
    return Annealer(roads, std::move(stages), errands, driving, spacing, worth, seed).run(moves, heat);
}

}  // namespace fieldswarm
