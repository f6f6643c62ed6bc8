// Square tiles, small where the points are dense, each with a lattice of values. Neighbours overlap and
// fade into one another, so the map has no seams.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "point_tree.h"

namespace fieldswarm {

class TileTree {
  public:
    static constexpr int kCore = 10;  // lattice steps across a tile
    static constexpr int kFade = 3;   // steps to either side of its edge over which it fades out
    static constexpr int kMargin = kFade + 1, kSide = kCore + 2 * kMargin + 1, kNodes = kSide * kSide;

    struct Tile {
        double west, south, side;
    };
    // How a point reads one tile: cubic weights on the 4 x 4 nodes from `corner`.
    struct Stencil {
        int tile, corner;
        double share, east, north;  // the last two are the place within the middle cell
        std::array<double, 4> across() const { return cubic(east); }
        std::array<double, 4> up() const { return cubic(north); }
    };

    TileTree(const Box& bounds, const double* points, int count, int most_points, double largest_side)
        : bounds_(bounds), most_points_(most_points), largest_side_(largest_side) {
        std::vector<Point> inside;
        for (int i = 0; i < count; ++i) {
            const double x = points[2 * i], y = points[2 * i + 1];
            if (bounds.gap_squared({x, y, x, y}) == 0) inside.push_back({x, y});
        }
        root_ = {bounds.west, bounds.south, std::max(bounds.east - bounds.west, bounds.north - bounds.south)};
        split(root_, inside.begin(), inside.end());
    }

    const std::vector<Tile>& tiles() const { return tiles_; }

    // Calls `use` with the stencil of each tile over the point. Points beyond the bounds read the edge.
    template <class Use>
    void visit(double x, double y, Use&& use) const {
        descend(0, root_, std::clamp(x, bounds_.west, bounds_.east),
                std::clamp(y, bounds_.south, bounds_.north), use);
    }

    // Variances are read bilinearly, which cannot undershoot zero.
    void read(const double* means, const double* variances, double x, double y, double& mean,
              double& variance) const {
        double shares = 0, mean_sum = 0, variance_sum = 0;
        visit(x, y, [&](const Stencil& s) {
            const size_t corner = size_t(s.tile) * kNodes + s.corner;
            const auto across = s.across(), up = s.up();
            double columns[4] = {};
            for (int row = 0; row < 4; ++row)
                for (int column = 0; column < 4; ++column)
                    columns[column] += up[row] * means[corner + row * kSide + column];
            for (int column = 0; column < 4; ++column) mean_sum += s.share * across[column] * columns[column];
            const double *low = variances + corner + kSide + 1, *high = low + kSide;
            variance_sum += s.share * ((1 - s.north) * (low[0] + s.east * (low[1] - low[0])) +
                                       s.north * (high[0] + s.east * (high[1] - high[0])));
            shares += s.share;
        });
        mean = mean_sum / shares;
        variance = std::max(variance_sum / shares, 0.0);
    }

  private:
    static constexpr int kMostHalvings = 24;
    struct Point {
        double x, y;
    };
    using Points = std::vector<Point>::iterator;
    struct Node {
        int tile = -1;
        int children[4] = {};  // 0 where the quarter lies outside the bounds
    };

    static std::array<double, 4> cubic(double t) {
        const double before = t + 1, after = t - 1, far = t - 2;
        return {t * after * far * (-1. / 6), before * after * far * 0.5, before * t * far * -0.5,
                before * t * after * (1. / 6)};
    }

    static double fade(double steps) {
        const double t = std::min((std::min(steps, kCore - steps) + kFade) / (2 * kFade), 1.0);
        return t * t * (3 - 2 * t);
    }

    static Tile quarter(const Tile& tile, int which) {
        const double half = tile.side / 2;
        return {tile.west + (which & 1) * half, tile.south + (which >> 1) * half, half};
    }

    int split(const Tile& tile, Points begin, Points end) {
        const int at = nodes_.size();
        nodes_.emplace_back();
        if ((end - begin <= most_points_ && tile.side <= largest_side_) ||
            tile.side < std::ldexp(root_.side, -kMostHalvings)) {
            nodes_[at].tile = tiles_.size();
            tiles_.push_back(tile);
            return at;
        }
        const Tile middle = quarter(tile, 3);
        const auto is_west = [&](const Point& p) { return p.x < middle.west; };
        const Points north = std::partition(begin, end, [&](const Point& p) { return p.y < middle.south; });
        const Points cuts[] = {begin, std::partition(begin, north, is_west), north,
                               std::partition(north, end, is_west), end};
        for (int which = 0; which < 4; ++which) {
            const Tile part = quarter(tile, which);
            if (part.west >= bounds_.east || part.south >= bounds_.north) continue;
            const int child = split(part, cuts[which], cuts[which + 1]);
            nodes_[at].children[which] = child;
        }
        return at;
    }

    template <class Use>
    void descend(int at, const Tile& tile, double x, double y, Use& use) const {
        const Node& node = nodes_[at];
        if (node.tile < 0) {
            const double half = tile.side / 2, reach = half * kFade / kCore;
            const double east = x - tile.west - half, north = y - tile.south - half;
            for (int row = north >= reach; row <= (north > -reach); ++row)
                for (int column = east >= reach; column <= (east > -reach); ++column)
                    if (const int child = node.children[2 * row + column])
                        descend(child, quarter(tile, 2 * row + column), x, y, use);
            return;
        }
        const double density = kCore / tile.side, u = (x - tile.west) * density,
                     v = (y - tile.south) * density;
        if (std::min(u, v) <= -kFade || std::max(u, v) >= kCore + kFade) return;
        const int column = std::min(int(u + kFade), kSide - 4), row = std::min(int(v + kFade), kSide - 4);
        // A small tile outweighs a large neighbour, whose lattice is too coarse for what lies there.
        use(Stencil{node.tile, row * kSide + column, fade(u) * fade(v) * density, u + kFade - column,
                    v + kFade - row});
    }

    Box bounds_;
    int most_points_;
    double largest_side_;
    Tile root_;
    std::vector<Node> nodes_;
    std::vector<Tile> tiles_;
};

}  // namespace fieldswarm
