#include "navigation/routes.h"

#include "navigation/astar.h"

namespace navigation {
namespace {

// The nearest free cell that `accept` likes, searched ring by ring.
template <class Accept>
std::optional<Point> nearest_free(const BitGrid& grid, Point point, int max_ring, Accept accept) {
    const Cell middle =
        cell_of({std::clamp(point.x, 0.0, grid.columns - 1.0), std::clamp(point.y, 0.0, grid.rows - 1.0)});
    std::optional<Point> best;
    double least = INFINITY;
    for (int ring = 0; ring <= max_ring && ring - 1 < least; ++ring)
        for (int row = std::max(-ring, -middle.row); row <= std::min(ring, grid.rows - middle.row); ++row)
            for (int column = -ring; column <= ring; column += std::abs(row) == ring ? 1 : 2 * ring) {
                const Cell cell{middle.row + row, middle.column + column};
                if (!grid.holds(cell)) continue;
                const double away = distance(point, centre_of(cell));
                if (away < least && accept(centre_of(cell))) best = centre_of(cell), least = away;
            }
    return best;
}

// Breadth first from `start`, blocking each cell of `unseen` that it meets, until `stop(cell, steps)`.
template <class Stop>
std::optional<Cell> flood(BitGrid& unseen, Cell start, Stop stop) {
    std::vector<Cell> front{start}, next;
    unseen.block(start.row, start.column, start.column);
    for (int steps = 0; !front.empty(); ++steps, front.swap(next), next.clear())
        for (const Cell cell : front) {
            if (stop(cell, steps)) return cell;
            for (const Cell side : {Cell{0, 1}, Cell{1, 0}, Cell{0, -1}, Cell{-1, 0}}) {
                const Cell near{cell.row + side.row, cell.column + side.column};
                if (!unseen.free(near.row, near.column)) continue;
                unseen.block(near.row, near.column, near.column);
                next.push_back(near);
            }
        }
    return std::nullopt;
}

// From each corner, skips to a far point still in sight.
Path pull_straight(const BitGrid& grid, const Path& dense) {
    Path corners{dense[0]};
    for (size_t seen = 0; seen + 1 < dense.size();) {
        ++seen;
        size_t stride = 1;
        for (bool growing = true; stride > 0; stride = growing ? stride * 2 : stride / 2) {
            const size_t next = std::min(seen + stride, dense.size() - 1);
            if (next > seen && grid.visible(corners.back(), dense[next])) {
                seen = next;
            } else {
                growing = false;
            }
        }
        corners.push_back(dense[seen]);
    }
    return corners;
}

// The terrain with the traffic taken out.
class Narrowed {
  public:
    Narrowed(const Terrain& whole, const Ground& traffic) : whole_(whole), closed_(whole.closed) {
        if (traffic.empty()) return;
        closed_.insert(closed_.end(), traffic.begin(), traffic.end());
        block(open_.emplace(whole.open), traffic, whole.clearance + M_SQRT1_2);
        open_->transpose();
    }
    Terrain terrain() const {
        return {whole_.passable, whole_.unzoned, open_ ? *open_ : whole_.open, closed_, whole_.clearance};
    }

