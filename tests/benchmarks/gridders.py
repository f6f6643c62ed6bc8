"""Other tools' ways from a table to a grid, each as a user's script: `gridders.py NAME SAMPLES.csv SIDE OUT.asc`.

It grids a square of 100 m with SIDE cells along each edge, and prints two CPU times: that of learning the tool's
settings, and that of the fit and prediction. Each tool gets block means, on which it is both quicker and more exact.
Time in the kernel is left out: it goes on fresh pages of memory, and varies tenfold on a virtual machine.
"""

import resource
import sys

import numpy as np


def block_means(points, values, block_m):
    _, blocks, counts = np.unique(np.floor(points / block_m) @ (1, 1j), return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(blocks, column) / counts for column in (*points.T, values)])
    return means[:, :2], means[:, 2]


def some(count, points, values):
    chosen = np.random.default_rng(0).permutation(len(points))[:count]
    return points[chosen], values[chosen]


def window():
    from pykrige.ok import OrdinaryKriging

    def learn(points, values):
        points, values = some(1500, points, values)
        fitted = OrdinaryKriging(*points.T, values, "spherical", nlags=60, weight=True)
        return dict(
            zip(("psill", "range", "nugget"), np.maximum(fitted.variogram_model_parameters, 0.001), strict=True)
        )

    def predict(variogram, points, values, cells):
        peer = OrdinaryKriging(*points.T, values, "spherical", variogram)
        return peer.execute("points", *cells.T, backend="C", n_closest_points=32)[0]

    return learn, predict


def spline(damping):
    """The damping is always given free."""
    import verde

    return (
        lambda points, values: verde.Spline(damping=damping),
        lambda peer, points, values, cells: peer.fit(tuple(points.T), values).predict(tuple(cells.T)),
    )


def process(smoothness):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    shape = kernels.Matern(10, nu=smoothness) if smoothness else kernels.RBF(10)
    kernel = kernels.ConstantKernel() * shape + kernels.WhiteKernel(0.01)
    return (
        lambda points, values: GaussianProcessRegressor(kernel).fit(*some(500, points, values)).kernel_,
        lambda learnt, points, values, cells: (
            GaussianProcessRegressor(learnt, optimizer=None).fit(points, values).predict(cells)
        ),
    )


GRIDDERS = {  # the side of a block, the tool, and what it is told
    "PyKrige, 2 m blocks": (2.0, window),
    "PyKrige, 1 m blocks": (1.0, window),
    "verde, 2 m blocks": (2.0, spline, 1e-10),
    "verde, 1 m blocks": (1.0, spline, 1e-6),
    "scikit-learn, RBF, 2 m blocks": (2.0, process, None),
    "scikit-learn, Matérn, 2 m blocks": (2.0, process, 1.5),
    "scikit-learn, Matérn, 1 m blocks": (1.0, process, 1.5),
}


def user_s():
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime


def main(name, samples, side, out):
    table = np.loadtxt(samples, delimiter=",", skiprows=1)
    steps = (np.arange(side) + 0.5) * 100 / side
    cells = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    block_m, tool, *told = GRIDDERS[name]
    learn, predict = tool(*told)
    clock_s = [user_s()]
    means = block_means(table[:, :2], table[:, 2], block_m)
    settings = learn(*means)
    clock_s.append(user_s())
    mean = predict(settings, *means, cells)
    print(*np.diff([*clock_s, user_s()]))
    header = f"ncols {side}\nnrows {side}\nxllcorner 0\nyllcorner 0\ncellsize {100 / side}"
    np.savetxt(out, np.reshape(mean, (side, side))[::-1], "%.6g", header=header, comments="")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
