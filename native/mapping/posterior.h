// A Gaussian over weights, conditioned on one linear measurement at a time.
//
// The update is bound by memory, so the covariance is written as seldom as possible: only its lower
// triangle is stored, in the order in which it is read, and rank-1 terms are subtracted a batch at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "clones.h"

namespace fieldswarm {

namespace triangle {

// Strips of rows, each a run of square blocks that ends with the whole block on the diagonal. A block's row
// is one vector register.
inline int widest_strip() {
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
    if (__builtin_cpu_supports("avx512vl")) return 8;
#endif
    return 4;
}
constexpr int kBatch = 8;

struct Narrow {
    typedef double Row __attribute__((vector_size(32), aligned(8), may_alias));
};
struct Wide {
    typedef double Row __attribute__((vector_size(64), aligned(8), may_alias));
};

template <class Width>
struct Kernels {
    typedef typename Width::Row Row;
    static constexpr int kStrip = sizeof(Row) / sizeof(double);

    static const Row* rows(const double* entries) { return reinterpret_cast<const Row*>(entries); }
    static Row* rows(double* entries) { return reinterpret_cast<Row*>(entries); }

    // y += A x. Going backwards every other time meets the strips that are still in the cache first.
    __attribute__((always_inline)) static void multiply(const double* matrix, int strips, const double* x,
                                                        double* y, bool backwards) {
        for (int step = 0; step < strips; ++step) {
            const int strip = backwards ? strips - 1 - step : step;
            const Row* block = rows(matrix) + size_t(strip) * (strip + 1) / 2 * kStrip;
            const double* own = x + strip * kStrip;
            Row sums[kStrip] = {};
            for (int j = 0; j < strip; ++j, block += kStrip) {
                Row mirrored = rows(y)[j];
                for (int r = 0; r < kStrip; ++r) {
                    sums[r] += block[r] * rows(x)[j];
                    mirrored += block[r] * own[r];
                }
                rows(y)[j] = mirrored;
            }
            for (int r = 0; r < kStrip; ++r) {
                const Row sum = sums[r] + block[r] * rows(x)[strip];
                for (int l = 0; l < kStrip; ++l) y[strip * kStrip + r] += sum[l];
            }
        }
    }

    // A -= sum of u u' over a batch of vectors, which are interleaved kStrip entries at a time.
    __attribute__((always_inline)) static void subtract(double* matrix, int strips, const double* batch) {
        Row* block = rows(matrix);
        for (int strip = 0; strip < strips; ++strip) {
            double own[kBatch * kStrip];
            std::copy_n(batch + strip * kBatch * kStrip, kBatch * kStrip, own);
            const Row* other = rows(batch);
            for (int j = 0; j <= strip; ++j, block += kStrip, other += kBatch) {
                Row kept[kStrip];
                for (int r = 0; r < kStrip; ++r) kept[r] = block[r];
                for (int k = 0; k < kBatch; ++k)
                    for (int r = 0; r < kStrip; ++r) kept[r] -= other[k] * own[k * kStrip + r];
                for (int r = 0; r < kStrip; ++r) block[r] = kept[r];
            }
        }
    }

