"""One seed draws a site, a fleet, its faults and its orders. The checks read only the true tracks and the disks."""

import cmath
import json
import math
from bisect import bisect_left
from dataclasses import replace
from itertools import combinations, count

import msgspec
import numpy as np

from fieldswarm import Area
from fieldswarm.area.grid import Grid
from fieldswarm.config.world import TrueObstacle, WorldTable
from fieldswarm.core.method import find_method
from fieldswarm.core.mission import Permit
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.swarm.log import Log
from hazards import MIN_DEPTH_M
from missions import place_at, scenario, track_of

DURATION_S = 240
HEALED_S = 130  # faults that halt a robot end by now
FOR_GOOD_S = 1e6
AFTERMATH_S = 20  # that is watched after the end, and after the last robot has come to rest
LATEST_S = 300  # after the end, by when a robot has to be home
BOAT = {"drive": "boat", "speed_m_s": 1.5, "radius_m": 0.7, "turn_rate_rad_s": 0.5, "response_s": 1.5, "run_on_s": 5.0}


def draw_scenario(seed):
    random = np.random.default_rng(seed)
    free = np.ones((24, 32), bool)
    for _ in range(random.integers(0, 4)):  # islands, which never close a passage
        row = random.integers(9, 17)
        column = random.integers(4, 24)
        free[row : row + random.integers(1, 5), column : column + random.integers(1, 6)] = False
    robots = int(random.integers(2, 6))
    patrol = seed % 3 == 0
    fleet = {"drive": random.choice(["holonomic", "differential", "boat"]).item()}
    world = {}
    scale = 1.0
    if fleet["drive"] == "boat":
        fleet = BOAT | {"position_error_m": random.choice([0.1, 2.5]).item()}
        scale = 5.0
        fleet |= {"turn_radius_m": 3.0} if random.random() < 0.3 else {}
        world["current_m_s"] = random.uniform(-0.2, 0.2, 2).tolist()
    elif random.random() < 0.3:
        fleet["position_error_m"] = 0.2
    if random.random() < 0.3:
        fleet["max_silence_s"] = 30 if scale > 1 else DURATION_S
    if random.random() < 0.25:
        world["radio_range_m"] = scale * float(random.uniform(18, 30))
    spacing_m = scale * random.choice([1.3, 2.0, 4.0])
    faults = draw_faults(random, robots)
    mission = {"duration_s": DURATION_S, "method": random.choice(["adaptive", "lawnmower", "random"]).item()}
    return scenario(
        Area(free, (0.0, 0.0), scale),
        mission=mission | {"kind": "patrol" if patrol else "map"},
        fleet=fleet,
        sensor={"footprint_m": 2.0 * scale} if patrol else {},
        kind="intruders" if patrol else "static",
        starts=[(float(3 * scale + spacing_m * number), 3 * scale) for number in range(robots)],
        faults=faults,
        commands=draw_commands(random, robots, scale),
        **world,
    )


def draw_unkind_scenario(seed):
    """The same with robots, weather and fixes that are worse than the file says."""
    case = draw_scenario(seed)
    fleet = case.mission.fleet
    random = np.random.default_rng([seed, 1])
    flow_m_s = random.uniform(0, 0.5) * fleet.speed_m_s
    current = cmath.rect(random.uniform(0, flow_m_s), random.uniform(0, math.tau))
    vehicle = {
        "response_s": fleet.response_s * random.uniform(1, 2),
        "turn_radius_m": fleet.turn_radius_m * random.uniform(1, 1.8),
        "compass_error_deg": random.uniform(-15, 15),
    }
    strike = {"robot": int(random.integers(len(case.world.starts))) + 1, "at_s": random.uniform(5, HEALED_S)}
    menu = [
        {"kind": "late-pose", "value": random.uniform(0, 0.3) * fleet.response_s},
        {"kind": "fix-jump", "value": random.uniform(0, 0.5) * fleet.position_error_m, "for_s": 20, **strike},
        *[{"kind": "rtk-lost", "for_s": random.uniform(10, 60), **strike}] * (fleet.drive == "boat"),
    ]
    world = msgspec.to_builtins(case.world)
    world["faults"] = [*world["faults"], *(fault for fault in menu if random.random() < 0.3)]
    world |= {"vehicle": vehicle, "current_m_s": (current.real, current.imag), "gust_m_s": flow_m_s - abs(current)}
    if random.random() < 0.2:
        world["battery_s"] = random.uniform(0.8, 1.5) * DURATION_S
    case = replace(case, world=msgspec.convert(world, WorldTable))
    if random.random() < 0.3:
        case = with_obstacles(case, random) if fleet.drive != "boat" else with_shoals(case, random)
    return case


