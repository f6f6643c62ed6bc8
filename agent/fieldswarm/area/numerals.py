"""Many numbers as text. The JSON encoder spells them several times as fast as `repr`, and as exactly."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray


def spelt(numbers: NDArray[Any]) -> list[bytes]:
    words = msgspec.json.encode(numbers.tolist())[1:-1].split(b",") if len(numbers) else []
    for at in np.flatnonzero(~np.isfinite(numbers)).tolist():
        words[at] = b"%f" % numbers[at]
    return words


def spelt_row(numbers: NDArray[Any]) -> bytes:
    """Finite numbers, with spaces between."""
    return msgspec.json.encode(numbers.tolist())[1:-1].replace(b",", b" ")
