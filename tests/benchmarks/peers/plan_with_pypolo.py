"""Runs in PyPolo's own environment: PROBLEM.npz to PATHS.npz."""

import sys

import numpy as np
import pypolo
import torch
from scipy.spatial import KDTree

PILOT_SAMPLES = 50  # it cannot scale its inputs without some; they do not count in its map

problem = np.load(sys.argv[1])
torch.set_num_threads(1)
torch.manual_seed(0)
random = np.random.RandomState(0)
points, truth, budget_m, stride_m = (problem[key] for key in ("points", "truth", "budget_m", "stride_m"))
scale = 20 / points.max()  # its controller suits a 20 m square
cells = KDTree(points)


def read(places):
    return (truth[cells.query(places / scale)[1]] + random.normal(0, problem["noise"], len(places)))[:, None]


pilot = random.uniform(0, 20, (PILOT_SAMPLES, 2))
kernel = pypolo.kernels.AK(1.0, np.linspace(0.01, 0.5, 10), 2, 10, 10)
model = pypolo.models.GPR(pilot, read(pilot), kernel, 1.0)
model.optimize(200, verbose=False)
planners = []
for start in problem["starts"]:
    heading = np.arctan2(*(10 - start * scale)[::-1])
    boat = pypolo.robots.USV(np.r_[start * scale, heading], 20.0, 1.0, 0.1, 1 / float(stride_m * scale))
    planners.append(pypolo.strategies.MyopicPlanning([0, 20, 0, 20], random, 1000, boat))
paths = [start[None] for start in problem["starts"]]
driven_m = np.zeros(len(planners))
while driven_m.min() < budget_m:
    robot = driven_m.argmin()
    places = planners[robot].get(model)
    paths[robot] = np.vstack([paths[robot], places / scale])
    driven_m[robot] = np.hypot(*np.diff(paths[robot], axis=0).T).sum()
    model.add_data(places, read(places))
    model.optimize(2, verbose=False)
np.savez(sys.argv[2], *paths)
