#include "arrays.h"
#include "tours.h"

namespace fieldswarm {
namespace {

// Stages arrive as (probes, tracks, spacing, blur, until, weight). A track is (x, y, x, y).
using StageInput = std::tuple<Floats, Floats, double, double, double, double>;
// Errands arrive as (path, heading, budget, fixed end).
using ErrandInput = std::tuple<Floats, double, double, bool>;

Stage make_stage(const StageInput& input) {
    const auto& [probes, tracks, spacing, blur, until, weight] = input;
    const auto* first = reinterpret_cast<const Probe*>(probes.data());
    const py::ssize_t count = count_rows(probes, 3);
    require(count > 0 && spacing > 0 && blur > 0, "a stage needs probes and a scale");
    Doubt doubt({first, first + count}, spacing, blur);
    for (py::ssize_t i = 0; i < count_rows(tracks, 4); ++i) {
        const double* track = tracks.data(i);
        doubt.add({track[0], track[1]}, {track[2], track[3]}, 1);
    }
    doubt.trial_total();
    doubt.keep();
    return {std::move(doubt), until, weight};
}

std::vector<Floats> improve(const navigation::BitGrid& roads, const std::vector<StageInput>& stage_inputs,
                            const std::vector<ErrandInput>& errand_inputs, std::array<double, 2> turn_costs,
                            double worth, int moves, double heat, uint64_t seed) {
    require(!stage_inputs.empty() && stage_inputs.size() <= kMostStages, "too few or too many stages");
    require(!errand_inputs.empty(), "there is no route to improve");
    const auto paths = without_gil([&] {
        std::vector<Stage> stages;
        for (const StageInput& input : stage_inputs) stages.push_back(make_stage(input));
        std::vector<Errand> errands;
        for (const auto& [path, heading, budget, fixed_end] : errand_inputs) {
            const auto* first = reinterpret_cast<const Point*>(path.data());
            require(count_rows(path, 2) > 0, "a route needs a start");
            errands.push_back(
                {{first, first + path.shape(0)}, {std::cos(heading), std::sin(heading)}, budget, fixed_end});
        }
        return anneal(roads, std::move(stages), errands, {turn_costs[0], turn_costs[1]},
                      std::get<2>(stage_inputs.back()), worth, moves, heat, seed);
    });
    std::vector<Floats> arrays;
    for (const auto& path : paths) arrays.push_back(Floats({path.size(), size_t(2)}, &path[0].x));
    return arrays;
}

}  // namespace

void bind_tours(py::module_& module) {
    py::class_<navigation::BitGrid>(module, "TourGround", py::module_local())
        .def(py::init([](const Array<bool>& free) {
            require(free.ndim() == 2, "the ground is a grid");
            return navigation::BitGrid(reinterpret_cast<const uint8_t*>(free.data()), free.shape(0),
                                       free.shape(1));
        }))
        .def("improve", improve);
}

}  // namespace fieldswarm
