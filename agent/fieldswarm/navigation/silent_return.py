"""How a robot that is cut off gets home without anyone's consent.

With each claim a robot announces a way home from the claim's end, and a timetable for it. Robots' arrival
times are staggered, so that they stay apart even if the broker dies and all are cut off at once. Peers that
still have the link clear the way just ahead of the timetable. The robot itself sets off only if the way is
clear of every peer's last known ground and timetable; otherwise it holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import clear_length, covered
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.following import driving_time_s
from fieldswarm.navigation.paths import Lane, length, split
from fieldswarm.navigation.roads import Roads
from fieldswarm.swarm.messages import Stance, WayHome

NOTICE_S = 30.0  # from losing the link to setting off, so that peers can notice and move
DOUBT_S = 5.0  # by which the two sides may disagree on when the link was lost
LAG_S = 10.0  # that a robot may fall behind its timetable
LEAD_S = 20.0  # that peers keep clear ahead of it
_PACE = 0.8  # of full speed, which leaves room to catch up
_BERTH_S = 4.0
_MAX_POINTS = 256


def announce_way_home(
    name: str, body: Body, roads: Roads, start: Point, home: Point, end_s: float, neighbours: Sequence[Neighbour]
) -> WayHome | None:
    lanes = [other.lane for other in neighbours] + [([other.home], other.apart_m) for other in neighbours]
    route = roads.route(start, home, lanes)
    # Peers' claims grow, and one that grows across the way would bar it; so give their ends a wide berth.
    ends: list[Lane] = [(other.claim[-1:], other.apart_m + _BERTH_S * body.fleet.speed_m_s) for other in neighbours]
    ends = [end for end in ends if not (covered(start, [end]) or covered(home, [end]))]
    if route is not None and clear_length(route, ends) < math.inf:
        wider = roads.route(start, home, lanes + ends)
        route = wider if wider and length(wider) < 1.5 * length(route) else route
    if route is None or len(route) > _MAX_POINTS or math.isinf(end_s):
        return None
    # Slow enough for a steered robot to make its turns, of which the timetable's lag absorbs the first.
    turning_s = max(0.0, driving_time_s(body, route, 0.0) - length(route) / body.fleet.speed_m_s - LAG_S / 2)
    speed_m_s = _PACE / (1 / body.fleet.speed_m_s + turning_s / (length(route) + body.reach_m))
    homes = {name: home} | {other.name: other.home for other in neighbours}
    spread_m = float(np.hypot(*np.ptp(list(homes.values()), axis=0)))
    gap_s = (min(spread_m, 40 * body.reach_m) + 6 * body.reach_m) / (_PACE * body.fleet.speed_m_s) + LAG_S
    turn = sorted(homes).index(name)
    offsets = (np.array(route[1:]) - start).astype("<f4").tobytes()
    return WayHome(start, offsets, speed_m_s, end_s - LAG_S - turn * gap_s, len(homes) * gap_s)


@dataclass(frozen=True)
class Timetable:
    course: list[Point]  # the claim, and then the way home
    speed_m_s: float
    arrival_s: float
    course_m: float

    @classmethod
    def of(cls, stance: Stance, cut_off_s: float) -> "Timetable | None":
        """The first of the announced arrivals that leaves peers their notice."""
        way = stance.way_home
        if way is None:
            return None
        offsets = np.nan_to_num(np.frombuffer(way.offsets, "<f4", len(way.offsets) // 8 * 2)).reshape(-1, 2)
        rest = [way.start, *((way.start[0] + x, way.start[1] + y) for x, y in offsets.clip(-1e9, 1e9).tolist())]
        late_s = cut_off_s + NOTICE_S + length(rest) / way.speed_m_s - way.arrival_s
        course = [*stance.claim, *rest]
        arrival_s = way.arrival_s + max(0, math.ceil(late_s / way.cycle_s)) * way.cycle_s
        return cls(course, way.speed_m_s, arrival_s, length(course))

    def to_go_m(self, time_s: float) -> float:
        return max(0.0, (self.arrival_s - time_s) * self.speed_m_s)

    def stretch(self, from_s: float, until_s: float) -> list[Point]:
        """Where the robot may be between these times; empty before it sets off."""
        if self.to_go_m(until_s) >= self.course_m:
            return []
        driven = split(self.course, self.course_m - self.to_go_m(until_s))[0]
        return split(driven, self.course_m - self.to_go_m(from_s - LAG_S))[1]

    def meets(self, other: "Timetable", apart_m: float) -> bool:
        leaves_s = self.arrival_s - self.course_m / self.speed_m_s
        step_s = max(LAG_S / 4, (self.arrival_s - leaves_s) / 500)
        for time_s in np.arange(leaves_s, self.arrival_s + LAG_S, step_s).tolist():
            mine, theirs = self.stretch(time_s, time_s + step_s), other.stretch(time_s, time_s + step_s)
            if mine and theirs and clear_length(mine, [(theirs, apart_m)]) < math.inf:
                return True
        return False


def timetables(stances: Sequence[Stance], last_heard_s: float) -> list[Timetable]:
    """Each timetable that a silent peer may be keeping to."""
    found = (Timetable.of(stance, last_heard_s + doubt_s) for stance in stances for doubt_s in (-DOUBT_S, DOUBT_S))
    return list({(table.arrival_s, table.course_m): table for table in found if table}.values())
