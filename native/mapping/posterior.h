// A Gaussian over weights, conditioned on one linear measurement at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "triangle/triangle.h"

namespace fieldswarm {

class Posterior {
  public:
    // `covariance` is a full symmetric matrix of `size` rows.
    Posterior(int size, const double* mean, const double* covariance)
        : size_(size),
          padded_((size + TRIANGLE_BLOCK - 1) / TRIANGLE_BLOCK * TRIANGLE_BLOCK),
          mean_(mean, mean + size),
          memory_(3 * padded_ + triangle_entries(size) + kCacheLine / sizeof(double)) {
        // Aligned by hand, because glibc does not reuse a freed aligned block for the next of the same size,
        // and the heap would grow with every posterior.
        row_ = memory_.data() + -reinterpret_cast<uintptr_t>(memory_.data()) % kCacheLine / sizeof(double);
        gain_ = row_ + padded_, line_ = gain_ + padded_;
        covariance_ = {line_ + padded_, size, size};
        triangle_fill(covariance_, covariance);
    }
    Posterior(Posterior&&) = default;  // a copy would point into the original

    int size() const { return size_; }
    const double* mean() const { return mean_.data(); }
    const double* variances() const { return triangle_diagonal(covariance_); }
    // The last update lowered the covariance by gain gain'.
    const double* gain() const { return gain_; }

    // Conditions on value = row . weights + noise.
    void update(const double* row, double value, double noise_variance) {
        multiply(row);
        double expected = 0, variance = 0;
#pragma omp simd reduction(+ : expected, variance)
        for (int i = 0; i < size_; ++i) expected += row[i] * mean_[i], variance += row[i] * gain_[i];
        const double scale = 1 / std::sqrt(std::max(variance, 0.0) + noise_variance);
        const double surprise = (value - expected) * scale;
        for (int i = 0; i < size_; ++i) mean_[i] += (gain_[i] *= scale) * surprise;
        triangle_add(covariance_, -1, gain_);
    }

    // Writes the full symmetric matrix.
    void covariance(double* out) {
        for (int i = 0; i < size_; ++i) {
            triangle_line(covariance_, i, line_);
            out = std::copy_n(line_, size_, out);
        }
    }

  private:
    static constexpr int kSparseBelow = 32;  // picking lines beats a full pass below one entry in this many
    static constexpr uintptr_t kCacheLine = 64;

    // gain = covariance row
    void multiply(const double* row) {
        if (std::count(row, row + size_, 0.0) <= size_ - size_ / kSparseBelow) {
            std::copy_n(row, size_, row_);
            return triangle_multiply(covariance_, backwards_ = !backwards_, row_, gain_);
        }
        std::fill_n(gain_, size_, 0.0);
        for (int j = 0; j < size_; ++j) {
            if (row[j] == 0) continue;
            triangle_line(covariance_, j, line_);
            for (int i = 0; i < size_; ++i) gain_[i] += row[j] * line_[i];
        }
    }

    int size_, padded_;
    std::vector<double> mean_, memory_;
    double *row_, *gain_, *line_;
    triangle covariance_;
    bool backwards_ = false;
};

}  // namespace fieldswarm
