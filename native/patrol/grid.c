#include <math.h>
#include <stdlib.h>

#include "patrol.h"

static const double SAME_LENGTH = 1e-6;
static const double OVER_RELAXATION = 1.5;
// Without a little tension, a slope would run on for ever into ground that nobody has seen.
static const double TENSION = 0.02;

static int at_least(int value, int floor) { return value > floor ? value : floor; }
static int at_most(int value, int ceiling) { return value < ceiling ? value : ceiling; }

void grid_watch(const struct grid* grid, int cell, double* counts) {
    const int row = cell / grid->columns, column = cell % grid->columns;
    for (int y = at_least(row - grid->reach, 0); y <= at_most(row + grid->reach, grid->rows - 1); ++y) {
        const int half = grid->reach - abs(y - row);
        for (int x = at_least(column - half, 0); x <= at_most(column + half, grid->columns - 1); ++x) {
            counts[y * grid->columns + x] += 1;
        }
    }
}

// Running totals would be quicker for a wide footprint, but weights span too many orders of magnitude.
void grid_footprint_sums(struct grid* grid, const double* weights, double* sums) {
    const int columns = grid->columns, cells = grid->rows * columns;
    double* runs = grid->earnings;
    for (int cell = 0; cell < cells; ++cell) sums[cell] = 0, runs[cell] = weights[cell];
    for (int half = 0; half <= grid->reach; ++half) {
        for (int first = 0; half > 0 && first < cells; first += columns) {
            for (int x = half; x < columns; ++x) runs[first + x] += weights[first + x - half];
            for (int x = half; x < columns; ++x) runs[first + x - half] += weights[first + x];
        }
        const int shift = (grid->reach - half) * columns;
        for (int cell = shift; cell < cells; ++cell) sums[cell] += runs[cell - shift];
        for (int cell = shift; shift > 0 && cell < cells; ++cell) sums[cell - shift] += runs[cell];
    }
}

// Links are nearly equal in length, so a plain queue seldom meets a cell twice and beats a heap.
void grid_explore(struct grid* grid, int start, double limit, int directions, const double* gains) {
    const int columns = grid->columns, cells = grid->rows * columns;
    const int offsets[8] = {1, columns, -1, -columns, columns + 1, columns - 1, -columns - 1, -columns + 1};
    for (int cell = 0; cell < cells; ++cell) grid->distances[cell] = INFINITY;
    grid->distances[start] = grid->earnings[start] = 0;
    grid->queue[0] = start;
    for (int head = 0, waiting = 1; waiting > 0; head = head + 1 < cells ? head + 1 : 0, --waiting) {
        const int cell = grid->queue[head];
        grid->is_queued[cell] = 0;
        for (int direction = 0; direction < directions; ++direction) {
            const double link = grid->links[8 * cell + direction], distance = grid->distances[cell] + link;
            const int next = cell + offsets[direction];
            if (link == INFINITY || distance > limit || distance > grid->distances[next] + SAME_LENGTH)
                continue;
            // A long link leads round a wall, past ground that is not this cell's.
            const double earned = grid->earnings[cell] + (gains ? gains[next] * (link < 2 ? link : 1) : 0);
            const int is_shorter = distance < grid->distances[next] - SAME_LENGTH;
            if (!is_shorter && earned <= grid->earnings[next]) continue;
            grid->distances[next] = distance;
            grid->earnings[next] = earned;
            grid->previous[next] = cell;
            if (is_shorter && !grid->is_queued[next]) {
                grid->is_queued[next] = 1;
                const int tail = head + waiting++;
                grid->queue[tail < cells ? tail : tail - cells] = next;
            }
        }
    }
}

int grid_best_way(struct grid* grid, int start, const double* gains, double dwell, int* way) {
    grid_explore(grid, start, INFINITY, 8, gains);
    int aim = start, length = 0;
    double best = gains[start];
    for (int cell = 0; cell < grid->rows * grid->columns; ++cell) {
        const double earned = grid->earnings[cell] + dwell * gains[cell],
                     spent = grid->distances[cell] + dwell;
        if (earned > best * spent) best = earned / spent, aim = cell;
    }
    for (; aim != start; aim = grid->previous[aim]) way[length++] = aim;
    return length;
}

// Gauss-Seidel on the squared Laplacian. A neighbour beyond the edge is the cell itself, which adds nothing.
void grid_smooth(const struct grid* grid, const double* lows, const double* highs, const double* firmness,
                 const double* pull, int sweeps, double* surface, double* bends) {
    const int rows = grid->rows, columns = grid->columns;
    for (int sweep = -1; sweep < sweeps; ++sweep) {
        for (int row = 0, cell = 0; row < rows; ++row) {
            for (int column = 0; column < columns; ++column, ++cell) {
                const int west = cell - (column > 0), east = cell + (column + 1 < columns);
                const int south = cell - (row > 0) * columns, north = cell + (row + 1 < rows) * columns;
                const double was = surface[cell];
                if (sweep < 0) {
                    bends[cell] = surface[west] + surface[east] + surface[south] + surface[north] - 4 * was;
                    continue;
                }
                const double sides = (column > 0) + (column + 1 < columns) + (row > 0) + (row + 1 < rows);
                const double stiffness = sides * (sides + 1 + TENSION) + pull[cell] + 1e-12;
                const double force = (4 + TENSION) * bends[cell] - bends[east] - bends[south] - bends[north] +
                                     pull[cell] * ((lows[cell] + highs[cell]) / 2 - was) - bends[west];
                const double unbound = was + force * (OVER_RELAXATION / stiffness);
                const double floored = unbound > lows[cell] ? unbound : lows[cell];
                const double bound = floored < highs[cell] ? floored : highs[cell];
                const double change = unbound - was + (bound - unbound) * firmness[cell];
                surface[cell] += change;
                bends[cell] -= 4 * change;
                bends[west] += change, bends[east] += change, bends[south] += change, bends[north] += change;
            }
        }
    }
}
