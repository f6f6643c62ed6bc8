"""Lends NumPy's memory to the C core, which allocates none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.patrol._native import ffi

_C_TYPES: dict[Any, Any] = {np.dtype(np.float64): ffi.typeof("double[]"), np.dtype(np.intc): ffi.typeof("int[]")}


def pointer(array: NDArray[Any]) -> Any:
    """To a contiguous array of float64 or int32. It keeps the array alive."""
    return ffi.from_buffer(_C_TYPES[array.dtype], array)


class Struct:
    """A C struct, with the arrays and other structs that it points to kept alive."""

    def __init__(self, name: str, **fields: Any) -> None:
        self._fields = {
            key: pointer(value) if isinstance(value, np.ndarray) else value for key, value in fields.items()
        }
        plain = {key: value.c if isinstance(value, Struct) else value for key, value in self._fields.items()}
        self.c: Any = ffi.new(f"struct {name} *", plain)
