#include "arrays.h"
#include "navigation/routes.h"
#include "tours.h"

namespace fieldswarm {
namespace {

// Horizons arrive as (points, tracks, spacing, blur, until, weight). A track is (x, y, x, y).
using HorizonInput = std::tuple<Floats, Floats, double, double, double, double>;
// Route requests arrive as (path, heading, budget, fixed end).
using RequestInput = std::tuple<Floats, double, double, bool, std::array<double, 2>>;

Horizon make_horizon(const HorizonInput& input) {
    const auto& [points, tracks, spacing, blur, until, weight] = input;
    const auto* first = reinterpret_cast<const QuadraturePoint*>(points.data());
    const py::ssize_t count = count_rows(points, 3);
    require(count > 0 && spacing > 0 && blur > 0, "a horizon needs points and a scale");
    CoverageCost cost({first, first + count}, spacing, blur);
    for (py::ssize_t i = 0; i < count_rows(tracks, 4); ++i) {
        const double* track = tracks.data(i);
        cost.add({track[0], track[1]}, {track[2], track[3]}, 1);
    }
    cost.trial_total();
    cost.keep();
    return {std::move(cost), until, weight};
}

std::vector<Floats> improve(const navigation::BitGrid& grid, const std::vector<HorizonInput>& horizon_inputs,
                            const std::vector<RequestInput>& request_inputs, std::array<double, 3> turn_costs,
                            double scale, int moves, double temperature, uint64_t seed) {
    require(!horizon_inputs.empty() && horizon_inputs.size() <= kMostHorizons,
            "too few or too many horizons");
    require(!request_inputs.empty(), "there is no route to improve");
    const auto paths = without_gil([&] {
        std::vector<Horizon> horizons;
        for (const HorizonInput& input : horizon_inputs) horizons.push_back(make_horizon(input));
        std::vector<RouteRequest> requests;
        for (const auto& [path, heading, budget, fixed_end, shore] : request_inputs) {
            const auto* first = reinterpret_cast<const Point*>(path.data());
            require(count_rows(path, 2) > 0, "a route needs a start");
            requests.push_back({{first, first + path.shape(0)},
                                {std::cos(heading), std::sin(heading)},
                                budget,
                                fixed_end,
                                {shore[0], shore[1]}});
        }
        return anneal(grid, std::move(horizons), requests, {turn_costs[0], turn_costs[1], turn_costs[2]},
                      std::get<2>(horizon_inputs.back()), scale, moves, temperature, seed);
    });
    std::vector<Floats> arrays;
    for (const auto& path : paths) arrays.push_back(Floats({path.size(), size_t(2)}, &path[0].x));
    return arrays;
}

// Each cell keeps one of its points. Of two cells that are as near to a place, either may hold the nearer
// point, so the cells beside the place are asked too.
std::pair<Ints, Floats> nearest_points(const Floats& points, const Floats& places,
                                       std::array<double, 2> origin, double cell, int rows, int columns) {
    const py::ssize_t count = count_rows(points, 2), queries = count_rows(places, 2);
    require(count > 0 && rows > 0 && columns > 0, "there are no points, or no cells");
    Ints found(queries);
    Floats distances(queries);
    const auto cell_of = [&](const double* at, int east, int north) {
        const auto index = [&](int axis, int step, int size) {
            const double inside = std::min(size - 1.0, std::max(0.0, (at[axis] - origin[axis]) / cell));
            return std::clamp(int(inside) + step, 0, size - 1);
        };
        return index(1, north, rows) * columns + index(0, east, columns);
    };
    without_gil([&] {
        std::vector<uint8_t> taken(size_t(rows) * columns);
        std::vector<int32_t> held(taken.size()), nearest(taken.size());
        for (py::ssize_t i = 0; i < count; ++i) {
            const int at = cell_of(points.data() + 2 * i, 0, 0);
            taken[at] = true;
            held[at] = i;
        }
        navigation::nearest_true(taken.data(), rows, columns, nearest.data());
        for (py::ssize_t i = 0; i < queries; ++i) {
            const double* place = places.data() + 2 * i;
            double least = INFINITY;
            int best = 0;
            for (const auto& [east, north] : {std::pair{0, 0}, {0, -1}, {0, 1}, {-1, 0}, {1, 0}}) {
                const int option = held[nearest[cell_of(place, east, north)]];
                const double x = points.data()[2 * option] - place[0],
                             y = points.data()[2 * option + 1] - place[1];
                best = x * x + y * y < least ? option : best;
                least = std::min(least, x * x + y * y);
            }
            found.mutable_data()[i] = best;
            distances.mutable_data()[i] = std::sqrt(least);
        }
    });
    return {found, distances};
}

}  // namespace

void bind_tours(py::module_& module) {
    module.def("nearest_points", nearest_points);
    py::class_<navigation::BitGrid>(module, "RouteSearch", py::module_local())
        .def(py::init([](const Array<bool>& free) {
            require(free.ndim() == 2, "the ground is a grid");
            return navigation::BitGrid(reinterpret_cast<const uint8_t*>(free.data()), free.shape(0),
                                       free.shape(1));
        }))
        .def("improve", improve);
}

}  // namespace fieldswarm
