"""Other tools' ways from a table to a grid, each as a user's script: `gridders.py NAME SAMPLES.csv SIDE OUT.asc`.

It grids a square of 100 m with SIDE cells along each edge, and prints the CPU time of the fit and prediction alone.
"""

import sys
import time
from functools import partial

import numpy as np


def window(neighbours, points, values, cells):
    from pykrige.ok import OrdinaryKriging

    # PyKrige's own variogram fit takes every pair of samples, so it gets a few to fit on.
    few = np.random.default_rng(0).permutation(len(points))[:1500]
    fitted = OrdinaryKriging(*points[few].T, values[few], "spherical", nlags=60, weight=True)
    sill, reach, nugget = fitted.variogram_model_parameters
    variogram = {"psill": sill, "range": reach, "nugget": max(nugget, 0.01)}
    return lambda: OrdinaryKriging(*points.T, values, "spherical", variogram).execute(
        "points", *cells.T, backend="C", n_closest_points=neighbours
    )[0]


def spline(block_m, damping, points, values, cells):
    import verde

    chain = verde.Chain([("blocks", verde.BlockReduce(np.mean, block_m)), ("spline", verde.Spline(damping=damping))])
    return lambda: chain.fit(tuple(points.T), values).predict(tuple(cells.T))


def process(count, points, values, cells):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    some = np.random.default_rng(0).permutation(len(points))[:count]
    peer = GaussianProcessRegressor(kernels.Matern(12, nu=2.5), alpha=0.01, optimizer=None)
    return lambda: peer.fit(points[some], values[some]).predict(cells)


GRIDDERS = {
    "PyKrige, 32 neighbours": partial(window, 32),
    "verde, 2 m blocks": partial(spline, 2.0, 1e-10),
    "verde, 1 m blocks, damping 1e-8": partial(spline, 1.0, 1e-8),
    "verde, 1 m blocks, damping 1e-6": partial(spline, 1.0, 1e-6),
    "scikit-learn, 8,000 of them": partial(process, 8000),
}


def main(name, samples, side, out):
    table, steps = np.loadtxt(samples, delimiter=",", skiprows=1), (np.arange(side) + 0.5) * 100 / side
    work = GRIDDERS[name](table[:, :2], table[:, 2], np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2))
    began_s = time.process_time()
    mean = work()
    print(time.process_time() - began_s)
    header = f"ncols {side}\nnrows {side}\nxllcorner 0\nyllcorner 0\ncellsize {100 / side}"
    np.savetxt(out, np.reshape(mean, (side, side))[::-1], "%.6g", header=header, comments="")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
