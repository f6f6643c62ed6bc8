"""The patrol paper's coverage loop, with kernel recursive least squares."""

from fieldswarm.mission.method_tables import PatrolTable
from fieldswarm.patrol.coverage import INPUTS, TIME_INPUT, Coverage
from fieldswarm.patrol.filters import KernelFilter, exact_krls, krls, threshold_krls


class KrlsCoverage(Coverage):
    @staticmethod
    def new_filter(table: PatrolTable) -> KernelFilter:
        if table.dictionary == "exact":
            return exact_krls(INPUTS, table.bandwidth_cells, capacity=table.budget or 10_000)
        if table.dictionary == "threshold":
            return threshold_krls(INPUTS, table.bandwidth_cells, table.threshold, capacity=table.budget or 2000)
        return krls(INPUTS, table.bandwidth_cells, budget=table.budget or 200, time_input=TIME_INPUT)


METHOD = KrlsCoverage
