// Many small regressions at once: a group of sites in each lane.
#include <algorithm>
#include <vector>

#include "covariance.h"

namespace fieldswarm {
namespace {

constexpr int kLanes = 32;
using Row = Lanes<kLanes>;

// sum -= the sum over k of factors[k * stride] * rows[k]
INLINED void eliminate(Row& sum, const Row* factors, int stride, const Row* rows, int count) {
    Row kept = sum;
    for (int k = 0; k < count; ++k)
#pragma GCC unroll 32
        for (int l = 0; l < kLanes; ++l) kept.at[l] -= factors[k * stride].at[l] * rows[k].at[l];
    sum = kept;
}

INLINED void multiply(Row& row, const Row& by) { EACH_LANE(l, kLanes) row.at[l] *= by.at[l]; }

template <bool kWithDerivatives>
struct Groups {
    const int width, last;
    std::vector<Pack<kLanes>> packs;
    std::vector<Row> factor, inverse_pivots;  // Cholesky's, with the pivots' squares on its diagonal
    std::vector<Row> slopes;  // of each covariance in the lower triangle, by each log-parameter

    explicit Groups(int width)
        : width(width),
          last(width - 1),
          packs(width),
          factor(width * width),
          inverse_pivots(width),
          slopes(kWithDerivatives * width * (width + 1) / 2 * kByNoise) {}

    // Spare lanes repeat the last group.
    INLINED void load(Sites sites, const int64_t* groups, int used) {
        constexpr double kAbsentNoise = 1e30;
        for (int i = 0; i < width; ++i)
            for (int l = 0; l < kLanes; ++l) {
                const int64_t* group = groups + std::min(l, used - 1) * width;
                packs[i].set(l, sites, group[group[i] < 0 ? last : i]);
                if (group[i] < 0) packs[i].feature[kNoise].at[l] = kAbsentNoise;
            }
    }

    INLINED void factorise() {
        Row* slope = slopes.data();
        for (int i = 0; i < width; ++i) {
            Row* row = &factor[i * width];
            for (int j = 0; j <= i; ++j, slope += kWithDerivatives * kByNoise)
                covariances<kWithDerivatives>(packs[i], packs[j], row[j], slope);
            for (int j = 0; j <= i; ++j) {
                eliminate(row[j], &factor[j * width], 1, row, j);
                if (j < i) multiply(row[j], inverse_pivots[j]);
            }
            EACH_LANE(l, kLanes) {
                const double pivot = row[i].at[l] + packs[i](kNoise, l);
                row[i].at[l] = pivot > kLeastPivot ? pivot : kLeastPivot;
                inverse_pivots[i].at[l] = 1 / std::sqrt(row[i].at[l]);
            }
        }
    }

    // These solve in place, with the neighbours' part of the factor and with its transpose.
    INLINED void forwards(Row* rows) const {
        for (int j = 0; j < last; ++j) {
            eliminate(rows[j], &factor[j * width], 1, rows, j);
            multiply(rows[j], inverse_pivots[j]);
        }
    }
    INLINED void backwards(Row* rows) const {
        for (int j = last - 1; j >= 0; --j) {
            eliminate(rows[j], &factor[(j + 1) * width + j], width, rows + j + 1, last - 1 - j);
            multiply(rows[j], inverse_pivots[j]);
        }
    }

    // The neighbours' values. Spare lanes get zeros.
    INLINED void gather(const double* values, const int64_t* groups, int used, Row* rows) const {
        for (int j = 0; j < last; ++j)
            for (int l = 0; l < kLanes; ++l) {
                const int64_t member = l < used ? groups[l * width + j] : -1;
                rows[j].at[l] = member < 0 ? 0 : values[member];
            }
    }

