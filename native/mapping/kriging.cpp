#include "kriging.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "clones.h"

#define INLINED inline __attribute__((always_inline))

namespace fieldswarm {
namespace {

// Everything works on kLanes sites at once, which fills the vector registers.
constexpr int kLanes = 32;
constexpr double kLevelVariance = 1.0;  // of a constant, so that each neighbourhood finds its own level
constexpr double kLeastPivot = 1e-10;

struct alignas(64) Lanes {
    double at[kLanes];
};
struct Pack {
    Lanes feature[kFeatures];
    double operator()(int which, int lane) const { return feature[which].at[lane]; }
    void set(int lane, Sites sites, int64_t index) {
        for (int f = 0; f < kFeatures; ++f) feature[f].at[lane] = sites.features[f * sites.count + index];
    }
};
struct Single {
    double feature[kFeatures];
    Single(Sites sites, int64_t index) {
        for (int f = 0; f < kFeatures; ++f) feature[f] = sites.features[f * sites.count + index];
    }
    double operator()(int which, int) const { return feature[which]; }
};

// exp(-r) for r up to 40, in a form that vectorises without a vector maths library.
INLINED double decay(double r) {
    const double t = r * (-1.0 / 64), t2 = t * t;
    double e =
        (1 + t) + t2 * ((1. / 2 + t * (1. / 6)) +
                        t2 * ((1. / 24 + t * (1. / 120)) +
                              t2 * ((1. / 720 + t * (1. / 5040)) + t2 * (1. / 40320 + t * (1. / 362880)))));
    e *= e, e *= e, e *= e, e *= e, e *= e;
    return e * e;
}

INLINED double matern_polynomial(double r) { return 1 + r * (1 + r * (1. / 3)); }

// A sum of Matérn-5/2 kernels in the non-stationary form of Paciorek and Schervish. Scales a factor of three
// apart share one exponential.
template <class Site>
INLINED void covariances(const Site& a, const Pack& b, Lanes& __restrict out) {
#pragma omp simd
    for (int l = 0; l < kLanes; ++l) {
        const double x = a(kX, l) - b(kX, l), y = a(kY, l) - b(kY, l);
        const double xx = a(kShapeXX, l) + b(kShapeXX, l), xy = a(kShapeXY, l) + b(kShapeXY, l),
                     yy = a(kShapeYY, l) + b(kShapeYY, l);
        const double norm = 1 / std::sqrt(xx * yy - xy * xy);
        double r = std::sqrt(std::abs(yy * x * x - 2 * xy * x * y + xx * y * y)) * norm;
        r = r < 40 ? r : 40;
        double e = decay(r), sum = 0;
#pragma GCC unroll 8
        for (int scale = 0; scale < kScales; ++scale) {
            sum += a(kAmplitude + scale, l) * b(kAmplitude + scale, l) * matern_polynomial(r) * e;
            e = e > 1e-20 ? e * e * e : 1e-60;  // stays clear of denormal numbers, which are slow
            r *= 3;
        }
        double shared = 1 - std::abs(a(kOdometer, l) - b(kOdometer, l));
        shared = shared > 0 ? shared : 0;
        out.at[l] = kLevelVariance + sum * norm + a(kDrift, l) * b(kDrift, l) * shared * shared;
    }
}

INLINED double prior_variance(const Single& site) {
    double sum = 0;
    for (int scale = 0; scale < kScales; ++scale) sum += std::pow(site(kAmplitude + scale, 0), 2);
    const double determinant = site(kShapeXX, 0) * site(kShapeYY, 0) - std::pow(site(kShapeXY, 0), 2);
    return kLevelVariance + sum / std::sqrt(4 * determinant) + std::pow(site(kDrift, 0), 2);
}

// sum -= the sum over k of factors[k * stride] * rows[k]
INLINED void eliminate(Lanes& sum, const double* factors, int stride, const Lanes* rows, int count) {
    Lanes kept = sum;
    for (int k = 0; k < count; ++k) {
        const double factor = factors[k * stride];
#pragma GCC unroll 32
        for (int l = 0; l < kLanes; ++l) kept.at[l] -= factor * rows[k].at[l];
    }
    sum = kept;
}

// The same with a factor for each lane.
INLINED void eliminate(Lanes& sum, const Lanes* factors, int stride, const Lanes* rows, int count) {
    Lanes kept = sum;
    for (int k = 0; k < count; ++k)
#pragma GCC unroll 32
        for (int l = 0; l < kLanes; ++l) kept.at[l] -= factors[k * stride].at[l] * rows[k].at[l];
    sum = kept;
}

INLINED Pack pack_from(Sites sites, int first) {
    Pack pack;
    for (int l = 0; l < kLanes; ++l) pack.set(l, sites, std::min<int64_t>(first + l, sites.count - 1));
    return pack;
}

// The transposed Cholesky factor of the readings' covariance, in panels of kLanes columns.
struct Factor {
    int size;
    std::vector<Lanes> panels;
    std::vector<double> inverse_pivots;
    const double* column(int i) const { return panels[i / kLanes * size].at + i % kLanes; }
};

// Row i of (factor' \ covariance of the readings with a pack), given the rows above it.
INLINED void whiten_row(const Factor& factor, const Single& site, const Pack& pack, int i, Lanes* rows) {
    covariances(site, pack, rows[i]);
    eliminate(rows[i], factor.column(i), kLanes, rows, i);
}

INLINED void scale(Lanes& row, double by) {
    for (int l = 0; l < kLanes; ++l) row.at[l] *= by;
}

INLINED Factor factorise(Sites sites, const std::vector<Single>& singles) {
    const int size = sites.count;
    Factor factor{size, std::vector<Lanes>((size + kLanes - 1) / kLanes * size), std::vector<double>(size)};
    for (int first = 0; first < size; first += kLanes) {
        const Pack pack = pack_from(sites, first);
        Lanes* rows = &factor.panels[first / kLanes * size];
        for (int i = 0; i < std::min(size, first + kLanes); ++i) {
            whiten_row(factor, singles[i], pack, i, rows);
            if (i >= first)
                factor.inverse_pivots[i] =
                    1 / std::sqrt(std::max(rows[i].at[i - first] + singles[i](kNoise, 0), kLeastPivot));
            scale(rows[i], factor.inverse_pivots[i]);
        }
    }
    return factor;
}

}  // namespace

CLONED void regress(Sites sites, const int64_t* groups, int64_t rows, int width, double* weights,
                    double* variances) {
    constexpr double kAbsentNoise = 1e30;
    const int last = width - 1;
    std::vector<Pack> packs(width);
    std::vector<Lanes> factor(width * width), inverse_pivots(width), solution(width);
    for (int64_t first = 0; first < rows; first += kLanes) {
        for (int l = 0; l < kLanes; ++l) {
            const int64_t* group = groups + std::min(first + l, rows - 1) * width;
            for (int i = 0; i < width; ++i) {
                packs[i].set(l, sites, group[group[i] < 0 ? last : i]);
                if (group[i] < 0) packs[i].feature[kNoise].at[l] = kAbsentNoise;
            }
        }
        for (int i = 0; i < width; ++i) {
            Lanes* row = &factor[i * width];
            for (int j = 0; j <= i; ++j) covariances(packs[i], packs[j], row[j]);
            for (int j = 0; j <= i; ++j) {
                eliminate(row[j], &factor[j * width], 1, row, j);
                if (j < i)
                    for (int l = 0; l < kLanes; ++l) row[j].at[l] *= inverse_pivots[j].at[l];
            }
#pragma omp simd
            for (int l = 0; l < kLanes; ++l) {
                const double pivot = row[i].at[l] + packs[i](kNoise, l);
                row[i].at[l] = pivot > kLeastPivot ? pivot : kLeastPivot;
                inverse_pivots[i].at[l] = 1 / std::sqrt(row[i].at[l]);
            }
        }
        for (int j = last - 1; j >= 0; --j) {
            solution[j] = factor[last * width + j];
            eliminate(solution[j], &factor[(j + 1) * width + j], width, &solution[j + 1], last - 1 - j);
            for (int l = 0; l < kLanes; ++l) solution[j].at[l] *= inverse_pivots[j].at[l];
        }
        for (int l = 0; l < std::min<int64_t>(kLanes, rows - first); ++l) {
            for (int j = 0; j < last; ++j) weights[(first + l) * last + j] = solution[j].at[l];
            variances[first + l] = factor[last * width + last].at[l];
        }
    }
}

CLONED void condition(Sites sites, const double* values, Sites nodes, double* mean, double* variances,
                      double* covariance) {
    const int size = sites.count, count = nodes.count;
    std::vector<Single> singles;
    for (int i = 0; i < size; ++i) singles.emplace_back(sites, i);
    const Factor factor = factorise(sites, singles);
    std::vector<double> white(values, values + size);
    for (int i = 0; i < size; ++i) {
        for (int k = 0; k < i; ++k) white[i] -= factor.column(i)[k * kLanes] * white[k];
        white[i] *= factor.inverse_pivots[i];
    }
    // Without a covariance to fill, every pack of nodes can reuse one panel.
    const int stride = covariance ? size : 0;
    std::vector<Lanes> panels(count / kLanes * stride + size + 1);
    for (int first = 0; first < count; first += kLanes) {
        const Pack pack = pack_from(nodes, first);
        const int used = std::min(kLanes, count - first);
        Lanes* rows = &panels[first / kLanes * stride];
        for (int i = 0; i < size; ++i) {
            whiten_row(factor, singles[i], pack, i, rows);
            scale(rows[i], factor.inverse_pivots[i]);
        }
        Lanes minus_mean{}, minus_explained{};
        eliminate(minus_mean, white.data(), 1, rows, size);
        eliminate(minus_explained, rows, 1, rows, size);
        for (int l = 0; l < used; ++l) {
            mean[first + l] = -minus_mean.at[l];
            variances[first + l] = prior_variance(Single(nodes, first + l)) + minus_explained.at[l];
        }
        for (int i = 0; covariance && i < first + used; ++i) {
            Lanes row;
            covariances(Single(nodes, i), pack, row);
            eliminate(row, panels[i / kLanes * stride].at + i % kLanes, kLanes, rows, size);
            for (int l = 0; l < used; ++l)
                covariance[i * count + first + l] = covariance[(first + l) * count + i] = row.at[l];
        }
    }
}

}  // namespace fieldswarm
