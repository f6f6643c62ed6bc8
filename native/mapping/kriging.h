// Gaussian conditioning under a kernel that differs from place to place.
//
// A site is a point together with the kernel's local shape there. kernel.py makes them.
#pragma once

#include <cstdint>

namespace fieldswarm {

constexpr int kScales = 5;  // each a third of the one before

enum Feature {
    kX,
    kY,
    kShapeXX,  // half of the ellipse of the coarsest scale, as a covariance matrix
    kShapeXY,
    kShapeYY,
    kAmplitude,                     // one for each scale, times the fourth root of the ellipse's determinant
    kDrift = kAmplitude + kScales,  // deviation of the error that is shared along a track
    kSlopeX,                        // the field's gradient, times the deviation of a position along one axis
    kSlopeY,
    kOdometer,  // in lengths over which these errors fade
    kNoise,     // variance of the independent error
    kFeatures
};

// The log-parameters by which the kernel is differentiated. Each changes all sites alike.
enum Derivative {
    kByVariance,  // one for each scale
    kByLength = kByVariance + kScales,
    kByStretchX,
    kByStretchDiagonal,
    kByDrift,     // its variance
    kByPosition,  // likewise
    kByDriftLength,
    kByNoise,
    kDerivatives
};

struct Sites {
    const double* features;  // kFeatures rows of `count`
    int64_t count;
};

// For each row of `groups`, whose last entry is the target and whose -1 entries are skipped: the weights
// that predict the target's reading from the others' readings, and the variance that remains.
void regress(Sites sites, const int64_t* groups, int64_t rows, int width, double* weights, double* variances);

// For the same groups: the mean and the variance of the target's reading. Each is a row of `rows` entries,
// followed by a row for its derivative by each log-parameter.
void linearise(Sites sites, const double* values, const int64_t* groups, int64_t rows, int width,
               double* means, double* variances);

// For the same groups: how the target's mean changes from `step` before it to `step` beyond, along x and y.
void rises(Sites sites, const double* values, const int64_t* groups, int64_t rows, int width, double step,
           double* out);

// The field at `nodes`, given readings at `sites`. `covariance` may be null.
void condition(Sites sites, const double* values, Sites nodes, double* mean, double* variances,
               double* covariance);

}  // namespace fieldswarm
