"""Makes a mission's grid, map and method ready beside the control loop, and the grid again when the vehicle changes."""

import dataclasses
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from fieldswarm.core.events import Identity, Outbox
from fieldswarm.core.executor import MissionExecutor
from fieldswarm.core.fitting import Fitting, fit_to_site
from fieldswarm.core.method import Context, Method, find_method
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.vehicle import PoseBuffer, Vehicle
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.start import Start
from fieldswarm.swarm.zones import Zones
from fieldswarm_bridge.protocols import Sensed


class Preparation:
    def __init__(
        self,
        identity: Identity,
        start: Start,
        log: Log,
        poses: PoseBuffer,
        zones: Zones,
        membership: Membership,
        reservation: Reservation,
        outbox: Outbox,
    ) -> None:
        self._identity = identity
        self._start = start
        self._log = log
        self._zones = zones
        self._membership = membership
        self._reservation = reservation
        self._outbox = outbox
        self.fitting = Fitting(start.mission.fleet, identity.control_period_s, poses)
        self.context: Context | None = None
        self.method: type[Method] = Method
        self._executor: MissionExecutor | None = None  # once it has set out
        self._begun = False
        self._refitting: Callable[[], bool] = bool

    def review(self, now_s: float, sensed: Sensed, executor: MissionExecutor | None, finished: bool) -> None:
        fitting = self.fitting
        self._executor = executor
        if not self._begun:
            self._begun = True
            vehicle = fitting.first(now_s, sensed)
            self._outbox.run_job(partial(self._prepare, vehicle), partial(self._prepared, vehicle))
        if self.context is None or self._refitting():
            return
        # A robot that is alone can get no more ground, and one that is parked may have no room to spare.
        may_widen = executor is not None and not (self._reservation.alone or executor.resting or finished)
        wanted = fitting.review(now_s, sensed, may_widen)
        present = fitting.vehicle
        if wanted and self._reservation.alone and wanted.told == present.told and wanted.margin_m < present.margin_m:
            wanted = None  # it could not widen again for the next gust
        if wanted is None and executor and executor.homing.barred and not finished:
            wanted = fitting.doubt(now_s)
        if wanted:
            ends = [self._reservation.route[0], executor.homing.home] if executor else []
            work = partial(fit_to_site, wanted, present, self.context.area, self._zones.all, ends)
            self._refitting = self._outbox.search(work, partial(self._fitted, now_s, wanted))

    def _prepare(self, vehicle: Vehicle) -> tuple[type[Method], Context]:
        start = self._start
        area = start.area.unpack()
        mission = replace(start.mission, fleet=vehicle.fleet)
        earlier = start.earlier_samples()
        live_map = None
        if mission.mission.kind == "map":
            from fieldswarm.mapping.live_map import LiveMap

            live_map = LiveMap(mission, area, earlier, self._log, self._outbox.run_job, self._identity.simulated)
        grid = InflatedGrid.of(area, vehicle.reach_m)
        context = Context(self._identity.name, mission, area, grid, start.seed, earlier, self._log, live_map)
        return find_method(mission.mission.kind, mission.mission.method), context

    def _prepared(self, vehicle: Vehicle, result: tuple[type[Method], Context]) -> None:
        self.method, self.context = result
        self._adopt(vehicle, self.context.grid)

    def _fitted(self, asked_s: float, wanted: Vehicle, result: tuple[Vehicle, InflatedGrid]) -> None:
        if result[0] is self.fitting.vehicle:  # a needless refit would disturb its driving
            return
        if result[0] is not wanted:
            self.fitting.put_off(asked_s)
        self._adopt(*result)

    def _adopt(self, vehicle: Vehicle, grid: InflatedGrid) -> None:
        self.fitting.vehicle = vehicle
        self._membership.assume_reach(vehicle.reach_m)
        if self._executor is not None:
            self._executor.navigator.refit(vehicle, grid)
        elif self.context is not None:
            self.context = dataclasses.replace(self.context, grid=grid)
