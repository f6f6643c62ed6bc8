// The two passes over a triangle. triangle.c includes this once for each width of vector register, with LANES
// and NAMED defined: a compiler keeps vectors that are wider than its registers in memory.

#define PARTS (BLOCK / LANES)
typedef double NAMED(lanes) __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));
#define lanes NAMED(lanes)

// y += the strip, and its mirror image, times x
static INLINED void NAMED(multiply_strip)(const double* entries, int strip, const double* restrict x,
                                          double* restrict y) {
    const lanes* block = (const lanes*)entries;
    const double* own = x + strip * BLOCK;
    lanes sums[BLOCK] = {{0}};
    for (int left = 0; left < strip * BLOCK; left += BLOCK, block += BLOCK * PARTS) {
        lanes across[PARTS], mirrored[PARTS];
        UNROLLED(part, PARTS) across[part] = ((const lanes*)(x + left))[part];
        UNROLLED(part, PARTS) mirrored[part] = ((lanes*)(y + left))[part];
        UNROLLED(row, BLOCK) UNROLLED(part, PARTS) {
            const lanes entry =
                *(const volatile lanes*)&block[row * PARTS + part];  // so that it is read once
            sums[row] += entry * across[part];
            mirrored[part] += entry * own[row];
        }
        UNROLLED(part, PARTS)((lanes*)(y + left))[part] = mirrored[part];
    }
    // The block on the diagonal is stored whole, so it has no mirror image.
    UNROLLED(row, BLOCK) {
        UNROLLED(part, PARTS) sums[row] += block[row * PARTS + part] * ((const lanes*)own)[part];
        double sum = 0;
        UNROLLED(lane, LANES) sum += sums[row][lane];
        y[strip * BLOCK + row] += sum;
    }
}

// strip += the sum over a batch of own[term] times batch[term]'
static INLINED void NAMED(add_to_strip)(double* entries, int strip, const double* own, const double* batch) {
    enum { ROWS = PARTS == 1 ? BLOCK : BLOCK / 2 };  // that fit the registers
    lanes* rows = (lanes*)entries;
    const lanes* across = (const lanes*)batch;
    for (int column = 0; column <= strip; ++column, across += BATCH * PARTS)
        for (int top = 0; top < BLOCK; top += ROWS, rows += ROWS * PARTS) {
            lanes kept[ROWS * PARTS];
            UNROLLED(at, ROWS * PARTS) kept[at] = rows[at];
#pragma GCC unroll 1
            for (int term = 0; term < BATCH; ++term) UNROLLED(at, ROWS * PARTS)
            kept[at] += own[term * BLOCK + top + at / PARTS] * across[term * PARTS + at % PARTS];
            UNROLLED(at, ROWS * PARTS) rows[at] = kept[at];
        }
}

#undef lanes
#undef PARTS
#undef NAMED
#undef LANES
