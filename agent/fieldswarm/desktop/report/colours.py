"""The colours of maps and lines."""

import numpy as np
from numpy.typing import NDArray

LINES = ("#1f5fbf", "#e8590c", "#2b8a3e", "#c2255c", "#7048e8", "#0c8599", "#a87900", "#495057")
# Evenly spaced stops. Viridis and magma are Smith and van der Walt's, and in the public domain.
_STOPS = {
    "viridis": "440154 482374 404387 345e8d 29788e 20908c 22a784 44be70 79d151 bdde26 fde724",
    "magma": "000003 140d35 3b0f6f 63197f 8c2980 b63679 dd4968 f6705b fd9f6c fdcf92 fbfcbf",
    "blue to red": "0a3470 2f74b8 9cc6e2 ffffff f4ad8c c8433a 6b0a1e",
    "pale": "a4a8ae fcfcfd",
}


def palette(name: str, count: int = 256) -> NDArray[np.uint8]:
    """Rows of red, green and blue, from the lowest value's to the highest's."""
    stops = np.frombuffer(bytes.fromhex(_STOPS[name]), np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(stops) - 1, count)
    return np.column_stack([np.interp(places, range(len(stops)), part) for part in stops.T]).round().astype(np.uint8)