    // The neighbours' weights, followed by the variance that is left. It uses up the factor's last row.
    INLINED Row* weights() {
        backwards(&factor[last * width]);
        return &factor[last * width];
    }
};

// A change D of the covariances changes the variance by w'Dw and the mean by -a'Dw, where w is the weights
// followed by -1, and a the neighbours' values over their covariance, followed by 0.
INLINED void differentiate(const Groups<true>& groups, const Row* w, const Row* a, Row* means,
                           Row* variances) {
    const Row* slope = groups.slopes.data();
    for (int i = 0; i < groups.width; ++i) {
        for (int j = 0; j <= i; ++j) {
            const double copies = i == j ? 1 : 2;
            Row in_mean, in_variance;
            EACH_LANE(l, kLanes) {
                in_mean.at[l] = -copies / 2 * (a[i].at[l] * w[j].at[l] + a[j].at[l] * w[i].at[l]);
                in_variance.at[l] = copies * w[i].at[l] * w[j].at[l];
            }
            for (int by = 0; by < kByNoise; ++by, ++slope) EACH_LANE(l, kLanes) {
                    means[by].at[l] += in_mean.at[l] * slope->at[l];
                    variances[by].at[l] += in_variance.at[l] * slope->at[l];
                }
        }
        EACH_LANE(l, kLanes) {
            const double weighted_noise = w[i].at[l] * groups.packs[i](kNoise, l);
            means[kByNoise].at[l] -= a[i].at[l] * weighted_noise;
            variances[kByNoise].at[l] += w[i].at[l] * weighted_noise;
        }
    }
}

}  // namespace

CLONED void regress(Sites sites, const int64_t* members, int64_t rows, int width, double* weights,
                    double* variances) {
    Groups<false> groups(width);
    const int last = width - 1;
    for (int64_t first = 0; first < rows; first += kLanes) {
        const int used = std::min<int64_t>(kLanes, rows - first);
        groups.load(sites, members + first * width, used);
        groups.factorise();
        const Row* found = groups.weights();
        for (int l = 0; l < used; ++l) {
            for (int j = 0; j < last; ++j) weights[(first + l) * last + j] = found[j].at[l];
            variances[first + l] = found[last].at[l];
        }
    }
}

CLONED void linearise(Sites sites, const double* values, const int64_t* members, int64_t rows, int width,
                      double* means, double* variances) {
    Groups<true> groups(width);
    const int last = width - 1;
    std::vector<Row> solved(width);
    for (int64_t first = 0; first < rows; first += kLanes) {
        const int used = std::min<int64_t>(kLanes, rows - first);
        groups.load(sites, members + first * width, used);
        groups.factorise();
        Row* weights = groups.weights();
        Row mean[1 + kDerivatives] = {}, variance[1 + kDerivatives] = {weights[last]};
        groups.gather(values, members + first * width, used, solved.data());
        for (int j = 0; j < last; ++j)
            EACH_LANE(l, kLanes) mean[0].at[l] += weights[j].at[l] * solved[j].at[l];
        groups.forwards(solved.data());
        groups.backwards(solved.data());
        std::fill_n(weights[last].at, kLanes, -1.0);
        differentiate(groups, weights, solved.data(), mean + 1, variance + 1);
        for (int line = 0; line <= kDerivatives; ++line) {
            std::copy_n(mean[line].at, used, means + line * rows + first);
            std::copy_n(variance[line].at, used, variances + line * rows + first);
        }
    }
}

CLONED void rises(Sites sites, const double* values, const int64_t* members, int64_t rows, int width,
                  double step, double* out) {
    Groups<false> groups(width);
    std::vector<Row> solved(width);
    for (int64_t first = 0; first < rows; first += kLanes) {
        const int used = std::min<int64_t>(kLanes, rows - first);
        groups.load(sites, members + first * width, used);
        groups.factorise();
        groups.gather(values, members + first * width, used, solved.data());
        groups.forwards(solved.data());
        groups.backwards(solved.data());
        for (int axis : {kX, kY}) {
            Row rise{}, covariance;
            for (double side : {-1, 1}) {
                Pack<kLanes> moved = groups.packs[groups.last];
                EACH_LANE(l, kLanes) moved.feature[axis].at[l] += side * step;
                for (int j = 0; j < groups.last; ++j) {
                    covariances(moved, groups.packs[j], covariance);
                    EACH_LANE(l, kLanes) rise.at[l] += side * covariance.at[l] * solved[j].at[l];
                }
            }
            for (int l = 0; l < used; ++l) out[2 * (first + l) + axis] = rise.at[l];
        }
    }
}

}  // namespace fieldswarm
