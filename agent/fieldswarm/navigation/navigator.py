"""Takes a robot through its waypoints, claiming the ground ahead as it goes."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import clear_length, covered
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.claim import Claim, Neighbour, fixed_lanes
from fieldswarm.navigation.following import Follower
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import Lane, length, split
from fieldswarm.navigation.right_of_way import (
    NO_RANK,
    Retreat,
    borrowed,
    leads,
    plan_retreat,
    pusher,
    seniors,
    shuffle,
    wanted_lanes,
)
from fieldswarm_bridge.protocols import Pose, Velocity

HORIZON_S = 8.0  # of driving claimed at a time: enough to outlast lost beats, little enough not to block others
REVIEW_S = 0.4  # between attempts while blocked
PATIENCE_S = 1.5  # before a blocked robot asks others to move
KNOT_S = 15.0  # before it tries any step at all
GIVE_UP_S = 45.0  # before it skips the waypoint
WANT_S = 20.0  # of driving announced as wanted
MAX_STEP_POINTS = 24
_GOLDEN = 0.618034  # its multiples spread evenly over a turn


class Navigator:
    def __init__(self, name: str, body: Body, roads: InflatedGrid, place: Point, token: int) -> None:
        self._name, self._body, self._grid = name, body, roads
        self._speed_m_s = body.fleet.speed_m_s
        self._horizon_m = self._speed_m_s * min(HORIZON_S, body.fleet.max_silence_s or 30)
        self.follower = Follower(body)
        self.claim = Claim(place, token)
        self.place = place  # on the claim, abreast of the robot
        # A waypoint is reached when that very object, not an equal one, leaves the claim.
        self.goals: deque[Point] = deque()
        self._must_arrive = False
        self._leg: list[Point] = []  # from the claim's end to the next unclaimed goal, or to a refuge
        self._retreat: Retreat | None = None
        self._lent_rank = NO_RANK  # by a senior in the queue behind
        self._moved_at_s, self._shuffles = -math.inf, token % 97
        self._pushing = False  # its retreat has been blocked, so others must move too
        self._rank, self._want_left_m = NO_RANK, 0.0
        self._stuck_since_s: float | None = None
        self._review_at_s = -math.inf

    @property
    def idle(self) -> bool:
        return not self.goals and len(self.claim.granted) == 1 and self._retreat is None

    @property
    def retreating(self) -> bool:
        return self._retreat is not None

    @property
    def rank(self) -> float:
        return self._retreat.rank if self._retreat else self._rank

    @property
    def want(self) -> list[Point]:
        if self.rank == NO_RANK or (self._retreat is not None and not self._pushing):
            return []
        path = self.claim.points + self._leg[1:]
        return split(path, math.inf if self._retreat else self._want_left_m)[0][:MAX_STEP_POINTS]

    def drive(self, waypoints: Sequence[Point], must_arrive: bool = False) -> None:
        """Replace the waypoints. Unless it must arrive, the robot skips one that stays out of reach."""
        goals = deque((x, y) if must_arrive else self._grid.snap((x, y)) for x, y in waypoints)
        same_first = bool(goals and self.goals and goals[0] == self.goals[0])
        if same_first:
            goals[0] = self.goals[0]
        self.goals, self._must_arrive, self._review_at_s = goals, must_arrive, -math.inf
        if self._retreat is not None:
            return
        claimed = self.claim.points
        reached_at = next((i for i in range(1, len(claimed)) if same_first and claimed[i] is goals[0]), None)
        if reached_at is not None:
            count = len(self.claim.granted)
            self.claim.granted, self.claim.proposed = claimed[:count][: reached_at + 1], claimed[count : reached_at + 1]
            self._leg = []
        elif not same_first:
            self._turn_off()
            self._rank = NO_RANK

    def halt(self, pose: Pose | None) -> None:
        """Give back the ground ahead, and keep the waypoints."""
        self.claim.release(0.0)
        self._leg, self._retreat, self._rank, self._stuck_since_s = [], None, NO_RANK, None
        if pose is not None:
            self._locate(pose)

    def move(self, pose: Pose) -> Velocity:
        before = self.place
        self._locate(pose)
        self._want_left_m -= dist(before, self.place) if self._retreat is None else 0.0
        if self._want_left_m <= 0 or not self.goals:
            self._rank = NO_RANK
        velocity, passed = self.follower.follow(self.claim.granted, pose)
        for corner in passed:
            if self.goals and corner is self.goals[0]:
                self.goals.popleft()
        return velocity

    def grant(self, neighbours: Sequence[Neighbour]) -> None:
        if not self.claim.grant(neighbours):
            self._leg = []

    def stop_short(self, lane: Lane) -> None:
        """Give back the ground from where it enters this lane."""
        if (clear_m := clear_length(self.claim.granted, [lane])) < math.inf:
            self.claim.release(clear_m)
            self._leg = []

    def follow_reserved(self, way: Sequence[Point]) -> None:
        """Claim more of a way that leads on from the granted ground, and needs no consent."""
        granted = self.claim.granted
        self.claim.proposed, self._leg, self._retreat, self._rank = [], [], None, NO_RANK
        if (spare_m := self._spare_m()) and length(way) > 0:
            granted += split(way, spare_m)[0][1:MAX_STEP_POINTS]

    def review(self, now_s: float, look_around: Callable[[], Sequence[Neighbour]]) -> None:
        """Give way if asked, and propose more ground when the claim runs low."""
        if now_s < self._review_at_s or self.claim.proposed:
            return
        self._review_at_s = now_s + REVIEW_S
        neighbours = look_around()
        self._give_way(now_s, neighbours)
        self._loosen(now_s, neighbours)
        if spare_m := self._spare_m():
            self._extend(now_s, spare_m, neighbours)

    def _spare_m(self) -> float:
        """How much more to claim; nothing until the claim runs low."""
        spare_m = self._horizon_m - length(self.claim.granted)
        return spare_m if spare_m >= self._horizon_m / 3 and len(self.claim.granted) < MAX_STEP_POINTS else 0.0

    def _locate(self, pose: Pose) -> None:
        here = pose.x_m, pose.y_m
        self.follower.project(self.claim.granted, here)
        if dist(here, self.claim.granted[0]) > self._body.margin_m + self.follower.stride_m:
            self.claim.reseat(here)
            self._leg = []
        self.place = self.claim.granted[0]

    def _turn_off(self) -> None:
        """Keep only the ground that will be driven while a new proposal is acknowledged."""
        self.claim.release(self.follower.stride_m + self._speed_m_s * self._body.hardware.control_period_s)
        self._leg = []

    def _give_way(self, now_s: float, neighbours: Sequence[Neighbour]) -> None:
        if self._retreat is not None:
            above = seniors(self._name, self.rank, neighbours)
            needless = not above and not self._retreat.cornered
            stale = needless or len(self._leg) == 0 or pusher(self._retreat.path[-1], above) is not None
            arrived = len(self.claim.granted) == 1 and len(self._leg) == 1
            stuck = self._waited_s(now_s) > (4 if self._retreat.cornered else 2) * PATIENCE_S
            if not (stale or arrived or stuck):
                return
            self._retreat, self._leg, self._stuck_since_s = None, [], None
        senior = pusher(self.claim.granted[-1], seniors(self._name, self._rank, neighbours))
        self._lent_rank, queueing = NO_RANK, self._waited_s(now_s) < 4 * PATIENCE_S
        if senior is not None and queueing and leads(self._leg, senior):
            self._lent_rank = borrowed(senior)
        elif senior is not None:
            self._turn_off()
            self._retreat = plan_retreat(self._grid, self._name, self.claim.granted[-1], senior, neighbours)
            self._leg, self._pushing = list(self._retreat.path) if self._retreat else [], False

    def _loosen(self, now_s: float, neighbours: Sequence[Neighbour]) -> None:
        """The last resort: a robot that has long been hemmed in gives up its rank, and steps anywhere."""
        hemmed_in = self.rank != NO_RANK and len(self.claim.granted) == 1
        if not hemmed_in:
            self._moved_at_s = now_s
        elif now_s - self._moved_at_s > KNOT_S:
            self._moved_at_s, self._shuffles = now_s, self._shuffles + 1
            self._retreat = shuffle(self._grid, self.claim.granted[0], neighbours, self._shuffles * _GOLDEN)
            self._leg = list(self._retreat.path) if self._retreat else []
            self._rank = NO_RANK

    def _waited_s(self, now_s: float) -> float:
        return 0.0 if self._stuck_since_s is None else now_s - self._stuck_since_s

    def _extend(self, now_s: float, spare_m: float, neighbours: Sequence[Neighbour]) -> None:
        path = self.claim.granted[-1:]
        claims = [other.lane for other in neighbours]
        wants = wanted_lanes(seniors(self._name, self.rank, neighbours))
        lanes = claims + [lane for lane in wants if not covered(path[0], [lane])]
        goal, blocked = self._claimed_goals(), False
        while spare_m > 0 and len(path) < MAX_STEP_POINTS and not blocked:
            if len(self._leg) < 2:
                if self._retreat is not None or goal >= len(self.goals):
                    break
                self._leg = self._route_leg(path[-1], goal, neighbours)
                if not self._leg:
                    blocked = self._must_arrive or len(path) > 1 or not self._skip(now_s, path[-1], goal)
                    continue
            clear_m = clear_length(self._leg, lanes)
            if clear_m < spare_m and self._retreat is None and self._detour(now_s, goal, lanes):
                clear_m = clear_length(self._leg, lanes)
            blocked = clear_m < spare_m
            if blocked and clear_m < self._body.margin_m / 4:
                break
            step_m = min(clear_m, spare_m, length(self._leg[: MAX_STEP_POINTS - len(path) + 1]) + 1e-9)
            piece, self._leg = split(self._leg, step_m)
            path += piece[1:]
            spare_m -= length(piece) + 1e-9
            goal += goal < len(self.goals) and piece[-1] is self.goals[goal]
        if len(path) > 1:
            self.claim.propose(path[1:])
        self._pushing |= blocked
        if not blocked or len(path) > 1:
            self._stuck_since_s = None
        elif len(self.claim.granted) == 1:
            self._wait(now_s, goal, claims)

    def _claimed_goals(self) -> int:
        count = 0
        for point in self.claim.granted[1:]:
            count += count < len(self.goals) and point is self.goals[count]
        return count

    def _route_leg(self, start: Point, goal: int, neighbours: Sequence[Neighbour]) -> list[Point]:
        """A route around walls and around robots that will not move."""
        route = self._grid.route(start, self.goals[goal])
        fixed = fixed_lanes(neighbours)
        if route is not None and clear_length(route, fixed) < math.inf:
            route = self._grid.route(start, self.goals[goal], fixed)
        return self._adopt(route, goal) if route else []

    def _detour(self, now_s: float, goal: int, lanes: Sequence[Lane]) -> bool:
        """Go around the traffic if that costs less than the wait so far suggests."""
        waited_s = self._waited_s(now_s)
        route = self._grid.route(self._leg[0], self.goals[goal], lanes)
        allowed_m = self._speed_m_s * (1.5 + waited_s) + (8 * self._body.reach_m if waited_s else 0.0)
        if route is None or length(route) > length(self._leg) + allowed_m:
            return False
        short_m = dist(route[-1], self.goals[goal])
        if short_m and waited_s <= (2 * PATIENCE_S if self._must_arrive else 0):
            return False
        if self._must_arrive and short_m > self._body.reach_m:
            return False
        self._leg, self._rank = self._adopt(route, goal), NO_RANK
        return True

    def _adopt(self, route: list[Point], goal: int) -> list[Point]:
        """Where a route stops short because its goal is taken, its end stands in for the goal."""
        if route[-1] != self.goals[goal]:
            self.goals[goal] = route[-1]
        return [*route[:-1], self.goals[goal]]

    def _skip(self, now_s: float, start: Point, goal: int) -> bool:
        """Drop a goal that walls shut off, or that a robot has shut off for some time."""
        if self._waited_s(now_s) < 2 * PATIENCE_S and self._grid.route(start, self.goals[goal]) is not None:
            return False
        del self.goals[goal]
        return True

    def _wait(self, now_s: float, goal: int, claims: Sequence[Lane]) -> None:
        if self._stuck_since_s is None:
            self._stuck_since_s = now_s
        waited_s = self._waited_s(now_s)
        if self._retreat is not None or waited_s < PATIENCE_S or len(self._leg) < 2:
            return
        if waited_s > GIVE_UP_S and not self._must_arrive:
            del self.goals[goal]
            self._stuck_since_s, self._rank = None, NO_RANK
        elif clear_length(self._leg, claims) < self._body.margin_m:
            self._rank = min(self._rank, now_s, self._lent_rank)
            self._want_left_m = max(self._speed_m_s * WANT_S, 6 * self._body.reach_m)
        if waited_s % (4 * PATIENCE_S) < REVIEW_S or self._stuck_since_s is None:
            self._leg = []  # the robots that it was routed around may have moved, or stopped
