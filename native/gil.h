// Work that can outlast a control period must leave the control loop's thread free to run.
#pragma once

#include <pybind11/pybind11.h>

template <class Work>
auto without_gil(Work work) {
    pybind11::gil_scoped_release released;
    return work();
}
