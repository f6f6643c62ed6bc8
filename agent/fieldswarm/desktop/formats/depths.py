"""Depths count downwards, whichever way a file gives them."""

import warnings
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.errors import InputWarning


def positive_down(values: Floats, sensor: SensorTable, source: Path, levels: Floats | float = 0.0) -> Floats:
    """`levels` have been subtracted from the values, and may have left true depths negative."""
    if not sensor.is_depth or np.nansum(np.sign(values + levels)) >= 0:
        return values
    warnings.warn(f"The depths of {source.name} are negative downwards, so their sign was turned.", InputWarning, 1)
    return 0 - values  # which leaves no -0
