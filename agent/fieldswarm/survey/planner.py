"""Sets up the search for the routes that leave the least variance in the map, at the end and on the way there."""

import math
from itertools import pairwise

import numpy as np

from fieldswarm.area.scatter import LEAST, scatter, within_reach
from fieldswarm.arrays import Floats, Point
from fieldswarm.core.method import Context, Situation, Teammate
from fieldswarm.mapping import _native
from fieldswarm.mapping.surface import UpdatedSurface
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import bearing, length, split
from fieldswarm.navigation.scheduling import PACE
from fieldswarm.navigation.sweep import TURN_COST, as_line
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey import quadrature
from fieldswarm.survey.proposal import LEAST_RENEWAL_S, LEAST_SHARE, PLANS, Proposal, Request
from fieldswarm.survey.revisits import Revisit, wanted_revisits
from fieldswarm.swarm.records import Samples

MOMENTS = {0.25: 0.65, 0.5: 0.3, 0.75: 0.16}  # shares of the mission at which the map counts, and how much
FIRST_LOOK = (0.125, 0.16)  # a further moment, if the team has by then crossed the area this often:
FIRST_LOOK_CROSSINGS = 5
AT_THE_END = 0.4
# A robot that must return, or is confined to a share, cannot mend later what a quick first look has cost.
AT_THE_END_IF_COMMITTED = 1.5
# Routes are measured in spacings, the distance between tracks if they were spread evenly.
MOST_SPACINGS = 150  # for one robot; a longer mission is planned a part at a time
MOST_TEAM_SPACINGS = 800
FEWEST_POINTS = 300  # of quadrature; with fewer, a route would aim at the points and not at the ground
MOST_POINTS = 8000
MOVES = {True: 1000, False: 400}  # for each spacing, afresh or not
MOST_MOVES = 250_000
MOST_SPACINGS_PER_S = 0.6  # of the mission, that earn moves, so that a short one is not held up
TEMPERATURE = {True: 3.0, False: 0.2}
BLUR = 0.18  # of a spacing, within which getting nearer to a place gains little
HEDGE = 0.4
# Routes that cross tangle the robots' ways home, but show an offset between their sensors.
CROSSING_COST = 1.0
CROSSING_COST_IN_SILENCE = 5.0  # a silent robot's ground ends where its route meets another's
CORNER_S = 0.3  # what a differential drive loses at a corner, apart from turning


