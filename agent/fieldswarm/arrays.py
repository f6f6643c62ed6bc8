"""Names for the array types. Points are rows of (x, y), in metres, in the area's frame."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Complexes = NDArray[np.complex128]  # places and directions in the plane, as x + iy
Point = tuple[float, float]
