// A* over jump points (Harabor and Grastien). Of the many equally short grid paths only those that go
// diagonally first are followed, and they can turn only just past a corner. So the search queues corners
// alone, and finds them by scanning 64 cells at a time.
#include "navigation/astar.h"

#include <queue>
#include <utility>

namespace navigation {
namespace {

constexpr int kNone = -1;

// The next place along a line where a side opens or the goal lies; kNone if a wall comes first.
template <int step>
int scan(const BitLines& lines, int index, int from, int goal) {
    const uint64_t *here = lines.line(index), *left = here - lines.stride(), *right = here + lines.stride();
    const auto opens = [](const uint64_t* side) {
        return step > 0 ? *side & ~(*side << 1 | side[-1] >> kLastBit)
                        : *side & ~(*side >> 1 | side[1] << kLastBit);
    };
    int word = word_of(from);
    uint64_t ahead = step > 0 ? ~1ULL << bit_of(from) : (1ULL << bit_of(from)) - 1;
    for (;; word += step, ahead = ~0ULL) {
        const uint64_t stops = (~here[word] | opens(left + word) | opens(right + word)) & ahead;
        if (!stops) continue;
        const int bit = step > 0 ? __builtin_ctzll(stops) : kLastBit - __builtin_clzll(stops);
        const int stop = word * kWordBits + bit;
        if (goal != kNone && (goal - from) * step > 0 && (stop - goal) * step >= 0) return goal;
        return here[word] >> bit & 1 ? stop : kNone;
    }
}

double octile(Cell a, Cell b) {
    const int rows = std::abs(a.row - b.row), columns = std::abs(a.column - b.column);
    return std::max(rows, columns) + (M_SQRT2 - 1) * std::min(rows, columns);
}

int sign(int value) { return (value > 0) - (value < 0); }

class Search {
  public:
    Search(const BitGrid& grid, Cell goal) : grid_(grid), goal_(goal), slots_(1024, kNone) {}

    std::vector<Cell> from(Cell start) {
        reach(start, kNone, {0, 0});
        while (!open_.empty()) {
            const int index = open_.top().second;
            open_.pop();
            if (nodes_[index].closed) continue;
            if (nodes_[index].cell == goal_) return trace(index);
            nodes_[index].closed = true;
            expand(index);
        }
        return {};
    }

  private:
    struct Node {
        Cell cell, arrival;
        int parent;
        bool closed;
        double cost;
    };

    void expand(int index) {
        const Cell cell = nodes_[index].cell, arrival = nodes_[index].arrival;
        if (nodes_[index].parent == kNone) {
            for (int a : {-1, 1}) {
                straight(index, cell, {a, 0});
                straight(index, cell, {0, a});
                for (int b : {-1, 1}) diagonal(index, cell, {a, b});
            }
            return;
        }
        straight(index, cell, arrival);
        for (int turn : {-1, 1}) {
            const Cell side{arrival.column * turn, arrival.row * turn};
            const int row = cell.row + side.row, column = cell.column + side.column;
            if (!grid_.free(row, column) || grid_.free(row - arrival.row, column - arrival.column)) continue;
            straight(index, cell, side);
            diagonal(index, cell, {arrival.row + side.row, arrival.column + side.column});
        }
    }

    // Moves `cell` to the next place where a path may turn, if there is one.
    bool jump(Cell& cell, Cell step) const {
        const bool along_row = step.row == 0;
        const BitLines& lines = along_row ? grid_.by_row : grid_.by_column;
        const Cell at = along_row ? cell : Cell{cell.column, cell.row};
        const Cell end = along_row ? goal_ : Cell{goal_.column, goal_.row};
        const int goal = end.row == at.row ? end.column : kNone;
        const int stop = step.row + step.column > 0 ? scan<1>(lines, at.row, at.column, goal)
                                                    : scan<-1>(lines, at.row, at.column, goal);
        cell = along_row ? Cell{cell.row, stop} : Cell{stop, cell.column};
        return stop != kNone;
    }

