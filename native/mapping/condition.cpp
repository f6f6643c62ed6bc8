// One exact solve for many nodes: a node in each lane.
#include <algorithm>
#include <vector>

#include "covariance.h"

namespace fieldswarm {
namespace {

constexpr int kLanes = 32;
using Row = Lanes<kLanes>;

INLINED double prior_variance(const Single& site) {
    double sum = 0;
    for (int scale = 0; scale < kScales; ++scale) sum += std::pow(site(kAmplitude + scale, 0), 2);
    const double determinant = site(kShapeXX, 0) * site(kShapeYY, 0) - std::pow(site(kShapeXY, 0), 2);
    sum /= std::sqrt(4 * determinant);
    for (int error : {kDrift, kSlopeX, kSlopeY}) sum += std::pow(site(error, 0), 2);
    return kLevelVariance + sum;
}

// sums[s] -= the sum over k of factors[k * stride + s] * rows[k]. Two sums at once halve the reading of
// `rows`. They are kept in registers, kPart lanes at a time.
template <int kSums, int kPart = kLanes>
INLINED void eliminate(Row* sums, const double* factors, int stride, const Row* rows, int count) {
    for (int part = 0; part < kLanes; part += kPart) {
        double kept[kSums][kPart];
        for (int s = 0; s < kSums; ++s) std::copy_n(sums[s].at + part, kPart, kept[s]);
        for (int k = 0; k < count; ++k)
#pragma GCC unroll 4
            for (int s = 0; s < kSums; ++s)
#pragma GCC unroll 32
                for (int l = 0; l < kPart; ++l) kept[s][l] -= factors[k * stride + s] * rows[k].at[part + l];
        for (int s = 0; s < kSums; ++s) std::copy_n(kept[s], kPart, sums[s].at + part);
    }
}

INLINED Pack<kLanes> pack_from(Sites sites, int first) {
    Pack<kLanes> pack;
    for (int l = 0; l < kLanes; ++l) pack.set(l, sites, std::min<int64_t>(first + l, sites.count - 1));
    return pack;
}

// The transposed Cholesky factor of the readings' covariance, in panels of kLanes columns.
class Factor {
  public:
    INLINED explicit Factor(Sites sites)
        : size_(sites.count), panels_((size_ + kLanes - 1) / kLanes * size_), inverse_pivots_(size_) {
        for (int i = 0; i < size_; ++i) singles_.emplace_back(sites, i);
        for (int first = 0; first < size_; first += kLanes) {
            const Pack<kLanes> pack = pack_from(sites, first);
            Row* rows = &panels_[first / kLanes * size_];
            whiten(pack, first, rows);
            for (int i = first; i < std::min(size_, first + kLanes); ++i) {
                covariances(singles_[i], pack, rows[i]);
                eliminate<1>(rows + i, column(i), kLanes, rows, i);
                const double pivot = rows[i].at[i - first] + singles_[i](kNoise, 0);
                inverse_pivots_[i] = 1 / std::sqrt(std::max(pivot, kLeastPivot));
                scale(rows, i);
            }
        }
    }

    // The first `count` rows of (factor' \ covariance of the readings with a pack).
    INLINED void whiten(const Pack<kLanes>& pack, int count, Row* rows) const {
        for (int i = 0; i < count; ++i) covariances(singles_[i], pack, rows[i]);
        const int paired = count - count % 2;
        for (int i = 0; i < paired; i += 2) {
            HAS_WIDE_VECTORS ? eliminate<2>(rows + i, column(i), kLanes, rows, i)
                             : eliminate<2, kLanes / 2>(rows + i, column(i), kLanes, rows, i);
            scale(rows, i);
            eliminate<1>(rows + i + 1, column(i + 1) + i * kLanes, kLanes, rows + i, 1);
            scale(rows, i + 1);
        }
        if (paired == count) return;
        eliminate<1>(rows + paired, column(paired), kLanes, rows, paired);
        scale(rows, paired);
    }

    INLINED std::vector<double> whiten(const double* values) const {
        std::vector<double> white(values, values + size_);
        for (int i = 0; i < size_; ++i) {
            double explained = 0;
            for (int k = 0; k < i; ++k) explained += column(i)[k * kLanes] * white[k];
            white[i] = (white[i] - explained) * inverse_pivots_[i];
        }
        return white;
    }

  private:
    const double* column(int i) const { return panels_[i / kLanes * size_].at + i % kLanes; }
    INLINED void scale(Row* rows, int i) const {
        const double by = inverse_pivots_[i];
        EACH_LANE(l, kLanes) rows[i].at[l] *= by;
    }

    int size_;
    std::vector<Single> singles_;
    std::vector<Row> panels_;
    std::vector<double> inverse_pivots_;
};

}  // namespace

CLONED void condition(Sites sites, const double* values, Sites nodes, double* mean, double* variances,
                      double* covariance) {
    const int size = sites.count, count = nodes.count;
    const Factor factor(sites);
    const std::vector<double> white = factor.whiten(values);
    // Without a covariance to fill, every pack of nodes can reuse one panel.
    const int stride = covariance ? size : 0;
    std::vector<Row> panels(count / kLanes * stride + size + 1);
    for (int first = 0; first < count; first += kLanes) {
        const Pack<kLanes> pack = pack_from(nodes, first);
        const int used = std::min(kLanes, count - first);
        Row* rows = &panels[first / kLanes * stride];
        factor.whiten(pack, size, rows);
        Row means{}, explained{};
        for (int i = 0; i < size; ++i) EACH_LANE(l, kLanes) {
                means.at[l] += white[i] * rows[i].at[l];
                explained.at[l] += rows[i].at[l] * rows[i].at[l];
            }
        for (int l = 0; l < used; ++l) {
            mean[first + l] = means.at[l];
            variances[first + l] = prior_variance(Single(nodes, first + l)) - explained.at[l];
        }
        for (int i = 0; covariance && i < first + used; ++i) {
            Row row;
            covariances(Single(nodes, i), pack, row);
            eliminate<1>(&row, panels[i / kLanes * stride].at + i % kLanes, kLanes, rows, size);
            for (int l = 0; l < used; ++l)
                covariance[i * count + first + l] = covariance[(first + l) * count + i] = row.at[l];
        }
    }
}

}  // namespace fieldswarm