def offshore_places(case, random):
    """One to three, clear of the launch."""
    return case.area.cell_m * random.uniform((2, 10), (30, 22), (random.integers(1, 4), 2))


def with_obstacles(case, random):
    things = [
        TrueObstacle(at=tuple(at), radius_m=random.uniform(0.2, 1)) for at in offshore_places(case, random).tolist()
    ]
    return replace(case, world=msgspec.structs.replace(case.world, obstacles=tuple(things)))


def with_shoals(case, random):
    """Only a map has a bed. No slope exceeds the 1 in 2 that a boat is ready for."""
    if case.mission.mission.kind != "map":
        return case
    x_m, y_m = np.meshgrid(*(np.arange(0.5, side_m) for side_m in case.area.size_m))
    depths_m = 6 + np.sin(x_m / 17) * np.cos(y_m / 23)
    for at in offshore_places(case, random):
        beyond_top_m = np.maximum(np.hypot(x_m - at[0], y_m - at[1]) - random.uniform(2, 8), 0)
        depths_m = np.minimum(depths_m, 0.1 + random.uniform(0.15, 0.5) * beyond_top_m)
    mission = case.mission.with_channels(msgspec.structs.replace(case.mission.sensor, name="depth"))
    mission = msgspec.structs.replace(mission, fleet=msgspec.structs.replace(mission.fleet, min_depth_m=MIN_DEPTH_M))
    return replace(case, mission=mission, fields=(Grid(depths_m, (0.0, 0.0), 1.0),))


def draw_faults(random, robots):
    def between(low, high):
        return float(random.uniform(low, high))

    def outage(longest_s):
        at_s = between(5, HEALED_S - 10)
        return {"at_s": at_s, "for_s": between(1, min(longest_s, HEALED_S - at_s))}

    def anyone(first=1):
        return int(random.integers(first, robots + 1))

    def for_good(**who):
        return {"kind": "partition", "at_s": between(10, DURATION_S - 20), "for_s": FOR_GOOD_S, **who}

    menu = [
        (0.4, {"kind": "packet-loss", "share": between(0, 0.35)}),
        (0.4, {"kind": "duplicates", "share": between(0, 0.3), "value": between(0.1, 3)}),
        (0.4, {"kind": "delays", "share": between(0, 0.4), "value": between(0.1, 3)}),
        (0.4, {"kind": "partition", "robot": anyone(), **outage(100)}),
        (0.4, {"kind": "partition", "robot": anyone(), **outage(20)}),
        (0.4, {"kind": "partition", **outage(40)}),
        (0.4, {"kind": "crash", "robot": anyone(2), **outage(20)}),
        (0.4, {"kind": "crash", "robot": anyone(2), **outage(3)}),
        (0.4, {"kind": "power-cut", "robot": anyone(2), **outage(40)}),
        (0.4, {"kind": "full-disk", "robot": anyone(), **outage(40)}),
        (0.4, {"kind": "clock-jump", "robot": anyone(), "at_s": between(0, DURATION_S), "value": between(-1e4, 1e4)}),
        (0.4, {"kind": "loss", "robot": anyone(2), "at_s": between(30, DURATION_S - 30)}),
        (0.4, {"kind": "dropouts", "share": 0.02, "value": 0.0}),
        (0.4, {"kind": "offset", "robot": anyone(), "value": 0.5}),
        (0.3, for_good(robot=anyone())),
        (0.1, for_good(robot=anyone())),
        (0.1, for_good()),
        # It joins late. It was heard before the start, since one that never was is like any unmapped object.
        (0.2, {"kind": "power-cut", "robot": anyone(2), "at_s": 0.0, "for_s": between(5, HEALED_S - 10)}),
    ]
    return [fault for chance, fault in menu if random.random() < chance]


