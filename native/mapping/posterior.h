// A Gaussian over weights, conditioned on one linear measurement at a time.
//
// The update is bound by memory, so the covariance is written as seldom as possible: only its lower
// triangle is stored, in the order in which it is read, and rank-1 terms are subtracted a batch at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "clones.h"

namespace fieldswarm {

namespace triangle {

// Strips of kStrip rows, each a run of square blocks that ends with the whole block on the diagonal.
constexpr int kStrip = 4;
constexpr int kBatch = 8;
typedef double Row __attribute__((vector_size(kStrip * sizeof(double)), aligned(8), may_alias));

inline size_t strip_start(size_t strip) { return strip * (strip + 1) / 2 * kStrip * kStrip; }

inline size_t place(int row, int column) {
    if (row < column) std::swap(row, column);
    return strip_start(row / kStrip) + (column / kStrip * kStrip + row % kStrip) * kStrip + column % kStrip;
}

// y += A x. Going backwards every other time meets the strips that are still in the cache first.
CLONED static void multiply(const double* matrix, int strips, const double* x, double* y, bool backwards) {
    const Row* xs = reinterpret_cast<const Row*>(x);
    Row* ys = reinterpret_cast<Row*>(y);
    for (int step = 0; step < strips; ++step) {
        const int strip = backwards ? strips - 1 - step : step;
        const Row* block = reinterpret_cast<const Row*>(matrix + strip_start(strip));
        const Row own = xs[strip];
        Row sums[kStrip] = {};
        for (int j = 0; j < strip; ++j, block += kStrip) {
            for (int r = 0; r < kStrip; ++r) sums[r] += block[r] * xs[j];
            ys[j] += block[0] * own[0] + block[1] * own[1] + block[2] * own[2] + block[3] * own[3];
        }
        for (int r = 0; r < kStrip; ++r) {
            const Row sum = sums[r] + block[r] * own;
            y[strip * kStrip + r] += sum[0] + sum[1] + sum[2] + sum[3];
        }
    }
}

// A -= sum of u u' over a batch of vectors, which are interleaved kStrip entries at a time.
CLONED static void subtract(double* matrix, int strips, const double* batch) {
    Row* block = reinterpret_cast<Row*>(matrix);
    for (int strip = 0; strip < strips; ++strip) {
        double own[kBatch * kStrip];
        std::copy_n(batch + strip * kBatch * kStrip, kBatch * kStrip, own);
        const Row* other = reinterpret_cast<const Row*>(batch);
        for (int j = 0; j <= strip; ++j, block += kStrip, other += kBatch) {
            Row rows[kStrip] = {block[0], block[1], block[2], block[3]};
            for (int k = 0; k < kBatch; ++k)
                for (int r = 0; r < kStrip; ++r) rows[r] -= other[k] * own[k * kStrip + r];
            for (int r = 0; r < kStrip; ++r) block[r] = rows[r];
        }
    }
}

// y -= sum of u (u . x) over a batch.
CLONED static void correct(const double* batch, int strips, const double* x, double* y) {
    const Row* vectors = reinterpret_cast<const Row*>(batch);
    Row sums[kBatch] = {};
    for (int j = 0; j < strips; ++j)
        for (int k = 0; k < kBatch; ++k)
            sums[k] += vectors[j * kBatch + k] * reinterpret_cast<const Row*>(x)[j];
    double dots[kBatch];
    for (int k = 0; k < kBatch; ++k) dots[k] = sums[k][0] + sums[k][1] + sums[k][2] + sums[k][3];
    for (int j = 0; j < strips; ++j)
        for (int k = 0; k < kBatch; ++k) reinterpret_cast<Row*>(y)[j] -= vectors[j * kBatch + k] * dots[k];
}

}  // namespace triangle

class Posterior {
  public:
    // `covariance` is a full symmetric matrix of `size` rows.
    Posterior(int size, const double* mean, const double* covariance)
        : size_(size),
          strips_((size + triangle::kStrip - 1) / triangle::kStrip),
          mean_(mean, mean + size),
          variances_(size),
          matrix_(triangle::strip_start(strips_)),
          row_(strips_ * triangle::kStrip),
          gain_(row_.size()),
          batch_(row_.size() * triangle::kBatch) {
        using triangle::kStrip;
        double* entry = matrix_.data();
        for (int top = 0; top < size; top += kStrip)
            for (int left = 0; left <= top; left += kStrip)
                for (int i = top; i < top + kStrip; ++i)
                    for (int j = left; j < left + kStrip; ++j)
                        *entry++ = i < size && j < size ? covariance[size_t(i) * size + j] : 0;
        for (int i = 0; i < size; ++i) variances_[i] = covariance[size_t(i) * size + i];
    }

    int size() const { return size_; }
    const std::vector<double>& mean() const { return mean_; }
    const std::vector<double>& variances() const { return variances_; }

    // The last update lowered the covariance by gain gain'. It has at least size() entries.
    const std::vector<double>& gain() const { return gain_; }

    // Conditions on value = row . weights + noise.
    void update(const double* row, double value, double noise_variance) {
        using triangle::place;
        std::copy_n(row, size_, row_.begin());
        std::fill(gain_.begin(), gain_.end(), 0.0);
        if (std::count(row, row + size_, 0.0) > size_ - size_ / kSparseBelow) {
            for (int j = 0; j < size_; ++j)
                if (row[j] != 0)
                    for (int i = 0; i < size_; ++i) gain_[i] += matrix_[place(i, j)] * row[j];
        } else {
            triangle::multiply(matrix_.data(), strips_, row_.data(), gain_.data(), waiting_ % 2 == 0);
        }
        triangle::correct(batch_.data(), strips_, row_.data(), gain_.data());
        absorb(value, noise_variance);
    }

    // Writes the full symmetric matrix.
    void covariance(double* out) {
        flush();
        for (int i = 0; i < size_; ++i)
            for (int j = 0; j < size_; ++j) out[size_t(i) * size_ + j] = matrix_[triangle::place(i, j)];
    }

  private:
    static constexpr int kSparseBelow = 32;  // picking columns beats a full pass below one entry in this many

    void absorb(double value, double noise_variance) {
        using triangle::kBatch, triangle::kStrip;
        double expected = 0, variance = 0;
        for (int i = 0; i < size_; ++i) {
            expected += row_[i] * mean_[i];
            variance += row_[i] * gain_[i];
        }
        const double scale = 1 / std::sqrt(std::max(variance, 0.0) + noise_variance);
        const double surprise = (value - expected) * scale;
        for (int i = 0; i < size_; ++i) {
            const double gain = gain_[i] *= scale;
            mean_[i] += gain * surprise;
            variances_[i] -= gain * gain;
            batch_[(i / kStrip * kBatch + waiting_) * kStrip + i % kStrip] = gain;
        }
        if (++waiting_ == kBatch) flush();
    }

    void flush() {
        triangle::subtract(matrix_.data(), strips_, batch_.data());
        std::fill(batch_.begin(), batch_.end(), 0.0);
        waiting_ = 0;
    }

    int size_, strips_, waiting_ = 0;
    std::vector<double> mean_, variances_, matrix_, row_, gain_, batch_;
};

}  // namespace fieldswarm
