// Numbers side by side, for loops that the compiler turns into vector instructions.
#pragma once

#include "clones.h"

#define EACH_LANE(lane, count) _Pragma("omp simd") for (int lane = 0; lane < (count); ++lane)

namespace fieldswarm {

template <int kCount>
struct alignas(64) Lanes {
    double at[kCount];
};

}  // namespace fieldswarm
