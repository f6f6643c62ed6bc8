"""The colours of maps and lines."""

import re
import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

LINES = (
    "#1f5fbf", "#e8590c", "#2b8a3e", "#c2255c", "#7048e8", "#0c8599", "#a87900", "#495057",
    "#f783ac", "#82c91e", "#22b8cf", "#fab005", "#862e9c", "#8d5524", "#20c997", "#748ffc",
    "#e03131", "#da77f2", "#5c7a00", "#0b2a6b", "#ffa07a", "#087f5b", "#9aa3ad", "#7a0c2e",
    "#c9b037", "#4dabf7", "#d6249f", "#69db7c", "#b08968", "#3b1f8f", "#99e9f2", "#111111",
)  # fmt: skip
# Evenly spaced stops. The first two are Smith and van der Walt's viridis and magma, in the public domain.
_STOPS = {
    "field": "440154 482374 404387 345e8d 29788e 20908c 22a784 44be70 79d151 bdde26 fde724",
    "safety": "000003 140d35 3b0f6f 63197f 8c2980 b63679 dd4968 f6705b fd9f6c fdcf92 fbfcbf",
    "water": "f0fae6 b5e3d0 62bcd3 2f7fbd 1b4489",
}
_STOPS["need"] = " ".join(_STOPS["safety"].split()[::-1])
PATROL_SCHEMES = {"waits": "safety", "backlog": "need", "field": "field"}  # by what the readings are


def robot_colours(names: Iterable[str]) -> dict[str, str]:
    """Each takes the colour of the number in its name, or the next free one, so a newcomer changes nobody's."""
    slots: dict[str, int] = {}
    for name in names:
        numbers = re.findall(r"\d{1,9}", name)
        wanted = int(numbers[-1]) - 1 if numbers else zlib.crc32(name.encode())
        choices = [(wanted + step) % len(LINES) for step in range(len(LINES))]
        slots[name] = next((slot for slot in choices if slot not in slots.values()), choices[0])
    return {name: LINES[slot] for name, slot in slots.items()}


def palette(name: str, count: int = 256) -> NDArray[np.uint8]:
    """Rows of red, green and blue, from the lowest value's to the highest's."""
    stops = np.frombuffer(bytes.fromhex(_STOPS[name]), np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(stops) - 1, count)
    return np.column_stack([np.interp(places, range(len(stops)), part) for part in stops.T]).round().astype(np.uint8)
