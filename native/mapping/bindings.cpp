#include "arrays.h"
#include "kriging.h"
#include "point_tree.h"
#include "posterior.h"
#include "tile_tree.h"

namespace fieldswarm {
namespace {

Sites as_sites(const Floats& features) {
    require(features.ndim() == 2 && features.shape(0) == kFeatures, "sites need one row for each feature");
    return {features.data(), features.shape(1)};
}

template <class Search>
Ints search(py::ssize_t queries, int count, Search run) {
    require(count > 0, "ask for at least one neighbour");
    Ints found({queries, py::ssize_t(count)});
    without_gil([&] { run(found.mutable_data()); });
    return found;
}

void bind_posterior(py::module_& module) {
    py::class_<Posterior>(module, "Posterior", py::module_local())
        .def(py::init([](const Floats& mean, const Floats& covariance) {
            require(count_rows(covariance, mean.size()) == mean.size(), "the covariance must be square");
            return Posterior(mean.size(), mean.data(), covariance.data());
        }))
        .def("update",
             [](Posterior& self, const Floats& rows, const Floats& values, double noise_variance) {
                 require(count_rows(rows, self.size()) == values.size(), "each row needs a value");
                 without_gil([&] {
                     for (py::ssize_t i = 0; i < values.size(); ++i)
                         self.update(rows.data(i), values.data()[i], noise_variance);
                 });
             })
        .def("mean", [](const Posterior& self) { return Floats(self.size(), self.mean()); })
        .def("variances", [](const Posterior& self) { return Floats(self.size(), self.variances()); })
        .def("covariance", [](Posterior& self) {
            Floats out({self.size(), self.size()});
            self.covariance(out.mutable_data());
            return out;
        });
}

void bind_point_tree(py::module_& module) {
    py::class_<PointTree>(module, "PointTree")
        .def(py::init([](const Floats& points) {
            const int count = count_rows(points, 2);
            require(count <= PointTree::kMostPoints, "too many points for one tree");
            return without_gil([&] { return PointTree(points.data(), count); });
        }))
        .def("nearest",
             [](const PointTree& self, const Floats& points) {
                 const py::ssize_t queries = count_rows(points, 2);
                 return search(queries, 1, [&](int64_t* out) { self.nearest(points.data(), queries, out); })
                     .reshape({queries});
             })
        .def("nearest_apart",
             [](PointTree& self, const Ints& members, int gap, double detail, int count) {
                 const int64_t* first = members.data();
                 require(std::all_of(first, first + members.size(),
                                     [&](int64_t i) { return 0 <= i && i < self.size(); }),
                         "no such point");
                 return search(members.size(), count, [&](int64_t* out) {
                     self.nearest_apart(first, members.size(), gap, detail, count, out);
                 });
             })
        .def("coarsest",
             [](PointTree& self, int count) {
                 const std::vector<int64_t> indices = self.coarsest(count);
                 return Ints(indices.size(), indices.data());
             })
        .def("nearest_coarser",
             [](PointTree& self, int count) {
                 return search(self.size(), count, [&](int64_t* out) { self.nearest_coarser(count, out); });
             })
        .def("around", [](PointTree& self, const Floats& squares, double detail, int count) {
            const py::ssize_t queries = count_rows(squares, 3);
            return search(queries, count,
                          [&](int64_t* out) { self.around(squares.data(), queries, detail, count, out); });
        });
}

void check_groups(const Ints& groups, Sites sites) {
    require(groups.ndim() == 2 && groups.shape(1) > 1, "a group is neighbours and then a target");
    const py::ssize_t width = groups.shape(1);
    for (const int64_t* group = groups.data(); group < groups.data() + groups.size(); group += width)
        require(group[width - 1] >= 0 && *std::max_element(group, group + width) < sites.count,
                "no such site");
}

void bind_kriging(py::module_& module) {
    module.attr("SCALES") = kScales;
    module.def("linearise", [](const Floats& features, const Floats& values, const Ints& groups) {
        const Sites sites = as_sites(features);
        check_groups(groups, sites);
        require(values.size() == sites.count, "each site needs a value");
        const py::ssize_t rows = groups.shape(0), lines = 1 + kDerivatives;
        Floats means({lines, rows}), variances({lines, rows});
        without_gil([&] {
            linearise(sites, values.data(), groups.data(), rows, groups.shape(1), means.mutable_data(),
                      variances.mutable_data());
        });
        return py::make_tuple(means, variances);
    });
    module.def("rises", [](const Floats& features, const Floats& values, const Ints& groups, double step) {
        const Sites sites = as_sites(features);
        check_groups(groups, sites);
        require(values.size() == sites.count, "each site needs a value");
        Floats out({groups.shape(0), py::ssize_t(2)});
        without_gil([&] {
            rises(sites, values.data(), groups.data(), groups.shape(0), groups.shape(1), step,
                  out.mutable_data());
        });
        return out;
    });
    module.def("regress", [](const Floats& features, const Ints& groups) {
        const Sites sites = as_sites(features);
        check_groups(groups, sites);
        const py::ssize_t rows = groups.shape(0), width = groups.shape(1);
        Floats weights({rows, width - 1}), variances(rows);
        without_gil([&] {
            regress(sites, groups.data(), rows, width, weights.mutable_data(), variances.mutable_data());
        });
        return py::make_tuple(weights, variances);
    });
    module.def("condition", [](const Floats& features, const Floats& values, const Floats& node_features,
                               bool joint) {
        const Sites sites = as_sites(features), nodes = as_sites(node_features);
        require(values.size() == sites.count, "each site needs a value");
        Floats mean(nodes.count), variances(nodes.count), covariance({joint * nodes.count, nodes.count});
        without_gil([&] {
            condition(sites, values.data(), nodes, mean.mutable_data(), variances.mutable_data(),
                      joint ? covariance.mutable_data() : nullptr);
        });
        return py::make_tuple(mean, joint ? covariance : variances);
    });
}

// For each group, the weighted sum of its members' rows.
Floats combine_rows(const Floats& rows, const Ints& groups, const Floats& weights) {
    require(rows.ndim() == 2 && groups.ndim() == 2 && weights.size() == groups.size(),
            "each member needs a weight");
    check_groups(groups, {nullptr, rows.shape(0)});
    const py::ssize_t width = rows.shape(1), members = groups.shape(1);
    Floats sums({groups.shape(0), width});
    std::fill_n(sums.mutable_data(), sums.size(), 0.0);
    for (py::ssize_t i = 0; i < groups.size(); ++i) {
        if (groups.data()[i] < 0) continue;
        const double *row = rows.data() + groups.data()[i] * width, weight = weights.data()[i];
        double* sum = sums.mutable_data() + i / members * width;
        for (py::ssize_t k = 0; k < width; ++k) sum[k] += weight * row[k];
    }
    return sums;
}

// Viterbi's algorithm: labels each reading good or bad at the least cost. A bad one earns its `evidence`. A
// step costs its jump, unless the label changes there. Between two bad readings it costs no more than a
// change.
Array<bool> decode_runs(const Floats& evidence, const Floats& jump_costs, double switch_cost) {
    const py::ssize_t steps = evidence.size() - 1;
    require(jump_costs.size() == steps, "each step needs a cost");
    std::vector<std::array<bool, 2>> after_bad(steps);  // on the cheapest way to a good and to a bad reading
    double good = 0;
    double bad = -evidence.data()[0];
    for (py::ssize_t i = 0; i < steps; ++i) {
        const double stay = good + jump_costs.data()[i];
        const double leave = bad + switch_cost;
        const double enter = good + switch_cost;
        const double go_on = bad + std::min(jump_costs.data()[i], switch_cost);
        after_bad[i] = {leave < stay, go_on < enter};
        good = std::min(stay, leave);
        bad = std::min(go_on, enter) - evidence.data()[i + 1];
    }
    Array<bool> labels(steps + 1);
    bool* label = labels.mutable_data();
    label[steps] = bad < good;
    for (py::ssize_t i = steps - 1; i >= 0; --i) label[i] = after_bad[i][label[i + 1]];
    return labels;
}

// For each value, the one of this rank among those within `reach` of it. Zeros lie beyond the ends.
Floats running_rank(const Floats& values, int reach, int rank) {
    require(0 <= rank && rank <= 2 * reach, "no such rank");
    const auto at = [&](py::ssize_t i) { return i < 0 || i >= values.size() ? 0 : values.data()[i]; };
    Floats ranked(values.size());
    std::vector<double> window(2 * reach + 1);  // in order
    for (py::ssize_t i = -reach; i < values.size(); ++i) {
        window.erase(
            std::min(std::lower_bound(window.begin(), window.end(), at(i - reach - 1)), window.end() - 1));
        window.insert(std::lower_bound(window.begin(), window.end(), at(i + reach)), at(i + reach));
        if (i >= 0) ranked.mutable_data()[i] = window[rank];
    }
    return ranked;
}

py::tuple read_tiles(const TileTree& tree, const Floats& means, const Floats& variances,
                     const Floats& points) {
    const py::ssize_t tiles = tree.tiles().size(), count = count_rows(points, 2);
    require(count_rows(means, TileTree::kNodes) == tiles && variances.size() == means.size(),
            "one lattice a tile");
    Floats mean(count), variance(count);
    without_gil([&] {
        const double* point = points.data();
        for (py::ssize_t i = 0; i < count; ++i)
            tree.read(means.data(), variances.data(), point[2 * i], point[2 * i + 1], mean.mutable_data()[i],
                      variance.mutable_data()[i]);
    });
    return py::make_tuple(mean, variance);
}

py::tuple tiles_over(const TileTree& tree, const Floats& points) {
    std::vector<int64_t> tiles, indices;
    std::vector<double> shares;
    for (py::ssize_t i = 0; i < count_rows(points, 2); ++i)
        tree.visit(points.at(i, 0), points.at(i, 1), [&](const TileTree::Stencil& stencil) {
            tiles.push_back(stencil.tile);
            indices.push_back(i);
            shares.push_back(stencil.share);
        });
    return py::make_tuple(Ints(tiles.size(), tiles.data()), Ints(indices.size(), indices.data()),
                          Floats(shares.size(), shares.data()));
}

Floats lattice_rows(const TileTree& tree, int tile, const Floats& points) {
    Floats rows({count_rows(points, 2), py::ssize_t(TileTree::kNodes)});
    std::fill_n(rows.mutable_data(), rows.size(), 0.0);
    for (py::ssize_t i = 0; i < rows.shape(0); ++i)
        tree.visit(points.at(i, 0), points.at(i, 1), [&](const TileTree::Stencil& stencil) {
            if (stencil.tile != tile) return;
            for (int k = 0; k < 16; ++k)
                rows.mutable_at(i, stencil.corner + k / 4 * TileTree::kSide + k % 4) =
                    stencil.up()[k / 4] * stencil.across()[k % 4];
        });
    return rows;
}

void bind_tile_tree(py::module_& module) {
    module.attr("TILE_STEPS") = TileTree::kCore;
    module.attr("TILE_MARGIN") = TileTree::kMargin;
    py::class_<TileTree>(module, "TileTree")
        .def(py::init(
            [](std::array<double, 2> size, const Floats& points, int most_points, double largest_side) {
                require(size[0] > 0 && size[1] > 0 && largest_side > 0, "a tile tree needs a size");
                return TileTree({0, 0, size[0], size[1]}, points.data(), count_rows(points, 2), most_points,
                                largest_side);
            }))
        .def("tiles",
             [](const TileTree& self) {
                 return Floats({self.tiles().size(), size_t(3)}, &self.tiles()[0].west);
             })
        .def("read", read_tiles)
        .def("tiles_over", tiles_over)
        .def("lattice_rows", lattice_rows);
}

}  // namespace

void bind_tours(py::module_& module);

PYBIND11_MODULE(_native, module) {
    bind_posterior(module);
    bind_point_tree(module);
    bind_kriging(module);
    bind_tile_tree(module);
    bind_tours(module);
    module.def("combine_rows", combine_rows);
    module.def("running_rank", running_rank);
    module.def("decode_runs", decode_runs);
}

}  // namespace fieldswarm
