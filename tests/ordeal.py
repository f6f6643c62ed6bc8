"""One seed draws a site, a fleet, its faults and its orders. The checks read only the true tracks and the disks."""

import cmath
import math
from dataclasses import replace
from itertools import combinations

import msgspec
import numpy as np

from fieldswarm import Area
from fieldswarm.config.world import WorldTable
from fieldswarm.core.method import find_method
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.swarm.log import Log
from missions import place_at, scenario, track_of

DURATION_S = 240
HEALED_S = 130  # faults that halt a robot end by now
FOR_GOOD_S = 1e6
AFTERMATH_S = 60  # that is watched after the end
BOAT = {"drive": "boat", "speed_m_s": 1.5, "radius_m": 0.7, "turn_rate_rad_s": 0.5, "response_s": 1.5, "run_on_s": 5.0}


def draw_scenario(seed):
    random = np.random.default_rng(seed)
    free = np.ones((24, 32), bool)
    for _ in range(random.integers(0, 4)):  # islands, which never close a passage
        row, column = random.integers(9, 17), random.integers(4, 24)
        free[row : row + random.integers(1, 5), column : column + random.integers(1, 6)] = False
    robots, patrol = int(random.integers(2, 6)), seed % 3 == 0
    fleet, world, scale = {"drive": random.choice(["holonomic", "differential", "boat"]).item()}, {}, 1.0
    if fleet["drive"] == "boat":
        fleet, scale = BOAT | {"position_error_m": random.choice([0.1, 2.5]).item()}, 5.0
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
    return replace(case, world=msgspec.convert(world, WorldTable))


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
    at_s, robot = random.uniform(10, 110, 3).round().tolist(), int(random.integers(1, robots + 1))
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


def endure(case, seed):
    """The operator resumes the robots that restarted, by name, and stops the fleet a minute after its time."""
    simulator = Simulator(case, seed)
    restarted = {f.robot for f in case.world.faults if f.kind in ("power-cut", "crash")}
    names = ", ".join(f'"{simulator.plant.names[number - 1]}"' for number in sorted(restarted))
    simulator.heard_of_zone_s = {}
    end_s = case.mission.mission.duration_s + sum(command.seconds or 0 for command in case.world.commands)
    for time_s in range(1, int(end_s) + AFTERMATH_S + 21):
        simulator.run_until(time_s)
        robots = simulator.survivors()
        for name, robot in robots.items():
            if robot.mission and any(zone.source == "operator" for zone in robot.mission.zones.all):
                simulator.heard_of_zone_s.setdefault(name, time_s)
        # Nobody can clear the way of a robot whose place is unknown, so this operator does not say so.
        if (
            names
            and HEALED_S + 5 <= time_s < HEALED_S + 25
            and not any(r.membership.overdue() for r in robots.values())
        ):
            simulator.command(b'{"action": "resume", "id": "healed", "robots": [%b]}' % names.encode())
        if time_s >= end_s + AFTERMATH_S:
            simulator.command(b'{"action": "stop"}')
        if time_s > end_s and simulator.settled():
            break
    return simulator, simulator.result()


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
    fleet, table = run.mission.fleet, run.mission.mission
    tracks = {name: track_of(run, name) for name, robot in run.robots.items() if not robot["lost"]}
    away_m = {name: math.dist(place_at(track, table.duration_s), track[0, 1:]) for name, track in tracks.items()}
    return {
        name: m for name, m in away_m.items() if table.return_home and m > 4 * fleet.radius_m + fleet.position_error_m
    }


def unsafe_driving(run, until_s=math.inf, drifting_from_s=None):
    broken, radius_m = [], run.mission.fleet.radius_m
    tracks = {name: (track := track_of(run, name))[track[:, 0] <= until_s] for name in run.robots}
    # Nobody can answer for where a dead boat drifts, but it must not be hit where it died.
    for name, lost_at_s in (drifting_from_s or {}).items():
        track = tracks[name]
        drifted = np.linalg.norm(track[:, 1:] - place_at(track, lost_at_s), axis=1) > radius_m
        tracks[name] = track[~np.maximum.accumulate(drifted & (track[:, 0] > lost_at_s))]
    for (one, a), (other, b) in combinations(tracks.items(), 2):
        if closest_approach_m(a, b, min(a[-1, 0], b[-1, 0]) if drifting_from_s else math.inf) < 2 * radius_m:
            broken.append(f"contact: {one} and {other}")
    rim = 0.99 * radius_m * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])
    return broken + [
        f"outside: {name}" for name, t in tracks.items() if not run.area.contains(t[:, None, 1:] + rim).all()
    ]


def broken_by_driving(run):
    return unsafe_driving(run) + [f"late: {name} is {m:.1f} m from home" for name, m in not_home(run).items()]


def work_done(run):
    """The distance driven, as a share of what one robot could have."""
    return sum(robot["distance_m"] for robot in run.robots.values()) / (
        run.mission.fleet.speed_m_s * run.mission.mission.duration_s
    )


def broken_promises(simulator, run):
    """All but being home, which a robot that is cut off cannot always be. `not_home` counts that."""
    world, fleet = simulator.scenario.world, run.mission.fleet
    # After the last `stop` a boat drifts, as it was told to.
    bodies = zip(simulator.plant.names, simulator.plant.bodies, strict=True)
    drifting_from_s = {name: b.lost_at_s for name, b in bodies if fleet.drive == "boat" and b.lost_at_s < math.inf}
    broken = unsafe_driving(run, run.mission.mission.duration_s + AFTERMATH_S, drifting_from_s) + [
        f"overlap: {each}" for each in simulator.overlaps
    ]
    broken += [f"idle: the fleet drove {work_done(run):.2f} of one robot's distance"] * (work_done(run) < 0.1)
    for zone in (command for command in world.commands if command.action == "keep-out"):
        for name, heard_s in getattr(simulator, "heard_of_zone_s", {}).items():
            track = track_of(run, name)
            track = track[(track[:, 0] > heard_s + fleet.run_on_s) & (track[:, 0] < run.mission.mission.duration_s)]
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
