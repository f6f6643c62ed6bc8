#pragma once

#include "navigation/bit_grid.h"

namespace navigation {

// The cells of an optimal 8-connected path that cuts no corner; empty if there is none.
std::vector<Cell> shortest_path(const BitGrid& grid, Cell start, Cell goal);

}  // namespace navigation
