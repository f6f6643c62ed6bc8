#include "triangle.h"

#include <string.h>

#include "clones.h"

enum { BLOCK = TRIANGLE_BLOCK, BATCH = 8 };

#define UNROLLED(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

#define LANES 8
#define NAMED(name) name##_wide
#include "loops.h"

#ifdef __x86_64__
#define LANES 4
#else
#define LANES 2
#endif
#define NAMED(name) name##_narrow
#include "loops.h"

// The memory holds this, the diagonal, the waiting terms' vectors a block of each in turn, and the strips.
struct head {
    double factors[BATCH];
    int waiting;
};
enum { HEAD = BATCH + BLOCK };

static int blocks(int size) { return (size + BLOCK - 1) / BLOCK; }
static long strip_start(long strip) { return strip * (strip + 1) / 2 * BLOCK * BLOCK; }
static long before_strips(int capacity) { return HEAD + (1L + BATCH) * blocks(capacity) * BLOCK; }

static struct head* head_of(struct triangle matrix) { return (struct head*)matrix.memory; }
static double* diagonal_of(struct triangle matrix) { return matrix.memory + HEAD; }
static double* batch_of(struct triangle matrix, int block) {
    return diagonal_of(matrix) + (blocks(matrix.capacity) + block * BATCH) * BLOCK;
}
static double* strip_of(struct triangle matrix, int strip) {
    return matrix.memory + before_strips(matrix.capacity) + strip_start(strip);
}
static double* entry(struct triangle matrix, unsigned row, unsigned column) {
    return strip_of(matrix, row / BLOCK) + (column / BLOCK * BLOCK + row % BLOCK) * BLOCK + column % BLOCK;
}

long triangle_entries(int capacity) { return before_strips(capacity) + strip_start(blocks(capacity)); }

const double* triangle_diagonal(struct triangle matrix) { return diagonal_of(matrix); }

void triangle_fill(struct triangle matrix, const double* rows) {
    for (int row = 0; row < matrix.size; ++row, rows += matrix.size) {
        diagonal_of(matrix)[row] = rows[row];
        for (int column = 0; column < matrix.size && column / BLOCK <= row / BLOCK; ++column)
            *entry(matrix, row, column) = rows[column];
    }
}

void triangle_clear_line(struct triangle matrix, int line) {
    for (int other = 0; other < matrix.size; ++other) {
        if (other / BLOCK <= line / BLOCK) *entry(matrix, line, other) = 0;
        if (other / BLOCK >= line / BLOCK) *entry(matrix, other, line) = 0;
    }
    for (int term = 0; term < BATCH; ++term) batch_of(matrix, line / BLOCK)[term * BLOCK + line % BLOCK] = 0;
    diagonal_of(matrix)[line] = 0;
}

CLONED void triangle_add(struct triangle matrix, double factor, const double* restrict u) {
    struct head* head = head_of(matrix);
    double* restrict diagonal = diagonal_of(matrix);
    for (int at = 0; at < matrix.size; ++at) diagonal[at] += factor * u[at] * u[at];
    for (int block = 0; block < blocks(matrix.size); ++block)
        memcpy(batch_of(matrix, block) + head->waiting * BLOCK, u + block * BLOCK, BLOCK * sizeof *u);
    head->factors[head->waiting] = factor;
    if (++head->waiting < BATCH) return;
    head->waiting = 0;
    for (int strip = 0; strip < blocks(matrix.size); ++strip) {
        double own[BATCH * BLOCK];
        for (int at = 0; at < BATCH * BLOCK; ++at)
            own[at] = head->factors[at / BLOCK] * batch_of(matrix, strip)[at];
        if (HAS_WIDE_VECTORS) {
            add_to_strip_wide(strip_of(matrix, strip), strip, own, batch_of(matrix, 0));
        } else {
            add_to_strip_narrow(strip_of(matrix, strip), strip, own, batch_of(matrix, 0));
        }
    }
}

// y += factor times a waiting term's vector
static INLINED void add_term(struct triangle matrix, int term, double factor, double* restrict y) {
    const double* u = batch_of(matrix, 0) + term * BLOCK;
    for (int block = 0; block < blocks(matrix.size); ++block, u += BATCH * BLOCK, y += BLOCK)
#pragma omp simd
        for (int lane = 0; lane < BLOCK; ++lane) y[lane] += factor * u[lane];
}

CLONED void triangle_multiply(struct triangle matrix, int backwards, const double* x, double* y) {
    const int strips = blocks(matrix.size);
    memset(y, 0, strips * BLOCK * sizeof *y);
    for (int term = 0; term < head_of(matrix)->waiting; ++term) {
        double sums[BLOCK] = {0}, sum = 0;
        for (int block = 0; block < strips; ++block) {
            const double *u = batch_of(matrix, block) + term * BLOCK, *part = x + block * BLOCK;
#pragma omp simd
            for (int lane = 0; lane < BLOCK; ++lane) sums[lane] += u[lane] * part[lane];
        }
        for (int lane = 0; lane < BLOCK; ++lane) sum += sums[lane];
        add_term(matrix, term, head_of(matrix)->factors[term] * sum, y);
    }
    for (int turn = 0; turn < strips; ++turn) {
        const int strip = backwards ? strips - 1 - turn : turn;
        if (HAS_WIDE_VECTORS) {
            multiply_strip_wide(strip_of(matrix, strip), strip, x, y);
        } else {
            multiply_strip_narrow(strip_of(matrix, strip), strip, x, y);
        }
    }
}

CLONED void triangle_line(struct triangle matrix, int line, double* out) {
    for (int other = 0; other < blocks(matrix.size) * BLOCK; ++other)
        out[other] = other < line ? *entry(matrix, line, other) : *entry(matrix, other, line);
    const double* own = batch_of(matrix, line / BLOCK) + line % BLOCK;
    for (int term = 0; term < head_of(matrix)->waiting; ++term)
        add_term(matrix, term, head_of(matrix)->factors[term] * own[term * BLOCK], out);
}
