"""What every estimator returns, whether it is of a map or of a patrol."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fieldswarm.arrays import Bools, Floats


@dataclass(frozen=True)
class MapEstimate:
    """A method's account of the field, at the points that were asked for."""

    mean: Floats
    deviation: Floats
    rejected: Bools | None = None  # one for each sample
    layers: dict[str, Floats] = field(default_factory=dict)  # further maps for the report, by title
    figures: dict[str, Any] = field(default_factory=dict)  # for summary.json and the report
    # The mean and deviation at points from the samples up to a time, where that is cheaper than a new fit.
    hindsight: Callable[[float, Floats], tuple[Floats, Floats]] | None = None
    warnings: tuple[str, ...] = ()  # plain sentences for the user
    surveyed: Bools | None = None  # for each point, whether samples speak for it
    # For rows of weights on the points, the deviation of each weighted sum of the map, such as a volume.
    deviation_of_sums: Callable[[Floats], Floats] | None = None
