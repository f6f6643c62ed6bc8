#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "navigation/search_grid.h"
#include "navigation/sweep.h"

namespace py = pybind11;

namespace navigation {
namespace {

std::vector<Order> share(const SearchGrid& grid, const std::vector<std::array<double, 3>>& ports,
                         const std::vector<double>& lengths_m, const std::vector<Order>& orders, bool returns,
                         double radian_m, double turn_radius_m, int moves, double temperature_m,
                         uint64_t seed) {
    if (orders.empty() || ports.size() != 2 * (lengths_m.size() + orders.size()))
        throw py::value_error("each line and each robot has two ports");
    const double cell_m = grid.frame.cell_m;
    SweepProblem problem{{}, {}, returns, radian_m / cell_m, turn_radius_m / cell_m};
    for (const auto& [x_m, y_m, heading] : ports) {
        const std::optional<Point> at = snap(*grid.open, grid.frame.in(Pair{x_m, y_m}));
        if (!at) return std::vector<Order>(orders.size());
        problem.ports.push_back({*at, heading});
    }
    for (const double length_m : lengths_m) problem.lengths.push_back(length_m / cell_m);
    return share_lines(*grid.open, problem, orders, moves, temperature_m / cell_m, seed);
}

// Each owner spreads over the cells that are -1, and not over those that are -2, as all on the border must
// be.
py::array_t<int32_t> spread_owners(py::array_t<int32_t, py::array::c_style> grid) {
    int32_t* owners = grid.mutable_data();
    const int columns = grid.shape(1);
    std::vector<int> queue;
    for (int cell = 0; cell < grid.size(); ++cell)
        if (owners[cell] >= 0) queue.push_back(cell);
    for (size_t next = 0; next < queue.size(); ++next)
        for (int step : {1, columns, -1, -columns}) {
            const int cell = queue[next] + step;
            if (owners[cell] != -1) continue;
            owners[cell] = owners[queue[next]];
            queue.push_back(cell);
        }
    return grid;
}

}  // namespace

void bind_sweep(py::module_& module) {
    module.def("spread_owners", spread_owners);
    module.def("share_lines", share, py::call_guard<py::gil_scoped_release>());
}

}  // namespace navigation
