// The patrol's native core. It never allocates: the caller owns every array that these structs point to.
// cffi parses this file, so it holds plain declarations only.
#pragma once

// ---- Kernel adaptive filters, with the kernel exp(-|a - b|^2 / 2) ----

enum filter_kind {
    FILTER_KLMS,
    FILTER_EXACT,      // KRLS on every sample, until the slots are used up
    FILTER_THRESHOLD,  // KRLS that stores a sample only if its novelty passes a threshold
    FILTER_BUDGET      // KRLS that keeps the most novel samples, with one slot to spare
};

struct filter {
    enum filter_kind kind;
    int dimensions;
    int slots;         // each vector has this many entries, rounded up to a multiple of 8
    int fading_input;  // the input that is time, or -1: a budget gives up samples from long ago
    double regulariser, threshold, step_size;
    double* centres;  // one row for each dimension
    double *weights, *kernels, *projection, *gain;
    double *reduction, *inverse;  // triangles: what the samples take off the prior variance, and K^-1
    // The rest starts at zero.
    int used;
    int spare;  // a budget's empty slot once it is full; KLMS's oldest
    int backwards;
};

long triangle_entries(int capacity);
// Returns how many samples it learnt, which is fewer than `count` only when an exact filter is full.
int filter_update(struct filter* filter, const double* inputs, const double* values, int count);
void filter_predict(struct filter* filter, const double* inputs, int count, double* means, double* variances);

// ---- The cells of a patrol, numbered row by row ----

struct grid {
    int rows, columns;
    int reach;            // of the Manhattan footprint
    const double* links;  // the way to each neighbour in cells, or infinity: E, N, W, S, NE, NW, SW, SE
    // Working space, one entry for each cell.
    double *distances, *earnings;
    int *previous, *queue, *is_queued;
};

void grid_watch(const struct grid* grid, int cell, double* counts);
void grid_footprint_sums(struct grid* grid, const double* weights, double* sums);
// Fills `distances` as far as `limit`, over 4 or 8 directions. Of equal ways it takes that with the most
// gain.
void grid_explore(struct grid* grid, int start, double limit, int directions, const double* gains);
// The way that earns most per cell driven, if the robot stays at its end for as long as `dwell` cells take.
// Writes it backwards, without the start, and returns its length.
int grid_best_way(struct grid* grid, int start, const double* gains, double dwell, int* way);
// Sweeps towards the least bent surface that keeps within each cell's bounds, as firmly as `firmness` says,
// and is drawn to their middle by `pull`. `bends` is working space.
void grid_smooth(const struct grid* grid, const double* lows, const double* highs, const double* firmness,
                 const double* pull, int sweeps, double* surface, double* bends);

// ---- The coverage loop: Algorithm 1 of Jorgensen, as one robot runs it ----

enum reward { REWARD_DIRECT, REWARD_CANTELLI, REWARD_BANDIT };
enum move { MOVE_ARGMAX, MOVE_CENTROID };

struct coverage {
    struct grid* grid;
    struct filter* filter;  // on (x, y, T, time)
    const double* counts;   // how often each cell has been watched
    enum reward reward;
    enum move move;
    double bandwidth, range;  // in cells
    double window, patience;  // in steps
};

// Takes one step of one robot, whose steps without a move `idle` counts. `event` is the nearest one, or NaN.
// Returns whether that robot is due to move.
int coverage_observe(struct coverage* coverage, int cell, double step, double event, int* idle);
double coverage_reward(const struct coverage* coverage, double mean, double variance, double step,
                       double count);
// The cell to move to: a neighbour of `cell`, or itself.
int coverage_move(struct coverage* coverage, int cell, const int* peers, int peer_count, double step);
