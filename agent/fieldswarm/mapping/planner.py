"""Poses the search for the routes that leave the least doubt, at the end and on the way there."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fieldswarm.arrays import Floats, Point
from fieldswarm.core.method import Context, Situation, Teammate
from fieldswarm.mapping import _native, probes
from fieldswarm.mapping.model import fit
from fieldswarm.mapping.proposal import Proposal
from fieldswarm.mapping.surface import Surface
from fieldswarm.mapping.survey import Survey
from fieldswarm.mapping.tie_lines import doubted_robot, with_tie_line
from fieldswarm.navigation.paths import split

MOMENTS = {0.25: 0.65, 0.5: 0.3, 0.75: 0.16}  # shares of the mission at which the map counts, and how much
FIRST_LOOK = (0.125, 0.16)  # a further moment, if the team has by then crossed the area this often:
FIRST_LOOK_CROSSINGS = 5
AT_THE_END = 0.4
PLANS = 12  # in a mission, if nothing goes wrong
LEAST_RENEWAL_S = 10.0
LEAST_SAMPLES = 30
# Routes are measured in spacings, the distance between tracks if they were spread evenly.
MOST_SPACINGS = 150  # for one robot; a longer mission is planned a part at a time
MOST_TEAM_SPACINGS = 800
FEWEST_PROBES = 300  # with fewer, a route would aim at the probes and not at the ground
MOST_PROBES = 8000
MOVES = {True: 1000, False: 400}  # for each spacing, afresh or not
MOST_MOVES = 250_000
MOST_SPACINGS_PER_S = 0.6  # of the mission, that earn moves, so that a short one is not held up
HEAT = {True: 3.0, False: 0.2}
BLUR = 0.18  # of a spacing, within which getting nearer to a place gains little
HOMING_SLACK = 1.09  # or the robot, which allows for detours, would cut the route short to be home in time
CORNER_S = 0.3  # what a differential drive loses at a corner, apart from turning


@dataclass(frozen=True)
class Request:
    situation: Situation
    survey: Survey
    alone: bool  # only this robot's route may change
    afresh: bool  # the routes need more than touching up
    lead_s: float  # they stay as they are for this long, while the search runs and its result travels


class Planner:
    def __init__(self, context: Context, home: Point) -> None:
        self._area, self._mission, self._grid = context.area, context.mission, context.grid
        self._seed = context.seed
        self._reachable = reachable = context.grid.reachable(home)
        self._ground = _native.TourGround(reachable.free)
        self._origin, self._cell_m = np.array(reachable.origin), reachable.cell_m
        self._ground_m2 = max(min(self._area.free_m2, 2 * reachable.free_m2), self._area.free_m2 / 20)
        self._speed_m_s = self._mission.fleet.speed_m_s
        self._stride_m = self._speed_m_s * self._mission.sensor.period_s

    def plan(self, request: Request) -> Proposal:
        situation, survey, table = request.situation, request.survey, self._mission.mission
        random = np.random.default_rng([self._seed % 2**63, int(abs(situation.time_s) * 1000)])
        surface = None
        last_steps = request.alone and situation.work_left_s < table.end_s / PLANS / 2  # not worth a fit
        if len(survey.values) >= LEAST_SAMPLES and not last_steps:
            surface = Surface(fit(self._area, survey.points, survey.values, survey.robots))
            if table.target_uncertainty and self._is_certain(surface, table.target_uncertainty, random):
                return Proposal(1, situation.time_s, table.end_s, True, {})
        tracks = self._tracks(survey)
        lead_m = self._speed_m_s * min(request.lead_s, situation.work_left_s)
        left_m = (self._speed_m_s * situation.work_left_s - lead_m) / (HOMING_SLACK if table.return_home else 1)
        driven_m = float(np.hypot(*(tracks[:, 2:] - tracks[:, :2]).T).sum()) + lead_m * len(situation.team)
        horizon_m = self._horizon_m(driven_m, left_m, len(situation.team))

        paths = {mate.name: [mate.position, *mate.plan] for mate in situation.team}
        movers = [
            mate
            for mate in situation.team
            if mate.name == situation.me.name or (not request.alone and self._shares_ground(mate))
        ]
        errands = []
        for mate in movers:
            paths[mate.name], rest = split(paths[mate.name], lead_m)
            errands.append(
                self._errand(mate, paths[mate.name], rest, horizon_m, table.return_home and horizon_m == left_m)
            )
        stages = []
        for until_m, weight in self._moments(situation, lead_m, left_m, horizon_m):
            promised = [[*a, *b] for path in paths.values() for a, b in pairwise(split(path, lead_m + until_m)[0])]
            spacing_m = self._spacing_m(driven_m + until_m * len(situation.team))
            pitch_m = min(spacing_m / probes.PER_SPACING, math.sqrt(self._ground_m2 / FEWEST_PROBES))
            points = probes.scatter(self._area, pitch_m, random)
            weights = probes.weigh(points, spacing_m, self._stride_m, self._area, self._reachable, surface)
            blur_m = math.hypot(BLUR * spacing_m, 0.3 * min(self._stride_m, spacing_m))
            known = self._in_cells(np.concatenate([tracks, np.reshape(promised, (-1, 4))]))
            lengths = spacing_m / self._cell_m, blur_m / self._cell_m, until_m / self._cell_m
            stages.append((np.column_stack([self._in_cells(points), weights]), known, *lengths, weight))

        moves = self._moves(
            len(movers) * horizon_m / spacing_m, driven_m + horizon_m * len(situation.team), request.afresh
        )
        worth, seed = self._ground_m2 / spacing_m**2, int(random.integers(2**62))
        found = self._ground.improve(stages, errands, self._turn_costs(), worth, moves, HEAT[request.afresh], seed)
        routes = {
            mate.name: paths[mate.name] + [(x, y) for x, y in (self._origin + path[1:] * self._cell_m).tolist()]
            for mate, path in zip(movers, found, strict=True)
        }
        wait_s = min(table.end_s / PLANS, horizon_m / self._speed_m_s / 3 if horizon_m < left_m else math.inf)
        wait_s = max(wait_s, LEAST_RENEWAL_S)
        if surface and (name := doubted_robot(surface.model, survey, spacing_m, self._stride_m)) in routes:
            stretch_m = lead_m, min(wait_s * self._speed_m_s, left_m - 2 * spacing_m)
            routes[name] = with_tie_line(routes[name], stretch_m, name, survey, self._grid, spacing_m)
        return Proposal(1, situation.time_s, situation.time_s + wait_s, False, routes)

    def _is_certain(self, surface: Surface, target: float, random: np.random.Generator) -> bool:
        """A model knows only of the kinds of ground that it has seen, so no large part may be unvisited."""
        side_m, model = math.sqrt(self._area.free_m2), surface.model
        points = probes.scatter(self._area, side_m / 50, random)
        places = points[self._reachable.contains(points)] - model.corner
        nearest = model.tree.around(np.column_stack([places, np.zeros(len(places))]), 1e3 * side_m, 1)[:, 0]
        remote = np.hypot(*(model.bases.points[nearest] - places).T) > side_m / 8
        return bool(remote.sum() <= 0.01 * len(remote) and surface.predict(points)[1].mean() <= target)

    def _tracks(self, survey: Survey) -> Floats:
        """Rows of (x, y, x, y). A jump, as between robots or among scattered samples, counts as one stride."""
        starts, steps = survey.points[:-1], np.diff(survey.points, axis=0)
        steps *= np.minimum(1, survey.every * self._stride_m / (np.hypot(*steps.T) + 1e-12))[:, None]
        return np.column_stack([starts, starts + steps])

    def _spacing_m(self, track_m: float) -> float:
        finest_m = probes.PER_SPACING * math.sqrt(self._ground_m2 / MOST_PROBES)
        return min(max(self._ground_m2 / (track_m + 1e-9), finest_m, self._stride_m), math.sqrt(self._ground_m2) / 2)

    def _horizon_m(self, driven_m: float, left_m: float, robots: int) -> float:
        horizon_m = left_m
        if self._mission.mission.target_uncertainty:  # the end may come at any time, so work from coarse to fine
            horizon_m = min(left_m, max(driven_m, 8 * math.sqrt(self._ground_m2)) / robots)
        while horizon_m > min(MOST_SPACINGS, MOST_TEAM_SPACINGS / robots) * self._spacing_m(
            driven_m + robots * horizon_m
        ):
            horizon_m *= 0.8
        return horizon_m

    def _moments(
        self, situation: Situation, lead_m: float, left_m: float, horizon_m: float
    ) -> list[tuple[float, float]]:
        """How much farther each robot will have driven at the moments that count, and their weights."""
        end_s = self._mission.mission.end_s
        pace_m_s = (lead_m + left_m) / max(end_s - situation.time_s, 1e-9)
        shares = list(MOMENTS.items())
        crossings = FIRST_LOOK[0] * end_s * self._speed_m_s * len(situation.team) / math.sqrt(self._ground_m2)
        if crossings >= FIRST_LOOK_CROSSINGS:
            shares.insert(0, FIRST_LOOK)
        moments = [((share * end_s - situation.time_s) * pace_m_s - lead_m, weight) for share, weight in shares]
        moments = [(until_m, weight) for until_m, weight in moments if 0 < until_m < horizon_m]
        if horizon_m < left_m and not moments:
            moments = [(horizon_m / 3, AT_THE_END)]
        return [*moments, (horizon_m, AT_THE_END)]

    def _moves(self, spacings: float, track_m: float, afresh: bool) -> int:
        spacings = min(spacings + 1, MOST_SPACINGS_PER_S * max(self._mission.mission.end_s, 20))
        # Once tracks lie as close as the samples along them, little depends on where exactly they run.
        sparseness = np.clip(self._ground_m2 / (track_m + 1e-9) / self._stride_m, 0.5, 1)
        return min(MOST_MOVES, int(MOVES[afresh] * spacings * sparseness**2))

    def _shares_ground(self, mate: Teammate) -> bool:
        return bool(self._reachable.contains(np.array(self._grid.snap(mate.position))))

    def _errand(
        self, mate: Teammate, kept: list[Point], rest: list[Point], horizon_m: float, homing: bool
    ) -> tuple[Floats, float, float, bool]:
        path = [self._grid.snap(point) for point in split(rest, 1.05 * horizon_m)[0] + [mate.home] * homing]
        heading_rad = mate.heading_rad
        if len(kept) > 1:
            heading_rad = math.atan2(kept[-1][1] - kept[-2][1], kept[-1][0] - kept[-2][0])
        return self._in_cells(np.array(path)), heading_rad, horizon_m / self._cell_m, homing

    def _turn_costs(self) -> tuple[float, float]:
        """In cells, for a radian and for a corner."""
        fleet = self._mission.fleet
        cells_per_s = fleet.speed_m_s / self._cell_m if fleet.drive == "differential" else 0.0
        return cells_per_s / fleet.turn_rate_rad_s, cells_per_s * CORNER_S

    def _in_cells(self, rows: Floats) -> Floats:
        """For rows of one point or of several."""
        return np.asarray((rows.reshape(-1, 2) - self._origin) / self._cell_m).reshape(rows.shape)