    // y -= sum of u (u . x) over a batch.
    __attribute__((always_inline)) static void correct(const double* batch, int strips, const double* x,
                                                       double* y) {
        Row sums[kBatch] = {};
        for (int j = 0; j < strips; ++j)
            for (int k = 0; k < kBatch; ++k) sums[k] += rows(batch)[j * kBatch + k] * rows(x)[j];
        double dots[kBatch] = {};
        for (int k = 0; k < kBatch; ++k)
            for (int l = 0; l < kStrip; ++l) dots[k] += sums[k][l];
        for (int j = 0; j < strips; ++j)
            for (int k = 0; k < kBatch; ++k) rows(y)[j] -= rows(batch)[j * kBatch + k] * dots[k];
    }
};

CLONED static void multiply(int strip, const double* matrix, int strips, const double* x, double* y,
                            bool backwards) {
    strip == 8 ? Kernels<Wide>::multiply(matrix, strips, x, y, backwards)
               : Kernels<Narrow>::multiply(matrix, strips, x, y, backwards);
}

CLONED static void subtract(int strip, double* matrix, int strips, const double* batch) {
    strip == 8 ? Kernels<Wide>::subtract(matrix, strips, batch)
               : Kernels<Narrow>::subtract(matrix, strips, batch);
}

CLONED static void correct(int strip, const double* batch, int strips, const double* x, double* y) {
    strip == 8 ? Kernels<Wide>::correct(batch, strips, x, y) : Kernels<Narrow>::correct(batch, strips, x, y);
}

// Keeps a block's rows from straddling cache lines. It aligns by hand, because glibc does not reuse a freed
// aligned block for the next of the same size, and the heap would grow with every posterior.
template <class T>
struct OnCacheLines {
    using value_type = T;
    T* allocate(size_t count) {
        char* block = new char[count * sizeof(T) + 64];
        const int shift = 64 - reinterpret_cast<uintptr_t>(block) % 64;
        block[shift - 1] = shift;
        return reinterpret_cast<T*>(block + shift);
    }
    void deallocate(T* entries, size_t) {
        char* aligned = reinterpret_cast<char*>(entries);
        delete[] (aligned - aligned[-1]);
    }
    bool operator==(OnCacheLines) const { return true; }
    bool operator!=(OnCacheLines) const { return false; }
};

}  // namespace triangle

class Posterior {
  public:
    // `covariance` is a full symmetric matrix of `size` rows.
    Posterior(int size, const double* mean, const double* covariance)
        : size_(size),
          strips_((size + strip_ - 1) / strip_),
          mean_(mean, mean + size),
          variances_(size),
          matrix_(strip_start(strips_)),
          row_(strips_ * strip_),
          gain_(row_.size()),
          batch_(row_.size() * triangle::kBatch) {
        double* entry = matrix_.data();
        for (int top = 0; top < size; top += strip_)
            for (int left = 0; left <= top; left += strip_)
                for (int i = top; i < top + strip_; ++i)
                    for (int j = left; j < left + strip_; ++j)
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
        std::copy_n(row, size_, row_.begin());
        std::fill(gain_.begin(), gain_.end(), 0.0);
        if (std::count(row, row + size_, 0.0) > size_ - size_ / kSparseBelow) {
            for (int j = 0; j < size_; ++j)
                if (row[j] != 0)
                    for (int i = 0; i < size_; ++i) gain_[i] += matrix_[place(i, j)] * row[j];
        } else {
            triangle::multiply(strip_, matrix_.data(), strips_, row_.data(), gain_.data(), waiting_ % 2 == 0);
        }
        triangle::correct(strip_, batch_.data(), strips_, row_.data(), gain_.data());
        absorb(value, noise_variance);
    }

    // Writes the full symmetric matrix.
    void covariance(double* out) {
        flush();
        for (int i = 0; i < size_; ++i)
            for (int j = 0; j < size_; ++j) out[size_t(i) * size_ + j] = matrix_[place(i, j)];
    }

  private:
    static constexpr int kSparseBelow = 32;  // picking columns beats a full pass below one entry in this many

    size_t strip_start(size_t strip) const { return strip * (strip + 1) / 2 * strip_ * strip_; }

    size_t place(int row, int column) const {
        if (row < column) std::swap(row, column);
        const int within = strip_ - 1;
        return strip_start(row >> __builtin_ctz(strip_)) + ((column & ~within) + (row & within)) * strip_ +
               (column & within);
    }

    void absorb(double value, double noise_variance) {
        using triangle::kBatch;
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
            batch_[(i & -strip_) * kBatch + waiting_ * strip_ + (i & (strip_ - 1))] = gain;
        }
        if (++waiting_ == kBatch) flush();
    }

    void flush() {
        triangle::subtract(strip_, matrix_.data(), strips_, batch_.data());
        std::fill(batch_.begin(), batch_.end(), 0.0);
        waiting_ = 0;
    }

    int strip_ = triangle::widest_strip();
    int size_, strips_, waiting_ = 0;
    std::vector<double> mean_, variances_;
    std::vector<double, triangle::OnCacheLines<double>> matrix_;
    std::vector<double> row_, gain_, batch_;
};

}  // namespace fieldswarm
