// Inlined into CLONED callers, which decide the instruction set.
#pragma once

#include <cstddef>
#include <vector>

namespace paper {

using std::size_t;
using Vector = std::vector<double>;

[[gnu::always_inline]] inline double dot(const double* a, const double* b, int size) {
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
    for (int i = 0; i < size; ++i) sum += a[i] * b[i];
    return sum;
}

[[gnu::always_inline]] inline void add_scaled(double* to, double factor, const double* from, int size) {
#pragma omp simd
    for (int i = 0; i < size; ++i) to[i] += factor * from[i];
}

// A row-major matrix that someone else owns.
struct MatrixView {
    const double* values;
    int rows, columns;
    const double* operator[](int row) const { return values + static_cast<size_t>(row) * columns; }
};

}  // namespace paper