  private:
    const Terrain& whole_;
    Ground closed_;
    std::optional<BitGrid> open_;
};

// Whole cells are wider than the ground in them, which leaves small kinks; each would cost a robot a turn.
Path without_kinks(const Terrain& terrain, Path path, const Ground& traffic) {
    for (size_t i = 1; i + 1 < path.size();) {
        Path shorter = path;
        shorter.erase(shorter.begin() + i);
        const bool repeated = distance(path[i], path[i - 1]) == 0 || distance(path[i], path[i + 1]) == 0;
        if (repeated || (terrain.open.visible(path[i - 1], path[i + 1]) &&
                         std::isinf(clear_length(shorter, terrain.clearance, traffic)))) {
            path = std::move(shorter);
        } else {
            ++i;
        }
    }
    return path;
}

Path joined(Path head, const Path& middle) {
    if (middle.empty()) return {};
    head.insert(head.end(), middle.begin(), middle.end());
    return head;
}

}  // namespace

Path any_angle(const BitGrid& grid, Point start, Point goal) {
    if (grid.visible(start, goal)) return {start, goal};
    const std::vector<Cell> cells = shortest_path(grid, cell_of(start), cell_of(goal));
    if (cells.empty()) return {};
    Path dense{start};
    for (const Cell cell : cells) dense.push_back(centre_of(cell));
    dense.push_back(goal);
    // One pass overshoots each corner; a second, from the other end, tightens it.
    const Path loose = pull_straight(grid, dense);
    dense = {goal};
    for (size_t i = loose.size() - 1; i > 0; --i) {
        const int pieces = int(distance(loose[i], loose[i - 1])) + 1;
        for (int piece = 1; piece < pieces; ++piece)
            dense.push_back(between(loose[i], loose[i - 1], double(piece) / pieces));
        dense.push_back(loose[i - 1]);
    }
    Path tight = pull_straight(grid, dense);
    std::reverse(tight.begin(), tight.end());
    return tight;
}

BitGrid shrink(const BitGrid& free, double clearance) {
    const int reach = int(std::ceil(std::min(clearance - 1e-9, double(std::max(free.rows, free.columns)))));
    BitGrid kept = free;
    if (reach <= 0) return kept;
    std::vector<int> half_widths(reach + 1);
    for (int away = 0; away <= reach; ++away) {
        const double gap = std::max(away - 1, 0);
        half_widths[away] =
            int(std::ceil(std::min(std::sqrt(clearance * clearance - gap * gap) - 1e-9, 1e6)));
    }
    for (int row = -1; row <= free.rows; ++row)
        for (int first = -1; first <= free.columns; ++first) {
            if (free.free(row, first)) continue;
            int last = first;
            while (last < free.columns && !free.free(row, last + 1)) ++last;
            for (int away = -reach; away <= reach; ++away)
                kept.block(row + away, first - half_widths[std::abs(away)],
                           last + half_widths[std::abs(away)]);
            first = last;
        }
    kept.transpose();
    return kept;
}

BitGrid component(const BitGrid& grid, Cell start) {
    // Row by row, a whole run of free cells at a time.
    BitGrid unseen = grid, reached = grid;
    for (std::vector<Cell> waiting{start}; !waiting.empty();) {
        const Cell cell = waiting.back();
        waiting.pop_back();
        if (!unseen.holds(cell)) continue;
        int first = cell.column;
        while (unseen.free(cell.row, first - 1)) --first;
        const int after = unseen.by_row.next(cell.row, cell.column, false, grid.columns);
        unseen.block(cell.row, first, after - 1);
        for (const int row : {cell.row - 1, cell.row + 1})
            for (int at = first; (at = unseen.by_row.next(row, at, true, after)) < after;
                 at = unseen.by_row.next(row, at, false, after))
                waiting.push_back({row, at});
    }
    reached.block_free_cells_of(unseen);
    reached.transpose();
    return reached;
}

std::optional<Point> snap(const BitGrid& grid, Point point) {
    if (grid.holds(cell_of(point))) return point;
    return nearest_free(grid, point, std::max(grid.rows, grid.columns), [](Point) { return true; });
}

double distance_to_free(const BitGrid& grid, Point point, double most) {
    if (grid.holds(cell_of(point))) return 0;
    const std::optional<Point> nearest = nearest_free(grid, point, int(most) + 1, [](Point) { return true; });
    return nearest ? std::min(distance(point, *nearest), most) : most;
}

Path way_out(const Terrain& terrain, Point start) {
    if (terrain.open.holds(cell_of(start))) return {start};
    const std::optional<Point> passable = snap(terrain.passable, start), nearest = snap(terrain.open, start);
    if (!passable || !nearest) return {};
    const BitGrid& crossed = terrain.unzoned.holds(cell_of(*passable)) ? terrain.unzoned : terrain.passable;
    const auto is_no_deeper = [&](const Path& path) {
        return std::isinf(clear_length(path, terrain.clearance, terrain.closed));
    };
    const int rings = int(distance(start, *nearest) + std::min(4 * terrain.clearance, 100.0)) + 3;
    const std::optional<Point> straight = nearest_free(terrain.open, start, rings, [&](Point out) {
        return crossed.visible(*passable, out) && is_no_deeper({start, out});
    });
    if (straight) return {start, *straight};
    const Path winding = joined({start}, any_angle(crossed, *passable, *nearest));
    return is_no_deeper(winding) ? winding : Path{};
}

Path route(const Terrain& whole, Point start, Point goal, const Ground& traffic) {
    if (whole.open.visible(start, goal) && std::isinf(clear_length({start, goal}, whole.clearance, traffic)))
        return {start, goal};
    const Narrowed narrowed(whole, traffic);
    const Terrain terrain = narrowed.terrain();
    // A goal that only lacks a whole free cell, as a launch point beside a wall does, is reached exactly.
    const bool is_free = gap(around({goal}, whole.clearance), terrain.closed) >= 0;
    const std::optional<Point> nearest = snap(terrain.open, goal);
    const Path head = way_out(terrain, start);
    if (head.empty() || !nearest) return {};
    Path tail =
        is_free && distance(goal, *nearest) < 2 * whole.clearance + 2 ? way_out(terrain, goal) : Path{};
    if (tail.empty()) tail = {*nearest};
    Path path = joined(head, any_angle(terrain.open, head.back(), tail.back()));
    if (!path.empty()) path.insert(path.end(), tail.rbegin(), tail.rend());
    return without_kinks(whole, path, traffic);
}

Path refuge(const Terrain& whole, Point start, const Ground& traffic, const Ground& wanted, double reach) {
    const Narrowed narrowed(whole, traffic);
    const Terrain terrain = narrowed.terrain();
    const Path head = way_out(terrain, start);
    if (head.empty()) return {};
    BitGrid unseen = terrain.open, safe = terrain.open;
    block(safe, wanted, whole.clearance + M_SQRT1_2);
    const std::optional<Cell> found = flood(unseen, cell_of(head.back()), [&](Cell cell, int steps) {
        return steps > reach || safe.holds(cell);
    });
    if (!found || !safe.holds(*found)) return {};
    return without_kinks(whole, joined(head, any_angle(terrain.open, head.back(), centre_of(*found))),
                         traffic);
}

// Nearest in each column first; then, along each row, the lower envelope of those columns' parabolas.
void nearest_true(const uint8_t* mask, int rows, int columns, int32_t* nearest) {
    for (int row = 0; row < rows; ++row)
        for (int column = 0, at = row * columns; column < columns; ++column, ++at)
            nearest[at] = mask[at] ? row : row ? nearest[at - columns] : -1;
    for (int row = rows - 2; row >= 0; --row)
        for (int column = 0, at = row * columns; column < columns; ++column, ++at) {
            const int above = nearest[at + columns];
            if (above > row && (nearest[at] < 0 || above - row < row - nearest[at])) nearest[at] = above;
        }
    struct Parabola {
        int row, column;
        double height, from;
    };
    std::vector<Parabola> hull;
    for (int row = 0; row < rows; ++row, hull.clear()) {
        int32_t* line = nearest + size_t(row) * columns;
        for (int column = 0; column < columns; ++column) {
            if (line[column] < 0) continue;
            Parabola next{line[column], column, std::pow(line[column] - row, 2) + std::pow(column, 2),
                          -INFINITY};
            for (; !hull.empty(); hull.pop_back()) {
                next.from = (next.height - hull.back().height) / (2.0 * (column - hull.back().column));
                if (next.from > hull.back().from) break;
            }
            hull.push_back(next);
        }
        for (size_t column = 0, k = 0; column < size_t(columns) && !hull.empty(); ++column) {
            while (k + 1 < hull.size() && hull[k + 1].from < column) ++k;
            line[column] = hull[k].row * columns + hull[k].column;
        }
    }
}

}  // namespace navigation
