// Drafts of one or two new routes, put together from pieces of the present ones. Lengths are in grid cells.
#pragma once

#include <array>

#include "navigation/routes.h"

namespace fieldswarm {

using navigation::Path;
using navigation::Point;

constexpr int kMostHorizons = 5;

inline bool same(Point a, Point b) { return a.x == b.x && a.y == b.y; }

struct Leg {
    Point from, to;
    float length, east, north;  // the last two are its direction
    int horizon;                // the first that counts it whole, or the number of horizons if none does
};

struct Route {
    Point start, end;
    std::vector<Leg> legs;
    std::array<std::pair<Point, Point>, kMostHorizons> partial{};  // where each horizon ends within a leg
    double effort = 0;   // length, with turns as the length they cost
    double turning = 0;  // the sum of the corners' squared angles

    int size() const { return legs.size(); }
    Point corner(int index) const { return index ? legs[index - 1].to : start; }
};

struct RouteRequest {
    navigation::Path path;  // the present route, from its fixed first point
    Point heading;          // a unit vector
    double budget;
    bool fixed_end;
    Point shore;  // beside the fixed end: a route that slips between the two counts as crossing this one
};

class Drafts {
  public:
    Drafts(const navigation::BitGrid& grid, const std::vector<Route>& routes,
           const std::vector<RouteRequest>& requests, int horizons)
        : grid_(grid), routes_(routes), requests_(requests), horizons_(horizons) {}

    int count = 0;
    Route drafts[2];
    int owners[2] = {};
    std::vector<char> reused[2];  // for each leg of the owner's present route, whether some draft has it
    bool valid = true;
    bool may_route = false;  // around a wall, which is slow; otherwise a blocked leg invalidates the draft

    void begin(bool may) {
        count = 0, valid = true, may_route = may;
        searchable_ += kCellsSearchedPerMove;
    }

    // For the present routes, which must be joined up whatever it costs.
    void allow_searches(int searches) { searchable_ += searches * cells(); }

    // Starts a draft for this robot with its route up to a corner.
    void head(int r, int last) { open(r), follow(r, 0, last); }

    void go(Point to) {
        if (!valid || same(draft_->end, to)) return;
        if (grid_.visible(draft_->end, to)) return step(to);
        const bool open_ground = may_route && searchable_ > 0 && grid_.holds(navigation::cell_of(to));
        searchable_ -= open_ground * cells();
        const Path way =
            open_ground ? navigation::route({grid_, grid_, grid_, {}, 0}, draft_->end, to, {}) : Path{};
        for (Point point : way) step(point);
        valid = !way.empty();
    }

    // Goes to one corner of a route and follows it, either way, to another.
    void follow(int r, int first, int last) {
        const Route& source = routes_[r];
        go(source.corner(first));
        if (!valid || first == last) return;
        const auto [low, high] = std::minmax(first, last);
        std::fill_n(reused[slot(r)].begin() + low, high - low, true);
        if (first < last)
            draft_->legs.insert(draft_->legs.end(), &source.legs[low], source.legs.data() + high);
        for (int i = first - 1; i >= last; --i) {
            const Leg& leg = source.legs[i];
            draft_->legs.push_back({leg.to, leg.from, leg.length, -leg.east, -leg.north, leg.horizon});
        }
        draft_->end = source.corner(last);
    }

    // A fixed end is left out, since `finish` adds the way to the right one.
    int last_free(int r) const { return std::max(0, routes_[r].size() - requests_[r].fixed_end); }

    void tail(int r, int first) {
        const int last = &drafts[slot(r)] == draft_ ? routes_[r].size() : last_free(r);
        if (first <= last) follow(r, first, last);
    }

    // Takes each draft to its fixed end, if it has one.
    void finish() {
        may_route |= count > 1;
        for (int d = 0; d < count; ++d)
            if (requests_[owners[d]].fixed_end) open(owners[d]), go(routes_[owners[d]].end);
    }

  private:
    // A search costs as the grid is large, so on a huge map few moves get one.
    static constexpr double kCellsSearchedPerMove = 50'000;
    double cells() const { return double(grid_.rows) * grid_.columns; }

    void add_draft(int r) {
        owners[count] = r;
        reused[count].assign(routes_[r].size(), false);
        drafts[count].start = drafts[count].end = routes_[r].start;
        drafts[count++].legs.clear();
    }

    int slot(int r) {
        if (!count || (owners[0] != r && count == 1)) add_draft(r);
        return owners[0] != r;
    }

    void open(int r) { draft_ = &drafts[slot(r)]; }

    void step(Point to) {
        const Point from = draft_->end;
        const double length = navigation::distance(from, to);
        if (length == 0) return;
        draft_->legs.push_back({from, to, float(length), float((to.x - from.x) / length),
                                float((to.y - from.y) / length), horizons_});
        draft_->end = to;
    }

    const navigation::BitGrid& grid_;
    const std::vector<Route>& routes_;
    const std::vector<RouteRequest>& requests_;
    int horizons_;
    double searchable_ = 0;
    Route* draft_ = nullptr;
};

}  // namespace fieldswarm