def draw_commands(random, robots, scale):
    """The operator closes some ground, gives more time, and calls one robot off for a while."""
    at_s = random.uniform(10, 110, 3).round().tolist()
    robot = int(random.integers(1, robots + 1))
    zone = {"at": (scale * random.uniform((4, 11), (28, 20))).tolist(), "radius_m": scale * float(random.uniform(1, 3))}
    menu = [
        [{"at_s": at_s[0], "action": "keep-out", **zone}],
        [{"at_s": at_s[1], "action": "extend", "seconds": 30}],
        [
            {"at_s": at_s[2], "action": random.choice(["pause", "home"]).item(), "robot": robot},
            {"at_s": at_s[2] + 15, "action": "resume", "robot": robot},
        ],
    ]
    return [command for commands in menu if random.random() < 0.3 for command in commands]


class WatchedSimulator(Simulator):
    """Notes each second what the checks need to know of the robots, until the operator's last `stop`."""

    def __init__(self, case, seed=0):
        super().__init__(case, seed)
        self.stopped_s = math.inf
        self.heard_of_zone_s = {}
        self.last_reasons = {}
        self.working_s = dict.fromkeys(self.plant.names, 0)
        self.on_a_turn_s = {name: set() for name in self.plant.names}
        self._watched_s = 0

    def run_until(self, time_s):
        while self._watched_s + 1 <= min(time_s, self.stopped_s - 1):
            self._watched_s += 1
            super().run_until(self._watched_s)
            self.watch(self._watched_s)
        super().run_until(time_s)

    def watch(self, time_s):
        for name, robot in self.survivors().items():
            if (mission := robot.mission) is None:
                continue
            if any(zone.source == "operator" for zone in mission.zones.all):
                self.heard_of_zone_s.setdefault(name, time_s)
            if not mission.orders.stopped:
                self.last_reasons[name] = f"{mission.standing.state}: {mission.standing.reason}"
            self.working_s[name] += mission.standing.state == "working"
            lapsed = Ground.join(peer.lapsed for peer in robot.membership.peers.values())
            if (
                robot.reservation.licence_m is not None
                or lapsed.gap(Ground(robot.reservation.route[:1], robot.reservation.reach_m)) < 0
            ):
                self.on_a_turn_s[name].add(time_s)


def endure(case, seed, until_s=math.inf, latest_s=None):
    """The operator gives only the orders that a status asks for, and stops the fleet once it has come to rest."""
    simulator = WatchedSimulator(case, seed)
    end_s = case.mission.mission.duration_s + sum(command.seconds or 0 for command in case.world.commands)
    stop_s = end_s + AFTERMATH_S
    for time_s in count(1):
        simulator.run_until(time_s)
        if time_s >= stop_s:
            simulator.stopped_s = stop_s
            simulator.command(b'{"action": "stop"}')
        else:
            if any(map(_is_coming_home, simulator.survivors().values())):
                stop_s = min(max(stop_s, time_s + AFTERMATH_S), end_s + (latest_s or LATEST_S))
            if time_s > HEALED_S:
                _answer(simulator, time_s)
        # A robot that is halted out of the radio's reach hears no `stop`, and would never settle.
        if (time_s > end_s and simulator.settled()) or time_s >= min(stop_s + AFTERMATH_S, until_s):
            break
    return simulator, simulator.result()


def _is_coming_home(robot):
    mission = robot.mission
    return bool(mission) and mission.standing.permit >= Permit.RETURN_ONLY and not mission.executor.resting


