"""Runs seeded missions side by side. It is for scores and ratios of processor time, never for the wall clock."""

import operator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context


@cache
def _pool():
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


def side_by_side(groups):
    """`groups` maps each name to a list of calls. Gives each name its list of results."""
    started = {name: _pool().map(operator.call, calls) for name, calls in groups.items()}
    return {name: list(results) for name, results in started.items()}
