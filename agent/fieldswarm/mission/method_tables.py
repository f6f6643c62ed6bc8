"""Optional tables that tune the papers' methods."""

from typing import Annotated, Literal

from msgspec import Meta

from fieldswarm.settings import Positive, Share, Table


class PaperTable(Table, frozen=True, kw_only=True):
    """[paper]: the exploration paper's methods."""

    bases: Annotated[int, Meta(ge=32, le=1500)] = 560
    topology: Literal["full", "ring", "line"] = "full"  # who hears whom, in the order of the robots' names
    criterion: Literal["measurement", "feature"] | None = None  # by default, `feature` for D-R-ARD alone
    readings: Annotated[int, Meta(ge=2, le=1000)] = 3  # at each stop
    en_route: bool = True  # also use the readings taken between stops
    max_rounds: Annotated[int, Meta(ge=3, le=100_000)] = 240  # of ADMM, in one estimate
    passes: Annotated[int, Meta(ge=1, le=20)] = 3  # of R-ARD
    preconditioned: bool = True  # false gives textbook ADMM


class PatrolTable(Table, frozen=True, kw_only=True):
    """[patrol]: patrol missions."""

    # What a reading is: how long an intruder waited, what has piled up since the last visit, or a changing field.
    readings: Literal["waits", "backlog", "field"] | None = None  # by default `waits`, or what the world gives
    cell_m: Positive | None = None  # by default about one sensor period's drive
    window_s: Positive | None = None  # the time that matters; by default `keep_s`, or the duration
    # The rest is for `krls` and `klms`.
    reward: Literal["direct", "cantelli", "bandit"] = "bandit"
    move: Literal["argmax", "centroid"] = "argmax"
    dictionary: Literal["budget", "threshold", "exact"] = "budget"
    budget: Annotated[int, Meta(ge=8, le=10_000)] | None = None  # the most samples stored
    threshold: Share = 0.001
    bandwidth_cells: Positive = 10.0
    range_cells: Annotated[float, Meta(ge=1, le=50)] = 5.0
    patience_periods: Annotated[int, Meta(ge=1, le=100_000)] = 10
