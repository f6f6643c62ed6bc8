// Converts between metres and cells, and forwards.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "gil.h"
#include "navigation/astar.h"
#include "navigation/search_grid.h"

namespace py = pybind11;
using namespace navigation;

namespace {

using Mask = py::array_t<bool, py::array::c_style | py::array::forcecast>;

const uint8_t* bytes_of(const Mask& mask) {
    if (mask.ndim() != 2) throw py::value_error("the grid must have two dimensions");
    return reinterpret_cast<const uint8_t*>(mask.data());
}

// On the wire: an origin as two doubles, then five floats for each capsule.
constexpr size_t kCapsuleBytes = 5 * sizeof(float);

py::bytes pack(const Ground& ground) {
    if (ground.empty()) return {};
    const Point origin = ground[0].a;
    std::string raw(reinterpret_cast<const char*>(&origin), sizeof origin);
    for (const auto& [a, b, radius] : ground) {
        const float row[] = {float(a.x - origin.x), float(a.y - origin.y), float(b.x - origin.x),
                             float(b.y - origin.y), float(radius)};
        raw.append(reinterpret_cast<const char*>(row), kCapsuleBytes);
    }
    return raw;
}

Ground parse(const std::string& raw) {
    Ground ground;
    if (raw.empty()) return ground;
    Point origin;
    if (raw.size() % kCapsuleBytes != sizeof origin) throw py::value_error("ground is cut short");
    std::memcpy(&origin, raw.data(), sizeof origin);
    for (size_t at = sizeof origin; at < raw.size(); at += kCapsuleBytes) {
        float row[5];
        std::memcpy(row, raw.data() + at, kCapsuleBytes);
        const Capsule next{
            {origin.x + row[0], origin.y + row[1]}, {origin.x + row[2], origin.y + row[3]}, row[4]};
        if (!(distance(next.a, {0, 0}) + distance(next.b, {0, 0}) < 1e11 && row[4] >= 0 && row[4] < 1e7))
            throw py::value_error("ground is out of range");
        ground.push_back(next);
    }
    return ground;
}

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

    module.def(
        "time_differences", [](const Pairs& one, const std::vector<double>& one_times, const Pairs& other,
                               const std::vector<double>& other_times, double apart_m) {
            return time_differences(Frame().in(one), one_times, Frame().in(other), other_times, apart_m);
        });

    py::class_<Ground>(module, "Ground")
        .def(py::init([](const Pairs& path, double radius_m) { return around(Frame().in(path), radius_m); }),
             py::arg("path") = Pairs(), py::arg("radius_m") = 0.0)
        .def_static("parse", parse)
        .def_static("join",
                    [](const py::iterable& parts) {
                        Ground whole;
                        for (const py::handle part : parts) {
                            const Ground& ground = part.cast<const Ground&>();
                            whole.insert(whole.end(), ground.begin(), ground.end());
                        }
                        return whole;
                    })
        .def("__bytes__", pack)
        .def("__len__", [](const Ground& self) { return self.size(); })
        .def("widened",
             [](Ground ground, double extra_m) {
                 for (Capsule& capsule : ground) capsule.radius = std::max(0.0, capsule.radius + extra_m);
                 return ground;
             })
        .def("gap", gap)
        .def("without", without)
        .def("clear_length", [](const Ground& self, const Pairs& path,
                                double radius_m) { return clear_length(Frame().in(path), radius_m, self); })
        .def("inside_length", [](const Ground& self, Pair a, Pair b, double radius_m) {
            return inside_length(Frame().in(a), Frame().in(b), radius_m, self);
        });

    const py::call_guard<py::gil_scoped_release> beside_the_control_loop;
    py::class_<SearchGrid>(module, "SearchGrid")
        .def(py::init([](const Mask& free, Pair origin, double cell_m, double clearance_m) {
            const uint8_t* bytes = bytes_of(free);
            py::gil_scoped_release released;
            const double clearance = clearance_m / cell_m;
            const auto cells =
                std::make_shared<BitGrid>(shrink(BitGrid(bytes, free.shape(0), free.shape(1)), clearance));
            return SearchGrid{cells, cells, cells, {}, clearance, {origin, cell_m}};
        }))
        .def("mask", [](const SearchGrid& self) { return unpack(*self.open); })
        .def("count_free", [](const SearchGrid& self) { return self.open->count_free(); })
        .def("visible", [](const SearchGrid& self, Pair a,
                           Pair b) { return self.open->visible(self.frame.in(a), self.frame.in(b)); })
        .def("snap",
             [](const SearchGrid& self, Pair point) {
                 const std::optional<Point> found = snap(*self.open, self.frame.in(point));
                 return found ? self.frame.out({*found}, {point})[0] : point;
             })
        .def(
            "inset",
            [](const SearchGrid& self, double inset_m) {
                return self.with_open(shrink(*self.open, inset_m / self.frame.cell_m));
            },
            beside_the_control_loop)
        .def(
            "without",
            [](const SearchGrid& self, const Ground& solid) { return self.without(self.frame.in(solid)); },
            beside_the_control_loop)
        .def(
            "without_zones",
            [](const SearchGrid& self, const Ground& edges, const std::vector<Pairs>& rings) {
                return self.without_zones(self.frame.in(edges), rings);
            },
            beside_the_control_loop)
        .def(
            "within",
            [](const SearchGrid& self, const Ground& ground) {
                BitGrid outside = *self.open, inside = outside;
                block(outside, self.frame.in(ground), -self.clearance - M_SQRT1_2);
                inside.block_free_cells_of(outside);
                return self.with_open(std::move(inside));
            },
            beside_the_control_loop)
        .def(
            "reached_from",
            [](const SearchGrid& self, Pair point) {
                const Path out = way_out(self.terrain(), self.frame.in(point));
                return self.with_open(
                    component(*self.open, out.empty() ? Cell{-1, -1} : cell_of(out.back())));
            },
            beside_the_control_loop)
        .def(
            "route",
            [](const SearchGrid& self, Pair start, Pair goal, const Ground& traffic) {
                const Frame& frame = self.frame;
                return frame.out(route(self.terrain(), frame.in(start), frame.in(goal), frame.in(traffic)),
                                 {start, goal});
            },
            beside_the_control_loop)
        .def(
            "refuge",
            [](const SearchGrid& self, Pair start, const Ground& traffic, const Ground& wanted,
               double reach_m) {
                const Frame& frame = self.frame;
                return frame.out(refuge(self.terrain(), frame.in(start), frame.in(traffic), frame.in(wanted),
                                        reach_m / frame.cell_m),
                                 {start});
            },
            beside_the_control_loop)
        .def(
            "grow_shares",
            [](const SearchGrid& self, std::vector<Ground> seeds, std::vector<double> quotas_m2,
               double pitch_m, double radius_m) {
                const double cell_m = self.frame.cell_m;
                for (Ground& seed : seeds) seed = self.frame.in(seed);
                for (double& quota : quotas_m2) quota /= cell_m * cell_m;
                auto shares = grow_shares(*self.open, seeds, quotas_m2, pitch_m / cell_m, radius_m / cell_m);
                for (Ground& share : shares) share = self.frame.out(share);
                return shares;
            },
            beside_the_control_loop);

    bind_driving(module);
    bind_sweep(module);
}
