"""Runs in SGP-Tools' own environment: PROBLEM.npz to PATHS.npz."""

import sys
import time

import numpy as np
from sgptools.core.transformations import IPPTransform
from sgptools.methods import get_method
from sgptools.utils.gpflow import get_model_params
from sgptools.utils.misc import get_inducing_pts
from sgptools.utils.tsp import run_tsp

PILOT_SAMPLES, WAYPOINTS, SIDE = 300, 20, 50.0

problem = np.load(sys.argv[1])
np.random.seed(0)
scale = SIDE / problem["points"].max()
points, starts, budget = (scale * problem[key] for key in ("points", "starts", "budget_m"))
pilot = np.random.permutation(len(points))[:PILOT_SAMPLES]
readings = problem["truth"][pilot] + np.random.normal(0, problem["noise"], PILOT_SAMPLES)
standardised = ((readings - readings.mean()) / readings.std())[:, None]
_, noise, kernel = get_model_params(points[pilot], standardised, lengthscales=5.0, verbose=False)
targets = points[np.random.permutation(len(points))[:1000]]
# As many stops as a tour of this length can visit.
stops = int(min(WAYPOINTS * len(starts), (budget * len(starts) / 0.9 / SIDE) ** 2))
routes, _ = run_tsp(get_inducing_pts(targets, stops), len(starts), resample=WAYPOINTS, start_nodes=starts, time_limit=5)
transform = IPPTransform(
    num_robots=len(starts), sampling_rate=5, distance_budget=budget, constraint_weight=500, Xu_fixed=starts[:, None]
)
planner = get_method("ContinuousSGP")(
    WAYPOINTS, targets, kernel, noise, transform, num_robots=len(starts), X_init=np.reshape(routes, (-1, 2))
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
