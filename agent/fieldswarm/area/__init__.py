"""Free space, its place on the Earth, and grids of values over it."""
