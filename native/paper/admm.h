// One agent's part of ADMM on the weighted LASSO, in Douglas-Rachford form: its whole state is one vector,
// and a round needs only the team's sum of those. The penalty may be any metric; ρI gives the textbook
// method.
#pragma once

#include "lasso.h"

namespace paper {

class Admm {
  public:
    virtual ~Admm() = default;

    // The state, then four squared sizes whose sums decide when to stop: of the last step, of the dual, of
    // the last change of the weights, and of the weights.
    const Vector& message() const { return message_; }
    virtual void advance(const double* team_sum) = 0;
    const Vector& weights() const { return lasso_.weights(); }
    const Vector& dual() const { return dual_; }

  protected:
    Admm(MatrixView gram, const double* penalties, const double* start, const double* state, int size);
    void record(double squared_step, double squared_dual);

    Lasso lasso_;
    Vector penalties_, message_, dual_, last_weights_;
};

// Splitting over examples: the agent has some rows, and all agree on the weights. The state is P(v + u).
class ExampleAdmm : public Admm {
  public:
    // With the agent's own D_k and r_k: `response` is P(D_k + P)⁻¹ and `moments` is r_k.
    ExampleAdmm(MatrixView metric, MatrixView response, const double* moments, int agents,
                const double* penalties, const double* start, const double* state);
    void advance(const double* team_sum) override;

  private:
    MatrixView metric_, response_;
    Vector moments_, pull_, agreed_;
    int agents_;
};

// Splitting over features: the agent has some columns, and all agree on the residual. The state is
// c + κy, with κ the agent's compliance: the inverse of its penalty, one for each measurement.
class FeatureAdmm : public Admm {
  public:
    // `columns` is A_kᵀ and `gram` is A_kᵀκ⁻¹A_k.
    FeatureAdmm(MatrixView columns, MatrixView gram, const double* targets, const double* compliance,
                const double* team_compliance, const double* penalties, const double* start,
                const double* state);
    void advance(const double* team_sum) override;

  private:
    MatrixView columns_;
    Vector targets_, compliance_, team_compliance_, scratch_, moments_;
};

}  // namespace paper
