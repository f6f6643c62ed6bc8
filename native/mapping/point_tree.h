// A k-d tree whose points are also ordered from coarse to fine: each is the farthest from all before it.
// A point's spacing is that distance, so the points of spacing above s are an even thinning at scale s.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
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
    PointTree(const double* points, int count) : items_(count) {
        for (int i = 0; i < count; ++i) items_[i] = {points[2 * i], points[2 * i + 1], i};
        if (count) split(1, 0, count);
    }

    int size() const { return items_.size(); }

    // Each search writes `count` indices a query, best first, and pads with -1.
    void nearest_others(int count, int64_t* out) const {
        for (const Item& from : items_)
            search(
                from.box(), count, out + size_t(from.index) * count,
                [](double gap, const Node&) { return gap; },
                [&](double gap, const Item& item) { return &item == &from ? kNever : gap; });
    }

    void nearest_coarser(int count, int64_t* out) {
        order();
        for (const Item& from : items_)
            search(
                from.box(), count, out + size_t(from.index) * count,
                [&](double gap, const Node& node) { return node.rank < from.rank ? gap : kNever; },
                [&](double gap, const Item& item) { return item.rank < from.rank ? gap : kNever; });
    }

    // The points that say most about a box: all that are close, and ever fewer farther out. Spacings below
    // `detail` count as equal.
    void around(const Box& box, double detail, int count, int64_t* out) {
        order();
        search(
            box, count, out,
            [&](double gap, const Node& node) { return gap / std::pow(node.spacing + detail, 2); },
            [&](double gap, const Item& item) { return gap / std::pow(item.spacing + detail, 2); });
    }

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

    void split(size_t at, int begin, int end) {
        Box box = items_[begin].box();
        for (int i = begin; i < end; ++i)
            box = {std::min(box.west, items_[i].x), std::min(box.south, items_[i].y),
                   std::max(box.east, items_[i].x), std::max(box.north, items_[i].y)};
        if (nodes_.size() <= at) nodes_.resize(2 * at);
        nodes_[at] = {box, begin, end};
        if (nodes_[at].leaf()) return;
        const auto axis = box.east - box.west > box.north - box.south ? &Item::x : &Item::y;
        const int middle = (begin + end) / 2;
        std::nth_element(items_.begin() + begin, items_.begin() + middle, items_.begin() + end,
                         [&](const Item& a, const Item& b) { return a.*axis < b.*axis; });
        split(2 * at, begin, middle);
        split(2 * at + 1, middle, end);
    }

    void order() {
        if (items_.empty() || nodes_[1].rank >= 0) return;
        const Box& all = nodes_[1].box;
        const double diameter = std::hypot(all.east - all.west, all.north - all.south);
        for (int rank = 0; rank < size(); ++rank) rank_farthest(1, rank, diameter);
    }

    const Item& rank_farthest(size_t at, int rank, double diameter) {
        Node& node = nodes_[at];
        if (node.rank < 0) {
            node.rank = rank;
            node.spacing = std::min(std::sqrt(node.open), diameter);
        }
        if (node.leaf()) {
            Item& item = *std::max_element(items_.begin() + node.begin, items_.begin() + node.end,
                                           [](const Item& a, const Item& b) { return a.open < b.open; });
            item.rank = rank;
            item.spacing = std::min(std::sqrt(item.open), diameter);
            item.open = -1;
            approach_leaf(node, item);
            return item;
        }
        const size_t side = 2 * at + (nodes_[2 * at + 1].open > nodes_[2 * at].open);
        const Item& item = rank_farthest(side, rank, diameter);
        approach(side ^ 1, item);
        node.open = std::max(nodes_[2 * at].open, nodes_[2 * at + 1].open);
        return item;
    }

    void approach(size_t at, const Item& ranked) {
        Node& node = nodes_[at];
        if (node.box.gap_squared(ranked.box()) >= node.open) return;
        if (node.leaf()) return approach_leaf(node, ranked);
        approach(2 * at, ranked);
        approach(2 * at + 1, ranked);
        node.open = std::max(nodes_[2 * at].open, nodes_[2 * at + 1].open);
    }

    void approach_leaf(Node& node, const Item& ranked) {
        node.open = -1;
        for (int i = node.begin; i < node.end; ++i) {
            const double x = items_[i].x - ranked.x, y = items_[i].y - ranked.y;
            items_[i].open = std::min(items_[i].open, x * x + y * y);
            node.open = std::max(node.open, items_[i].open);
        }
    }

    // Finds the lowest scores. `bound` is at most the score of any item of the node.
    template <class Bound, class Score>
    void search(const Box& box, int count, int64_t* out, Bound bound, Score score) const {
        static thread_local std::vector<double> scores;
        scores.assign(count, kNever);
        std::fill_n(out, count, -1);
        if (items_.empty()) return;
        double* best = scores.data();
        std::array<std::pair<double, size_t>, 64> stack;
        int depth = 0, found = 0;
        stack[depth++] = {0.0, 1};
        while (depth) {
            const auto [least, at] = stack[--depth];
            if (least >= best[count - 1]) continue;
            if (!nodes_[at].leaf()) {
                for (size_t child : {2 * at, 2 * at + 1})
                    stack[depth++] = {bound(nodes_[child].box.gap_squared(box), nodes_[child]), child};
                if (stack[depth - 1].first > stack[depth - 2].first)
                    std::swap(stack[depth - 1], stack[depth - 2]);
                continue;
            }
            for (int i = nodes_[at].begin; i < nodes_[at].end; ++i) {
                const double value = score(items_[i].box().gap_squared(box), items_[i]);
                if (value >= best[count - 1]) continue;
                int slot = std::min(found++, count - 1);
                for (; slot && best[slot - 1] > value; --slot)
                    best[slot] = best[slot - 1], out[slot] = out[slot - 1];
                best[slot] = value;
                out[slot] = items_[i].index;
            }
        }
    }

    std::vector<Item> items_;
    std::vector<Node> nodes_;  // the children of n are 2n and 2n + 1
};

}  // namespace fieldswarm
