#include "point_tree.h"

#include <array>
#include <cmath>
#include <cstring>

#include "simd.h"

namespace fieldswarm {
namespace {

// Queries that lie together walk the tree together, one in each lane, so a search has few branches to guess.
constexpr int kLanes = 16;
constexpr uint64_t kIndexBits = PointTree::kMostPoints - 1;
constexpr double kUnfit = 1e300;
using Row = Lanes<kLanes>;

// A score with a point's index in its last bits, so that sorting the scores carries the indices along.
INLINED double tagged(double score, uint64_t index) {
    uint64_t bits;
    score += 1e-200;  // or the index would make a denormal number
    std::memcpy(&bits, &score, sizeof bits);
    bits = (bits & ~kIndexBits) | index;
    std::memcpy(&score, &bits, sizeof bits);
    return score;
}

INLINED int64_t tag_of(double score) {
    uint64_t bits;
    std::memcpy(&bits, &score, sizeof bits);
    return score < kUnfit / 2 ? int64_t(bits & kIndexBits) : -1;
}

INLINED double larger(double a, double b) { return a > b ? a : b; }
INLINED double smaller(double a, double b) { return a < b ? a : b; }

// A tie does not count, or every search among many equal points would visit them all.
INLINED bool beats(const Row& scores, const Row& worst) {
    int64_t any = 0;
#pragma omp simd reduction(| : any)
    for (int l = 0; l < kLanes; ++l) any |= tagged(scores.at[l], kIndexBits) < worst.at[l] ? -1 : 0;
    return any;
}

INLINED void insert(const Row& scores, int index, Row* best, int count) {
    Row keys;
    EACH_LANE(l, kLanes) keys.at[l] = tagged(scores.at[l], index);
    for (int slot = count - 1; slot > 0; --slot) EACH_LANE(l, kLanes)
    best[slot].at[l] = smaller(best[slot].at[l], larger(best[slot - 1].at[l], keys.at[l]));
    EACH_LANE(l, kLanes) best[0].at[l] = smaller(best[0].at[l], keys.at[l]);
}

struct Query {
    Box box;
    int64_t row;             // of the result
    int self = -1;           // a point to leave out
    int rank = 1 << 30;      // only lower ranks count
    double detail = kUnfit;  // if given, distance counts in units of a point's spacing plus this
    int gap = 0;             // indices this near to `self` are left out too
};

struct Packet {
    Row west, south, east, north, self, rank, detail, gap;
    bool by_spacing;

    void set(int l, const Query& query) {
        west.at[l] = query.box.west, south.at[l] = query.box.south;
        east.at[l] = query.box.east, north.at[l] = query.box.north;
        self.at[l] = query.self, rank.at[l] = query.rank, detail.at[l] = query.detail;
        gap.at[l] = query.gap;
        by_spacing = query.detail != kUnfit;
    }