    // A bend in a corridor one cell wide leaves no choice, so it is passed without being queued.
    void straight(int parent, Cell cell, Cell step) {
        const size_t first_bend = nodes_.size();
        while (jump(cell, step)) {
            const bool ahead = grid_.free(cell.row + step.row, cell.column + step.column);
            const int left = grid_.free(cell.row + step.column, cell.column + step.row);
            const int right = grid_.free(cell.row - step.column, cell.column - step.row);
            const bool circled = nodes_.size() > first_bend && nodes_[first_bend].cell == cell;
            if (ahead | (left == right) | (cell == goal_) | circled) return reach(cell, parent, step);
            nodes_.push_back({cell, step, parent, true, cost_to(cell, parent)});
            parent = int(nodes_.size()) - 1;
            step = {step.column * (left - right), step.row * (left - right)};
        }
        nodes_.resize(first_bend);
    }

    void diagonal(int parent, Cell at, Cell step) {
        while (grid_.free(at.row + step.row, at.column) && grid_.free(at.row, at.column + step.column) &&
               grid_.free(at.row + step.row, at.column + step.column)) {
            at = {at.row + step.row, at.column + step.column};
            if (at == goal_) return reach(at, parent, step);
            straight(parent, at, {step.row, 0});
            straight(parent, at, {0, step.column});
        }
    }

    double cost_to(Cell cell, int parent) const {
        return parent == kNone ? 0 : nodes_[parent].cost + octile(nodes_[parent].cell, cell);
    }

    void reach(Cell cell, int parent, Cell arrival) {
        const double cost = cost_to(cell, parent);
        if (2 * slots_used_ > slots_.size()) grow();
        int& index = slot(cell);
        if (index == kNone) {
            index = int(nodes_.size());
            nodes_.emplace_back();
            ++slots_used_;
        } else if (nodes_[index].cost <= cost + 1e-9) {
            return;
        }
        nodes_[index] = {cell, arrival, parent, false, cost};
        open_.emplace(cost + octile(cell, goal_), index);
    }

    // Corners are few, so they live in a hash table: a search costs nothing for cells that it skips.
    int& slot(Cell cell) {
        size_t place =
            (uint64_t(cell.row) * grid_.columns + cell.column) * 0x9E3779B97F4A7C15ULL >> kWordBits / 2;
        for (;; ++place) {
            int& index = slots_[place & (slots_.size() - 1)];
            if (index == kNone || nodes_[index].cell == cell) return index;
        }
    }

    void grow() {
        for (const int index : std::exchange(slots_, std::vector<int>(slots_.size() * 4, kNone)))
            if (index != kNone) slot(nodes_[index].cell) = index;
    }

    // Each hop went diagonally and then straight, so backwards it is straight and then diagonal.
    std::vector<Cell> trace(int index) const {
        Cell at = nodes_[index].cell;
        std::vector<Cell> path{at};
        while ((index = nodes_[index].parent) != kNone)
            for (const Cell to = nodes_[index].cell; !(at == to); path.push_back(at)) {
                const int rows = to.row - at.row, columns = to.column - at.column;
                if (std::abs(rows) >= std::abs(columns)) at.row += sign(rows);
                if (std::abs(columns) >= std::abs(rows)) at.column += sign(columns);
            }
        std::reverse(path.begin(), path.end());
        return path;
    }

    using Entry = std::pair<double, int>;
    const BitGrid& grid_;
    Cell goal_;
    std::vector<Node> nodes_;
    std::vector<int> slots_;
    size_t slots_used_ = 0;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open_;
};

}  // namespace

std::vector<Cell> shortest_path(const BitGrid& grid, Cell start, Cell goal) {
    if (!grid.holds(start) || !grid.holds(goal)) return {};
    return Search(grid, goal).from(start);
}

}  // namespace navigation
