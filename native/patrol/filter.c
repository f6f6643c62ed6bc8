// KRLS as a Gaussian process on a dictionary of samples (Csato and Opper, 2002): the mean is k'weights and
// the variance 1 - k'Rk. A sample that is not stored still counts, through its projection on those that are.
#include <math.h>
#include <string.h>

#include "clones.h"
#include "patrol.h"
#include "triangle/triangle.h"

// Bounds the condition of K, whose inverse is updated for ever and never recomputed.
static const double JITTER = 1e-5;
// A newcomer must be this much more novel than the sample that it replaces, so that swaps stay rare.
static const double SWAP_MARGIN = 2;

enum { BLOCK = TRIANGLE_BLOCK };

static struct triangle reduction_of(const struct filter* filter) {
    return (struct triangle){filter->reduction, filter->slots, filter->used};
}

static struct triangle inverse_of(const struct filter* filter) {
    return (struct triangle){filter->inverse, filter->slots, filter->used};
}

CLONED static double dot(const double* a, const double* b, int size) {
    double sums[BLOCK] = {0}, total = 0;
    for (int i = 0; i < size; i += BLOCK) {
        for (int lane = 0; lane < BLOCK; ++lane) sums[lane] += a[i + lane] * b[i + lane];
    }
    for (int lane = 0; lane < BLOCK; ++lane) total += sums[lane];
    return total;
}

static double* coordinates(const struct filter* filter, int axis) {
    return filter->centres + (long)axis * filter->slots;
}

static void store(struct filter* filter, int slot, const double* input) {
    for (int axis = 0; axis < filter->dimensions; ++axis) coordinates(filter, axis)[slot] = input[axis];
}

static int is_over_budget(const struct filter* filter) {
    return filter->kind == FILTER_BUDGET && filter->used == filter->slots;
}

// exp(-squared / 2) to 1e-13, as the 256th power of a Taylor series, which the compiler can vectorise.
// Far kernels are zero, since denormal products are slow.
static inline double gaussian(double squared) {
    const double x = squared < 100 ? squared / -512 : 0;
    double sum = 1;
#pragma GCC unroll 10
    for (int order = 10; order > 0; --order) sum = 1 + sum * (x * (1.0 / order));
#pragma GCC unroll 8
    for (int squaring = 0; squaring < 8; ++squaring) sum *= sum;
    return squared < 100 ? sum : 0;
}

// Fills `kernels`, and returns the mean. The input's entries are `stride` apart.
CLONED static double evaluate(struct filter* filter, const double* input, long stride) {
    const int used = filter->used;
    double* restrict kernels = filter->kernels;
    memset(kernels, 0, used * sizeof *kernels);
    for (int axis = 0; axis < filter->dimensions; ++axis) {
        const double *centres = coordinates(filter, axis), own = input[axis * stride];
        for (int slot = 0; slot < used; ++slot)
            kernels[slot] += (centres[slot] - own) * (centres[slot] - own);
    }
    for (int slot = 0; slot < used; ++slot) kernels[slot] = gaussian(kernels[slot]);
    if (is_over_budget(filter)) kernels[filter->spare] = 0;
    return dot(kernels, filter->weights, filter->used);
}

static int nearest_slot(const struct filter* filter) {
    int nearest = 0;
    for (int slot = 1; slot < filter->used; ++slot) {
        if (filter->kernels[slot] > filter->kernels[nearest]) nearest = slot;
    }
    return nearest;
}

// For the input last evaluated. KRLS leaves Rk in `gain`.
static double variance(struct filter* filter) {
    if (filter->kind == FILTER_KLMS) return 1 - pow(filter->kernels[nearest_slot(filter)], 2);
    triangle_multiply(reduction_of(filter), filter->backwards, filter->kernels, filter->gain);
    filter->backwards = !filter->backwards;
    return fmax(1 - dot(filter->kernels, filter->gain, filter->used), 0);
}

// Fills `projection` for the input last evaluated, and returns its novelty: the variance that is left over.
static double project(struct filter* filter, int backwards) {
    triangle_multiply(inverse_of(filter), backwards, filter->kernels, filter->projection);
    return fmax(1 + JITTER - dot(filter->kernels, filter->projection, filter->used), JITTER);
}

static void klms_update(struct filter* filter, const double* input, double value) {
    const double miss = value - evaluate(filter, input, 1);
    if (filter->used > 0 && variance(filter) < filter->threshold) {
        filter->weights[nearest_slot(filter)] += filter->step_size * miss;
        return;
    }
    int slot = filter->used;
    if (slot == filter->slots) {
        // The oldest centre hands its weight to its nearest neighbour.
        slot = filter->spare;
        filter->spare = (slot + 1) % filter->slots;
        evaluate(filter, filter->centres + slot, filter->slots);
        filter->kernels[slot] = 0;
        const int heir = nearest_slot(filter);
        filter->weights[heir] += filter->kernels[heir] * filter->weights[slot];
    } else {
        ++filter->used;
    }
    store(filter, slot, input);
    filter->weights[slot] = filter->step_size * miss;
}

