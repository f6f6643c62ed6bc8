"""When a robot has to leave its work, and how it gets back: straight home with the radio, and in turn without it."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.config.mission import Mission
from fieldswarm.navigation.battery import BATTERY_CAUTION, Battery
from fieldswarm.navigation.hindrances import silent_peer_in_the_way
from fieldswarm.navigation.homing import TOO_FAR_ROUND, Homing
from fieldswarm.navigation.membership import UNLINKED_S, Membership
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.paths import distances
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.timetable import Timetable, enters_s, from_own_ground, without_moves_made
from fieldswarm.navigation.turn_taker import TurnTaker
from fieldswarm.navigation.vehicle import HORIZON_S, SLOW
from fieldswarm.swarm.messages import NEVER_S, Turn
from fieldswarm_bridge.protocols import Pose

OUT_OF_TIME = "the time is nearly up"
LOW_BATTERY = "the battery is low"
RETRY_S = 2.0
_SHORTEST_OUTING_S = 60.0


def _outing_s(trip_s: float) -> float:
    """The least time to spare for which a robot that turned back too soon goes to work again."""
    return trip_s + _SHORTEST_OUTING_S


class Returning:
    def __init__(
        self,
        mission: Mission,
        navigator: Navigator,
        homing: Homing,
        battery: Battery,
        reservation: Reservation,
        membership: Membership,
        timetable: Timetable,
        drive_to: Callable[[Sequence[Point], bool], None],
    ) -> None:
        self._mission = mission
        self._navigator = navigator
        self._homing = homing
        self._battery = battery
        self._reservation = reservation
        self._membership = membership
        self._timetable = timetable
        self._drive_to = drive_to
        self.due_s = NEVER_S  # at home
        self.planned_s = NEVER_S  # the same for its turn, which cannot be brought forward once the radio fails
        self.endurance_s = math.inf  # until its battery is down to the reserve
        self.reserve_low = ""  # for lack of time or charge, until the operator gives it more
        self.destination: Point | None = None  # set while the method is not in charge
        self._taker: TurnTaker | None = None  # while it is alone
        self._linked_places = deque([homing.home], maxlen=round(2 * UNLINKED_S / navigator.vehicle.period_s))
        self._attempt: object = None
        self._time_s = self._informed_at_s = 0.0
        self._end_s = mission.mission.end_s
        self._alone_at_s = -math.inf
        self._sent_at_s = -math.inf

    @property
    def queues(self) -> bool:
        """Whether it is without the radio, and has its turn on the way home still to take."""
        return bool(self._taker and not self._taker.done)

    @property
    def recalled(self) -> bool:
        """Whether its turn, or another's, has ended its work without the radio."""
        return bool(self._taker and self._taker.recalled)

    @property
    def why(self) -> str:
        """That it has to go home now, if it has."""
        return self.reserve_low or (self._why_due() if self.recalled and self.due_s < NEVER_S else "")

    @property
    def silence_over(self) -> bool:
        too_long = self._time_s - self._informed_at_s + UNLINKED_S > self._mission.max_silence_s
        return self._reservation.alone and (too_long or self.recalled or not self._reservation.spare)

    def review(
        self, time_s: float, end_s: float, pose: Pose, current: Point, battery_share: float | None, homeward: bool
    ) -> tuple[Point, float]:
        """Notes if time or charge runs out. Returns where its work should end, and the time left for that."""
        self._time_s = time_s
        self._note_link()
        if end_s != self._end_s and self.reserve_low != LOW_BATTERY:
            self.reserve_low = ""
        self._end_s = end_s
        homing = self._homing
        returns = self._mission.mission.return_home
        vehicle = self._navigator.vehicle
        parking_s = vehicle.parking_s
        # Each peer may have to give way to it.
        margin_s = (BATTERY_CAUTION - 1) * homing.trip_s + len(self._membership.peers) * vehicle.slack_s
        endurances_s = self._battery.endurance_s(time_s, battery_share)
        soonest_s, flat_s = (self._ahead_of_the_silent(time_s + left_s - margin_s) for left_s in endurances_s)
        self.endurance_s = endurances_s[1]
        self._navigator.spare_charge_s = max(0.0, self.endurance_s - homing.trip_s)
        self.due_s = min(flat_s, end_s if returns else math.inf, NEVER_S)
        self.planned_s = min(soonest_s, self.due_s)
        if (taker := self._taker) and not taker.under_way:
            start = taker.waiting_place
            left_s = min(taker.turn.back_s, flat_s) - vehicle.delay_s - time_s
            homing.update(time_s, pose, current, start, math.inf if taker.recalled else left_s)
            turned_back = taker.recalled or self.reserve_low == OUT_OF_TIME
            taker.recalled = homing.trip_s + turned_back * _outing_s(homing.trip_s) >= left_s
            if self.reserve_low == OUT_OF_TIME and not taker.recalled:
                self.reserve_low = ""  # it could only wait for its turn
            return start, min(left_s, end_s - time_s)
        left_s = self.due_s - parking_s - time_s
        if self.due_s < NEVER_S or homeward:
            homing.update(time_s, pose, current, homing.home, math.inf if homeward else left_s)
        spare_s = left_s - homing.trip_s
        reserve_s = parking_s
        turn = self._timetable.own(self._timetable.latest)
        if turn and turn.made_s > self._alone_at_s and turn.due_s > self.due_s - parking_s and turn.leave_s < NEVER_S:
            too_far = homing.trip_s > TOO_FAR_ROUND * max(left_s, turn.times_s[-1] - time_s)
            if too_far and self.due_s == end_s and any(self._timetable.unseen()):
                spare_s = turn.leave_s - time_s
            elif homing.trip_s > HORIZON_S:  # from nearer, one reservation takes it home ahead of the queue
                spare_s = min(spare_s, turn.leave_s - time_s)
            reserve_s = max(turn.slack_s, end_s - turn.times_s[-1] if self.due_s == end_s else 0.0)
        if not self.reserve_low and spare_s <= 0:
            self.reserve_low = self._why_due()
        elif self.reserve_low == OUT_OF_TIME and spare_s > _outing_s(homing.trip_s):
            self.reserve_low = ""  # what made the way home look long has passed
        return homing.home, end_s - time_s - (reserve_s if returns else 0.0)

    def steer(self, pose: Pose, homeward: bool, halted: bool) -> None:
        """Home; or else, once it has been silent too long, to where it last had the link."""
        if self._taker and (homeward or self._taker.recalled):
            self._take_turn(self._taker, pose[1:3], halted)
        elif homeward:
            self._cross_lapsed_ground()
            self._head_for(self._homing.home)
        else:
            self._head_for(self._linked_places[0], must_arrive=False)

    def may_get_nearer(self, place: Point) -> bool:
        """Once near home, only if it has had to give way, or been given other ground, since its last try."""
        navigator = self._navigator
        near_m = min(2 * navigator.vehicle.arrival_m, self._mission.fleet.home_radius_m / 2)
        stop = self._reservation.route[-1]
        is_home = self._homing.at_home and self._homing.is_home(stop)
        return math.dist(stop, place) > near_m and (
            (navigator.grid, navigator.retreats) != self._attempt or not is_home
        )

    def _ahead_of_the_silent(self, flat_s: float) -> float:
        """A battery cannot wait while a silent peer makes both tries at its turn, so it has to be home before that."""
        turns = self._timetable.of_the_silent() if flat_s < math.inf and not self._reservation.alone else ()
        starts_s = (turn.times_s[0] for turn in turns if turn.way[1:] and flat_s < turn.times_s[-1] + 2 * turn.again_s)
        return max(0.0, min([flat_s, *starts_s]))

    def _why_due(self) -> str:
        return OUT_OF_TIME if self.due_s == self._end_s else LOW_BATTERY

    def _note_link(self) -> None:
        if not self._reservation.alone:
            if self._navigator.lane:
                self._attempt = None  # the points of its lane may now be closed to it
            self._taker = self._navigator.lane = None
            self._informed_at_s = self._time_s
            self._linked_places.append(self._reservation.route[0])
            return
        self._alone_at_s = self._time_s
        turn = self._taker.turn if self._taker and self._taker.done else None
        if turn and (turn.made_s < self._end_s or turn.times_s[-1] < self._time_s) and self._is_left_out():
            self._taker = self._taker_of(self._last_turn())  # it ended short of home, and the way may have opened
        elif self._taker is None and self._navigator.confined:
            self._taker = self._find_turn()
            if self._taker:  # if it halts for good while it waits there, nobody will know
                grid = self._navigator.grid
                self._linked_places[0] = self._taker.off_the_ways(grid, grid.snap(self._linked_places[0]))

    def _find_turn(self) -> TurnTaker | None:
        grid = self._navigator.grid
        place = self._reservation.route[0]
        spare = self._reservation.spare
        others = self._timetable.of_the_others()
        if turn := self._timetable.safest_turn(others):
            # It may have been given ground since its turn was made.
            crossings_s = (
                enters_s(other.way, other.times_s, other.reach_m, spare) for other in others if other.way[1:]
            )
            turn = replace(turn, back_s=min([turn.back_s, *crossings_s]))
            return self._taker_of(from_own_ground(without_moves_made(turn, self._time_s, place), grid.fits))
        return self._taker_of(self._last_turn()) if self._is_left_out() else None

    def _taker_of(self, turn: Turn) -> TurnTaker:
        peers = {name: peer for name, peer, _ in self._membership.placed()}
        own = self._reservation
        return TurnTaker(turn, self._timetable.of_the_others(), own.spare, peers, self._navigator.grid, own.route[0])

    def _is_left_out(self) -> bool:
        return self._time_s >= self._end_s and self.due_s < NEVER_S and not self._homing.at_home

    def _last_turn(self) -> Turn:
        """It was given none that leads home. It goes slowly, round the peers' homes, once they are there."""
        place = self._reservation.route[0]
        others = self._timetable.of_the_others()
        vehicle = self._navigator.vehicle
        way = self._navigator.zoned.route(place, self._homing.home, self._navigator.berths) or [place]
        start_s = max([self._time_s, *(other.times_s[-1] for other in others)]) + 2 * vehicle.slack_s
        times_s = tuple(start_s + along_m / (SLOW * vehicle.fleet.speed_m_s) for along_m in distances(way))
        timing = self.due_s, start_s, start_s, vehicle.slack_s, 0.0
        return Turn(self._membership.name, self._time_s, tuple(way), times_s, vehicle.reach_m, *timing)

    def _go_and_wait(self, taker: TurnTaker, halted: bool) -> None:
        navigator = self._navigator
        if self.destination != taker.waiting_place:
            self._head_for(taker.waiting_place)
        place = self._reservation.route[0]
        gap_m = math.dist(place, taker.waiting_place)
        stands = (halted or navigator.idle) and self._time_s > self._sent_at_s + RETRY_S
        # Peers may have taken some of its spare ground since the turn was made.
        stranded = stands and gap_m > navigator.site.slack_m + navigator.vehicle.arrival_m
        turn = taker.turn
        can_wait = turn.way[1:] and turn.times_s[-1] + 2 * turn.again_s < self._time_s + self.endurance_s
        if stranded and gap_m > 2 * turn.reach_m and can_wait and taker.go_last(navigator.grid, place, stranded=True):
            return
        taker.set_out_if_due(self._time_s, stranded * gap_m / (SLOW * navigator.vehicle.fleet.speed_m_s))

    def _take_turn(self, taker: TurnTaker, here: Point, halted: bool) -> None:
        navigator = self._navigator
        taker.recalled = True
        if not taker.under_way:
            self._go_and_wait(taker, halted)
        if not taker.under_way or taker.done:
            return
        lane = taker.lane(self._time_s)
        reach_m = navigator.vehicle.reach_m
        self._reservation.licence_m = taker.licence_m(self._time_s, here, reach_m)
        if navigator.lane is not lane:
            self.destination = None
        navigator.lane = lane
        if not navigator.has_ground:
            return
        waypoints = taker.waypoints(self._time_s)
        end = waypoints[-1]
        arrived = math.dist(self._reservation.route[0], end) <= 2 * reach_m
        if math.dist(navigator.grid.snap(end), end) > 2 * reach_m:
            # Its way is closed, and those behind it will not see it stop.
            self._reservation.licence_m = math.inf
            if self.destination in (None, end):
                self.destination = taker.place_aside(self._time_s, navigator.grid, here)
                self._drive_to([self.destination], True)
            elif navigator.idle and lane.parked and taker.is_shut_out(self.destination, taker.turn.way[-1], reach_m):
                self._finish_move(taker)
        elif self.destination != end or (navigator.idle and not arrived):
            self.destination = end
            # Going round a zone, it would be drawn back to each corner of its way that lies behind that.
            legs = (leg for leg in pairwise(lane.way) if navigator.site.visible(*leg))
            barred = any(not navigator.zoned.visible(*leg) for leg in legs)
            self._drive_to([end] if barred else waypoints, True)
        elif navigator.idle and not taker.is_early(self._time_s):
            self._finish_move(taker)

    def _finish_move(self, taker: TurnTaker) -> None:
        """Where a crowded launch ends its turn short of home, it stays beside its neighbours."""
        taker.finish_move()
        homing = self._homing
        place = self._reservation.route[0]
        is_short = math.dist(place, homing.home) > self._mission.fleet.home_radius_m / 2
        if taker.done and is_short and taker.is_shut_out(place, homing.home, self._reservation.reach_m):
            homing.home = place

    def _cross_lapsed_ground(self) -> None:
        """A silent peer that bars its way home does so only until it should have left, or the battery cannot wait."""
        homing = self._homing
        is_late = self._time_s + homing.trip_s > self.due_s
        barred = homing.barred or (homing.shortcut if is_late else [])
        if self._reservation.alone or not barred:
            return
        name = silent_peer_in_the_way(self._membership, barred, self._reservation.reach_m)
        for other, peer, turns in self._timetable.unseen():
            if other == name and peer.holding:
                left_s = max((turn.back_s + turn.slack_s for turn in turns), default=peer.holding.due_s)
                if peer.removed or self._time_s > left_s or homing.trip_s > self.endurance_s:
                    peer.lapse()

    def _head_for(self, place: Point, must_arrive: bool = True) -> None:
        navigator = self._navigator
        again = navigator.idle and self.may_get_nearer(place) and self._time_s - self._sent_at_s >= RETRY_S
        if place != self.destination or again or self._attempt is None:
            self.destination = place
            self._sent_at_s = self._time_s
            self._attempt = navigator.grid, navigator.retreats
            self._drive_to([place], must_arrive)
