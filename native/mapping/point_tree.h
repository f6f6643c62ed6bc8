// A k-d tree whose points are also ordered from coarse to fine: each is the farthest from all before it.
// A point's spacing is that distance, so the points of spacing above s are an even thinning at scale s.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace fieldswarm {

struct Box {
    double west, south, east, north;

    double gap_squared(const Box& other) const {
        const double x = std::max({0.0, west - other.east, other.west - east});
        const double y = std::max({0.0, south - other.north, other.south - north});
        return x * x + y * y;
    }
};

class PointTree {
  public:
    static constexpr int kMostPoints = 1 << 24;

    PointTree(const double* points, int count);

    int size() const { return items_.size(); }

    // Each search writes `count` indices a query, best first, and pads with -1.
    // For some of the points: the nearest whose index differs from theirs by more than `gap`.
    // A finite `detail` thins them as in `around`.
    void nearest_apart(const int64_t* members, int64_t queries, int gap, double detail, int count,
                       int64_t* out);
    void nearest(const double* points, int64_t queries, int64_t* out) const;
    void nearest_coarser(int count, int64_t* out);
    // The most informative points for each square (west, south, side): all that are close, and ever fewer
    // farther out. Spacings below `detail` count as equal.
    void around(const double* squares, int64_t queries, double detail, int count, int64_t* out);
    // The first points in the order from coarse to fine.
    std::vector<int64_t> coarsest(int count);

  private:
    static constexpr int kLeaf = 12;
    static constexpr double kNever = std::numeric_limits<double>::infinity();

    struct Item {
        double x, y;
        int index, rank = -1;
        double spacing = 0,
               open = kNever;  // `open`: squared distance to the ranked points, or -1 once ranked
        Box box() const { return {x, y, x, y}; }
    };
    struct Node {
        Box box;
        int begin, end, rank = -1;          // the lowest rank within
        double spacing = 0, open = kNever;  // the greatest within
        bool leaf() const { return end - begin <= kLeaf; }
    };

    void split(size_t at, int begin, int end);
    void order();
    const Item& rank_farthest(size_t at, int rank, double diameter);
    void approach(size_t at, const Item& ranked);
    void approach_leaf(Node& node, const Item& ranked);
    template <class Query>
    void search(int64_t queries, int count, int64_t* out, Query query) const;

    std::vector<Item> items_;
    std::vector<Node> nodes_;  // the children of n are 2n and 2n + 1
};

}  // namespace fieldswarm