// The stored sample that the others stand in for best, apart from `exempt`.
static int least_novel(const struct filter* filter, const double* input, int exempt, double* novelty) {
    int weakest = 0;
    double most = 0;
    const double* diagonal = triangle_diagonal(inverse_of(filter));
    for (int slot = 0; slot < filter->used; ++slot) {
        double redundancy = diagonal[slot];
        if (filter->fading_input >= 0) {
            // A sample a bandwidth old counts for next to nothing.
            const double age = input[filter->fading_input] - coordinates(filter, filter->fading_input)[slot];
            const double fading = 1 + age * age * 4;
            redundancy *= fading * fading * fading * fading;
        }
        if (slot != exempt && redundancy > most) most = redundancy, weakest = slot;
    }
    *novelty = 1 / most;
    return weakest;
}

// Projects a stored sample on the others, and empties its slot.
static void forget(struct filter* filter, int slot) {
    const struct triangle inverse = inverse_of(filter), reduction = reduction_of(filter);
    double *projection = filter->projection, *own = filter->gain;
    triangle_line(inverse, slot, projection);
    triangle_line(reduction, slot, own);
    const double pivot = projection[slot], corner = own[slot], weight = filter->weights[slot];
    for (int other = 0; other < filter->used; ++other) {
        projection[other] /= pivot;
        filter->weights[other] -= weight * projection[other];
    }
    triangle_add(inverse, -pivot, projection);
    // R += c pp' - pr' - rp', as two symmetric terms.
    if (corner > 0) {
        triangle_add(reduction, -1 / corner, own);
        for (int other = 0; other < filter->used; ++other) own[other] -= corner * projection[other];
        triangle_add(reduction, 1 / corner, own);
    }
    triangle_clear_line(inverse, slot);
    triangle_clear_line(reduction, slot);
    filter->weights[slot] = 0;
    filter->spare = slot;
}

static int is_worth_storing(const struct filter* filter, const double* input, double novelty) {
    if (filter->kind == FILTER_THRESHOLD) return novelty > filter->threshold && filter->used < filter->slots;
    if (!is_over_budget(filter)) return 1;
    double weakest;
    least_novel(filter, input, filter->spare, &weakest);
    return novelty > SWAP_MARGIN * weakest;
}

CLONED static void krls_update(struct filter* filter, const double* input, double value) {
    const int is_sparse = filter->kind != FILTER_EXACT;
    const double miss = value - evaluate(filter, input, 1);
    // The two matrices are read there and back again, so that half of each update finds its data in the
    // cache.
    const int backwards = filter->backwards;
    double novelty = is_sparse && backwards ? project(filter, backwards) : 0;
    const double precision = 1 / (filter->regulariser + variance(filter) + is_sparse * JITTER);
    if (is_sparse && !backwards) novelty = project(filter, backwards);
    const int stores = !is_sparse || is_worth_storing(filter, input, novelty);
    int slot = -1;
    if (stores) {
        slot = is_over_budget(filter) ? filter->spare : filter->used++;
        store(filter, slot, input);
        filter->gain[slot] = filter->projection[slot] = -1;
        if (is_sparse) triangle_add(inverse_of(filter), 1 / novelty, filter->projection);
    }
    double* step = filter->gain;
    for (int other = 0; other < filter->used; ++other) {
        step[other] = (stores ? 0 : filter->projection[other]) - step[other];
        filter->weights[other] += step[other] * (miss * precision);
    }
    triangle_add(reduction_of(filter), precision, step);
    if (stores && is_over_budget(filter)) forget(filter, least_novel(filter, input, -1, &novelty));
}

int filter_update(struct filter* filter, const double* inputs, const double* values, int count) {
    for (int sample = 0; sample < count; ++sample, inputs += filter->dimensions) {
        if (filter->kind == FILTER_EXACT && filter->used == filter->slots) return sample;
        (filter->kind == FILTER_KLMS ? klms_update : krls_update)(filter, inputs, values[sample]);
    }
    return count;
}

void filter_predict(struct filter* filter, const double* inputs, int count, double* means,
                    double* variances) {
    for (int point = 0; point < count; ++point, inputs += filter->dimensions) {
        means[point] = evaluate(filter, inputs, 1);
        variances[point] = variance(filter);
    }
}
