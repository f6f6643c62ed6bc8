"""Optional tables that tune the papers' methods."""

from fieldswarm.settings import Table


class PaperTable(Table, frozen=True, kw_only=True):
    """[paper]: the exploration paper's methods."""


class PatrolTable(Table, frozen=True, kw_only=True):
    """[patrol]: patrol missions."""
