#include "admm.h"

#include <algorithm>

#include "clones.h"

namespace paper {
namespace {

constexpr double kRelaxation = 1.8;

CLONED void multiply(MatrixView matrix, const Vector& vector, Vector& product) {
    for (int row = 0; row < matrix.rows; ++row)
        product[row] = dot(matrix[row], vector.data(), matrix.columns);
}

CLONED void combine_rows(MatrixView matrix, const Lasso& lasso, Vector& sum) {
    std::fill(sum.begin(), sum.end(), 0.0);
    for (int basis : lasso.support())
        add_scaled(sum.data(), lasso.weights()[basis], matrix[basis], matrix.columns);
}

}  // namespace

Admm::Admm(MatrixView gram, const double* penalties, const double* start, const double* state, int size)
    : lasso_(gram, start),
      penalties_(penalties, penalties + gram.rows),
      message_(state, state + size),
      dual_(size),
      last_weights_(lasso_.weights()) {
    message_.resize(size + 4);
    record(1, 0);  // no step has been taken, so this cannot pass for convergence
}

void Admm::record(double squared_step, double squared_dual) {
    const int count = last_weights_.size();
    add_scaled(last_weights_.data(), -1, weights().data(), count);
    double* sizes = &message_[dual_.size()];
    sizes[0] = squared_step;
    sizes[1] = squared_dual;
    sizes[2] = dot(last_weights_.data(), last_weights_.data(), count);
    sizes[3] = dot(weights().data(), weights().data(), count);
    last_weights_ = weights();
}

ExampleAdmm::ExampleAdmm(MatrixView metric, MatrixView response, const double* moments, int agents,
                         const double* penalties, const double* start, const double* state)
    : Admm(metric, penalties, start, state, metric.rows),
      metric_(metric),
      response_(response),
      moments_(moments, moments + metric.rows),
      pull_(metric.rows),
      agreed_(metric.rows),
      agents_(agents) {
    for (double& penalty : penalties_) penalty /= agents;
}

void ExampleAdmm::advance(const double* team_sum) {
    const int size = metric_.rows;
    for (int basis = 0; basis < size; ++basis) pull_[basis] = team_sum[basis] / agents_;
    lasso_.solve(pull_.data(), penalties_.data());
    combine_rows(metric_, lasso_, agreed_);
    for (int basis = 0; basis < size; ++basis) {
        dual_[basis] = message_[basis] - agreed_[basis];
        pull_[basis] = moments_[basis] + agreed_[basis] - dual_[basis];
    }
    Vector step(size);
    multiply(response_, pull_, step);
    add_scaled(step.data(), -1, agreed_.data(), size);
    add_scaled(message_.data(), kRelaxation, step.data(), size);
    record(dot(step.data(), step.data(), size), dot(dual_.data(), dual_.data(), size));
}

FeatureAdmm::FeatureAdmm(MatrixView columns, MatrixView gram, const double* targets, const double* compliance,
                         const double* team_compliance, const double* penalties, const double* start,
                         const double* state)
    : Admm(gram, penalties, start, state, columns.columns),
      columns_(columns),
      targets_(targets, targets + columns.columns),
      compliance_(compliance, compliance + columns.columns),
      team_compliance_(team_compliance, team_compliance + columns.columns),
      scratch_(columns.columns),
      moments_(columns.rows) {}

void FeatureAdmm::advance(const double* team_sum) {
    const int size = columns_.columns;
    for (int row = 0; row < size; ++row) {
        dual_[row] = (team_sum[row] - targets_[row]) / (1 + team_compliance_[row]);
        scratch_[row] = message_[row] / compliance_[row] - 2 * dual_[row];
    }
    multiply(columns_, scratch_, moments_);
    lasso_.solve(moments_.data(), penalties_.data());
    combine_rows(columns_, lasso_, scratch_);
    double squared_step = 0, squared_dual = 0;
    for (int row = 0; row < size; ++row) {
        const double step = scratch_[row] - (message_[row] - compliance_[row] * dual_[row]);
        message_[row] += kRelaxation * step;
        squared_step += step * step / compliance_[row];
        squared_dual += dual_[row] * dual_[row] * compliance_[row];
    }
    record(squared_step, squared_dual);
}

}  // namespace paper
