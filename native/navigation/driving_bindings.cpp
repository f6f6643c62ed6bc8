// The learner and the follower, for Python.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "navigation/follower.h"
#include "navigation/search_grid.h"

namespace py = pybind11;

namespace navigation {
namespace {

using Triple = std::tuple<double, double, double>;

Triple as_tuple(Velocity velocity) {
    return {velocity.linear.real(), velocity.linear.imag(), velocity.turn_rad_s};
}

// How far a place lies from the grid's open cells.
std::function<double(Vector)> distance_beyond(const SearchGrid* grid) {
    return [grid](Vector place) {
        if (!grid) return 0.0;
        const Point point = grid->frame.in(Pair{place.real(), place.imag()});
        return distance_to_free(*grid->open, point, 2 * grid->clearance) * grid->frame.cell_m;
    };
}

}  // namespace

void bind_driving(py::module_& module) {
    py::class_<Learner>(module, "Learner")
        .def(py::init([](bool holonomic, bool drifts, double speed_m_s, double turn_rate_rad_s,
                         double response_s, double turn_radius_m) {
            return Learner({holonomic, drifts, speed_m_s, turn_rate_rad_s, response_s, turn_radius_m});
        }))
        .def("command",
             [](Learner& self, double time_s, double forward_m_s, double left_m_s, double turn_rad_s,
                bool over_ground) {
                 return self.command(time_s, {{forward_m_s, left_m_s}, turn_rad_s}, over_ground);
             })
        .def("see", [](Learner& self, double time_s, double x_m, double y_m, double heading_rad,
                       double error_m) { self.see(time_s, {x_m, y_m}, heading_rad, error_m); })
        .def("pose",
             [](const Learner& self, double time_s) {
                 const Motion motion = self.motion(time_s);
                 return Triple{motion.place.real(), motion.place.imag(), motion.heading_rad};
             })
        .def("velocity",
             [](const Learner& self, double time_s) { return as_tuple(self.motion(time_s).velocity); })
        .def("current",
             [](const Learner& self) { return Pair{self.sure_current().real(), self.sure_current().imag()}; })
        .def("strongest_flow", &Learner::strongest_flow)
        .def("findings", [](const Learner& self) {
            const auto of = [&](Learner::Part part) { return Pair{self.value(part), self.deviation(part)}; };
            return std::map<std::string, Pair>{{"speed_m_s", of(Learner::kSpeed)},
                                               {"turn_rate_rad_s", of(Learner::kTurnRate)},
                                               {"response_s", of(Learner::kResponse)},
                                               {"turn_radius_m", of(Learner::kTurnRadius)},
                                               {"compass_error_rad", of(Learner::kCompass)}};
        });

    py::class_<Follower>(module, "Follower")
        .def(py::init<>())
        .def("follow", [](Follower& self, const Learner& learner, double time_s,
                          const std::vector<Pair>& path, double further_m, double limit_m_s, double margin_m,
                          double steering_s, double window_m, double period_s, double run_on_s, double size_m,
                          const Ground& others, const SearchGrid* grid, const SearchGrid* bounds) {
            if (path.empty() || !(limit_m_s > 0)) throw py::value_error("it needs a path, and leave to move");
            Task task{{},
                      further_m,
                      limit_m_s,
                      margin_m,
                      steering_s,
                      window_m,
                      period_s,
                      run_on_s,
                      {},
                      distance_beyond(grid),
                      distance_beyond(bounds)};
            for (const auto& [x_m, y_m] : path) task.path.emplace_back(x_m, y_m);
            const double run_on_m = run_on_s * learner.stated().speed_m_s;
            const Ground near = around(Frame().in(path), size_m + 3 * margin_m + run_on_m);
            for (const Capsule& other : others)
                if (gap(near, {other}) < 0) task.others.push_back({other.a, other.b, other.radius + size_m});
            return as_tuple(self.follow(task, learner, learner.motion(time_s)));
        });
}

}  // namespace navigation
