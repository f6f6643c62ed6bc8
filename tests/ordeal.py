"""One seed draws a site, a fleet and its faults; `broken_promises` judges how the mission went."""

import json
import math
from itertools import combinations

import numpy as np

from fieldswarm import Area
from fieldswarm.core.methods import find_method
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.navigation._native import covered
from fieldswarm.swarm.log import Log
from missions import place_at, scenario, track_of

DURATION_S = 240
HEALED_S = 130  # faults that halt a robot end by now, which leaves it the time to get home
FOR_GOOD_S = 1e6
AFTERMATH_S = 60  # that is watched after the end, where the fleet cannot settle
NEWS_S = 5  # for word of a robot to get through the worst radio


def draw_scenario(seed):
    random = np.random.default_rng(seed)
    free = np.ones((24, 32), bool)
    for _ in range(random.integers(0, 4)):  # islands, which never close a passage
        row, column = random.integers(9, 17), random.integers(4, 24)
        free[row : row + random.integers(1, 5), column : column + random.integers(1, 6)] = False
    robots = int(random.integers(2, 6))
    spacing_m = random.choice([1.3, 2.0, 4.0])
    patrol = seed % 3 == 0
    mission = {"duration_s": DURATION_S, "method": random.choice(["adaptive", "lawnmower", "random"]).item()}
    return scenario(
        Area(free, (0.0, 0.0), 1.0),
        mission=mission | {"kind": "patrol" if patrol else "map"},
        fleet={"drive": random.choice(["holonomic", "differential"]).item()},
        sensor={"footprint_m": 2.0} if patrol else {},
        kind="intruders" if patrol else "static",
        starts=[(float(3 + spacing_m * number), 3.0) for number in range(robots)],
        faults=draw_faults(random, robots) + draw_lasting_faults(random, robots),
    )


def draw_faults(random, robots):
    def between(low, high):
        return float(random.uniform(low, high))

    def outage(longest_s):
        at_s = between(5, HEALED_S - 10)
        return {"at_s": at_s, "for_s": between(1, min(longest_s, HEALED_S - at_s))}

    def anyone():
        return int(random.integers(1, robots + 1))

    # Robot 1 stays up: a robot that restarts needs one peer to tell it that the mission still runs.
    def not_the_first():
        return int(random.integers(2, robots + 1))

    menu = [
        {"kind": "packet-loss", "share": between(0, 0.35)},
        {"kind": "duplicates", "share": between(0, 0.3), "value": between(0.1, 3)},
        {"kind": "delays", "share": between(0, 0.4), "value": between(0.1, 3)},
        {"kind": "partition", "robot": anyone(), **outage(100)},
        {"kind": "partition", "robot": anyone(), **outage(20)},
        {"kind": "partition", **outage(40)},
        {"kind": "crash", "robot": not_the_first(), **outage(20)},
        {"kind": "crash", "robot": not_the_first(), **outage(3)},
        {"kind": "power-cut", "robot": not_the_first(), **outage(40)},
        {"kind": "full-disk", "robot": anyone(), **outage(40)},
        {"kind": "clock-jump", "robot": anyone(), "at_s": between(0, DURATION_S), "value": between(-1e4, 1e4)},
        {"kind": "loss", "robot": not_the_first(), "at_s": between(30, DURATION_S - 30)},
        {"kind": "dropouts", "share": 0.02, "value": 0.0},
        {"kind": "offset", "robot": anyone(), "value": 0.5},
    ]
    return [fault for fault in menu if random.random() < 0.4]


def draw_lasting_faults(random, robots):
    def cut_off(**who):
        return {"kind": "partition", "at_s": float(random.uniform(10, DURATION_S - 20)), "for_s": FOR_GOOD_S, **who}

    one, other, joiner = (int(random.integers(first, robots + 1)) for first in (1, 1, 2))
    menu = [
        (0.3, cut_off(robot=one)),
        (0.1, cut_off(robot=other)),
        (0.1, cut_off()),
        (0.2, {"kind": "late-join", "robot": joiner, "at_s": float(random.uniform(5, HEALED_S - 10))}),
    ]
    return [fault for chance, fault in menu if random.random() < chance]


