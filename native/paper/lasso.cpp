#include "lasso.h"

#include <algorithm>
#include <cmath>

#include "clones.h"

namespace paper {
namespace {

// Keeps the factor defined when there are more active bases than samples; a sign change then drops one.
constexpr double kRidgeShare = 1e-13;
constexpr double kSlackShare = 1e-9;
// Bases that enter together must be nearly unrelated, or most would leave again.
constexpr double kMaxSquaredCorrelation = 0.1;
constexpr size_t kMaxEntering = 32;
constexpr int kMaxSweepsPerBasis = 20;

}  // namespace

Lasso::Lasso(MatrixView gram, const double* start)
    : gram_(gram), weights_(start, start + gram.rows), cosines_(gram.rows), sines_(gram.rows) {
    for (int basis = 0; basis < gram.rows; ++basis) ridge_ = std::max(ridge_, gram[basis][basis]);
    ridge_ = kRidgeShare * ridge_ + 1e-200;
    for (int basis = 0; basis < gram.rows; ++basis) {
        if (start[basis] != 0) activate(basis, std::copysign(1.0, start[basis]));
    }
}

const Vector& Lasso::solve(const double* moments, const double* penalties) {
    forward_.clear();
    descend(moments, penalties);
    for (int sweep = 0; sweep < kMaxSweepsPerBasis * gram_.rows && admit_violators(moments, penalties);
         ++sweep) {
        descend(moments, penalties);
    }
    return weights_;
}

CLONED void Lasso::substitute_forward(double* values, int first) {
    for (int row = first; row < static_cast<int>(support_.size()); ++row) {
        const double* line = factor_row(row);
        values[row] = (values[row] - dot(line, values, row)) / line[row];
    }
}

CLONED void Lasso::activate(int basis, double sign) {
    const int size = support_.size();
    factor_.resize(factor_.size() + size + 1);
    double* line = factor_row(size);
    for (int place = 0; place < size; ++place) line[place] = gram_[basis][support_[place]];
    substitute_forward(line, 0);
    line[size] = std::sqrt(std::max(gram_[basis][basis] - dot(line, line, size), 0.0) + ridge_);
    support_.push_back(basis);
    signs_.push_back(sign);
}

// Deletes a row of the factor, and rotates the later rows back into a triangle.
CLONED void Lasso::deactivate(int place) {
    const int size = support_.size() - 1;
    const auto rotate = [&](const double* from, double* to, int end) {
        double carried = from[place];
        for (int column = place; column < end; ++column) {
            const double next = from[column + 1];
            to[column] = cosines_[column] * carried + sines_[column] * next;
            carried = cosines_[column] * next - sines_[column] * carried;
        }
        return carried;
    };
    for (int row = place; row < size; ++row) {
        const double* from = factor_row(row + 1);
        double* to = factor_row(row);
        std::copy_n(from, place, to);
        const double carried = rotate(from, to, row), last = from[row + 1];
        to[row] = std::sqrt(carried * carried + last * last);
        cosines_[row] = carried / to[row];
        sines_[row] = last / to[row];
    }
    rotate(forward_.data(), forward_.data(), size);
    forward_.pop_back();
    factor_.resize(factor_.size() - size - 1);
    weights_[support_[place]] = 0;
    support_.erase(support_.begin() + place);
    signs_.erase(signs_.begin() + place);
}

// Moves to the best weights with the present signs, dropping each basis that would cross zero on the way.
CLONED void Lasso::descend(const double* moments, const double* penalties) {
    const int known = forward_.size();
    for (size_t place = known; place < support_.size(); ++place) {
        forward_.push_back(moments[support_[place]] - penalties[support_[place]] * signs_[place]);
    }
    substitute_forward(forward_.data(), known);
    while (true) {
        const int size = support_.size();
        target_ = forward_;
        for (int row = size - 1; row >= 0; --row) {
            const double* line = factor_row(row);
            target_[row] /= line[row];
            add_scaled(target_.data(), -target_[row], line, row);
        }
        double step = 1;
        int leaving = -1;
        for (int place = 0; place < size; ++place) {
            if (target_[place] * signs_[place] >= 0) continue;
            const double weight = weights_[support_[place]], reach = weight / (weight - target_[place]);
            if (reach <= step) step = reach, leaving = place;
        }
        for (int place = 0; place < size; ++place) {
            double& weight = weights_[support_[place]];
            weight += step * (target_[place] - weight);
        }
        if (leaving < 0) return;
        deactivate(leaving);
    }
}

CLONED bool Lasso::admit_violators(const double* moments, const double* penalties) {
    const int count = gram_.rows;
    gradient_.assign(moments, moments + count);
    for (int basis : support_) add_scaled(gradient_.data(), -weights_[basis], gram_[basis], count);
    for (int basis : support_) gradient_[basis] = 0;

    std::vector<std::pair<double, int>> violators;
    for (int basis = 0; basis < count; ++basis) {
        const double excess = std::abs(gradient_[basis]) - penalties[basis];
        if (excess > kSlackShare * (penalties[basis] + 1e-3 * std::abs(moments[basis]))) {
            violators.emplace_back(-excess * excess / (gram_[basis][basis] + ridge_), basis);
        }
    }
    std::sort(violators.begin(), violators.end());
    const size_t first = support_.size();
    for (const auto& violator : violators) {
        const int basis = violator.second;
        const auto related = [&](int other) {
            const double shared = gram_[other][basis];
            return shared * shared > kMaxSquaredCorrelation * gram_[basis][basis] * gram_[other][other];
        };
        if (std::any_of(support_.begin() + first, support_.end(), related)) continue;
        activate(basis, std::copysign(1.0, gradient_[basis]));
        if (support_.size() - first == kMaxEntering) break;
    }
    return !violators.empty();
}

}  // namespace paper
