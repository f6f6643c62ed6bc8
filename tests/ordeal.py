"""One seed draws a site, a fleet and its faults; `broken_promises` judges how the mission went."""

from itertools import combinations

import numpy as np

from fieldswarm import Area
from fieldswarm.methods import find_method
from fieldswarm.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.swarm.log import Log
from missions import place_at, scenario, track_of

DURATION_S = 240
HEALED_S = 130  # faults that halt a robot end by now, which leaves it the time to get home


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
        faults=draw_faults(random, robots),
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


def endure(case, seed):
    """Run the mission, with an operator who resumes the fleet once the faults have healed."""
    simulator = Simulator(case, seed)
    for count in range(20):
        simulator.run_until(HEALED_S + 5 + count / 2)
        simulator.command(b'{"action": "resume", "id": "after-the-faults"}')
    return simulator, simulator.run()


def closest_approach_m(a, b):
    """Exact for tracks that are straight between their points."""
    times_s = np.union1d(a[:, 0], b[:, 0])
    apart = place_at(a, times_s) - place_at(b, times_s)
    change = np.diff(apart, axis=0)
    share = np.clip(-(apart[:-1] * change).sum(1) / np.maximum((change**2).sum(1), 1e-18), 0, 1)
    return np.linalg.norm(apart[:-1] + share[:, None] * change, axis=1).min()


def broken_by_driving(run):
    broken, radius_m, table = [], run.mission.fleet.radius_m, run.mission.mission
    tracks = {name: track_of(run, name) for name in run.robots}
    for (one, a), (other, b) in combinations(tracks.items(), 2):
        if closest_approach_m(a, b) < 2 * radius_m:
            broken.append(f"contact: {one} and {other}")
    rim = 0.99 * radius_m * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])
    for name, track in tracks.items():
        if not run.area.contains(track[:, None, 1:] + rim).all():
            broken.append(f"outside: {name}")
        away_m = np.linalg.norm(place_at(track, table.duration_s) - track[0, 1:])
        if table.return_home and not run.robots[name]["lost"] and away_m > 4 * radius_m:
            broken.append(f"late: {name} is {away_m:.1f} m from home")
    return broken


def broken_promises(simulator, run):
    broken, survivors = broken_by_driving(run), simulator.survivors()
    disks = {name: seat.disk for name, seat in zip(simulator.plant.names, simulator.seats, strict=True)}
    stored = {name: Log.restore(MISSION_ID, disks[name].chunks) for name in survivors}
    for author, log in stored.items():
        own = log.by_robot()[author].tobytes()
        broken += [
            f"lost samples: {name} lacks some of {author}'s"
            for name, other in stored.items()
            if author not in other.by_robot() or other.by_robot()[author].tobytes() != own
        ]
    method = find_method(run.mission.mission.kind, run.mission.mission.method)
    points = run.area.centres(np.argwhere(run.area.free)[::7])
    maps = [method.chart(run.mission, run.area, log.samples(), log.tracks(), points).mean for log in stored.values()]
    if any(np.abs(other - maps[0]).max() > 1e-6 * maps[0].std() for other in maps):
        broken.append("unequal maps")
    return broken
