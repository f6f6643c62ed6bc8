// The kernel, evaluated for many pairs of sites at once.
#pragma once

#include <cmath>

#include "kriging.h"
#include "simd.h"

namespace fieldswarm {

constexpr double kLevelVariance = 1.0;  // of a constant, so that each neighbourhood finds its own level
constexpr double kLeastPivot = 1e-10;

// A site in each lane.
template <int kLanes>
struct Pack {
    Lanes<kLanes> feature[kFeatures];
    double operator()(int which, int lane) const { return feature[which].at[lane]; }
    void set(int lane, Sites sites, int64_t index) {
        for (int f = 0; f < kFeatures; ++f) feature[f].at[lane] = sites.features[f * sites.count + index];
    }
};

// The same site in every lane.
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

// A sum of Matérn-5/2 kernels in the non-stationary form of Paciorek and Schervish. Scales a factor of three
// apart share one exponential. With `kWithDerivatives`, `slopes` gets the derivative by each log-parameter
// but the noise.
template <bool kWithDerivatives = false, class Site, int kLanes>
INLINED void covariances(const Site& a, const Pack<kLanes>& b, Lanes<kLanes>& __restrict out,
                         Lanes<kLanes>* __restrict slopes = nullptr) {
    // Short loops, since one long chain of dependent steps would leave the processor waiting.
    Lanes<kLanes> norms, distances, decays;
    EACH_LANE(l, kLanes) {
        const double x = a(kX, l) - b(kX, l), y = a(kY, l) - b(kY, l);
        const double xx = a(kShapeXX, l) + b(kShapeXX, l), xy = a(kShapeXY, l) + b(kShapeXY, l),
                     yy = a(kShapeYY, l) + b(kShapeYY, l);
        const double norm = norms.at[l] = 1 / std::sqrt(xx * yy - xy * xy);
        const double pull_x = yy * x - xy * y, pull_y = xx * y - xy * x;
        const double r = std::sqrt(std::abs(x * pull_x + y * pull_y)) * norm;
        distances.at[l] = r < 40 ? r : 40;
        if constexpr (kWithDerivatives) {  // so far, the derivatives of -r²
            slopes[kByLength].at[l] = 2 * r * r;
            slopes[kByStretchX].at[l] = (x * pull_x - y * pull_y) * norm * norm;
            slopes[kByStretchDiagonal].at[l] = (x * pull_y + y * pull_x) * norm * norm;
        }
    }
    EACH_LANE(l, kLanes) decays.at[l] = decay(distances.at[l]);
    EACH_LANE(l, kLanes) {
        double r = distances.at[l], e = decays.at[l], sum = 0, steepness = 0, shrink = 1. / 6;
#pragma GCC unroll 8
        for (int scale = 0; scale < kScales; ++scale) {
            const double height = a(kAmplitude + scale, l) * b(kAmplitude + scale, l) * e;
            const double term = height * (1 + r * (1 + r * (1. / 3)));
            sum += term;
            if constexpr (kWithDerivatives) {
                slopes[kByVariance + scale].at[l] = term * norms.at[l];
                steepness += height * (1 + r) * shrink;
            }
            e = e > 1e-20 ? e * e * e : 1e-60;  // stays clear of denormal numbers, which are slow
            r *= 3, shrink *= 9;
        }
        const double apart = std::abs(a(kOdometer, l) - b(kOdometer, l)), shared = apart < 1 ? 1 - apart : 0;
        const double drift = a(kDrift, l) * b(kDrift, l) * shared;
        const double position = (a(kSlopeX, l) * b(kSlopeX, l) + a(kSlopeY, l) * b(kSlopeY, l)) * shared;
        out.at[l] = kLevelVariance + sum * norms.at[l] + (drift + position) * shared;
        if constexpr (kWithDerivatives) {
            steepness *= norms.at[l];
            slopes[kByLength].at[l] *= steepness;
            slopes[kByStretchX].at[l] *= steepness;
            slopes[kByStretchDiagonal].at[l] *= steepness;
            slopes[kByDrift].at[l] = drift * shared;
            slopes[kByPosition].at[l] = position * shared;
            slopes[kByDriftLength].at[l] = 2 * (drift + position) * apart;
        }
    }
}

}  // namespace fieldswarm
