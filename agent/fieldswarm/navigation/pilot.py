"""Joins the navigator to the swarm: announces its claim and way home, collects consent, and copes with silence."""

import math
from collections.abc import Collection

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import covered
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.claim import Neighbour, fixed_lanes
from fieldswarm.navigation.following import STILL
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.traffic import apart_m, neighbours, rival_ways, wished_ways
from fieldswarm.navigation.way_home import onward, plan_way, shuts_in
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import Stance, WayHome
from fieldswarm_bridge.protocols import Pose, Velocity

_WAY_CHECK_PER_PEER_S = 0.2  # every new way draws a beat from every peer
_LONGEST_WAY_CHECK_S = 10.0  # most bars last a moment, but a search in vain is costly, so it backs off
_SLACK = 0.99  # robots often stop exactly at the edge of each other's ground


class Pilot:
    def __init__(
        self, body: Body, roads: InflatedGrid, membership: Membership, pose: Pose, home: Point, returns: bool
    ) -> None:
        """Only a robot that `returns` at the end of the mission announces a way home."""
        self._body, self._grid, self._membership = body, roads, membership
        self.home, self._returns, self._heading_rad = home, returns, pose.heading_rad
        self.navigator = Navigator(membership.name, body, roads, (pose.x_m, pose.y_m), membership.first_token)
        self._way: WayHome | None = None
        self._informed: Collection[str] = ()  # the peers that acknowledged it
        self._next_way: WayHome | None = None  # not yet acknowledged
        self._check_way_at_s = -math.inf
        self._had_way_at_s = 0.0

    def stance(self) -> Stance:
        navigator, claim = self.navigator, self.navigator.claim
        behind = [] if navigator.place is claim.granted[0] else [navigator.place]
        return Stance(
            claim=(*behind, *claim.points),
            granted=len(behind) + len(claim.granted),
            token=claim.token,
            reach_m=self._body.reach_m,
            heading_rad=self._heading_rad,
            home=self.home,
            want=tuple(navigator.want),
            rank=navigator.rank,
            way_home=self._way,
            next_way_home=self._next_way,
        )

    def hold(self, pose: Pose | None) -> Velocity:
        self.navigator.halt(pose)
        return STILL

    def drive(self, now_s: float, time_s: float, pose: Pose, must_return: bool) -> Velocity:
        self._heading_rad = pose.heading_rad
        if self._membership.linked(now_s):
            self._propose(time_s)
        elif must_return and (way := self._rest_of_way()):
            self.navigator.follow_reserved(way)
        elif now_s - self._membership.echo_at_s > (self._body.fleet.max_silence_s or 30):
            return self.hold(pose)
        return self.navigator.move(pose)

    def route_home(self, now_s: float, place: Point) -> list[Point] | None:
        """As the robot would drive it now."""
        if not self._membership.linked(now_s) and (way := self._rest_of_way()):
            return self.navigator.claim.granted + way[1:]
        fixed = fixed_lanes(self._look_around())
        return (fixed and self._grid.route(place, self.home, fixed)) or self._grid.route(place, self.home)

    def near_home(self, place: Point) -> bool:
        """Where a robot that will not move has the very spot, more room will do, or the rest would jostle for ever."""
        away_m, tolerance_m = math.dist(place, self.home), self._body.home_tolerance_m
        return away_m <= tolerance_m or (
            away_m <= 3 * tolerance_m and covered(self.home, fixed_lanes(self._look_around()))
        )

    def hear(self, name: str) -> None:
        """There is news of this robot, which may be this one itself."""
        # It can turn up on granted ground, if it was just switched on or has drifted.
        if (peer := self._membership.peers.get(name)) and (stance := peer.stance):
            self.navigator.stop_short((stance.claim[:1], _SLACK * apart_m(self._body.reach_m, stance)))
        self._collect_consent()

    def _collect_consent(self) -> None:
        claim, membership = self.navigator.claim, self._membership
        if not (claim.proposed or self._next_way) or not membership.everyone_has(claim.token):
            return
        if claim.proposed:
            self.navigator.grant(self._look_around())
        if self._next_way:
            self._way, self._next_way, self._informed = self._next_way, None, membership.audience().keys()

    def _look_around(self) -> list[Neighbour]:
        return neighbours(self._membership, self._body.reach_m)

    def _propose(self, time_s: float) -> None:
        self._collect_consent()
        claim = self.navigator.claim
        token = claim.token
        self.navigator.review(time_s, self._look_around)
        if not self._returns:
            return
        if self._way:
            self._had_way_at_s = time_s
        if claim.token != token:
            self._announce_way()
        elif time_s >= self._check_way_at_s and not (claim.proposed or self._next_way):
            back_off_s = min((time_s - self._had_way_at_s) / 4, _LONGEST_WAY_CHECK_S)
            self._check_way_at_s = time_s + max(back_off_s, _WAY_CHECK_PER_PEER_S * len(self._membership.peers))
            if not self._rest_of_way() and self._announce_way():
                claim.renew()

    def _announce_way(self) -> bool:
        """Returns whether there is one."""
        membership, reach_m, claim = self._membership, self._body.reach_m, self.navigator.claim
        others, rivals = self._look_around(), rival_ways(membership, reach_m, membership.peers)
        way = plan_way(self._grid, claim.points, self.home, others, rivals, wished_ways(membership, reach_m))
        clear = way and onward(way, claim.points[-1], reach_m, [other.lane for other in others] + rivals)
        if way is None or not clear or shuts_in(self._grid, [way], others):
            self._way = self._next_way = None
            return False
        if self._way and (not self._rest_of_way() or shuts_in(self._grid, [way, self._way], others)):
            self._way = None
        self._next_way = way
        return True

    def _rest_of_way(self) -> list[Point] | None:
        """From the end of its granted ground, if it could take it now."""
        if self._way is None:
            return None
        reach_m = self._body.reach_m
        taken = [other.lane for other in self._look_around()] + rival_ways(self._membership, reach_m, self._informed)
        return onward(self._way, self.navigator.claim.granted[-1], reach_m, taken)
