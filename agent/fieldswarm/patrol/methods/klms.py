"""The patrol paper's coverage loop, with kernel least mean squares."""

from fieldswarm.mission.method_tables import PatrolTable
from fieldswarm.patrol.coverage import INPUTS, Coverage
from fieldswarm.patrol.filters import KernelFilter, klms


class KlmsCoverage(Coverage):
    @staticmethod
    def new_filter(table: PatrolTable) -> KernelFilter:
        return klms(INPUTS, table.bandwidth_cells, budget=table.budget or 1000)


METHOD = KlmsCoverage