    // For a node this is at most the score of any of its points.
    INLINED Row scores(const Box& box, double index, double own_rank, double spacing) const {
        Row out;
        EACH_LANE(l, kLanes) {
            const double x = larger(larger(box.west - east.at[l], west.at[l] - box.east), 0);
            const double y = larger(larger(box.south - north.at[l], south.at[l] - box.north), 0);
            out.at[l] = x * x + y * y;
        }
        if (by_spacing) {
            EACH_LANE(l, kLanes)
            out.at[l] /= larger((spacing + detail.at[l]) * (spacing + detail.at[l]), 1e-100);
        }
        EACH_LANE(l, kLanes)
        out.at[l] = (own_rank < rank.at[l]) & (std::abs(index - self.at[l]) > gap.at[l]) ? out.at[l] : kUnfit;
        return out;
    }
};

}  // namespace

PointTree::PointTree(const double* points, int count) : items_(count) {
    for (int i = 0; i < count; ++i) items_[i] = {points[2 * i], points[2 * i + 1], i};
    if (count) split(1, 0, count);
}

template <class MakeQuery>
INLINED void PointTree::search(int64_t queries, int count, int64_t* out, MakeQuery make_query) const {
    std::vector<Row> best(count);
    for (int64_t first = 0; first < queries; first += kLanes) {
        const int used = std::min<int64_t>(kLanes, queries - first);
        Packet packet;
        for (int l = 0; l < kLanes; ++l) packet.set(l, make_query(first + std::min(l, used - 1)));
        for (Row& row : best) std::fill_n(row.at, kLanes, tagged(kUnfit, 0));
        const Box middle = make_query(first + used / 2).box;
        std::array<size_t, 64> stack{1};
        for (int depth = !items_.empty(), found = 0; depth;) {
            const size_t at = stack[--depth];
            const Node& node = nodes_[at];
            if (!beats(packet.scores(node.box, -kUnfit, node.rank, node.spacing), best.back())) continue;
            if (!node.leaf()) {
                const size_t nearer = 2 * at + (nodes_[2 * at + 1].box.gap_squared(middle) <
                                                nodes_[2 * at].box.gap_squared(middle));
                stack[depth++] = nearer ^ 1, stack[depth++] = nearer;
                continue;
            }
            for (int i = node.begin; i < node.end; ++i) {
                const Item& item = items_[i];
                const Row scores = packet.scores(item.box(), item.index, item.rank, item.spacing);
                if (beats(scores, best.back()))
                    insert(scores, item.index, best.data(), std::min(++found, count));
            }
        }
        for (int l = 0; l < used; ++l) {
            int64_t* row = out + make_query(first + l).row * count;
            for (int slot = 0; slot < count; ++slot) row[slot] = tag_of(best[slot].at[l]);
        }
    }
}

CLONED void PointTree::nearest_apart(const int64_t* members, int64_t queries, int gap, double detail,
                                     int count, int64_t* out) {
    if (detail < kUnfit) order();
    std::vector<int64_t> rows(size(), -1);
    for (int64_t i = 0; i < queries; ++i) rows[members[i]] = i;
    std::vector<const Item*> queue;
    for (const Item& item : items_)
        if (rows[item.index] >= 0) queue.push_back(&item);
    std::fill_n(out, queries * count, -1);
    search(queue.size(), count, out, [&](int64_t i) {
        Query query{queue[i]->box(), rows[queue[i]->index], queue[i]->index};
        query.gap = gap;
        query.detail = std::min(detail, kUnfit);
        return query;
    });
}

CLONED void PointTree::nearest(const double* points, int64_t queries, int64_t* out) const {
    search(queries, 1, out, [&](int64_t i) {
        const double x = points[2 * i], y = points[2 * i + 1];
        return Query{{x, y, x, y}, i};
    });
}

CLONED void PointTree::nearest_coarser(int count, int64_t* out) {
    order();
    // Points of like rank search equally far, so they share a packet.
    std::vector<const Item*> queue;
    for (int most = size(); most > 0; most /= 4)
        for (const Item& item : items_)
            if (item.rank < most && item.rank >= most / 4) queue.push_back(&item);
    search(size(), count, out,
           [&](int64_t i) { return Query{queue[i]->box(), queue[i]->index, -1, queue[i]->rank}; });
}

CLONED void PointTree::around(const double* squares, int64_t queries, double detail, int count,
                              int64_t* out) {
    order();
    // A tree of the queries puts those that lie together in a row.
    std::vector<double> corners(2 * queries);
    for (int64_t i = 0; i < queries; ++i) std::copy_n(squares + 3 * i, 2, &corners[2 * i]);
    const PointTree queue(corners.data(), queries);
    search(queries, count, out, [&](int64_t turn) {
        const int64_t i = queue.items_[turn].index;
        const double west = squares[3 * i], south = squares[3 * i + 1], side = squares[3 * i + 2];
        Query query{{west, south, west + side, south + side}, i};
        query.detail = detail + side / 5;
        return query;
    });
}

std::vector<int64_t> PointTree::coarsest(int count) {
    order();
    std::vector<int64_t> indices(std::clamp(count, 0, size()));
    for (const Item& item : items_)
        if (item.rank < count) indices[item.rank] = item.index;
    return indices;
}

void PointTree::split(size_t at, int begin, int end) {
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

void PointTree::order() {
    if (items_.empty() || nodes_[1].rank >= 0) return;
    const Box& all = nodes_[1].box;
    const double diameter = std::hypot(all.east - all.west, all.north - all.south);
    for (int rank = 0; rank < size(); ++rank) rank_farthest(1, rank, diameter);
}

const PointTree::Item& PointTree::rank_farthest(size_t at, int rank, double diameter) {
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

void PointTree::approach(size_t at, const Item& ranked) {
    Node& node = nodes_[at];
    if (node.box.gap_squared(ranked.box()) >= node.open) return;
    if (node.leaf()) return approach_leaf(node, ranked);
    approach(2 * at, ranked);
    approach(2 * at + 1, ranked);
    node.open = std::max(nodes_[2 * at].open, nodes_[2 * at + 1].open);
}

void PointTree::approach_leaf(Node& node, const Item& ranked) {
    node.open = -1;
    for (int i = node.begin; i < node.end; ++i) {
        const double x = items_[i].x - ranked.x, y = items_[i].y - ranked.y;
        items_[i].open = std::min(items_[i].open, x * x + y * y);
        node.open = std::max(node.open, items_[i].open);
    }
}

}  // namespace fieldswarm
