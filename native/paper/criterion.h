// The terms of the D-optimality criteria, for each candidate: f of (37), and q and e of (45).
#pragma once

#include "mapping/posterior.h"
#include "vectors.h"

namespace paper {

struct Terms {
    Vector variance;  // (f − 1)/λ: of the field at the candidate
    Vector evidence;  // q: what is known of the weight of a new basis there
    Vector novelty;   // e: the part of that basis which the active ones do not account for
};

// The SOF form, (53) to (55). Rows of `covariances` are d, rows of `features` are φ(X, π̃), `precision` is
// (Λ⁻¹ + H)⁻¹, and `prior` holds the terms as they would be with no measurement.
Terms feature_terms(MatrixView precision, MatrixView covariances, MatrixView features, Terms prior);

// The SOE form, on Σ_w. Rows of `rows` are φ(x̃, Π) and rows of `overlaps` are c of (40), both over the active
// bases; `prior` holds the terms as they would be with none active.
class ExampleTerms {
  public:
    ExampleTerms(MatrixView covariance, MatrixView rows, MatrixView overlaps, Terms prior);

    const Terms& terms() const { return terms_; }
    // Adds a measurement at a candidate, where the candidates' new bases have these heights.
    void pretend(int candidate, const double* heights, double precision);

  private:
    int size_;
    Vector rows_, overlaps_;
    fieldswarm::Posterior posterior_;
    Terms terms_;
};

}  // namespace paper
