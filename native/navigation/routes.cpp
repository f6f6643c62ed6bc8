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

// The point of `open` nearest to `point` that it can drive straight to: no deeper into a lane, and through no
// wall.
std::optional<Point> way_out(const BitGrid& grid, const BitGrid& open, Point point,
                             const std::vector<Lane>& lanes) {
    if (open.holds(cell_of(point))) return point;
    const std::optional<Point> on_road = snap(grid, point);
    if (!on_road) return std::nullopt;
    double widest = 0;
    for (const Lane& lane : lanes) widest = std::max(widest, lane.radius);
    const int rings = int(std::min(2 * widest + distance(point, *on_road), 200.0)) + 3;
    return nearest_free(open, point, rings, [&](Point out) {
        return grid.visible(*on_road, out) && std::isinf(clear_length({point, out}, lanes));
    });
}

Path joined(Point start, Path rest) {
    if (!rest.empty() && distance(start, rest[0]) > 0) rest.insert(rest.begin(), start);
    return rest;
}

// Stamped lanes are wider than real ones, which leaves small kinks; each would cost a steered robot a turn.
Path without_kinks(const BitGrid& grid, Path path, const std::vector<Lane>& lanes) {
    for (size_t i = 1; i + 1 < path.size() && !lanes.empty();) {
        Path shorter = path;
        shorter.erase(shorter.begin() + i);
        if (grid.visible(path[i - 1], path[i + 1]) && std::isinf(clear_length(shorter, lanes))) {
            path = std::move(shorter);
        } else {
            ++i;
        }
    }
    return path;
}

}  // namespace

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
    BitGrid reached = grid;
    if (grid.holds(start)) flood(reached, start, [](Cell, int) { return false; });
    for (int row = 0; row < grid.rows; ++row)
        for (int word = 0; word * 64 < grid.columns; ++word)
            reached.by_row.line(row)[word] ^= grid.by_row.line(row)[word];
    reached.transpose();
    return reached;
}

std::optional<Point> snap(const BitGrid& grid, Point point) {
    if (grid.holds(cell_of(point))) return point;
    return nearest_free(grid, point, std::max(grid.rows, grid.columns), [](Point) { return true; });
}

Path route(const BitGrid& grid, Point start, Point goal, const std::vector<Lane>& lanes) {
    if (grid.visible(start, goal) && std::isinf(clear_length({start, goal}, lanes))) return {start, goal};
    std::optional<BitGrid> stamped;
    if (!lanes.empty()) stamp(stamped.emplace(grid), lanes);
    const BitGrid& open = stamped ? *stamped : grid;
    const std::optional<Point> first = way_out(grid, open, start, lanes);
    const std::optional<Point> exact =
        lanes.empty() || !covered(goal, lanes) ? way_out(grid, open, goal, lanes) : std::nullopt;
    const std::optional<Point> last = exact ? exact : snap(open, goal);
    if (!first || !last) return {};
    Path path = joined(start, any_angle(open, *first, *last));
    if (!path.empty() && exact && distance(*exact, goal) > 0) path.push_back(goal);
    return without_kinks(grid, path, lanes);
}

Path refuge(const BitGrid& grid, Point start, const std::vector<Lane>& lanes, const std::vector<Lane>& wanted,
            double reach) {
    BitGrid open = grid;
    stamp(open, lanes);
    const std::optional<Point> first = way_out(grid, open, start, lanes);
    if (!first) return {};
    BitGrid unseen = open, safe = open;
    stamp(safe, wanted);
    const std::optional<Cell> found = flood(
        unseen, cell_of(*first), [&](Cell cell, int steps) { return steps > reach || safe.holds(cell); });
    if (!found || !safe.holds(*found)) return {};
    return without_kinks(grid, joined(start, any_angle(open, *first, centre_of(*found))), lanes);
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
