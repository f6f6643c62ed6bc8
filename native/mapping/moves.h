// The random changes to routes that the annealer tries.
#pragma once

#include <random>
#include <tuple>

#include "tours.h"

namespace fieldswarm {

class Moves : public Drafts {
  public:
    Moves(const navigation::BitGrid& grid, const std::vector<Route>& routes,
          const std::vector<RouteRequest>& requests, const std::vector<Horizon>& horizons, double spacing,
          uint64_t seed)
        : Drafts(grid, routes, requests, horizons.size()),
          routes_(routes),
          horizons_(horizons),
          spacing_(spacing),
          random_(seed) {}

    double chance() { return (random_() >> 11) * 0x1p-53; }

    // `idle` says that the route has length to spare.
    void propose(int r, bool idle) {
        begin(chance() < 0.03);
        const int last = last_free(r), i = 1 + below(last);
        const double pick = chance();
        if (!last || pick < (idle ? 0.1 : 0.02)) return visit_gap(r, idle || !last);
        if (pick < 0.40) return shift(r, i, std::min(last, i + (pick < 0.12)));
        if (pick < 0.52) return insert(r, below(last + 1));
        if (pick < 0.62) return head(r, i - 1), tail(r, i + 1 + (pick < 0.545 ? below(4) : 0));
        if (pick < 0.625) return head(r, i - 1), follow(r, last, i);
        if (pick < 0.85) return reconnect(r, i - 1 + below(2));
        relocate(r, i, std::min(last, i + below(3)));
    }

  private:
    static constexpr double kStep = 1.2;  // the farthest that a corner moves, in spacings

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

    void shift(int r, int first, int last) {
        const Point by = offset(kStep);
        head(r, first - 1);
        for (int i = first; i <= last; ++i) go(plus(routes_[r].corner(i), by));
        tail(r, last + 1);
    }

    void insert(int r, int i) {
        const Route& route = routes_[r];
        head(r, i);
        go(i < route.size()
               ? plus(navigation::between(route.corner(i), route.corner(i + 1), chance()), offset(kStep))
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

    // A detour around walls to a poorly covered place, which small steps would never find behind a wall.
    void visit_gap(int r, bool same_route) {
        const CoverageCost& cost = horizons_[below(horizons_.size())].cost;
        auto best = cost.point(random_());
        for (int tries = below(16); tries > 0; --tries)
            if (const auto point = cost.point(random_()); point.second > best.second) best = point;
        int i = last_free(r);
        if (!same_route) std::tie(r, i) = corner_near(best.first, r, 0, -1);
        may_route = true;
        head(r, i), go(best.first), tail(r, i + 1);
    }

    const std::vector<Route>& routes_;
    const std::vector<Horizon>& horizons_;
    double spacing_;
    std::mt19937_64 random_;
};

}  // namespace fieldswarm
