// The weighted LASSO, min ½ wᵀDw − rᵀw + Σ t|w|, solved exactly by an active-set method.
//
// The support and its Cholesky factor outlive a solve, so a nearby problem costs a few triangular solves.
// That is what both the passes of R-ARD and the rounds of ADMM ask for.
#pragma once

#include "vectors.h"

namespace paper {

class Lasso {
  public:
    Lasso(MatrixView gram, const double* start);

    const Vector& solve(const double* moments, const double* penalties);
    const Vector& weights() const { return weights_; }
    const std::vector<int>& support() const { return support_; }

  private:
    double* factor_row(int row) { return &factor_[static_cast<size_t>(row) * (row + 1) / 2]; }
    void substitute_forward(double* values, int first);
    void activate(int basis, double sign);
    void deactivate(int place);
    void descend(const double* moments, const double* penalties);
    bool admit_violators(const double* moments, const double* penalties);

    MatrixView gram_;
    double ridge_ = 0;
    Vector weights_, gradient_;
    std::vector<int> support_;
    Vector signs_, factor_;  // the factor is lower triangular, packed by rows
    Vector forward_;         // L⁻¹(r − t·sign), for as many rows as are up to date
    Vector target_, cosines_, sines_;
};

}  // namespace paper