def _answer(simulator, time_s):
    """The operator can see that a robot is dead or parked, but cannot clear the way of one that is still driving.

    After the end, the operator removes a robot that bars the way if it is dead, or halted where no order reaches it.
    """
    names = simulator.plant.names
    dead = [name for index, name in enumerate(names) if simulator.plant.lost(index, time_s)]
    parked = [name for name, reason in simulator.last_reasons.items() if reason.startswith(("home:", "done:"))]
    halted = [name for name in names if _waits_for_resume(simulator, name)]
    for name in _in_touch(simulator):
        reason = simulator.last_reasons.get(name, "")
        asks = "`resume`" in reason or reason.startswith("paused")
        to_clear = simulator.survivors()[name].membership.overdue() if "clear the way" in reason else ()
        if asks and set(to_clear) <= {*dead, *parked}:
            simulator.command(json.dumps({"action": "resume", "robots": [name]}).encode())
        for peer in dead + halted if time_s > DURATION_S else ():
            if f"until {peer} is heard or removed" in reason:
                simulator.command(json.dumps({"action": "remove", "id": peer, "robots": [peer]}).encode())


def closest_approach_m(a, b, until_s=math.inf):
    """Exact for tracks that are straight between their points."""
    times_s = np.union1d(a[:, 0], b[:, 0])
    times_s = times_s[times_s <= until_s]
    apart = place_at(a, times_s) - place_at(b, times_s)
    change = np.diff(apart, axis=0)
    share = np.clip(-(apart[:-1] * change).sum(1) / np.maximum((change**2).sum(1), 1e-18), 0, 1)
    return np.linalg.norm(apart[:-1] + share[:, None] * change, axis=1).min(initial=math.inf)


def not_home(run):
    """Every robot that is still alive, and is not back at its start by the end of the mission."""
    fleet = run.mission.fleet
    table = run.mission.mission
    tracks = {name: track_of(run, name) for name, robot in run.robots.items() if not robot["lost"]}
    away_m = {name: math.dist(place_at(track, table.duration_s), track[0, 1:]) for name, track in tracks.items()}
    return {
        name: m for name, m in away_m.items() if table.return_home and m > 4 * fleet.radius_m + fleet.position_error_m
    }


def endings(simulator, run):
    """How each robot ended. Those that begin with "not home" are broken promises."""
    fleet = run.mission.fleet
    found = {}
    for index, name in enumerate(simulator.plant.names):
        track = track_of(run, name)
        body = simulator.plant.bodies[index]
        robot = simulator.computers[index].last_robot
        executor = robot.mission and robot.mission.executor
        reason = simulator.last_reasons.get(name, "restarted")
        radius_m = fleet.home_radius_m + 2 * (
            executor.navigator.vehicle.told.position_error_m - fleet.position_error_m if executor else 0
        )
        in_time, at_last = place_at(
            track, np.minimum([run.mission.mission.duration_s, simulator.stopped_s], body.lost_at_s)
        )
        is_parked = executor and math.dist(at_last, executor.homing.home) <= radius_m
        if any(f.kind == "loss" and f.strikes(index, body.lost_at_s) for f in simulator.scenario.world.faults):
            found[name] = "dead"
        elif math.dist(in_time, track[0, 1:]) <= radius_m:
            found[name] = "home in time"
        elif math.dist(at_last, track[0, 1:]) <= radius_m:
            found[name] = "home late"
        elif is_parked and _is_crowded(simulator, index):
            found[name] = "at a place beside a crowded launch"
        elif is_parked and _lies_dead_near(simulator, run, track[0, 1:], 2 * robot.reservation.reach_m):
            found[name] = "at a place beside a launch on which a peer died"
        elif _waits_for_resume(simulator, name):
            found[name] = "waiting for a `resume` that cannot reach it"
        elif body.battery_share != 0 and not _has_a_way_home(
            simulator, run, tuple(at_last), tuple(track[0, 1:]), robot.reservation.reach_m
        ):
            found[name] = "shut out by a zone or a dead rover"
        else:
            found[name] = f"not home: {name}, {reason}" + " with a flat battery" * (body.battery_share == 0)
    return found


def _is_crowded(simulator, index):
    """Whether some peer started too near for both to park there, with room for one that has had to move."""
    starts = simulator.scenario.world.starts
    widest_m = max(computer.last_robot.reservation.reach_m for computer in simulator.computers if computer.last_robot)
    return any(0 < math.dist(starts[index], start) < 4 * widest_m for start in starts)


