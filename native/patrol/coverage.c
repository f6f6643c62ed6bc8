#include <math.h>

#include "patrol.h"

enum { INPUTS = 4 };

static void describe(const struct coverage* coverage, int cell, double step, double input[INPUTS]) {
    input[0] = cell % coverage->grid->columns;
    input[1] = cell / coverage->grid->columns;
    input[2] = coverage->counts[cell] / step;
    input[3] = step / coverage->window;
    for (int axis = 0; axis < INPUTS; ++axis) input[axis] /= coverage->bandwidth;
}

static double squared_gap(const struct grid* grid, int cell, double column, double row) {
    const double across = cell % grid->columns - column, up = cell / grid->columns - row;
    return across * across + up * up;
}

static double squared_distance(const struct grid* grid, int cell, int other) {
    return squared_gap(grid, cell, other % grid->columns, other / grid->columns);
}

int coverage_observe(struct coverage* coverage, int cell, double step, double event, int* idle) {
    if (isnan(event) && ++*idle < coverage->patience) return 0;
    const double value = isnan(event) ? coverage->patience : event;
    double input[INPUTS];
    describe(coverage, cell, step, input);
    filter_update(coverage->filter, input, &value, 1);
    *idle = 0;
    return 1;
}

double coverage_reward(const struct coverage* coverage, double mean, double variance, double step,
                       double count) {
    const double r = 1 + variance, margin = coverage->patience - mean;
    const double doubt = r * log(step) / fmax(count, 1);
    switch (coverage->reward) {
        case REWARD_DIRECT:
            return exp(-mean);
        case REWARD_CANTELLI:
            return margin * margin / (r * r + margin * margin);
        default:
            return -mean + sqrt(2 * doubt) + 3 * doubt;
    }
}

// Leaves a finite distance, and a reward in `earnings`, on the robot's range-limited Voronoi cell alone.
static void survey(struct coverage* coverage, int cell, const int* peers, int peer_count, double step) {
    struct grid* grid = coverage->grid;
    grid_explore(grid, cell, coverage->range, 4, 0);
    for (int other = 0; other < grid->rows * grid->columns; ++other) {
        if (grid->distances[other] == INFINITY) continue;
        for (int peer = 0; peer < peer_count; ++peer) {
            if (squared_distance(grid, other, peers[peer]) < squared_distance(grid, other, cell)) {
                grid->distances[other] = INFINITY;
            }
        }
        if (grid->distances[other] == INFINITY) continue;
        double input[INPUTS], mean, variance;
        describe(coverage, other, step, input);
        filter_predict(coverage->filter, input, 1, &mean, &variance);
        grid->earnings[other] = coverage_reward(coverage, mean, variance, step, coverage->counts[other]);
    }
}

// Replaces each reward by closeness to the centroid. Rewards may be negative, so mass is what exceeds the
// least.
static void prefer_centroid(struct grid* grid) {
    const int cells = grid->rows * grid->columns;
    double least = INFINITY, mass = 0, column = 0, row = 0;
    for (int cell = 0; cell < cells; ++cell) {
        if (grid->distances[cell] < INFINITY) least = fmin(least, grid->earnings[cell]);
    }
    for (int cell = 0; cell < cells; ++cell) {
        if (grid->distances[cell] == INFINITY) continue;
        const double weight = grid->earnings[cell] - least + 1e-300;
        mass += weight, column += weight * (cell % grid->columns), row += weight * (cell / grid->columns);
    }
    for (int cell = 0; cell < cells; ++cell) {
        if (grid->distances[cell] < INFINITY)
            grid->earnings[cell] = -squared_gap(grid, cell, column / mass, row / mass);
    }
}

// Of the neighbours on a shortest way, the one nearest to the aim as the crow flies.
static int step_towards(struct coverage* coverage, int cell, int aim) {
    struct grid* grid = coverage->grid;
    const int offsets[4] = {1, grid->columns, -1, -grid->columns};
    grid_explore(grid, aim, coverage->range, 4, 0);
    int best = cell;
    for (int direction = 0; direction < 4; ++direction) {
        const double link = grid->links[8 * cell + direction];
        const int next = cell + offsets[direction];
        if (link == INFINITY || grid->distances[next] + link > grid->distances[cell] + 1e-6) continue;
        if (best == cell || squared_distance(grid, next, aim) < squared_distance(grid, best, aim))
            best = next;
    }
    return best;
}

int coverage_move(struct coverage* coverage, int cell, const int* peers, int peer_count, double step) {
    struct grid* grid = coverage->grid;
    survey(coverage, cell, peers, peer_count, step);
    if (coverage->move == MOVE_CENTROID) prefer_centroid(grid);
    int aim = cell;
    for (int other = 0; other < grid->rows * grid->columns; ++other) {
        if (grid->distances[other] < INFINITY && grid->earnings[other] > grid->earnings[aim]) aim = other;
    }
    return aim == cell ? cell : step_towards(coverage, cell, aim);
}