class Planner:
    def __init__(self, context: Context, home: Point, grid: InflatedGrid) -> None:
        """For the ground that the robot can use just now, which may be a part of the site."""
        self._area = context.area
        self._mission = context.mission
        self.grid = grid
        self._seed = context.seed
        self._vehicle = Vehicle(context.mission.fleet)
        self._site = site = context.grid.reachable(home)
        self._reachable = reachable = grid.reachable(home)
        self._search = _native.RouteSearch(reachable.free)
        self._origin = np.array(reachable.origin)
        self._cell_m = reachable.cell_m
        self._share = min(1.0, reachable.free_m2 / (site.free_m2 or 1.0))
        site_m2 = max(min(self._area.free_m2, 2 * site.free_m2), self._area.free_m2 / 20)
        self._ground_m2 = site_m2 * self._share
        self._speed_m_s = self._mission.fleet.speed_m_s
        channels = self._mission.channels
        self._strides_m = {c: self._speed_m_s * channels[c].period_s for c in self._mission.planned_channels}
        self._stride_m = min(self._strides_m.values())  # between samples

    def plan(self, request: Request) -> Proposal:
        situation = request.situation
        snapshot = request.snapshot
        table = self._mission.mission
        if self._share < LEAST_SHARE:
            return request.unchanged()
        random = np.random.default_rng([self._seed % 2**63, int(abs(situation.time_s) * 1000)])
        last_steps = request.alone and situation.work_left_s < situation.end_s / PLANS / 2  # not worth a fit
        maps = [(None if last_steps else snapshot.surface(c), stride_m) for c, stride_m in self._strides_m.items()]
        tracks = self._tracks(*snapshot.samples(min(self._strides_m, key=self._strides_m.__getitem__)))
        lead_m = self._speed_m_s * min(request.lead_s, situation.work_left_s)
        left_m = max(0.0, self._range_m(situation, None) - lead_m)
        here = self._reachable.contains(tracks[:, :2]) | ~self._site.contains(tracks[:, :2])
        driven_m = float(np.hypot(*(tracks[here, 2:] - tracks[here, :2]).T).sum()) + lead_m * len(situation.team)
        horizon_m = self._horizon_m(driven_m, left_m, len(situation.team))

        paths = {mate.name: [mate.position, *mate.plan] for mate in situation.team}
        movers = request.movers
        route_requests = []
        for mate in movers:
            paths[mate.name], rest = split(paths[mate.name], lead_m)
            homing = table.return_home and horizon_m == left_m
            own_m = self._range_m(situation, mate) - lead_m if homing else horizon_m
            route_requests.append(self._route_request(mate, paths[mate.name], rest, max(0.0, own_m), homing))
        horizons = []
        for until_m, weight in self._moments(situation, lead_m, left_m, horizon_m):
            promised = [[*a, *b] for path in paths.values() for a, b in pairwise(split(path, lead_m + until_m)[0])]
            spacing_m = self._spacing_m(driven_m + until_m * len(situation.team))
            pitch_m = min(spacing_m / quadrature.PER_SPACING, math.sqrt(self._ground_m2 / FEWEST_POINTS))
            points = scatter(self._area, pitch_m, random)
            points, weights = self._weigh(points, spacing_m, maps)
            blur_m = math.hypot(BLUR * spacing_m, 0.3 * min(self._stride_m, spacing_m))
            known = self._in_cells(np.concatenate([tracks, np.reshape(promised, (-1, 4))]))
            lengths = spacing_m / self._cell_m, blur_m / self._cell_m, until_m / self._cell_m
            horizons.append((np.column_stack([self._in_cells(points), weights]), known, *lengths, weight))

        moves = self._moves(
            len(movers) * horizon_m / spacing_m, driven_m + horizon_m * len(situation.team), request.afresh
        )
        scale = self._ground_m2 / spacing_m**2
        seed = int(random.integers(2**62))
        found = self._search.improve(
            horizons, route_requests, self._turn_costs(), scale, moves, TEMPERATURE[request.afresh], seed
        )
        routes = {
            mate.name: paths[mate.name] + as_line(self._origin + path[1:] * self._cell_m)
            for mate, path in zip(movers, found, strict=True)
        }
        wait_s = min(situation.end_s / PLANS, horizon_m / self._speed_m_s / 3 if horizon_m < left_m else math.inf)
        wait_s = max(wait_s, LEAST_RENEWAL_S)
        stretch_m = lead_m, min(wait_s * self._speed_m_s, left_m - 2 * spacing_m)
        for channel, stride_m in () if last_steps else self._strides_m.items():
            for revisit in wanted_revisits(snapshot, channel, spacing_m, stride_m):
                routes |= self._with_revisit(routes, revisit, stretch_m, spacing_m)
        return Proposal(2, situation.time_s, situation.time_s + wait_s, routes)

    def _range_m(self, situation: Situation, homing: Teammate | None) -> float:
        """How far a robot can yet drive. A current slows any round trip, and helps or hinders the way home."""
        current = np.array(situation.current_m_s)
        time_s = situation.work_left_s
        if homing is not None:
            time_s += (
                current
                @ np.subtract(homing.home, homing.position)
                / max(self._speed_m_s**2 - current @ current, self._speed_m_s**2 / 4)
            )
        courses_rad = np.linspace(0, math.tau, 12, endpoint=False).tolist()
        pace_s_m = np.mean([1 / self._vehicle.ground_speed(course, situation.current_m_s) for course in courses_rad])
        range_m = float(time_s / pace_s_m)
        if not self._mission.mission.return_home:
            return range_m
        # From the far end of its route, a robot counts on at most `PACE` for the way home, and drops the rest.
        away_m = math.dist(homing.position, homing.home) if homing else 0.0
        return (2 * PACE * range_m - (1 - PACE) * away_m) / (1 + PACE)

    def _weigh(
        self, points: Floats, spacing_m: float, maps: list[tuple[UpdatedSurface | None, float]]
    ) -> tuple[Floats, Floats]:
        """A silent peer's ground counts along its border, in case the peer is dead."""
        foreign = np.zeros(len(points), bool)
        if self._share < 1:
            near = within_reach(points, self._reachable, 1.5 * spacing_m)
            points = points[near] if near.sum() >= LEAST else points
            foreign = ~within_reach(points, self._reachable, 2 * self.grid.clearance_m + spacing_m / 4)
        weights = quadrature.weigh(points, spacing_m, self._area, self._reachable, maps)
        least_m = self._mission.fleet.min_depth_m
        planned = self._mission.planned_channels
        if (
            least_m
            and self._mission.depth_channel in planned
            and (depths := maps[planned.index(self._mission.depth_channel)][0])
        ):
            weights = weights * np.clip(
                depths.predict(points)[0] / least_m - 0.5, 0.05, 1
            )  # it cannot survey the shallows
        return points, weights * np.where(foreign, HEDGE, 1)

    def _with_revisit(
        self, routes: dict[str, list[Point]], revisit: Revisit, stretch_m: tuple[float, float], spacing_m: float
    ) -> dict[str, list[Point]]:
        """The one route that can take in one of the lines most cheaply, leaving it within a stretch; or none."""
        starts, ends = np.concatenate([revisit.lines, revisit.lines[:, ::-1]]).swapaxes(0, 1)
        lengths_m = np.hypot(*(ends - starts).T)
        options = []
        for name in [name for name in routes if revisit.robot in (None, name)]:
            last_m = min(stretch_m[1], length(routes[name])) - spacing_m
            for leaves_m in np.linspace(stretch_m[0], last_m, 12 * (last_m > stretch_m[0])).tolist():
                before = split(routes[name], leaves_m)[0]
                after = split(routes[name], leaves_m + spacing_m)[1]
                costs_m = np.hypot(*(starts - before[-1]).T) + lengths_m + np.hypot(*(ends - after[0]).T)
                options.append((costs_m.min(), int(costs_m.argmin()), name, before, after))
        for _, line, name, before, after in sorted(options)[:4]:
            stops = [before[-1], tuple(starts[line].tolist()), tuple(ends[line].tolist()), after[0]]
            ways = [self.grid.route(*pair) for pair in pairwise(stops)]
            detoured = before + [point for way in ways for point in (way or [])[1:]] + after[1:]
            before_s, after_s = (self._vehicle.driving_s(route, 0.0, (0.0, 0.0)) for route in (routes[name], detoured))
            if all(ways) and (after_s - before_s) * self._speed_m_s < revisit.most_detour_m:
                return {name: detoured}
        return {}

    def _tracks(self, samples: Samples, every: int) -> Floats:
        """Rows of (x, y, x, y). A jump, as between robots or among scattered samples, counts as one stride."""
        points = samples.points[np.argsort(samples.robots, kind="stable")]
        starts = points[:-1]
        steps = np.diff(points, axis=0)
        steps *= np.minimum(1, every * self._stride_m / (np.hypot(*steps.T) + 1e-12))[:, None]
        return np.column_stack([starts, starts + steps])

    def _spacing_m(self, track_m: float) -> float:
        finest_m = quadrature.PER_SPACING * math.sqrt(self._ground_m2 / MOST_POINTS)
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
        end_s = situation.end_s
        pace_m_s = (lead_m + left_m) / max(end_s - situation.time_s, 1e-9)
        shares = list(MOMENTS.items())
        crossings = FIRST_LOOK[0] * end_s * self._speed_m_s * len(situation.team) / math.sqrt(self._ground_m2)
        if crossings >= FIRST_LOOK_CROSSINGS:
            shares.insert(0, FIRST_LOOK)
        moments = [((share * end_s - situation.time_s) * pace_m_s - lead_m, weight) for share, weight in shares]
        moments = [(until_m, weight) for until_m, weight in moments if 0 < until_m < horizon_m]
        if horizon_m < left_m and not moments:
            moments = [(horizon_m / 3, AT_THE_END)]
        committed = horizon_m == left_m and (self._mission.mission.return_home or self._share < 0.7)
        return [*moments, (horizon_m, AT_THE_END_IF_COMMITTED if committed else AT_THE_END)]

    def _moves(self, spacings: float, track_m: float, afresh: bool) -> int:
        spacings = min(spacings + 1, MOST_SPACINGS_PER_S * max(self._mission.mission.end_s, 20))
        # Once tracks lie nearly as close as the samples along them, little depends on where exactly they run.
        sparseness = np.clip(self._ground_m2 / (track_m + 1e-9) / (3 * self._stride_m), 0.3, 1)
        return min(MOST_MOVES, int(MOVES[afresh] * spacings * sparseness**2))

    def _route_request(
        self, mate: Teammate, kept: list[Point], rest: list[Point], horizon_m: float, homing: bool
    ) -> tuple[Floats, float, float, bool, Point]:
        path = [self.grid.snap(point) for point in split(rest, 1.05 * horizon_m)[0] + [mate.home] * homing]
        heading_rad = bearing(*kept[-2:]) if kept[1:] else mate.heading_rad
        # Rings of points around home, the nearest first.
        angles, radii_m = np.meshgrid(
            np.linspace(0, math.tau, 16, endpoint=False), np.arange(1, 9) * self.grid.clearance_m
        )
        around = mate.home + (radii_m * np.array([np.cos(angles), np.sin(angles)])).reshape(2, -1).T
        x, y = self._in_cells(np.r_[around[~self._area.contains(around)], [mate.home]][0]).tolist()
        return self._in_cells(np.array(path)), heading_rad, horizon_m / self._cell_m, homing, (x, y)

    def _turn_costs(self) -> tuple[float, float, float]:
        """In cells, for a radian and for a corner; and in spacings, for crossing a peer's route."""
        crossing = CROSSING_COST if self._mission.mission.return_home else 0.0
        if self._mission.silence_s == math.inf:
            crossing = CROSSING_COST_IN_SILENCE
        fleet = self._mission.fleet
        corner_m = 0.0 if fleet.drive == "holonomic" else fleet.speed_m_s * CORNER_S
        return TURN_COST * self._vehicle.cruising_radius_m / self._cell_m, corner_m / self._cell_m, crossing

    def _in_cells(self, rows: Floats) -> Floats:
        """For rows of one point or of several."""
        return np.asarray((rows.reshape(-1, 2) - self._origin) / self._cell_m).reshape(rows.shape)
