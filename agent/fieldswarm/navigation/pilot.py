"""Joins the navigator to the swarm: announces its claim, collects consent, and copes with silence."""

from collections.abc import Sequence
from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.following import STILL
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.roads import Roads
from fieldswarm.navigation.silent_return import LAG_S, NOTICE_S, Timetable, announce_way_home
from fieldswarm.navigation.traffic import neighbours, way_is_clear
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import Stance, WayHome
from fieldswarm_bridge.protocols import Pose, Velocity


class Pilot:
    def __init__(
        self, body: Body, roads: Roads, membership: Membership, pose: Pose, home: Point, home_by_s: float
    ) -> None:
        """`home_by_s` is infinite if the robot need not return."""
        self._body, self._roads, self._membership = body, roads, membership
        self.home, self._home_by_s, self._heading_rad = home, home_by_s, pose.heading_rad
        # Starting from the boot id, tokens differ between robots and between lives.
        self.navigator = Navigator(membership.name, body, roads, (pose.x_m, pose.y_m), membership.boot % 2**32)
        self._way_home: WayHome | None = None
        self._proposal: Stance | None = None
        self._agreed: Stance | None = None  # the last that every peer acknowledged
        self._silent_return: tuple[Timetable, list[Point]] | None = None
        self._considered_return = False

    @property
    def returning_in_silence(self) -> bool:
        return self._silent_return is not None

    def stance(self) -> Stance:
        navigator, claim = self.navigator, self.navigator.claim
        behind = [] if navigator.place is claim.granted[0] else [navigator.place]
        return Stance(
            (*behind, *claim.points),
            len(behind) + len(claim.granted),
            claim.token,
            claim.granted_token,
            self._body.reach_m,
            self._heading_rad,
            self.home,
            tuple(navigator.want),
            navigator.rank,
            self._way_home,
        )

    def hold(self, pose: Pose | None) -> Velocity:
        self.navigator.halt(pose)
        self._silent_return = None
        return STILL

    def stay_put(self) -> None:
        """Withdraw the way home: the mission is over."""
        self._way_home = self._agreed = None

    def drive(self, now_s: float, time_s: float, pose: Pose) -> Velocity:
        self._heading_rad = pose.heading_rad
        silence_s = now_s - self._membership.echo_at_s
        if self._membership.linked(now_s):
            if self._silent_return is not None:
                self.hold(pose)
            self._considered_return = False
            self._propose(time_s)
        elif silence_s > min(self._body.fleet.max_silence_s, NOTICE_S):
            return self._return_in_silence(time_s, time_s - silence_s, pose)
        return self.navigator.move(pose)

    def collect_consent(self, time_s: float) -> None:
        claim = self.navigator.claim
        if (
            claim.proposed
            and self._membership.echoed_token == claim.token
            and self._membership.everyone_has(claim.token)
        ):
            self.navigator.grant(self._look_around(time_s))
            self._agreed = self._proposal

    def _look_around(self, time_s: float) -> Sequence[Neighbour]:
        return neighbours(self._membership, self._body.reach_m, time_s)

    def _propose(self, time_s: float) -> None:
        self.collect_consent(time_s)
        claim = self.navigator.claim
        token = claim.token
        self.navigator.review(time_s, lambda: self._look_around(time_s))
        if claim.token != token:
            if self._home_by_s < float("inf"):
                others = self._look_around(time_s)
                self._way_home = announce_way_home(
                    self._membership.name, self._body, self._roads, claim.points[-1], self.home, self._home_by_s, others
                )
            self._proposal = self.stance()

    def _return_in_silence(self, time_s: float, cut_off_s: float, pose: Pose) -> Velocity:
        here = pose.x_m, pose.y_m
        if not self._considered_return:
            self._considered_return = True
            self.navigator.halt(pose)
            self._silent_return = self._plan_return(cut_off_s, self.navigator.place)
        if self._silent_return is None:
            return STILL
        table, path = self._silent_return
        follower = self.navigator.follower
        follower.project(path, here)
        behind_m = length(path) - table.to_go_m(time_s)
        if time_s < cut_off_s + NOTICE_S or behind_m <= 0 < len(path) - 1:
            return STILL
        if behind_m > LAG_S * table.speed_m_s:  # peers no longer keep this ground clear
            return self.hold(pose)
        self.navigator.halt(pose)
        pace = min(1.0, table.speed_m_s / self._body.fleet.speed_m_s + behind_m / (4 * follower.stride_m))
        return follower.follow(path, pose, pace)[0]

    def _plan_return(self, cut_off_s: float, place: Point) -> tuple[Timetable, list[Point]] | None:
        table = Timetable.of(self._agreed, cut_off_s) if self._agreed else None
        if table is None or self._agreed is None:
            return None
        # The robot stands somewhere on the agreed claim, usually at its end.
        claim_m, step_m = length(self._agreed.claim), self._body.margin_m / 4
        marks = (claim_m - step_m * count for count in range(int(claim_m / step_m) + 1))
        path = min((split(table.course, mark)[1] for mark in marks), key=lambda rest: dist(rest[0], place))
        if dist(path[0], place) > self._body.margin_m:
            return None
        return (table, path) if way_is_clear(self._membership, self._body.reach_m, table, length(path)) else None
