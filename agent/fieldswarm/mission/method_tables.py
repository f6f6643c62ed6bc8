"""Optional tables that tune the papers' methods."""

from typing import Annotated, Literal

from msgspec import Meta

from fieldswarm.settings import Table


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