def draw_orders(case, seed):
    """The operator resumes the fleet once faults have healed, and may halt it when a robot is out of reach."""
    random = np.random.default_rng([seed, 1])
    orders = [(HEALED_S + 5 + count / 2, "resume") for count in range(20)]
    cuts_s = [fault.at_s for fault in case.world.faults if fault.for_s == FOR_GOOD_S]
    if cuts_s and random.random() < 0.6:
        orders.append((random.uniform(min(cuts_s) - 2, DURATION_S), random.choice(["stop", "pause"]).item()))
    return sorted(orders)


def endure(case, seed):
    simulator = Simulator(case, seed)
    for time_s, action in draw_orders(case, seed):
        simulator.run_until(time_s)
        # Nobody can clear the way of a robot whose place is unknown, so this operator does not say so.
        if action != "resume" or not _someone_is_missing(simulator):
            simulator.command(json.dumps({"action": action, "id": "after-the-faults"}).encode())
    if not _gone_for_good(simulator, "partition"):
        return simulator, simulator.run()
    for count in range(20):  # a paused robot goes on logging until it is stopped
        simulator.run_until(DURATION_S + AFTERMATH_S + count / 2)
        simulator.command(b'{"action": "stop"}')
    simulator.run_until(simulator.time_s + 20)
    return simulator, simulator.result()


def _someone_is_missing(simulator):
    return any(robot.membership.overdue() for robot in simulator.survivors().values())


def _gone_for_good(simulator, kind):
    faults = [f for f in simulator.scenario.world.faults if f.kind == kind and f.for_s in (None, FOR_GOOD_S)]
    return {name for number, name in enumerate(simulator.plant.names, 1) for f in faults if f.robot in (None, number)}


def _may_be_late(simulator):
    """Those that are out of reach or whose home a silent robot has claimed; or all, if they were halted,
    or must keep clear of more than one.
    """
    cut_off, lost = _gone_for_good(simulator, "partition"), _gone_for_good(simulator, "loss")
    duties = [robot.duty for robot in simulator.survivors().values() if robot.duty]
    halted = any(d.orders.paused or (d.orders.stopped and d.time_s < DURATION_S + NEWS_S) for d in duties)
    if halted or len(cut_off | lost) > 1 or (cut_off | lost and _someone_is_missing(simulator)):
        return set(simulator.plant.names)
    return cut_off | {name for name, robot in simulator.survivors().items() if _home_is_claimed(robot)}


def _home_is_claimed(robot):
    peers = robot.membership
    claims = [(stance.claim, 2 * stance.reach_m) for _, peer, stance in peers.placed() if peers.silent(peer)]
    return bool(robot.duty and robot.duty.home) and covered(robot.duty.home, claims)


def _grace_s(simulator):
    """A robot that falls silent near the end can leave the others a longer way home than they have time for."""
    silent_s = [f.at_s for f in simulator.scenario.world.faults if f.kind == "loss" or f.for_s == FOR_GOOD_S]
    return AFTERMATH_S if max(silent_s, default=0) > DURATION_S - AFTERMATH_S else 0


