"""Small patrols for tests."""

from dataclasses import replace

import msgspec
import numpy as np

from fieldswarm import Area
from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import PatrolTable
from missions import scenario


def open_ground(side):
    return Area(np.ones((side, side), bool), (0.0, 0.0), 1.0)


def well(side, x, y, depth=0.5):
    north, east = np.mgrid[:side, :side] + 0.5
    return 0.75 - depth * np.exp(-((east - x) ** 2 + (north - y) ** 2) / 32)


def patrol(field, method="adaptive", steps=300, *, area=None, table=(), mission=(), fleet=(), **world):
    """Two robots with footprints of 2 m on a field of 1 m cells."""
    case = scenario(
        area or open_ground(len(field)),
        mission={"kind": "patrol", "method": method, "duration_s": steps, "return_home": False, **dict(mission)},
        fleet={"radius_m": 0.4, **dict(fleet)},
        sensor={"footprint_m": 2.0},
        **{"kind": "intruders", "noise": 0.0, "starts": [(1.5, 1.5), (4.5, 1.5)], **world},
    )
    told = msgspec.structs.replace(case.mission, patrol=PatrolTable(**dict(table)))
    return replace(case, mission=told, fields=(Grid(field, (0.0, 0.0), 1.0),))
