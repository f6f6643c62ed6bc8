"""Searches of made-up fields of buried iron, by three rovers on lanes 2.5 m apart."""

from dataclasses import replace
from functools import partial

import numpy as np
from every_core import side_by_side

from fieldswarm import Area, simulate
from fieldswarm.desktop.runs.specification import check_specification
from iron import buried_iron
from missions import scenario

FIELDS = range(100, 150)


def search(seed):
    """The targets, those missed by over 1 m, the entries, and whether the spacing was met."""
    field, targets = buried_iron(seed, (40, 25), 6)
    plain = scenario(
        Area.rectangle(40, 25),
        mission={"method": "adaptive", "duration_s": 380, "line_spacing_m": 2.5, "anomaly_over": 10},
        fleet={"drive": "differential", "speed_m_s": 0.8, "radius_m": 0.3, "position_error_m": 0.05},
        sensor={"period_s": 0.25},
        noise=1.0,
        starts=[(2, 2), (4, 2), (6, 2)],
    )
    check = check_specification(simulate(replace(plain, fields=(field,)), seed=seed), None)
    errors_m = np.abs(np.array([anomaly.place for anomaly in check.anomalies])[:, None] - targets @ (1, 1j)).min(0)
    return len(targets), np.sum(errors_m > 1), len(check.anomalies), check.requirements["line_spacing_m"]["passed"]


def figures():
    targets, missed, listed, spaced = np.sum(side_by_side({"": [partial(search, seed) for seed in FIELDS]})[""], 0)
    yield f"targets missed, of {targets}", missed, "<= 0"
    yield "share of false entries", (listed - targets + missed) / listed, "<= 0.1"
    yield "share of fields that meet the spacing", spaced / len(FIELDS), ""