def _unknowable_until_s(simulator, run):
    """For a late joiner and each other robot: until the joiner moves, or word of it can have reached the other."""
    faults, names, until_s = simulator.scenario.world.faults, simulator.plant.names, {}
    outages = [fault for fault in faults if fault.kind in ("partition", "crash", "power-cut")]
    for joining in (fault for fault in faults if fault.kind == "late-join"):
        track = track_of(run, names[joining.robot - 1])
        still_s = track[(track[:, 1:] == track[0, 1:]).all(1), 0].max()
        for number, name in enumerate(names, 1):
            heard_s = joining.at_s
            for fault in sorted(outages, key=lambda fault: fault.at_s):
                if fault.robot in (None, number, joining.robot) and fault.at_s < heard_s + NEWS_S:
                    heard_s = max(heard_s, fault.at_s + fault.for_s)
            if simulator.plant.lost(joining.robot - 1, heard_s + NEWS_S):
                heard_s = math.inf
            until_s[frozenset((name, names[joining.robot - 1]))] = min(still_s, heard_s + NEWS_S)
    return until_s


def _once_apart(a, b, time_s, apart_m):
    """Both tracks, from when they are first this far apart after the time."""
    times_s = np.union1d(a[:, 0], b[:, 0])
    apart = (times_s >= time_s) & (np.linalg.norm(place_at(a, times_s) - place_at(b, times_s), axis=1) >= apart_m)
    times_s = times_s[times_s >= times_s[apart].min(initial=math.inf)]
    return [np.column_stack([times_s, place_at(track, times_s)]) for track in (a, b)]


def closest_approach_m(a, b):
    """Exact for tracks that are straight between their points."""
    times_s = np.union1d(a[:, 0], b[:, 0])
    apart = place_at(a, times_s) - place_at(b, times_s)
    change = np.diff(apart, axis=0)
    share = np.clip(-(apart[:-1] * change).sum(1) / np.maximum((change**2).sum(1), 1e-18), 0, 1)
    return np.linalg.norm(apart[:-1] + share[:, None] * change, axis=1).min(initial=math.inf)


def broken_by_driving(run, may_be_late=(), grace_s=0, unknowable_until_s=()):
    broken, radius_m, table = [], run.mission.fleet.radius_m, run.mission.mission
    tracks = {name: track_of(run, name) for name in run.robots}
    for (one, a), (other, b) in combinations(tracks.items(), 2):
        if (pair := frozenset((one, other))) in unknowable_until_s:
            a, b = _once_apart(a, b, unknowable_until_s[pair], 2 * radius_m)
        if closest_approach_m(a, b) < 2 * radius_m:
            broken.append(f"contact: {one} and {other}")
    rim = 0.99 * radius_m * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])
    for name, track in tracks.items():
        if not run.area.contains(track[:, None, 1:] + rim).all():
            broken.append(f"outside: {name}")
        away_m = np.linalg.norm(place_at(track, table.duration_s + grace_s) - track[0, 1:])
        if table.return_home and not (run.robots[name]["lost"] or name in may_be_late) and away_m > 4 * radius_m:
            broken.append(f"late: {name} is {away_m:.1f} m from home")
    return broken


def broken_promises(simulator, run):
    broken = broken_by_driving(run, _may_be_late(simulator), _grace_s(simulator), _unknowable_until_s(simulator, run))
    survivors = simulator.survivors().keys() - _gone_for_good(simulator, "partition")
    disks = {name: seat.disk for name, seat in zip(simulator.plant.names, simulator.seats, strict=True)}
    stored = {name: Log.restore(MISSION_ID, disks[name].chunks) for name in sorted(survivors)}
    for author, log in stored.items():
        own = _records_of(author, log)
        broken += [
            f"lost samples: {name} lacks some of {author}'s"
            for name, other in stored.items()
            if _records_of(author, other) != own
        ]
    method = find_method(run.mission.mission.kind, run.mission.mission.method)
    points = run.area.centres(np.argwhere(run.area.free)[::7])
    maps = [
        method.estimate_map(run.mission, run.area, log.samples(), log.tracks(), points).mean for log in stored.values()
    ]
    if any(np.abs(other - maps[0]).max() > 1e-6 * maps[0].std() for other in maps):
        broken.append("unequal maps")
    return broken


def _records_of(author, log):
    return log.by_robot().get(author, np.empty(0)).tobytes()