def _lies_dead_near(simulator, run, place, within_m):
    losses = (fault for fault in simulator.scenario.world.faults if fault.kind == "loss")
    places = (place_at(track_of(run, simulator.plant.names[loss.robot - 1]), loss.at_s) for loss in losses)
    return any(math.dist(place, dead) < within_m for dead in places)


def _waits_for_resume(simulator, name):
    """For good, since it has no radio."""
    reason = simulator.last_reasons.get(name, "restarted")
    return name not in _in_touch(simulator) and ("restarted" in reason or reason.startswith("paused"))


def _has_a_way_home(simulator, run, place, home, reach_m):
    world = simulator.scenario.world
    closed = [Ground([zone.at], zone.radius_m) for zone in world.commands if zone.action == "keep-out"]
    closed += [Ground([thing.at], thing.radius_m) for thing in world.obstacles]
    if run.mission.fleet.drive != "boat":
        dead = (simulator.plant.bodies[fault.robot - 1] for fault in world.faults if fault.kind == "loss")
        closed += [Ground([body.pose[1:3]], reach_m) for body in dead]
    way = InflatedGrid.of(run.area, reach_m).route(place, home, Ground.join(closed))
    return bool(way) and math.dist(way[-1], home) <= run.mission.fleet.home_radius_m


def contacts(run, until_s=math.inf):
    """Each pair that touched, with the first whole second by which it had."""
    tracks = {name: (track := track_of(run, name))[track[:, 0] <= until_s] for name in run.robots}
    touching_m = 2 * run.mission.fleet.radius_m
    for (one, a), (other, b) in combinations(tracks.items(), 2):
        if closest_approach_m(a, b) < touching_m:
            seconds = range(math.ceil(max(a[-1, 0], b[-1, 0])) + 1)
            yield (
                one,
                other,
                bisect_left(seconds, True, key=lambda s, a=a, b=b: closest_approach_m(a, b, s) < touching_m),
            )


def outside(run, until_s):
    """`until_s` has a time for each robot."""
    rim = 0.99 * run.mission.fleet.radius_m * np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 4])
    tracks = {name: (track := track_of(run, name))[track[:, 0] <= until_s[name]] for name in run.robots}
    return [f"outside: {name}" for name, t in tracks.items() if not run.area.contains(t[:, None, 1:] + rim).all()]


def unsafe_driving(run):
    touched = [f"contact: {one} and {other}" for one, other, _ in contacts(run)]
    return touched + outside(run, dict.fromkeys(run.robots, math.inf))


def mishaps(simulator, run):
    """The broken promises, and the contacts that no program could avoid."""
    fleet = run.mission.fleet
    died_s = {name: body.lost_at_s for name, body in zip(simulator.plant.names, simulator.plant.bodies, strict=True)}
    # After the last `stop` a boat drifts, as it was told to.
    answers_until_s = {name: min(simulator.stopped_s, _drifted_s(run, name, died_s[name])) for name in run.robots}
    broken = outside(run, answers_until_s)
    apart = []
    for one, other, at_s in contacts(run, simulator.stopped_s):
        passed = [a for a, b in ((one, other), (other, one)) if at_s in simulator.on_a_turn_s[b]]
        lying = any(died_s[name] < at_s for name in passed)
        if at_s > min(answers_until_s[one], answers_until_s[other]):
            apart.append("touched a dead boat that had drifted")
        elif lying:
            apart.append("touched a dead robot on the shared way home")
        else:
            broken.append(f"contact: {one} and {other} at {at_s} s")
    for name in run.robots if fleet.min_depth_m else ():
        track = track_of(run, name)
        depths_m = simulator.scenario.fields[0].at(track[track[:, 0] <= answers_until_s[name], 1:])
        broken += [f"aground: {name}"] * bool(depths_m.min() < fleet.min_depth_m / 2)
    return broken, apart


