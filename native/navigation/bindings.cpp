// Converts between metres and cells, and forwards.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "gil.h"
#include "navigation/astar.h"
#include "navigation/routes.h"

namespace py = pybind11;
using namespace navigation;

namespace {

using Mask = py::array_t<bool, py::array::c_style | py::array::forcecast>;
using Pair = std::pair<double, double>;
using Pairs = std::vector<Pair>;
using Lanes = std::vector<std::pair<Pairs, double>>;

const uint8_t* bytes_of(const Mask& mask) {
    if (mask.ndim() != 2) throw py::value_error("the grid must have two dimensions");
    return reinterpret_cast<const uint8_t*>(mask.data());
}

struct Frame {
    Pair origin{0, 0};
    double cell_m = 1;

    Point in(Pair point) const {
        const Point at{(point.first - origin.first) / cell_m, (point.second - origin.second) / cell_m};
        if (!std::isfinite(at.x + at.y)) throw py::value_error("a point is not finite");
        return {std::clamp(at.x, -1e9, 1e9), std::clamp(at.y, -1e9, 1e9)};
    }
    Path in(const Pairs& points) const {
        Path path;
        for (const Pair& point : points) path.push_back(in(point));
        return path;
    }
    std::vector<Lane> in(const Lanes& lanes) const {
        std::vector<Lane> scaled;
        for (const auto& [points, radius_m] : lanes) scaled.push_back({in(points), radius_m / cell_m});
        return scaled;
    }
    // Ends that were given come back bit for bit, so that callers can compare them.
    Pairs out(const Path& path, const Pairs& given) const {
        Pairs points;
        for (const Point point : path) {
            points.emplace_back(origin.first + point.x * cell_m, origin.second + point.y * cell_m);
            for (const Pair& end : given)
                if (distance(in(end), point) == 0) points.back() = end;
        }
        return points;
    }
};

struct SearchGrid {
    BitGrid grid;
    Frame frame;
};

Mask unpack(const BitGrid& grid) {
    Mask mask({grid.rows, grid.columns});
    without_gil([&grid, cell = mask.mutable_data()]() mutable {
        for (int row = 0; row < grid.rows; ++row)
            for (int column = 0; column < grid.columns; ++column) *cell++ = grid.free(row, column);
    });
    return mask;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
    module.def("shortest_path", [](const Mask& free, std::pair<int, int> start, std::pair<int, int> goal) {
        const uint8_t* bytes = bytes_of(free);
        const std::vector<Cell> cells = without_gil([&] {
            const BitGrid grid(bytes, free.shape(0), free.shape(1));
            return shortest_path(grid, {start.first, start.second}, {goal.first, goal.second});
        });
        py::array_t<int64_t> path({py::ssize_t(cells.size()), py::ssize_t(2)});
        int64_t* out = path.mutable_data();
        for (const Cell cell : cells) *out++ = cell.row, *out++ = cell.column;
        return path;
    });
    module.def("nearest_true", [](const Mask& mask) {
        const uint8_t* bytes = bytes_of(mask);
        py::array_t<int32_t> nearest({mask.shape(0), mask.shape(1)});
        without_gil([&] { nearest_true(bytes, mask.shape(0), mask.shape(1), nearest.mutable_data()); });
        return nearest;
    });
    module.def("clear_length", [](const Pairs& path, const Lanes& lanes) {
        return clear_length(Frame().in(path), Frame().in(lanes));
    });
    module.def("covered",
               [](Pair point, const Lanes& lanes) { return covered(Frame().in(point), Frame().in(lanes)); });

    py::class_<SearchGrid>(module, "SearchGrid")
        .def(py::init([](const Mask& free, Pair origin, double cell_m, double clearance_m) {
            const uint8_t* bytes = bytes_of(free);
            py::gil_scoped_release released;
            return SearchGrid{shrink(BitGrid(bytes, free.shape(0), free.shape(1)), clearance_m / cell_m),
                            {origin, cell_m}};
        }))
        .def("mask", [](const SearchGrid& self) { return unpack(self.grid); })
        .def("component",
             [](const SearchGrid& self, Pair point) {
                 const Cell cell = cell_of(self.frame.in(point));
                 return unpack(without_gil([&] { return component(self.grid, cell); }));
             })
        .def("visible", [](const SearchGrid& self, Pair a,
                           Pair b) { return self.grid.visible(self.frame.in(a), self.frame.in(b)); })
        .def("snap",
             [](const SearchGrid& self, Pair point) {
                 const std::optional<Point> found = snap(self.grid, self.frame.in(point));
                 return found ? self.frame.out({*found}, {point})[0] : point;
             })
        .def("route",
             [](const SearchGrid& self, Pair start, Pair goal, const Lanes& lanes) {
                 const Frame& frame = self.frame;
                 return frame.out(route(self.grid, frame.in(start), frame.in(goal), frame.in(lanes)),
                                  {start, goal});
             })
        .def("refuge",
             [](const SearchGrid& self, Pair start, const Lanes& lanes, const Lanes& wanted, double reach_m) {
                 const Frame& frame = self.frame;
                 return frame.out(refuge(self.grid, frame.in(start), frame.in(lanes), frame.in(wanted),
                                         reach_m / frame.cell_m),
                                  {start});
             });
}
