"""The patrol's costs: a filter update beside BLAS, and a whole step beside exact KRLS and beside its younger self."""

from types import SimpleNamespace

import numpy as np
from scipy.linalg import blas
from timing import race, timed

from fieldswarm import Area
from fieldswarm.core.method import Context, Situation, Teammate, find_method
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.patrol.filters import krls
from fieldswarm.patrol.observations import Observation
from missions import scenario

EXACT_SAMPLES = 8300  # what three robots have gathered by step 3,000


def kernels(inputs, centres):
    return np.exp(inputs @ centres.T - (inputs**2).sum(-1)[..., None] / 2 - (centres**2).sum(1) / 2)


class BlasKrls:
    """The common update of a full dictionary, which projects the sample: two `dsymv` and a `dsyr`, in place."""

    def __init__(self, centres):
        self.centres = centres
        self.halves = (centres**2).sum(1) / 2
        self.inverse = np.asfortranarray(np.linalg.inv(kernels(centres, centres) + 1e-5 * np.eye(len(centres))))
        self.reduction = np.zeros_like(self.inverse)
        self.weights = np.zeros(len(centres))

    def update(self, point, value):
        kernel = np.exp(self.centres @ point - self.halves - point @ point / 2)
        gain = blas.dsymv(1.0, self.reduction, kernel)
        step = blas.dsymv(1.0, self.inverse, kernel) - gain
        variance = 2 - kernel @ gain
        blas.daxpy(step, self.weights, a=(value - kernel @ self.weights) / variance)
        blas.dsyr(1 / variance, step, a=self.reduction, overwrite_a=True)


def updates(size):
    random = np.random.default_rng(0)
    inputs = random.uniform(0, (5, 5, 0.1, 0.1), (5500, 4))
    values = random.normal(5, 1, 5500)
    ours = krls(4, 1.0, budget=size)
    theirs = BlasKrls(inputs[:size])
    ours.update(inputs[:2000], values[:2000])
    batches = iter(np.split(np.arange(2000, 5500), 7))
    theirs_s, ours_s = race(
        lambda: [theirs.update(*sample) for sample in zip(inputs[:500], values[:500], strict=True)],
        lambda: (rows := next(batches), ours.update(inputs[rows], values[rows])),
    )
    yield f"KRLS update, {size} entries: µs", ours_s / 500 * 1e6, ""
    yield f"KRLS update, {size} entries: speed over BLAS", theirs_s / ours_s, ">= 2"


class Robot:
    """One robot's method on the paper's grid, fed the observations of three robots that wander."""

    def __init__(self, method):
        area = Area(np.ones((50, 50), bool), (0.0, 0.0), 1.0)
        self.random = np.random.default_rng(0)
        case = scenario(area, mission={"kind": "patrol", "duration_s": 3000}, sensor={"footprint_m": 3})
        context = Context("0", case.mission, area, InflatedGrid.of(area, 0.3), 0, case.earlier)
        self.method = find_method("patrol", method)(
            context, SimpleNamespace(drive=list, run_job=lambda work, then: then(work()))
        )
        self.period = 0
        self.cells = np.clip(self.random.integers(0, 2500, (1000, 3, 1)) + np.arange(-2, 3), 0, 2499)
        self.waits = np.ceil(5 + 2 * np.sin(self.cells // 50 / 8) * np.sin(self.cells % 50 / 8))

    def step(self, count, decides=True):
        for period in range(self.period, self.period + count):
            seen = list(zip(self.cells[period % 1000], self.waits[period % 1000], strict=True))
            self.method.absorb(
                [Observation(period, str(n), int(own[2]), own, waits) for n, (own, waits) in enumerate(seen)]
            )
            if decides:
                places = [self.method.cells.stand(own[2]) for own, _ in seen]
                team = [Teammate(str(n), place, 0.0, place, ()) for n, place in enumerate(places)]
                self.method.decide(Situation(period, np.inf, team[0], team, self.method.context.grid, np.inf))
        self.period += count
        return self


def ageing(method):
    young, old = (Robot(method).step(age - 100, decides=False).step(100) for age in (1000, 100_000))
    young_s, old_s = race(lambda: young.step(100), lambda: old.step(100))
    yield f"{method}: a step at 1,000, ms", young_s * 10, ""
    yield f"{method}: a step at 100,000 over one at 1,000", old_s / young_s, "<= 1.2"


def beside_exact():
    random = np.random.default_rng(0)
    robot = Robot("krls").step(3000, decides=False)
    centres = random.uniform(0, 5, (EXACT_SAMPLES, 4))
    root = np.full((EXACT_SAMPLES,) * 2, 1e-3, order="F")

    def exact_step(cells):
        """The arithmetic of three updates and of each cell's variance, by BLAS on a triangular factor."""
        for count in (1, 1, 1, cells):
            columns = kernels(random.uniform(0, 5, (count, 4)), centres).T
            (blas.dtrmm(1.0, root, columns) ** 2).sum(0) if count > 1 else blas.dtrmv(root, columns[:, 0])

    ours_s = race(lambda: robot.step(100))[0] / 100
    yield (
        "krls step: speed over exact KRLS mapping every cell, as in the paper",
        timed(lambda: exact_step(2500))[0] / ours_s,
        ">= 1000",
    )
    yield (
        "krls step: speed over exact KRLS on the cells in range alone",
        race(lambda: exact_step(61), turns=2)[0] / ours_s,
        "",
    )


def figures():
    for section in (updates(200), updates(500), ageing("krls"), ageing("adaptive"), beside_exact()):
        yield from section
