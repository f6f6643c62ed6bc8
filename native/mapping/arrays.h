// NumPy arrays as the bindings take them.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>

#include "gil.h"

namespace py = pybind11;

namespace fieldswarm {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Floats = Array<double>;
using Ints = Array<int64_t>;

inline void require(bool condition, const char* message) {
    if (!condition) throw py::value_error(message);
}

inline py::ssize_t count_rows(const py::array& array, py::ssize_t columns) {
    require(array.ndim() == 2 && array.shape(1) == columns, "an array has the wrong shape");
    return array.shape(0);
}

}  // namespace fieldswarm
