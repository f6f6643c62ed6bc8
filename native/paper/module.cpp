#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "admm.h"
#include "criterion.h"

namespace py = pybind11;
using namespace paper;

namespace {

using Array = py::array_t<double, py::array::c_style>;

const double* entries(const Array& array, py::ssize_t size) {
    if (array.size() != size) throw py::value_error("an array has the wrong size");
    return array.data();
}

MatrixView matrix(const Array& array, py::ssize_t rows, py::ssize_t columns) {
    if (array.ndim() != 2 || array.shape(0) != rows) throw py::value_error("a matrix has the wrong shape");
    return {entries(array, rows * columns), static_cast<int>(rows), static_cast<int>(columns)};
}

Array to_array(const Vector& vector) { return Array(vector.size(), vector.data()); }

Terms to_terms(const Array& array, int candidates) {
    const MatrixView rows = matrix(array, 3, candidates);
    return {{rows[0], rows[1]}, {rows[1], rows[2]}, {rows[2], rows[3]}};
}

py::tuple to_tuple(const Terms& terms) {
    return py::make_tuple(to_array(terms.variance), to_array(terms.evidence), to_array(terms.novelty));
}

template <class Work>
auto without_gil(Work work) {
    py::gil_scoped_release release;
    return work();
}

// Solvers keep views of their matrices, so those must not be converted copies.
py::arg viewed(const char* name) { return py::arg(name).noconvert(); }

void bind_solvers(py::module_& module) {
    py::class_<Lasso>(module, "Lasso")
        .def(py::init([](const Array& gram, const Array& start) {
                 return Lasso(matrix(gram, start.size(), start.size()), start.data());
             }),
             viewed("gram"), py::arg("start"), py::keep_alive<1, 2>())
        .def("solve", [](Lasso& lasso, const Array& moments, const Array& penalties) {
            const auto size = lasso.weights().size();
            return to_array(
                without_gil([&] { return lasso.solve(entries(moments, size), entries(penalties, size)); }));
        });

    py::class_<Admm>(module, "Admm")
        .def("message", [](const Admm& admm) { return to_array(admm.message()); })
        .def("weights", [](const Admm& admm) { return to_array(admm.weights()); })
        .def("dual", [](const Admm& admm) { return to_array(admm.dual()); })
        .def("advance", [](Admm& admm, const Array& team_sum) {
            without_gil([&] { admm.advance(entries(team_sum, admm.message().size())); });
        });

    py::class_<ExampleAdmm, Admm>(module, "ExampleAdmm")
        .def(py::init([](const Array& metric, const Array& response, const Array& moments, int agents,
                         const Array& penalties, const Array& start, const Array& state) {
                 const auto size = moments.size();
                 return ExampleAdmm(matrix(metric, size, size), matrix(response, size, size), moments.data(),
                                    agents, entries(penalties, size), entries(start, size),
                                    entries(state, size));
             }),
             viewed("metric"), viewed("response"), py::arg("moments"), py::arg("agents"),
             py::arg("penalties"), py::arg("start"), py::arg("state"), py::keep_alive<1, 2>(),
             py::keep_alive<1, 3>());

    py::class_<FeatureAdmm, Admm>(module, "FeatureAdmm")
        .def(py::init([](const Array& columns, const Array& gram, const Array& targets,
                         const Array& compliance, const Array& team_compliance, const Array& penalties,
                         const Array& start, const Array& state) {
                 const auto bases = penalties.size(), size = targets.size();
                 return FeatureAdmm(matrix(columns, bases, size), matrix(gram, bases, bases), targets.data(),
                                    entries(compliance, size), entries(team_compliance, size),
                                    penalties.data(), entries(start, bases), entries(state, size));
             }),
             viewed("columns"), viewed("gram"), py::arg("targets"), py::arg("compliance"),
             py::arg("team_compliance"), py::arg("penalties"), py::arg("start"), py::arg("state"),
             py::keep_alive<1, 2>(), py::keep_alive<1, 3>());
}

// Both forms of the criterion take a square matrix, two matrices with a row for each candidate, and prior
// terms.
template <class Result>
Result with_forms(Result (*make)(MatrixView, MatrixView, MatrixView, Terms), const Array& core,
                  const Array& a, const Array& b, const Array& prior) {
    const int size = core.shape(0), count = a.shape(0);
    return without_gil([&] {
        return make(matrix(core, size, size), matrix(a, count, size), matrix(b, count, size),
                    to_terms(prior, count));
    });
}

ExampleTerms example_terms(MatrixView covariance, MatrixView rows, MatrixView overlaps, Terms prior) {
    return {covariance, rows, overlaps, std::move(prior)};
}

void bind_criteria(py::module_& module) {
    module.def("feature_terms", [](const Array& core, const Array& a, const Array& b, const Array& prior) {
        return to_tuple(with_forms(feature_terms, core, a, b, prior));
    });

    py::class_<ExampleTerms>(module, "ExampleTerms")
        .def(py::init([](const Array& core, const Array& a, const Array& b, const Array& prior) {
            return with_forms(example_terms, core, a, b, prior);
        }))
        .def("terms", [](const ExampleTerms& self) { return to_tuple(self.terms()); })
        .def("pretend", [](ExampleTerms& self, size_t candidate, const Array& heights, double precision) {
            const size_t count = self.terms().variance.size();
            if (candidate >= count) throw py::index_error("no such candidate");
            without_gil([&] { self.pretend(candidate, entries(heights, count), precision); });
        });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
    bind_solvers(module);
    bind_criteria(module);
}
