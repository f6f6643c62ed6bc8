#include "coverage_cost.h"

#include <cstring>

#include "clones.h"

namespace fieldswarm {
namespace {

// Lengths in this file are in track spacings.
constexpr int kLanes = CoverageCost::kLanes;
constexpr float kReach = 2;  // beyond this a track is not counted
constexpr float kUnexplored =
    2.5;  // a point that no track reaches costs as much as one this far from a track
constexpr float kPower = 0.3f;

// x^-kPower to three digits, and continuous, from the bits of a float.
inline __attribute__((always_inline)) float falling_power(float x) {
    int32_t bits;
    std::memcpy(&bits, &x, 4);
    const float f = (bits & 0x7FFFFF) * 0x1p-23f;
    const float exponent = 127 - kPower * ((bits >> 23) - 127 + f + f * (1 - f) * (0.42286f - 0.15638f * f));
    const int32_t whole = exponent;
    const float g = exponent - whole;
    bits = whole << 23;
    std::memcpy(&x, &bits, 4);
    return x * (1 + g - g * (1 - g) * (0.30411f + 0.07906f * g));
}

// The integral of (distance² + blur²)^-3.5 along a leg that starts at (x, y) and has a unit direction.
inline __attribute__((always_inline)) void inform(CoverageCost::Block& block, float x, float y, float east,
                                                  float north, float length, float blur_squared,
                                                  float times) {
#pragma omp simd
    for (int l = 0; l < kLanes; ++l) {
        const float px = x - block.x[l], py = y - block.y[l], cross = px * north - py * east;
        const float aside = cross * cross + blur_squared, begin = px * east + py * north,
                    end = begin + length;
        const float to_begin = std::sqrt(aside + begin * begin), to_end = std::sqrt(aside + end * end);
        const float inverse = 1 / (aside * to_begin * to_end), closeness = inverse * to_begin * to_end;
        const float s = begin * to_end * aside * inverse, t = end * to_begin * aside * inverse;
        const float integral =
            t * (1 + t * t * (-2.f / 3 + t * t * 0.2f)) - s * (1 + s * s * (-2.f / 3 + s * s * 0.2f));
        block.trial[l] += times * (integral > 0 ? integral : 0) * closeness * closeness * closeness;
    }
}

CLONED void inform_near(const std::vector<CoverageCost::Circles>& all, CoverageCost::Block* blocks,
                        std::vector<CoverageCost::Block*>& touched, float ax, float ay, float bx, float by,
                        float blur_squared, float times) {
    const float dx = bx - ax, dy = by - ay, length = std::sqrt(dx * dx + dy * dy),
                inverse = 1 / (length * length);
    for (size_t group = 0; group < all.size(); ++group) {
        const CoverageCost::Circles& circles = all[group];
        if (std::max(ax, bx) < circles.west || std::min(ax, bx) > circles.east ||
            std::max(ay, by) < circles.south || std::min(ay, by) > circles.north)
            continue;
        unsigned near = 0;
#pragma omp simd reduction(| : near)
        for (int l = 0; l < kLanes; ++l) {
            const float x = circles.x[l] - ax, y = circles.y[l] - ay;
            float along = (x * dx + y * dy) * inverse;
            along = along < 0 ? 0 : along > 1 ? 1 : along;
            const float east = x - along * dx, north = y - along * dy;
            near |= unsigned(east * east + north * north < circles.reach[l] * circles.reach[l]) << l;
        }
        for (; near; near &= near - 1) {
            CoverageCost::Block& block = blocks[group * kLanes + __builtin_ctz(near)];
            if (!block.touched) {
                block.touched = true;
                touched.push_back(&block);
                std::memcpy(block.trial, block.information, sizeof block.trial);
            }
            inform(block, ax, ay, dx / length, dy / length, length, blur_squared, times);
        }
    }
}

CLONED double cost_change(const std::vector<CoverageCost::Block*>& touched) {
    double change = 0;
    for (CoverageCost::Block* block : touched) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int l = 0; l < kLanes; ++l) sum += block->weight[l] * falling_power(block->trial[l]);
        block->trial_cost = sum;
        change += sum - block->cost;
    }
    return change;
}

