"""Poses the search for the routes that leave the least doubt, at the end and on the way there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fieldswarm.arrays import Floats, Point
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Trait
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.surface import Surface
from fieldswarm.method import Briefing, Situation, Teammate
from fieldswarm.navigation.paths import split
from fieldswarm.swarm.records import Samples

T: dict[str, Any] = {
    "reach": 2.0,
    "power": 0.2,
    "floor": 1.0,
    "price": 1.0,
    "cold": 0.003,
    "soft": 0.02,
    "stiff": 0.5,
    "adapt": 30,
    "route": 0.03,
    "turn": 0.005,
    "corner": 0.01,
    "gain": 4,
    "visit": 0.02,
    "shift": 2.0,
    "insert": 2.0,
}
P: dict[str, Any] = {
    "weights": (0.2, 0.125, 0.095, 0.58),
    "pitch": 2.2,
    "blur": 0.15,
    "rough": 2.0,
    "stretch": 1.0,
    "moves": 250,
    "first": 4,
    "heat": 1.0,
    "reheat": 0.1,
    "replans": 12,
    "rim": 3.0,
    "ring": 0.5,
    "rim0": 3.0,
    "rough0": 2.0,
    "level": 0.35,
    "level0": 0.5,
    "stride": 0.3,
}
_COMPASS = np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])
MOST_PROBES = 8000
MOST_SPACINGS = 150  # in one robot's route; a longer mission is planned a part at a time
MOST_TRACK_PIECES = 20_000
MOST_MOVES = 300_000


@dataclass(frozen=True)
class Request:
    situation: Situation
    movers: Sequence[Teammate]  # whose routes may change; the others are taken at their word
    lead_s: float  # the routes stay as they are for this long, while the search runs and its result travels
    afresh: bool  # the routes need more than touching up
    seed: int


class Planner:
    """Read-only once built, so that jobs may use it."""

    def __init__(self, briefing: Briefing, home: Point) -> None:
        self._area, self._mission, self._roads = briefing.area, briefing.mission, briefing.roads
        self._reachable = ground = briefing.roads.reachable(home)
        self._ground = _native.TourGround(ground.free)
        self._origin, self._cell_m = np.array(ground.origin), ground.cell_m
        self._ground_m2 = max(min(self._area.free_m2, 2 * ground.free_m2), self._cell_m**2)
        self._speed_m_s = self._mission.fleet.speed_m_s
        self._stride_m = self._speed_m_s * self._mission.sensor.period_s

    def plan(self, request: Request, samples: Samples, model: Model | None) -> dict[str, list[Point]]:
        """Each mover's route, from where it is."""
        for i, v in enumerate(T.values()):
            _native.tune(i, v)
        situation, fleet = request.situation, self._mission.fleet
        team, random = situation.team, np.random.default_rng(request.seed)
        driven = self._driven(samples)
        driven_m = float(np.hypot(*(driven[:, 2:4] - driven[:, :2]).T) @ driven[:, 4])
        lead_m = self._speed_m_s * min(request.lead_s, situation.work_left_s)
        left_m = self._speed_m_s * situation.work_left_s - lead_m

        def spacing_m(each_m: float) -> float:
            finest_m = P["pitch"] * math.sqrt(self._ground_m2 / MOST_PROBES)
            wanted_m = self._ground_m2 / (driven_m + len(team) * (lead_m + each_m) + 1e-9)
            return min(max(wanted_m, finest_m), math.sqrt(self._ground_m2) / 2)

        horizon_m = left_m
        while horizon_m > MOST_SPACINGS * spacing_m(horizon_m):
            horizon_m *= 0.8
        homing = self._mission.mission.return_home and horizon_m == left_m
        paths = {mate.name: [mate.position, *mate.plan] for mate in team}
        kept, errands = {}, []
        for mate in request.movers:
            kept[mate.name], rest = split(paths[mate.name], lead_m)
            paths[mate.name] = kept[mate.name]
            rest = [self._roads.snap(point) for point in [*split(rest, 1.05 * horizon_m)[0], *[mate.home] * homing]]
            errands.append(
                (self._in_cells(np.array(rest)), _heading_rad(kept[mate.name], mate), horizon_m / self._cell_m, homing)
            )
        stages: list[Any] = []
        for until_m, weight in self._moments(situation, lead_m, left_m, horizon_m):
            promised = [[*a, *b, 1] for path in paths.values() for a, b in pairwise(split(path, lead_m + until_m)[0])]
            tracks = np.concatenate([driven, np.reshape(promised, (-1, 5))])
            tracks[:, :4] = self._in_cells(tracks[:, :4].reshape(-1, 2)).reshape(-1, 4)
            gap_m = spacing_m(until_m)
            blur_m = math.hypot(P["blur"] * gap_m, P["stride"] * min(self._stride_m, gap_m))
            lengths = (metres / self._cell_m for metres in (gap_m, blur_m, until_m))
            stages.append((self._probes(gap_m, model, random, until_m == horizon_m), tracks, *lengths, weight))
        turn_costs = (0.0, 0.0)
        if fleet.drive == "differential":
            turn_costs = (self._speed_m_s / fleet.turn_rate_rad_s / self._cell_m, 0.3 * self._speed_m_s / self._cell_m)
        spacings = len(errands) * horizon_m / spacing_m(horizon_m)
        moves = min(MOST_MOVES, int(P["moves"] * (spacings + 1) * (P["first"] if request.afresh else 1)))
        worth = self._ground_m2 / spacing_m(horizon_m) ** 2
        heat = P["heat"] if request.afresh else P["reheat"]
        found = self._ground.improve(stages, errands, turn_costs, worth, moves, heat, int(random.integers(2**62)))
        return {
            name: [*start, *((x, y) for x, y in (self._origin + path[1:] * self._cell_m).tolist())]
            for (name, start), path in zip(kept.items(), found, strict=True)
        }

    def _in_cells(self, points: Floats) -> Floats:
        return np.asarray((points - self._origin) / self._cell_m)

    def _moments(
        self, situation: Situation, lead_m: float, left_m: float, horizon_m: float
    ) -> list[tuple[float, float]]:
        """How far each robot will have driven at the moments when the map is judged, and how much each counts."""
        end_s = self._mission.mission.end_s
        pace_m_s = (lead_m + left_m) / max(end_s - situation.time_s, 1e-9)
        moments = [
            ((part / 4 * end_s - situation.time_s) * pace_m_s - lead_m, P["weights"][part - 1]) for part in (1, 2, 3)
        ]
        moments = [(until_m, weight) for until_m, weight in moments if 0 < until_m < horizon_m]
        return [*moments, (horizon_m, P["weights"][3])]

    def _driven(self, samples: Samples) -> Floats:
        """Rows of (x, y, x, y, times): a piece of track for each sample, or for every few of a long survey."""
        every = len(samples) // MOST_TRACK_PIECES + 1
        points = samples.points[np.argsort(samples.robots, kind="stable")]
        starts, steps = points[:-1:every], points[1::every] - points[:-1:every]
        # A jump, as between robots or in scattered earlier samples, is no track.
        steps *= np.minimum(1, self._stride_m / (np.hypot(*steps.T) + 1e-12))[:, None]
        return np.column_stack([starts, starts + steps, np.full(len(starts), every)])

    def _probes(self, spacing_m: float, model: Model | None, random: np.random.Generator, last: bool) -> Floats:
        """A lattice over the area, turned at random so that no route can learn its rows."""
        area, pitch_m = self._area, spacing_m / P["pitch"]
        points = np.empty((0, 2))
        while len(points) < 16:
            rows, columns = (np.arange(int(side / pitch_m) + 2) for side in area.size_m[::-1])
            x = (columns[None, :] + (0.381966 * rows[:, None] + random.random()) % 1 - 1) * pitch_m
            y = (rows[:, None] + (0.381966 * columns[None, :] + random.random()) % 1 * 0.5 - random.random()) * pitch_m
            points = np.column_stack([x.ravel(), y.ravel()]) + area.origin
            points, pitch_m = points[area.contains(points)], pitch_m / 2
        around = points[:, None] + P["ring"] * spacing_m * _COMPASS
        weights = 1 + (P["rim"] if last else P["rim0"]) * (1 - area.contains(around).mean(1))
        if model is not None:
            roughness = model.kernel.departures(points - model.corner)[Trait.ROUGHNESS]
            weights *= np.exp((P["rough"] if last else P["rough0"]) * roughness)
            if P["level"]:
                relief = Surface(model).predict(around.reshape(-1, 2))[0].reshape(-1, 8).var(1)
                weights *= (relief / (relief.mean() + 1e-300) + 0.3) ** (P["level"] if last else P["level0"])
        # Ground that no robot can get near would only make them pace along the wall.
        near = self._reachable.contains(points) | self._reachable.contains(2 * around - points[:, None]).any(1)
        weights[~(near | self._reachable.contains(around).any(1))] *= 0.1
        return np.column_stack([self._in_cells(points), weights])


def _heading_rad(kept: list[Point], mate: Teammate) -> float:
    if len(kept) < 2:
        return mate.heading_rad
    return math.atan2(kept[-1][1] - kept[-2][1], kept[-1][0] - kept[-2][0])
