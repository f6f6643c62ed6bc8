#include "triangle.h"

#include <string.h>

#include "clones.h"
#include "patrol.h"

// Half a block's row: wider vectors would not fit the registers of most processors.
enum { LANES = 4 };
typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));

static long strip_start(long strip) { return strip * (strip + 1) / 2 * BLOCK * BLOCK; }

// A strip is stored as runs of LANES columns, each with all its rows.
static long place(int row, int column) {
    return strip_start(row / BLOCK) + (column / LANES * BLOCK + row % BLOCK) * LANES + column % LANES;
}

long triangle_entries(int size) { return strip_start((size + BLOCK - 1) / BLOCK); }

double triangle_at(const double* matrix, int row, int column) {
    return matrix[row >= column ? place(row, column) : place(column, row)];
}

void triangle_clear_line(double* matrix, int size, int line) {
    for (int other = 0; other < size; ++other) {
        if (other / BLOCK <= line / BLOCK) matrix[place(line, other)] = 0;
        if (other / BLOCK >= line / BLOCK) matrix[place(other, line)] = 0;
    }
}

CLONED void triangle_add(double* matrix, int size, double factor, const double* u) {
    lanes* entries = (lanes*)matrix;
    for (int top = 0; top < size; top += BLOCK) {
        double own[BLOCK];
        for (int row = 0; row < BLOCK; ++row) own[row] = factor * u[top + row];
        for (int left = 0; left < top + BLOCK; left += LANES, entries += BLOCK) {
            const lanes across = *(const lanes*)(u + left);
            for (int row = 0; row < BLOCK; ++row) entries[row] += own[row] * across;
        }
    }
}

__attribute__((always_inline)) static inline void multiply(double* matrix, int size, int backwards, int adds,
                                                           const double* u, const double* x, double* y) {
    const int strips = (size + BLOCK - 1) / BLOCK;
    memset(y, 0, strips * BLOCK * sizeof *y);
    for (int turn = 0; turn < strips; ++turn) {
        const int strip = backwards ? strips - 1 - turn : turn, top = strip * BLOCK;
        lanes* entries = (lanes*)(matrix + strip_start(strip));
        double own_u[BLOCK], own_x[BLOCK], own_y[BLOCK];
        lanes sums[BLOCK];
        for (int row = 0; row < BLOCK; ++row) {
            own_u[row] = u[top + row];
            own_x[row] = x[top + row];
            own_y[row] = y[top + row];
            sums[row] = (lanes){0};
        }
        for (int left = 0; left < top + BLOCK; left += LANES, entries += BLOCK) {
            const lanes across_u = *(const lanes*)(u + left), across_x = *(const lanes*)(x + left);
            lanes mirrored[2] = {*(lanes*)(y + left), {0}};
#pragma GCC unroll 8
            for (int row = 0; row < BLOCK; ++row) {
                lanes entry = entries[row];
                if (adds) entries[row] = entry += own_u[row] * across_u;
                sums[row] += entry * across_x;
                mirrored[row % 2] += entry * own_x[row];
            }
            *(lanes*)(y + left) = mirrored[0] + mirrored[1];
        }
        // The diagonal block is stored whole, so this rightly overwrites what was mirrored from it.
        for (int row = 0; row < BLOCK; ++row)
            y[top + row] = own_y[row] + sums[row][0] + sums[row][1] + sums[row][2] + sums[row][3];
    }
}

CLONED void triangle_multiply(double* matrix, int size, int backwards, const double* u, const double* x,
                              double* y) {
    if (u) {
        multiply(matrix, size, backwards, 1, u, x, y);
    } else {
        multiply(matrix, size, backwards, 0, x, x, y);
    }
}