def _drifted_s(run, name, died_s):
    """Nobody can answer for where a dead boat drifts, but it must not be hit where it died."""
    if run.mission.fleet.drive != "boat" or died_s == math.inf:
        return math.inf
    track = track_of(run, name)
    drifted = np.linalg.norm(track[:, 1:] - place_at(track, died_s), axis=1) > run.mission.fleet.radius_m
    return track[drifted & (track[:, 0] > died_s), 0].min(initial=math.inf) - 1e-6


def broken_by_driving(run):
    return unsafe_driving(run) + [f"late: {name} is {m:.1f} m from home" for name, m in not_home(run).items()]


def work_done(run):
    """The distance driven, as a share of what one robot could have."""
    return sum(robot["distance_m"] for robot in run.robots.values()) / (
        run.mission.fleet.speed_m_s * run.mission.mission.duration_s
    )


def broken_promises(simulator, run):
    world = simulator.scenario.world
    fleet = run.mission.fleet
    broken = mishaps(simulator, run)[0] + [f"overlap: {each}" for each in simulator.overlaps]
    broken += [ending for ending in endings(simulator, run).values() if ending.startswith("not home")]
    broken += [f"idle: the fleet drove {work_done(run):.2f} of one robot's distance"] * (work_done(run) < 0.1)
    for name, working_s in simulator.working_s.items():
        if run.robots[name]["distance_m"] < 0.25 * fleet.speed_m_s * (working_s - AFTERMATH_S):
            broken.append(f"idle: {name} read `working` for {working_s} s, and hardly drove")
    for zone in (command for command in world.commands if command.action == "keep-out"):
        for name, heard_s in simulator.heard_of_zone_s.items():
            track = track_of(run, name)
            died_s = simulator.plant.bodies[simulator.plant.names.index(name)].lost_at_s
            until_s = min(run.mission.mission.duration_s, _drifted_s(run, name, died_s))
            track = track[(track[:, 0] > heard_s + fleet.run_on_s) & (track[:, 0] < until_s)]
            depth_m = zone.radius_m - np.linalg.norm(track[:, 1:] - zone.at, axis=1)
            was_clear = np.maximum.accumulate(depth_m < -fleet.radius_m - 2 * fleet.position_error_m)
            broken += [f"zone: {name} entered it"] * bool((was_clear & (depth_m > 0)).any())
    disks = dict(zip(simulator.plant.names, simulator.computers, strict=True))
    stored = {name: Log.restore(MISSION_ID, computer.disk.chunks) for name, computer in disks.items()}
    for index, name in enumerate(run.samples.names):  # its last half second may not have reached the disk
        held = np.count_nonzero(run.samples.robots == index)
        if not run.robots[name]["lost"] and held < np.count_nonzero(stored[name].by_robot()[name]["kind"] == 0):
            broken.append(f"lost samples: the result lacks some of {name}'s")
    in_touch = {name: stored[name] for name in _in_touch(simulator)}
    for author, log in in_touch.items():
        own = _records_of(author, log)
        broken += [
            f"lost samples: {name} lacks some of {author}'s"
            for name, other in in_touch.items()
            if _records_of(author, other) != own
        ]
    method = find_method(run.mission.mission.kind, run.mission.mission.method)
    points = run.area.centres(np.argwhere(run.area.free)[::7])
    logs = {log.digest(): log for log in in_touch.values()}.values()
    maps = [
        method.estimate_map(run.mission, run.area, log.samples(), log.tracks(), points).mean
        for log in logs
        if len(logs) > 1
    ]
    return broken + ["unequal maps"] * any(np.abs(other - maps[0]).max() > 1e-6 * maps[0].std() for other in maps)


def _in_touch(simulator):
    """The robots that end alive, in range and with a radio."""
    cut = [f for f in simulator.scenario.world.faults if f.kind == "partition" and f.for_s == FOR_GOOD_S]
    return [
        name
        for index, name in enumerate(simulator.plant.names)
        if name in simulator.survivors()
        and simulator.plant.in_range(index)
        and not any(f.robot in (None, index + 1) for f in cut)
    ]


def _records_of(author, log):
    return log.by_robot().get(author, np.empty(0)).tobytes()
