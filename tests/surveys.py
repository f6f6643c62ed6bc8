"""Made-up fields on the unit square, and tracks over them."""

import numpy as np

from fieldswarm import Area
from fieldswarm.area.grid import Grid

SQUARE = Area.rectangle(100, 100)


def waves(seed, shortest_m=12.0, slope=1.0, stretch=1.0, count=80):
    """A field of about unit spread whose amplitude grows with wavelength, from `shortest_m` to 150 m."""
    random = np.random.default_rng(seed)
    lengths_m = np.geomspace(shortest_m, 150, count)
    angles = random.uniform(0, 2 * np.pi, count)
    numbers = 2 * np.pi / lengths_m * np.array([np.cos(angles) / stretch, np.sin(angles)])
    heights = lengths_m**slope
    phases = random.uniform(0, 2 * np.pi, count)
    heights /= np.sqrt((heights**2).sum() / 2)
    return lambda points: sum(h * np.cos(points @ k + p) for h, k, p in zip(heights, numbers.T, phases, strict=True))


def half_rough(seed):
    """Smooth in the west and rough in the east."""
    smooth = waves(seed, 60)
    rough = waves(seed + 1, 9, 0.2)
    return lambda points: smooth(points) + 0.8 * rough(points) / (1 + np.exp((60 - points[:, 0]) / 3))


def plumes(seed):
    """Narrow, heavy-tailed and positive, like gas downwind of three leaks."""
    random = np.random.default_rng(seed)
    sources = random.uniform(20, 80, (3, 2))
    wind = random.uniform(0, 2 * np.pi)

    def field(points):
        turned = (points[:, None] - sources) @ [[np.cos(wind), -np.sin(wind)], [np.sin(wind), np.cos(wind)]]
        along = turned[..., 0]
        width = 2.5 + 0.15 * np.maximum(turned[..., 0], 0)
        return (15 / width * np.exp(-((turned[..., 1] / width) ** 2) / 2 - np.minimum(along / 3, 0) ** 2)).sum(1)

    return field


def lanes(count, per_lane, across=False):
    """A lawnmower's track over the square."""
    along = np.linspace(1, 99, per_lane)
    track = np.vstack(
        [np.c_[along[:: (-1) ** lane], np.full(per_lane, (lane + 0.5) * 100 / count)] for lane in range(count)]
    )
    return track[:, ::-1] if across else track


def mesh(side):
    steps = (np.arange(side) + 0.5) * 100 / side
    return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)


def as_grid(field, side=100):
    return Grid(field(mesh(side)).reshape(side, side), (0.0, 0.0), 100 / side)


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