// Orders the points so that each run of kLanes, and each run of kLanes such runs, is compact.
void cluster(QuadraturePoint* begin, QuadraturePoint* end) {
    const int count = end - begin, unit = count > kLanes * kLanes ? kLanes * kLanes : kLanes;
    if (count <= kLanes) return;
    const auto span = [&](double QuadraturePoint::* axis) {
        const auto [low, high] = std::minmax_element(
            begin, end,
            [&](const QuadraturePoint& a, const QuadraturePoint& b) { return a.*axis < b.*axis; });
        return high->*axis - low->*axis;
    };
    const auto axis =
        span(&QuadraturePoint::x) > span(&QuadraturePoint::y) ? &QuadraturePoint::x : &QuadraturePoint::y;
    QuadraturePoint* middle = begin + (count + unit - 1) / unit / 2 * unit;
    std::nth_element(begin, middle, end,
                     [&](const QuadraturePoint& a, const QuadraturePoint& b) { return a.*axis < b.*axis; });
    cluster(begin, middle);
    cluster(middle, end);
}

}  // namespace

CoverageCost::CoverageCost(std::vector<QuadraturePoint> points, double spacing, double blur)
    : spacing_(spacing),
      blur_squared_(std::pow(blur / spacing, 2)),
      points_(points.size()),
      blocks_((points.size() + kLanes - 1) / kLanes),
      circles_((blocks_.size() + kLanes - 1) / kLanes, Circles{{}, {}, {}, 1e30f, 1e30f, -1e30f, -1e30f}) {
    cluster(points.data(), points.data() + points.size());
    for (size_t b = 0; b < blocks_.size(); ++b) {
        Block& block = blocks_[b];
        float x = 0, y = 0, radius = 0;
        for (int l = 0; l < kLanes; ++l) {
            const QuadraturePoint& point = points[std::min(b * kLanes + l, points_ - 1)];
            x += (block.x[l] = point.x / spacing) / kLanes;
            y += (block.y[l] = point.y / spacing) / kLanes;
            block.weight[l] = b * kLanes + l < points_ ? point.weight : 0;
            block.trial[l] = std::pow(kUnexplored, -6);
        }
        for (int l = 0; l < kLanes; ++l)
            radius = std::max(radius, std::hypot(block.x[l] - x, block.y[l] - y));
        Circles& circles = circles_[b / kLanes];
        const float reach = radius + kReach;
        circles.x[b % kLanes] = x, circles.y[b % kLanes] = y, circles.reach[b % kLanes] = reach;
        circles.west = std::min(circles.west, x - reach), circles.east = std::max(circles.east, x + reach);
        circles.south = std::min(circles.south, y - reach),
        circles.north = std::max(circles.north, y + reach);
        touched_.push_back(&block);
    }
    trial_total();
    keep();
}

void CoverageCost::add(Point from, Point to, float times) {
    // One order for both directions, so that a reversed leg cancels exactly.
    if (std::pair(from.x, from.y) > std::pair(to.x, to.y)) std::swap(from, to);
    const float ax = from.x / spacing_, ay = from.y / spacing_, bx = to.x / spacing_, by = to.y / spacing_;
    if (std::abs(bx - ax) + std::abs(by - ay) < 1e-4f) return;
    inform_near(circles_, blocks_.data(), touched_, ax, ay, bx, by, blur_squared_, times);
}

double CoverageCost::trial_total() { return trial_total_ = total_ + cost_change(touched_); }

void CoverageCost::keep() {
    for (Block* block : touched_) {
        std::memcpy(block->information, block->trial, sizeof block->trial);
        block->cost = block->trial_cost;
    }
    total_ = trial_total_;
    discard();
}

void CoverageCost::discard() {
    for (Block* block : touched_) block->touched = false;
    touched_.clear();
}

std::pair<Point, float> CoverageCost::point(size_t number) const {
    const Block& block = blocks_[number % points_ / kLanes];
    const int l = number % points_ % kLanes;
    return {{block.x[l] * spacing_, block.y[l] * spacing_},
            block.weight[l] * falling_power(block.information[l])};
}

}  // namespace fieldswarm
