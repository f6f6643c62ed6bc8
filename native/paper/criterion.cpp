#include "criterion.h"

#include <utility>

#include "clones.h"

namespace paper {
namespace {

// Adds sign·aᵀWa to the variance, −sign·bᵀWb to the evidence and −aᵀWb to the novelty. Gaussians are local,
// so the zeros of a and b are skipped; candidates go a few at a time, to share each row of W while it is
// cached.
CLONED void add_forms(MatrixView core, MatrixView a, MatrixView b, double sign, Terms& terms) {
    constexpr int kTogether = 4;
    const int size = core.rows;
    Vector products(2 * kTogether * size);
    for (int first = 0; first < a.rows; first += kTogether) {
        const int count = std::min(kTogether, a.rows - first);
        std::fill(products.begin(), products.end(), 0.0);
        for (int row = 0; row < size; ++row) {
            for (int k = 0; k < 2 * count; ++k) {
                const double factor = (k % 2 ? b : a)[first + k / 2][row];
                if (factor != 0) add_scaled(products.data() + k * size, factor, core[row], size);
            }
        }
        for (int k = 0; k < count; ++k) {
            const double *core_a = products.data() + 2 * k * size, *core_b = core_a + size;
            terms.variance[first + k] += sign * dot(core_a, a[first + k], size);
            terms.evidence[first + k] -= sign * dot(core_b, b[first + k], size);
            terms.novelty[first + k] -= dot(core_a, b[first + k], size);
        }
    }
}

}  // namespace

Terms feature_terms(MatrixView precision, MatrixView covariances, MatrixView features, Terms prior) {
    add_forms(precision, covariances, features, -1, prior);
    return prior;
}

ExampleTerms::ExampleTerms(MatrixView covariance, MatrixView rows, MatrixView overlaps, Terms prior)
    : size_(covariance.rows),
      rows_(rows[0], rows[rows.rows]),
      overlaps_(overlaps[0], overlaps[overlaps.rows]),
      posterior_(size_, Vector(size_).data(), covariance.values),
      terms_(std::move(prior)) {
    add_forms(covariance, rows, overlaps, 1, terms_);
}

void ExampleTerms::pretend(int candidate, const double* heights, double precision) {
    const double* row = rows_.data() + static_cast<size_t>(candidate) * size_;
    const double deviation = std::sqrt(std::max(terms_.variance[candidate], 0.0) + 1 / precision);
    posterior_.update(row, 0, 1 / precision);
    const double* gain = posterior_.gain();
    for (size_t other = 0; other < terms_.variance.size(); ++other) {
        double* overlap = overlaps_.data() + other * size_;
        const double shared = dot(rows_.data() + other * size_, gain, size_);
        const double unexplained = heights[other] / deviation - dot(overlap, gain, size_);
        terms_.variance[other] -= shared * shared;
        terms_.evidence[other] += unexplained * unexplained;
        terms_.novelty[other] -= shared * unexplained;
        add_scaled(overlap, precision * heights[other], row, size_);
    }
}

}  // namespace paper
