"""Runs in SGP-Tools' own environment: PROBLEM.npz to PATHS.npz."""

import sys
import time

import numpy as np
from sgptools.core.transformations import IPPTransform
from sgptools.methods import get_method
from sgptools.utils.gpflow import get_model_params
from sgptools.utils.misc import get_inducing_pts
from sgptools.utils.tsp import run_tsp

PILOT_SAMPLES = 300
SIDE = 50.0

problem = np.load(sys.argv[1])
np.random.seed(problem["seed"])
scale = SIDE / problem["points"].max()
points, starts, budget = (scale * problem[key] for key in ("points", "starts", "budget_m"))
pilot = np.random.permutation(len(points))[:PILOT_SAMPLES]
readings = problem["truth"][pilot] + np.random.normal(0, problem["noise"], PILOT_SAMPLES)
standardised = ((readings - readings.mean()) / readings.std())[:, None]
_, noise, kernel = get_model_params(points[pilot], standardised, lengthscales=5.0, verbose=False)
targets = points[np.random.permutation(len(points))[:1000]]
# Its search keeps near the length of its first routes, so these get as many stops as fill the budget.
stops = (budget * len(starts) / 0.9 / SIDE) ** 2
for _ in range(3):
    waypoints = int(1.2 * stops / len(starts)) + 2
    nodes = get_inducing_pts(targets, int(stops))
    routes, lengths = run_tsp(nodes, len(starts), 1.5 * budget, resample=waypoints, start_nodes=starts, time_limit=5)
    stops *= (1.05 * budget / np.mean(lengths)) ** 2
transform = IPPTransform(
    num_robots=len(starts), sampling_rate=3, distance_budget=budget, constraint_weight=500, Xu_fixed=starts[:, None]
)
planner = get_method("ContinuousSGP")(
    waypoints, targets, kernel, noise, transform, num_robots=len(starts), X_init=np.reshape(routes, (-1, 2))
)
started = time.process_time()
paths = planner.optimize(max_steps=500)
plan_s = time.process_time() - started
# A replan: the kernel has changed a little, and the search starts from the present routes.
kernel.lengthscales.assign(kernel.lengthscales * 0.9)
planner.update(kernel, noise)
started = time.process_time()
planner.optimize(max_steps=500)
np.savez(sys.argv[2], *(paths / scale), replan_s=time.process_time() - started, plan_s=plan_s)
