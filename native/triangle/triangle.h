// A symmetric matrix under rank-1 updates, for the mapping posterior and the patrol's KRLS.
//
// That work is bound by memory, so the matrix is touched as seldom as possible: only its lower triangle is
// stored, as 8 x 8 blocks in reading order, and rank-1 terms wait to be added a batch at a time.
// Vectors are padded with zeros to whole blocks.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum { TRIANGLE_BLOCK = 8 };

struct triangle {
    double* memory;  // the caller's: triangle_entries(capacity) zeros at first, best aligned to 64 bytes
    int capacity;
    int size;  // may grow, with zeros in the new lines
};

long triangle_entries(int capacity);
// Copies a full matrix into a new triangle.
void triangle_fill(struct triangle matrix, const double* rows);
const double* triangle_diagonal(struct triangle matrix);
void triangle_clear_line(struct triangle matrix, int line);
// matrix += factor u u'
void triangle_add(struct triangle matrix, double factor, const double* u);
// y = matrix x. Going `backwards` every other time meets first what is still in the cache.
void triangle_multiply(struct triangle matrix, int backwards, const double* x, double* y);
void triangle_line(struct triangle matrix, int line, double* out);

#ifdef __cplusplus
}
#endif
